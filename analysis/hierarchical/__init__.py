"""Estimates that generalize: observer, image and condition effects fitted together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from metamerlab.analysis.comparison import check_reference, compared_column, conclude, conditions
from metamerlab.analysis.curves import Fitter, fitters
from metamerlab.analysis.likelihood import Array, Interval
from metamerlab.analysis.likelihood.model import (
    OPEN,
    CurveModel,
    Estimate,
    Named,
    Parameter,
    side_by_side,
)
from metamerlab.analysis.likelihood.observer import CRITICAL_SCALING
from metamerlab.analysis.physiology import areas_of
from metamerlab.analysis.trials import Data, Labels, read_trials
from metamerlab.analysis.trials.grouping import Columns, Group, as_list
from metamerlab.errors import InputError
from metamerlab.progress import Progress

if TYPE_CHECKING:
    from metamerlab.analysis.hierarchical.posterior import Draws, Hierarchy

PRIOR_LOCATION = {(CRITICAL_SCALING, "luminance"): -4.0, (CRITICAL_SCALING, "energy"): -1.38}
"""Broderick et al.'s prior means of the logarithm. Any other is the middle of the levels tested."""
PRIOR_STEEPNESS = 1.6
"""Their mean of ln gain. To a sigmoid it gives a width of a fifth of the levels' range."""
MAX_R_HAT, MIN_EFFECTIVE_SAMPLES, MAX_DIVERGENT_SHARE = 1.01, 400, 0.002
MAX_CELLS, MAX_CONDITIONS, MAX_STORED = 200_000, 20, 10**8


@dataclass(frozen=True)
class Member(Named):
    """The parameters of one observer, image or condition: medians with central intervals."""

    name: str | float
    estimates: Mapping[Parameter, Estimate]
    """The location has no value where the member's own trials cannot locate it."""
    lapse: Estimate | None = None


@dataclass(frozen=True)
class Contrast(Named):
    """A condition against the reference condition, in the population."""

    reference: str | float
    condition: str | float
    estimates: Mapping[Parameter, Estimate]
    conclusion: str


@dataclass(frozen=True)
class HierarchicalFit(Named):
    """One group's posterior. Where `reason` is set, nothing was sampled."""

    labels: Labels
    n_trials: int
    model: CurveModel = field(repr=False)
    estimates: Mapping[Parameter, Estimate]
    """In the population of observers and images, averaged over the conditions that are located."""
    reason: str | None = None
    tested: Member | None = None
    """The average of the observers and images that were tested, which is known more exactly."""
    consistent_with: tuple[str, ...] = ()
    observers: tuple[Member, ...] = ()
    images: tuple[Member, ...] = ()
    column: str = "condition"
    """The one whose values are the `conditions`."""
    conditions: tuple[Member, ...] = ()
    contrasts: tuple[Contrast, ...] = ()
    spreads: tuple[Member, ...] = ()
    """Standard deviations between observers and between images, of logarithms where they apply."""
    chains: int = 0
    draws: int = 0
    r_hat: float | None = None
    """The worst over all parameters, like `effective_samples`."""
    effective_samples: float | None = None
    divergences: int = 0
    converged: bool = False
    notes: tuple[str, ...] = ()

    def by_name(self) -> dict[str, Any]:
        return self.model.settings | side_by_side(self.estimates)


def fit_hierarchical(
    data: Data,
    *,
    task: str | None = None,
    by: Columns = (),
    pool: Columns = (),
    compare: str | None = None,
    reference: object = None,
    level: str | None = None,
    chains: int = 4,
    draws: int = 1000,
    rng: np.random.Generator | None = None,
    progress: Progress | None = None,
    **curve: Any,
) -> tuple[HierarchicalFit, ...]:
    """Sample the hierarchical model of each group.

    Parameters
    ----------
    data, task, by, pool
        As for `fit`, except that observers are modeled together unless they are in `by`.
    compare, reference
        The column whose values get condition effects (``condition`` by default), and the value
        that the others are compared with.
    level, curve
        ``lapse`` and ``link`` as for `fit`, or with `level` the options of `fit_curves`.
    chains, draws
        Each chain keeps `draws` draws, after half as many to warm up.
    """
    if not (2 <= chains <= 64 and 20 <= draws <= 100_000):
        raise InputError("Use 2 to 64 chains, with 20 to 100,000 draws each.")
    trials = read_trials(data, task=task, level=level, columns=as_list(by, pool, compare))
    kinds = fitters(trials, by, pool, level=level, **curve)
    by, pool = kinds[0].by, kinds[0].pool
    if "observer" in pool:
        raise InputError("--hierarchical models each observer. Leave out --pool observer.")
    column = compared_column(trials, compare, by, pool) if compare else "condition"
    modeled = column in trials.rows and (bool(compare) or column not in (*by, *pool))
    if modeled:
        check_reference(trials, column, reference)
    found = [
        (fitter, group)
        for fitter in kinds
        for group in fitter.groups(column if modeled else None, each_observer="observer" in by)
    ]
    for _, group in found:
        _check_size(group, column, chains * draws, trials.source)
    rng = rng or np.random.default_rng(0)
    fits = []
    for done, (fitter, group) in enumerate(found):
        if progress:
            progress(done, len(found))
        parts = conditions(fitter.trials, group, column, reference) if modeled else [group]
        fits.append(_fit(fitter, group, parts, column, chains, draws, rng))
    if progress:
        progress(len(found), len(found))
    return tuple(fits)


