"""The parts of a protocol that describe one trial: its steps, its questions and its places."""

import string
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from metamerlab.formats.protocol.stimuli import Angle
from metamerlab.formats.schema import Record

Duration = Annotated[float, Field(gt=0, le=60_000)]
SizeDeg = Annotated[float, Field(gt=0, lt=80)]
Name = Annotated[str, Field(min_length=1, max_length=60)]

ARROWS = ("left", "right", "up", "down")
NAMED_KEYS = (
    *ARROWS, "space", "return", "comma", "period", "slash", "semicolon", "minus", "equal",
    "lshift", "rshift", "lctrl", "rctrl", "tab", "backspace", *(f"f{k}" for k in range(1, 13)),
)  # fmt: skip
ANSWER_KEYS = (*string.ascii_lowercase, *string.digits, *NAMED_KEYS)


def _answer_key(name: str) -> str:
    if name.lower() not in ANSWER_KEYS:
        raise ValueError(
            f"no key is named {name!r:.40}. Use a letter, a digit, or one of "
            f"{', '.join(NAMED_KEYS)}"
        )
    return name.lower()


def _column_name(name: str) -> str:
    plain = name.isascii() and name.isidentifier() and name.islower() and name[0] != "_"
    if not plain or len(name) > 30:
        raise ValueError(
            f"{name!r:.40} names columns in tables. Use up to 30 of a-z, digits and _, with a "
            "letter first"
        )
    return name


ColumnName = Annotated[str, AfterValidator(_column_name)]


class Step(Record):
    """One thing that is shown for a time. Fixation is enforced through every step.

    A late frame in a stimulus, a mask or the step before a mask voids the attempt.
    """

    show: Literal["stimulus", "blank", "cue", "noise", "metamer"]
    """``"stimulus"`` is the task's next image, and there must be as many as the task has. "blank"
    is the mark alone. "cue" is the condition's cue, which without this step comes first. The last
    two are masks: fresh 1/f noise in the stimulus's aperture, or a metamer of the trial's
    photograph and scaling that the trial does not compare, which takes one more of `stimuli.seeds`.
    Logs and triggers call the phases "stimulus", "gap", "cue" and "mask".
    """
    duration_ms: tuple[Duration, Duration] | None = None
    """A number, or [least, most] for jitter. Every whole number of frames in that range is equally
    likely, drawn from the observer's seed. By default a stimulus takes the condition's
    `stimulus_ms`, and a cue takes `cue.duration_ms`.
    """
    contrast: float = Field(default=0.3, gt=0, le=0.5)
    """Of noise: its standard deviation over the background's luminance, before it is clipped to the
    display's range.
    """

    @field_validator("duration_ms", mode="before")
    @classmethod
    def _number_or_range(cls, given: object) -> object:
        if isinstance(given, list | tuple) and len(given) != 2:
            raise ValueError("give one number, or [least, most] for a jittered duration")
        return given if given is None or isinstance(given, list | tuple) else (given, given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.duration_ms is None and self.show not in ("stimulus", "cue"):
            raise ValueError(f"a {self.show} step needs a duration. Add duration_ms")
        if self.duration_ms and self.duration_ms[0] > self.duration_ms[1]:
            raise ValueError("duration_ms is [least, most]. Put the smaller first")
        return self

    @property
    def phase(self) -> str:
        """What logs and triggers call it."""
        return {"blank": "gap", "noise": "mask", "metamer": "mask"}.get(self.show, self.show)


Steps = Annotated[tuple[Step, ...], Field(max_length=60)]


class Question(Record):
    """One thing that the observer is asked after the steps.

    A trial counts once all are answered. Feedback, the score and staircases go by the task's own.
    """

    name: ColumnName = "task"
    """Names its columns in tables. All but the task's own question need a name and a `text`."""
    asks: Literal["task", "place", "image", "rating", "opinion"] = "task"
    """The task's own question, where or which the stimulus was, or one with no right answer."""
    text: str = Field(default="", max_length=300)
    """Shown with the keys, under the mark, while the answer is awaited."""
    alternatives: tuple[Name, ...] = Field(default=(), max_length=len(ANSWER_KEYS))
    """The points of a rating or the choices of an opinion. For the others, only their wording."""
    keys: tuple[Annotated[str, AfterValidator(_answer_key)], ...] = ()
    """One for each alternative: a letter, a digit, "left", "space", "comma", "f1" and so on. By
    default, alternatives that are letters or arrows answer with their own keys. Up to three others
    take the rig profile's `keys.intervals`, and up to nine take the digits. If an answer is the
    operator's key to pause or to recalibrate, those move to F1 and F2, and the terminal says so.
    """
    limit_ms: Duration | None = None
    """The time allowed for the answer. By default `timing.response_limit_ms`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.asks in ("rating", "opinion") and not self.alternatives:
            raise ValueError(f"a {self.asks} needs its `alternatives`. List two or more")
        if self.asks != "task" and not self.text:
            raise ValueError("the observer would not know what is asked. Add `text`")
        if self.asks != "task" and self.name == "task":
            raise ValueError("its answers need a name in tables. Add `name`")
        if len(set(self.keys)) < len(self.keys):
            raise ValueError("a key is listed twice. Give each alternative its own")
        return self


class Place(Record):
    """Where in the visual field the stimuli of a trial lie.

    With places, the mark is at the screen's center, and all of a trial's stimuli and masks lie at
    one place. Images are never resampled, so on a flat screen one that is moved 10° out subtends 3%
    less across. With the exact projection, a place is refused if any eccentricity would be over 2%
    from the one that the image was made for.
    """

    name: Name
    """What logs and fits call it."""
    center_deg: tuple[Angle, Angle]
    """Rightward and upward from the fixation point to the image's center."""
    radius_deg: SizeDeg | None = None
    """Of a round aperture about that center. By default the whole image shows."""
    edge_deg: float = Field(default=0.5, ge=0, lt=80)
    """Width of the aperture's raised-cosine edge, which lies inside it."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.radius_deg and self.edge_deg >= self.radius_deg:
            raise ValueError("the edge fills the aperture. Make edge_deg less than radius_deg")
        return self
