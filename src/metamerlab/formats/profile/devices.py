"""The parts of a rig profile that describe the tracker, keys, photodiode and triggers."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    IPvAnyAddress,
    JsonValue,
    StringConstraints,
    model_validator,
)

from metamerlab.formats.schema import Record

EYELINK_RATES_HZ = (250, 500, 1000, 2000)
# The keypad's digits go by other names when Num Lock is off, and on X11 when it is on too.
_SAME_KEY = {
    "num_insert": "0",
    "num_end": "1",
    "num_down": "2",
    "num_next": "3",
    "num_page_down": "3",
    "num_left": "4",
    "num_begin": "5",
    "num_right": "6",
    "num_home": "7",
    "num_up": "8",
    "num_prior": "9",
    "num_page_up": "9",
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


def _code_name(source: str) -> str:
    place, _, name = source.rpartition(":")
    if not place or not name.isidentifier():
        raise ValueError(f"write this as FILE.py:NAME or PACKAGE.MODULE:NAME, not {source!r:.80}")
    return source


Source = Annotated[str, AfterValidator(_code_name)]
"""A lab's own code. It is imported only under ``--allow-code``."""


class TrackerSettings(Record):
    """The eye tracker. There is no default address."""

    kind: Literal["eyelink", "own", "mouse", "simulated", "none"] = "none"
    """``"own"`` is a lab's plug-in. "mouse" and "simulated" are for pilots."""
    address: IPvAnyAddress | None = None
    """The EyeLink host's IP address. No other address is ever tried."""
    rate_hz: int | None = Field(default=None, ge=10, le=10_000)
    """For an EyeLink 250, 500, 1000 or 2000. By default the host's own setting stands."""
    calibration: Literal["H3", "HV3", "HV5", "HV9", "HV13"] = "HV9"
    """The EyeLink's pattern of calibration targets."""
    calibration_area: float = Field(default=0.6, ge=0.2, le=1)
    """The share of the screen's width and height that the targets span."""
    source: Source | None = None
    """An own tracker's class, as ``FILE.py:NAME`` relative to the profile, or
    ``PACKAGE.MODULE:NAME``.
    """
    name: str = Field(default="an eye tracker", min_length=1, max_length=100)
    """What a methods section calls an own tracker."""
    options: dict[str, JsonValue] = {}
    """Whatever else an own tracker needs. They are stored in each log."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "eyelink" and self.address is None:
            raise ValueError("an EyeLink needs `address`. Add the host PC's IP address")
        if self.kind == "eyelink" and self.rate_hz not in (None, *EYELINK_RATES_HZ):
            raise ValueError(
                f"an EyeLink has no rate_hz of {self.rate_hz}. Use 250, 500, 1000 or 2000"
            )
        if self.kind == "own" and self.source is None:
            raise ValueError('an own tracker needs its code. Add source = "FILE.py:NAME"')
        return self

    @property
    def is_real(self) -> bool:
        """Whether its samples come from an eye."""
        return self.kind in ("eyelink", "own")


class KeySettings(Record):
    """The keys that observer and operator press, by PsychoPy's names, such as "return" or "comma".

    "num_1" and "1" are one key, with or without Num Lock, and so are "enter" and "return". A name
    that no key has is refused before the session begins.
    """

    intervals: tuple[Key, Key, Key] = ("1", "2", "3")
    """The answers first, second and third. ABX uses two of them."""
    sides: tuple[Key, Key] = ("left", "right")
    """The answers on a split screen."""
    proceed: Key = "space"
    """Leaves the instructions, a break or a pause."""
    pause: Key = "p"
    """Pauses the session, from any screen."""
    recalibrate: Key = "c"
    """Opens the tracker's set-up."""
    quit: Key = "escape"
    """Saves and stops, as do Ctrl+C and closing the window. The session can be resumed."""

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
    """Where the patch lies."""
    size_px: int = Field(default=40, ge=1, le=500)
    """The length of its side."""


class TriggerSettings(Record):
    """Where a protocol's trigger codes go, and how a scanner announces a volume."""

    kind: Literal["serial", "parallel", "none"] = "none"
    """The kind of port."""
    port: str | None = Field(default=None, min_length=1, max_length=200)
    """Such as "COM3" or "/dev/ttyUSB0". A parallel port is "0x0378" on Windows, with the InpOutx64
    driver, and "/dev/parport0" on Linux.
    """
    baud: int = Field(default=115_200, ge=300, le=12_000_000)
    """For a serial port."""
    pulse_ms: float = Field(default=5, ge=0, le=50)
    """A 0 follows at the first flip that is this long after a code, unless that flip has a code of
    its own. With 0, none is sent.
    """
    hook: Source | None = None
    """A function, as ``FILE.py:NAME``, that is given each `rig.devices.triggers.Trigger`."""
    scanner_key: Key = "5"
    """The key that the scanner sends."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind != "none" and self.port is None:
            raise ValueError(f"{self.kind} triggers need `port`. Add its name or address")
        if self.kind == "none" and self.port is not None:
            raise ValueError('`port` is given without its kind. Add kind = "serial" or "parallel"')
        return self
