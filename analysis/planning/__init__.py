"""What a protocol will measure, and what it would take to measure more, by simulation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from metamerlab.analysis.likelihood import CUTOFF
from metamerlab.analysis.likelihood.model import LOCATION
from metamerlab.analysis.planning.expected import Expected, Question, curve_words, questions
from metamerlab.analysis.planning.kinds import Kind, Metamers, Thresholds
from metamerlab.analysis.planning.result import CurvePlan, Outlook, Plan
from metamerlab.analysis.planning.simulation import Simulator
from metamerlab.errors import InputError
from metamerlab.experiment.design import MAX_TRIALS, trial_count
from metamerlab.experiment.parameters import ByName, numbers
from metamerlab.formats.pairs import Outline
from metamerlab.formats.protocol import read_protocol
from metamerlab.progress import Progress
from metamerlab.tasks.detection import USUAL_FALSE_ALARMS

__all__ = ["CurvePlan", "Outlook", "Plan", "plan"]

MAX_OBSERVERS = 200


def plan(
    protocol: Path | str,
    *,
    photographs: int | None = None,
    critical_scaling: ByName | None = None,
    gain: ByName | None = None,
    threshold: ByName | None = None,
    slope: ByName | None = None,
    lapse: float = 0.02,
    precision: float | None = None,
    shift: float | None = None,
    gain_change: float | None = None,
    observers: int = 1,
    spread: float = 0.0,
    power: float | None = None,
    simulations: int = 200,
    seed: int = 0,
    rng: np.random.Generator | None = None,
    ask_maker: Callable[[Path], Outline] | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Simulate, fit and compare many observers.

    Parameters
    ----------
    photographs
        For metamers, how many there will be. By default they are counted, in the set or on disk.
    critical_scaling, gain, lapse
        The observer that is expected, as `simulate` takes it. Where conditions or models are given
        different values, as by ``gain={"": 3, "cued": 4.5}``, the power is found for those.
    threshold, slope
        The same for other stimuli.
    precision, power
        Targets. A precision of 0.1 asks for an interval of about ±10%.
    shift, gain_change
        Ask instead for the power to tell each curve from one that differs by so much: 0.3 is 30%.
    observers, spread
        How many there will be, and the standard deviation among them of the logarithm of a change.
    ask_maker
        Gives the series of a maker's protocol that is not built. `metamerlab.plan` supplies it.
    """
    design = read_protocol(protocol)
    if design.task.form.kind == "rating":
        raise InputError(f"{protocol}: `plan` needs a task with right answers. Try `simulate`.")
    kind: Kind
    if design.stimuli.paired:
        kind = Thresholds(design, Path(protocol), ask_maker)
    else:
        kind = Metamers(design, Path(protocol), photographs)
    given = {
        "critical_scaling": critical_scaling,
        "gain": gain,
        "threshold": threshold,
        "slope": slope,
        "gain_change": gain_change,
        "photographs": photographs,
    }
    if any(given[option] is not None for option in kind.refused):
        raise InputError(f"{protocol}: {kind.refusal}")
    for option, limits in zip(kind.options, kind.ranges, strict=True):
        _check_range(option.replace("_", " "), given[option], *limits)
    _check_range("lapse rate", lapse, 0, 0.49)
    _check_range("precision", precision, 0.001, 1)
    _check_range("shift", shift, -0.9, 9)
    _check_range("change of gain", gain_change, -0.9, 9)
    _check_range("number of observers", observers, 1, MAX_OBSERVERS)
    _check_range("spread", spread, 0, 1)
    _check_range("power", power, 0.05, 0.99)
    _check_range("number of simulations", simulations, 20, 10_000)
    _check_range("number of photographs", photographs, 1, MAX_TRIALS)
    outline = kind.outline()
    total = trial_count(design, outline)
    asked = questions(kind, outline, given, (shift, gain_change))
    changing = any(q.contrast and q.contrast.other != q.contrast.reference for q in asked)
    if (power and not changing) or (
        (observers > 1 or spread) and not any(q.contrast for q in asked)
    ):
        raise InputError(
            "--power, --observers and --spread need a change to be found. Add --shift, such as 0.3."
        )

    rng = rng or np.random.default_rng(seed)
    plans: list[CurvePlan] = []
    notes = []
    for question, shown in asked.items():
        if progress:
            progress(len(plans), len(asked))
        lab = Simulator(
            model=kind.model(question.curve.levels, question.curve.images, design.analysis.lapse),
            curve=question.curve,
            contrast=question.contrast,
            lapse=lapse,
            observers=observers,
            spread=spread,
            simulations=simulations,
            seed=int(rng.integers(2**32)),
        )
        target = _Target(precision, power if question.contrast else None)
        plans.append(_plan_curve(kind, lab, target, question, tuple(map(curve_words, shown))))
        notes += _notes(kind, lab, target, plans[-1])
    if progress:
        progress(len(asked), len(asked))
    if observers > 1 and not spread:
        notes.append("Assumes the same change in every observer. --spread lets it vary.")
    if design.blocks.schedule != "constant":
        notes.append("These figures are for constant stimuli.")
    if design.blocks.schedule == "adaptive":
        notes[-1] += " The adaptive schedule needs fewer trials."
    images = {image for series in outline for image in series.images}
    return Plan(total, len(images), kind.key, tuple(plans), tuple(dict.fromkeys(notes)), observers)


