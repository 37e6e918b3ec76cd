"""What a protocol will measure, and what it would take to measure more, by simulation."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from metamerlab.analysis.comparison import solve_pair
from metamerlab.analysis.likelihood import Array, Counts
from metamerlab.analysis.likelihood.model import LOCATION, CurveModel, Solution
from metamerlab.analysis.likelihood.observer import GAINS, ScalingModel
from metamerlab.analysis.likelihood.sigmoid import Sigmoid
from metamerlab.errors import InputError
from metamerlab.experiment.design import MAX_TRIALS, Curve, curves, trial_count
from metamerlab.experiment.selection import select
from metamerlab.formats.pairs import Outline
from metamerlab.formats.photographs import photograph_names
from metamerlab.formats.protocol import Protocol, read_protocol, set_path
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.progress import Progress
from metamerlab.psychometric import CHANCE

DOUBT = 1.4
"""Recommended levels still serve if the critical scaling or threshold is off by this factor."""
TYPICAL_GAIN, TYPICAL_SLOPE = 4.0, 3.0
_BATCH = 100


@dataclass(frozen=True)
class Outlook:
    """What one psychometric curve of one observer gives, over many simulated experiments."""

    scalings: tuple[float, ...]
    """For stimuli other than metamers, the levels."""
    repeats: int
    """As `blocks.repeats`: trials for each image and level."""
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

    def describe(self, key: str) -> str:
        """The design in the protocol's words, and what it gives."""
        precision = f"±{self.precision:.1%}" if self.precision else "usually open"
        return (
            f"    {key} = {list(self.scalings)}, repeats = {self.repeats} "
            f"({self.n_trials:,} trials)\n"
            f"    95% interval {precision}; located in {self.located_share:.0%} of experiments"
            + ("" if self.power is None else f"; power {self.power:.0%}")
        )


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
    key: str
    """What the protocol calls the levels: ``scalings`` or ``levels``."""
    plans: tuple[CurvePlan, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        lines = [f"{self.n_trials:,} trials for each observer. Each figure is for one curve."]
        for curve in self.plans:
            lines.append(f"\n{curve.model}: {'; '.join(curve.curves)}")
            designs = {
                "As planned": curve.planned,
                f"To reach the target with these {self.key}": curve.with_these_scalings,
                f"To reach the target with other {self.key}": curve.with_best_scalings,
            }
            lines += [f"  {name}\n{x.describe(self.key)}" for name, x in designs.items() if x]
        return "\n".join([*lines, "", *self.notes])


@dataclass(frozen=True)
class _Simulator:
    model: CurveModel
    expected: tuple[float, float, float]
    """The observer's critical scaling and gain, or threshold and β, and lapse rate."""
    candidates: Array
    """The levels that could be recommended."""
    shift: float | None
    images: int
    simulations: int
    seed: int

    def truth(self, ratio: float = 1) -> Array:
        """The observer in the model's coordinates, with the location at `ratio` times its own."""
        location, steepness, lapse = self.expected
        offsets, scales = self.model.units.T
        return np.append((np.log([ratio * location, steepness]) - offsets) / scales, lapse)

    def outlook(self, scalings: Sequence[float], repeats: int) -> Outlook:
        # Every design meets the same seed, so that luck does not choose between them.
        rng = np.random.default_rng(self.seed)
        trials = repeats * self.images
        truth, scale = self.truth()[LOCATION], self.model.units[LOCATION, 1]
        estimates, intervals, found = [], [], []
        for done in range(0, self.simulations, _BATCH):
            levels = np.tile(scalings, (min(_BATCH, self.simulations - done), 1))
            solution = self._experiments(levels, trials, 1, rng)
            estimates.append(scale * (solution.best.parameters[:, 0, LOCATION] - truth))
            intervals.append(scale * (solution.interval() - truth))
            if self.shift is not None:
                pair = solve_pair(solution, self._experiments(levels, trials, 1 + self.shift, rng))
                found.append(pair.reliable & (pair.p_value(LOCATION) < 0.05))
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

    def _experiments(
        self, levels: Array, trials: int, ratio: float, rng: np.random.Generator
    ) -> Solution:
        p = self.model.predict(self.truth(ratio), levels)
        right = rng.binomial(trials, p).astype(float)
        return self.model.solve(Counts(levels, right, np.full(p.shape, float(trials))))

    def best_scalings(self, count: int) -> tuple[float, ...]:
        """Those that minimize the location's variance, on average over the doubt about it."""
        candidates = np.unique([float(f"{s:.2g}") for s in self.candidates])
        centers = np.array([self.truth(DOUBT**power) for power in np.linspace(-1, 1, 9)])
        p = self.model.predict(centers[:, None] + 1e-4 * np.eye(4, 3), candidates)
        slopes = (p[:, :3] - p[:, 3:]) / 1e-4 / np.sqrt(p[:, 3:] * (1 - p[:, 3:]) + 1e-4)
        information = np.einsum("tik,tjk->ktij", slopes, slopes)
        # The lapse rate's bounds hold it about as firmly as this much information would.
        bounds = np.diag([1e-6, 1e-6, 1.0 if self.model.lapse is None else 1e9])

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
        most = max(MAX_TRIALS // (self.images * len(tried.scalings)), 1)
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
    gain: float | None = None,
    threshold: float | Mapping[str, float] | None = None,
    slope: float | None = None,
    lapse: float = 0.02,
    precision: float | None = None,
    shift: float | None = None,
    power: float | None = None,
    simulations: int = 200,
    seed: int = 0,
    rng: np.random.Generator | None = None,
    ask_maker: Callable[[Path], Outline] | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Simulate and fit one observer many times over.

    Parameters
    ----------
    photographs
        For metamers, how many there will be. By default they are counted, in the set or on disk.
    critical_scaling, gain, lapse
        The observer that is expected. The critical scaling defaults to a third of the way up
        each model's scalings, on a logarithmic axis.
    threshold, slope
        The same for other stimuli, as `simulate` takes them: one threshold or one for each series,
        by default in the middle of the levels, and the Weibull's exponent.
    precision
        A target: 0.1 asks for an interval of about ±10%.
    shift
        The change in either between two conditions to find the power for: 0.3 is 30%.
    power
        A target for that power.
    ask_maker
        Gives the series of a maker's protocol that is not built. `metamerlab.plan` supplies it.
    """
    design = read_protocol(protocol)
    images: Outline | int
    if design.stimuli.paired:
        if (critical_scaling, gain, photographs) != (None, None, None):
            raise InputError(
                f"{protocol}: --critical-scaling, --gain and --photographs are for metamers. Give "
                "--threshold and --slope."
            )
        images = _series(design, Path(protocol), ask_maker)
        photographs = len({image for series in images for image in series.images})
    elif (threshold, slope) != (None, None):
        raise InputError(
            f"{protocol}: metamers take --critical-scaling and --gain, not a threshold."
        )
    else:
        images = photographs = _photographs(design, Path(protocol), photographs)
    alike: dict[tuple[str, tuple[float, ...]], list[Curve]] = {}
    for curve in curves(design, None if isinstance(images, int) else images):
        alike.setdefault((curve.model, curve.levels), []).append(curve)
    series = list(dict.fromkeys(name for name, _ in alike))
    given = threshold if isinstance(threshold, Mapping) else dict.fromkeys(series, threshold)
    if set(given) != set(series):
        raise InputError(f"Give one threshold, or one for each of: {', '.join(series)}.")
    for name, value, low, high in (
        ("critical scaling", critical_scaling, 1e-4, 3),
        ("gain", gain, *GAINS),
        *(("threshold", x, 1e-9, 1e9) for x in given.values()),
        ("slope", slope, 0.1, 100),
        ("lapse rate", lapse, 0, 0.49 if design.stimuli.paired else 0.5),
        ("precision", precision, 0.001, 1),
        ("shift", shift, -0.9, 9),
        ("power", power, 0.05, 0.99),
        ("number of simulations", simulations, 20, 10_000),
        ("number of photographs", photographs, 1, MAX_TRIALS),
    ):
        if value is not None and not low <= value <= high:
            raise InputError(f"The {name} must be from {low:g} to {high:g}, not {value:g}.")
    if power and not shift:
        raise InputError(
            "A target for power needs the shift to be found. Add --shift, such as 0.3."
        )
    total = trial_count(design, images)
    rng = rng or np.random.default_rng(seed)
    key = "levels" if design.stimuli.paired else "scalings"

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
    for (name, scalings), shown in alike.items():
        if progress:
            progress(len(plans), len(alike))
        model, location, steepness, candidates = _expectation(
            design, scalings, critical_scaling or given[name], gain or slope
        )
        first, second = (parameter.words for parameter in model.parameters)
        notes.append(
            f"{name}: assumes {first} {location:.3g}, {second} {steepness:g}, lapse {lapse:g}."
        )
        lab = _Simulator(
            model, (location, steepness, lapse), candidates, shift,
            len(shown[0].images) or photographs, simulations, int(rng.integers(2**32)),
        )  # fmt: skip
        planned = lab.outlook(scalings, design.blocks.repeats)
        same = best = None
        if precision or power:
            same = lab.fewest(planned, shortfall)
            start = lab.outlook(lab.best_scalings(len(scalings)), (same or planned).repeats)
            best = lab.fewest(start, shortfall)
            best = None if best and same and best.n_trials >= same.n_trials else best
            if not same:
                which = f"these {key}" if best else f"any {key} tried"
                notes.append(f"{name}: {MAX_TRIALS:,} trials at {which} miss the target.")
        names = tuple(f"{c.condition.name}, {c.comparison.replace('_', ' ')}" for c in shown)
        plans.append(CurvePlan(name, names, planned, same, best))
    if progress:
        progress(len(alike), len(alike))
    if design.blocks.schedule != "constant":
        notes.append("These figures are for constant stimuli.")
    if design.blocks.schedule == "adaptive":
        notes[-1] += " The adaptive schedule needs fewer trials."
    return Plan(total, photographs, key, tuple(plans), tuple(dict.fromkeys(notes)))


def _expectation(
    design: Protocol, levels: Sequence[float], location: float | None, steepness: float | None
) -> tuple[CurveModel, float, float, Array]:
    """The curve that `fit` will use, its two parameters, and the levels that could be tested."""
    link, lapse = design.task.form.link, design.analysis.lapse
    if design.stimuli.paired:
        weibull = Sigmoid.over(np.array(levels), "weibull", CHANCE[link], lapse)
        location = location or math.sqrt(levels[0] * levels[-1])
        # A maker may have no level above the protocol's highest, as with a coherence of 1.
        candidates = (location * np.geomspace(1 / 3, 3, 15)).clip(max=levels[-1])
        return weibull, location, steepness or TYPICAL_SLOPE, candidates
    location = location or levels[0] ** (2 / 3) * levels[-1] ** (1 / 3)
    candidates = (location * np.geomspace(0.8, 6, 15)).clip(max=3)
    model = ScalingModel(design.analysis.link or link, lapse)
    return model, location, steepness or TYPICAL_GAIN, candidates


def _series(design: Protocol, path: Path, ask_maker: Callable[[Path], Outline] | None) -> Outline:
    try:
        with StimulusSet(set_path(path)) as stored:
            return select(design.stimuli, stored).outline
    except InputError:
        if not (design.stimuli.maker and ask_maker):
            raise
    return ask_maker(path)


def _photographs(design: Protocol, path: Path, given: int | None) -> int:
    if given is not None:
        return given
    if set_path(path).is_file():
        with StimulusSet(set_path(path)) as stored:
            built = stored.header.photographs
        if all(entry in built for entry in design.stimuli.photographs):
            return len({name for entry in design.stimuli.photographs for name in built[entry]})
    try:
        return len(photograph_names(design.stimuli, path.parent))
    except InputError as error:
        raise InputError(f"{error} To plan without them, give --photographs N.") from None
