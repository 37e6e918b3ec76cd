"""Ordinary psychometric curves: a threshold and a slope against any level."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtr, ndtri

from metamerlab.analysis.fitting import MISFIT
from metamerlab.analysis.likelihood import (
    CUTOFF,
    Array,
    Counts,
    Interval,
    Problem,
    closed,
    closed_exp,
    deviance,
)
from metamerlab.analysis.likelihood.observer import MAX_LAPSE
from metamerlab.analysis.trials import Data, Labels, read_trials
from metamerlab.analysis.trials.grouping import Columns, Group, as_list, groups
from metamerlab.analysis.trials.sources import CHOICES
from metamerlab.errors import InputError

CHOICE_CRITERION = 0.7602
"""Where d′ is 1 with two alternatives."""


class Shape(NamedTuple):
    """A sigmoid from 0 to 1, and its inverse."""

    rise: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


SHAPES = {
    "normal": Shape(ndtr, ndtri),
    "logistic": Shape(expit, logit),
    # On the logarithm of the level.
    "weibull": Shape(lambda z: -np.expm1(-np.exp(z.clip(max=30))), lambda p: np.log(-np.log1p(-p))),
}


@dataclass(frozen=True)
class CurveFit:
    """One psychometric curve, with 95% profile-likelihood intervals."""

    labels: Labels
    n_trials: int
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
    lapse: float
    lapse_fixed: bool
    shape: str
    deviance: float
    goodness_p: float
    notes: tuple[str, ...]
    levels: tuple[float, ...]
    n_correct_by_level: tuple[int, ...]
    n_trials_by_level: tuple[int, ...]
    _curve: Callable[[Array], Array] = field(repr=False, compare=False)

    def curve(self, levels: ArrayLike) -> Array:
        """The fitted proportions at these levels."""
        return self._curve(np.asarray(levels, dtype=float))


@dataclass(frozen=True)
class _Curve:
    """Parameters: the anchor's level, ln width and lapse rate, on levels scaled to ±½."""

    shape: Shape
    chance: float | None
    """None for choices, which run from 0 to 1."""
    criterion: float
    direction: int

    def standard(self, lapse: Array) -> Array:
        """Where the unit sigmoid must be for the observed proportion to meet the criterion."""
        if self.chance is None:
            return self.shape.inverse((self.criterion - lapse / 2) / (1 - lapse))
        return self.shape.inverse((self.criterion - self.chance) / (1 - self.chance) / (1 - lapse))

    def __call__(self, parameters: Array, levels: Array) -> Array:
        anchor, log_width, lapse = (parameters[..., [index]] for index in range(3))
        z = self.direction * (levels - anchor) / np.exp(log_width)
        if self.chance is None:
            return lapse / 2 + (1 - lapse) * self.shape.rise(z * self.standard(lapse))
        rise = self.shape.rise(z + self.standard(lapse))
        return self.chance + (1 - self.chance) * (1 - lapse) * rise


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
    if shape and shape not in SHAPES:
        raise InputError(f"There is no shape '{shape}'. Use one of: {', '.join(SHAPES)}.")
    trials = read_trials(data, task=task, level=level, columns=[*as_list(by), *as_list(pool)])
    level, fits = trials.column(level), []
    trials, rng = replace(trials.of_level(level), level=level), rng or np.random.default_rng(0)
    shape = shape or ("weibull" if level == "level" and "level_name" in trials.rows else "normal")
    choices = set(trials.rows[CHOICES].unique())
    if len(choices) > 1 or (True in choices and (shape == "weibull" or chance is not None)):
        raise InputError(
            f"{trials.source}: choices take the normal or logistic shape, have no chance level, "
            "and cannot be mixed with right answers. Check the columns and options."
        )
    for group in groups(trials, by, pool):
        floor = None if True in choices else group.chance if chance is None else chance
        notes = []
        if trials.task_assumed and floor is not None and chance is None:
            group.refuse_below_half(level, "Give --task or --chance.")
            notes.append("No task was stated, so chance was taken as ½.")
        try:
            fits.append(_fit(group, level, shape, floor, criterion, group.lapse(lapse), notes, rng))
        except InputError as error:
            raise InputError(f"{trials.source}: {error}") from None
    return tuple(fits)


def _step_deviance(counts: Counts, curve: _Curve, lapses: tuple[float, float]) -> float:
    """The misfit of a curve with no width, which lies in too narrow a valley for a search to find.

    A step can rise exactly at one level, and pass through any proportion there.
    """
    levels, k, n = (values[0] for values in counts)
    lapse = np.linspace(*lapses, 41)[:, None, None]
    guess = 0.5 if curve.chance is None else curve.chance
    floor = lapse / 2 if curve.chance is None else np.full_like(lapse, guess)
    ceiling = 1 - lapse * (1 - guess)
    side = curve.direction * (levels - levels[:, None])
    p = np.where(side < 0, floor, np.where(side > 0, ceiling, (k / n).clip(floor, ceiling)))
    return float(deviance(p, k, n).min())


