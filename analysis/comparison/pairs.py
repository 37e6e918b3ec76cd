"""The likelihood of two curves at once, for the change from one to the other.

Two curves are `tied` if they have one lapse rate, as an observer's conditions do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from metamerlab.analysis.likelihood import Array, Counts, Points, Problem, stack
from metamerlab.analysis.likelihood.lapses import SharedLapse, lapse_penalty, solve_sharing
from metamerlab.analysis.likelihood.model import (
    LAPSE,
    LOCATION,
    STEEPNESS,
    CurveModel,
    Estimate,
    Solution,
)
from metamerlab.analysis.likelihood.penalty import Penalty

_SHIFTS = np.array([-7, -3, -1.5, -0.8, -0.4, -0.15, 0, 0.15, 0.4, 0.8, 1.5, 3, 7])


@dataclass(frozen=True)
class Change(Estimate):
    """A parameter's ratio to that of the reference condition, or its difference from it."""

    z: float
    """The root of the deviance that sharing this parameter adds, with the sign of the change."""

    @property
    def p(self) -> float:
        """Of the likelihood-ratio test against sharing this parameter."""
        return float(2 * ndtr(-abs(self.z)))


class Changes(NamedTuple):
    """What `changes` finds for one pair."""

    location: Change
    steepness: Change
    deviance: Array
    """With nothing shared, the location, the steepness, and both."""
    reliable: bool
    """Whether both conditions show a curve at all."""


@dataclass(frozen=True)
class PairSolution:
    """The joint fits of several pairs of data sets."""

    problem: Problem
    pool: Array
    best: Points
    deviance: Array
    """(data sets, 4): nothing shared, the location, the steepness, and both."""
    reliable: NDArray[np.bool_]
    """In both conditions."""
    directions: Array
    """(data sets, 2): the sign of the change in each parameter, as it is reported."""

    def z(self, index: int) -> Array:
        """`Change.z` of `LOCATION` or `STEEPNESS`."""
        added = (self.deviance[:, 1 + index] - self.deviance[:, 0]).clip(0)
        return np.asarray(self.directions[:, index] * np.sqrt(added))

    def p_value(self, index: int) -> Array:
        """Of the test that `LOCATION` or `STEEPNESS` is the same in both."""
        return np.asarray(2 * ndtr(-np.abs(self.z(index))))


def _predict(parameters: Array, levels: Array, model: CurveModel, split: int, tied: bool) -> Array:
    one, other = _apart(parameters, tied)
    # Both curves have the same limits. Past one the fit is flat, which leaves the interval open.
    other[..., :2] = other[..., :2].clip(*model.limits)
    parts = (one, levels[..., :split]), (other, levels[..., split:])
    return np.concatenate([model.predict(*part) for part in parts], axis=-1)


def _joint(one: Array, other: Array) -> Array:
    """A pair's coordinates: the first curve's, the two shifts, and the rest of the other's."""
    return np.concatenate([one, (other - one)[..., :2], other[..., LAPSE:]], axis=-1)


def _apart(joint: Array, tied: bool) -> tuple[Array, Array]:
    """The inverse of `_joint`."""
    size = joint.shape[-1] // 2
    one, other = joint[..., :size], joint[..., size:].copy()
    other[..., :2] += one[..., :2]
    if tied:
        other[..., LAPSE] = one[..., LAPSE]
    return one, other


def _pair_problem(a: Solution, b: Solution, tied: bool, rest: tuple[Penalty, ...]) -> Problem:
    first, second = a.problem, b.problem
    limit = np.full((len(first.low), 2), _SHIFTS[-1])
    low = np.hstack([np.minimum(first.low, second.low), -limit, second.low[:, LAPSE:]])
    high = np.hstack([np.maximum(first.high, second.high), limit, second.high[:, LAPSE:]])
    second_lapse = first.low.shape[1] + LAPSE
    if tied:
        high[:, second_lapse] = low[:, second_lapse]  # It is not used, so it need not move.
    else:
        rest = (*first.penalties, *(replace(x, index=second_lapse) for x in second.penalties))
    both = (np.concatenate(pair, axis=1) for pair in zip(first.counts, second.counts, strict=True))
    predict = partial(_predict, model=a.model, split=first.counts.levels.shape[1], tied=tied)
    return Problem(predict, Counts(*both), low, high, rest)


