"""A trial's steps and questions in full: the task's preset, with what the protocol changes."""

import string
from statistics import mean
from typing import NamedTuple

from metamerlab.errors import InputError
from metamerlab.experiment.places import mirrored_axes
from metamerlab.formats.profile.devices import KeySettings
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.session import Condition, gaps_ms
from metamerlab.formats.protocol.trial import ANSWER_KEYS, ARROWS, Place, Question, Step
from metamerlab.formats.session import Asked


class TimedStep(NamedTuple):
    """A step whose duration is settled, but for its jitter."""

    phase: str
    show: str
    least_ms: float
    most_ms: float
    contrast: float = 0

    @property
    def duration(self) -> str:
        """In words."""
        if self.least_ms == self.most_ms:
            return f"{self.least_ms:g} ms"
        return f"{self.least_ms:g} to {self.most_ms:g} ms"


def steps_of(protocol: Protocol, condition: Condition) -> tuple[TimedStep, ...]:
    """What a condition shows between the fixation hold and the first question."""
    cue = protocol.cue
    listed = list(condition.steps or protocol.task.steps)
    if not listed:
        listed.append(Step(show="stimulus"))
        for gap_ms in gaps_ms(protocol.task, protocol.timing):
            listed += [Step(show="blank", duration_ms=(gap_ms, gap_ms)), Step(show="stimulus")]
    steps = []
    if protocol.cued and not any(step.show == "cue" for step in listed):
        if cue.before_ms:
            steps.append(TimedStep("before_cue", "blank", cue.before_ms, cue.before_ms))
        steps.append(TimedStep("cue", "cue", cue.duration_ms, cue.duration_ms))
        steps.append(TimedStep("cue_gap", "blank", cue.gap_ms, cue.gap_ms))
    for step in listed:
        own_ms = cue.duration_ms if step.show == "cue" else condition.stimulus_ms
        least_ms, most_ms = step.duration_ms or (own_ms, own_ms)
        steps.append(TimedStep(step.phase, step.show, least_ms, most_ms, step.contrast))
    return tuple(steps)


def stimulus_ms(protocol: Protocol, condition: Condition) -> float:
    """How long a condition's stimuli are meant to last. If they differ, it is their mean."""
    shown = [step for step in steps_of(protocol, condition) if step.show == "stimulus"]
    return mean(limit for step in shown for limit in (step.least_ms, step.most_ms))


def phase_names(protocol: Protocol, condition: Condition) -> list[str]:
    """Those of a completed trial, in order, up to its last question."""
    steps = [step.phase for step in steps_of(protocol, condition)]
    return ["fixation", *steps, *["response"] * len(protocol.task.questions)]


class Posed(NamedTuple):
    """A question as one rig puts it."""

    asked: Asked
    about: str
    """What the right answer is: "order", "image" or "place". Empty if there is none."""
    text: str
    labels: tuple[str, ...]
    """The alternatives as the observer reads them."""
    keys: tuple[str, ...]
    limit_ms: float | None


def pose(protocol: Protocol, images: tuple[str, ...], keys: KeySettings) -> tuple[Posed, ...]:
    """The protocol's questions, for a series with these images."""
    posed = []
    for question in protocol.task.questions:
        try:
            posed.append(_pose(protocol, question, images, keys))
        except InputError as error:
            raise InputError(f"task.questions, '{question.name}': {error}") from None
    return tuple(posed)


