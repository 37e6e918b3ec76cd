"""Estimates that generalize: observer, image and condition effects fitted together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from metamerlab.analysis.comparison import check_reference, compared_column, conclude, conditions
from metamerlab.analysis.fitting import locate
from metamerlab.analysis.likelihood import Array, Interval, observer
from metamerlab.analysis.physiology import consistent_areas
from metamerlab.analysis.trials import Data, Labels, read_trials
from metamerlab.analysis.trials.grouping import Columns, Group, across_observers, as_list, groups
from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.psychometric import Link

if TYPE_CHECKING:
    from metamerlab.analysis.hierarchical.posterior import Model, Posterior

PRIOR_LOG_SCALING = {"luminance": -4.0, "energy": -1.38}
"""Broderick et al.'s prior means. Any other model's is the middle of its tested scalings."""
PRIOR_LOG_GAIN = 1.6
MAX_R_HAT, MIN_EFFECTIVE_SAMPLES, MAX_DIVERGENT_SHARE = 1.01, 400, 0.002
MAX_CELLS, MAX_CONDITIONS, MAX_STORED = 200_000, 20, 10**8


@dataclass(frozen=True)
class Estimate:
    """A posterior median with its central 95% interval."""

    value: float | None
    """None for a critical scaling that its own trials cannot locate."""
    interval: Interval


@dataclass(frozen=True)
class Level:
    """The parameters of one observer, image or condition."""

    name: str | float
    critical_scaling: Estimate
    gain: Estimate
    lapse: Estimate | None = None


@dataclass(frozen=True)
class Contrast:
    """A condition over the reference condition, in the population."""

    reference: str | float
    condition: str | float
    critical_scaling: Estimate
    gain: Estimate
    conclusion: str


@dataclass(frozen=True)
class HierarchicalFit:
    """One group's posterior. Where `reason` is set, nothing was sampled."""

    labels: Labels
    n_trials: int
    link: Link
    critical_scaling: float | None
    """In the population of observers and images, averaged over the conditions that locate it."""
    critical_scaling_interval: Interval
    reason: str | None = None
    gain: float | None = None
    gain_interval: Interval = (None, None)
    tested: Level | None = None
    """The average of the observers and images that were tested, which is known more exactly."""
    consistent_with: tuple[str, ...] = ()
    observers: tuple[Level, ...] = ()
    images: tuple[Level, ...] = ()
    column: str = "condition"
    """The one whose values are the `conditions`."""
    conditions: tuple[Level, ...] = ()
    contrasts: tuple[Contrast, ...] = ()
    spreads: tuple[Level, ...] = ()
    """Standard deviations of the logarithms, between observers and between images."""
    chains: int = 0
    draws: int = 0
    r_hat: float | None = None
    """The worst over all parameters, like `effective_samples`."""
    effective_samples: float | None = None
    divergences: int = 0
    converged: bool = False
    notes: tuple[str, ...] = ()


