"""The rig profile: the facts about one machine."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from metamerlab.formats.files import replacing
from metamerlab.formats.profile.devices import (
    KeySettings,
    PhotodiodeSettings,
    TrackerSettings,
    TriggerSettings,
)
from metamerlab.formats.protocol.stimuli import short_digest
from metamerlab.formats.schema import Record, read_toml, validate
from metamerlab.geometry import screen_pixels_per_degree

LEVELS = 256
"""Drive levels in each of the display's channels."""
MAX_PIXEL_ASPECT_ERROR = 0.02
OLD_CALIBRATION_DAYS = 90
PRIMARIES_NOTE = "primaries"
"""In a set whose RGB values were solved from a display's spectra, their `digest`."""


def _rising(curve: tuple[float, ...]) -> tuple[float, ...]:
    if curve[0] < 0 or curve[-1] <= curve[0] or any(b < a for a, b in pairwise(curve)):
        raise ValueError(
            "this must start at 0 or more, rise, and never fall. Make it with "
            "`metamerlab calibrate fit`"
        )
    return curve


Luminances = Annotated[
    tuple[float, ...], Field(min_length=LEVELS, max_length=LEVELS), AfterValidator(_rising)
]


class ScreenSettings(Record):
    """The display, and where the observer sits."""

    width_px: int = Field(gt=0, le=2**15)
    """The native resolution. On a Retina screen, give pixels and not points."""
    height_px: int = Field(gt=0, le=2**15)
    """The same for its height."""
    width_cm: float = Field(gt=0)
    """The lit area, without the bezel. Pixels must be square within 2%."""
    height_cm: float = Field(gt=0)
    """The same for its height."""
    distance_cm: float = Field(ge=5)
    """From the eye, which is taken to lie on the perpendicular through the screen's center. A point
    x cm from the center is at atan(x / distance), so degrees are not evenly spaced in pixels.
    """
    refresh_hz: float = Field(gt=0, le=2000)
    """It is checked before each session."""
    number: int = Field(default=0, ge=0)
    """Which of the computer's screens it is, from 0."""
    full_screen: bool = True
    """Whether the window covers that screen."""
    dither: bool = False
    """Whether luminances between two drive levels are shown as a fine mixture of both."""

    @model_validator(mode="after")
    def _square_pixels(self) -> Self:
        square_cm = self.width_cm * self.height_px / self.width_px
        if abs(self.height_cm / square_cm - 1) > MAX_PIXEL_ASPECT_ERROR:
            raise ValueError(
                f"these pixels are not square, so stimuli would be stretched: {self.width_px} × "
                f"{self.height_px} pixels that are {self.width_cm:g} cm wide should be "
                f"{square_cm:.1f} cm high, not {self.height_cm:g}. Measure the lit area again, "
                "and use the display's native resolution"
            )
        return self

    @property
    def pixels_per_degree(self) -> float:
        """At the screen's center."""
        return screen_pixels_per_degree(self.width_px, self.width_cm, self.distance_cm)


class LuminanceTable(Record):
    """The display's fitted luminance at each gray drive level."""

    date: datetime.date
    simulated: bool = False
    source: str = ""
    """The name of the file that the readings came from."""
    verified: datetime.date | None = None
    """When `calibrate verify` last passed."""
    failed: datetime.date | None = None
    """When it failed, if it has not passed since."""
    luminance_cd_m2: Luminances

    def is_old(self, today: datetime.date) -> bool:
        """Whether it is time to verify or measure again."""
        return (today - (self.verified or self.date)).days > OLD_CALIBRATION_DAYS


class ChannelTables(Record):
    """The fitted luminance of each channel driven alone, the display's black included."""

    date: datetime.date
    simulated: bool = False
    source: str = ""
    red_cd_m2: Luminances
    green_cd_m2: Luminances
    blue_cd_m2: Luminances


class PrimarySpectra(Record):
    """The spectral radiance of each channel at full drive, in any one unit."""

    date: datetime.date
    source: str = ""
    wavelength_nm: tuple[float, ...] = Field(min_length=20, max_length=5000)
    red: tuple[float, ...]
    green: tuple[float, ...]
    blue: tuple[float, ...]

    @model_validator(mode="after")
    def _spectra(self) -> Self:
        nm = self.wavelength_nm
        if nm[0] > 400 or nm[-1] < 700 or any(b <= a for a, b in pairwise(nm)):
            raise ValueError("wavelengths must rise, without repeats, and cover 400 to 700 nm")
        if any(len(s) != len(nm) or sum(s) <= 0 for s in (self.red, self.green, self.blue)):
            raise ValueError("red, green and blue each need light, and a value at each wavelength")
        return self

    @property
    def digest(self) -> str:
        """Stands for the measurements, whatever their date and file."""
        return short_digest([self.wavelength_nm, self.red, self.green, self.blue])


@dataclass(frozen=True)
class _Origin:
    """Where a profile was read from. That plays no part in whether two are equal."""

    path: Path | None = field(default=None, compare=False)


class RigProfile(Record):
    """One display with its tracker and keys."""

    format: Literal["metamerlab-rig"] = "metamerlab-rig"
    """Says what kind of file this is."""
    version: Literal[1] = 1
    """Of the file's format."""
    name: str = "rig"
    """What logs call this rig."""
    screen: ScreenSettings
    luminance: LuminanceTable | None = None
    """Written by `calibrate fit`."""
    channels: ChannelTables | None = None
    """Written by `calibrate fit` from color readings. Without them, every channel is taken to
    follow the gray curve.
    """
    spectra: PrimarySpectra | None = None
    """Written by `calibrate spectra`."""
    tracker: TrackerSettings = TrackerSettings()
    keys: KeySettings = KeySettings()
    photodiode: PhotodiodeSettings | None = None
    triggers: TriggerSettings = TriggerSettings()
    _origin: _Origin = PrivateAttr(_Origin())

    @property
    def path(self) -> Path | None:
        """The file that this was read from, if it was."""
        return self._origin.path


def read_profile(path: Path | str) -> RigProfile:
    """Read and validate a rig profile."""
    profile = read_toml(RigProfile, Path(path))
    profile._origin = _Origin(Path(path).absolute())
    return profile


def update_profile(
    path: Path | str, sections: Mapping[str, Mapping[str, Any] | None]
) -> RigProfile:
    """Set keys in a profile's sections, and keep its other keys, its comments and its order.

    None removes a key or a section. The file is replaced only if the result is a valid profile.
    """
    import tomlkit

    path = Path(path)
    read_profile(path)
    document: Any = tomlkit.parse(path.read_text(encoding="utf-8-sig"))

    def spelling(key: str, table: Any) -> str:
        return next((written for written in table if written.lower() == key), key)

    for name, values in sections.items():
        if values is None:
            document.pop(spelling(name, document), None)
            continue
        section = document.setdefault(spelling(name, document), tomlkit.table())
        for key, value in values.items():
            if value is None:
                section.pop(spelling(key, section), None)
                continue
            if isinstance(value, list | tuple):
                rows = [value[k : k + 8] for k in range(0, len(value), 8)]
                lines = "".join(f"    {', '.join(map(repr, row))},\n" for row in rows)
                value = tomlkit.array(f"[\n{lines}]")
            section[spelling(key, section)] = value
    profile = validate(RigProfile, document.unwrap(), path)
    profile._origin = _Origin(path.absolute())
    with replacing(path.resolve()) as temporary:
        temporary.write_text(tomlkit.dumps(document), encoding="utf-8")
    return profile