def _pose(
    protocol: Protocol, question: Question, images: tuple[str, ...], keys: KeySettings
) -> Posed:
    form = protocol.task.form
    own = question.asks == "task"
    kind = form.kind if own else "choice"
    about: str = form.about if own else question.asks
    names = {
        "order": form.alternatives,
        "image": images,
        "place": tuple(place.name for place in protocol.places),
    }.get(about, ())
    if question.asks == "rating":
        kind = "rating"
    if kind == "rating" or question.asks == "opinion":
        names, about = question.alternatives or names, ""
    if len(names) < 2:
        raise InputError("it has fewer than two alternatives. Add some, or remove the question.")
    chosen = question.keys or (keys.sides if own and form.split else _usual_keys(names, keys))
    labels = question.alternatives or names
    for key, listed in (("keys", chosen), ("alternatives", labels)):
        if len(listed) != len(names):
            raise InputError(
                f"it needs {len(names)} `{key}`, for {', '.join(names[: len(ANSWER_KEYS)])}. List "
                "them in that order."
            )
    if keys.quit in chosen:
        raise InputError(f"{keys.quit} is the rig profile's key to quit. Use another in one.")
    chance = 1 / len(names) if about else None
    asked = Asked(name=question.name, own=own, kind=kind, alternatives=names, chance=chance)
    limit_ms = question.limit_ms or protocol.timing.response_limit_ms
    return Posed(asked, about, question.text, labels, chosen, limit_ms)


def _usual_keys(names: tuple[str, ...], keys: KeySettings) -> tuple[str, ...]:
    """Letters and arrows answer for themselves, and anything else is numbered."""
    lowered = tuple(name.lower() for name in names)
    if {*lowered} <= {*string.ascii_lowercase, *ARROWS} and len({*lowered}) == len(names):
        return lowered
    if len(names) <= len(keys.intervals):
        return keys.intervals[: len(names)]
    return lowered if {*lowered} <= {*string.digits} else tuple("123456789")[: len(names)]


def in_words(protocol: Protocol) -> dict[str, str]:
    """Whatever sets a trial apart from its task's preset, for a Methods section.

    It has none of the observer's wording, so an amendment leaves it as it is.
    """
    task, blocks = protocol.task, protocol.blocks
    found = {}
    if task.steps or any(condition.steps for condition in protocol.conditions):
        by_sequence: dict[str, list[str]] = {}
        for condition in protocol.conditions:
            sequence = ", ".join(map(_step_in_words, steps_of(protocol, condition)))
            by_sequence.setdefault(sequence, []).append(condition.name)
        named = [f"{sequence} ({', '.join(names)})" for sequence, names in by_sequence.items()]
        found["sequence"] = "; ".join(named if len(by_sequence) > 1 else by_sequence)
    if task.orders:
        found["orders"] = ", ".join(task.orders)
    if len(task.questions) > 1 or task.questions[0].limit_ms:
        found["questions"] = ", then ".join(map(_question_in_words, task.questions))
    if protocol.places:
        found["places"] = "; ".join(_place_in_words(protocol, place) for place in protocol.places)
    if protocol.cued and protocol.places:
        found["cue"] = f"a {protocol.cue.shape} that marks the place"
    if protocol.cued and protocol.cue.before_ms:
        found["blank before the cue"] = f"{protocol.cue.before_ms:g} ms"
    if protocol.fixation.mark != "bullseye":
        found["mark"] = f"a {protocol.fixation.mark_deg:g}° {protocol.fixation.mark}"
    if blocks.catch_trials:
        found["catch trials"] = f"{blocks.catch_trials} in each session"
    if blocks.by:
        found["blocked by"] = ", ".join(blocks.factors)
    return found


def _place_in_words(protocol: Protocol, place: Place) -> str:
    right, up = place.center_deg
    text = f"{place.name} at ({right:g}°, {up:g}°)"
    if place.radius_deg:
        text += f", radius {place.radius_deg:g}° with a {place.edge_deg:g}° edge"
    if mirrored_axes(protocol, place):
        text += ", mirrored about fixation"
    return text


def _step_in_words(step: TimedStep) -> str:
    masks = {
        "noise": f"a mask of 1/f noise at {step.contrast:.0%} RMS contrast",
        "metamer": "another metamer as a mask",
    }
    return f"{masks.get(step.show, f'a {step.show}')} for {step.duration}"


def _question_in_words(question: Question) -> str:
    what = {
        "task": "the task's own",
        "place": "where the stimulus was",
        "image": "which image it was",
        "rating": f"a {len(question.alternatives)}-point rating of {question.name}",
        "opinion": f"{question.name}, a choice of {len(question.alternatives)} with none right",
    }[question.asks]
    return f"{what} within {question.limit_ms:g} ms" if question.limit_ms else what