def _fit(
    fitter: Fitter,
    group: Group,
    parts: Sequence[Group],
    column: str,
    chains: int,
    draws: int,
    rng: np.random.Generator,
) -> HierarchicalFit:
    """Sample the conditions that are located, and put the others back in their places."""
    from metamerlab.analysis.hierarchical.posterior import sample  # JAX takes seconds to start.

    model = fitter.model(group, parts)
    location, steepness = model.parameters

    def unknown(interval: Interval = OPEN) -> dict[Parameter, Estimate]:
        return {location: Estimate(None, interval), steepness: Estimate(None, OPEN)}

    alone = [model.solve(part.counts()).locate()[0] for part in parts]
    # The prior would close an open interval, and the average would carry it to the others.
    located = [part for part, (_, reason) in zip(parts, alone, strict=True) if not reason]
    if located:
        kept = replace(group, rows=pd.concat([part.rows for part in located]))
        posterior = sample(build_model(kept, located, model), chains, draws, rng)
        result = _summarize(posterior, kept, located, column, model)
        result = replace(result, chains=chains, draws=draws)
    else:
        interval, reason = alone[0]
        if len(parts) > 1:
            interval, reason = OPEN, f"No {column} locates the {location.words}."
        result = HierarchicalFit(group.labels, group.n_trials, model, unknown(interval), reason)
    notes = [*result.notes, *(note for part in parts for note in part.notes("observer"))]
    if len(parts) == 1:
        return replace(result, conditions=(), notes=tuple(notes))
    sampled = {member.name: member for member in result.conditions}
    members = []
    for part, (interval, reason) in zip(parts, alone, strict=True):
        name = part.labels[column]
        members.append(sampled.get(name) or Member(name, unknown(interval)))
        if reason:
            notes.append(f"The {column} '{name}' is left out of the model. {reason}")
    cause = f"One condition's trials cannot locate its {location.words}."
    known = {(c.reference, c.condition): c for c in result.contrasts}
    pairs = [(members[0].name, member.name) for member in members[1:]]
    contrasts = {pair: Contrast(*pair, unknown(), cause) for pair in pairs} | known
    return replace(
        result,
        column=column,
        conditions=tuple(members),
        contrasts=tuple(contrasts.values()),
        notes=tuple(dict.fromkeys(notes)),
    )


def _check_size(group: Group, column: str, draws: int, source: str) -> None:
    sizes = group.varying("observer", "image", column)
    rows, conditions = group.rows, sizes.get(column, 1)
    # The model pads every curve to the longest, which matters when a staircase chose the levels.
    curves = rows.groupby([*sizes] or np.zeros(len(rows)), observed=True)[group.level].nunique()
    cells = len(curves) * int(curves.max())
    for size, noun, limit in (
        (conditions, "conditions", MAX_CONDITIONS),
        (cells, "cells", MAX_CELLS),
    ):
        if size > limit:
            raise InputError(
                f"{source}: {size:,} {noun} are over the hierarchical model's limit of {limit:,}. "
                "Divide the data with --by."
            )
    if 4 * draws * (sizes.get("observer", 0) * conditions + sizes.get("image", 0)) > MAX_STORED:
        raise InputError(f"{source}: too many effects for so many draws. Lower --draws.")


