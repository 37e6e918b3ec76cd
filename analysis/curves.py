"""Ordinary psychometric curves, and the choice between them and the observer model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metamerlab.analysis.fitting import (
    MISFIT,
    NOTE_P,
    Fitted,
    decisions,
    fit_groups,
    lapse_columns,
    lapse_notes,
    scaling_model,
    shared_lapses,
)
from metamerlab.analysis.likelihood import Interval, closed_exp, stack
from metamerlab.analysis.likelihood.lapses import SharedLapse, solve_sharing
from metamerlab.analysis.likelihood.model import (
    LAPSE,
    LOCATION,
    STEEPNESS,
    CurveModel,
    Estimate,
    Parameter,
    Solution,
)
from metamerlab.analysis.likelihood.sigmoid import BETA, SHAPES, SPREAD, Sigmoid
from metamerlab.analysis.trials import Data, Trials, read_trials
from metamerlab.analysis.trials.grouping import Columns, Group, as_list, groups
from metamerlab.analysis.trials.sources import CHOICES
from metamerlab.errors import InputError
from metamerlab.psychometric import LinkFunction
from metamerlab.tasks import TASKS


@dataclass(frozen=True)
class CurveFit(Fitted):
    """A sigmoid, against any level."""

    threshold: float | None
    """For right answers, the level at `criterion`. For choices, the distance from `pse` to it.

    None where the data leave its interval open.
    """
    threshold_interval: Interval
    criterion: float
    pse: float | None
    """For choices, the level that is chosen half the time."""
    pse_interval: Interval | None
    slope: float
    """Proportion per unit of level, at `pse` or else `threshold`. Negative if the curve falls."""
    spread: float
    """The sigmoid's scale: for the normal, its standard deviation; for the Weibull, 1/β."""
    spread_interval: Interval | None
    """None for choices, where the threshold measures the spread."""
    beta: float | None
    """For the Weibull, its exponent. None if the data could be flat, or look like a step."""
    beta_interval: Interval | None
    lapse_fixed: bool
    shape: str
    levels: tuple[float, ...]
    n_correct_by_level: tuple[int, ...]
    n_trials_by_level: tuple[int, ...]

    @property
    def estimates(self) -> dict[Parameter, Estimate]:
        found = {}
        for parameter in self.model.parameters:
            value = getattr(self, parameter.name)
            interval = getattr(self, f"{parameter.name}_interval")
            unknown = parameter == SPREAD and None in interval
            found[parameter] = Estimate(None if unknown else value, interval)
        return found


