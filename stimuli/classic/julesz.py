"""Even and odd textures, which agree in every statistic to the third order."""

from functools import partial
from itertools import product
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.stimulus_set import Image
from metamerlab.geometry import extent_px
from metamerlab.stimuli.classic.base import Classic, Degrees, at_most_one
from metamerlab.stimuli.makers import Request

Glider = Literal["even", "odd"]
DEFAULT_CHECK_PX = 8


def julesz(
    shape: tuple[int, int],
    kind: Glider,
    check_px: int,
    rng: np.random.Generator,
    strength: float = 1,
) -> Image:
    """Black and white checks. As ±1, each 2 × 2 block's product is +1 if even and −1 if odd.

    With a `strength` below 1, checks are flipped at random until the mean product is ±`strength`.

    >>> signs = 2 * julesz((2, 2), "odd", 1, np.random.default_rng(0)) - 1
    >>> float(signs.prod())
    -1.0
    """
    rows, columns = (-(-side // check_px) for side in shape)
    white = (rng.random((rows, 1)) < 0.5) ^ (rng.random(columns) < 0.5)
    if kind == "odd":
        white[1::2, 1::2] ^= True
    white ^= rng.random(white.shape) < (1 - strength**0.25) / 2
    checks = np.ix_(*(np.arange(side) // check_px for side in shape))
    return np.asarray(white[checks], np.float32)


class Julesz(Classic):
    """Even or odd checks against random ones.

    With checks as ±1, every 2 × 2 block has the product +1 (even) or −1 (odd), and moments to the
    third order vanish on average. The level is the size of that product's mean, which is lowered by
    flipping checks at random.
    """

    default_levels: ClassVar = (0.1, 0.2, 0.3, 0.45, 0.7, 1.0)
    takes_photographs: ClassVar = False

    kinds: tuple[Glider, ...] = Field(default=("even", "odd"), min_length=1)
    """A series each."""
    check_px: int | None = Field(default=None, ge=1)
    """The side of a check."""
    check_deg: Degrees | None = None
    """The same in degrees, which are rounded to whole pixels."""

    def design(self, request: Request) -> Design:
        at_most_one(request, "the fourth-order correlation")
        shape = request.geometry.shape
        size = self.check_px or DEFAULT_CHECK_PX
        if self.check_deg and self.check_px:
            raise InputError("A check's size is given in pixels and in degrees. Give only one.")
        if self.check_deg:
            size = round(extent_px(self.check_deg, request.geometry.pixels_per_degree))
        if not 1 <= size < min(shape):
            raise InputError(f"A check of {size} pixels must be 1 or more, and below {min(shape)}.")

        def picture(name: str, kind: Glider, strength: float) -> Picture:
            draw = partial(julesz, shape, kind, size, self.rng(request, name), strength)
            facts = {"kind": kind if strength else "random", "check_px": size}
            return Picture(name, draw, settings=facts)

        kinds = dict.fromkeys(self.kinds)
        pairs = []
        for kind, level, k in product(kinds, request.levels, range(request.seeds)):
            name = f"{kind}-{level}-{k}"
            # A reference that came back at every level could be learned.
            reference = picture(f"{name}-random", kind, 0)
            pairs.append(Pair(kind, "checks", level, reference, picture(name, kind, level)))
        return Design("fourth-order correlation", "Which image had more structure?", pairs, 0.5)
