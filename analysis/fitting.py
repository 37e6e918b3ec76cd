"""The critical scaling, gain and lapse rate of each group of trials."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from metamerlab.analysis.likelihood import (
    Array,
    Counts,
    Interval,
    batches,
    closed,
    closed_exp,
    stack,
)
from metamerlab.analysis.likelihood.lapses import SharedLapse, share_lapses, solve_sharing
from metamerlab.analysis.likelihood.model import (
    FALSE_ALARMS,
    LAPSE,
    MAX_LAPSE,
    STEEPNESS,
    CurveModel,
    Estimate,
    Parameter,
    Solution,
)
from metamerlab.analysis.likelihood.observer import CRITICAL_SCALING, GAIN, GAINS, ScalingModel
from metamerlab.analysis.physiology import consistent_areas
from metamerlab.analysis.trials import NEVER_POOLED, Data, Labels, Trials, read_trials
from metamerlab.analysis.trials.dispersion import POOLED, dispersion
from metamerlab.analysis.trials.grouping import Columns, Group, as_list, groups
from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.psychometric import LinkFunction
from metamerlab.tasks.detection import criterion_for

MISFIT = "The counts stray from this curve by more than chance explains."
UNEQUAL_LAPSES = (
    "This observer's curves have one lapse rate, but seem to need different ones, which can pass "
    "for a change of gain. To give each its own, name the column that divides them in --by."
)
NOTE_P = 0.01
"""A test of misfit or of dispersion earns a note below this p-value."""


@dataclass(frozen=True)
class Decision:
    """Where an observer of a yes-no or same-different task draws the line."""

    criterion: float
    """In standard deviations of one observation, as in `tasks.detection.says_yes`."""
    criterion_interval: Interval
    false_alarm_rate: float
    """As fitted, lapses included."""


@dataclass(frozen=True)
class Fitted(ABC):
    """A curve of any kind, fitted to one group. Intervals are 95% profile-likelihood intervals."""

    labels: Labels
    n_trials: int
    lapse: float
    lapse_shared: bool
    """Whether it is one rate for this curve and the observer's other conditions."""
    deviance: float
    """Over the counts at each level."""
    goodness_p: float
    """The share of data sets drawn from the fitted curve that it would fit as badly."""
    notes: tuple[str, ...]
    decision: Decision | None = field(metadata={"optional": True})
    """With one, the curve and the counts by level are of hits, and not of right answers."""
    model: CurveModel = field(repr=False)
    counts: Counts = field(repr=False, compare=False)
    coordinates: Array = field(repr=False, compare=False)

    @property
    @abstractmethod
    def estimates(self) -> dict[Parameter, Estimate]:
        """The curve's location, and then its steepness."""

    def curve(self, levels: ArrayLike) -> Array:
        """The fitted proportions at these levels, or scalings."""
        return self.model.predict(self.coordinates, np.asarray(levels, dtype=float))


@dataclass(frozen=True)
class Fit(Fitted):
    """The observer model, against the scaling."""

    critical_scaling: float | None
    """None where the data cannot locate it. `reason` then says why, and gives the bound."""
    critical_scaling_interval: Interval
    reason: str | None
    gain: float
    gain_interval: Interval
    lapse_interval: Interval | None
    """None if the lapse rate was fixed."""
    link: str
    dispersion: float | None
    """Variance between observers, conditions and images at equal scaling, over the binomial's."""
    dispersion_p: float | None
    consistent_with: tuple[str, ...]
    """The cells and areas whose receptive-field scaling overlaps the interval."""
    scalings: tuple[float, ...]
    n_correct_by_scaling: tuple[int, ...]
    n_trials_by_scaling: tuple[int, ...]

    @property
    def estimates(self) -> dict[Parameter, Estimate]:
        scaling = Estimate(self.critical_scaling, self.critical_scaling_interval)
        # A gain is not located where it only marks a limit of the search, or fits mere guessing.
        gain = self.gain if self.gain_interval[0] and self.gain < 0.99 * GAINS[1] else None
        return {CRITICAL_SCALING: scaling, GAIN: Estimate(gain, self.gain_interval)}


