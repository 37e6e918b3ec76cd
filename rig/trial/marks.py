"""The fixation marks and the cues, as drive levels."""

import math

import numpy as np
from numpy.typing import NDArray

from metamerlab.rig.devices import Sprite

BLACK, WHITE, GREEN, RED = (0, 0, 0), (255, 255, 255), (0, 220, 0), (150, 0, 0)
Rgb = tuple[int, int, int]
MARKS: dict[str, tuple[Rgb, Rgb]] = {
    "mark": (BLACK, WHITE),
    "ask": (WHITE, BLACK),
    "right": (GREEN, GREEN),
    "wrong": (RED, BLACK),
}
"""Outer and inner color. Right and wrong differ in lightness too, for color-blind observers."""


def _canvas(
    center_px: tuple[float, float], reach_px: float
) -> tuple[Sprite, NDArray[np.float64], NDArray[np.float64]]:
    """A clear square, and each of its pixels' distance right of and below `center_px`."""
    (left, top), size = (math.floor(c - reach_px) for c in center_px), math.ceil(2 * reach_px) + 2
    y, x = np.mgrid[top : top + size, left : left + size]
    sprite = Sprite(np.zeros((size, size, 4), np.uint8), left, top)
    return sprite, x - center_px[0], y - center_px[1]


def bullseye(
    center_px: tuple[float, float], size_px: float, outer: Rgb, inner: Rgb, square: bool = False
) -> Sprite:
    """A disk or a square with a dot in it, which shows on any background."""
    radius = max(size_px / 2, 2)
    sprite, x, y = _canvas(center_px, radius)
    distance = np.maximum(abs(x), abs(y)) if square else np.hypot(x, y)
    sprite.levels[distance <= radius] = (*outer, 255)
    sprite.levels[distance <= radius * 0.4] = (*inner, 255)
    return sprite


def pointer(center_px: tuple[float, float], length_px: float, direction_deg: float) -> Sprite:
    """A white line with a black rim, from `center_px` outward."""
    half_width = max(length_px / 20, 0.75)
    sprite, x, y = _canvas(center_px, length_px + half_width + 1)
    turned = (x - 1j * y) * np.exp(-1j * math.radians(direction_deg))
    return _rimmed(sprite, abs(turned - turned.real.clip(0, length_px)), half_width)


def ring(center_px: tuple[float, float], radius_px: float) -> Sprite:
    """A white circle with a black rim, just outside `radius_px`."""
    half_width = max(radius_px / 60, 0.75)
    middle_px = radius_px + half_width + 2
    sprite, x, y = _canvas(center_px, middle_px + half_width + 1)
    return _rimmed(sprite, abs(np.hypot(x, y) - middle_px), half_width)


def _rimmed(sprite: Sprite, distance: NDArray[np.float64], half_width: float) -> Sprite:
    sprite.levels[distance <= half_width + 1] = (*BLACK, 255)
    sprite.levels[distance <= half_width] = (*WHITE, 255)
    return sprite