@dataclass(frozen=True)
class Fitter:
    """Trials of one kind, how they are divided, and which curve they get."""

    trials: Trials
    by: list[str]
    pool: list[str]
    lapse: float | None
    link: str | LinkFunction | None
    shape: str | None
    """None for the observer model."""
    chance: float | None
    criterion: float | None
    one_lapse: frozenset[str]
    """The columns whose values have one lapse rate."""

    @cached_property
    def choices(self) -> bool:
        """Whether a sigmoid is fitted to choices, which are neither right nor wrong."""
        return bool(self.shape and self.trials.rows[CHOICES].any())

    def groups(self, along: str | None = None, *, each_observer: bool = True) -> list[Group]:
        """The trials of each curve, or of each comparison `along` a column."""
        found = groups(self.trials, self.by, self.pool, along, each_observer=each_observer)
        for group in found:
            if self.choices and group.labels["task"] == "abx":  # It was only assumed.
                del group.labels["task"]
        return found

    def model(self, group: Group, parts: Sequence[Group]) -> CurveModel:
        """The one kind of curve with which all the `parts` of a group are fitted."""
        if self.shape is None:
            return scaling_model(group, self.link, self.lapse)
        return self._sigmoid(self.shape, group, parts)

    def fit(self, rng: np.random.Generator | None = None) -> Sequence[Fitted]:
        """One curve for each group."""
        found, models, shares = self._curves
        if self.shape is None:
            return fit_groups(self.trials, found, models, shares, rng)
        rng = rng or np.random.default_rng(0)
        fits = []
        for group, model, share in zip(found, models, shares, strict=True):
            notes = lapse_notes(share)
            if self.trials.task_assumed and not self.choices and self.chance is None:
                group.refuse_below_half("Give --task or --chance.")
                notes.append("No task was stated, so chance was taken as ½.")
            solution = solve_sharing(model, group.counts(model.detection), [share])
            fits.append(_describe(group, solution, share is not None, notes, rng))
        return fits

    def shared_lapse(self, part: Group) -> SharedLapse | None:
        """That of the curve which is fitted to these very trials, if it shares its rate."""
        return self._shares.get(part.rows.index.to_numpy().tobytes())

    @cached_property
    def _shares(self) -> dict[bytes, SharedLapse | None]:
        found, _, shares = self._curves
        keys = (group.rows.index.to_numpy().tobytes() for group in found)
        return dict(zip(keys, shares, strict=True))

    @cached_property
    def _curves(self) -> tuple[list[Group], list[CurveModel], list[SharedLapse | None]]:
        found = self.groups()
        models = [self.model(group, [group]) for group in found]
        return found, models, shared_lapses(found, models, self.one_lapse)

    def _sigmoid(self, shape: str, group: Group, parts: Sequence[Group]) -> Sigmoid:
        """The rising sigmoid or the falling one, whichever fits the parts better."""
        chance, detection = self.chance, None
        if chance is None and not self.choices:
            chance = group.chance
            detection = group.detection(TASKS[str(group.labels["task"])].link)
        counts = stack([part.counts(detection) for part in parts])
        levels = counts.levels[~np.isnan(counts.levels)]
        try:
            rising = Sigmoid.over(levels, shape, chance, group.lapse(self.lapse), self.criterion)
        except InputError as error:
            raise InputError(
                f"{self.trials.source}, column '{self.trials.level}': {error}"
            ) from None
        models = [replace(rising, direction=way, detection=detection) for way in (1, -1)]
        return min(models, key=lambda model: round(model.solve(counts).best.deviance.sum(), 4))


def fitters(
    trials: Trials,
    by: Columns = (),
    pool: Columns = (),
    compare: str | None = None,
    *,
    lapse: float | None = None,
    link: str | LinkFunction | None = None,
    level: str | None = None,
    shape: str | None = None,
    chance: float | None = None,
    criterion: float | None = None,
) -> list[Fitter]:
    """The observer model for metamers, and a sigmoid for other stimuli or any `level` named."""
    one_lapse = lapse_columns(trials, by, compare)
    by = [trials.column(name) for name in as_list(by, compare)]
    pool = [trials.column(name) for name in as_list(pool)]
    trials = trials.with_link(link)
    found = []
    if not level and trials.level == "scaling":
        scaled = trials.of_level("scaling")
        found.append(Fitter(scaled, by, pool, lapse, link, None, None, None, one_lapse))
    elif link:
        raise InputError("--link is for the critical scaling. A curve against a level has --shape.")
    if found and not trials.mixed:
        if (shape, chance, criterion) != (None, None, None):
            raise InputError("--shape, --chance and --criterion need --level COLUMN.")
        return found
    if shape and shape not in SHAPES:
        raise InputError(f"There is no shape '{shape}'. Use one of: {', '.join(SHAPES)}.")
    trials = trials.of_level("level")
    ours = trials.level == "level" and "level_name" in trials.rows
    shape = shape or ("weibull" if ours else "normal")
    choices = set(trials.rows[CHOICES].unique())
    if len(choices) > 1 or (True in choices and (shape == "weibull" or chance is not None)):
        raise InputError(
            f"{trials.source}: choices take the normal or logistic shape, have no chance level, "
            "and cannot be mixed with right answers. Check the columns and options."
        )
    return [*found, Fitter(trials, by, pool, lapse, None, shape, chance, criterion, one_lapse)]


