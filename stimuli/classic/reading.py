"""Running text, with one underlined word to read."""

import math
import re
import unicodedata
from functools import partial
from itertools import product
from typing import Annotated, ClassVar

from pydantic import Field

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.stimulus_set import Image
from metamerlab.geometry import Geometry
from metamerlab.stimuli.classic.base import GRAY, Peripheral, blank
from metamerlab.stimuli.classic.letters import Typeface, typeface
from metamerlab.stimuli.classic.placing import check_fits, length_px, point_at
from metamerlab.stimuli.makers import Request

TEXT = (
    "the river runs past the mill and under a stone bridge where children watch small boats "
    "drift down to the town while light falls on the water and birds sing in the tall grass"
)
X_HEIGHT = 0.7
LINE = 2.0
"""In letter spacings."""


def page(
    geometry: Geometry,
    text: str,
    word: tuple[int, int],
    eccentricity_deg: float,
    spacing_deg: float,
    face: Typeface,
    *,
    swap: int | None = None,
) -> Image:
    """`text`, evenly spaced and repeated to fill the image.

    The characters from ``word[0]`` to before ``word[1]`` are underlined, and centered at this
    eccentricity to the right of fixation. There alone, character `swap` and the next change places.
    """
    image = blank(geometry)
    row, column, pitch = _place(geometry, word, eccentricity_deg, spacing_deg)
    half, middle = (word[1] - word[0]) * pitch / 2, (word[0] + word[1] - 1) / 2
    first, last = (middle + (x - column) / pitch for x in (0, geometry.width_px))
    above, below = ((y - row) / (LINE * pitch) for y in (0, geometry.height_px))
    places = range(math.floor(first), math.ceil(last) + 1)
    moved = {} if swap is None else {swap: swap + 1, swap + 1: swap}
    for line, k in product(range(math.floor(above), math.ceil(below) + 1), places):
        letter = text[(k + line * len(places) if line else moved.get(k, k)) % len(text)]
        if letter != " ":
            at = row + line * LINE * pitch, column + (k - middle) * pitch
            face.draw(image, letter, at, X_HEIGHT * pitch, like="x")
    top = round(row + 0.75 * pitch)
    image[top : top + math.ceil(pitch / 10), round(column - half) : round(column + half)] = 0
    return image


def _place(
    geometry: Geometry, word: tuple[int, int], eccentricity_deg: float, spacing_deg: float
) -> tuple[float, float, float]:
    """The word's row and column, and the pixels from letter to letter."""
    row, column = point_at(geometry, eccentricity_deg)
    pitch = length_px(geometry, (row, column), spacing_deg, upright=False)
    reach = (word[1] - word[0] - 2) * pitch / 2
    for end in (column - reach, column + reach):
        check_fits(geometry, (row, end), 2 * pitch, f"The word at {eccentricity_deg:g}°")
    return row, column, pitch


class WordReading(Peripheral):
    """A word against the same word with two of its inner letters exchanged.

    Evenly spaced text fills the image, and one word of four to six letters is underlined. The level
    is the letter spacing in degrees, and the x-height is 0.7 of it.
    """

    default_levels: ClassVar = (0.22, 0.3, 0.42, 0.6, 0.85, 1.2)
    takes_photographs: ClassVar = False

    eccentricities_deg: tuple[Annotated[float, Field(gt=-80, lt=80)], ...] = Field(
        default=(2, 4, 6), min_length=1, max_length=50
    )
    """Of that word, to the right of fixation. Each is a series."""
    text: str = Field(default=TEXT, max_length=100_000)
    """Check that exchanging two inner letters makes no other word of it."""
    font: str | None = None
    """A TrueType or OpenType file. By default a bold Aileron."""

    def design(self, request: Request) -> Design:
        text = " ".join(unicodedata.normalize("NFC", self.text).split()) + " "
        face = typeface(self.font, request.folder, text)
        seen = self.through_model(request)
        swaps = [
            (word.span(), k)
            for word in re.finditer(r"\b[^\W\d_]{4,6}\b", text)
            for k in range(word.start() + 1, word.end() - 2)
            if text[k] != text[k + 1]
        ]
        if not swaps:
            raise InputError("The text needs a word of four to six letters. Add one.")

        def pair(at_deg: float, level: float, k: int) -> Pair:
            name = f"{at_deg}-{level}-{k}"
            word, swap = swaps[self.rng(request, name).integers(len(swaps))]
            _place(request.geometry, word, at_deg, level)
            draw = partial(page, request.geometry, text, word, at_deg, level, face)
            facts = {"word": text[slice(*word)], "font": face.name}
            reference = Picture(f"misspelled-{name}", partial(draw, swap=swap), (), facts)
            test = Picture(f"word-{name}", draw, (), facts)
            return Pair(f"{at_deg:g}°", "text", level, seen(reference), seen(test))

        cells = product(sorted({*self.eccentricities_deg}), request.levels, range(request.seeds))
        question = "In which image was the underlined word spelled correctly?"
        return Design("letter spacing in degrees", question, [pair(*c) for c in cells], GRAY)