def _fit(
    group: Group,
    level: str,
    shape: str,
    chance: float | None,
    criterion: float | None,
    lapse: float | None,
    notes: list[str],
    rng: np.random.Generator,
) -> CurveFit:
    lapses = (0.0, MAX_LAPSE) if lapse is None else (lapse, lapse)
    guess = 0.5 if chance is None else chance
    if criterion is None:
        criterion = CHOICE_CRITERION if chance is None else (1 + chance) / 2
    ceiling = 1 - lapses[1] * (1 - guess)
    if not 0 <= guess < criterion < ceiling:
        raise InputError(
            f"the criterion {criterion:g} must lie between chance ({guess:.3g}) and what lapses "
            f"allow ({ceiling:.3g}). Change --criterion, --chance or --lapse."
        )
    levels, k, n = group.counts(level)
    logarithmic = shape == "weibull"
    if levels.size < 2 or (logarithmic and levels.min() <= 0):
        need = "levels above 0" if levels.size > 1 else "two or more levels in each group"
        raise InputError(f"a {shape} curve needs {need}. Check the column '{level}'.")
    axis = np.log(levels) if logarithmic else levels
    middle, span = (axis.max() + axis.min()) / 2, float(np.ptp(axis))
    counts = Counts((axis - middle) / span, k, n)
    low, high = (
        np.array([[-2.5, np.log(1e-4), lapses[0]]]),
        np.array([[2.5, np.log(20), lapses[1]]]),
    )
    anchors = [-2, -1, *np.quantile(counts.levels, np.linspace(0, 1, 9)), 1, 2]
    pool = np.array([list(product(anchors, np.log([0.005, 0.04, 0.12, 0.4, 2]), lapses))])
    tried = []
    for curve in (_Curve(SHAPES[shape], chance, criterion, direction) for direction in (1, -1)):
        problem = Problem(curve, counts, low, high)
        tried.append((problem.climb(pool).best(), problem, curve))
    best, problem, curve = min(tried, key=lambda attempt: round(attempt[0].deviance[0, 0], 4))
    parameters = best.parameters[0, 0]

    def to_level(scaled: Array) -> Array:
        value: Array = scaled * span + middle
        return np.where(np.isfinite(value), np.exp(value), value) if logarithmic else value

    anchor, width = float(to_level(parameters[0])), float(np.exp(parameters[1]) * span)
    anchor_interval = closed(to_level(problem.scan(0, pool, best)[0]))
    log_widths = problem.scan(1, pool, best)[0] + np.log(span)
    if _step_deviance(counts, curve, lapses) < best.deviance[0, 0] + CUTOFF:
        log_widths[0] = -np.inf
    width_interval = closed_exp(log_widths)
    around = parameters[0] + np.exp(parameters[1]) * np.array([-1e-4, 1e-4])
    slope = float(np.diff(curve(parameters, around))[0] / np.diff(to_level(around))[0])
    choice = chance is None
    # A curve this much narrower than the gaps between levels is a step, as is any narrower one.
    steepest = 20 / float(np.diff(axis.ravel()).min())
    least, most = closed_exp(-log_widths[::-1])
    exponents = least, most if most and most < steepest else None
    threshold, interval = (width, width_interval) if choice else (anchor, anchor_interval)
    if None in interval:
        notes = [
            *notes,
            "The levels tested do not bracket the threshold. Test a wider or finer range.",
        ]
    elif not levels.min() <= anchor <= levels.max():
        notes = [*notes, "The curve's middle lies outside the levels tested."]
    goodness_p = float(problem.goodness(best, rng)[0])
    notes = [*notes, *group.notes(level)]
    if goodness_p < 0.01:
        notes.append(MISFIT)
    return CurveFit(
        labels={
            k: v for k, v in group.labels.items() if not (choice and (k, v) == ("task", "abx"))
        },
        n_trials=int(n.sum()),
        threshold=None if None in interval else threshold,
        threshold_interval=interval,
        criterion=criterion,
        pse=anchor if choice and None not in anchor_interval else None,
        pse_interval=anchor_interval if choice else None,
        slope=slope,
        spread=width / float(curve.standard(parameters[2])) if choice else width,
        spread_interval=None if choice else width_interval,
        beta=1 / width if logarithmic and least and 1 / width < steepest else None,
        beta_interval=exponents if logarithmic else None,
        lapse=float(parameters[2]),
        lapse_fixed=lapse is not None,
        shape=shape,
        deviance=max(float(best.deviance[0, 0]), 0.0),
        goodness_p=goodness_p,
        notes=tuple(notes),
        levels=tuple(levels.ravel().tolist()),
        n_correct_by_level=tuple(map(int, k.ravel())),
        n_trials_by_level=tuple(map(int, n.ravel())),
        _curve=lambda x: curve(parameters, ((np.log(x) if logarithmic else x) - middle) / span),
    )
