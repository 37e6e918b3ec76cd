"""Synthetic heads, each exactly symmetric, that turn about the vertical."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.stimuli.images import Image

ANGLES_DEG = tuple(range(-95, 96, 5))
BACKGROUND = 0.2
MAX_SIZE_PX = 512
Array = NDArray[np.float32]
_LIGHT = 0.45, 0.89
"""Upward and toward the viewer, so that opposite views are mirror images."""


@dataclass(frozen=True)
class Head:
    """Where each of its traits lies in its range, from −1 to 1."""

    traits: tuple[float, ...]

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Head":
        """One with independent, uniform traits."""
        return cls(tuple(rng.uniform(-1, 1, 24).tolist()))

    def _surface(self, y: Array, azimuth: Array) -> tuple[Array, Array, Array]:
        """Rightward and forward coordinates, and albedo. The image spans −1 to 1, with y upward."""
        traits = iter(self.traits)

        def trait(middle: float, reach: float) -> float:
            return middle + reach * next(traits)

        def blob(height: float, side: float, tall: float, wide: float) -> Array:
            across = np.exp(-(((abs(azimuth) - side) / wide) ** 2))
            return np.asarray(np.exp(-(((y - height) / tall) ** 2)) * across)

        def step(x: Array) -> Array:
            return np.asarray(0.5 + 0.5 * np.tanh(x))

        eye, apart, brow = trait(0.1, 0.05), trait(0.42, 0.07), trait(0.13, 0.03)
        nose, mouth, tall = trait(-0.17, 0.05), trait(-0.42, 0.05), trait(0.82, 0.06)
        jaw = 1 - trait(0.2, 0.15) * (y.clip(max=0) / tall) ** 2
        radius = np.sqrt((1 - abs(y / tall) ** trait(2.6, 0.4)).clip(0)) * jaw
        bridge = np.interp(y, [nose - 0.08, nose, eye + 0.05], [0, 1, 0]).astype(np.float32)
        relief = (
            trait(0.26, 0.09) * bridge * np.exp(-((azimuth / trait(0.17, 0.04)) ** 2))
            + trait(0.13, 0.1) * blob(0.17 - tall, 0, 0.13, 0.6)
            + trait(0.04, 0.03) * blob(eye + brow, 0.3, 0.08, 0.5)
            + trait(0.04, 0.04) * blob(nose, 0.75, 0.16, 0.35)
            + trait(0.2, 0.08) * blob(eye - 0.12, 1.68, 0.13, 0.11)
            + 0.06 * blob(mouth, 0, 0.07, 0.35)
            - 0.06 * blob(eye, apart, 0.08, 0.25)
        )
        radius = radius * (1 + relief)
        albedo, hair = trait(0.65, 0.15) + 0 * radius, trait(0.09, 0.07)
        size = trait(1, 0.25)
        hairline = trait(0.52, 0.1) - 0.2 * azimuth**2 / 2 - 0.6 * step(8 * (abs(azimuth) - 1.95))
        for paint, cover in (
            (0.9, blob(eye, apart, 0.04 * size, 0.19 * size)),
            (0.02, blob(eye, apart, 0.045 * size, 0.09 * size)),
            (hair, blob(eye + brow, apart, trait(0.03, 0.012), 0.24)),
            (0.15, blob(mouth, 0, trait(0.04, 0.015), trait(0.34, 0.09))),
            (hair, 0.6 * step(40 * (y - hairline.clip(-0.45)))),
        ):
            albedo = albedo + (paint - albedo) * step(12 * (cover - 0.4))
        width, depth = trait(0.56, 0.06), trait(0.66, 0.05)
        return width * radius * np.sin(azimuth), depth * radius * np.cos(azimuth), albedo

    def views(self, angles_deg: tuple[float, ...] = ANGLES_DEG, size_px: int = 64) -> Image:
        """Linear luminance of shape (angles, size, size). A positive angle faces rightward."""
        if not 16 <= size_px <= MAX_SIZE_PX:
            raise InputError(f"A head is from 16 to {MAX_SIZE_PX} pixels wide, not {size_px}.")
        fine = 2 * size_px
        y = (1 - (np.arange(fine, dtype=np.float32)[:, None] + 0.5) * 2 / fine).astype(np.float32)
        # Samples crowd toward the front, where the nose's sides are steep.
        even = np.linspace(-1, 1, 5 * fine, dtype=np.float32)
        x, z, albedo = self._surface(y, np.float32(np.pi) * even * (0.55 + 0.45 * even**2))
        (x_down, x_around), (z_down, z_around) = np.gradient(x), np.gradient(z)
        normal = np.stack([-z_around, (x_around * z_down - z_around * x_down) * fine / 2, x_around])
        normal /= np.linalg.norm(normal, axis=0) + 1e-12
        solid = np.hypot(x, z) > 0
        row = np.nonzero(solid)[0] * fine
        x, z, albedo, normal = x[solid], z[solid], albedo[solid], normal[:, solid]
        drawn = {}
        for angle in {abs(angle) for angle in angles_deg}:
            sin, cos = np.float32(np.sin(np.radians(angle))), np.float32(np.cos(np.radians(angle)))
            lit = _LIGHT[0] * normal[1] + _LIGHT[1] * (normal[2] * cos - normal[0] * sin)
            shade = albedo * (0.25 + 0.75 * lit.clip(0))
            column = ((x * cos + z * sin + 1) * (fine / 2)).astype(np.intp).clip(0, fine - 1)
            # Depth is the whole part of each number and shade its fraction: the nearest one wins.
            nearest = np.full(fine * fine, BACKGROUND, np.float32)
            np.maximum.at(nearest, row + column, np.floor((z * cos - x * sin + 2) * 200) + shade)
            image = (nearest % 1).reshape(size_px, 2, size_px, 2).mean((1, 3))
            drawn[angle] = image if angle else (image + image[:, ::-1]) / 2
        return np.stack([drawn[abs(a)][:, :: -1 if a < 0 else 1] for a in angles_deg])
