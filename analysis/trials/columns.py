"""The columns of an attempt, which `trials` and both exports share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from metamerlab.experiment.synthesis import unrecorded_kind
from metamerlab.formats.session import Asked, Attempt, Header
from metamerlab.formats.tables import column_key

Getter = Callable[[Attempt], Any]


class Column(NamedTuple):
    """One fact about each attempt. It is None where the attempt lacks it."""

    kind: type
    """`int` and `bool` are never None, so a count that may be is a `float`."""
    meaning: str
    get: Getter


_OWN: dict[str, tuple[type, str]] = {
    "trial": (int, "The trial's number in its session, kept when an aborted trial comes back."),
    "attempt": (int, "Which showing of the trial this is, from 1."),
    "block": (int, "From 1. Practice is block 0."),
    "practice": (bool, "Whether this was practice."),
    "condition": (str, "The condition's name in the protocol."),
    "stimulus_ms": (float, "The stimuli's intended duration, in ms. Their mean, if they differ."),
    "cue": (str, "The kind of attention cue."),
    "cue_direction_deg": (float, "Where it pointed, in degrees counterclockwise from rightward."),
    "model": (str, "The pooling model's name in the protocol, or the series of other stimuli."),
    "comparison": (str, "Metamer with original, metamer with metamer, or test with reference."),
    "image": (str, "The photograph."),
    "scaling": (float, "The model's pooling window size over eccentricity."),
    "level": (float, "For stimuli other than metamers, the test image's level."),
    "answer": (int, "The right alternative, from 0."),
    "outcome": (str, "'completed', or why the attempt was aborted."),
    "response": (float, "The alternative chosen, from 0."),
    "correct": (float, "1 for a right response and 0 for a wrong one."),
    "response_time_ms": (float, "From when the question was put, in ms."),
    "early_presses": (int, "Answer keys pressed before that."),
    "dropped_frames": (int, "Late flips from the first stimulus's onset to the last one's end."),
    "start_s": (float, "The attempt's first flip, in seconds since the session began."),
}
_OF_GAZE = {
    "gaze_samples": ("samples", "Gaze samples while fixation was enforced."),
    "lost_samples": ("lost_samples", "Those of them with no signal."),
    "max_deviation_deg": (
        "max_deviation_deg",
        "Gaze's largest distance from fixation, in degrees.",
    ),
    "mean_deviation_deg": ("mean_deviation_deg", "The mean of that distance, in degrees."),
}
_DERIVED = {
    "lost_share": "lost_samples over gaze_samples.",
    "timing_error_ms": "The largest difference between a measured duration and the intended one.",
}
_TAKEN = (
    "observer", "session", "session_id", "protocol", "task", "procedure", "simulated", "pilot",
    "n_correct", "n_trials", "recipe", "synthesis", "level_name", "chance", "catch", "place",
    "cue_place", "masks", "planned_ms", "factors", "rating", "question", "onset", "duration",
    *_OWN, *_OF_GAZE, *_DERIVED,
)  # fmt: skip
ENDINGS = ("kind", "answer", "response", "correct", "rating", "chance", "time_ms")
"""Of the columns of a further question."""


def free_name(name: str) -> str:
    """The name of a protocol's factor or question, changed if a column of ours would clash."""
    wanted = {column_key(f"{name}_{ending}") for ending in ("", *ENDINGS)}
    return f"own_{name}" if wanted & set(map(column_key, _TAKEN)) else name


def first_hashes(headers: Iterable[Header]) -> dict[str, str]:
    """For each `stimulus_hash`, the one that it had before any damaged images were made anew."""
    headers = list(headers)
    earlier = {header.stimulus_hash: header.stands_for for header in headers if header.stands_for}
    found = {}
    for header in headers:
        chain = [header.stimulus_hash]
        while chain[-1] in earlier and earlier[chain[-1]] not in chain:
            chain.append(earlier[chain[-1]])
        found[header.stimulus_hash] = chain[-1]
    return found


def synthesis_kinds(header: Header) -> dict[str, str]:
    """Which synthesis made the metamers of each of a session's models."""
    return {
        model.name: header.synthesis.get(model.name) or unrecorded_kind(model)
        for model in header.protocol.stimuli.models
    }


