"""Many simulated observers, fitted and compared by the functions that `fit` uses."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import binom, qmc

from metamerlab.analysis.comparison.averages import combined_z, mean_change
from metamerlab.analysis.comparison.pairs import Changes, changes, solve_pair
from metamerlab.analysis.likelihood import CUTOFF, Array, Counts
from metamerlab.analysis.likelihood.lapses import share_lapses
from metamerlab.analysis.likelihood.model import (
    FALSE_ALARMS,
    LAPSE,
    LOCATION,
    STEEPNESS,
    CurveModel,
)
from metamerlab.analysis.planning.expected import Contrast, Expected
from metamerlab.analysis.planning.result import Outlook, Power
from metamerlab.experiment.design import MAX_TRIALS
from metamerlab.tasks.detection import USUAL_FALSE_ALARMS

DOUBT = 1.4
"""Recommended levels still serve if the critical scaling or threshold is off by this factor."""
OBSERVERS = 1, 2, 3, 4, 6, 8, 12, 16, 24
"""The sizes of study that the power is given for, besides the one that is asked about."""
_STUDIES_PER_SIMULATION = 4
_BATCH = 100
_NUDGE = 1e-4
"""A step for derivatives, and the least variance of a response."""
_FEWEST_LEVELS = 4


@dataclass(frozen=True)
class Simulator:
    """One curve and its contrast, at any number of repeats."""

    model: CurveModel
    curve: Expected
    contrast: Contrast | None
    lapse: float
    observers: int
    spread: float
    simulations: int
    seed: int
    """Every design meets the same seed, so that luck does not choose between them."""
    _tests: dict[int, Array] = field(default_factory=dict, init=False)
    """What `_z` found, by the repeats."""

    def _coordinates(self, parameters: Sequence[float] | Array) -> Array:
        """The model's own, with the lapse rate and any false alarms after the two parameters."""
        offsets, scales = self.model.units.T
        scaled = (np.log(parameters) - offsets) / scales
        found = np.insert(scaled, LAPSE, self.lapse, axis=-1)
        if self.model.detection:
            found = np.insert(found, FALSE_ALARMS, ndtri(USUAL_FALSE_ALARMS), axis=-1)
        return np.asarray(found)

    def _even(self, columns: int, rng: np.random.Generator) -> Array:
        """Uniform numbers for each simulation. A Latin hypercube's averages err far less."""
        return np.asarray(qmc.LatinHypercube(columns, seed=rng).random(self.simulations))

    def _responses(
        self, curve: Expected, repeats: int, rng: np.random.Generator, factors: Array | float = 1
    ) -> list[Counts]:
        """In batches, of observers whose parameters are the curve's times their own `factors`."""
        levels = np.tile(curve.levels, (self.simulations, 1))
        trials = np.full(levels.shape, float(repeats * curve.images))
        if self.model.detection:  # Half of each level's trials have no signal, and are pooled.
            signals = np.ceil(trials / 2)
            levels = np.insert(levels, 0, np.nan, axis=1)
            trials = np.column_stack([(trials - signals).sum(1), signals])
        p = self.model.predict(self._coordinates(np.multiply(curve.parameters, factors)), levels)
        right = binom.ppf(self._even(levels.shape[1], rng), trials, p)
        counts = Counts(levels, np.asarray(right), trials)
        batches = np.array_split(np.arange(self.simulations), math.ceil(self.simulations / _BATCH))
        return [counts.take(rows) for rows in batches]

    def _pairs(self, contrast: Contrast, repeats: int) -> Iterator[tuple[Counts, Counts]]:
        rng = np.random.default_rng([self.seed, 1])
        varies = np.isin([LOCATION, STEEPNESS], contrast.tested)
        factors = np.exp(self.spread * varies * ndtri(self._even(2, rng)))
        references = self._responses(contrast.reference, repeats, rng)
        return zip(references, self._responses(contrast.other, repeats, rng, factors), strict=True)

    def _studies(self, observers: int) -> NDArray[np.intp]:
        """Each study's observers, as their numbers among the simulated ones."""
        rng = np.random.default_rng([self.seed, 2])
        everyone = np.tile(np.arange(self.simulations), (observers, _STUDIES_PER_SIMULATION))
        return rng.permuted(everyone, axis=1).T

    def _z(self, contrast: Contrast, repeats: int) -> Array:
        """(parameters, simulations): each observer's test, or 0 if a curve is not reliable."""
        if repeats not in self._tests:
            found = []
            for reference, other in self._pairs(contrast, repeats):
                fits = self.model.solve(reference), self.model.solve(other)
                pair = solve_pair(*fits, contrast.tied)
                found.append(np.where(pair.reliable, [pair.z(LOCATION), pair.z(STEEPNESS)], 0))
            self._tests[repeats] = np.hstack(found)
        return self._tests[repeats]

    def _power(self, z: Array, observers: int) -> float:
        found = [combined_z(study) ** 2 > CUTOFF for study in z[self._studies(observers)].tolist()]
        return float(np.mean(found))

    def _changes(self, contrast: Contrast, repeats: int) -> list[Changes]:
        found = []
        for reference, other in self._pairs(contrast, repeats):
            rows = np.arange(len(other.levels))[:, None]
            pairs = [(reference.take(row), other.take(row)) for row in rows]
            curves = [curve for pair in pairs for curve in pair]
            families = [k // 2 if contrast.tied else k for k in range(len(curves))]
            shares = share_lapses(families, [self.model] * len(curves), curves)
            found += changes(pairs, self.model, shares, contrast.tied)
        return found

    def _power_in_general(self, found: Sequence[Changes], index: int, observers: int) -> float:
        own = [(one.location, one.steepness)[index] for one in found]
        shown = []
        for study in self._studies(observers).tolist():
            sample = {str(place): own[number] for place, number in enumerate(study)}
            low, high = mean_change(sample, self.model.parameters[index]).interval
            shown.append((low is not None and low > 1) or (high is not None and high < 1))
        return float(np.mean(shown))

    def powers(self, repeats: int) -> tuple[Power, ...]:
        """For each parameter that is tested, in studies of several sizes."""
        if not self.contrast:
            return ()
        z = self._z(self.contrast, repeats)
        # Intervals take ten times as long as tests, so they are found only for those who ask.
        intervals = self._changes(self.contrast, repeats) if self.observers > 1 else []
        found = []
        for index in self.contrast.tested:
            name, ratio = self.model.parameters[index].name, self.contrast.ratio(index)
            for size in sorted({*OBSERVERS, self.observers}):
                general = None
                if intervals and size > 1:
                    general = self._power_in_general(intervals, index, size)
                found.append(Power(name, ratio, size, self._power(z[index], size), general))
        return tuple(found)

    def power(self, repeats: int) -> float | None:
        """In the observers tested, and the lower one if two parameters are."""
        if not self.contrast:
            return None
        z = self._z(self.contrast, repeats)
        return min(self._power(z[index], self.observers) for index in self.contrast.tested)

    def outlook(self, repeats: int) -> Outlook:
        """The precision of the curve's location, and the power of its contrast."""
        truth = self._coordinates(self.curve.parameters)[LOCATION]
        scale = self.model.units[LOCATION, 1]
        estimates, intervals = [], []
        for counts in self._responses(self.curve, repeats, np.random.default_rng(self.seed)):
            solution = self.model.solve(counts)
            estimates.append(scale * (solution.best.parameters[:, 0, LOCATION] - truth))
            intervals.append(scale * (solution.interval() - truth))
        low, high = np.concatenate(intervals).T
        located = np.isfinite(high - low)
        width = float(np.median(high - low))
        errors = np.abs(np.expm1(np.concatenate(estimates)[located]))
        return Outlook(
            scalings=self.curve.levels,
            repeats=repeats,
            n_trials=repeats * self.curve.images * len(self.curve.levels),
            located_share=float(located.mean()),
            precision=math.expm1(width / 2) if math.isfinite(width) else None,
            median_error=float(np.median(errors)) if located.any() else None,
            coverage=float(np.mean((low <= 0) & (high >= 0))),
            power=self.power(repeats),
        )

    def best_levels(self, candidates: Array) -> tuple[float, ...]:
        """Those that minimize the location's variance, on average over the doubt about it."""
        candidates = np.unique([float(f"{level:.2g}") for level in candidates])
        location, steepness = self.curve.parameters
        doubted = [(location * DOUBT**power, steepness) for power in np.linspace(-1, 1, 9)]
        # Each coordinate is nudged in turn, and in the fourth row none is.
        nudged = self._coordinates(np.array(doubted))[:, None].repeat(4, axis=1)
        nudged[..., :3] += _NUDGE * np.eye(4, 3)
        p = self.model.predict(nudged, candidates)
        slopes = (p[:, :3] - p[:, 3:]) / _NUDGE / np.sqrt(p[:, 3:] * (1 - p[:, 3:]) + _NUDGE)
        information = np.einsum("tik,tjk->ktij", slopes, slopes)
        # The lapse rate's bounds hold it about as firmly as this much information would.
        bounds = np.diag([1e-6, 1e-6, 1.0 if self.model.lapse is None else 1e9])

        def variance(chosen: list[int]) -> float:
            return float(np.linalg.inv(information[chosen].mean(0) + bounds)[:, 0, 0].mean())

        chosen = list(range(len(candidates)))
        while len(chosen) > max(len(self.curve.levels), _FEWEST_LEVELS):
            chosen = min((chosen[:k] + chosen[k + 1 :] for k in range(len(chosen))), key=variance)
        return tuple(candidates[chosen].tolist())

    def fewest(self, tried: Outlook, shortfall: Callable[[Outlook], float]) -> Outlook | None:
        """The fewest repeats that reach a target, to within about 10%.

        `shortfall` is the factor by which an outlook's trials fall short, and guides the search.
        """
        most = max(MAX_TRIALS // (self.curve.images * len(self.curve.levels)), 1)
        too_few = 0
        enough = None
        while True:
            factor = shortfall(tried)
            if factor <= 1:
                enough = tried
            else:
                too_few = tried.repeats
            limit = enough.repeats - 1 if enough else most
            close = 0.9 < factor <= 1 or too_few > 0.9 * limit
            if too_few >= limit or (enough and close):
                return enough
            # Aiming 4% high makes it likelier that the next try is the last.
            guess = math.ceil(1.04 * tried.repeats * min(max(factor, 0.1), 10))
            if enough and not too_few < guess <= limit:
                guess = (too_few + limit + 1) // 2
            tried = self.outlook(min(guess, most))
