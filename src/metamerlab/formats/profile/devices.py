"""The parts of a rig profile that describe the tracker, the keys and the photodiode."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, IPvAnyAddress, StringConstraints, model_validator

from metamerlab.formats.schema import Record

# The keypad's digits go by other names when Num Lock is off.
_SAME_KEY = {
    "num_end": "1",
    "num_down": "2",
    "num_next": "3",
    "num_page_down": "3",
    "num_enter": "return",
    "enter": "return",
}


def key_name(name: str) -> str:
    """One name for a key and its twin on the keypad, in a profile and in a press alike.

    >>> key_name("NUM_1"), key_name("num_end"), key_name("Enter")
    ('1', '1', 'return')
    """
    name = name.lower()
    return _SAME_KEY.get(name, name.removeprefix("num_"))


Key = Annotated[str, StringConstraints(pattern=r"^\w{1,20}$"), AfterValidator(key_name)]


class TrackerSettings(Record):
    """The eye tracker. There is no default address."""

    kind: Literal["eyelink", "mouse", "simulated", "none"] = "none"
    address: IPvAnyAddress | None = None
    rate_hz: Literal[250, 500, 1000, 2000] | None = None
    """The host's own setting stands if None."""
    calibration: Literal["H3", "HV3", "HV5", "HV9", "HV13"] = "HV9"
    calibration_area: float = Field(default=0.6, ge=0.2, le=1)
    """The share of the screen's width and height that the targets span."""

    @model_validator(mode="after")
    def _addressed(self) -> Self:
        if self.kind == "eyelink" and self.address is None:
            raise ValueError("an EyeLink needs `address`. Add the host PC's IP address")
        return self

    @property
    def is_real(self) -> bool:
        """Whether its samples come from an eye."""
        return self.kind in ("eyelink", "own")


class KeySettings(Record):
    """The keys that observer and operator press, by PsychoPy's names."""

    intervals: tuple[Key, Key, Key] = ("1", "2", "3")
    """First, second and third. ABX uses two of them."""
    sides: tuple[Key, Key] = ("left", "right")
    proceed: Key = "space"
    pause: Key = "p"
    recalibrate: Key = "c"
    quit: Key = "escape"

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        operator = (self.proceed, self.pause, self.recalibrate, self.quit)
        for answers in (self.intervals, self.sides):
            if len({*answers, *operator}) < len(answers) + len(operator):
                raise ValueError("one key has two jobs. Give each its own key")
        return self


class PhotodiodeSettings(Record):
    """A corner patch that is white on stimulus frames and black on all others."""

    corner: Literal["top-left", "top-right", "bottom-left", "bottom-right"] = "bottom-right"
    size_px: int = Field(default=40, ge=1, le=500)
