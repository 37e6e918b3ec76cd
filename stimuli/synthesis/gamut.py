"""Keeping a color metamer to the hues that its photograph has.

The statistics are of linear light, where a shadow counts for little. Nothing in them stops the red
contrast of a window from turning its shadows green, and the eye finds that at once.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d, avg_pool2d, interpolate, max_pool2d

from metamerlab.stimuli.models.base import OPPONENT, PoolingModel

HUES = 12
"""Directions around the circle of hues."""
GRAIN_PX = 4
"""A photograph's colors are averaged over this width, to leave out its noise and fringes."""
COMMON = 0.995
"""The share of a photograph whose colors are allowed everywhere."""
BLOCKS = 16
"""Along each side. A rarer color is allowed in its own block and those around it."""
DARK = 0.02
"""Added to a pixel's light, since the hue of nearly black pixels is noise."""


class Gamut:
    """The most saturation that each of a batch of targets has, toward each hue."""

    def __init__(self, targets: Tensor) -> None:
        angles = torch.arange(HUES) * (2 * math.pi / HUES)
        circle = torch.stack([angles.cos(), angles.sin()], 1)
        self._hues = (circle @ torch.tensor(OPPONENT[1:])).to(targets)
        chroma, light = self._split(avg_pool2d(targets, GRAIN_PX))
        saturation = chroma / light
        rank = math.ceil(COMMON * math.prod(light.shape[2:]))
        common = saturation.flatten(2).kthvalue(rank).values
        nearby = max_pool2d(adaptive_max_pool2d(saturation, BLOCKS), 3, stride=1, padding=1)
        self._limits = torch.maximum(common[..., None, None], nearby)

    @classmethod
    def of(cls, model: PoolingModel, targets: Tensor) -> "Gamut | None":
        """The targets' gamut, if this model's metamers are kept within it."""
        return cls(targets) if model.keeps_hues and model.channels == 3 else None

    def _split(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each pixel's color along each hue, and its light."""
        chroma = torch.unflatten(self._hues @ images.flatten(2), 2, images.shape[2:])
        return chroma, images.sum(1, keepdim=True).clamp(min=0) + DARK

    def loss(self, images: Tensor) -> Tensor:
        """For each image, half the sum of its squared excesses."""
        chroma, light = self._split(images)
        excess = chroma - light * interpolate(self._limits, images.shape[2:])
        return excess.relu().square().sum((1, 2, 3)) / 2
