"""Text as pixels, so that it is the same on every system and costs a frame nothing."""

import io
import re
import unicodedata
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, features

from metamerlab.errors import InputError
from metamerlab.formats.profile import ScreenSettings
from metamerlab.formats.protocol.words import Words

USUAL_FONT = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"
LINES_PER_SCREEN = 36
LEADING = 1.35
WRAP_SHARE = 0.7
"""Of the screen's width."""
SMALLEST_PX = 6


def check_shaping(text: str) -> None:
    """Refuse a script that this machine cannot set, whatever the font."""
    shaped = [letter for letter in text if unicodedata.bidirectional(letter) in ("R", "AL", "NSM")]
    if shaped and not features.check("raqm"):
        raise InputError(
            f"words: {shaped[0]!r} is of a script whose letters join or run right to left. "
            "Install the FriBiDi library, with which Pillow can set it."
        )


class Lettering:
    """A protocol's font, at its size on one screen. `folder` is the protocol's."""

    def __init__(self, words: Words, folder: Path, screen: ScreenSettings) -> None:
        # Importing Matplotlib to ask for its fonts would take longer than a short simulation.
        usual = distribution("matplotlib").locate_file(USUAL_FONT)
        self._path = folder / words.font if words.font else Path(str(usual))
        size_px = max(round(words.size * screen.height_px / LINES_PER_SCREEN), SMALLEST_PX)
        try:
            self._font = ImageFont.truetype(io.BytesIO(self._path.read_bytes()), size_px)
        except OSError:
            raise InputError(
                f"words.font: {self._path} cannot be read as a font. Check the path."
            ) from None
        self.line_px = round(LEADING * size_px)
        self._wrap_px = WRAP_SHARE * screen.width_px

    def check(self, text: str, room_px: float) -> None:
        """Refuse text that would not come out as it was written, or is higher than `room_px`."""
        placeholder = bytes(self._font.getmask("\uffff"))
        for letter in sorted(set(text)):
            invisible = letter.isspace() or unicodedata.category(letter) == "Cf"
            if not invisible and bytes(self._font.getmask(letter)) == placeholder:
                raise InputError(
                    f"words.font: {self._path.name} has no {letter!r}. Put a font that has it "
                    "beside the protocol, and name the file here."
                )
        if len(self._lines(text)) * self.line_px > room_px:
            raise InputError(
                f"words: the text {text[:40]!r}… does not fit the screen. Shorten it, or lower "
                "words.size."
            )

    def ink(self, text: str) -> NDArray[np.float64]:
        """How much of each pixel the centered lines cover, from 0 to 1."""
        lines = self._lines(text)
        width = round(max(map(self._font.getlength, lines))) + self.line_px
        page = Image.new("L", (width, self.line_px * (len(lines) + 1)))
        pen = ImageDraw.Draw(page)
        for number, line in enumerate(lines, 1):
            pen.text((width / 2, number * self.line_px), line, 255, self._font, "mm")
        return np.asarray(page, np.float64) / 255

    def _lines(self, text: str) -> list[str]:
        lines = []
        for paragraph in text.split("\n"):
            line = ""
            for piece in self._pieces(paragraph):
                if line and self._font.getlength((line + piece).rstrip()) > self._wrap_px:
                    lines.append(line.rstrip())
                    line = ""
                line += piece
            lines.append(line.rstrip())
        return lines

    def _pieces(self, paragraph: str) -> list[str]:
        """Words, or single letters in a script that has no spaces."""
        pieces = []
        for word in re.findall(r"[^ ]+ *", paragraph):
            pieces += list(word) if self._font.getlength(word) > self._wrap_px else [word]
        return pieces
