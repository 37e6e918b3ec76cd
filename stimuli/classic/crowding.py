"""A letter between two others, in the periphery."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import ClassVar

from pydantic import Field, JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.stimulus_set import Image
from metamerlab.geometry import Geometry
from metamerlab.stimuli.classic.base import GRAY, Degrees, Peripheral, Share, blank
from metamerlab.stimuli.classic.letters import SLOAN, Letter, Letters, Typeface, typeface
from metamerlab.stimuli.classic.placing import Point, check_fits, length_px, point_at
from metamerlab.stimuli.makers import Request


def letter_row(
    geometry: Geometry,
    letters: Mapping[float, str],
    height_deg: float,
    face: Typeface,
    direction_deg: float = 0,
    like: str = "",
) -> Image:
    """Letters by their eccentricity, on a line from the fixation point.

    Each is `height_deg` high, or with `like`, of the size at which that letter is.
    """
    image = blank(geometry)
    for eccentricity_deg, letter in letters.items():
        at, height_px = letter_place(geometry, eccentricity_deg, direction_deg, height_deg)
        face.draw(image, letter, at, height_px, like)
    return image


def letter_place(
    geometry: Geometry, eccentricity_deg: float, direction_deg: float, height_deg: float
) -> tuple[Point, float]:
    """Where a letter goes, and its height in pixels. It is an error if it leaves the image."""
    at = point_at(geometry, eccentricity_deg, direction_deg)
    height_px = length_px(geometry, at, height_deg)
    check_fits(geometry, at, height_px, f"A letter at {eccentricity_deg:.3g}°")
    return at, height_px


class CrowdedLetters(Peripheral):
    """The target letter against another, between the same two flankers.

    The protocol's levels are spacings over the eccentricity. The pairs' levels are in degrees.

    So each threshold is a critical spacing, and `analyze crowding` fits their slope.
    """

    default_levels: ClassVar = (0.15, 0.2, 0.27, 0.36, 0.5, 0.7)
    takes_photographs: ClassVar = False

    eccentricities_deg: tuple[Degrees, ...] = Field(default=(2, 4, 6), min_length=1, max_length=50)
    """Of the target. Each is a series."""
    direction_deg: float = 0
    """Of the line from fixation on which the letters lie, counterclockwise from rightward."""
    height: Share = 0.12
    """Of the letters, over the target's eccentricity."""
    letters: Letters = SLOAN
    """Those besides the target. By default Sloan's ten."""
    target: Letter = "X"
    """The letter to find."""
    font: str | None = None
    """A TrueType or OpenType file. By default a bold Aileron, which is not Sloan's font."""

    def design(self, request: Request) -> Design:
        face = typeface(self.font, request.folder, self.letters + self.target)
        others = sorted({*self.letters} - {self.target})
        seen = self.through_model(request)
        if len(others) < 3:
            raise InputError("stimuli.options.letters: list three or more besides the target.")
        if request.levels[0] < self.height:
            raise InputError(
                f"stimuli.levels: at {request.levels[0]:g}, letters of height {self.height:g} "
                "would overlap. Raise the level, or lower the height."
            )

        def pair(at_deg: float, level: float, k: int) -> Pair:
            name = f"{at_deg}-{level}-{k}"
            spacing_deg = round(level * at_deg, 9)
            for flanker_deg in (at_deg - spacing_deg, at_deg + spacing_deg):
                letter_place(
                    request.geometry, flanker_deg, self.direction_deg, self.height * at_deg
                )
            inner, foil, outer = self.rng(request, name).choice(others, 3, replace=False).tolist()
            facts: dict[str, JsonValue] = {
                "eccentricity_deg": at_deg,
                "spacing_deg": spacing_deg,
                "font": face.name,
            }

            def picture(middle: str) -> Picture:
                row = {at_deg - spacing_deg: inner, at_deg: middle, at_deg + spacing_deg: outer}
                look = self.height * at_deg, face, self.direction_deg
                draw = partial(letter_row, request.geometry, row, *look)
                return seen(Picture(f"{inner}{middle}{outer}-{name}", draw, (), facts))

            return Pair(f"{at_deg:g}°", "letters", spacing_deg, picture(foil), picture(self.target))

        cells = product(sorted({*self.eccentricities_deg}), request.levels, range(request.seeds))
        question = f"Which image had the letter {self.target} in the middle?"
        return Design("spacing in degrees", question, [pair(*c) for c in cells], GRAY)
