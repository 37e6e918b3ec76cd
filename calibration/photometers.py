"""Photometers. Each gives a luminance or raises `NoReading`: an error is never a number."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metamerlab.calibration.screens import PatchDisplay, Patches
from metamerlab.errors import InputError


class NoReading(Exception):
    """The instrument was silent, or answered with an error."""


@dataclass(frozen=True)
class Photometer:
    """An instrument, by the name that `open_photometer` takes."""

    name: str
    read_cd_m2: Callable[[], float]
    """Gives NaN for a patch that the instrument says is too dim to measure."""


def simulated_luminance(levels: ArrayLike) -> NDArray[np.float64]:
    """The cd/m² of the simulated display for (..., 3) levels.

    It is no power law: each channel has its own exponent, a ripple and a shoulder near white.
    """
    power = (np.asarray(levels) / 255) ** np.array([2.3, 2.5, 2.1])
    relative = power + 0.07 * np.sin(math.pi * power) - 0.035 * np.sin(2 * math.pi * power)
    return np.asarray(0.25 + relative @ np.array([32.0, 107.0, 11.0]))


def _simulated(display: PatchDisplay, rng: np.random.Generator) -> float:
    """Read the pixels that were really drawn, in a small spot at the center."""
    frame = display.shown()
    y, x = frame.shape[0] // 2, frame.shape[1] // 2
    true = simulated_luminance(frame[y - 2 : y + 3, x - 2 : x + 3]).mean()
    return max(0.0, float(true * rng.normal(1, 0.002) + rng.normal(0, 0.005)))


def _typed(patches: Patches) -> float:
    """The reading is typed into the window, which may well cover the terminal."""
    marks = {"period": ".", "comma": ".", "decimal": ".", "separator": "."}
    # Without Num Lock, and on X11 with it too, the keypad's digits have these names.
    keypad = ("insert", "end", "down", "page_down", "left", "begin", "right", "home", "up")
    marks |= {f"num_{name}": str(k) for k, name in enumerate((*keypad, "page_up"))}
    marks |= {"num_next": "3", "num_prior": "9", "num_delete": "."}
    caption = patches.caption
    text = ""
    drawn = None
    while True:
        if text != drawn:
            patches.show(f"{caption}\nType the reading in cd/m2, then Enter: {text}_")
            drawn = text
        for key in patches.pressed():
            mark = marks.get(key) or marks.get(key.removeprefix("num_"), key.removeprefix("num_"))
            if mark in ("return", "enter") and text.strip("."):
                return float(text)
            if mark == "backspace":
                text = text[:-1]
            elif len(text) < 12 and (
                mark in set("0123456789") or (mark == "." and "." not in text)
            ):
                text += mark
        time.sleep(0.02)


def _minolta(meter: Any) -> float:
    """The plug-in's getLum() takes a reply that was cut short, or is over range, as a reading."""
    reply = meter.sendMessage("MES")
    if not reply.startswith("OK") or reply.startswith("OK12") or not reply.endswith("\n"):
        raise NoReading(f"it answered {reply.strip()!r}" if reply else "no answer")
    return float(reply.split(",")[:2][-1].split()[-1])


def _photo_research(meter: Any) -> float:
    """Ask for XYZ ourselves: the plug-in's own methods ignore the status or turn it into 0."""
    measure, fetch = ("m0", "d2") if meter.type == "PR650" else ("M0", "D2")
    if not (reply := meter.sendMessage(measure, timeout=60)).strip():
        raise NoReading("no answer")
    # After a failed measurement, the data that the instrument holds are the previous patch's.
    if (status := int(reply.split(",")[0])) == 0:
        reply = meter.sendMessage(fetch, timeout=5)
        status = int(reply.split(",")[0])
    if status in (-8, 10, 18):
        return math.nan
    fields = reply.split(",")
    if status or len(fields) != 5 or int(fields[1]) or not reply.endswith("\n"):
        raise NoReading(f"it answered {reply.strip()!r}")
    return float(fields[3])


def _colorcal(meter: Any) -> float:
    ok, _, luminance, _ = meter.measure()  # Its getLum() ignores the status.
    if not ok or not meter.calibMatrix[1].any():
        raise NoReading("it reported an error")
    return 0.0 if -0.05 < luminance < 0 else float(luminance)  # Noise about its zero point.


