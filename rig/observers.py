"""Simulated observers, who press keys through the same interface as a real one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
from numpy.typing import NDArray

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.errors import InputError
from metamerlab.formats.stimulus_set import Image
from metamerlab.psychometric import proportion_correct, sensitivity
from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.devices import Display, KeyPress, LogFacts, Scene
from metamerlab.rig.experiment import Experiment
from metamerlab.rig.trial.painter import split_columns
from metamerlab.rig.trial.phases import answer_keys

Perceive = Callable[[Sequence[Image], np.random.Generator], NDArray[np.floating]]
"""From n frames in linear luminance to the n × n distances that are perceived between them."""
Answer = Callable[[Trial, Sequence[Scene]], int]


@dataclass(frozen=True)
class Parametric:
    """Is right as often as the psychometric function says, whatever the pixels are."""

    critical_scaling: float
    gain: float
    lapse: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.critical_scaling < math.inf and 0 <= self.gain < math.inf):
            raise InputError("The critical scaling must be above 0, and the gain 0 or more.")
        if not 0 <= self.lapse <= 1:
            raise InputError(f"The lapse rate must be from 0 to 1, not {self.lapse}.")

    @property
    def description(self) -> LogFacts:
        """For the log's header."""
        return asdict(self)

    def answerer(self, experiment: Experiment, _: Display, rng: np.random.Generator) -> Answer:
        """How this observer answers in that experiment."""
        protocol = experiment.protocol
        if protocol.stimuli.paired:
            raise InputError("These stimuli have no scalings. Give --threshold and --slope.")
        link = protocol.analysis.link or protocol.task.form.link

        def correct(trial: Trial) -> float:
            d_prime = sensitivity(trial.level, self.critical_scaling, self.gain)
            return float(proportion_correct(d_prime, link, self.lapse))

        return _by_chance(correct, len(protocol.task.form.alternatives), rng)


@dataclass(frozen=True)
class Weibull:
    """Is right as often as a Weibull function of the level says, whatever the pixels are."""

    threshold: float | Mapping[str, float]
    """The level midway from chance to always right: one for all series, or one for each."""
    slope: float
    """The exponent β."""
    lapse: float = 0.0

    def __post_init__(self) -> None:
        given = self.threshold.values() if isinstance(self.threshold, Mapping) else [self.threshold]
        if not all(0 < value < math.inf for value in (*given, self.slope)):
            raise InputError("The threshold and the slope must be above 0.")
        if not 0 <= self.lapse < 0.5:
            raise InputError(f"The lapse rate must be from 0 to below 0.5, not {self.lapse}.")

    @property
    def description(self) -> LogFacts:
        """For the log's header."""
        return asdict(self)

    def answerer(self, experiment: Experiment, _: Display, rng: np.random.Generator) -> Answer:
        """How this observer answers in that experiment."""
        names = [series.name for series in experiment.selection.outline]
        given = self.threshold
        thresholds = given if isinstance(given, Mapping) else dict.fromkeys(names, given)
        if set(thresholds) != set(names):
            raise InputError(f"Give one threshold, or one for each of: {', '.join(names)}.")
        count = len(experiment.protocol.task.form.alternatives)
        at_threshold = -math.log1p(-0.5 / (1 - self.lapse))

        def correct(trial: Trial) -> float:
            exponent = self.slope * math.log(trial.level / thresholds[trial.model])
            seen = -math.expm1(-at_threshold * math.exp(min(exponent, 50))) * (1 - self.lapse)
            return seen + (1 - seen) / count

        return _by_chance(correct, count, rng)


def _by_chance(correct: Callable[[Trial], float], count: int, rng: np.random.Generator) -> Answer:
    def answer(trial: Trial, _: Sequence[Scene]) -> int:
        right = rng.random() < correct(trial)
        return trial.answer if right else (trial.answer + int(rng.integers(1, count))) % count

    return answer


@dataclass(frozen=True)
class Perceiving:
    """Answers from the pixels that the display drew, and knows nothing else about the trial."""

    perceive: Perceive
    description: LogFacts = field(default_factory=dict)
    """For the log's header."""

    def answerer(self, experiment: Experiment, screen: Display, rng: np.random.Generator) -> Answer:
        """How this observer answers in that experiment."""
        form = experiment.protocol.task.form
        table = DisplayTable.from_profile(experiment.profile)

        def see(scene: Scene) -> Image:
            levels = screen.capture(scene, experiment.layout.box)
            return table.decode(levels if experiment.protocol.stimuli.color else levels[..., 0])

        def answer(_: Trial, scenes: Sequence[Scene]) -> int:
            seen = {scene: see(scene) for scene in set(scenes)}
            frames = [seen[scene] for scene in scenes]
            if form.split:
                first, second = frames
                frames = [first, first.copy(), first.copy()]
                for frame, half in zip(frames[1:], split_columns(experiment), strict=True):
                    frame[:, half] = second[:, half]
            if form.directed:
                frames.append(next(seen[scene] for scene in seen if "image0" in scene.sprites))
            return form.decide(self.perceive(frames, rng))

        return answer


Observer = Parametric | Weibull | Perceiving


class SimulatedResponder:
    """Goes on at every prompt, and answers after a plausible delay."""

    def __init__(
        self, observer: Observer, experiment: Experiment, display: Display, rng: np.random.Generator
    ) -> None:
        self._answer = observer.answerer(experiment, display, rng)
        self._clock, self._rng = display.now_s, rng
        self._answer_keys = answer_keys(experiment.protocol, experiment.profile.keys)
        self._proceed = experiment.profile.keys.proceed
        self._limit_s = (experiment.protocol.timing.response_limit_ms or math.inf) / 1000
        self._scene: Scene | None = None
        self._seen: list[Scene] = []
        self._due_s = math.inf

    def prepare(self, trial: Trial) -> None:
        self._trial = trial
        self._seen = []

    def keys(self, scene: Scene) -> Sequence[KeyPress]:
        if scene.phase == "prompt":
            return [KeyPress(self._proceed, self._clock())]
        if scene is not self._scene:
            self._scene, self._due_s = scene, math.inf
            if scene.phase == "stimulus":
                self._seen.append(scene)
            elif scene.phase == "response":
                typical_s = min(0.45, self._limit_s / 2)
                self._due_s = self._clock() + typical_s * self._rng.lognormal(0, 0.25)
        if self._clock() < self._due_s:
            return ()
        pressed_s, self._due_s = self._due_s, math.inf
        return [KeyPress(self._answer_keys[self._answer(self._trial, self._seen)], pressed_s)]