def fit(
    data: Data,
    *,
    task: str | None = None,
    by: Columns = (),
    pool: Columns = (),
    lapse: float | None = None,
    link: str | LinkFunction | None = None,
    rng: np.random.Generator | None = None,
    progress: Progress | None = None,
) -> tuple[Fit, ...]:
    """Fit the observer model by maximum likelihood.

    Observers, conditions and procedures are fitted apart, as are models, tasks, comparisons, and
    simulated, pilot and real data. An observer's conditions have one lapse rate, unless `by` names
    ``condition``. `results.analyze` adds the summary across observers.

    Parameters
    ----------
    data, task
        See `read_trials`, which also selects and excludes trials.
    by
        Columns whose values are fitted apart too.
    pool
        Columns whose values share one curve: ``observer``, ``condition``, ``protocol`` or
        ``procedure``.
    lapse
        A fixed lapse rate. Otherwise the protocol's is used, or it is estimated.
    link
        Replaces the link of the protocol or the task: a name, or a function from an array of d′ to
        the proportions correct of an observer who never lapses.
    rng
        For the test of goodness of fit. The estimates need no randomness.

    Examples
    --------
    >>> import pandas as pd
    >>> counts = {"scaling": [0.2, 0.4, 0.6, 1.2], "n_correct": [101, 133, 176, 190]}
    >>> (result,) = fit(pd.DataFrame(counts).assign(n_trials=200), task="abx", lapse=0)
    >>> round(result.critical_scaling, 2)
    0.32
    """
    trials = read_trials(data, task=task, columns=as_list(by, pool)).with_link(link)
    if "scaling" not in trials.rows or trials.rows["scaling"].isna().all():
        raise InputError("These trials have levels, not scalings. Fit them with `fit_curves`.")
    found = groups(replace(trials.of_level("scaling"), level="scaling"), by, pool)
    models = [scaling_model(group, link, lapse) for group in found]
    shares = shared_lapses(found, models, lapse_columns(trials, by))
    return fit_groups(trials, found, models, shares, rng, progress)


def lapse_columns(trials: Trials, by: Columns, compare: str | None = None) -> frozenset[str]:
    """Those whose values have one lapse rate. Whatever `by` names is fitted wholly apart."""
    columns = {"condition"}
    if compare and compare not in ("observer", *NEVER_POOLED):
        columns.add(compare)
    return frozenset(columns - set(map(trials.column, as_list(by))))


def shared_lapses(
    found: Sequence[Group], models: Sequence[CurveModel], columns: frozenset[str]
) -> list[SharedLapse | None]:
    """One lapse rate for the groups whose labels differ only in these columns."""
    families = [
        frozenset(label for label in group.labels.items() if label[0] not in columns)
        for group in found
    ]
    counts = [group.counts(model.detection) for group, model in zip(found, models, strict=True)]
    return share_lapses(families, models, counts)


def lapse_notes(share: SharedLapse | None) -> list[str]:
    """A note if the data speak against one lapse rate."""
    return [UNEQUAL_LAPSES] if share and share.p < NOTE_P else []


def fit_groups(
    trials: Trials,
    found: Sequence[Group],
    models: Sequence[CurveModel],
    shares: Sequence[SharedLapse | None],
    rng: np.random.Generator | None = None,
    progress: Progress | None = None,
) -> tuple[Fit, ...]:
    """`fit`, once the trials are divided."""
    rng = rng or np.random.default_rng(0)
    notes = []
    if trials.task_assumed:
        notes.append("No task was stated, so ABX was assumed.")
        for group in found:
            group.refuse_below_half("Give --task, such as oddity.")
    counts = [group.counts(model.detection) for group, model in zip(found, models, strict=True)]
    fits: dict[int, Fit] = {}
    for batch in batches(models, [one.levels.size for one in counts]):
        stacked = stack([counts[k] for k in batch])
        own = [shares[k] for k in batch]
        solution = solve_sharing(models[batch[0]], stacked, own)
        fitted = _describe([found[k] for k in batch], own, solution, rng)
        for k, result in zip(batch, fitted, strict=True):
            all_notes = *notes, *_notes(result, found[k]), *lapse_notes(shares[k])
            fits[k] = replace(result, notes=all_notes)
        if progress:
            progress(len(fits), len(found))
    return tuple(fits[number] for number in range(len(found)))


