"""Cone excitations from a display's primaries: color matches and cone-isolating directions."""

import datetime
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space

from metamerlab.calibration.curve import Floats
from metamerlab.calibration.readings import read_spectra
from metamerlab.calibration.standards import colour_science
from metamerlab.errors import InputError
from metamerlab.formats.profile import RigProfile, read_profile, update_profile

FieldSize = Literal[2, 10]
"""The two standard observers, by the size in degrees of the field that they were measured with."""
CONES = ("L", "M", "S")
WAVELENGTH_NM = np.arange(390.0, 781.0)
"""Every spectrum here is sampled at these wavelengths."""


def resample(wavelength_nm: ArrayLike, power: ArrayLike) -> Floats:
    """A spectrum at `WAVELENGTH_NM`, taken to be zero where it was not measured."""
    nm, values = np.asarray(wavelength_nm, float), np.asarray(power, float)
    return np.asarray(np.interp(WAVELENGTH_NM, nm, values, left=0, right=0))


@cache
def cone_fundamentals(field_deg: FieldSize = 2) -> Floats:
    """Stockman and Sharpe's (2000) L, M and S sensitivities to energy, as three rows."""
    data = colour_science().MSDS_CMFS[f"Stockman & Sharpe {field_deg} Degree Cone Fundamentals"]
    return np.array([resample(data.wavelengths, cone) for cone in data.values.T])


def chart_under_daylight() -> dict[str, Floats]:
    """The light from each square of a ColorChecker chart under illuminant D65."""
    daylight = colour_science().SDS_ILLUMINANTS["D65"]
    return {
        name: resample(square.wavelengths, square.values)
        * resample(daylight.wavelengths, daylight.values)
        for name, square in colour_science().SDS_COLOURCHECKERS["ColorChecker N Ohta"].items()
    }


@dataclass(frozen=True)
class ColorDisplay:
    """The light that a display gives for linear RGB in 0..1, as one observer's cones take it."""

    primaries: Floats
    """Each channel's own spectrum at full drive, as three rows."""
    black: Floats
    """The spectrum that is there at zero drive."""
    field_deg: FieldSize = 2

    @classmethod
    def from_profile(cls, profile: RigProfile, field_deg: FieldSize = 2) -> "ColorDisplay":
        """Black is taken to have white's spectrum, at the level of the luminance table's black."""
        if (spectra := profile.spectra) is None:
            raise InputError(
                f"The profile '{profile.name}' has no primary spectra. Add them with "
                "`metamerlab calibrate spectra TABLE --rig FILE`."
            )
        guns = (spectra.red, spectra.green, spectra.blue)
        measured = np.array([resample(spectra.wavelength_nm, gun) for gun in guns])
        curve = profile.luminance.luminance_cd_m2 if profile.luminance else (0, 1)
        # Each measured primary includes black, so their sum is white and two more blacks.
        black = measured.sum(axis=0) * curve[0] / (curve[-1] + 2 * curve[0])
        display = cls(measured - black, black, field_deg)
        if np.linalg.cond(display.rgb_to_lms) > 1e4:
            raise InputError(
                f"The profile '{profile.name}' has three spectra that are not three different "
                "colors. Measure red, green and blue each alone."
            )
        return display

    @property
    def rgb_to_lms(self) -> Floats:
        """Cone excitations (rows) added by each channel (columns) at full drive."""
        return cone_fundamentals(self.field_deg) @ self.primaries.T

    def spectrum(self, rgb: ArrayLike) -> Floats:
        """The light for linear RGB."""
        return np.asarray(np.asarray(rgb) @ self.primaries + self.black)

    def cones(self, rgb: ArrayLike) -> Floats:
        """L, M and S excitations for (..., 3) linear RGB, in the unit of the spectra times nm."""
        black = cone_fundamentals(self.field_deg) @ self.black
        return np.asarray(np.asarray(rgb) @ self.rgb_to_lms.T + black)

    def match(self, light: Floats) -> Floats:
        """The RGB that excites the cones as `light` does. Outside 0..1, it is out of gamut."""
        wanted = cone_fundamentals(self.field_deg) @ (light - self.black)
        return np.asarray(np.linalg.solve(self.rgb_to_lms, wanted), float)

    def isolating_direction(self, cone: str, background: ArrayLike) -> Floats:
        """The change in RGB that gives one cone class a contrast of 1, and the others none."""
        change = self.cones(background) * [name == cone for name in CONES]
        return np.asarray(np.linalg.solve(self.rgb_to_lms, change), float)


def cone_error(light: Floats, other: Floats, field_deg: FieldSize = 2) -> Floats:
    """The L, M and S excitations of `other` relative to those of `light`, minus 1."""
    return cone_fundamentals(field_deg) @ other / (cone_fundamentals(field_deg) @ light) - 1


def null_space_metamer(light: Floats, rng: np.random.Generator, field_deg: FieldSize = 2) -> Floats:
    """Another physically possible spectrum that excites the cones exactly as `light` does.

    It is `light` times 1 plus a smooth ripple that the cones cannot see, as deep as it can be
    without any wavelength going negative.
    """
    phase = np.linspace(0, np.pi, len(WAVELENGTH_NM))
    ripples = np.cos(np.arange(12)[:, None] * phase)
    unseen = null_space((cone_fundamentals(field_deg) * light) @ ripples.T).T @ ripples
    candidates = rng.normal(size=(50, len(unseen))) @ unseen
    changes = light * candidates / np.abs(candidates).max(axis=1, keepdims=True)
    return np.asarray(light + changes[np.linalg.norm(changes, axis=1).argmax()])


def save_spectra(
    table: Path | str, rig: Path | str, date: datetime.date | None = None
) -> ColorDisplay:
    """Put a table of the primaries' spectra in a profile, provided that they span the colors."""
    primaries = read_spectra(table, date or datetime.date.today())
    display = ColorDisplay.from_profile(read_profile(rig).model_copy(update={"spectra": primaries}))
    update_profile(rig, {"spectra": primaries.model_dump()})
    return display
