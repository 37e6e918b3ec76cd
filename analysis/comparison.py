"""Does a condition move a curve, or only change how steeply it rises?"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from metamerlab.analysis.curves import Fitter, fitters
from metamerlab.analysis.likelihood import Array, Counts, Points, Problem, batches, stack
from metamerlab.analysis.likelihood.model import (
    LOCATION,
    OPEN,
    STEEPNESS,
    CurveModel,
    Estimate,
    Named,
    Parameter,
    Solution,
)
from metamerlab.analysis.trials import Data, Labels, Trials, read_trials
from metamerlab.analysis.trials.grouping import Columns, Group, as_list, groups
from metamerlab.errors import InputError

SHIFT = 3
"""The shifts of the location and of the steepness follow the reference's three coordinates."""
_SHIFTS = np.array([-7, -3, -1.5, -0.8, -0.4, -0.15, 0, 0.15, 0.4, 0.8, 1.5, 3, 7])


@dataclass(frozen=True)
class Change(Estimate):
    """A parameter's ratio to that of the reference condition, or its difference from it."""

    p: float
    """Of the likelihood-ratio test against sharing this parameter."""


@dataclass(frozen=True)
class JointFit(Named):
    """Two conditions fitted together, with one lapse rate."""

    labels: Labels
    column: str
    reference: str | float
    condition: str | float
    n_trials: int
    estimates: Mapping[Parameter, Change]
    """By name, each has a ``ratio`` or a ``difference``, an ``interval`` and a ``p``."""
    aic: dict[str, float]
    """Of the four models that share or separate the two parameters, less the smallest."""
    conclusion: str
    notes: tuple[str, ...]

    def by_name(self) -> dict[str, Any]:
        return {
            key.name: SimpleNamespace(**{key.change: x.value}, interval=x.interval, p=x.p)
            for key, x in self.estimates.items()
        }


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

    def p_value(self, index: int) -> Array:
        """Of the test that `LOCATION` or `STEEPNESS` is the same in both."""
        return np.asarray(chdtrc(1, (self.deviance[:, 1 + index] - self.deviance[:, 0]).clip(0)))


def _predict(parameters: Array, levels: Array, model: CurveModel, split: int) -> Array:
    shifted = parameters[..., :SHIFT].copy()
    # Both curves have the same limits. Past one the fit is flat, which leaves the interval open.
    shifted[..., :2] = (shifted[..., :2] + parameters[..., SHIFT:]).clip(*model.limits)
    parts = (parameters, levels[..., :split]), (shifted, levels[..., split:])
    return np.concatenate([model.predict(*part) for part in parts], axis=-1)


def solve_pair(a: Solution, b: Solution) -> PairSolution:
    """Fit two conditions with each parameter shared and separate, from their own fits."""
    first, second = a.problem.counts, b.problem.counts
    limit = np.full((len(first.levels), 2), _SHIFTS[-1])
    problem = Problem(
        partial(_predict, model=a.model, split=first.levels.shape[1]),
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
    shifts = [SHIFT + LOCATION, SHIFT + STEEPNESS]
    shared = [problem.profile(k, np.zeros((len(pool), 1)), pool, 6) for k in shifts]
    starts = np.concatenate([*(points.parameters for points in shared), pool[:, :1]], axis=1)
    same = problem.climb(starts * [1, 1, 1, 0, 0], hold=shifts).best()
    best = problem.climb(starts).join(same).best()
    fits = best, *(points.join(same).best() for points in shared), same
    pool = np.concatenate([pool, *(points.parameters for points in fits)], axis=1)
    deviance = np.hstack([points.deviance for points in fits])
    return PairSolution(problem, pool, best, deviance, a.reliable & b.reliable)


def _starts(solution: Solution) -> Array:
    """Points along the ridge, and the best step, which lies in too narrow a valley to be found."""
    problem, ridge = solution.problem, solution.ridge.parameters
    step = problem.profile(STEEPNESS, problem.high[:, [STEEPNESS]], ridge, 4)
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
    alike = groups(trials, by, pool, column, each_observer=False)
    return any(group.varying(column) for group in alike)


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
    level: str | None = None,
    **curve: Any,
) -> tuple[JointFit, ...]:
    """Compare each value of `column` with the `reference` value, within each observer and group.

    The reference is the protocol's first condition, or else the smallest value. `curve` takes
    ``lapse`` and ``link`` as `fit` does, or with `level` the options of `fit_curves`. Where no
    observer has two values there is no result, and `results.analyze` compares groups of observers.
    """
    trials = read_trials(data, task=task, level=level, columns=as_list(by, pool, column))
    column = compared_column(trials, column, by, pool)
    check_reference(trials, column, reference)
    kinds = fitters(trials, by, pool, level=level, **curve)
    return tuple(found for fitter in kinds for found in joint_fits(fitter, column, reference))


