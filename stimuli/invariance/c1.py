"""HMAX C1 as a model to make metamers of."""

import copy
from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn

from metamerlab.stimuli.invariance.hmax import S1, Maxima, gray
from metamerlab.stimuli.models.base import Criterion, Errors, PoolingModel, Statistics
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pyramid import Grid
from metamerlab.stimuli.windows import WholeImage, Windows

POWERS = (0, 8, 2)
"""A maximum passes its gradient to one pixel, so synthesis starts with power means, last first."""
START_CONTRAST = 0.05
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

    name = "c1"

    def __init__(
        self, field: tuple[int, int] | Windows, *, scales: int = 4, color: bool = False
    ) -> None:
        super().__init__(field if isinstance(field, Windows) else WholeImage(field), color)
        shape, self._stage = self.windows.shape, 0
        self.s1 = S1(shape, scales)
        self.means: Pooling | None = None
        if isinstance(field, Windows):
            self.means = Pooling(field, Grid.of_pixels(shape))
            self.maxima = nn.ModuleList([Maxima.under(field)] * scales)
        else:
            self.maxima = nn.ModuleList(Maxima.on_grid(shape, band) for band in range(scales))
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
        for band, maps in enumerate(self.s1(gray(image))):
            maxima, power = cast("Maxima", self.maxima[band]), POWERS[self._stage]
            blocks[f"scale{band}"] = maxima.softened(maps, power) if power else maxima(maps)
        return blocks

    def criterion(self, want: Statistics) -> Criterion:
        weights = dict[str, Tensor | float].fromkeys(want, WEIGHT)
        if self.means is not None:
            weights["luminance"] = self.means.area.sqrt()
        return _C1Criterion(want, weights)

    def noise(self, target: Tensor, generator: torch.Generator) -> Tensor:
        """Faint Gaussian noise about the target's mean, since C1 leaves much of its start."""
        white = torch.randn(target.shape[1:], generator=generator)
        return target.mean((1, 2), keepdim=True) * (1 + START_CONTRAST * white)


class _C1Criterion(Criterion):
    """The band error is the RMS, over blocks, of each one's L2 error relative to its size."""

    def __init__(self, want: Statistics, weights: Mapping[str, Tensor | float]) -> None:
        self.want, self.groups, self._weights = want, tuple(want), weights
        self._norms = {
            name: block.flatten(1).norm(dim=1, keepdim=True) + 1e-4 * block[0].numel() ** 0.5
            for name, block in want.items()
        }

    def residuals(self, got: Statistics) -> Statistics:
        return {k: (got[k] - self.want[k]) * weight for k, weight in self._weights.items()}

    def errors(self, got: Statistics) -> Errors:
        misses = [(got[k] - self.want[k]).flatten(1) / norm for k, norm in self._norms.items()]
        groups = torch.stack([miss.norm(dim=1) for miss in misses], 1)
        return Errors(groups.square().mean(1).sqrt(), torch.zeros_like(groups[:, 0]), groups)

    def embed(self, got: Statistics) -> Tensor:
        blocks = [got[name].flatten(1) / norm for name, norm in self._norms.items()]
        embedded: Tensor = torch.cat(blocks, 1) / len(blocks) ** 0.5
        return embedded
