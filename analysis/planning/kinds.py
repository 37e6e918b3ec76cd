"""What a plan assumes of metamers, and of stimuli that have a threshold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.likelihood.observer import GAINS, ScalingModel
from metamerlab.analysis.likelihood.sigmoid import Sigmoid
from metamerlab.analysis.trials.grouping import DETECTION
from metamerlab.errors import InputError
from metamerlab.experiment.selection import metamer_outline, select
from metamerlab.formats.pairs import Outline
from metamerlab.formats.photographs import photograph_names
from metamerlab.formats.protocol import Protocol, set_path
from metamerlab.formats.stimulus_set import StimulusSet

LARGEST_SCALING = 3


@dataclass(frozen=True)
class Metamers:
    """A protocol whose curves have a critical scaling and a gain."""

    design: Protocol
    path: Path
    photographs: int | None

    key = "scalings"
    options = "critical_scaling", "gain"
    ranges = (1e-4, LARGEST_SCALING), GAINS
    typical_steepness = 4.0
    refused = "threshold", "slope"
    refusal = "metamers take --critical-scaling and --gain, not a threshold."

    def outline(self) -> Outline:
        """The models, with a number in place of each photograph."""
        count = self.photographs or self._count_photographs()
        return metamer_outline(self.design.stimuli, tuple(map(str, range(count))))

    def _count_photographs(self) -> int:
        entries = self.design.stimuli.photographs
        if self.design.stimuli.ready:
            return len(entries)
        if set_path(self.path).is_file():
            with StimulusSet(set_path(self.path)) as stored:
                built = stored.header.photographs
            if all(entry in built for entry in entries):
                return len({name for entry in entries for name in built[entry]})
        try:
            return len(photograph_names(self.design.stimuli, self.path.parent))
        except InputError as error:
            raise InputError(f"{error} To plan without them, give --photographs N.") from None

    def model(self, levels: Sequence[float], images: int, lapse: float | None) -> ScalingModel:
        """The curve that `fit` will use."""
        link = self.design.analysis.link or self.design.task.form.link
        return ScalingModel(link, lapse, link if link in DETECTION else None)

    def typical_location(self, levels: Sequence[float]) -> float:
        """A third of the way up, on a logarithmic axis."""
        return math.cbrt(levels[0] ** 2 * levels[-1])

    def candidates(self, location: float, levels: Sequence[float]) -> Array:
        """The levels that could be recommended."""
        return (location * np.geomspace(0.8, 6, 15)).clip(max=LARGEST_SCALING)


@dataclass(frozen=True)
class Thresholds:
    """A protocol whose curves are Weibulls, with the same members as `Metamers`."""

    design: Protocol
    path: Path
    ask_maker: Callable[[Path], Outline] | None

    key = "levels"
    options = "threshold", "slope"
    ranges = (1e-9, 1e9), (0.1, 100)
    typical_steepness = 3.0
    refused = "critical_scaling", "gain", "gain_change", "photographs"
    refusal = (
        "--critical-scaling, --gain, --gain-change and --photographs are for metamers. Give "
        "--threshold and --slope."
    )

    def outline(self) -> Outline:
        """The series, from the set if it is built and else from its maker."""
        try:
            with StimulusSet(set_path(self.path)) as stored:
                return select(self.design.stimuli, stored).outline
        except InputError:
            if not (self.design.stimuli.maker and self.ask_maker):
                raise
        return self.ask_maker(self.path)

    def model(self, levels: Sequence[float], images: int, lapse: float | None) -> Sigmoid:
        form = self.design.task.form
        chance = 1 / (images if form.about == "image" else len(form.alternatives))
        curve = Sigmoid.over(np.array(levels), "weibull", chance, lapse)
        return replace(curve, detection=form.kind) if form.has_criterion else curve

    def typical_location(self, levels: Sequence[float]) -> float:
        return math.sqrt(levels[0] * levels[-1])

    def candidates(self, location: float, levels: Sequence[float]) -> Array:
        # A maker may have no level above the protocol's highest, as with a coherence of 1.
        return (location * np.geomspace(1 / 3, 3, 15)).clip(max=levels[-1])


Kind = Metamers | Thresholds
