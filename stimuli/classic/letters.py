"""Dark letters on mid-gray, sized and placed to a fraction of a pixel."""

import hashlib
import io
import math
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont
from pydantic import Field

from metamerlab.errors import InputError
from metamerlab.formats.stimulus_set import Image
from metamerlab.stimuli.classic.placing import Point

SLOAN = "CDHKNORSVZ"
MIN_HEIGHT_PX = 5
"""Fewer cannot hold a letter's three strokes and two gaps."""
Letter = Annotated[str, Field(pattern=r"^\S$")]
Letters = Annotated[str, Field(pattern=r"^\S{2,200}$")]
_EM_PX = 192


class Typeface:
    """A TrueType or OpenType file, or for None Pillow's own Aileron, made bold."""

    def __init__(self, path: Path | None = None) -> None:
        self.name = "Aileron"
        self._stroke_px = 0 if path else 5
        self._font = ImageFont.load_default(_EM_PX)
        if path:
            try:
                content = path.read_bytes()
                self._font = ImageFont.truetype(io.BytesIO(content), _EM_PX)
            except OSError:
                raise InputError(f"{path}: cannot be read as a font. Check the path.") from None
            self.name = f"{path.name} (SHA-256 {hashlib.sha256(content).hexdigest()[:16]})"
        self._glyph = lru_cache(400)(self._render)
        self._ink = cache(lambda letter: self._glyph(letter).getbbox() or (0, 0, 1, 1))

    def _render(self, letter: str) -> Pillow.Image:
        """The letter's ink, with the middle of its baseline at the center."""
        glyph = Pillow.new("L", (4 * _EM_PX, 4 * _EM_PX))
        center = (2 * _EM_PX, 2 * _EM_PX)
        pen = ImageDraw.Draw(glyph)
        pen.text(center, letter, 255, self._font, "ms", stroke_width=self._stroke_px)
        return glyph

    def check(self, text: str) -> None:
        """Refuse characters that would come out as the font's placeholder."""
        placeholder = self._glyph("\uffff")
        for letter in sorted(set(text) - {" "}):
            if self._glyph(letter) == placeholder or not self._glyph(letter).getbbox():
                raise InputError(f"The font {self.name} has no {letter!r}. Name another font.")

    def width(self, letter: str, like: str) -> float:
        """Of its ink, over the height of the letter `like`."""
        left, _, right, _ = self._ink(letter)
        _, high, _, low = self._ink(like)
        return float((right - left) / (low - high))

    def draw(self, image: Image, letter: str, at: Point, height_px: float, like: str = "") -> None:
        """Darken `image` with a letter whose ink is centered on `at` and is `height_px` high.

        In running text, those hold for the letter `like`, and the others share its scale and line.
        """
        if height_px < MIN_HEIGHT_PX:
            raise InputError(
                f"A letter would be {height_px:.1f} pixels high, and needs {MIN_HEIGHT_PX}. Make "
                "the letters larger, or seat the observer further away."
            )
        left, top, right, bottom = self._ink(letter)
        _, high, _, low = self._ink(like or letter)
        step = (low - high) / height_px
        # Where the image's top left corner lies on the glyph.
        x, y = (left + right) / 2 - (at[1] + 0.5) * step, (high + low) / 2 - (at[0] + 0.5) * step
        rows, columns = (
            slice(max(math.floor((a - start) / step), 0), min(math.ceil((b - start) / step), size))
            for a, b, start, size in zip(
                (top, left), (bottom, right), (y, x), image.shape, strict=False
            )
        )
        if rows.start < rows.stop and columns.start < columns.stop:
            near = x + columns.start * step, y + rows.start * step
            box = *near, x + columns.stop * step, y + rows.stop * step
            size = columns.stop - columns.start, rows.stop - rows.start
            kernel = Pillow.Resampling.BOX if step > 1 else Pillow.Resampling.BILINEAR
            image[rows, columns] *= (
                1 - np.asarray(self._glyph(letter).resize(size, kernel, box)) / 255
            )


def typeface(font: str | None, folder: Path, text: str) -> Typeface:
    """The typeface that an option names, checked for these characters."""
    face = Typeface(folder / font if font else None)
    face.check(text)
    return face
