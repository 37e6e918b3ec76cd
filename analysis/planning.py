"""What a protocol will measure, and what it would take to measure more, by simulation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from metamerlab.analysis.comparison import SCALING_SHIFT, solve_pair
from metamerlab.analysis.likelihood import Array, Counts, observer
from metamerlab.errors import InputError
from metamerlab.experiment.design import MAX_TRIALS, Curve, curves, trial_count
from metamerlab.formats.photographs import photograph_names
from metamerlab.formats.protocol import Protocol, read_protocol, set_path
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.progress import Progress
from metamerlab.psychometric import Link

DOUBT = 1.4
"""Recommended scalings still serve if the true critical scaling is off by this factor."""
_BATCH = 100


@dataclass(frozen=True)
class Outlook:
    """What one psychometric curve of one observer gives, over many simulated experiments."""

    scalings: tuple[float, ...]
    repeats: int
    """As `blocks.repeats`: trials for each photograph and scaling."""
    n_trials: int
    located_share: float
    """Of experiments that give a number."""
    precision: float | None
    """The median 95% interval reaches this share above and below its middle. None if it is open."""
    median_error: float | None
    """Of the estimates, as a share of the true value."""
    coverage: float
    """Of intervals that hold the true value."""
    power: float | None
    """To find the shift between two conditions that each have this curve, at p < 0.05."""


@dataclass(frozen=True)
class CurvePlan:
    """The outlook for the conditions and comparisons that show a model at the same scalings."""

    model: str
    curves: tuple[str, ...]
    planned: Outlook
    with_these_scalings: Outlook | None
    """The fewest repeats that reach the target. None if none was set, or none reach it."""
    with_best_scalings: Outlook | None
    """The same, with as many scalings placed where they tell most, if that saves trials."""


@dataclass(frozen=True)
class Plan:
    """The outlook for a protocol."""

    n_trials: int
    photographs: int
    plans: tuple[CurvePlan, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Simulator:
    truth: Array
    link: Link
    fitted_lapse: float | None
    shift: float | None
    photographs: int
    simulations: int
    seed: int

    def outlook(self, scalings: Sequence[float], repeats: int) -> Outlook:
        # Every design meets the same seed, so that luck does not choose between them.
        rng, trials = np.random.default_rng(self.seed), repeats * self.photographs
        estimates, intervals, found = [], [], []
        for done in range(0, self.simulations, _BATCH):
            levels = np.tile(scalings, (min(_BATCH, self.simulations - done), 1))
            counts = self._draw(levels, trials, 1, rng)
            solution = observer.solve(counts, self.link, self.fitted_lapse)
            estimates.append(solution.best.parameters[:, 0, 0] - self.truth[0])
            intervals.append(solution.scaling_interval() - self.truth[0])
            if self.shift is not None:
                other = self._draw(levels, trials, 1 + self.shift, rng)
                pair = solve_pair(counts, other, self.link, self.fitted_lapse)
                found.append(pair.above_chance & (pair.p_value(SCALING_SHIFT) < 0.05))
        low, high = np.concatenate(intervals).T
        located, width = np.isfinite(high - low), float(np.median(high - low))
        errors = np.abs(np.expm1(np.concatenate(estimates)[located]))
        return Outlook(
            scalings=tuple(scalings),
            repeats=repeats,
            n_trials=trials * len(scalings),
            located_share=float(located.mean()),
            precision=math.expm1(width / 2) if math.isfinite(width) else None,
            median_error=float(np.median(errors)) if located.any() else None,
            coverage=float(np.mean((low <= 0) & (high >= 0))),
            power=float(np.concatenate(found).mean()) if found else None,
        )

    def _draw(self, levels: Array, trials: int, ratio: float, rng: np.random.Generator) -> Counts:
        p = observer.predict(self.truth + np.log([ratio, 1, 1]), levels, self.link)
        return Counts(
            levels, rng.binomial(trials, p).astype(float), np.full(p.shape, float(trials))
        )

    def best_scalings(self, count: int) -> tuple[float, ...]:
        """Those that minimize the variance of ln s₀, on average over the doubt about it."""
        candidates = np.exp(self.truth[0]) * np.geomspace(0.8, 6, 15)
        candidates = np.unique([float(f"{s:.2g}") for s in candidates.clip(max=3)])
        centers = self.truth + np.outer(np.log(DOUBT) * np.linspace(-1, 1, 9), [1, 0, 0])
        p = observer.predict(centers[:, None] + 1e-4 * np.eye(4, 3), candidates, self.link)
        slopes = (p[:, :3] - p[:, 3:]) / 1e-4 / np.sqrt(p[:, 3:] * (1 - p[:, 3:]) + 1e-4)
        information = np.einsum("tik,tjk->ktij", slopes, slopes)
        # The lapse rate's bounds hold it about as firmly as this much information would.
        bounds = np.diag([1e-6, 1e-6, 1.0 if self.fitted_lapse is None else 1e9])

        def variance(chosen: Sequence[int]) -> float:
            return float(np.linalg.inv(information[list(chosen)].mean(0) + bounds)[:, 0, 0].mean())

        chosen = list(range(len(candidates)))
        while len(chosen) > max(count, 4):
            chosen = min((chosen[:k] + chosen[k + 1 :] for k in range(len(chosen))), key=variance)
        return tuple(candidates[chosen].tolist())

    def fewest(self, tried: Outlook, shortfall: Callable[[Outlook], float]) -> Outlook | None:
        """The fewest repeats that reach a target, to within about 10%.

        `shortfall` is the factor by which an outlook's trials fall short, and guides the search.
        """
        most = max(MAX_TRIALS // (self.photographs * len(tried.scalings)), 1)
        short, enough = 0, None
        while True:
            if (factor := shortfall(tried)) <= 1:
                enough = tried
            else:
                short = tried.repeats
            limit = enough.repeats - 1 if enough else most
            if short >= limit or (enough and (0.9 < factor <= 1 or short > 0.9 * limit)):
                return enough
            guess = math.ceil(1.04 * tried.repeats * min(max(factor, 0.1), 10))
            guess = guess if short < guess <= limit or not enough else (short + limit + 1) // 2
            tried = self.outlook(tried.scalings, min(guess, most))


def plan(
    protocol: Path | str,
    *,
    photographs: int | None = None,
    critical_scaling: float | None = None,
    gain: float = 4.0,
    lapse: float = 0.02,
    precision: float | None = None,
    shift: float | None = None,
    power: float | None = None,
    simulations: int = 200,
    rng: np.random.Generator | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Simulate and fit one observer many times over.

    Parameters
    ----------
    photographs
        How many there will be. By default they are counted, in the set or else on disk.
    critical_scaling, gain, lapse
        The observer that is expected. The critical scaling defaults to a third of the way up
        each model's scalings, on a logarithmic axis.
    precision
        A target: 0.1 asks for an interval of about ±10%.
    shift
        The change in critical scaling between two conditions to find the power for: 0.3 is 30%.
    power
        A target for that power.
    """
    design = read_protocol(protocol)
    if design.stimuli.paired:
        raise InputError(
            f"{protocol}: `plan` is for metamers. Try this design with `metamerlab simulate "
            "--threshold T --slope B` and `fit`."
        )
    if photographs is None:
        photographs = _photographs(design, Path(protocol))
    _check(critical_scaling, gain, lapse, precision, shift, power, simulations, photographs)
    total, rng = trial_count(design, photographs), rng or np.random.default_rng(0)
    link = design.analysis.link or design.task.form.link
    alike: dict[tuple[str, tuple[float, ...]], list[Curve]] = {}
    for curve in curves(design):
        alike.setdefault((curve.model, curve.levels), []).append(curve)

    def shortfall(outlook: Outlook) -> float:
        # Both a standard error and the inverse of a test's z fall as the root of the trials.
        factors = []
        if precision:
            factors.append(math.log1p(outlook.precision or math.inf) / math.log1p(precision))
        if power:
            reached = np.clip(outlook.power or 0, 0.03, 0.995)
            factors.append(float((1.96 + ndtri(power)) / (1.96 + ndtri(reached))))
        return max(factors) ** 2

    plans: list[CurvePlan] = []
    notes = []
    for (model, scalings), shown in alike.items():
        if progress:
            progress(len(plans), len(alike))
        critical = critical_scaling or scalings[0] ** (2 / 3) * scalings[-1] ** (1 / 3)
        notes.append(
            f"{model}: assumes critical scaling {critical:.3g}, gain {gain:g}, lapse {lapse:g}."
        )
        truth, seed = (
            np.array([math.log(critical), math.log(gain), lapse]),
            int(rng.integers(2**32)),
        )
        lab = _Simulator(truth, link, design.analysis.lapse, shift, photographs, simulations, seed)
        planned = lab.outlook(scalings, design.blocks.repeats)
        same = best = None
        if precision or power:
            same = lab.fewest(planned, shortfall)
            start = lab.outlook(lab.best_scalings(len(scalings)), (same or planned).repeats)
            best = lab.fewest(start, shortfall)
            best = None if best and same and best.n_trials >= same.n_trials else best
            if not same:
                which = "these scalings" if best else "any scalings tried"
                notes.append(f"{model}: {MAX_TRIALS:,} trials at {which} miss the target.")
        names = tuple(f"{c.condition.name}, {c.comparison.replace('_', ' ')}" for c in shown)
        plans.append(CurvePlan(model, names, planned, same, best))
    if progress:
        progress(len(alike), len(alike))
    if design.blocks.schedule != "constant":
        fewer = " The adaptive schedule needs fewer trials." * (
            design.blocks.schedule == "adaptive"
        )
        notes.append(f"These figures are for constant stimuli.{fewer}")
    return Plan(total, photographs, tuple(plans), tuple(dict.fromkeys(notes)))


