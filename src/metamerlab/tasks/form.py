"""A task, as data. Each trial has a pair of images, numbered 0 and 1."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metamerlab.psychometric import Link

QuestionKind = Literal["choice", "yes-no", "same-different", "rating"]


class TaskForm(NamedTuple):
    """What sets one task apart. It is the preset that a protocol's own description changes."""

    orders: tuple[tuple[int, ...], ...]
    """For each right answer, the image in each interval."""
    gaps_ms: tuple[float, ...]
    """The blank after each interval but the last, unless the protocol gives others."""
    alternatives: tuple[str, ...]
    instructions: str
    """Empty if only the protocol can know what is asked."""
    decide: Callable[[NDArray[np.floating]], int] | None
    """The answer of an observer who perceives these distances between the intervals."""
    link: Link
    """From d′ to proportion correct, unless the analysis is given another."""
    phrase: str
    """What a Methods section calls it."""
    split: bool = False
    """Whether image 1 replaces only one half of image 0: the half that is the answer."""
    directed: bool = False
    """Whether the question is about image 1 itself, so that a pair is never reversed."""
    kind: QuestionKind = "choice"
    about: Literal["order", "image"] = "order"
    """What the right answer is. For "image", the alternatives are the names of the images."""

    @property
    def has_criterion(self) -> bool:
        """Whether the observer must settle how much evidence is enough."""
        return self.kind in ("yes-no", "same-different")

    def order(self, answer: int) -> tuple[int, ...]:
        """The image in each interval of a trial with this right answer."""
        return self.orders[answer if self.about == "order" else 0]

    def with_orders(self, words: tuple[str, ...]) -> "TaskForm":
        """This task with other orders, each a word such as ``"ABA"``."""
        orders = tuple(tuple("AB".index(letter) for letter in word) for word in words)
        # An observer who is asked about image 1 compares each interval with a memory of image 0.
        compared = [(*order, 0) if self.directed else order for order in orders]

        def decide(distance: NDArray[np.floating]) -> int:
            """The order whose intervals of one image look most alike."""
            alike = [np.triu(np.equal.outer(order, order), 1) for order in compared]
            return int(np.argmin([distance[pairs].mean() for pairs in alike]))

        return self._replace(
            orders=orders,
            gaps_ms=(self.gaps_ms[0],) * (len(words[0]) - 1),
            alternatives=tuple(str(number) for number in range(1, len(words) + 1)),
            instructions="",
            decide=decide,
            phrase=f"a forced choice among the orders {', '.join(words)}",
        )
