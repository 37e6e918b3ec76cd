"""Does a condition move the critical scaling, or only the gain?"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from metamerlab.analysis.likelihood import (
    Array,
    Counts,
    Interval,
    Points,
    Problem,
    batches,
    closed_exp,
    observer,
    stack,
)
from metamerlab.analysis.trials import Data, Labels, Trials, read_trials
from metamerlab.analysis.trials.grouping import Columns, Group, across_observers, as_list
from metamerlab.errors import InputError
from metamerlab.psychometric import Link

SCALING_SHIFT, GAIN_SHIFT = 3, 4
"""They follow the reference condition's three parameters, and are logarithms of ratios."""
_SHIFTS = np.array([-7, -3, -1.5, -0.8, -0.4, -0.15, 0, 0.15, 0.4, 0.8, 1.5, 3, 7])
_MODELS = {"separate": 2, "shared critical scaling": 1, "shared gain": 1, "shared": 0}


@dataclass(frozen=True)
class Change:
    """One parameter in a condition, over the same in the reference condition."""

    ratio: float | None
    """None where the interval is open."""
    interval: Interval
    p: float
    """Of the likelihood-ratio test against sharing this parameter."""


@dataclass(frozen=True)
class Comparison:
    """Two conditions fitted together, with one lapse rate."""

    labels: Labels
    column: str
    reference: str | float
    condition: str | float
    n_trials: int
    critical_scaling: Change
    gain: Change
    aic: dict[str, float]
    """Of the four models that share or separate the two parameters, less the smallest."""
    conclusion: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class PairSolution:
    """The joint fits of several pairs of data sets."""

    problem: Problem
    pool: Array
    best: Points
    deviance: Array
    """(data sets, 4): nothing shared, the critical scaling, the gain, and both."""
    above_chance: NDArray[np.bool_]
    """In both conditions."""

    def p_value(self, shift: int) -> Array:
        """Of the test that `SCALING_SHIFT` or `GAIN_SHIFT` is zero."""
        return np.asarray(chdtrc(1, (self.deviance[:, shift - 2] - self.deviance[:, 0]).clip(0)))


def _predict(parameters: Array, scalings: Array, link: Link, split: int) -> Array:
    shifted = parameters[..., :3].copy()
    shifted[..., :2] += parameters[..., 3:]
    # Both gains have one limit. Past it the fit is flat, which leaves the ratio's interval open.
    shifted[..., 1] = shifted[..., 1].clip(max=math.log(observer.GAINS[1]))
    parts = (parameters, scalings[..., :split]), (shifted, scalings[..., split:])
    return np.concatenate([observer.predict(*part, link) for part in parts], axis=-1)


def solve_pair(first: Counts, second: Counts, link: Link, lapse: float | None) -> PairSolution:
    """Fit two conditions with each parameter shared and separate."""
    a, b = (observer.solve(counts, link, lapse) for counts in (first, second))
    limit = np.full((len(first.levels), 2), _SHIFTS[-1])
    problem = Problem(
        partial(_predict, link=link, split=first.levels.shape[1]),
        Counts(*(np.concatenate(pair, axis=1) for pair in zip(first, second, strict=True))),
        np.hstack([np.minimum(a.problem.low, b.problem.low), -limit]),
        np.hstack([np.maximum(a.problem.high, b.problem.high), limit]),
    )

    def joint(one: Array, other: Array) -> Array:
        return np.concatenate([one, (other - one)[..., :2]], axis=-1)

    # Each condition's own ridge gives the starts, paired along the grid and with the other's best.
    one, other = map(_starts, (a, b))
    best_one, best_other = (np.broadcast_to(s.best.parameters, one.shape) for s in (a, b))
    pairs = (
        (a.best.parameters, b.best.parameters),
        (one, other),
        (one, best_other),
        (best_one, other),
    )
    pool = np.concatenate([joint(*pair) for pair in pairs], axis=1)
    zero = np.zeros((len(pool), 1))
    same_scaling, same_gain = (
        problem.profile(k, zero, pool, 6) for k in (SCALING_SHIFT, GAIN_SHIFT)
    )
    starts = np.concatenate([same_scaling.parameters, same_gain.parameters, pool[:, :1]], axis=1)
    same = problem.climb(starts * [1, 1, 1, 0, 0], hold=[SCALING_SHIFT, GAIN_SHIFT]).best()
    same_scaling, same_gain = same_scaling.join(same).best(), same_gain.join(same).best()
    best = problem.climb(starts).join(same).best()
    fits = best, same_scaling, same_gain, same
    pool = np.concatenate([pool, *(points.parameters for points in fits)], axis=1)
    deviance = np.hstack([points.deviance for points in fits])
    return PairSolution(problem, pool, best, deviance, a.above_chance & b.above_chance)


