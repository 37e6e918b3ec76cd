"""The only place where degrees and pixels meet.

The screen is flat, and the eye is on the perpendicular through its center. Images are centered on
the screen. ``pixels_per_degree`` always means the value at that center.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metamerlab.errors import InputError

Projection = Literal["exact", "linear"]
WindowShape = Literal["gaussian", "cosine"]

MAX_PIXELS = 2**26
"""The largest image, 8192 × 8192."""
ASPECT = 2.0
"""The published windows' radial length over their width."""
MAX_OVERLAP = 0.75
"""A pixel then lies under 36 cosine windows, and costs that much to pool."""
GAUSSIAN_WIDTH = 2 * math.sqrt(2 * math.log(2))
"""At half maximum, in standard deviations."""


def offset_px(angle_deg: float, pixels_per_degree: float) -> float:
    """Distance from the screen's center of a point seen `angle_deg` away from it."""
    return math.degrees(pixels_per_degree) * math.tan(math.radians(angle_deg))


def offset_deg(distance_px: float, pixels_per_degree: float) -> float:
    """The inverse of `offset_px`."""
    return math.degrees(math.atan(distance_px / math.degrees(pixels_per_degree)))


def extent_px(size_deg: float, pixels_per_degree: float) -> float:
    """Length of a centered line that subtends `size_deg`."""
    return 2 * offset_px(size_deg / 2, pixels_per_degree)


def extent_deg(size_px: float, pixels_per_degree: float) -> float:
    """The inverse of `extent_px`."""
    return 2 * offset_deg(size_px / 2, pixels_per_degree)


def screen_pixels_per_degree(width_px: int, width_cm: float, distance_cm: float) -> float:
    """Pixels per degree at the center of a screen.

    >>> round(screen_pixels_per_degree(1920, 53.0, 57.3), 1)
    36.2
    """
    return math.radians(distance_cm * width_px / width_cm)


def viewing_distance_cm(size_cm: float, size_deg: float) -> float:
    """The distance from which a centered line of `size_cm` subtends `size_deg`."""
    return size_cm / 2 / math.tan(math.radians(size_deg / 2))


def separation_deg(
    x_px: ArrayLike, y_px: ArrayLike, origin_px: tuple[float, float], pixels_per_degree: float
) -> NDArray[np.float64]:
    """Visual angle between points and an origin, all as (x, y) from the screen's center."""
    distance = math.degrees(pixels_per_degree)
    x, y = np.asarray(x_px) / distance, np.asarray(y_px) / distance
    x0, y0 = origin_px[0] / distance, origin_px[1] / distance
    cross = np.sqrt((x - x0) ** 2 + (y - y0) ** 2 + (x * y0 - y * x0) ** 2)
    angle: NDArray[np.float64] = np.degrees(np.arctan2(cross, 1 + x * x0 + y * y0))
    return angle


@dataclass(frozen=True)
class Geometry:
    """How an image lies in the visual field.

    Parameters
    ----------
    height_px, width_px
        The image's size.
    pixels_per_degree
        At the image's center.
    fixation_px
        (row, column) of the point looked at, which may be outside the image. The center if None.
    projection
        ``"linear"`` takes eccentricity as pixels over `pixels_per_degree`, as the published
        studies do. ``"exact"`` takes the true angle on a flat screen.
    """

    height_px: int
    width_px: int
    pixels_per_degree: float
    fixation_px: tuple[float, float] | None = None
    projection: Projection = "linear"

    def __post_init__(self) -> None:
        if not 0 < self.pixels_per_degree < math.inf:
            raise InputError(f"Pixels per degree must be above 0, not {self.pixels_per_degree}.")
        if min(self.shape) < 1 or self.height_px * self.width_px > MAX_PIXELS:
            raise InputError(
                f"An image of {self.width_px} × {self.height_px} pixels is outside the limits "
                f"(1 to {MAX_PIXELS:,} pixels). Change its size."
            )
        if not all(map(math.isfinite, self.fixation)):
            raise InputError(f"The fixation point must be finite, not {self.fixation}.")

    @property
    def shape(self) -> tuple[int, int]:
        """(height, width) in pixels."""
        return self.height_px, self.width_px

    @property
    def center(self) -> tuple[float, float]:
        """(row, column) of the image's center."""
        return (self.height_px - 1) / 2, (self.width_px - 1) / 2

    @property
    def fixation(self) -> tuple[float, float]:
        """(row, column) of the fixation point."""
        return self.center if self.fixation_px is None else self.fixation_px

    def polar(
        self, rows: ArrayLike, columns: ArrayLike
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Eccentricity in degrees, and angle in radians clockwise from rightward (−π to π)."""
        y, x = np.asarray(rows) - self.fixation[0], np.asarray(columns) - self.fixation[1]
        if self.projection == "linear":
            return np.hypot(x, y) / self.pixels_per_degree, np.arctan2(y, x)
        # Turn the eye to the fixation point, and take each pixel's direction in the eye's frame.
        distance = math.degrees(self.pixels_per_degree)
        y0, x0 = self.fixation[0] - self.center[0], self.fixation[1] - self.center[1]
        reach = math.sqrt(x0**2 + y0**2 + distance**2)
        along = (x * x0 + y * y0) / reach
        shrink = along / (reach + distance)
        x, y = x - shrink * x0, y - shrink * y0
        return np.degrees(np.arctan2(np.hypot(x, y), reach + along)), np.arctan2(y, x)

    def pixels(
        self, eccentricity_deg: ArrayLike, angle: ArrayLike
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The inverse of `polar`: rows and columns. NaN where a direction misses the screen."""
        eccentricity = np.asarray(eccentricity_deg, float)
        if self.projection == "linear":
            radius = eccentricity * self.pixels_per_degree
            row, column = self.fixation
            return row + radius * np.sin(angle), column + radius * np.cos(angle)
        distance = math.degrees(self.pixels_per_degree)
        y0, x0 = self.fixation[0] - self.center[0], self.fixation[1] - self.center[1]
        reach = math.sqrt(x0**2 + y0**2 + distance**2)
        # Take the direction in the eye's frame, and turn the eye back to the screen's center.
        sideways, ahead = np.sin(np.radians(eccentricity)), np.cos(np.radians(eccentricity))
        x, y = sideways * np.cos(angle), sideways * np.sin(angle)
        along = (x * x0 + y * y0) / reach
        shift = ahead / reach - along / (reach + distance)
        depth = ahead * distance / reach - along
        scale = distance / np.where(depth > 0, depth, np.nan)
        return self.center[0] + scale * (y + shift * y0), self.center[1] + scale * (x + shift * x0)

    def polar_grid(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """`polar` of every pixel."""
        return self.polar(np.arange(self.height_px)[:, None], np.arange(self.width_px))


def window_width(shape: WindowShape, overlap: float | None = None) -> float:
    """A window's width at half maximum, in spacings. With no `overlap`, it is as published."""
    if overlap is not None:
        return 1 / (1 - overlap)
    return GAUSSIAN_WIDTH if shape == "gaussian" else 1.0


def window_spacing(
    shape: WindowShape, scaling: float, aspect: float = ASPECT, overlap: float | None = None
) -> tuple[float, int]:
    """Distance between rings in ln(eccentricity), and the number of wedges.

    Ring n is centered on ``fovea_deg * exp(n * distance)``.
    """
    width = window_width(shape, overlap)
    ring = 2 * math.asinh(scaling / 2) / width
    # Freeman & Simoncelli count wedges by the scaling, and Broderick et al. by the rings.
    length = ring if shape == "gaussian" else scaling / width
    return ring, round(2 * math.pi * aspect / length)
