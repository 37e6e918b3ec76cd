"""The tasks, as data. Each trial has a pair of images, numbered 0 and 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metamerlab.formats.profile.devices import KeySettings
from metamerlab.formats.protocol import Protocol


class TaskForm(NamedTuple):
    """What sets one task apart."""

    orders: tuple[tuple[int, ...], ...]
    """For each right answer, the image in each interval."""
    alternatives: tuple[str, ...]
    instructions: str
    decide: Callable[[NDArray[np.floating]], int]
    """The answer of an observer who perceives these distances between the intervals."""
    split: bool = False
    """Whether image 1 replaces only one half of image 0: the half that is the answer."""
    directed: bool = False
    """Whether the question is about image 1 itself, so that a pair is never reversed."""

    def keys(self, settings: KeySettings) -> tuple[str, ...]:
        """The key for each alternative."""
        return settings.sides if self.split else settings.intervals[: len(self.alternatives)]


TASKS = {
    "abx": TaskForm(
        orders=((0, 1, 0), (0, 1, 1)),
        alternatives=("first", "second"),
        instructions="Three images follow each other. Was the last the same as the first, or as "
        "the second?",
        decide=lambda distance: int(distance[2, 1] < distance[2, 0]),
    ),
    "oddity": TaskForm(
        orders=((1, 0, 0), (0, 1, 0), (0, 0, 1)),
        alternatives=("first", "second", "third"),
        instructions="Three images follow each other, and two are the same. Which is different?",
        decide=lambda distance: int(np.argmin([distance[1, 2], distance[0, 2], distance[0, 1]])),
    ),
    "split-screen": TaskForm(
        orders=((0, 1), (0, 1)),
        alternatives=("left", "right"),
        instructions="An image is shown twice, and one half of it changes. Which half?",
        # The observer compares the first frame with the left, then the right, half of the second.
        decide=lambda distance: int(distance[0, 2] > distance[0, 1]),
        split=True,
    ),
    "2afc": TaskForm(
        orders=((1, 0), (0, 1)),
        alternatives=("first", "second"),
        instructions="Two images follow each other.",
        # The observer compares both intervals with a memory of image 0, which comes third.
        decide=lambda distance: int(distance[1, 2] > distance[0, 2]),
        directed=True,
    ),
}


def task_form(protocol: Protocol) -> TaskForm:
    """The protocol's task."""
    return TASKS[protocol.task.kind]
