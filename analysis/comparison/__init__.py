"""Does a condition move a curve, or only change how steeply it rises?"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from metamerlab.analysis.comparison.pairs import Change, Changes, changes
from metamerlab.analysis.curves import Fitter, fitters
from metamerlab.analysis.fitting import lapse_notes
from metamerlab.analysis.likelihood import CUTOFF, batches
from metamerlab.analysis.likelihood.model import OPEN, CurveModel, Estimate, Named, Parameter
from metamerlab.analysis.trials import NEVER_POOLED, Data, Labels, Trials, read_trials
from metamerlab.analysis.trials.grouping import Columns, Group, as_list, groups
from metamerlab.errors import InputError

COMPARABLE = ("model", "comparison")
"""Of the columns that are never pooled, those whose values have one link and one kind of level."""


@dataclass(frozen=True)
class JointFit(Named):
    """The changes between two conditions' fits, with their intervals and tests."""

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
    if column in NEVER_POOLED and column not in COMPARABLE:
        raise InputError(
            f"--compare {column}: its values are always fitted apart, and are not tested against "
            "each other. Compare their intervals from `fit`."
        )
    if not comparable(trials, column, by, pool):
        raise InputError(
            f"{trials.source}: no group has two values of '{column}' to compare. `fit` lists the "
            "groups: choose among them with --where, or join them with --pool."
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
    kinds = fitters(trials, by, pool, column, level=level, **curve)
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
    models = [fitter.model(group, parts) for group, *parts in pairs]
    counts = [
        (base.counts(model.detection), other.counts(model.detection))
        for (_, base, other), model in zip(pairs, models, strict=True)
    ]
    shares = [(fitter.shared_lapse(base), fitter.shared_lapse(other)) for _, base, other in pairs]
    tied = [bool(a and b and a.family == b.family) for a, b in shares]
    kinds = list(zip(models, tied, strict=True))
    results = {}
    for batch in batches(kinds, [2 * max(a.levels.size, b.levels.size) for a, b in counts]):
        model = models[batch[0]]
        own = [share for k in batch for share in shares[k]]
        solved = changes([counts[k] for k in batch], model, own, tied[batch[0]])
        for k, found in zip(batch, solved, strict=True):
            notes = lapse_notes(shares[k][0]) if tied[k] else []
            results[k] = _describe(column, pairs[k], model, found, notes)
    return [results[k] for k in range(len(pairs))]


def _describe(
    column: str,
    pair: tuple[Group, Group, Group],
    model: CurveModel,
    found: Changes,
    notes: list[str],
) -> JointFit:
    group, base, other = pair
    estimates = dict(zip(model.parameters, (found.location, found.steepness), strict=True))
    free = {"separate": 2, **{f"shared {key.words}": 1 for key in estimates}, "shared": 0}
    aic = found.deviance + 2 * np.array(list(free.values()))
    conclusion = conclude(estimates)
    if not found.reliable:
        conclusion = f"A {column} {model.unreliable}, so the two cannot be compared."
    # Where conditions are what sets the two apart, as durations do, they are not pooled.
    notes = [*base.notes(), *other.notes(), *notes]
    return JointFit(
        labels=group.labels,
        column=column,
        reference=base.labels[column],
        condition=other.labels[column],
        n_trials=base.n_trials + other.n_trials,
        estimates=estimates,
        aic=dict(zip(free, (aic - aic.min()).tolist(), strict=True)),
        conclusion=conclusion,
        notes=tuple(dict.fromkeys(notes)),
    )


def conclude(found: Mapping[Parameter, Estimate], z_tested: Sequence[float] = (0, 0)) -> str:
    """What the intervals of the two changes show, in words.

    `z_tested` is the evidence for each change in the very observers that a mean is of.
    """
    clauses = []
    nouns = "shift", "change"
    for (parameter, change), noun, z in zip(found.items(), nouns, z_tested, strict=True):
        low, high = change.interval
        same = 1 if parameter.logarithmic else 0
        if low is not None and low > same:
            clauses.append(f"the {parameter.words} is higher")
        elif high is not None and high < same:
            clauses.append(f"the {parameter.words} is lower")
        elif z**2 > CUTOFF:
            direction = "higher" if z > 0 else "lower"
            clauses.append(f"the {parameter.words} is {direction} in the observers tested")
        elif change.interval == OPEN:
            clauses.append(f"the {parameter.words}s cannot be compared")
        else:
            clauses.append(f"no {noun} in {parameter.words} was found")
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]}."
