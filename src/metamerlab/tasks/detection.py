"""Signal detection in the tasks that have a criterion: yes-no and same-different."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

USUAL_FALSE_ALARMS = 0.2
"""Of a simulated or planned observer who is given no criterion."""


def says_yes(kind: str, d_prime: ArrayLike, criterion: ArrayLike) -> NDArray[np.float64]:
    """How often the answer is "yes" or "different". At d′ = 0 that is the false-alarm rate.

    The criterion is in standard deviations of one observation, from the mean without a signal. In
    same-different it applies to the size of the difference between the two observations.

    >>> round(float(says_yes("yes-no", 2, 1)), 4)
    0.8413
    """
    from scipy.special import ndtr  # Every verb imports the tasks, and few need SciPy.

    d = np.asarray(d_prime, dtype=float)
    k = np.asarray(criterion, dtype=float)
    if kind == "yes-no":
        return np.asarray(ndtr(d - k))
    return np.asarray(ndtr((d - k) / np.sqrt(2)) + ndtr((-d - k) / np.sqrt(2)))


def criterion_for(kind: str, false_alarm_rate: ArrayLike) -> NDArray[np.float64]:
    """The criterion that gives this rate of false alarms."""
    from scipy.special import ndtri

    rate = np.asarray(false_alarm_rate, dtype=float)
    if kind == "yes-no":
        return np.asarray(-ndtri(rate))
    return np.asarray(-np.sqrt(2) * ndtri(rate / 2))
