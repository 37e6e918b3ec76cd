"""Summing powers of real maps into pooling cells, in one pass. Maps are (maps, samples).

The exponents come as a tuple, whose length is then fixed in the compiled loop.
"""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from metamerlab.stimuli.pooling.cells import Cells
from metamerlab.stimuli.pooling.kernels.corners import compiled, corners, over_samples, summed


@njit(inline="always")
def _power(x: Any, exponent: int) -> Any:
    """For exponents from 0 to 4."""
    odd = x if exponent & 1 else 1.0
    even = x * x if exponent & 2 else 1.0
    return x * x * (x * x) if exponent == 4 else odd * even


@compiled
def _sums(where: Any, maps: Any, exponents: Any, lattice: Any, begin: int, end: int) -> None:
    for k in range(np.uint64(len(maps))):
        first = k * np.uint64(len(exponents))
        for p in range(np.uint64(begin), np.uint64(end)):
            x = np.float64(maps[k, p])
            for cell, weight in corners(where, p):
                for e in range(np.uint64(len(exponents))):
                    lattice[cell, first + e] += weight * _power(x, exponents[e])


@compiled
def _gradient(
    where: Any, maps: Any, exponents: Any, lattice: Any, out: Any, begin: int, end: int
) -> None:
    for k in range(np.uint64(len(maps))):
        first = k * np.uint64(len(exponents))
        for p in range(np.uint64(begin), np.uint64(end)):
            x, total = np.float64(maps[k, p]), 0.0
            for e in range(np.uint64(len(exponents))):
                slope = 0.0
                for cell, weight in corners(where, p):
                    slope += weight * lattice[cell, first + e]
                total += slope * (exponents[e] * _power(x, exponents[e] - 1))
            out[k, p] = total


def sums(cells: Cells, maps: Tensor, exponents: tuple[int, ...]) -> Tensor:
    """Of shape (maps × exponents, cells), in double precision."""
    columns = len(maps) * len(exponents)
    return cells.fold(summed(_sums, cells, columns, np.float64, maps.numpy(), exponents)).T


def gradient(cells: Cells, maps: Tensor, weights: Tensor, exponents: tuple[int, ...]) -> Tensor:
    """The gradient of ``(sums(cells, maps, exponents) * weights).sum()``."""
    result = torch.empty_like(maps)
    lattice = cells.unfold(weights.T.contiguous()).numpy()
    over_samples(_gradient, cells, maps.numpy(), exponents, lattice, result.numpy())
    return result
