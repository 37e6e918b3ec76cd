"""Simulated observers who answer from known parameters, whatever the pixels are."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from metamerlab.errors import InputError
from metamerlab.experiment import parameters
from metamerlab.experiment.description import Posed
from metamerlab.experiment.design import curves
from metamerlab.experiment.parameters import ByName
from metamerlab.psychometric import proportion_correct, sensitivity
from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.devices import Display, LogFacts, Scene
from metamerlab.rig.experiment import Experiment
from metamerlab.tasks.detection import USUAL_FALSE_ALARMS, criterion_for, says_yes

Answer = Callable[[Trial, Sequence[Scene]], list[int]]
"""From a trial and the scenes of its stimuli to an answer for each question."""
OfTrial = Callable[[Trial], float]

RATING_FLOOR, RATING_RANGE = 0.2, 0.6
"""The mean rating, as a share of the scale: of nothing seen, and what seeing surely adds."""


@dataclass(frozen=True)
class Parametric:
    """Is right as often as the psychometric function of the scaling says."""

    critical_scaling: ByName
    gain: ByName
    lapse: float = 0.0
    criterion: ByName | None = None
    """Only for yes-no and same-different tasks."""

    def __post_init__(self) -> None:
        scaled = all(0 < value < math.inf for value in parameters.numbers(self.critical_scaling))
        if not (scaled and all(0 <= gain < math.inf for gain in parameters.numbers(self.gain))):
            raise InputError("The critical scaling must be above 0, and the gain 0 or more.")
        if not 0 <= self.lapse <= 1:
            raise InputError(f"The lapse rate must be from 0 to 1, not {self.lapse}.")

    @property
    def description(self) -> LogFacts:
        """For the log's header."""
        return {key: value for key, value in asdict(self).items() if value is not None}

    def answerer(self, experiment: Experiment, _: Display, rng: np.random.Generator) -> Answer:
        """How this observer answers in that experiment."""
        protocol = experiment.protocol
        if protocol.stimuli.paired:
            raise InputError("These stimuli have no scalings. Give --threshold and --slope.")
        form = protocol.task.form
        link = protocol.analysis.link or form.link
        critical = _of_trial("--critical-scaling", self.critical_scaling, experiment)
        gain = _of_trial("--gain", self.gain, experiment)
        criterion = _criterion(self.criterion, experiment)

        def d_prime(trial: Trial) -> float:
            return float(sensitivity(trial.level, critical(trial), gain(trial)))

        def correct(trial: Trial) -> float:
            if not form.has_criterion:
                return float(proportion_correct(d_prime(trial), link, self.lapse))
            yes = float(says_yes(form.kind, d_prime(trial) * trial.answer, criterion(trial)))
            return (1 - self.lapse) * (yes if trial.answer else 1 - yes) + self.lapse / 2

        def seen(trial: Trial) -> float:
            chance = float(proportion_correct(0, link))
            above = float(proportion_correct(d_prime(trial), link, self.lapse)) - chance
            return above / (1 - chance)

        return _answerer(experiment, correct, seen, rng)


