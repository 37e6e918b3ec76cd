"""Between linear luminance and the display's drive levels. Nothing else applies a gamma."""

from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metamerlab.errors import InputError
from metamerlab.formats.profile import LEVELS, RigProfile

DRIVE = np.linspace(0, 1, LEVELS)
SRGB = np.where(DRIVE <= 0.04045, DRIVE / 12.92, ((DRIVE + 0.055) / 1.055) ** 2.4)
"""Relative luminance at each level of a standard display (IEC 61966-2-1)."""

# Luminance is rounded to one of these steps and then looked up, which is several times faster
# than searching the curve. A step is a twentieth of an sRGB display's smallest.
MAX_DIFFERENCE_ERROR = 0.25
"""The most `difference_error` at which a pair of images counts as faithfully shown."""
_STEPS = 2**16 - 1
_TILE = 64


class DisplayTable:
    """Turns images in relative linear luminance into drive levels, and back.

    Relative luminance 0 is the display's black, and 1 is its white.

    Parameters
    ----------
    gray
        Luminance, in any unit, at each of the 256 gray levels.
    channels
        The same for red, green and blue, as (3, 256). They follow `gray` if None.
    dither
        Show a luminance between two levels as a fixed fine pattern of both, which has the right
        local mean, rather than as the nearer level.

    Examples
    --------
    >>> DisplayTable(SRGB).encode([[0.0, 0.5, 1.0]]).tolist()
    [[0, 188, 255]]
    """

    def __init__(
        self, gray: ArrayLike, channels: ArrayLike | None = None, *, dither: bool = False
    ) -> None:
        curves = np.vstack([gray, np.tile(gray, (3, 1)) if channels is None else channels])
        curves = (curves - curves[:, :1]) / (curves[:, -1:] - curves[:, :1])
        self.dither = dither
        self._curves = curves.astype(np.float32)
        # In 256ths of a level. Adding a threshold and dropping the low byte rounds or dithers.
        steps = np.linspace(0, 1, _STEPS + 1)
        self._levels = [np.rint(drive_for(c, steps) * 255 * 256).astype(np.uint16) for c in curves]

    @classmethod
    def from_profile(cls, profile: RigProfile) -> Self:
        """The table of a rig's display. An uncalibrated one is taken to be sRGB."""
        gray = profile.luminance.luminance_cd_m2 if profile.luminance else SRGB
        c = profile.channels
        channels = (c.red_cd_m2, c.green_cd_m2, c.blue_cd_m2) if c else None
        return cls(gray, channels, dither=profile.screen.dither)

    def encode(self, image: ArrayLike) -> NDArray[np.uint8]:
        """Drive levels for a gray image, a (height, width, 3) RGB image or a single luminance.

        Values outside 0..1 are clipped. A single luminance or pixel is never dithered.
        """
        linear = np.asarray(image, dtype=np.float32)
        if linear.ndim < 2:
            return self._encode(linear, 0, 128)
        out = np.empty(linear.shape, np.uint8)
        dithered = self.dither and linear.shape[:2] != (1, 1)
        tile = _dither_tile() if dithered else np.full((1, _TILE), 128, np.uint16)
        threshold = np.tile(tile, (1, linear.shape[1] // _TILE + 1))
        for top in range(0, len(linear), _TILE):  # Strips stay in the processor's cache.
            strip, target = linear[top : top + _TILE], out[top : top + _TILE]
            offset = threshold[: len(strip), : strip.shape[1]]
            if linear.ndim == 2:
                target[:] = self._encode(strip, 0, offset)
            else:
                for k in range(3):
                    target[..., k] = self._encode(strip[..., k], k + 1, offset)
        return out

    def decode(self, levels: ArrayLike) -> NDArray[np.float32]:
        """The relative linear luminance that the display gives for these drive levels."""
        drive = np.asarray(levels)
        if drive.ndim < 3:
            return np.asarray(self._curves[0][drive])
        return np.stack([self._curves[k + 1][drive[..., k]] for k in range(3)], axis=-1)

    def shown(self, image: ArrayLike) -> NDArray[np.float32]:
        """The luminances that the display gives for an image, with its rounding or dither."""
        return self.decode(self.encode(image))

    def difference_error(self, reference: NDArray[np.float32], test: NDArray[np.float32]) -> float:
        """How far the display changes the difference between two images, as a share of it."""
        wanted = (test - reference).astype(float)
        wrong = self.shown(test) - self.shown(reference) - wanted
        if self.dither:  # Its error is meant to be there, so only the size is judged.
            return float(abs((wrong * wanted).sum()) / np.square(wanted).sum())
        return float(np.linalg.norm(wrong) / np.linalg.norm(wanted))

    def _encode(
        self, linear: NDArray[np.float32], curve: int, threshold: NDArray[np.uint16] | int
    ) -> NDArray[np.uint8]:
        if np.isnan(linear).any():
            raise InputError("An image to be shown holds NaN. Build it again.")
        step = (linear.clip(0, 1) * _STEPS + 0.5).astype(np.uint16)
        return np.asarray((self._levels[curve].take(step) + threshold) >> 8, dtype=np.uint8)


def drive_for(curve: ArrayLike, relative: ArrayLike) -> NDArray[np.float64]:
    """The drive in 0..1 at which a 256-level `curve` gives these fractions of its range.

    Of several levels with the same luminance, the one that borders the next step is used.
    """
    values = np.asarray(curve, dtype=float)
    target = values[0] + np.asarray(relative) * (values[-1] - values[0])
    target = target.clip(values[0], values[-1])
    upper = np.searchsorted(values, target).clip(1, LEVELS - 1)
    rise = values[upper] - values[upper - 1]
    fraction = (target - values[upper - 1]) / np.where(rise > 0, rise, 1)
    return np.asarray((upper - 1 + fraction) / (LEVELS - 1))


@cache
def _dither_tile() -> NDArray[np.uint16]:
    """Thresholds 0..255 as blue noise, whose error lies at the finest, least visible scale.

    An ordered (Bayer) matrix would put it at a few orientations, to which the models are tuned.
    """
    # Each next threshold goes to the largest void among the earlier ones.
    # Integers and the raw bit stream make the pattern the same on every computer.
    offset = np.minimum(np.arange(2 * _TILE) % _TILE, -np.arange(2 * _TILE) % _TILE)
    repulsion = 2**40 // (2 + offset[:, None] ** 2 + offset**2) ** 3
    crowding = (np.random.PCG64(0).random_raw((_TILE, _TILE)) >> 36).astype(np.int64)
    tile = np.empty((_TILE, _TILE), np.uint16)
    for rank in range(_TILE**2):
        row, column = divmod(int(crowding.argmin()), _TILE)
        tile[row, column] = rank * 256 // _TILE**2
        crowding += repulsion[_TILE - row :, _TILE - column :][:_TILE, :_TILE]
        crowding[row, column] = 2**60
    return tile
