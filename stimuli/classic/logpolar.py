"""Log-polar gratings, whose local period grows in proportion to eccentricity."""

import math
from functools import cache, partial
from itertools import product
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.stimulus_set import Image
from metamerlab.geometry import Geometry
from metamerlab.stimuli.classic.base import GRAY, at_most_one, blank
from metamerlab.stimuli.makers import Maker, Request

EDGE_PX = 3
"""The width of the ramp outside the masked center."""


def standard_classes() -> tuple[tuple[float, int], ...]:
    """48 (ω_r, ω_a): annuli, pinwheels and both spirals at ten frequencies, and eight mixtures."""
    frequencies = 2 ** np.arange(2.5, 7.1, 0.5)
    polar = [(f, angle) for angle in (0, 90, 45, -45) for f in frequencies]
    polar += [(32, sign * angle) for sign in (1, -1) for angle in (15, 30, 60, 75)]
    return tuple(
        (round(f * math.cos(math.radians(a))), round(f * math.sin(math.radians(a))))
        for f, a in polar
    )


class LogPolarField:
    """One geometry's coordinates, from which any number of gratings are drawn."""

    def __init__(self, geometry: Geometry) -> None:
        eccentricity, clockwise = geometry.polar_grid()
        self._log_r, self._theta = np.log(np.maximum(eccentricity, 1e-12)), -clockwise
        self._r_px: NDArray[np.float32] = np.float32(geometry.pixels_per_degree) * np.asarray(
            eccentricity, np.float32
        )

    def grating(
        self, radial: float, angular: int, phase_deg: float = 0, contrast: float = 1
    ) -> Image:
        """Mid-gray times 1 + contrast · cos(ω_r ln r + ω_a θ + φ).

        r is in degrees, and θ runs counterclockwise from rightward. The center, where the local
        frequency √(ω_r² + ω_a²)/(2πr) is over half a cycle a pixel, is mid-gray.
        """
        phase = radial * self._log_r + angular * self._theta + math.radians(phase_deg)
        outside = ((self._r_px - math.hypot(radial, angular) / math.pi) / EDGE_PX).clip(0, 1)
        if outside.max() < 1:
            raise InputError(
                f"A grating with radial {radial:g} and angular {angular} is aliased all over this "
                "image. Lower the frequencies, or enlarge the image."
            )
        wave = np.cos(phase.astype(np.float32)) * outside
        return np.asarray(GRAY * (1 + contrast * wave), np.float32)


class LogPolar(Maker):
    """Gratings at each contrast against a blank.

    The image is ½ + ½ · c · cos(ω_r ln r + ω_a θ + φ), where the level is c, θ runs
    counterclockwise from rightward, and r is in degrees, or in pixels when there are none. The
    local frequency is √(ω_r² + ω_a²)/(2πr). The center, where that is over half a cycle a pixel, is
    mid-gray.
    """

    default_levels: ClassVar = (1.0,)
    takes_photographs: ClassVar = False

    classes: tuple[tuple[float, Annotated[int, Field(gt=-(10**6), lt=10**6)]], ...] = Field(
        default=standard_classes(), min_length=1, max_length=1000
    )
    """Each is [ω_r, ω_a]. By default 48: annuli, pinwheels and both spirals at ten frequencies, and
    eight mixtures.
    """
    phases_deg: tuple[float, ...] = Field(
        default=tuple(range(0, 360, 45)), min_length=1, max_length=360
    )
    """The phases φ."""

    def design(self, request: Request) -> Design:
        at_most_one(request, "contrast")
        if (0, 0) in self.classes:
            raise InputError("With radial and angular both 0 there is no grating. Raise one.")
        field = cache(partial(LogPolarField, request.geometry))
        reference = Picture("blank", partial(blank, request.geometry))

        def draw(radial: float, angular: int, phase_deg: float, contrast: float) -> Image:
            return field().grating(radial, angular, phase_deg, contrast)

        pairs = []
        for radial, angular in self.classes:
            series = f"radial {radial:g}, angular {angular}"
            for contrast, phase_deg in product(request.levels, self.phases_deg):
                name = f"r{radial:g}-a{angular}-p{phase_deg:g}-{contrast}"
                facts = {"radial": radial, "angular": angular, "phase_deg": phase_deg}
                test = Picture(name, partial(draw, radial, angular, phase_deg, contrast), (), facts)
                pairs.append(Pair(series, "grating", contrast, reference, test))
        return Design("contrast", "Which interval held a pattern?", pairs, GRAY)