@dataclass(frozen=True)
class Weibull:
    """Is right as often as a Weibull function of the level says."""

    threshold: ByName
    """The level midway from chance to always right."""
    slope: ByName
    """The exponent β."""
    lapse: float = 0.0
    criterion: ByName | None = None
    """Only for yes-no and same-different tasks, where its false-alarm rate stands for chance."""

    def __post_init__(self) -> None:
        given = parameters.numbers(self.threshold) + parameters.numbers(self.slope)
        if not all(0 < value < math.inf for value in given):
            raise InputError("The threshold and the slope must be above 0.")
        if not 0 <= self.lapse < 0.5:
            raise InputError(f"The lapse rate must be from 0 to below 0.5, not {self.lapse}.")

    @property
    def description(self) -> LogFacts:
        """For the log's header."""
        return {key: value for key, value in asdict(self).items() if value is not None}

    def answerer(self, experiment: Experiment, _: Display, rng: np.random.Generator) -> Answer:
        """How this observer answers in that experiment."""
        form = experiment.protocol.task.form
        count = len(next(q for q in experiment.questions if q.asked.own).keys)
        threshold = _of_trial("--threshold", self.threshold, experiment)
        slope = _of_trial("--slope", self.slope, experiment)
        criterion = _criterion(self.criterion, experiment)
        at_threshold = -math.log1p(-0.5 / (1 - self.lapse))

        def seen(trial: Trial) -> float:
            exponent = slope(trial) * math.log(trial.level / threshold(trial))
            return -math.expm1(-at_threshold * math.exp(min(exponent, 50))) * (1 - self.lapse)

        def correct(trial: Trial) -> float:
            if not form.has_criterion:
                return seen(trial) + (1 - seen(trial)) / count
            alarms = float(says_yes(form.kind, 0, criterion(trial)))
            return alarms + (1 - alarms) * seen(trial) if trial.answer else 1 - alarms

        return _answerer(experiment, correct, seen, rng)


def _of_trial(option: str, given: ByName, experiment: Experiment) -> OfTrial:
    """A parameter's value in each trial. A catch trial may be of a comparison that no curve has."""
    protocol = experiment.protocol
    names: list[tuple[str, ...]] = []
    for curve in curves(protocol, experiment.selection.outline):
        shared = curve.condition.name, curve.model, curve.comparison
        names += [(*shared, place) for place in protocol.places_of(curve.condition)] or [shared]
    values = parameters.resolve(option, given, names)

    def value(trial: Trial) -> float:
        place = (trial.place,) if trial.place else ()
        own = (trial.condition.name, trial.model, trial.comparison, *place)
        return values[own if own in values else (*own[:2], "synth_vs_synth", *place)]

    return value


def usual_criterion(kind: str) -> float:
    """That of an observer who is given none."""
    return round(float(criterion_for(kind, USUAL_FALSE_ALARMS)), 4)


def _criterion(given: ByName | None, experiment: Experiment) -> OfTrial:
    task = experiment.protocol.task
    if given is None:
        given = usual_criterion(task.form.kind)
    elif not task.form.has_criterion:
        raise InputError(f"The {task.kind} task has no criterion. Remove --criterion.")
    values = parameters.numbers(given)
    if not all(map(math.isfinite, values)):
        raise InputError("The criterion must be a finite number.")
    if task.form.kind == "same-different" and min(values) < 0:
        raise InputError("In a same-different task, the criterion must be 0 or more.")
    return _of_trial("--criterion", given, experiment)


def _answerer(
    experiment: Experiment, correct: OfTrial, seen: OfTrial, rng: np.random.Generator
) -> Answer:
    """`correct` is for the task's own question. `seen` runs from 0 at chance to 1."""
    protocol, questions = experiment.protocol, experiment.questions
    own = next(question for question in questions if question.asked.own)
    has_rating = any(question.asked.kind == "rating" for question in questions)

    def choose(right: int, chance_right: float, count: int) -> int:
        if rng.random() < chance_right:
            return right
        return (right + int(rng.integers(1, count))) % count

    def further(question: Posed, trial: Trial, sure: float) -> int:
        count = len(question.keys)
        if question.asked.kind == "rating":
            return int(rng.binomial(count - 1, RATING_FLOOR + RATING_RANGE * sure))
        right = trial.right_answer(protocol, question.about)
        if right is None:
            return int(rng.integers(count))
        return choose(right, seen(trial) + (1 - seen(trial)) / count, count)

    def answer(trial: Trial, _: Sequence[Scene]) -> list[int]:
        signal = trial.answer == 1 or own.asked.kind == "choice"
        if own.about:
            response = choose(trial.answer, correct(trial), len(own.keys))
            signal = signal and response == trial.answer
        sure = seen(trial) if signal and has_rating else 0
        if not own.about:
            response = further(own, trial, sure)
        return [response if q is own else further(q, trial, sure) for q in questions]

    return answer
