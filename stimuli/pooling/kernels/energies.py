"""Squaring complex bands and summing them into pooling cells, compiled into one pass.

One vector holds the real and imaginary parts of four orientations, so a sample's cells are found
once for all four, and the squares are never stored. Bands are (images, channels, 4, samples).
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from metamerlab.stimuli.pooling.cells import Cells
from metamerlab.stimuli.pooling.kernels.corners import TWO, compiled, corners, over_samples, summed
from metamerlab.stimuli.pooling.kernels.vectors import (
    LANES,
    fma,
    load,
    load_pairs,
    splat,
    store,
    store_pairs,
)

PAIRS = {1: [(0, 0)], 3: [(0, 0), (1, 1), (2, 2), (0, 2), (1, 0), (2, 1)]}
"""Each energy is that of the sum of two channels, or of one channel taken twice."""
BLOCK = 2048
"""Samples whose channels stay in the cache together."""


@compiled
def _sums(where: Any, z: Any, pairs: Any, lattice: Any, begin: int, end: int) -> None:
    plane, width = np.uint64(z.shape[1] // 4), np.uint64(lattice.shape[1])
    zero, one = splat(0.0), splat(1.0)
    for first in range(begin, end, BLOCK):
        for t, (i, j) in enumerate(pairs):
            a, b, sums = z[i], z[j], lattice.ravel()[8 * t :]
            for p in range(np.uint64(first), np.uint64(min(first + BLOCK, end))):
                both = fma(load_pairs(a, TWO * p, plane), one, load_pairs(b, TWO * p, plane))
                squares = fma(both, both, zero)
                for cell, weight in corners(where, p):
                    store(sums, cell * width, fma(squares, splat(weight), load(sums, cell * width)))


@compiled
def _gradient(where: Any, z: Any, pairs: Any, lattice: Any, out: Any, begin: int, end: int) -> None:
    plane, width = np.uint64(z.shape[1] // 4), np.uint64(lattice.shape[1])
    zero, one = splat(0.0), splat(1.0)
    for first in range(begin, end, BLOCK):
        for t, (i, j) in enumerate(pairs):
            a, b, by_a, by_b, slopes = z[i], z[j], out[i], out[j], lattice.ravel()[8 * t :]
            for p in range(np.uint64(first), np.uint64(min(first + BLOCK, end))):
                slope, at = zero, TWO * p
                for cell, weight in corners(where, p):
                    slope = fma(load(slopes, cell * width), splat(weight), slope)
                if i == j:  # These come first, and so begin each channel's sum.
                    store_pairs(by_a, at, plane, fma(load_pairs(a, at, plane), slope, zero))
                    continue
                both = fma(load_pairs(a, at, plane), one, load_pairs(b, at, plane))
                store_pairs(by_a, at, plane, fma(both, slope, load_pairs(by_a, at, plane)))
                store_pairs(by_b, at, plane, fma(both, slope, load_pairs(by_b, at, plane)))


def _floats(bands: Tensor) -> Any:
    """One row for each channel of each image."""
    return torch.view_as_real(bands).view(len(bands) * bands.shape[1], -1).numpy()


def _pairs(bands: Tensor) -> tuple[Any, Tensor]:
    """Rows of `_floats`, and for each band whether its pair is one channel twice."""
    images, channels = bands.shape[:2]
    pairs = np.concatenate([np.add(PAIRS[channels], k * channels) for k in range(images)])
    return pairs, torch.from_numpy(pairs[:, 0] == pairs[:, 1]).repeat_interleave(4)


def sums(cells: Cells, bands: Tensor) -> Tensor:
    """The weighted sums of each energy, of shape (images × pairs × 4, cells)."""
    pairs, twice = _pairs(bands)
    lattice = summed(_sums, cells, len(pairs) * int(LANES), np.float32, _floats(bands), pairs)
    energies = cells.fold(lattice[:, 0::2] + lattice[:, 1::2])
    return energies.mul_(torch.where(twice, 1 / 4, 1 / 2)).T


def gradient(cells: Cells, bands: Tensor, weights: Tensor) -> Tensor:
    """The gradient of ``(sums(cells, bands) * weights).sum()``."""
    pairs, twice = _pairs(bands)
    slopes = cells.unfold(weights.T.contiguous() * torch.where(twice, 2.0, 1.0))
    lattice = torch.view_as_real(torch.complex(slopes, slopes)).flatten(1).numpy()
    result = torch.empty_like(bands)
    over_samples(_gradient, cells, _floats(bands), pairs, lattice, _floats(result))
    return result
