"""A task, as data. Each trial has a pair of images, numbered 0 and 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metamerlab.psychometric import Link


class TaskForm(NamedTuple):
    """What sets one task apart."""

    orders: tuple[tuple[int, ...], ...]
    """For each right answer, the image in each interval."""
    gaps_ms: tuple[float, ...]
    """The blank after each interval but the last, unless the protocol gives others."""
    alternatives: tuple[str, ...]
    instructions: str
    decide: Callable[[NDArray[np.floating]], int]
    """The answer of an observer who perceives these distances between the intervals."""
    link: Link
    """From d′ to proportion correct, unless the analysis is given another. It sets chance too."""
    phrase: str
    """What a Methods section calls it."""
    split: bool = False
    """Whether image 1 replaces only one half of image 0: the half that is the answer."""
    directed: bool = False
    """Whether the question is about image 1 itself, so that a pair is never reversed."""