def _photographs(design: Protocol, path: Path) -> int:
    if set_path(path).is_file():
        with StimulusSet(set_path(path)) as stored:
            built = stored.header.photographs
        if all(entry in built for entry in design.stimuli.photographs):
            return len({name for entry in design.stimuli.photographs for name in built[entry]})
    try:
        return len(photograph_names(design.stimuli, path.parent))
    except InputError as error:
        raise InputError(f"{error} To plan without them, give --photographs N.") from None


def _check(
    critical_scaling: float | None,
    gain: float,
    lapse: float,
    precision: float | None,
    shift: float | None,
    power: float | None,
    simulations: int,
    photographs: int,
) -> None:
    ranges = {
        "critical scaling": (critical_scaling, 1e-4, 3),
        "gain": (gain, *observer.GAINS),
        "lapse rate": (lapse, 0, 0.5),
        "precision": (precision, 0.001, 1),
        "shift": (shift, -0.9, 9),
        "power": (power, 0.05, 0.99),
        "number of simulations": (simulations, 20, 10_000),
        "number of photographs": (photographs, 1, MAX_TRIALS),
    }
    for name, (value, low, high) in ranges.items():
        if value is not None and not low <= value <= high:
            raise InputError(f"The {name} must be from {low:g} to {high:g}, not {value:g}.")
    if power and not shift:
        raise InputError(
            "A target for power needs the shift to be found. Add --shift, such as 0.3."
        )
