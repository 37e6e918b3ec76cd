"""The tasks that a protocol can name. A new one is a `TaskForm`, and its line in `TASKS`."""

from metamerlab.tasks import standard

TASKS = {
    "abx": standard.ABX,
    "oddity": standard.ODDITY,
    "split-screen": standard.SPLIT_SCREEN,
    "2afc": standard.TWO_ALTERNATIVES,
    "same-different": standard.SAME_DIFFERENT,
    "yes-no": standard.YES_NO,
    "identify": standard.IDENTIFY,
    "rating": standard.RATING,
}
