"""Binomial maximum likelihood and profile intervals, for many small problems at once.

Every array's first axis runs over data sets, so that a simulation of hundreds of observers costs
a few dozen array operations.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from metamerlab.analysis.likelihood.penalty import Penalty

Array = NDArray[np.float64]
Interval = tuple[float | None, float | None]
"""A 95% interval. An end that the data leave open is None."""

CUTOFF = 3.841458820694124
"""The 95th percentile of χ² with one degree of freedom."""
SMALLEST = 1e-12
_BATCH_LEVELS = 256


class Counts(NamedTuple):
    """Responses at each level, as (data sets, levels). A level with no trials is padding."""

    levels: Array
    n_correct: Array
    n_trials: Array

    def take(self, rows: NDArray[np.intp] | slice) -> "Counts":
        """Some of the data sets."""
        return Counts(self.levels[rows], self.n_correct[rows], self.n_trials[rows])


def stack(sets: Sequence[Counts]) -> Counts:
    """Data sets as one array. Shorter ones are padded with their last level, and no trials."""
    size = max(counts.levels.size for counts in sets)
    padded = []
    for levels, k, n in sets:
        ends = (0, 0), (0, size - levels.size)
        padded.append((np.pad(levels, ends, "edge"), np.pad(k, ends), np.pad(n, ends)))
    return Counts(*map(np.vstack, zip(*padded, strict=True)))


def batches(models: Sequence[Hashable], sizes: Sequence[int]) -> Iterator[list[int]]:
    """The numbers of data sets with one model and as many levels, which are solved at once."""
    alike: dict[tuple[Hashable, int], list[int]] = {}
    for number, key in enumerate(zip(models, sizes, strict=True)):
        alike.setdefault(key, []).append(number)
    for (_, size), numbers in alike.items():
        step = max(_BATCH_LEVELS // size, 1)
        yield from (numbers[start : start + step] for start in range(0, len(numbers), step))


class Points(NamedTuple):
    """Parameters, as (data sets, points, parameters), and the deviance at each point."""

    parameters: Array
    deviance: Array

    def join(self, other: "Points") -> "Points":
        """The points of both."""
        return Points(*(np.concatenate(pair, axis=1) for pair in zip(self, other, strict=True)))

    def best(self, count: int = 1) -> "Points":
        """Each data set's points of least deviance."""
        order = np.argsort(self.deviance, axis=1, kind="stable")[:, :count]
        sets = np.arange(len(order))[:, None]
        return Points(self.parameters[sets, order], self.deviance[sets, order])


def deviance(predicted: Array, n_correct: Array, n_trials: Array) -> Array:
    """Twice the log likelihood that `predicted` gives away, summed over the last axis."""
    p, n_wrong = predicted.clip(SMALLEST, 1 - SMALLEST), n_trials - n_correct
    seen = n_correct / np.maximum(n_trials, 1)
    saturated = (xlogy(n_correct, seen) + xlogy(n_wrong, 1 - seen)).sum(-1)
    return np.asarray(2 * (saturated - (n_correct * np.log(p) + n_wrong * np.log(1 - p)).sum(-1)))


def closed(ends: Array) -> Interval:
    """An interval whose infinite ends are None."""
    low, high = (float(end) if np.isfinite(end) else None for end in ends)
    return low, high


def closed_exp(log_ends: Array) -> Interval:
    """The interval of a quantity that was fitted as its logarithm."""
    return closed(np.where(np.isfinite(log_ends), np.exp(log_ends), np.inf))