def _starts(solution: observer.Solution) -> Array:
    """Points along the ridge, and the best step, which lies in too narrow a valley to be found."""
    problem, ridge = solution.problem, solution.ridge.parameters
    step = problem.profile(observer.LOG_GAIN, problem.high[:, [observer.LOG_GAIN]], ridge, 4)
    spread = np.linspace(0, ridge.shape[1] - 1, 24).round().astype(np.intp)
    return np.concatenate([ridge[:, spread], step.parameters], axis=1)


def conditions(trials: Trials, group: Group, column: str, reference: object = None) -> list[Group]:
    """A group's conditions, with the reference first: as given, or the protocol's first."""
    found = list(group.split([column]))
    if reference is None and column == "condition" and trials.logs:
        order = [condition.name for condition in trials.logs[0].header.protocol.conditions]
        rank = {name: position for position, name in enumerate(order)}
        found.sort(key=lambda part: rank.get(str(part.labels[column]), len(order)))
    elif reference is None and column == "cue":
        found.sort(key=lambda part: part.labels[column] != "uncued")
    elif reference is None:
        found.sort(key=lambda part: _by_size(part.labels[column]))
    else:
        found.sort(key=lambda part: not _is(part.labels[column], reference))
    return found


def check_reference(trials: Trials, column: str, reference: object) -> None:
    """Refuse a reference that no trial has."""
    have = trials.rows[column].unique().tolist()
    if reference is not None and not any(_is(value, reference) for value in have):
        names = ", ".join(sorted(map(str, have)))
        raise InputError(f"{trials.source}: no {column} is '{reference}'. There are: {names}.")


def comparable(trials: Trials, column: str, by: Columns, pool: Columns) -> bool:
    """Whether trials that are otherwise alike have two values in this column."""
    return any(group.varying(column) for group in across_observers(trials, by, pool, column))


def compared_column(trials: Trials, name: str, by: Columns, pool: Columns) -> str:
    """The column's own name. It is an error if no group has two values in it."""
    column = trials.column(name)
    if column in map(trials.column, as_list(pool)):
        raise InputError(f"'{column}' is given to both --compare and --pool. Leave out one.")
    if not comparable(trials, column, by, pool):
        raise InputError(
            f"{trials.source}: no group has two values of '{column}' to compare. Models, tasks "
            "and comparisons are always fitted apart: compare their intervals from `fit`."
        )
    return column


def _by_size(value: object) -> list[object]:
    """A key by which ``50 ms`` comes before ``200 ms``."""
    parts = re.split(r"(\d+(?:\.\d+)?)", value) if isinstance(value, str) else []
    return [float(part) if k % 2 else part for k, part in enumerate(parts)]


def _is(value: object, wanted: object) -> bool:
    return str(wanted) in (str(value), str(value).removesuffix(".0")) or value == wanted


def compare(
    data: Data,
    column: str = "condition",
    *,
    reference: object = None,
    task: str | None = None,
    by: Columns = (),
    pool: Columns = (),
    lapse: float | None = None,
    link: str | None = None,
) -> tuple[Comparison, ...]:
    """Compare each value of `column` with the `reference` value, within each observer and group.

    The reference is the protocol's first condition, or else the smallest value. The other
    parameters are those of `fit`. Where no observer has two values there is no result, and
    `results.analyze` compares the groups of observers.
    """
    trials = read_trials(data, task=task, columns=[*as_list(by), *as_list(pool), column])
    trials = trials.of_level("scaling")
    column = compared_column(trials, column, by, pool)
    check_reference(trials, column, reference)
    pairs = []
    for whole in across_observers(trials, by, pool, column):
        # All observers have one reference, even if some of them lack it.
        first = conditions(trials, whole, column, reference)[0].labels[column]
        if reference is not None and not _is(first, reference):
            continue
        pooled = "observer" in (column, *map(trials.column, as_list(pool)))
        for group in (
            [whole] if pooled or "observer" not in whole.rows else whole.split(["observer"])
        ):
            base, *others = conditions(trials, group, column, first)
            if base.labels[column] == first:
                pairs += [(group, base, other) for other in others]
    counts = [(base.counts(), other.counts()) for _, base, other in pairs]
    models = [(group.link(link), group.lapse(lapse)) for group, _, _ in pairs]
    results = {}
    for batch in batches(models, [2 * max(a.levels.size, b.levels.size) for a, b in counts]):
        changes = _changes([counts[k] for k in batch], *models[batch[0]])
        for k, found in zip(batch, changes, strict=True):
            results[k] = _describe(column, pairs[k], *found)
    return tuple(results[k] for k in range(len(pairs)))


