"""What every psychometric curve offers: a location, a steepness and a lapse rate.

Comparisons, summaries, plans and the hierarchical model know a curve only through `CurveModel`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from metamerlab.analysis.likelihood import Array, Counts, Interval, Points, Problem, closed
from metamerlab.analysis.likelihood.penalty import Penalty

LOCATION, STEEPNESS, LAPSE, FALSE_ALARMS = range(4)
"""Only a task with a criterion has the last, which is the z-score of the false-alarm rate."""
MAX_Z = 4.0
MAX_LAPSE = 0.1
"""With two alternatives, 5% errors. A higher limit lets a step pass for a gradual rise."""
OPEN: Interval = (None, None)


class Parameter(NamedTuple):
    """One of the two quantities that a curve reports."""

    name: str
    words: str
    logarithmic: bool = True
    """If so, means are geometric and changes are ratios. If not, changes are differences."""
    often_open: bool = False
    """Whether good data often give only a bound, because a step fits them as well."""

    @property
    def heading(self) -> str:
        """Its words with a capital."""
        return self.words[0].upper() + self.words[1:]

    @property
    def change(self) -> str:
        """What a change in it is called."""
        return "ratio" if self.logarithmic else "difference"


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. The value is None where the data cannot locate it."""

    value: float | None
    interval: Interval


class Named:
    """A result whose `estimates` are attributes too, such as ``gain`` or ``threshold``."""

    estimates: Mapping[Parameter, Estimate]

    def by_name(self) -> dict[str, Any]:
        """These attributes, which are also the keys of ``--json``."""
        return {parameter.name: found for parameter, found in self.estimates.items()}

    def __getattr__(self, name: str) -> Any:
        if name == "estimates" or name not in self.by_name():
            raise AttributeError(f"This {type(self).__name__} has no '{name}'.")
        return self.by_name()[name]


def side_by_side(estimates: Mapping[Parameter, Estimate], change: bool = False) -> dict[str, Any]:
    """Each value and each interval under a name of its own."""
    named: dict[str, Any] = {}
    for parameter, found in estimates.items():
        named[f"{parameter.name}_{parameter.change}" if change else parameter.name] = found.value
        named[f"{parameter.name}_interval"] = found.interval
    return named


class CurveModel(ABC):
    """A kind of curve, with all its settings. It is fitted in coordinates of its own."""

    lapse: float | None
    """None if it is estimated."""
    detection: str | None
    """``yes-no`` or ``same-different``, if the criterion is estimated too.

    Counts are then of "yes" or "different". The first are from the trials without a signal, and
    have NaN for a level.
    """
    limits: ClassVar[Array]
    """The lowest and the highest (location, steepness) that a comparison can shift it to."""
    unreliable: ClassVar[str]
    """What is wrong with data that are not `Solution.reliable`."""

    @property
    @abstractmethod
    def parameters(self) -> tuple[Parameter, Parameter]:
        """What the location and the steepness are reported as."""

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """What a result says of the curve's form."""

    @property
    @abstractmethod
    def floor(self) -> float:
        """The proportion from which it rises."""

    @abstractmethod
    def axis(self, levels: Array) -> Array:
        """Levels in the coordinate of the location."""

    @abstractmethod
    def predict(self, parameters: Array, levels: Array) -> Array:
        """Proportions, for the coordinates along the last axis."""

    @abstractmethod
    def solve(self, counts: Counts, penalties: tuple[Penalty, ...] = ()) -> "Solution":
        """Fit each data set."""

    @property
    def lapses(self) -> tuple[float, float]:
        """The bounds of the lapse rate."""
        return (0.0, MAX_LAPSE) if self.lapse is None else (self.lapse, self.lapse)

    @property
    def nuisance(self) -> Array:
        """The lowest and the highest of each coordinate after the location and the steepness."""
        return np.array([self.lapses, (-MAX_Z, MAX_Z)] if self.detection else [self.lapses]).T

    def tested(self, levels: Array) -> Array:
        """The levels of the trials that had a signal."""
        return levels[..., 1:] if self.detection else levels

    def completed(self, starts: Array, counts: Counts) -> Array:
        """Starts of (data sets, points, 3), with the false alarms that were seen if need be."""
        if not self.detection:
            return starts
        seen = ndtri((counts.n_correct[:, 0] + 0.5) / (counts.n_trials[:, 0] + 1))
        return np.dstack([starts, np.broadcast_to(seen[:, None], starts.shape[:2])])

    @property
    def units(self) -> Array:
        """The (offset, scale) that turn each coordinate into its parameter, or its logarithm."""
        return np.array([[0.0, 1.0], [0.0, 1.0]])

    def reported(self, index: int, fitted: Array, *, change: bool = False) -> Array:
        """A coordinate as its parameter, or a `change` in it as a ratio or a difference."""
        offset, scale = self.units[index]
        value: Array = scale * fitted + (0 if change else offset)
        return np.exp(value) if self.parameters[index].logarithmic else value

    def reported_interval(self, index: int, ends: Array, *, change: bool = False) -> Interval:
        """The same for an interval, whose open ends are infinite."""
        found = np.where(np.isfinite(ends), self.reported(index, ends, change=change), np.inf)
        return closed(found if self.units[index, 1] > 0 else found[::-1])


@dataclass(frozen=True)
class Solution:
    """The fits of several data sets."""

    model: CurveModel
    problem: Problem
    ridge: Points
    """The best fit at each location of a grid."""
    best: Points
    reliable: NDArray[np.bool_]
    """Whether the responses show any curve at all."""
    hidden_step: NDArray[np.bool_]
    """Whether a step fits as well, in a valley too narrow for any search to find."""

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Some of the data sets."""
        return replace(
            self,
            problem=self.problem.take(rows),
            ridge=Points(*(values[rows] for values in self.ridge)),
            best=Points(*(values[rows] for values in self.best)),
            reliable=self.reliable[rows],
            hidden_step=self.hidden_step[rows],
        )

    def interval(self) -> Array:
        """95% intervals of the location, as (data sets, 2), infinite where open."""
        return self.problem.interval(LOCATION, self.ridge, self.best)

    def locate(self) -> list[tuple[Interval, str | None]]:
        """Each data set's interval as it is reported, and the reason if that is open."""
        found = [self.model.reported_interval(LOCATION, ends) for ends in self.interval()]
        return [(x, self.why_open(k, x) if None in x else None) for k, x in enumerate(found)]

    def why_open(self, row: int, interval: Interval) -> str:
        """The cause of one data set's open interval, and its cure."""
        return "The levels tested do not bracket the threshold. Test a wider or finer range."