def solve_pair(
    a: Solution, b: Solution, tied: bool = True, rest: tuple[Penalty, ...] = ()
) -> PairSolution:
    """Fit two conditions with each parameter shared and separate, from their own fits.

    `rest` is what the observer's other conditions say of a tied lapse rate.
    """
    problem = _pair_problem(a, b, tied, rest)
    # Each condition's own ridge gives the starts, paired along the grid and with the other's best.
    one, other = map(_starts, (a, b))
    best_one, best_other = (np.broadcast_to(s.best.parameters, one.shape) for s in (a, b))
    pairs = (
        (a.best.parameters, b.best.parameters),
        (one, other),
        (one, best_other),
        (best_one, other),
    )
    pool = np.concatenate([_joint(*pair) for pair in pairs], axis=1)
    shifts = [one.shape[-1] + LOCATION, one.shape[-1] + STEEPNESS]
    shared = [problem.profile(k, np.zeros((len(pool), 1)), pool, 6) for k in shifts]
    starts = np.concatenate([*(points.parameters for points in shared), pool[:, :1]], axis=1)
    unshifted = starts.copy()
    unshifted[..., shifts] = 0
    same = problem.climb(unshifted, hold=shifts).best()
    best = problem.climb(starts).join(same).best()
    fits = best, *(points.join(same).best() for points in shared), same
    pool = np.concatenate([pool, *(points.parameters for points in fits)], axis=1)
    deviance = np.hstack([points.deviance for points in fits])
    directions = np.sign(best.parameters[:, 0, shifts] * a.model.units[:, 1])
    return PairSolution(problem, pool, best, deviance, a.reliable & b.reliable, directions)


def _starts(solution: Solution) -> Array:
    """Points along the ridge, and the best step, which lies in too narrow a valley to be found."""
    problem, ridge = solution.problem, solution.ridge.parameters
    step = problem.profile(STEEPNESS, problem.high[:, [STEEPNESS]], ridge, 4)
    spread = np.linspace(0, ridge.shape[1] - 1, 24).round().astype(np.intp)
    return np.concatenate([ridge[:, spread], step.parameters], axis=1)


def changes(
    pairs: Sequence[tuple[Counts, Counts]],
    model: CurveModel,
    shares: Sequence[SharedLapse | None],
    tied: bool,
) -> list[Changes]:
    """The changes from the first data set of each pair to its second, with their intervals.

    `shares` has an entry for each data set. A change is that between the two curves' own fits.

    A search moves the second condition more freely than the first. So each pair is solved both
    ways round, and whatever either way finds counts: the choice of reference changes no result.
    """
    counts = stack([one for pair in pairs for one in pair])
    turned = np.arange(len(counts.levels)) ^ 1
    first = solve_sharing(model, counts, shares)
    second = first.take(turned)
    rest: tuple[Penalty, ...] = ()
    if tied and (known := [share for share in shares if share]):
        neither = [share.others - known[k].own for share, k in zip(known, turned, strict=True)]
        rest = (lapse_penalty(neither),)
    both = solve_pair(first, second, tied, rest)
    problem, shifts = both.problem, np.tile(_SHIFTS, (len(turned), 1))

    def with_mirror(points: Points) -> Points:
        one, other = _apart(points.parameters[turned], tied)
        return points.join(Points(_joint(other, one), points.deviance[turned]))

    step = problem.profile(STEEPNESS, problem.high[:, [STEEPNESS]], both.pool, 3)
    best = with_mirror(both.best).best()
    both = replace(both, best=best, deviance=np.minimum(both.deviance, both.deviance[turned]))
    moved = (second.best.parameters - first.best.parameters)[:, 0]

    def of_parameter(index: int) -> Iterator[Change]:
        shift = moved.shape[1] + index
        rough = with_mirror(problem.profile(shift, shifts, both.pool, 3).join(best).join(step))
        ends = problem.interval(shift, problem.profile(shift, shifts, rough.parameters, 6), best)
        z = both.z(index)
        ends[~both.reliable] = -np.inf, np.inf
        if index == STEEPNESS:
            ends[second.hidden_step, 1] = np.inf
        for k in range(0, len(ends), 2):
            wider = np.array([min(ends[k, 0], -ends[k + 1, 1]), max(ends[k, 1], -ends[k + 1, 0])])
            value = float(model.reported(index, moved[k, index], change=True))
            interval = model.reported_interval(index, wider, change=True)
            yield Change(None if None in interval else value, interval, float(z[k]))

    found = of_parameter(LOCATION), of_parameter(STEEPNESS), both.deviance[::2], both.reliable[::2]
    return [Changes(*fields) for fields in zip(*found, strict=True)]