def _changes(
    pairs: Sequence[tuple[Counts, Counts]], link: Link, lapse: float | None
) -> Iterator[tuple[Change, Change, Array, bool]]:
    """Each pair's two changes, its four deviances, and whether both are above chance.

    A search moves the second condition more freely than the first. So each pair is solved both
    ways round, and whatever either way finds counts: the choice of reference changes no result.
    """
    first = stack([counts for pair in pairs for counts in pair])
    turned = np.arange(len(first.levels)) ^ 1
    both = solve_pair(first, first.take(turned), link, lapse)
    problem, shifts = both.problem, np.tile(_SHIFTS, (len(turned), 1))

    def with_mirror(points: Points) -> Points:
        mirrored = points.parameters[turned]
        mirrored[..., :2] += mirrored[..., SCALING_SHIFT:]
        mirrored[..., SCALING_SHIFT:] *= -1
        return points.join(Points(mirrored, points.deviance[turned]))

    step = problem.profile(observer.LOG_GAIN, problem.high[:, [observer.LOG_GAIN]], both.pool, 3)
    best = with_mirror(both.best).best()
    both = replace(both, best=best, deviance=np.minimum(both.deviance, both.deviance[turned]))

    def changes(shift: int) -> Iterator[Change]:
        rough = with_mirror(problem.profile(shift, shifts, both.pool, 3).join(best).join(step))
        ends = problem.interval(shift, problem.profile(shift, shifts, rough.parameters, 6), best)
        p = both.p_value(shift)
        ends[~both.above_chance] = -np.inf, np.inf
        for k in range(0, len(ends), 2):
            wider = np.array([min(ends[k, 0], -ends[k + 1, 1]), max(ends[k, 1], -ends[k + 1, 0])])
            ratio = math.exp(best.parameters[k, 0, shift])
            yield Change(
                ratio if np.isfinite(wider).all() else None, closed_exp(wider), float(p[k])
            )

    found = changes(SCALING_SHIFT), changes(GAIN_SHIFT), both.deviance[::2], both.above_chance[::2]
    return zip(*found, strict=True)


def _describe(
    column: str,
    pair: tuple[Group, Group, Group],
    scaling: Change,
    gain: Change,
    deviance: Array,
    above_chance: bool,
) -> Comparison:
    group, base, other = pair
    aic = deviance + 2 * np.array(list(_MODELS.values()))
    conclusion = conclude(scaling.interval, gain.interval)
    if not above_chance:
        conclusion = "A condition is not reliably above chance, so the two cannot be compared."
    # Where conditions are what sets the two apart, as durations do, they are not pooled.
    notes = dict.fromkeys(note for part in (base, other) for note in part.notes("scaling"))
    return Comparison(
        labels=group.labels,
        column=column,
        reference=base.labels[column],
        condition=other.labels[column],
        n_trials=base.n_trials + other.n_trials,
        critical_scaling=scaling,
        gain=gain,
        aic=dict(zip(_MODELS, (aic - aic.min()).tolist(), strict=True)),
        conclusion=conclusion,
        notes=tuple(notes),
    )


def conclude(scaling: Interval, gain: Interval) -> str:
    """What the intervals of the two ratios show, in words."""

    def direction(interval: Interval) -> str | None:
        return "higher" if (interval[0] or 0) > 1 else "lower" if (interval[1] or 2) < 1 else None

    moved, scaled = direction(scaling), direction(gain)
    first = (
        f"The critical scaling is {moved}" if moved else "No shift in critical scaling was found"
    )
    second = f"the gain is {scaled}" if scaled else "no change in gain was found"
    if scaling == (None, None):
        first = "The critical scalings cannot be compared"
    if gain == (None, None):
        second = "the gains cannot be compared"
    return f"{first}; {second}."
