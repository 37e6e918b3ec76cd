"""What the session loop asks of a display, a tracker and a responder.

Positions are screen pixels: x rightward and y downward from the center of the top left pixel.
Times are seconds on the display's clock.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from metamerlab.errors import InputError
from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.devices.triggers import Triggers

Levels = NDArray[np.uint8]
Sample = Sequence[float]
"""The columns of `formats.gaze_samples.SAMPLE`."""
LogFacts = dict[str, JsonValue]


class Sprite(NamedTuple):
    """Drive levels to be shown pixel for pixel: gray, RGB, or RGBA with alpha 0 or 255."""

    levels: Levels
    left: int
    top: int


class Scene(NamedTuple):
    """One frame: the background, loaded sprites from bottom to top, and text."""

    phase: str
    sprites: tuple[str, ...] = ()
    text: str = ""


class KeyPress(NamedTuple):
    """One press."""

    name: str
    time_s: float


class Display(Protocol):
    """A screen and its clock."""

    size_px: tuple[int, int]
    """(width, height)."""
    closed: bool
    """Whether someone has closed or destroyed the window. Nothing is shown from then on."""

    def now_s(self) -> float: ...

    def set_clock(self, time_s: float) -> None:
        """Make the present moment `time_s`."""

    def wait(self, seconds: float) -> None: ...

    def pace(self, rate_hz: float) -> None:
        """Space the flips by the clock, on a display that has no vertical sync."""

    def hurried(self) -> AbstractContextManager[bool]:
        """Run ahead of the computer's other work. Yields whether the system allowed that."""

    def gamma_ramp(self) -> NDArray[np.float64] | None:
        """The graphics card's table as (3, n) in 0..1, or None if it cannot be read."""

    def set_background(self, rgb: Levels) -> None: ...

    def load(self, name: str, sprite: Callable[[], Sprite]) -> None:
        """Make a sprite ready to draw. A display that nobody looks at need never compute it."""

    def show(self, scene: Scene) -> float:
        """Draw, flip, and return the time of the flip."""

    def capture(self, scene: Scene, box: tuple[slice, slice]) -> Levels:
        """These rows and columns of the scene as RGB, without showing it."""


class Responder(Protocol):
    """A keyboard, or a simulated observer."""

    def prepare(self, trial: Trial) -> None:
        """Called before each attempt."""

    def keys(self, scene: Scene) -> Sequence[KeyPress]:
        """The presses since the last call. `scene` is on the screen."""


class TrackerError(InputError):
    """The tracker stopped working. The log is sound, and the session can be resumed."""


class Interrupted(TrackerError):
    """The tracker broke off, and the session can go on.

    `command` is what the operator asked for: "pause", "recalibrate" or "quit". If nobody asked,
    `reason` says what happened, and the session pauses.
    """

    def __init__(self, command: str = "pause", reason: str = "") -> None:
        super().__init__(reason)
        self.command = command
        self.reason = reason


class Tracker:
    """An eye tracker. This base is the absence of one, and the others override what they have."""

    def new_recording(self) -> str | None:
        """A fresh name for a file on the tracker's own computer, if it keeps one."""
        return None

    def open_recording(self, name: str, session_id: str) -> LogFacts | None:
        """Start that file. A report is logged, and the operator is told of any `refused` in it."""
        return None

    def fetch_recording(self, name: str, to: Path, session_id: str, attempts: int) -> LogFacts:
        """Copy such a file here. The report has a `problem` unless it was verified."""
        return {"problem": "this tracker keeps no recordings"}

    def calibrate(self) -> LogFacts | None:
        """Let the operator set up, calibrate and validate. It may raise `Interrupted`."""
        return None

    def begin_trial(self, label: str, status: str) -> None:
        """Announce an attempt, and show `status` to the operator."""

    def check_drift(self) -> list[tuple[str, LogFacts]]:
        """Check the calibration at the fixation point. Returns the events to log.

        It may raise `Interrupted`, and is then called again once the operator is done.
        """
        return []

    def start(self) -> None:
        """Start recording."""

    def drain(self) -> Sequence[Sample]:
        """Every sample since the last call, oldest first."""
        return ()

    def mark(self, text: str) -> None:
        """Note the present moment in the tracker's own record."""

    def stop(self) -> None:
        """Stop recording. Raises `TrackerError` if the recording had broken off.

        If that is `Interrupted`, the session pauses and goes on.
        """

    def end_trial(self, variables: Mapping[str, object]) -> None:
        """Describe the attempt in the tracker's own record."""

    def close(self) -> None:
        """Disconnect."""


@dataclass(frozen=True)
class Devices:
    """Everything that a session talks to."""

    display: Display
    tracker: Tracker
    responder: Responder
    triggers: Triggers = field(default_factory=Triggers)
