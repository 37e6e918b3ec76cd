"""HMAX C1 as a model to make metamers of."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from metamerlab.registry import C1_LIMITS
from metamerlab.stimuli.invariance.hmax import S1, Maxima, gray
from metamerlab.stimuli.models.base import Criterion, PoolingModel, Statistics
from metamerlab.stimuli.models.module import RelativeCriterion
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.pyramid import Grid
from metamerlab.stimuli.windows import WholeImage, Windows

POWERS = (0, 8, 2)
"""A maximum passes its gradient to one pixel, so synthesis starts with power means, last first."""
CELLS = " cells"
"""Ends the name of a block that only the solver uses, and that is no statistic."""
START_CONTRAST = 0.05
FAINT = 1e-4
"""A response that keeps the errors finite if the target is flat."""
WEIGHT = 3.0
"""Of a maximum's error, against one of luminance in a single pixel."""


class C1Model(PoolingModel):
    """Local maxima of Gabor responses, over position and two neighboring sizes.

    Parameters
    ----------
    field
        The images' (height, width), for HMAX's own grid. Or windows: the maxima are then taken
        over regions of their size, and each window's mean luminance is kept too.
    scales
        How many of the eight bands to use, from the finest.
    color
        Whether images are RGB. The maxima are those of the luminance.
    """

    limits = C1_LIMITS

    def __init__(
        self, field: tuple[int, int] | Windows, *, scales: int = 4, color: bool = False
    ) -> None:
        super().__init__(field if isinstance(field, Windows) else WholeImage(field), color)
        self._stage = 0
        shape = self.windows.shape
        self.s1 = S1(shape, scales)
        self.means: Pooling | None = None
        if isinstance(field, Windows):
            self.means = Pooling(field, Grid.of_pixels(shape))
            bands = [Maxima.under(field)] * scales
        else:
            bands = [Maxima.on_grid(shape, band) for band in range(scales)]
        self._bands = {f"scale{k}": maxima for k, maxima in enumerate(bands)}
        self.maxima = nn.ModuleList(bands)
        self.eval()

    @property
    def coarser(self) -> PoolingModel | None:
        if self._stage == len(POWERS) - 1:
            return None
        softer = copy.copy(self)
        softer._stage += 1
        return softer

    def statistics(self, image: Tensor) -> Statistics:
        self._check(image)
        blocks = {} if self.means is None else {"luminance": self.means(image)}
        for (name, maxima), maps in zip(self._bands.items(), self.s1(gray(image)), strict=True):
            if power := POWERS[self._stage]:
                blocks[name] = maxima.softened(maps, power)
            else:
                cells = blocks[name + CELLS] = maxima.of_cells(maps)
                blocks[name] = cells[..., maxima.members].amax(2)
        return blocks

    def criterion(self, want: Statistics) -> Criterion:
        area = None if self.means is None else self.means.area
        return _C1Criterion(_kept(want), {} if self._stage else self._bands, area)

    def count(self, statistics: Statistics) -> int:
        return super().count(_kept(statistics))

    def forward(self, image: Tensor) -> Tensor:
        return torch.cat([x.flatten(1) for x in _kept(self.statistics(image)).values()], 1)[:, None]

    def noise(self, target: Tensor, generator: torch.Generator) -> Tensor:
        """Faint Gaussian noise about the target's mean, since C1 leaves much of its start."""
        white = torch.randn(target.shape[1:], generator=generator)
        return target.mean((1, 2), keepdim=True) * (1 + START_CONTRAST * white)


def _kept(statistics: Statistics) -> Statistics:
    return {name: block for name, block in statistics.items() if not name.endswith(CELLS)}


class _C1Criterion(RelativeCriterion):
    """The band error is the RMS, over blocks, of each one's L2 error relative to its size.

    A peak that two regions share cannot suit both, and would stall halfway. So each maximum is
    sought only in the cells where no other region forbids it, and the rest are just held down.
    """

    def __init__(self, want: Statistics, bands: Mapping[str, Maxima], area: Tensor | None) -> None:
        super().__init__(want, pixels=1)  # Its own residuals need no scale.
        self._area = area
        self._bands = bands
        self._ceilings = {name: maxima.ceilings(want[name]) for name, maxima in bands.items()}
        self._allowed = {
            name: self._ceilings[name][..., maxima.members] >= want[name][:, :, None]
            for name, maxima in bands.items()
        }

    def _norm(self, block: Tensor) -> Tensor:
        norm: Tensor = block.flatten(1).norm(dim=1, keepdim=True) + FAINT * block[0].numel() ** 0.5
        return norm

    def residuals(self, got: Statistics) -> Statistics:
        residuals = {name: (got[name] - want) * WEIGHT for name, want in self.want.items()}
        for name, maxima in self._bands.items():
            cells = got[name + CELLS]
            peaks = (cells[..., maxima.members] * self._allowed[name]).amax(2)
            residuals[name] = (peaks - self.want[name]) * WEIGHT
            residuals[name + CELLS] = (cells - self._ceilings[name]).relu() * WEIGHT
        if self._area is not None:
            residuals["luminance"] = residuals["luminance"] * (self._area.sqrt() / WEIGHT)
        return residuals
