"""The C1 vector that signatures are made from."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize, pad

from metamerlab.stimuli.invariance.hmax import S1, Maxima, gray

PIXELS_AT_ONCE = 2**15
"""Few enough that the filters' outputs stay in the processor's cache."""


def to_square(images: Tensor, size_px: int) -> Tensor:
    """Gray images, scaled to fit in a square whose empty margins repeat their edges."""
    images = gray(images)
    if images.shape[-2:] == (size_px, size_px):
        return images
    shape = [max(round(side * size_px / max(images.shape[-2:])), 1) for side in images.shape[-2:]]
    scaled = interpolate(images, shape, mode="bilinear", antialias=True)
    down, across = (size_px - side for side in shape)
    margins = across // 2, across - across // 2, down // 2, down - down // 2
    return pad(scaled, margins, "replicate")


class Encoder(nn.Module):
    """From images of any size to their C1 at `size_px`, as vectors of unit length, not centered."""

    def __init__(self, size_px: int, bands: int) -> None:
        super().__init__()
        self.size_px, self.s1 = size_px, S1((size_px, size_px), bands)
        self.maxima = nn.ModuleList(Maxima.on_grid(self.s1.shape, band) for band in range(bands))

    def forward(self, images: Tensor) -> Tensor:
        """From (batch, channels, height, width) to (batch, units)."""
        bands = zip(self.maxima, self.s1(to_square(images, self.size_px)), strict=True)
        # The floor keeps a blank image from becoming its rounding errors.
        return normalize(torch.cat([pool(maps).flatten(1) for pool, maps in bands], 1), eps=0.01)

    @torch.no_grad()
    def encode(self, images: NDArray[np.float32]) -> NDArray[np.float32]:
        """The same for an array of shape (images, height, width)."""
        batches = torch.split(
            torch.tensor(images)[:, None], max(PIXELS_AT_ONCE // images[0].size, 1)
        )
        return torch.cat([self(batch) for batch in batches]).numpy()