def build_model(group: Group, parts: Sequence[Group], model: CurveModel) -> "Hierarchy":
    """The numpyro model of a group whose conditions are `parts`."""
    from metamerlab.analysis.hierarchical.posterior import Cells, Hierarchy

    levels = group.rows[group.level].astype(float)
    rows = group.rows[["n_correct", "n_trials"]].assign(level=levels, condition=0)
    for number, part in enumerate(parts):
        rows.loc[part.rows.index, "condition"] = number
    for name in ("observer", "image"):
        rows[name] = pd.factorize(group.rows[name], sort=True)[0] if name in group.rows else 0
    keys = ["observer", "image", "condition"]
    cells = rows.groupby([*keys, "level"], as_index=False).sum()
    counts = group.counts()
    middle = float(model.axis(counts.levels[0, [0, -1]]).mean())
    known = model.parameters[0], str(group.labels.get("model")).lower()
    prior = np.array([PRIOR_LOCATION.get(known, middle), PRIOR_STEEPNESS])
    cells["place"] = cells.groupby(keys).cumcount()
    wide = cells.pivot(index=keys, columns="place")
    arrays = {name: wide.index.get_level_values(name).to_numpy() for name in keys}
    for name, padding in (("level", levels.max()), ("n_correct", 0), ("n_trials", 0)):
        arrays[name] = wide[name].fillna(padding).to_numpy(float)
    return Hierarchy(Cells(**arrays), model, prior, model.solve(counts).best.parameters[0, 0])


def _estimate(draws: Array) -> Estimate:
    low, middle, high = np.quantile(draws, [0.025, 0.5, 0.975]).tolist()
    return Estimate(middle, (low, high))


def _summarize(
    posterior: "Draws", group: Group, parts: Sequence[Group], column: str, model: CurveModel
) -> HierarchicalFit:
    location = model.parameters[0]

    def estimates(draws: Array, change: bool = False) -> dict[Parameter, Estimate]:
        return {
            parameter: _estimate(model.reported(k, draws[:, k], change=change))
            for k, parameter in enumerate(model.parameters)
        }

    def member(part: Group, name: str, draws: Array, lapse: Array | None = None) -> Member:
        found = estimates(draws)
        if None in model.solve(part.counts()).locate()[0][0]:
            found[location] = replace(found[location], value=None)
        return Member(
            part.labels.get(name, name), found, None if lapse is None else _estimate(lapse)
        )

    def family(name: str, lapses: Array | None = None) -> tuple[Member, ...]:
        members = group.split([name]) if name in group.rows else [group]
        draws = posterior.tested[:, None] + posterior.effects.get(name, np.zeros((1, 1, 2)))
        return tuple(
            member(part, name, draws[:, k], None if lapses is None else lapses[:, k])
            for k, part in enumerate(members)
        )

    population = posterior.population
    shown = [member(part, column, population[:, k]) for k, part in enumerate(parts)]
    contrasts = []
    for k, other in enumerate(shown[1:], 1):
        changes = estimates(population[:, k] - population[:, 0], change=True)
        contrasts.append(Contrast(shown[0].name, other.name, changes, conclude(changes)))
    spreads = []
    for name, draws in posterior.spreads.items():
        scaled = map(_estimate, (draws * np.abs(model.units[:, 1])).T)
        spreads.append(Member(name, dict(zip(model.parameters, scaled, strict=True))))
    overall = estimates(population.mean(1))
    converged = (
        posterior.r_hat < MAX_R_HAT
        and posterior.effective_samples >= MIN_EFFECTIVE_SAMPLES
        and posterior.divergences <= MAX_DIVERGENT_SHARE * len(population)
    )
    notes = []
    if not converged:
        notes.append(
            f"NOT CONVERGED: do not report these estimates. R-hat should be under {MAX_R_HAT}, the "
            f"effective samples at least {MIN_EFFECTIVE_SAMPLES}, and divergences rare. "
            "Raise --draws."
        )
    if single := [name for name in ("observer", "image") if name not in posterior.effects]:
        notes.append(f"With one {' and one '.join(single)}, the estimate cannot speak for others.")
    return HierarchicalFit(
        labels=group.labels,
        n_trials=group.n_trials,
        model=model,
        estimates=overall,
        tested=member(group, "tested", posterior.tested),
        consistent_with=areas_of(overall),
        observers=family("observer", posterior.lapse),
        images=family("image") if "image" in posterior.effects else (),
        conditions=tuple(shown),
        contrasts=tuple(contrasts),
        spreads=tuple(spreads),
        r_hat=posterior.r_hat,
        effective_samples=posterior.effective_samples,
        divergences=posterior.divergences,
        converged=converged,
        notes=tuple(notes),
    )