@dataclass(frozen=True)
class Problem:
    """A curve to fit to counts, within bounds. Equal bounds fix a parameter."""

    predict: Callable[[Array, Array], Array]
    """From parameters (..., P) and levels (..., K) to proportions (..., K)."""
    counts: Counts
    low: Array
    """(data sets, P), like `high`."""
    high: Array
    penalties: tuple[Penalty, ...] = ()
    """They are part of every deviance that a search gives."""

    def take(self, rows: NDArray[np.intp]) -> "Problem":
        """The same for some of the data sets."""
        penalties = tuple(penalty.take(rows) for penalty in self.penalties)
        counts = self.counts.take(rows)
        return Problem(self.predict, counts, self.low[rows], self.high[rows], penalties)

    def penalty(self, sets: NDArray[np.intp], parameters: Array) -> Array | float:
        """What the `penalties` add in each of `sets`, at the parameters beside it."""
        return sum(one.at(sets, parameters[..., one.index])[0] for one in self.penalties)

    def own_deviance(self, points: Points) -> Array:
        """Without the penalties."""
        sets = np.arange(len(self.low))[:, None]
        return points.deviance - self.penalty(sets, points.parameters)

    def climb(self, starts: Array, hold: Sequence[int] = ()) -> Points:
        """The local optimum from each start, with the parameters in `hold` left as they are."""
        sets = np.arange(len(starts)).repeat(starts.shape[1])
        low, high = self.low[sets], self.high[sets]
        x = starts.reshape(low.shape).clip(low, high)
        low[:, hold] = high[:, hold] = x[:, hold]
        levels, k, n = self.counts.take(sets)
        moving = np.flatnonzero((low < high).any(0))
        nudges = 1e-6 * np.eye(x.shape[1])[moving]
        p = self.predict(x, levels)
        misfit = deviance(p, k, n) + self.penalty(sets, x)
        damping = np.full(len(x), 1e-3)
        rows = np.arange(len(x) if len(moving) else 0)
        for _ in range(60):
            if not len(rows):
                break
            here, q = x[rows], p[rows].clip(SMALLEST, 1 - SMALLEST)
            slopes = (
                self.predict(here[:, None] + nudges, levels[rows, None]) - p[rows, None]
            ) / 1e-6
            weighted = slopes / (q * (1 - q))[:, None]
            score = (weighted * (k[rows] - n[rows] * q)[:, None]).sum(-1)
            information = (weighted * n[rows, None]) @ slopes.swapaxes(1, 2)
            for penalty in self.penalties:
                _, slope, curvature = penalty.at(sets[rows], here[:, penalty.index])
                own = np.flatnonzero(moving == penalty.index)
                score[:, own] -= slope[:, None] / 2
                information[:, own, own] += curvature[:, None].clip(0) / 2
            step, promise = _scoring_step(
                score,
                information,
                damping[rows],
                (low[rows] - here)[:, moving],
                (high[rows] - here)[:, moving],
            )
            here[:, moving] += step
            here = here.clip(low[rows], high[rows])
            tried = self.predict(here, levels[rows])
            found = deviance(tried, k[rows], n[rows]) + self.penalty(sets[rows], here)
            better = found < misfit[rows]
            kept = rows[better]
            x[kept], p[kept], misfit[kept] = here[better], tried[better], found[better]
            eased, raised = (damping[rows] / 5).clip(1e-9), (damping[rows] * 8).clip(1e-3)
            damping[rows] = np.where(better, eased, raised)
            rows = rows[promise > 1e-6]
        return Points(x.reshape(starts.shape), misfit.reshape(starts.shape[:2]))

    def profile(self, index: int, values: Array, pool: Array, tries: int = 2) -> Points:
        """The best fit with one parameter held at each of `values`, which is (data sets, V).

        Each climb starts from the `tries` members of `pool` that fit best at that value.
        """
        sets, count = values.shape
        starts = np.repeat(pool[:, None], count, axis=1)
        starts[..., index] = values[..., None]
        starts = starts.clip(self.low[:, None, None], self.high[:, None, None])
        levels, k, n = (array[:, None, None] for array in self.counts)
        misfit = deviance(self.predict(starts, levels), k, n)
        misfit += self.penalty(np.arange(sets)[:, None, None], starts)
        order = np.argsort(misfit)[..., :tries, None]
        chosen = np.take_along_axis(starts, order, axis=2)
        found = self.climb(chosen.reshape(sets, -1, pool.shape[-1]), hold=[index])
        best = Points(
            found.parameters.reshape(sets * count, -1, pool.shape[-1]),
            found.deviance.reshape(sets * count, -1),
        ).best()
        return Points(best.parameters.reshape(sets, count, -1), best.deviance.reshape(sets, count))

    def interval(self, index: int, profile: Points, best: Points) -> Array:
        """The outermost values of one parameter that a likelihood-ratio test does not reject.

        `profile` spans the parameter's bounds. The result is (data sets, 2), with ±inf where the
        interval reaches a bound.
        """
        known = profile.join(best)
        sets = np.arange(len(best.deviance))[:, None]
        for refinement in range(3):
            order = np.argsort(known.parameters[..., index], axis=1)
            known = Points(known.parameters[sets, order], known.deviance[sets, order])
            # The root of the excess deviance is nearly linear on each side of the optimum.
            excess = np.sqrt((known.deviance - best.deviance).clip(0)) - np.sqrt(CUTOFF)
            last = excess.shape[1] - 1
            inner = np.stack([(excess <= 0).argmax(1), last - (excess <= 0)[:, ::-1].argmax(1)], 1)
            outer = (inner + np.array([-1, 1])).clip(0, last)
            near, far = known.parameters[sets, inner, index], known.parameters[sets, outer, index]
            if refinement < 2:
                between = near[..., None] + (far - near)[..., None] * np.arange(1, 5) / 5
                pool = known.parameters[sets, np.concatenate([inner, outer], axis=1)]
                known = known.join(self.profile(index, between.reshape(len(sets), -1), pool))
        rise = np.maximum(excess[sets, outer] - excess[sets, inner], SMALLEST)
        ends = near - (far - near) * excess[sets, inner] / rise
        return np.where(inner == outer, [-np.inf, np.inf], ends)

    def scan(self, index: int, pool: Array, best: Points) -> Array:
        """`interval` of a parameter that has no profile yet."""
        values = np.linspace(self.low[:, index], self.high[:, index], 15, axis=1)
        return self.interval(index, self.profile(index, values, pool), best)

    def goodness(self, best: Points, rng: np.random.Generator, replicates: int = 399) -> Array:
        """The share of data sets drawn from the fitted curve, and refitted, that fit as badly."""
        sets = np.arange(len(self.low)).repeat(replicates)
        levels, _, n = self.counts.take(sets)
        fitted = best.parameters[sets]
        p = self.predict(fitted[:, 0], levels).clip(0, 1)
        drawn = Counts(levels, rng.binomial(n.astype(np.int64), p).astype(float), n)
        again = replace(self.take(sets), counts=drawn)
        refitted = again.own_deviance(again.climb(fitted))
        as_bad = refitted.reshape(-1, replicates) >= self.own_deviance(best) - 1e-4
        return np.asarray((as_bad.sum(1) + 1) / (replicates + 1))


def _scoring_step(
    score: Array, information: Array, damping: Array, below: Array, above: Array
) -> tuple[Array, Array]:
    """A damped Fisher-scoring step within `below` to `above`, and the deviance that it promises."""
    identity = np.eye(score.shape[1])
    damped = information * (1 + damping[:, None, None] * identity)
    damped += (1e-9 + 1e-3 * damping[:, None, None]) * identity
    step, free = score, np.ones(score.shape, dtype=bool)
    # Hold what the score pushes against a bound, then also what the joint step does.
    for _ in range(2):
        free &= np.where(step > 0, above, -below) > 1e-10
        matrix = np.where(free[:, None] & free[..., None], damped, identity)
        step = np.linalg.solve(matrix, (score * free)[..., None])[..., 0].astype(float)
    room = np.minimum(np.where(step > 0, above, -below), 1)
    reach = np.where(room > 1e-10, room / np.maximum(np.abs(step), SMALLEST), 1)
    return step * reach.min(1, keepdims=True).clip(max=1), (step * score).sum(1)