def _ask_colorcal(meter: Any, message: str | bytes, timeout: float = 0.1) -> str:
    """In place of the plug-in's sendMessage(), which misses the prompt and waits out 4 timeouts."""
    meter.com.read(meter.com.inWaiting())
    meter.com.timeout = 3 * timeout  # As long as the plug-in waits for a first byte.
    meter.com.write((message.encode() if isinstance(message, str) else message) + b"\n")
    reply = meter.com.read_until(b">")
    if reply.strip() == b">":  # The prompt that followed an earlier command.
        reply = meter.com.read_until(b">")
    if not reply.endswith(b">"):
        raise NoReading(f"it answered {reply.strip()!r}" if reply else "no answer")
    return str(reply.decode().strip("\n\r> "))


INSTRUMENTS: dict[str, tuple[str, str, Callable[[Any], float]]] = {
    "ls100": ("psychopy_minolta", "LS100", _minolta),
    "ls110": ("psychopy_minolta", "LS100", _minolta),
    "cs100a": ("psychopy_minolta", "CS100A", _minolta),
    "pr650": ("psychopy_photoresearch", "PR650", _photo_research),
    "pr655": ("psychopy_photoresearch", "PR655", _photo_research),
    "pr670": ("psychopy_photoresearch", "PR655", _photo_research),
    "colorcal": ("psychopy_crs.colorcal", "ColorCAL", _colorcal),
}
NAMES = ("manual", "simulated", *INSTRUMENTS)


def photometer_name(given: str, port: str | None) -> str:
    """The name in `NAMES` that was meant. An instrument must have its port."""
    name = given.lower().replace("-", "")
    if name not in NAMES:
        raise InputError(f"There is no photometer '{given}'. Use one of {', '.join(NAMES)}.")
    if name in INSTRUMENTS and not port:
        raise InputError(f"Give the {name}'s serial port, as in --port COM3 or /dev/ttyUSB0.")
    return name


@contextmanager
def open_photometer(
    name: str, port: str | None, patches: Patches, rng: np.random.Generator
) -> Iterator[Photometer]:
    """Connect to one of `NAMES`, and release its port afterwards."""
    name = photometer_name(name, port)
    if name == "simulated":
        yield Photometer(name, lambda: _simulated(patches.display, rng))
        return
    if name == "manual":
        yield Photometer(name, lambda: _typed(patches))
        return
    module, driver, read = INSTRUMENTS[name]
    connect = getattr(import_module(module), driver)
    if name == "colorcal":
        connect = type(driver, (connect,), {"sendMessage": _ask_colorcal})
    from psychopy import logging

    logging.console.setLevel(logging.CRITICAL)  # The plug-ins log to standard output.
    try:
        meter = _guarded(lambda: connect(port))
        if not meter.OK:
            if meter.com:
                meter.com.close()
            raise NoReading("no answer")
    except NoReading:
        raise InputError(
            f"No {name} answers on {port}. Check the port's name and the cable, switch the "
            "instrument to remote control, and close other programs that use it."
        ) from None

    def checked() -> float:
        value = float(_guarded(lambda: read(meter)))
        if value < 0 or math.isinf(value):
            raise NoReading("no answer, or an error")
        return value

    try:
        if name == "colorcal" and meter.ok and meter.getNeedsCalibrateZero():
            _zero(meter, patches)
        yield Photometer(name, checked)
    finally:
        if name in ("pr655", "pr670"):
            meter.endRemoteMode()
        meter.com.close()


def _zero(meter: Any, patches: Patches) -> None:
    """Early ColorCAL firmware must measure darkness once after it is plugged in."""
    patches.ask("Cover the ColorCAL")
    try:
        if not _guarded(meter.calibrateZero):
            raise NoReading
    except NoReading:
        raise InputError("The ColorCAL could not set its zero. Cover it, and try again.") from None
    patches.ask("Uncover the ColorCAL and aim it at the patch")


def _guarded(call: Callable[[], Any]) -> Any:
    """On an unexpected answer the plug-ins print, and fail in whatever way their parsing does."""
    try:
        with redirect_stdout(None):
            return call()
    except (ValueError, LookupError, AttributeError, TypeError, OSError) as error:
        raise NoReading(f"no answer, or one that its driver cannot read: {error}") from None