def columns_of(header: Header, hashes: Mapping[str, str]) -> dict[str, Column]:
    """The columns of a session's attempts. `hashes` is from `first_hashes`."""
    found = {name: Column(*about, attrgetter(name)) for name, about in _OWN.items()}
    found["correct"] = found["correct"]._replace(get=lambda a: _as_int(a.correct))
    for name, (field, meaning) in _OF_GAZE.items():
        found[name] = Column(float, meaning, _of_gaze(field))
    numbers = range(1, max(3, len(header.protocol.task.form.orders[0])) + 1)
    for n in numbers:
        found[f"stimulus_{n}"] = Column(str, f"The id of stimulus {n}.", _nth("stimuli", n))
    for n in numbers:
        meaning = f"The measured duration of stimulus {n}, in ms."
        found[f"shown_{n}_ms"] = Column(float, meaning, _nth("shown_ms", n))
    found |= {name: Column(float, text, attrgetter(name)) for name, text in _DERIVED.items()}
    recipe, kinds = _recipe_of(header, hashes), synthesis_kinds(header)
    found["recipe"] = Column(str, "Equal for stimuli with one recipe.", lambda a: recipe[a.model])
    found["level_name"] = Column(str, "What the level measures.", lambda _: header.level)
    found["synthesis"] = Column(str, "The kind of synthesis.", lambda a: kinds.get(a.model))
    return found | design_columns(header)


def design_columns(header: Header) -> dict[str, Column]:
    """The columns that only some designs have."""
    protocol, own = header.protocol, header.own_question
    found = {}
    if protocol.task.orders or protocol.task.form.about == "image":
        found["chance"] = Column(
            float, "The proportion correct of a guesser.", lambda _: own.chance
        )
    if own.kind == "rating":
        found["rating"] = Column(float, "From 1.", lambda a: _from_one(a.response))
    if protocol.blocks.catch_trials:
        found["catch"] = Column(bool, "Whether this was a catch trial.", attrgetter("catch"))
    if protocol.places:
        found["place"] = Column(str, "Where the stimuli were.", attrgetter("place"))
        found["cue_place"] = Column(str, "The place that was cued.", attrgetter("cue_place"))
    if protocol.task.steps or any(condition.steps for condition in protocol.conditions):
        found["masks"] = Column(str, "Each mask's id, or 'noise'.", lambda a: "; ".join(a.masks))
        found["planned_ms"] = Column(str, "Each step and its intended duration.", _steps)
    factors = {free_name(name): name for c in protocol.conditions for name in c.factors}
    for column, name in factors.items():
        found[column] = Column(str, "A label of the condition.", _factor(name))
    if factors:
        names = " ".join(factors)
        found["factors"] = Column(str, "The columns that label the condition.", lambda _: names)
    for question in header.asked:
        if not question.own:
            found |= _of_question(question)
    return found


def _of_question(question: Asked) -> dict[str, Column]:
    def reply(field: str) -> Getter:
        def get(attempt: Attempt) -> Any:
            own = (getattr(r, field) for r in attempt.replies if r.question == question.name)
            return next(own, None)

        return get

    response, correct = reply("response"), reply("correct")
    found = {
        "kind": Column(str, "The kind of question.", lambda _: question.kind),
        "response": Column(float, "The alternative chosen, from 0.", response),
        "time_ms": Column(float, "From when it was put, in ms.", reply("response_time_ms")),
    }
    if question.kind == "rating":
        found["rating"] = Column(float, "From 1.", lambda a: _from_one(response(a)))
    if question.chance:
        found["answer"] = Column(float, "The right alternative, from 0.", reply("answer"))
        found["correct"] = Column(float, "1 if right, else 0.", lambda a: _as_int(correct(a)))
        found["chance"] = Column(float, "A guesser's share correct.", lambda _: question.chance)
    return {f"{free_name(question.name)}_{ending}": column for ending, column in found.items()}


def _recipe_of(header: Header, hashes: Mapping[str, str]) -> Mapping[str, str]:
    """For each model or series of this session, a digest that is equal for stimuli made alike."""
    stimuli = header.protocol.stimuli
    recipes = {model.name: stimuli.recipe(model) for model in stimuli.models}
    # Whatever its levels and photographs, a maker's series is one while its options are.
    alike = stimuli.model_copy(update={"levels": (), "photographs": (), "seeds": 1}).maker_recipe()
    return defaultdict(lambda: alike or hashes[header.stimulus_hash][:16], recipes)


def _of_gaze(field: str) -> Getter:
    return lambda attempt: attempt.gaze and getattr(attempt.gaze, field)


def _nth(field: str, n: int) -> Getter:
    def get(attempt: Attempt) -> Any:
        values = getattr(attempt, field)
        return values[n - 1] if n <= len(values) else None

    return get


def _factor(name: str) -> Getter:
    return lambda attempt: attempt.factors.get(name)


def _steps(attempt: Attempt) -> str:
    return "; ".join(f"{phase} {ms:g}" for phase, ms in attempt.planned_ms)


def _as_int(right: bool | None) -> int | None:
    return None if right is None else int(right)


def _from_one(response: int | None) -> int | None:
    return None if response is None else response + 1
