"""The energy model: V1 as a pooler of oriented band energy."""

from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn

from metamerlab.registry import Border
from metamerlab.stimuli.models.amplitudes import AmplitudeCriterion
from metamerlab.stimuli.models.base import Criterion, PoolingModel, Statistics
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.pyramid import (
    ORIENTATIONS,
    MapKind,
    SteerablePyramid,
    from_scale,
)
from metamerlab.stimuli.pooling.sharpening import Sharpening
from metamerlab.stimuli.windows import Windows

DETERMINED_AREA_PX = 3.0
"""Windows this small give two statistics per pixel from the full-resolution maps alone."""
DETERMINED_SAMPLES = {"cosine": 12, "gaussian": 3}
"""With a window for this many of a scale's samples, its energies fix that scale. Metamers that
began as pure noise correlate with their photograph at 0.93 or more there."""
SETTLES_AT = {"cosine": (15, 40), "gaussian": (8,)}
MEMORY = {"cosine": 6, "gaussian": 3}
"""Longer histories took no fewer evaluations."""
LUMINANCE_WEIGHT = {"cosine": 0.1, "gaussian": 1.0}
"""Means under cosine windows are matched long before the energies, and would hold them back."""


class EnergyModel(PoolingModel):
    """Mean luminance and the mean squared magnitude of each pyramid band, under each window.

    In color, each band has six energies: those of the three opponent channels and of the sum of
    each pair. Together they fix the band's covariance across channels.

    Parameters
    ----------
    windows
        The pooling windows.
    scales
        The pyramid's oriented scales, each with four orientations.
    highpass
        Whether the high-pass residual is pooled. The published model leaves it free, so that the
        finest grain of the starting noise survives.
    border
        What the pyramid sees beyond the image's edges.
    color
        Whether images are RGB.
    """

    replayable = True
    converges_soon = True

    def __init__(
        self,
        windows: Windows,
        *,
        scales: int = 4,
        highpass: bool = True,
        border: Border = "wrap",
        color: bool = False,
    ) -> None:
        super().__init__(windows, color)
        self.border = border
        self.settles_at = SETTLES_AT[windows.profile]
        self.memory = MEMORY[windows.profile]
        self.determined_px = DETERMINED_SAMPLES[windows.profile]
        kinds: tuple[MapKind, ...] = ("highpass", "bands") if highpass else ("bands",)
        self.pyramid = SteerablePyramid(windows.shape, scales, border, kinds)
        self.poolings = nn.ModuleList(Pooling(windows, grid) for grid in self.pyramid.grids[:-1])
        # Cosine windows hardly overlap, and windows smaller than a level's samples blur nothing.
        self.sharpenings = nn.ModuleList(
            Sharpening(pooling) if pooling.lattice else nn.Identity()
            for pooling in map(self._pooling, range(scales))
        )

    @staticmethod
    def rows_per_level(width_px: float, options: Mapping[str, Any]) -> list[int]:
        residual = 1 if options["highpass"] else 0
        return [1 + residual + ORIENTATIONS, *[ORIENTATIONS] * (options["scales"] - 1)]

    def _pooling(self, level: int) -> Pooling:
        return cast("Pooling", self.poolings[level])

    def statistics(self, image: Tensor) -> Statistics:
        self._check(image)
        blocks = {"luminance": self._pooling(0)(self.pyramid.extend(image))}
        for (kind, level), maps in self.pyramid(self._to_opponent(image)).items():
            blocks[_block_name(kind, level)] = self._pooling(level).energies(maps)
        return blocks

    def criterion(self, want: Statistics) -> Criterion:
        blocks = [("luminance", 0, LUMINANCE_WEIGHT[self.windows.profile])]
        for kind, level in self.pyramid.outputs:
            # A complex band has twice the energy that it adds to the image, and so have six colors.
            share = (0.5 if kind == "bands" else 1) * (0.5 if self.channels == 3 else 1)
            blocks.append((_block_name(kind, level), level, share))
        weights = {name: share * self._pooling(level).support for name, level, share in blocks}
        sharpenings = {name: self.sharpenings[level] for name, level, _ in blocks}
        return AmplitudeCriterion(want, weights, sharpenings)

    def settled(self, start: Tensor, target: Tensor, widen: float = 1) -> Tensor:
        # From noise the solver finds the target here anyway, but for a few spots caught in local
        # minima, which then hold the band error above tolerance.
        samples = widen * self.determined_px
        for scale in reversed(range(self.pyramid.scales)):
            fixed = self.windows.smaller_than(samples * 4**scale)
            if fixed.any():
                lacking = from_scale(target - start, scale)
                start = start + lacking * torch.from_numpy(fixed).to(start.device)
        fixed = self.windows.smaller_than(DETERMINED_AREA_PX)
        return torch.where(torch.from_numpy(fixed).to(start.device), target, start)


def _block_name(kind: MapKind, level: int) -> str:
    return "highpass" if kind == "highpass" else f"scale{level}"
