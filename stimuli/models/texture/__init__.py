"""The texture model: V2 as a pooler of Portilla-Simoncelli statistics."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn

from metamerlab.errors import InputError
from metamerlab.registry import TEXTURE_LIMITS, Border
from metamerlab.stimuli.models.base import Criterion, PoolingModel, Statistics
from metamerlab.stimuli.models.energy import EnergyModel
from metamerlab.stimuli.models.texture.criterion import WEIGHTS, TextureCriterion
from metamerlab.stimuli.models.texture.level import TextureLevel
from metamerlab.stimuli.models.texture.rows import level_rows
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.pointwise import polar
from metamerlab.stimuli.pooling.pyramid import MapKind, SteerablePyramid
from metamerlab.stimuli.windows import HalvedWindows, WholeImage, Windows

GROUPS = tuple(WEIGHTS)
Output = MapKind | Literal["pixels"]


class TextureModel(PoolingModel):
    """The statistics of Freeman & Simoncelli (2011) under each window.

    With `WholeImage` for windows it is the model of Portilla & Simoncelli (2000). The blocks are
    ``level0`` and so on, whose rows `levels` describes. The blocks ``level0_power`` and so on
    give the errors their units, and are not matched.

    Parameters
    ----------
    windows
        The pooling windows.
    scales
        The pyramid's oriented scales, each with four orientations.
    groups_off
        Members of `GROUPS` to leave out.
    border
        What the pyramid sees beyond the image's edges. Wrapping, as published, sets the sky
        beside the ground, and the metamer spreads that edge into stripes.
    color
        Whether images are RGB.
    """

    limits = TEXTURE_LIMITS
    replayable = True
    keeps_hues = True

    def __init__(
        self,
        windows: Windows,
        *,
        scales: int = 4,
        groups_off: Collection[str] = (),
        border: Border = "mirror",
        color: bool = False,
    ) -> None:
        super().__init__(windows, color)
        if unknown := sorted(set(groups_off) - set(GROUPS)):
            raise InputError(f"'{unknown[0]}' is no group of statistics. Use {', '.join(GROUPS)}.")
        kinds: tuple[MapKind, ...] = ("highpass", "reconstruction", "bands", "parents", "lowpass")
        self.pyramid = SteerablePyramid(windows.shape, scales, border, kinds)
        self._groups_off = tuple(groups_off)
        self.border = border
        # The 2000 model centers the low-pass residual, and takes its autocovariance too.
        self._whole = isinstance(windows, WholeImage)
        self._levels = nn.ModuleDict()
        for level, grid in enumerate(self.pyramid.grids):
            rows = level_rows(level, scales, self.channels, self._whole)
            if rows := [row for row in rows if row.group not in groups_off]:
                pooling = Pooling(windows, grid)
                self._levels[f"level{level}"] = TextureLevel(windows, pooling, rows, self.channels)
        if not self._levels:
            raise InputError("Every group of statistics is switched off. Leave at least one on.")

    @staticmethod
    def rows_per_level(width_px: float, options: Mapping[str, Any]) -> list[int]:
        return [
            sum(
                row.group not in options["groups_off"] and 2 * row.reach * 2**level <= width_px
                for row in level_rows(level, options["scales"], 1, False)
            )
            for level in range(options["scales"])
        ]

    @property
    def levels(self) -> dict[str, TextureLevel]:
        """The levels, by the name of their block."""
        return {name: cast("TextureLevel", level) for name, level in self._levels.items()}

    @cached_property
    def coarser(self) -> PoolingModel | None:
        if self.pyramid.scales == 1:
            # Noise of the right local contrast keeps the higher moments from running wild. It
            # must not bring back a group that is switched off.
            if {"means", "band_variance"} & set(self._groups_off):
                return None
            return EnergyModel(self.windows, scales=1, border=self.border, color=self.channels == 3)
        return TextureModel(
            HalvedWindows(self.windows),
            scales=self.pyramid.scales - 1,
            groups_off=self._groups_off,
            border=self.border,
            color=self.channels == 3,
        )

    def outputs(self, image: Tensor) -> Iterator[tuple[Output, int, Tensor]]:
        """The linear stage: each kind, its level and its (batch, channels × filters, h, w)."""
        self._check(image)
        image = self._to_opponent(image)
        yield "pixels", 0, self.pyramid.extend(image)
        for (kind, level), output in self.pyramid(image).items():
            if kind == "lowpass" and self._whole:
                output = output - output.mean((-2, -1), keepdim=True)
            yield kind, level, output.flatten(1, 2)

    def statistics(self, image: Tensor) -> Statistics:
        maps: dict[str, dict[str, Tensor]] = {}
        for kind, number, output in self.outputs(image):
            maps.setdefault(f"level{number}", {}).update(derive(kind, output))
        blocks = {}
        for name, level in self.levels.items():
            blocks[name], blocks[f"{name}_power"] = level(maps.pop(name))
        return blocks

    def criterion(self, want: Statistics) -> Criterion:
        return TextureCriterion(want, self.levels, self._whole)

    def count(self, statistics: Statistics) -> int:
        return sum(int(level.used.count_nonzero()) for level in self.levels.values())

    def noise(self, target: Tensor, generator: torch.Generator) -> Tensor:
        """Gaussian white noise of low contrast, with the target's mean and mixture of colors."""
        pixels = target.flatten(1).double()
        variances, axes = torch.linalg.eigh(pixels.cov(correction=0).view(self.channels, -1))
        mixture = (axes * variances.clamp(min=0).sqrt()) @ axes.T
        white = torch.randn(self.channels, *self.windows.shape, generator=generator)
        colored = torch.einsum("ij,jhw->ihw", 0.2 * mixture.float(), white)
        return colored + pixels.mean(1).float()[:, None, None]

    def forward(self, image: Tensor) -> Tensor:
        blocks = self.statistics(image)
        return torch.cat([blocks[name].flatten(1) for name in self.levels], 1)[:, None]


def derive(kind: Output, output: Tensor) -> dict[str, Tensor]:
    """The maps that the statistics are taken of, from one output of the pyramid."""
    if kind == "pixels":
        return {"pixels": output}
    if kind == "highpass":
        return {"highpass": output, "highpass_magnitude": output.abs()}
    if kind == "lowpass":
        return {"lowpass_magnitude": output.abs()}
    if kind == "reconstruction":
        # No statistic depends on this map's mean, and single precision does better without it.
        return {"reconstruction": output - output.detach().mean((-2, -1), keepdim=True)}
    if kind == "bands":
        return dict(zip(("magnitude", "real"), polar(output, False), strict=True))
    names = "parent_magnitude", "doubled_real", "doubled_imaginary"
    return dict(zip(names, polar(output, True), strict=True))
