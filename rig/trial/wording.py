"""What the observer reads on the screen, put together from the protocol's words."""

from metamerlab.experiment.description import Posed
from metamerlab.formats.profile.devices import KeySettings
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.words import Words, fill
from metamerlab.rig.experiment import Experiment

ARROWS = {"left": "←", "right": "→", "up": "↑", "down": "↓"}


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def opening(experiment: Experiment) -> str:
    """The first screen of a session."""
    asked = experiment.selection.listed.question
    return first_screen(experiment.protocol, experiment.questions, asked)


def first_screen(protocol: Protocol, questions: tuple[Posed, ...], about_test: str) -> str:
    """The task, and each question with its keys. The stimulus set supplies `about_test`."""
    form, words = protocol.task.form, protocol.words
    task = form.instructions
    if task and form.directed:
        task += f" {about_test}"
    own = _paragraphs(task, words.fixate, _about_the_cue(protocol))
    listed = (question_text(words, question) for question in questions)
    return _paragraphs(protocol.task.instructions or own, *listed)


def _about_the_cue(protocol: Protocol) -> str:
    if not protocol.cued:
        return ""
    if protocol.words.cue is not None:
        return protocol.words.cue
    where = "will be" if protocol.places else "differ"
    mark = "A ring may mark" if protocol.cue.shape == "ring" else "A line may point to"
    return f"{mark} where the images {where}. Attend there without looking."


def question_text(words: Words, question: Posed) -> str:
    """A question, and on the next line its keys."""
    pairs = list(zip(question.keys, question.labels, strict=True))
    if all(key == label.lower() and key not in ARROWS for key, label in pairs):
        first, last = question.labels[0], question.labels[-1]
        legend = fill(words.named_keys, first=first, last=last)
    else:
        each = (
            fill(words.key, key=ARROWS.get(key, key.upper()), alternative=label)
            for key, label in pairs
        )
        legend = fill(words.keys, keys=",   ".join(each))
    return "\n".join(filter(None, [question.text, legend]))


def rest(protocol: Protocol, block: int, blocks: int, score: tuple[int, int] = (0, 0)) -> str:
    """What is said before a block. `score` is the right answers and trials of the last one."""
    words = protocol.words
    if block == 0:
        told = "" if protocol.task.form.kind == "rating" else words.feedback
        return " ".join(filter(None, [words.practice, told]))
    right, trials = score
    scored = ""
    if trials:
        scored = fill(words.score, percent=round(100 * right / trials), right=right, trials=trials)
    return _paragraphs(scored, fill(words.rest, block=block, blocks=blocks))


def go_on(protocol: Protocol, keys: KeySettings) -> str:
    """The last line of every prompt."""
    return fill(protocol.words.go_on, key=keys.proceed.upper())


def choices(keys: KeySettings, tracked: bool) -> str:
    """The operator's keys, which are not for the observer's screen."""
    recalibrate = f"{keys.recalibrate.upper()} recalibrates.   " if tracked else ""
    return (
        f"{keys.proceed.upper()} goes on.   {keys.pause.upper()} pauses.   {recalibrate}"
        f"{keys.quit.upper()} quits."
    )
