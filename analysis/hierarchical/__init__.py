"""Estimates that generalize: observer, image and condition effects fitted together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from metamerlab.analysis.comparison import check_reference, compared_column, conditions
from metamerlab.analysis.curves import fitters
from metamerlab.analysis.hierarchical.estimates import Contrast, HierarchicalFit, Member, summarize
from metamerlab.analysis.hierarchical.priors import Prior, Priors, priors_of, read_priors
from metamerlab.analysis.likelihood import Interval
from metamerlab.analysis.likelihood.model import OPEN, CurveModel, Estimate, Parameter
from metamerlab.analysis.trials import Data, read_trials
from metamerlab.analysis.trials.grouping import Columns, Group, as_list
from metamerlab.errors import InputError
from metamerlab.progress import Progress

if TYPE_CHECKING:
    from metamerlab.analysis.hierarchical.posterior import Hierarchy

__all__ = ["Contrast", "HierarchicalFit", "Member", "fit_hierarchical"]
MAX_CELLS, MAX_CONDITIONS, MAX_STORED = 200_000, 20, 10**8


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
    prior: Prior | None = None,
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
    prior
        In place of the defaults, such as ``{"critical_scaling": (0.3, 0.5)}``: for each of the
        curve's parameters a median and an SD, of the logarithm unless its axis is linear;
        ``lapse``, the two numbers of a beta distribution; ``effects``, the scale of the spread
        between observers and between images; and ``conditions``, the SD of a condition's shift.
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
    divided = [
        conditions(fitter.trials, group, column, reference) if modeled else [group]
        for fitter, group in found
    ]
    models = [
        fitter.model(group, parts) for (fitter, group), parts in zip(found, divided, strict=True)
    ]
    given = read_priors(prior, models)
    fits = []
    for done, ((_, group), parts, model) in enumerate(zip(found, divided, models, strict=True)):
        if progress:
            progress(done, len(found))
        fitted = _fit(group, parts, column, model, given, chains, draws, rng)
        fits.append(replace(fitted, priors=given or None))
    if progress:
        progress(len(found), len(found))
    return tuple(fits)


def _fit(
    group: Group,
    parts: Sequence[Group],
    column: str,
    model: CurveModel,
    priors: Mapping[str, Sequence[float]],
    chains: int,
    draws: int,
    rng: np.random.Generator,
) -> HierarchicalFit:
    """Sample the conditions that are located, and put the others back in their places."""
    from metamerlab.analysis.hierarchical.posterior import sample  # JAX takes seconds to start.

    location, steepness = model.parameters

    def unknown(interval: Interval = OPEN) -> dict[Parameter, Estimate]:
        return {location: Estimate(None, interval), steepness: Estimate(None, OPEN)}

    alone = [model.solve(part.counts(model.detection)).locate()[0] for part in parts]
    # The prior would close an open interval, and the average would carry it to the others.
    located = [part for part, (_, reason) in zip(parts, alone, strict=True) if not reason]
    if located:
        kept = replace(group, rows=pd.concat([part.rows for part in located]))
        hierarchy = build_model(kept, located, model, priors_of(kept, model, priors))
        posterior = sample(hierarchy, chains, draws, rng)
        result = summarize(posterior, kept, located, column, model)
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


def build_model(
    group: Group, parts: Sequence[Group], model: CurveModel, priors: Priors
) -> "Hierarchy":
    """The numpyro model of a group whose conditions are `parts`."""
    from metamerlab.analysis.hierarchical.posterior import Cells, Hierarchy

    responses = group.responses(model.detection)
    levels = responses[group.level].astype(float)
    rows = responses[["n_correct", "n_trials"]].assign(level=levels, condition=0)
    for number, part in enumerate(parts):
        rows.loc[part.rows.index, "condition"] = number
    for name in ("observer", "image"):
        rows[name] = pd.factorize(group.rows[name], sort=True)[0] if name in group.rows else 0
    keys = ["observer", "image", "condition"]
    cells = rows.groupby([*keys, "level"], as_index=False, dropna=False).sum()
    cells["blank"] = cells["level"].isna()
    cells["place"] = cells.groupby(keys).cumcount()
    wide = cells.pivot(index=keys, columns="place")
    arrays = {name: wide.index.get_level_values(name).to_numpy() for name in keys}
    for name, padding in {"level": levels.max(), "n_correct": 0, "n_trials": 0, "blank": 0}.items():
        arrays[name] = wide[name].fillna(padding).to_numpy(float)
    guess = model.solve(group.counts(model.detection)).best.parameters[0, 0]
    return Hierarchy(Cells(**arrays), model, priors, guess)
