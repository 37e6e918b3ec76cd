"""From scaling to d′ to proportion correct."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Link = Literal["abx", "abx-differencing", "2afc", "oddity"]
CHANCE: dict[Link, float] = {"abx": 0.5, "abx-differencing": 0.5, "2afc": 0.5, "oddity": 1 / 3}

# Wallis et al. (2019) approximate the three-interval oddity curve by this Weibull.
ODDITY_SCALE, ODDITY_SHAPE = 2.84268839, 1.86565947


def sensitivity(
    scaling: ArrayLike, critical_scaling: ArrayLike, gain: ArrayLike
) -> NDArray[np.float64]:
    """d′ = gain · (1 − s₀²/s²) above the critical scaling s₀, and 0 below it."""
    ratio = np.asarray(critical_scaling, dtype=float) / np.asarray(scaling)
    d_prime: NDArray[np.float64] = np.asarray(gain) * np.maximum(1 - ratio**2, 0)
    return d_prime


def proportion_correct(d_prime: ArrayLike, link: Link, lapse: ArrayLike = 0) -> NDArray[np.float64]:
    """Proportion correct at `d_prime`, for an observer who guesses on a share `lapse` of trials."""
    from scipy.special import ndtr  # Every verb imports this module, and few need SciPy.

    d = np.asarray(d_prime, dtype=float)
    if link == "oddity":
        attentive = 1 - 2 / 3 * np.exp(-((d / ODDITY_SCALE) ** ODDITY_SHAPE))
    elif link == "2afc":
        attentive = ndtr(d / np.sqrt(2))
    else:
        first, second = ndtr(d / np.sqrt(2)), ndtr(d / (2 if link == "abx" else np.sqrt(6)))
        attentive = first * second + (1 - first) * (1 - second)
    mixed: NDArray[np.float64] = attentive + np.asarray(lapse) * (CHANCE[link] - attentive)
    return mixed
