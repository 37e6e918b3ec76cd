"""Maximum likelihood for the observer model: critical scaling, gain and lapse rate."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from metamerlab.analysis.likelihood import Array, Counts, Points, Problem, deviance
from metamerlab.psychometric import CHANCE, Link, proportion_correct, sensitivity

LOG_SCALING, LOG_GAIN, LAPSE = range(3)
GAINS = (0.01, 100.0)
MAX_LAPSE = 0.1
"""With two alternatives, 5% errors. A higher limit lets a step pass for a gradual rise."""
ATTENTIVE_GAIN = 1.0
"""The least gain that is assumed when guessing throughout is turned into a bound."""
CHANCE_CUTOFF = 5.991464547107979
"""The 95th percentile of χ²(2): guessing leaves both the gain and the critical scaling unused."""


def predict(parameters: Array, scalings: Array, link: Link) -> Array:
    """Proportion correct for (ln critical scaling, ln gain, lapse rate) along the last axis."""
    critical, gain, lapse = (parameters[..., [index]] for index in range(3))
    return proportion_correct(sensitivity(scalings, np.exp(critical), np.exp(gain)), link, lapse)


@dataclass(frozen=True)
class Solution:
    """The fits of several data sets."""

    problem: Problem
    ridge: Points
    """The best fit at each critical scaling of a grid."""
    best: Points
    above_chance: NDArray[np.bool_]

    def scaling_interval(self) -> Array:
        """95% intervals of ln critical scaling, as (data sets, 2), infinite where open."""
        ends = self.problem.interval(LOG_SCALING, self.ridge, self.best)
        rows = np.flatnonzero(~self.above_chance)
        if len(rows):
            # With no gain at all, any critical scaling explains guessing: a bound needs a floor.
            low = self.problem.low[rows]
            low[:, LOG_GAIN] = np.log(ATTENTIVE_GAIN)
            counts = self.problem.counts.take(rows)
            attentive = replace(self.problem, counts=counts, low=low, high=self.problem.high[rows])
            ends[rows] = attentive.interval(LOG_SCALING, *_search(attentive))
            ends[rows, 1] = np.inf
        return ends


def solve(counts: Counts, link: Link, lapse: float | None = None) -> Solution:
    """Fit each data set of `counts`, whose levels are scalings. A `lapse` of None is estimated."""
    logs = np.log(counts.levels)
    lapses = (0.0, MAX_LAPSE) if lapse is None else (lapse, lapse)
    # A thousandth of the smallest scaling moves d′ by a millionth, so it stands for zero.
    low, high = (
        np.stack(np.broadcast_arrays(scaling, np.log(GAINS[end]), lapses[end]), axis=1)
        for end, scaling in enumerate([logs.min(1) - np.log(1000), logs.max(1)])
    )
    problem = Problem(partial(predict, link=link), counts, low, high)
    ridge, best = _search(problem)
    guessing = deviance(np.full_like(logs, CHANCE[link]), counts.n_correct, counts.n_trials)
    return Solution(problem, ridge, best, guessing - best.deviance[:, 0] > CHANCE_CUTOFF)


def scaling_grid(problem: Problem) -> Array:
    """Values of ln critical scaling: below the tested scalings, on each one, and between them."""
    logs = np.sort(np.log(problem.counts.levels), axis=1)
    tested = logs[:, np.linspace(0, logs.shape[1] - 1, min(logs.shape[1], 24)).round().astype(int)]
    shares = np.array([0, 0.25, 0.5, 0.75, 0.93])
    between = tested[:, :-1, None] + np.diff(tested)[..., None] * shares
    below = logs[:, :1] - np.array([np.log(1000), 3, 2, 1.4, 1, 0.7, 0.45, 0.25, 0.12, 0.03])
    return np.concatenate([below, between.reshape(len(logs), -1), logs[:, -1:]], axis=1)


def _search(problem: Problem) -> tuple[Points, Points]:
    """The profile over the whole grid, and the global optimum.

    The likelihood has a kink at each tested scaling and may have a peak between any two.
    """
    gains = np.log([0.2, 0.5, 1, 1.7, 2.8, 4.5, 7, 12, 30])
    pool = np.array([(0, gain, lapse) for gain in gains for lapse in (0.01, MAX_LAPSE / 2)])
    pool = np.broadcast_to(pool, (len(problem.low), *pool.shape))
    ridge = problem.profile(LOG_SCALING, scaling_grid(problem), pool)
    found = ridge.join(problem.climb(ridge.best(4).parameters))
    best = found.best()
    # Where the top is flat, as when one scaling alone is above chance, take its middle.
    tied = found.deviance < best.deviance + 1e-5
    values = found.parameters[..., LOG_SCALING]
    middle = (np.where(tied, values, np.inf).min(1) + np.where(tied, values, -np.inf).max(1)) / 2
    central = problem.profile(LOG_SCALING, middle[:, None], found.best(8).parameters)
    keep = central.deviance < best.deviance + 1e-5
    parameters = np.where(keep[..., None], central.parameters, best.parameters)
    return ridge, Points(parameters, np.where(keep, central.deviance, best.deviance))