def fit_hierarchical(
    data: Data,
    *,
    task: str | None = None,
    by: Columns = (),
    pool: Columns = (),
    compare: str | None = None,
    reference: object = None,
    lapse: float | None = None,
    link: str | None = None,
    chains: int = 4,
    draws: int = 1000,
    rng: np.random.Generator | None = None,
    progress: Progress | None = None,
) -> tuple[HierarchicalFit, ...]:
    """Sample the hierarchical model of each group.

    Parameters
    ----------
    data, task, by, pool, lapse, link
        As for `fit`, except that observers are modeled together unless they are in `by`.
    compare, reference
        The column whose values get condition effects (``condition`` by default), and the value
        that the others are compared with.
    chains, draws
        Each chain keeps `draws` draws, after half as many to warm up.
    """
    if not (2 <= chains <= 64 and 20 <= draws <= 100_000):
        raise InputError("Use 2 to 64 chains, with 20 to 100,000 draws each.")
    by, pool = as_list(by), as_list(pool)
    trials = read_trials(data, task=task, columns=[*by, *pool, *filter(None, [compare])])
    trials = trials.of_level("scaling")
    by, pool = ([trials.column(name) for name in names] for names in (by, pool))
    if "observer" in pool:
        raise InputError("--hierarchical models each observer. Leave out --pool observer.")
    column = compared_column(trials, compare, by, pool) if compare else "condition"
    modeled = column in trials.rows and (bool(compare) or column not in (*by, *pool))
    if modeled:
        check_reference(trials, column, reference)
    divide = groups if "observer" in by else across_observers
    found = divide(trials, by, pool, column if modeled else None)
    fits, rng = [], rng or np.random.default_rng(0)
    for group in found:
        _check_size(group, column, chains * draws, trials.source)
    from metamerlab.analysis.hierarchical.posterior import sample  # JAX takes seconds to start.

    for done, group in enumerate(found):
        if progress:
            progress(done, len(found))
        settings = group.link(link), group.lapse(lapse)
        parts = conditions(trials, group, column, reference) if modeled else [group]
        alone = [locate(observer.solve(part.counts(), *settings))[0] for part in parts]
        # The prior would close an open interval, and the average would carry it to the others.
        located = [part for part, (_, reason) in zip(parts, alone, strict=True) if not reason]
        if located:
            kept = Group(group.labels, pd.concat([part.rows for part in located]))
            posterior = sample(build_model(kept, located, *settings), chains, draws, rng)
            result = _summarize(posterior, kept, located, column, settings, (chains, draws))
        else:
            interval, reason = alone[0]
            if len(parts) > 1:
                interval, reason = (None, None), f"No {column} locates the critical scaling."
            result = HierarchicalFit(
                group.labels, group.n_trials, settings[0], None, interval, reason
            )
        fits.append(_with_every_condition(result, parts, alone, column))
    if progress:
        progress(len(found), len(found))
    return tuple(fits)


def _with_every_condition(
    result: HierarchicalFit,
    parts: Sequence[Group],
    alone: Sequence[tuple[Interval, str | None]],
    column: str,
) -> HierarchicalFit:
    """Put the conditions that were left out of the model back in their places."""
    notes = [*result.notes, *(n for part in parts for n in part.notes("observer", "scaling"))]
    if len(parts) == 1:
        return replace(result, conditions=(), notes=tuple(notes))
    unknown = Estimate(None, (None, None))
    sampled, levels = {level.name: level for level in result.conditions}, []
    for part, (interval, reason) in zip(parts, alone, strict=True):
        name = part.labels[column]
        levels.append(sampled.get(name) or Level(name, Estimate(None, interval), unknown))
        if reason:
            notes.append(f"The {column} '{name}' is left out of the model. {reason}")
    cause = "One condition's trials cannot locate its critical scaling."
    known = {(c.reference, c.condition): c for c in result.contrasts}
    pairs = [(levels[0].name, level.name) for level in levels[1:]]
    contrasts = {pair: Contrast(*pair, unknown, unknown, cause) for pair in pairs} | known
    return replace(
        result,
        column=column,
        conditions=tuple(levels),
        contrasts=tuple(contrasts.values()),
        notes=tuple(dict.fromkeys(notes)),
    )


def _check_size(group: Group, column: str, draws: int, source: str) -> None:
    group.counts()  # It refuses trials that have no scalings.
    sizes = group.varying("observer", "image", column)
    rows, conditions = group.rows, sizes.get(column, 1)
    # The model pads every curve to the longest, which matters when a staircase chose the scalings.
    curves = rows.groupby([*sizes] or np.zeros(len(rows)), observed=True)["scaling"].nunique()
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


def build_model(group: Group, parts: Sequence[Group], link: Link, lapse: float | None) -> "Model":
    """The numpyro model of a group whose conditions are `parts`."""
    from metamerlab.analysis.hierarchical.posterior import Cells, Model

    rows = group.rows[["scaling", "n_correct", "n_trials"]].assign(condition=0)
    for number, part in enumerate(parts):
        rows.loc[part.rows.index, "condition"] = number
    for name in ("observer", "image"):
        rows[name] = pd.factorize(group.rows[name], sort=True)[0] if name in group.rows else 0
    keys = ["observer", "image", "condition"]
    cells = rows.groupby([*keys, "scaling"], as_index=False).sum()
    counts = group.counts()
    middle = float(np.log(counts.levels[0, [0, -1]]).mean())
    prior = [PRIOR_LOG_SCALING.get(str(group.labels.get("model")).lower(), middle), PRIOR_LOG_GAIN]
    cells["place"] = cells.groupby(keys).cumcount()
    wide = cells.pivot(index=keys, columns="place")
    arrays = {name: wide.index.get_level_values(name).to_numpy() for name in keys}
    for name, padding in (("scaling", 1), ("n_correct", 0), ("n_trials", 0)):
        arrays[name] = wide[name].fillna(padding).to_numpy(float)
    guess = observer.solve(counts, link, lapse).best.parameters[0, 0]
    return Model(Cells(**arrays), link, lapse, np.array(prior), guess)


