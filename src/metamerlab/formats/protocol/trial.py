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
    """One thing that is shown for a time."""

    show: Literal["stimulus", "blank", "cue", "noise", "metamer"]
    """The last two are masks: 1/f noise, and another metamer of the trial's image and scaling."""
    duration_ms: tuple[Duration, Duration] | None = None
    """A number, or the least and the most. None is the condition's or the cue's own duration."""
    contrast: float = Field(default=0.3, gt=0, le=0.5)
    """Of noise: its standard deviation over the background's luminance."""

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
    """One thing that the observer is asked after the steps."""

    name: ColumnName = "task"
    asks: Literal["task", "place", "image", "rating", "opinion"] = "task"
    """The task's own question, where or which the stimulus was, or one with no right answer."""
    text: str = Field(default="", max_length=300)
    """Shown with the keys, under the mark, while the answer is awaited."""
    alternatives: tuple[Name, ...] = Field(default=(), max_length=len(ANSWER_KEYS))
    """The points of a rating or the choices of an opinion. For the others, only their wording."""
    keys: tuple[Annotated[str, AfterValidator(_answer_key)], ...] = ()
    limit_ms: Duration | None = None
    """`timing.response_limit_ms` if None."""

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
    """Where in the visual field the stimuli of a trial lie."""

    name: Name
    center_deg: tuple[Angle, Angle]
    """(rightward, upward) from the fixation point to the image's center."""
    radius_deg: SizeDeg | None = None
    """Of a round aperture about that center. The whole image shows if None."""
    edge_deg: float = Field(default=0.5, ge=0, lt=80)
    """Width of the aperture's raised-cosine edge, which lies inside it."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.radius_deg and self.edge_deg >= self.radius_deg:
            raise ValueError("the edge fills the aperture. Make edge_deg less than radius_deg")
        return self
