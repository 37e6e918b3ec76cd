"""Simulated observers, who press keys through the same interface as a real one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.errors import InputError
from metamerlab.experiment.places import is_movable
from metamerlab.formats.stimulus_set import Image
from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.devices import Display, KeyPress, LogFacts, Scene
from metamerlab.rig.experiment import Experiment
from metamerlab.rig.observers.parametric import Answer, Parametric, Weibull
from metamerlab.rig.trial.painter import split_columns

__all__ = ["Observer", "Parametric", "Perceive", "Perceiving", "SimulatedResponder", "Weibull"]

Perceive = Callable[[Sequence[Image], np.random.Generator], NDArray[np.floating]]
"""From n frames in linear luminance to the n × n distances that are perceived between them."""
TYPICAL_ANSWER_S = 0.45


@dataclass(frozen=True)
class Perceiving:
    """Answers from the pixels that the display drew, and knows nothing else about the trial.

    Masks do not hinder it, and it guesses at any question but the task's own.
    """

    perceive: Perceive
    description: LogFacts = field(default_factory=dict)
    """For the log's header."""

    def answerer(self, experiment: Experiment, screen: Display, rng: np.random.Generator) -> Answer:
        """How this observer answers in that experiment."""
        protocol, form = experiment.protocol, experiment.protocol.task.form
        table = DisplayTable.from_profile(experiment.profile)
        decide = form.decide
        if decide is None or (protocol.places and is_movable(protocol)):
            raise InputError(
                "A model observer makes forced choices between intervals, of images that lie "
                "where they were made to. For this protocol, simulate a parametric observer."
            )

        def see(scene: Scene, place: str | None) -> Image:
            spot = experiment.layout.spot(place)
            levels = np.flip(screen.capture(scene, spot.box), spot.mirrored)
            return table.decode(levels if protocol.stimuli.color else levels[..., 0])

        def answer(trial: Trial, scenes: Sequence[Scene]) -> list[int]:
            seen = {scene: see(scene, trial.place) for scene in set(scenes)}
            frames = [seen[scene] for scene in scenes]
            if form.split:
                first, second = frames
                frames = [first, first.copy(), first.copy()]
                for frame, half in zip(frames[1:], split_columns(experiment), strict=True):
                    frame[:, half] = second[:, half]
            if form.directed:
                frames.append(next(seen[scene] for scene in seen if "image0" in scene.sprites))
            own = decide(self.perceive(frames, rng))
            questions = experiment.questions
            return [own if q.asked.own else int(rng.integers(len(q.keys))) for q in questions]

        return answer


Observer = Parametric | Weibull | Perceiving


class SimulatedResponder:
    """Goes on at every prompt, and answers after a plausible delay."""

    def __init__(
        self, observer: Observer, experiment: Experiment, display: Display, rng: np.random.Generator
    ) -> None:
        self._answer = observer.answerer(experiment, display, rng)
        self._clock, self._rng = display.now_s, rng
        self._questions = experiment.questions
        self._proceed = experiment.profile.keys.proceed
        self._scene: Scene | None = None
        self._seen: list[Scene] = []
        self._answers: list[int] = []
        self._asked = 0
        self._due_s = math.inf

    def prepare(self, trial: Trial) -> None:
        self._trial = trial
        self._seen = []
        self._asked = 0

    def keys(self, scene: Scene) -> Sequence[KeyPress]:
        if scene.phase == "prompt":
            return [KeyPress(self._proceed, self._clock())]
        if scene is not self._scene:
            self._scene, self._due_s = scene, math.inf
            if scene.phase == "stimulus":
                self._seen.append(scene)
            elif scene.phase == "response":
                limit_s = (self._questions[self._asked].limit_ms or math.inf) / 1000
                typical_s = min(TYPICAL_ANSWER_S, limit_s / 2)
                self._due_s = self._clock() + typical_s * self._rng.lognormal(0, 0.25)
        if self._clock() < self._due_s:
            return ()
        pressed_s, self._due_s = self._due_s, math.inf
        if self._asked == 0:
            self._answers = self._answer(self._trial, self._seen)
        key = self._questions[self._asked].keys[self._answers[self._asked]]
        self._asked += 1
        return [KeyPress(key, pressed_s)]