def _check_range(name: str, given: ByName | None, low: float, high: float) -> None:
    for value in [] if given is None else numbers(given):
        if not low <= value <= high:
            raise InputError(f"The {name} must be from {low:g} to {high:g}, not {value:g}.")


@dataclass(frozen=True)
class _Target:
    precision: float | None
    power: float | None

    def __bool__(self) -> bool:
        return bool(self.precision or self.power)

    def shortfall(self, outlook: Outlook) -> float:
        """The factor by which its trials fall short."""
        # Both a standard error and the inverse of a test's z fall as the root of the trials.
        factors = []
        if self.precision:
            factors.append(math.log1p(outlook.precision or math.inf) / math.log1p(self.precision))
        if self.power:
            reached = np.clip(outlook.power or 0, 0.03, 0.995)  # Past these, z is 0 or infinite.
            needed, have = math.sqrt(CUTOFF) + ndtri([self.power, reached])
            factors.append(float(needed / have))
        return max(factors) ** 2


def _plan_curve(
    kind: Kind, lab: Simulator, target: _Target, question: Question, names: tuple[str, ...]
) -> CurvePlan:
    contrast = question.contrast
    planned = lab.outlook(kind.design.blocks.repeats)
    same = lab.fewest(planned, target.shortfall) if target else None
    best = None
    # Other levels are chosen for the location, so they are not tried for a change of gain alone.
    if target.precision or (target.power and contrast and LOCATION in contrast.tested):
        moved = _at_best_levels(kind, lab)
        best = moved.fewest(moved.outlook((same or planned).repeats), target.shortfall)
    if best and same and best.n_trials >= same.n_trials:
        best = None
    against = contrast.words if contrast else None
    powers = lab.powers(planned.repeats)
    return CurvePlan(question.series, names, planned, same, best, against, powers)


def _at_best_levels(kind: Kind, lab: Simulator) -> Simulator:
    """With the curve at other levels, and its reference too if that shared its levels."""
    location = lab.curve.parameters[LOCATION]
    levels = lab.best_levels(kind.candidates(location, lab.curve.levels))

    def moved(curve: Expected) -> Expected:
        return curve._replace(levels=levels) if curve.levels == lab.curve.levels else curve

    contrast = lab.contrast
    if contrast:
        contrast = contrast._replace(
            reference=moved(contrast.reference), other=moved(contrast.other)
        )
    return replace(lab, curve=moved(lab.curve), contrast=contrast)


def _notes(kind: Kind, lab: Simulator, target: _Target, found: CurvePlan) -> list[str]:
    pairs = zip(lab.model.parameters, lab.curve.parameters, strict=True)
    assumed = ", ".join(f"{parameter.words} {value:.3g}" for parameter, value in pairs)
    if lab.model.detection:
        assumed += f", false alarms {USUAL_FALSE_ALARMS:.0%}"
    notes = [f"assumes {assumed}, lapse {lab.lapse:g}."]
    if target and not found.with_these_scalings:
        which = f"these {kind.key}" if found.with_best_scalings else f"any {kind.key} tried"
        notes.append(f"{MAX_TRIALS:,} trials at {which} miss the target.")
    return [f"{found.heading}: {note}" for note in notes]
