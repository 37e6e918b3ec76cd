"""Naming the middle one of three letters, as in Freeman & Simoncelli (2011)."""

import string
from functools import partial
from itertools import product
from pathlib import Path
from typing import ClassVar

from pydantic import Field, JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.stimuli.classic.base import GRAY, Degrees, Peripheral, blank
from metamerlab.stimuli.classic.crowding import letter_place, letter_row
from metamerlab.stimuli.classic.letters import Letters, typeface
from metamerlab.stimuli.makers import Request


class LetterIdentification(Peripheral):
    """Each letter is an image, between flankers that differ from seed to seed.

    Levels are spacings in degrees, from center to center.
    """

    default_levels: ClassVar = (1.1, 1.3, 1.6, 1.9, 2.3, 2.8)
    takes_photographs: ClassVar = False

    eccentricities_deg: tuple[Degrees, ...] = Field(default=(6,), min_length=1, max_length=50)
    """Of the middle letter. Each in each direction is a series."""
    directions_deg: tuple[float, ...] = Field(default=(0,), min_length=1, max_length=36)
    """Counterclockwise from rightward. [0, 180] is both sides, in an image wide enough for them."""
    height_deg: Degrees = 1
    """Of the first letter. The others are of the same type size."""
    letters: Letters = string.ascii_uppercase
    """The alternatives."""
    font: str | None = None
    """A TrueType or OpenType file. By default DejaVu Sans Mono. Freeman & Simoncelli used Courier.
    """

    def design(self, request: Request) -> Design:
        import matplotlib

        usual = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSansMono.ttf")
        face = typeface(self.font or str(usual), request.folder, self.letters)
        letters, like = sorted({*self.letters}), self.letters[0]
        seen = self.through_model(request)
        if len(letters) < 3:
            raise InputError("stimuli.options.letters: list three or more.")
        widest_deg = self.height_deg * max(face.width(letter, like) for letter in letters)
        if request.levels[0] < max(widest_deg, self.height_deg):
            raise InputError(
                f"stimuli.levels: at {request.levels[0]:g}°, these letters would overlap. Raise "
                "the level, or lower height_deg."
            )
        nothing = Picture("blank", partial(blank, request.geometry))

        def pairs(at_deg: float, direction_deg: float, spacing_deg: float) -> list[Pair]:
            places = at_deg - spacing_deg, at_deg, at_deg + spacing_deg
            for place_deg in places:
                letter_place(request.geometry, place_deg, direction_deg, self.height_deg)
            series = f"{at_deg:g}°"
            if len({*self.directions_deg}) > 1:
                series += f" toward {direction_deg:g}°"
            facts: dict[str, JsonValue] = {
                "eccentricity_deg": at_deg,
                "spacing_deg": spacing_deg,
                "font": face.name,
            }
            found = []
            for middle, seed in product(letters, range(request.seeds)):
                name = f"{at_deg}-{direction_deg}-{spacing_deg}-{seed}"
                others = [letter for letter in letters if letter != middle]
                rng = self.rng(request, name, middle)
                inner, outer = rng.choice(others, 2, replace=False).tolist()
                row = dict(zip(places, (inner, middle, outer), strict=True))
                look = self.height_deg, face, direction_deg, like
                draw = partial(letter_row, request.geometry, row, *look)
                test = seen(Picture(f"{inner}{middle}{outer}-{name}", draw, (), facts))
                found.append(Pair(series, middle, spacing_deg, nothing, test))
            return found

        cells = product(
            sorted({*self.eccentricities_deg}), dict.fromkeys(self.directions_deg), request.levels
        )
        listed = [pair for cell in cells for pair in pairs(*cell)]
        return Design("spacing in degrees", "Which letter was in the middle?", listed, GRAY)
