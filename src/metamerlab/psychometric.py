"""From scaling to d′ to proportion correct."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Link = Literal["abx", "abx-differencing", "2afc", "oddity", "yes-no", "same-different"]
LinkFunction = Callable[[NDArray[np.float64]], NDArray[np.float64]]
"""From an array of d′ to the proportions correct of an observer who never lapses."""
CHANCE: dict[Link, float] = {
    "abx": 0.5, "abx-differencing": 0.5, "2afc": 0.5, "oddity": 1 / 3, "yes-no": 0.5,
    "same-different": 0.5,
}  # fmt: skip

# Wallis et al. (2019) approximate the three-interval oddity curve by this Weibull.
ODDITY_SCALE, ODDITY_SHAPE = 2.84268839, 1.86565947


def sensitivity(
    scaling: ArrayLike, critical_scaling: ArrayLike, gain: ArrayLike
) -> NDArray[np.float64]:
    """d′ = gain · (1 − s₀²/s²) above the critical scaling s₀, and 0 below it."""
    ratio = np.asarray(critical_scaling, dtype=float) / np.asarray(scaling)
    d_prime: NDArray[np.float64] = np.asarray(gain) * np.maximum(1 - ratio**2, 0)
    return d_prime


def chance_of(link: Link | LinkFunction) -> float:
    """The proportion correct at d′ = 0."""
    return CHANCE[link] if isinstance(link, str) else float(link(np.zeros(1))[0])


def link_name(link: Link | LinkFunction) -> str:
    """What results call it."""
    return getattr(link, "__name__", str(link))


def proportion_correct(
    d_prime: ArrayLike, link: Link | LinkFunction, lapse: ArrayLike = 0
) -> NDArray[np.float64]:
    """Proportion correct at `d_prime`, for an observer who guesses on a share `lapse` of trials.

    In yes-no and same-different, this observer has the best criterion for each d′.
    """
    from scipy.special import ndtr  # Every verb imports this module, and few need SciPy.

    d = np.asarray(d_prime, dtype=float)
    if not isinstance(link, str):
        attentive = link(d)
    elif link == "oddity":
        attentive = 1 - 2 / 3 * np.exp(-((d / ODDITY_SCALE) ** ODDITY_SHAPE))
    elif link == "2afc":
        attentive = ndtr(d / np.sqrt(2))
    elif link == "yes-no":
        attentive = ndtr(d / 2)
    elif link == "same-different":
        # The two likelihoods of a difference k are equal where cosh(k d / 2) = exp(d² / 4).
        d = np.maximum(d, 1e-9)
        k = d / 2 + 2 / d * np.log1p(np.sqrt(-np.expm1(-(d**2) / 2)))
        hits = ndtr((d - k) / np.sqrt(2)) + ndtr((-d - k) / np.sqrt(2))
        attentive = (hits + 1 - 2 * ndtr(-k / np.sqrt(2))) / 2
    else:
        first, second = ndtr(d / np.sqrt(2)), ndtr(d / (2 if link == "abx" else np.sqrt(6)))
        attentive = first * second + (1 - first) * (1 - second)
    mixed: NDArray[np.float64] = attentive + np.asarray(lapse) * (chance_of(link) - attentive)
    return mixed


@dataclass(frozen=True)
class ForcedChoice:
    """The link of an observer who picks the largest of so many independent observations.

    >>> ForcedChoice(4)(np.array([0.0, 1.0])).round(3).tolist()
    [0.25, 0.552]
    """

    alternatives: int

    def __call__(self, d_prime: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(np.interp(d_prime, *_largest_of(self.alternatives)))

    def __str__(self) -> str:
        return f"{self.alternatives}afc"


@cache
def _largest_of(count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A fine table of d′, and of the chance that the signal's observation is the largest."""
    from scipy.special import ndtr

    d_prime, noise = np.linspace(0, 12, 1201), np.linspace(-8, 8, 161)
    weights = np.exp(-(noise**2) / 2)
    return d_prime, ndtr(d_prime[:, None] + noise) ** (count - 1) @ weights / weights.sum()