def scaling_model(
    group: Group, link: str | LinkFunction | None, lapse: float | None
) -> ScalingModel:
    """The observer model for a group, with any link and lapse rate that were given."""
    chosen = group.link(link)
    return ScalingModel(chosen, group.lapse(lapse), group.detection(chosen))


def decisions(solution: Solution) -> Sequence[Decision | None]:
    """Each data set's criterion, if the task has one."""
    kind, best = solution.model.detection, solution.best.parameters[:, 0]
    if kind is None:
        return [None] * len(best)
    z_ends = solution.problem.scan(FALSE_ALARMS, solution.ridge.parameters, solution.best)
    criteria = criterion_for(kind, ndtr(np.column_stack([best[:, FALSE_ALARMS], z_ends])))
    rates = solution.model.predict(best, np.array([np.nan]))[:, 0]
    return [
        Decision(float(own[0]), closed(own[:0:-1]), float(rate))
        for own, rate in zip(criteria, rates, strict=True)
    ]


def _describe(
    batch: Sequence[Group],
    shares: Sequence[SharedLapse | None],
    solution: Solution,
    rng: np.random.Generator,
) -> Iterator[Fit]:
    problem, best, pool = solution.problem, solution.best, solution.ridge.parameters
    model, counts = solution.model, problem.counts
    deviances = problem.own_deviance(best)
    gains = problem.scan(STEEPNESS, pool, best)
    goodness = problem.goodness(best, rng)
    lapses = problem.scan(LAPSE, pool, best) if model.lapse is None else None
    decided = decisions(solution)
    scalings, n_correct, n_trials = map(model.tested, counts)
    for k, (group, (interval, reason)) in enumerate(zip(batch, solution.locate(), strict=True)):
        log_scaling, log_gain, fitted_lapse = best.parameters[k, 0, :3].tolist()
        ratio, ratio_p = dispersion(group)
        yield Fit(
            labels=group.labels,
            n_trials=int(counts.n_trials[k].sum()),
            critical_scaling=None if reason else math.exp(log_scaling),
            critical_scaling_interval=interval,
            reason=reason,
            gain=math.exp(log_gain),
            gain_interval=closed_exp(gains[k]),
            lapse=round(fitted_lapse, 12),  # A search ends within rounding error of a limit.
            lapse_shared=shares[k] is not None,
            lapse_interval=None if lapses is None else closed(lapses[k].clip(0)),
            link=model.settings["link"],
            deviance=max(float(deviances[k, 0]), 0.0),
            goodness_p=float(goodness[k]),
            dispersion=ratio,
            dispersion_p=ratio_p,
            consistent_with=() if reason else consistent_areas(interval),
            notes=(),
            decision=decided[k],
            scalings=tuple(scalings[k].tolist()),
            n_correct_by_scaling=tuple(map(int, n_correct[k])),
            n_trials_by_scaling=tuple(map(int, n_trials[k])),
            model=model,
            counts=counts.take(slice(k, k + 1)),
            coordinates=best.parameters[k, 0],
        )


def _notes(result: Fit, group: Group) -> Iterator[str]:
    yield from group.notes()
    if result.critical_scaling and result.critical_scaling < result.scalings[0]:
        yield "The estimate lies below the smallest scaling tested: it is an extrapolation."
    if result.goodness_p < NOTE_P:
        yield MISFIT
    if result.dispersion_p is not None and result.dispersion_p < NOTE_P:
        yield (
            f"Responses differ between {' or '.join(f'{n}s' for n in group.varying(*POOLED))} "
            f"({result.dispersion:.2f} times the binomial variance). Pooling them can pull the "
            "estimate down, and its interval cannot speak for others. Use --hierarchical."
        )
    if result.lapse_interval and result.lapse_interval[0] and result.lapse >= MAX_LAPSE:
        yield f"The lapse rate is at its limit of {MAX_LAPSE}. Try a higher --lapse."