def joint_fits(fitter: Fitter, column: str, reference: object) -> list[JointFit]:
    """`compare`, for trials of one kind."""
    trials = fitter.trials
    pairs = []
    for whole in fitter.groups(column, each_observer=False):
        # All observers have one reference, even if some of them lack it.
        first = conditions(trials, whole, column, reference)[0].labels[column]
        if reference is not None and not _is(first, reference):
            continue
        pooled = "observer" in (column, *fitter.pool) or "observer" not in whole.rows
        for group in [whole] if pooled else whole.split(["observer"]):
            base, *others = conditions(trials, group, column, first)
            if base.labels[column] == first:
                pairs += [(group, base, other) for other in others]
    counts = [(base.counts(), other.counts()) for _, base, other in pairs]
    models = [fitter.model(group, parts) for group, *parts in pairs]
    results = {}
    for batch in batches(models, [2 * max(a.levels.size, b.levels.size) for a, b in counts]):
        model = models[batch[0]]
        for k, found in zip(batch, _changes([counts[k] for k in batch], model), strict=True):
            results[k] = _describe(column, pairs[k], model, *found)
    return [results[k] for k in range(len(pairs))]


def _changes(
    pairs: Sequence[tuple[Counts, Counts]], model: CurveModel
) -> Iterator[tuple[Change, Change, Array, bool]]:
    """Each pair's two changes, its four deviances, and whether both its curves are reliable.

    A search moves the second condition more freely than the first. So each pair is solved both
    ways round, and whatever either way finds counts: the choice of reference changes no result.
    """
    first = stack([counts for pair in pairs for counts in pair])
    turned = np.arange(len(first.levels)) ^ 1
    second = model.solve(first.take(turned))
    both = solve_pair(model.solve(first), second)
    problem, shifts = both.problem, np.tile(_SHIFTS, (len(turned), 1))

    def with_mirror(points: Points) -> Points:
        mirrored = points.parameters[turned]
        mirrored[..., :2] += mirrored[..., SHIFT:]
        mirrored[..., SHIFT:] *= -1
        return points.join(Points(mirrored, points.deviance[turned]))

    step = problem.profile(STEEPNESS, problem.high[:, [STEEPNESS]], both.pool, 3)
    best = with_mirror(both.best).best()
    both = replace(both, best=best, deviance=np.minimum(both.deviance, both.deviance[turned]))

    def changes(index: int) -> Iterator[Change]:
        shift = SHIFT + index
        rough = with_mirror(problem.profile(shift, shifts, both.pool, 3).join(best).join(step))
        ends = problem.interval(shift, problem.profile(shift, shifts, rough.parameters, 6), best)
        p = both.p_value(index)
        ends[~both.reliable] = -np.inf, np.inf
        if index == STEEPNESS:
            ends[second.hidden_step, 1] = np.inf
        for k in range(0, len(ends), 2):
            wider = np.array([min(ends[k, 0], -ends[k + 1, 1]), max(ends[k, 1], -ends[k + 1, 0])])
            value = float(model.reported(index, best.parameters[k, 0, shift], change=True))
            interval = model.reported_interval(index, wider, change=True)
            yield Change(None if None in interval else value, interval, float(p[k]))

    found = changes(LOCATION), changes(STEEPNESS), both.deviance[::2], both.reliable[::2]
    return zip(*found, strict=True)


def _describe(
    column: str,
    pair: tuple[Group, Group, Group],
    model: CurveModel,
    location: Change,
    steepness: Change,
    deviance: Array,
    reliable: bool,
) -> JointFit:
    group, base, other = pair
    changes = dict(zip(model.parameters, (location, steepness), strict=True))
    free = {"separate": 2, **{f"shared {key.words}": 1 for key in changes}, "shared": 0}
    aic = deviance + 2 * np.array(list(free.values()))
    conclusion = conclude(changes)
    if not reliable:
        conclusion = f"A condition {model.unreliable}, so the two cannot be compared."
    # Where conditions are what sets the two apart, as durations do, they are not pooled.
    notes = dict.fromkeys(note for part in (base, other) for note in part.notes())
    return JointFit(
        labels=group.labels,
        column=column,
        reference=base.labels[column],
        condition=other.labels[column],
        n_trials=base.n_trials + other.n_trials,
        estimates=changes,
        aic=dict(zip(free, (aic - aic.min()).tolist(), strict=True)),
        conclusion=conclusion,
        notes=tuple(notes),
    )


def conclude(changes: Mapping[Parameter, Estimate]) -> str:
    """What the intervals of the two changes show, in words."""
    clauses = []
    for (parameter, change), noun in zip(changes.items(), ("shift", "change"), strict=True):
        low, high = change.interval
        same = 1 if parameter.logarithmic else 0
        if change.interval == OPEN:
            clauses.append(f"the {parameter.words}s cannot be compared")
        elif low is not None and low > same:
            clauses.append(f"the {parameter.words} is higher")
        elif high is not None and high < same:
            clauses.append(f"the {parameter.words} is lower")
        else:
            clauses.append(f"no {noun} in {parameter.words} was found")
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]}."