def fit_curves(
    data: Data,
    level: str = "level",
    *,
    task: str | None = None,
    by: Columns = (),
    pool: Columns = (),
    lapse: float | None = None,
    shape: str | None = None,
    chance: float | None = None,
    criterion: float | None = None,
    rng: np.random.Generator | None = None,
) -> tuple[CurveFit, ...]:
    """Fit a rising or falling sigmoid against the column `level`, by maximum likelihood.

    A table with ``correct`` or ``n_correct`` gives a curve from chance to 1. One with ``chosen``
    or ``n_chosen`` gives a curve from 0 to 1, with a point of subjective equality.

    Parameters
    ----------
    data, task, by, pool, lapse, rng
        As for `fit`.
    shape
        ``"normal"``, ``"logistic"`` or ``"weibull"``. By default the last for the levels of our
        own stimuli, and else the first.
    chance
        Replaces the task's chance level.
    criterion
        The proportion that defines the threshold: by default midway from chance to 1, and 0.7602
        for choices.
    """
    trials = read_trials(data, task=task, level=level, columns=as_list(by, pool))
    (fitter,) = fitters(
        trials, by, pool, lapse=lapse, level=level, shape=shape, chance=chance, criterion=criterion
    )
    return tuple(found for found in fitter.fit(rng) if isinstance(found, CurveFit))


def _describe(
    group: Group, solution: Solution, shared: bool, notes: list[str], rng: np.random.Generator
) -> CurveFit:
    model, problem, best = solution.model, solution.problem, solution.best
    assert isinstance(model, Sigmoid)
    levels, k, n = (model.tested(values[0]) for values in problem.counts)
    fitted = best.parameters[0, 0]
    anchor = float(model.reported(LOCATION, fitted[LOCATION]))
    anchor_interval = solution.locate()[0][0]
    steepness = problem.scan(STEEPNESS, model.starts(problem.counts), best)[0]
    if solution.hidden_step[0]:
        steepness[1] = np.inf
    width = float(model.span / np.exp(fitted[STEEPNESS]))
    width_interval = closed_exp(np.log(model.span) - steepness[::-1])
    nudges = np.array([-1e-4, 1e-4]) / np.exp(fitted[STEEPNESS])
    around = model.reported(LOCATION, fitted[LOCATION] + nudges)
    slope = float(np.diff(model.predict(fitted, around))[0] / np.diff(around)[0])
    choice, weibull = model.chance is None, BETA in model.parameters
    # A curve this much narrower than the gaps between levels is a step, as is any narrower one.
    steepest = 20 / float(model.span * np.diff(model.axis(levels)).min())
    least, most = closed_exp(steepness - np.log(model.span))
    exponents = least, most if most and most < steepest else None
    threshold, interval = (width, width_interval) if choice else (anchor, anchor_interval)
    if None in interval:
        notes.append(solution.why_open(0, interval))
    elif not levels.min() <= anchor <= levels.max():
        notes.append("The curve's middle lies outside the levels tested.")
    goodness_p = float(problem.goodness(best, rng)[0])
    notes += group.notes()
    if goodness_p < NOTE_P:
        notes.append(MISFIT)
    standard = float(model.standard(fitted[LAPSE], SHAPES[model.shape]))
    return CurveFit(
        labels=group.labels,
        n_trials=group.n_trials,
        threshold=None if None in interval else threshold,
        threshold_interval=interval,
        criterion=model.criterion,
        pse=anchor if choice and None not in anchor_interval else None,
        pse_interval=anchor_interval if choice else None,
        slope=slope,
        spread=width / standard if choice else width,
        spread_interval=None if choice else width_interval,
        beta=1 / width if weibull and least and 1 / width < steepest else None,
        beta_interval=exponents if weibull else None,
        lapse=round(float(fitted[LAPSE]), 12),
        lapse_shared=shared,
        lapse_fixed=model.lapse is not None,
        shape=model.shape,
        deviance=max(float(problem.own_deviance(best)[0, 0]), 0.0),
        goodness_p=goodness_p,
        notes=tuple(notes),
        decision=decisions(solution)[0],
        levels=tuple(levels.tolist()),
        n_correct_by_level=tuple(map(int, k)),
        n_trials_by_level=tuple(map(int, n)),
        model=model,
        counts=problem.counts,
        coordinates=fitted,
    )
