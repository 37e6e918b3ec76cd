"""Putting a thing of so many degrees at a place in the visual field."""

import math

import numpy as np

from metamerlab.errors import InputError
from metamerlab.geometry import Geometry, separation_deg

Point = tuple[float, float]
"""(row, column)."""


def point_at(geometry: Geometry, eccentricity_deg: float, direction_deg: float = 0) -> Point:
    """The point at this eccentricity, in a direction on the screen counterclockwise from right.

    A negative eccentricity lies the other way.
    """
    direction = math.radians(direction_deg + 180 * (eccentricity_deg < 0))
    (row, column), down, right = geometry.fixation, -math.sin(direction), math.cos(direction)
    # With an off-center fixation point, no scale is further than this from the center's.
    radii = np.geomspace(0.5, 50, 1000) * abs(eccentricity_deg) * geometry.pixels_per_degree
    along = geometry.polar(row + radii * down, column + radii * right)[0]
    radius = float(np.interp(abs(eccentricity_deg), along, radii))
    return row + radius * down, column + radius * right


def length_px(geometry: Geometry, at: Point, size_deg: float, *, upright: bool = True) -> float:
    """The length of an upright or level line about this point that subtends `size_deg`."""
    ppd = geometry.pixels_per_degree
    length = size_deg * ppd
    y, x = at[0] - geometry.center[0], at[1] - geometry.center[1]
    for _ in range(4 if geometry.projection == "exact" else 0):
        dx, dy = (0, length / 2) if upright else (length / 2, 0)
        length *= size_deg / float(separation_deg(x + dx, y + dy, (x - dx, y - dy), ppd))
    return length


def fits(geometry: Geometry, at: Point, size_px: float) -> bool:
    """Whether a square about this point lies inside the image."""
    return all(
        size_px / 2 <= place + 0.5 <= side - size_px / 2
        for place, side in zip(at, geometry.shape, strict=True)
    )


def check_fits(geometry: Geometry, at: Point, size_px: float, what: str) -> None:
    """Refuse to crop what the observer is asked about."""
    if not fits(geometry, at, size_px):
        raise InputError(
            f"{what} would leave the image. Enlarge the image, move the fixation point, or lower "
            "the eccentricity or the highest level."
        )
