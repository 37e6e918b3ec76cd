"""Maximum likelihood for ordinary curves: a normal, logistic or Weibull sigmoid."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from metamerlab.analysis.likelihood import CUTOFF, Array, Counts, Problem, deviance
from metamerlab.analysis.likelihood.model import (
    FALSE_ALARMS,
    LOCATION,
    MAX_LAPSE,
    CurveModel,
    Parameter,
    Solution,
)
from metamerlab.analysis.likelihood.penalty import Penalty
from metamerlab.errors import InputError

CHOICE_CRITERION = 0.7602
"""Where d′ is 1 with two alternatives."""
THRESHOLD = Parameter("threshold", "threshold")
LINEAR_THRESHOLD = THRESHOLD._replace(logarithmic=False)
BETA = Parameter("beta", "beta", often_open=True)
SPREAD = Parameter("spread", "spread", often_open=True)
PSE = Parameter("pse", "PSE", logarithmic=False)


class Shape(NamedTuple):
    """A sigmoid from 0 to 1, and its inverse."""

    rise: Callable[[Any], Any]
    inverse: Callable[[Any], Any]


SHAPES = {
    "normal": Shape(ndtr, ndtri),
    "logistic": Shape(expit, logit),
    # On the logarithm of the level.
    "weibull": Shape(lambda z: -np.expm1(-np.exp(z.clip(max=30))), lambda p: np.log(-np.log1p(-p))),
}


def says_yes(right: Any, false_alarms: Any, lapse: Any) -> Any:
    """A curve from ½ to 1, stretched to start from the false alarms. A lapse goes either way."""
    return false_alarms + lapse * (0.5 - false_alarms) + (1 - false_alarms) * (2 * right - 1)


@dataclass(frozen=True)
class Sigmoid(CurveModel):
    """Its coordinates are the threshold or the PSE, and −ln width, on levels scaled to ±½."""

    shape: str
    chance: float | None
    """None for choices, which run from 0 to 1."""
    criterion: float
    lapse: float | None
    middle: float
    """Of the levels tested or their logarithms, like `span`."""
    span: float
    direction: int = 1
    detection: str | None = None

    limits = np.array([[-2.5, -np.log(20)], [2.5, -np.log(1e-4)]])
    unreliable = "does not reliably follow the level, or runs the other way"

    @classmethod
    def over(
        cls,
        levels: Array,
        shape: str,
        chance: float | None,
        lapse: float | None,
        criterion: float | None = None,
    ) -> "Sigmoid":
        """The rising curve for these levels."""
        guess = 0.5 if chance is None else chance
        if criterion is None:
            criterion = CHOICE_CRITERION if chance is None else (1 + chance) / 2
        ceiling = 1 - (MAX_LAPSE if lapse is None else lapse) * (1 - guess)
        if not 0 <= guess < criterion < ceiling:
            raise InputError(
                f"the criterion {criterion:g} must lie between chance ({guess:.3g}) and what "
                f"lapses allow ({ceiling:.3g}). Change --criterion, --chance or --lapse."
            )
        if np.ptp(levels) == 0 or (shape == "weibull" and levels.min() <= 0):
            need = "levels above 0" if np.ptp(levels) else "two or more levels in each group"
            raise InputError(f"a {shape} curve needs {need}. Check the levels.")
        axis = np.log(levels) if shape == "weibull" else levels
        middle = float(axis.max() + axis.min()) / 2
        return cls(shape, chance, criterion, lapse, middle, float(np.ptp(axis)))

    @property
    def parameters(self) -> tuple[Parameter, Parameter]:
        if self.chance is None:
            return PSE, THRESHOLD
        return (THRESHOLD, BETA) if self.shape == "weibull" else (LINEAR_THRESHOLD, SPREAD)

    @property
    def settings(self) -> dict[str, Any]:
        return {"shape": self.shape, "criterion": self.criterion}

    @property
    def floor(self) -> float:
        return self.chance or 0.0

    @property
    def units(self) -> Array:
        power = -1 if BETA in self.parameters else 1  # β is one over the width.
        return np.array([[self.middle, self.span], [power * np.log(self.span), -power]])

    def axis(self, levels: Array) -> Array:
        return ((np.log(levels) if self.shape == "weibull" else levels) - self.middle) / self.span

    def predict(self, parameters: Array, levels: Array) -> Array:
        location, steepness, lapse = (parameters[..., [index]] for index in range(3))
        widths = (self.axis(levels) - location) * np.exp(steepness)
        right = self.proportion(widths, lapse, SHAPES[self.shape])
        if self.detection:
            false_alarms = ndtr(parameters[..., [FALSE_ALARMS]])
            return np.asarray(says_yes(np.nan_to_num(right, nan=0.5), false_alarms, lapse))
        return np.asarray(right)

    def standard(self, lapse: Any, shape: Shape) -> Any:
        """Where the unit sigmoid must be for the observed proportion to meet the criterion."""
        if self.chance is None:
            return shape.inverse((self.criterion - lapse / 2) / (1 - lapse))
        return shape.inverse((self.criterion - self.chance) / (1 - self.chance) / (1 - lapse))

    def proportion(self, widths: Any, lapse: Any, shape: Shape) -> Any:
        """At so many widths above the location. The sampler brings a `shape` that JAX can trace."""
        z, standard = self.direction * widths, self.standard(lapse, shape)
        if self.chance is None:
            return lapse / 2 + (1 - lapse) * shape.rise(z * standard)
        return self.chance + (1 - self.chance) * (1 - lapse) * shape.rise(z + standard)

    def starts(self, counts: Counts) -> Array:
        """Curves of all widths, among each data set's levels and beyond them."""
        within = np.quantile(self.axis(self.tested(counts.levels)), np.linspace(0, 1, 9), axis=1).T
        rest = -np.log([0.005, 0.04, 0.12, 0.4, 2]), self.lapses
        found = np.array([list(product([-2, -1, *own, 1, 2], *rest)) for own in within])
        return self.completed(found, counts)

    def solve(self, counts: Counts, penalties: tuple[Penalty, ...] = ()) -> Solution:
        _, k, n = counts
        low, high = np.column_stack([self.limits, self.nuisance])[:, None].repeat(len(k), axis=1)
        problem = Problem(self.predict, counts, low, high, penalties)
        pool = self.starts(counts)
        best = problem.climb(pool).best()
        grid = np.linspace(low[:, LOCATION], high[:, LOCATION], 15, axis=1)
        flat = deviance(k.sum(1, keepdims=True) / n.sum(1, keepdims=True), k, n)
        allowed = best.deviance[:, 0] + CUTOFF
        ridge = problem.profile(LOCATION, grid, pool)
        step = self._step_deviance(problem)
        return Solution(self, problem, ridge, best, flat > allowed, step < allowed)

    def _step_deviance(self, problem: Problem) -> Array:
        """A step can rise exactly at one level, and pass through any proportion there."""
        levels, k, n = (values[:, None] for values in problem.counts)
        guess = 0.5 if self.chance is None else self.chance
        side, misfits = self.direction * (levels - levels.swapaxes(1, 2)), []
        if self.detection:  # Trials without a signal lie below every step.
            side[..., 0] = -1
            side = side[:, 1:]
        below = side < 0
        yes_below = (k * below).sum(2, keepdims=True) / (n * below).sum(2, keepdims=True).clip(1)
        for lapse in np.unique(np.linspace(*self.lapses, 41)):
            floor = lapse / 2 if self.chance is None else guess
            if self.detection:
                floor = yes_below
            ceiling = 1 - lapse * (1 - guess)
            seen = (k / np.maximum(n, 1)).clip(floor, ceiling)
            p = np.where(below, floor, np.where(side > 0, ceiling, seen))
            penalty = problem.penalty(np.arange(len(k)), np.array([[0, 0, lapse]]))
            misfits.append(deviance(p, k, n).min(1) + penalty)
        return np.asarray(np.min(misfits, axis=0))
