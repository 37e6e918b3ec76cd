"""Maximum likelihood for the observer model: critical scaling, gain and lapse rate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from metamerlab.analysis.likelihood import Array, Counts, Interval, Points, Problem, deviance
from metamerlab.analysis.likelihood.model import (
    FALSE_ALARMS,
    LOCATION,
    MAX_LAPSE,
    STEEPNESS,
    CurveModel,
    Parameter,
    Solution,
)
from metamerlab.analysis.likelihood.penalty import Penalty
from metamerlab.psychometric import (
    Link,
    LinkFunction,
    chance_of,
    link_name,
    proportion_correct,
    sensitivity,
)
from metamerlab.tasks.detection import criterion_for, says_yes

CRITICAL_SCALING = Parameter("critical_scaling", "critical scaling")
GAIN = Parameter("gain", "gain", often_open=True)
GAINS = (0.01, 100.0)
ATTENTIVE_GAIN = 1.0
"""The least gain that is assumed when guessing throughout is turned into a bound."""
CHANCE_CUTOFF = 5.991464547107979
"""The 95th percentile of χ²(2): guessing leaves both the gain and the critical scaling unused."""


@dataclass(frozen=True)
class ScalingModel(CurveModel):
    """Its levels are scalings, and its coordinates are ln critical scaling and ln gain."""

    link: Link | LinkFunction
    lapse: float | None = None
    detection: str | None = None

    limits = np.array([[-np.inf, -np.inf], [np.inf, np.log(GAINS[1])]])
    unreliable = "is not reliably above chance"
    parameters = CRITICAL_SCALING, GAIN

    @property
    def settings(self) -> dict[str, Any]:
        return {"link": link_name(self.link)}

    @property
    def floor(self) -> float:
        return chance_of(self.link)

    def axis(self, levels: Array) -> Array:
        return np.log(levels)

    def predict(self, parameters: Array, levels: Array) -> Array:
        critical, gain, lapse = (parameters[..., [index]] for index in range(3))
        d_prime = sensitivity(levels, np.exp(critical), np.exp(gain))
        if not self.detection:
            return proportion_correct(d_prime, self.link, lapse)
        criterion = criterion_for(self.detection, ndtr(parameters[..., [FALSE_ALARMS]]))
        attentive = says_yes(self.detection, np.nan_to_num(d_prime), criterion)
        return np.asarray(attentive + lapse * (0.5 - attentive))

    def solve(self, counts: Counts, penalties: tuple[Penalty, ...] = ()) -> Solution:
        levels, k, n = counts
        logs = np.log(self.tested(levels))
        # A thousandth of the smallest scaling moves d′ by a millionth, so it stands for zero.
        low, high = (
            np.stack(np.broadcast_arrays(scaling, np.log(GAINS[end]), *self.nuisance[end]), axis=1)
            for end, scaling in enumerate([logs.min(1) - np.log(1000), logs.max(1)])
        )
        problem = Problem(self.predict, counts, low, high, penalties)
        ridge, best = _search(problem, self)
        guesses = k.sum(1) / n.sum(1) if self.detection else np.full(len(k), self.floor)
        guessing = deviance(guesses[:, None], k, n)
        above_chance = guessing - best.deviance[:, 0] > CHANCE_CUTOFF
        return _ScalingSolution(self, problem, ridge, best, above_chance, np.zeros(len(logs), bool))


class _ScalingSolution(Solution):
    def interval(self) -> Array:
        ends = super().interval()
        rows = np.flatnonzero(~self.reliable)
        if len(rows):
            # With no gain at all, any critical scaling explains guessing: a bound needs a floor.
            attentive = self.problem.take(rows)
            attentive.low[:, STEEPNESS] = np.log(ATTENTIVE_GAIN)
            ends[rows] = attentive.interval(LOCATION, *_search(attentive, self.model))
            ends[rows, 1] = np.inf
        return ends

    def why_open(self, row: int, interval: Interval) -> str:
        low, high = interval
        if not self.reliable[row]:
            text = "Performance is not reliably above chance at any scaling."
            if low:
                text += f" If the gain is at least 1, the critical scaling is above {low:.3g}."
            return f"{text} Test larger scalings, or run more trials."
        cause = "Performance does not reliably fall toward the smallest scaling"
        if self.model.tested(self.problem.counts.levels).shape[1] == 1:
            cause = "Only one scaling was tested"
        bound = f"the critical scaling is only known to be below {high:.3g}"
        return f"{cause}, so {bound}. Test smaller scalings."


def scaling_grid(scalings: Array) -> Array:
    """Values of ln critical scaling: below the tested scalings, on each one, and between them."""
    logs = np.sort(np.log(scalings), axis=1)
    tested = logs[:, np.linspace(0, logs.shape[1] - 1, min(logs.shape[1], 24)).round().astype(int)]
    shares = np.array([0, 0.25, 0.5, 0.75, 0.93])
    between = tested[:, :-1, None] + np.diff(tested)[..., None] * shares
    below = logs[:, :1] - np.array([np.log(1000), 3, 2, 1.4, 1, 0.7, 0.45, 0.25, 0.12, 0.03])
    return np.concatenate([below, between.reshape(len(logs), -1), logs[:, -1:]], axis=1)


def _search(problem: Problem, model: CurveModel) -> tuple[Points, Points]:
    """The profile over the whole grid, and the global optimum.

    The likelihood has a kink at each tested scaling and may have a peak between any two.
    """
    gains = np.log([0.2, 0.5, 1, 1.7, 2.8, 4.5, 7, 12, 30])
    pool = np.array([(0, gain, lapse) for gain in gains for lapse in (0.01, MAX_LAPSE / 2)])
    pool = model.completed(np.broadcast_to(pool, (len(problem.low), *pool.shape)), problem.counts)
    ridge = problem.profile(LOCATION, scaling_grid(model.tested(problem.counts.levels)), pool)
    found = ridge.join(problem.climb(ridge.best(4).parameters))
    best = found.best()
    # Where the top is flat, as when one scaling alone is above chance, take its middle.
    tied = found.deviance < best.deviance + 1e-5
    values = found.parameters[..., LOCATION]
    middle = (np.where(tied, values, np.inf).min(1) + np.where(tied, values, -np.inf).max(1)) / 2
    central = problem.profile(LOCATION, middle[:, None], found.best(8).parameters)
    keep = central.deviance < best.deviance + 1e-5
    parameters = np.where(keep[..., None], central.parameters, best.parameters)
    return ridge, Points(parameters, np.where(keep, central.deviance, best.deviance))
