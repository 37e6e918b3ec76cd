"""The rig profile: the facts about one machine."""

import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from metamerlab.formats.profile_devices import KeySettings, TrackerSettings
from metamerlab.formats.schema import Record, read_toml
from metamerlab.geometry import screen_pixels_per_degree


class ScreenSettings(Record):
    """The display, and where the observer sits."""

    width_px: int = Field(gt=0)
    height_px: int = Field(gt=0)
    width_cm: float = Field(gt=0)
    height_cm: float = Field(gt=0)
    distance_cm: float = Field(gt=0)
    refresh_hz: float = Field(gt=0)
    number: int = Field(default=0, ge=0)
    """Which of the computer's screens it is."""
    full_screen: bool = True

    @property
    def pixels_per_degree(self) -> float:
        """At the screen's center."""
        return screen_pixels_per_degree(self.width_px, self.width_cm, self.distance_cm)


class LuminanceTable(Record):
    """The display's fitted luminance at each drive level."""

    date: datetime.date
    luminance_cd_m2: tuple[float, ...] = Field(min_length=256, max_length=256)
    simulated: bool = False


class RigProfile(Record):
    """One display with its tracker and keys."""

    format: Literal["metamerlab-rig"] = "metamerlab-rig"
    version: Literal[1] = 1
    name: str = "rig"
    screen: ScreenSettings
    luminance: LuminanceTable | None = None
    """None until the display is calibrated."""
    tracker: TrackerSettings = TrackerSettings()
    keys: KeySettings = KeySettings()


def read_profile(path: Path | str) -> RigProfile:
    """Read and validate a rig profile."""
    return read_toml(RigProfile, Path(path))
