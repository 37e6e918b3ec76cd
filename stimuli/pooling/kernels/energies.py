"""Squaring complex bands and summing them into pooling cells, compiled into one pass.

The matrix is read once for four bands, and the squared bands are never stored.
"""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from metamerlab.stimuli.pooling.kernels.threads import in_threads
from metamerlab.stimuli.pooling.linear import SparseMatrix, scratch

compiled = njit(cache=True, nogil=True, fastmath={"contract"})


@compiled
def _square(z: Any) -> Any:
    return z.real * z.real + z.imag * z.imag


@compiled
def _sums(starts: Any, columns: Any, values: Any, z: Any, out: Any, begin: int, end: int) -> None:
    for p in range(np.uint64(begin), np.uint64(end)):
        a, b, c, d = _square(z[0, p]), _square(z[1, p]), _square(z[2, p]), _square(z[3, p])
        for k in range(np.uint64(starts[p]), np.uint64(starts[p + np.uint64(1)])):
            cell, weight = np.uint32(columns[k]), values[k]
            out[cell, 0] += weight * a
            out[cell, 1] += weight * b
            out[cell, 2] += weight * c
            out[cell, 3] += weight * d


@compiled
def _gradient(
    starts: Any, columns: Any, values: Any, z: Any, given: Any, out: Any, begin: int, end: int
) -> None:
    for p in range(np.uint64(begin), np.uint64(end)):
        a = b = c = d = np.float32(0)
        for k in range(np.uint64(starts[p]), np.uint64(starts[p + np.uint64(1)])):
            cell, weight = np.uint32(columns[k]), values[k]
            a += weight * given[cell, 0]
            b += weight * given[cell, 1]
            c += weight * given[cell, 2]
            d += weight * given[cell, 3]
        for band, slope in enumerate((a, b, c, d)):
            out[band, p] = complex(slope * z[band, p].real, slope * z[band, p].imag)


def _arrays(spread: SparseMatrix) -> tuple[Any, Any, Any]:
    return spread.starts.numpy(), spread.columns.numpy(), spread.values.float().numpy()


def sums(spread: SparseMatrix, bands: Tensor) -> Tensor:
    """From (4n, samples) of z to (4n, cells) of summed |z|²."""
    samples, cells = spread.shape
    fours = bands.detach().view(-1, 4, samples).numpy()
    parts = np.zeros((torch.get_num_threads(), len(fours), cells, 4), np.float32)

    def work(k: int, n: int) -> None:
        for z, out in zip(fours, parts[k], strict=True):
            _sums(*_arrays(spread), z, out, samples * k // n, samples * (k + 1) // n)

    in_threads(work)
    return torch.from_numpy(parts).sum(0).mT.reshape(-1, cells)


def gradient(spread: SparseMatrix, bands: Tensor, weights: Tensor) -> Tensor:
    """The gradient of ``(sums(spread, bands) * weights).sum()``."""
    samples, cells = spread.shape
    result = scratch(bands.shape, bands)
    given = (2 * weights).view(-1, 4, cells).mT.contiguous().numpy()
    fours, outs = (x.detach().view(-1, 4, samples).numpy() for x in (bands, result))

    def work(k: int, n: int) -> None:
        for arrays in zip(fours, given, outs, strict=True):
            _gradient(*_arrays(spread), *arrays, samples * k // n, samples * (k + 1) // n)

    in_threads(work)
    return result