def _estimate(draws: Array, known: bool = True) -> Estimate:
    low, middle, high = np.quantile(draws, [0.025, 0.5, 0.975]).tolist()
    return Estimate(middle if known else None, (low, high))


def _summarize(
    posterior: "Posterior",
    group: Group,
    parts: Sequence[Group],
    column: str,
    settings: tuple[Link, float | None],
    shape: tuple[int, int],
) -> HierarchicalFit:
    def level(part: Group, name: str, logs: Array, lapse: Array | None = None) -> Level:
        known = locate(observer.solve(part.counts(), *settings))[0][1] is None
        scaling, gain = _estimate(np.exp(logs[:, 0]), known), _estimate(np.exp(logs[:, 1]))
        rate = None if lapse is None else _estimate(lapse)
        return Level(part.labels.get(name, name), scaling, gain, rate)

    def family(name: str, lapses: Array | None = None) -> tuple[Level, ...]:
        members = group.split([name]) if name in group.rows else [group]
        effects = posterior.effects.get(name, np.zeros((1, 1, 2)))
        logs = posterior.tested[:, None] + effects
        return tuple(
            level(part, name, logs[:, k], None if lapses is None else lapses[:, k])
            for k, part in enumerate(members)
        )

    population = posterior.population
    shown = [level(part, column, population[:, k]) for k, part in enumerate(parts)]
    contrasts = []
    for k, other in enumerate(shown[1:], 1):
        ratios = np.exp(population[:, k] - population[:, 0])
        scaling, gain = _estimate(ratios[:, 0]), _estimate(ratios[:, 1])
        conclusion = conclude(scaling.interval, gain.interval)
        contrasts.append(Contrast(shown[0].name, other.name, scaling, gain, conclusion))
    scaling, gain = (_estimate(draws) for draws in np.exp(population.mean(1)).T)

    converged = (
        posterior.r_hat < MAX_R_HAT
        and posterior.effective_samples >= MIN_EFFECTIVE_SAMPLES
        and posterior.divergences <= MAX_DIVERGENT_SHARE * len(population)
    )
    notes = [
        f"NOT CONVERGED: do not report these estimates. R-hat should be under {MAX_R_HAT}, the "
        f"effective samples at least {MIN_EFFECTIVE_SAMPLES}, and divergences rare. Raise --draws."
    ] * (not converged)
    if single := [name for name in ("observer", "image") if name not in posterior.effects]:
        notes.append(f"With one {' and one '.join(single)}, the estimate cannot speak for others.")
    return HierarchicalFit(
        labels=group.labels,
        n_trials=group.n_trials,
        link=settings[0],
        critical_scaling=scaling.value,
        critical_scaling_interval=scaling.interval,
        gain=gain.value,
        gain_interval=gain.interval,
        tested=level(group, "tested", posterior.tested),
        consistent_with=consistent_areas(scaling.interval),
        observers=family("observer", posterior.lapse),
        images=family("image") if "image" in posterior.effects else (),
        conditions=tuple(shown),
        contrasts=tuple(contrasts),
        spreads=tuple(
            Level(name, _estimate(s[:, 0]), _estimate(s[:, 1]))
            for name, s in posterior.spreads.items()
        ),
        chains=shape[0],
        draws=shape[1],
        r_hat=posterior.r_hat,
        effective_samples=posterior.effective_samples,
        divergences=posterior.divergences,
        converged=converged,
        notes=tuple(notes),
    )
