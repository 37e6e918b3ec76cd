"""The luminance model: the retina as a pooler of light."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from metamerlab.stimuli.models.amplitudes import AmplitudeCriterion
from metamerlab.stimuli.models.base import Criterion, PoolingModel, Statistics
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.pyramid import Grid
from metamerlab.stimuli.windows import Windows


class LuminanceModel(PoolingModel):
    """The mean of each channel under each window."""

    replayable = True
    converges_soon = True

    def __init__(self, windows: Windows, *, color: bool = False) -> None:
        super().__init__(windows, color)
        self.pooling = Pooling(windows, Grid.of_pixels(windows.shape))

    @staticmethod
    def rows_per_level(width_px: float, options: Mapping[str, Any]) -> list[int]:
        return [1]

    def statistics(self, image: Tensor) -> Statistics:
        self._check(image)
        return {"luminance": self.pooling(image)}

    def criterion(self, want: Statistics) -> Criterion:
        return AmplitudeCriterion(want, {"luminance": self.pooling.support})

    def noise(self, target: Tensor, generator: torch.Generator) -> Tensor:
        # This model leaves its noise in place, so noise of many hues would stay as colored speckle.
        return super().noise(target, generator)[:1].expand(self.channels, -1, -1)
