"""Chromaticity, and the light that a display gives. Models of color work in CIE 1976 u′v′."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from metamerlab.calibration.standards import colour_science
from metamerlab.formats.profile import RigProfile
from metamerlab.stimuli.discrimination.base import Floats

ColorSpace = Literal["xy", "uv", "xyz", "rgb"]
SRGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)
"""For linear values (IEC 61966-2-1)."""
D65_XY = (0.3127, 0.3290)
_XYZ_TO_UV = np.array([[4.0, 0, 0], [0, 9, 0], [1, 15, 3]])
_TO_UV: dict[ColorSpace, Floats] = {
    "uv": np.eye(3),
    "xy": _XYZ_TO_UV @ [[1, 0, 0], [0, 1, 0], [-1, -1, 1]],
    "xyz": _XYZ_TO_UV,
    "rgb": _XYZ_TO_UV @ SRGB_TO_XYZ,
}


def to_uv(colors: ArrayLike, space: ColorSpace) -> Floats:
    """The chromaticity of colors that lie along the last axis. RGB is linear sRGB."""
    return _project(colors, _TO_UV[space])


def to_xy(uv: ArrayLike) -> Floats:
    """CIE 1931 xy."""
    return _project(uv, np.linalg.inv(_TO_UV["xy"]))


def uv_by_xy(xy: Floats) -> Floats:
    """The Jacobian of u′v′ at each row of `xy`."""
    matrix = _TO_UV["xy"]
    below = xy @ matrix[2, :2] + matrix[2, 2]
    above = matrix[:2, :2] - to_uv(xy, "xy")[:, :, None] * matrix[2, :2]
    return np.asarray(above / below[:, None, None])


def _project(colors: ArrayLike, matrix: ArrayLike) -> Floats:
    values = np.asarray(colors, float)
    if values.shape[-1] == 2:
        values = np.concatenate([values, np.ones_like(values[..., :1])], axis=-1)
    mixed = values @ np.transpose(matrix)
    return np.asarray(mixed[..., :2] / mixed[..., 2:])


def matching_functions() -> tuple[Floats, Floats]:
    """The CIE 1931 2° observer: wavelengths in nm, and X, Y and Z as columns."""
    observer = colour_science().MSDS_CMFS["CIE 1931 2 Degree Standard Observer"]
    return observer.wavelengths, observer.values


@dataclass(frozen=True)
class Primaries:
    """Between a display's linear RGB and XYZ, where white has a luminance of 1."""

    matrix: Floats
    black: Floats

    @classmethod
    def of(cls, profile: RigProfile | None) -> Self:
        """From a profile's spectra, and those of sRGB if it has none."""
        if not (profile and profile.spectra):
            return cls(SRGB_TO_XYZ, np.zeros(3))
        from metamerlab.calibration.color import ColorDisplay, resample

        display = ColorDisplay.from_profile(profile)
        nm, functions = matching_functions()
        observer = np.array([resample(nm, function) for function in functions.T])
        observer /= observer[1] @ display.spectrum(np.ones(3))
        return cls(observer @ display.primaries.T, observer @ display.black)

    def xyz(self, rgb: ArrayLike) -> Floats:
        """The display's black is included."""
        return np.asarray(np.asarray(rgb) @ self.matrix.T + self.black)

    def rgb(self, uv: ArrayLike, luminance: float) -> Floats:
        """Outside 0..1, the color is out of gamut."""
        u, v = np.moveaxis(np.asarray(uv), -1, 0)
        xyz = np.stack([9 * u, 4 * v, 12 - 3 * u - 20 * v], axis=-1) / (4 * v)[..., None]
        return np.asarray((luminance * xyz - self.black) @ np.linalg.inv(self.matrix).T)
