"""The formulas of `pointwise`, compiled into one pass over the samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit
from torch import Tensor

from metamerlab.stimuli.pooling import pointwise
from metamerlab.stimuli.pooling.kernels.threads import in_threads, share

# These let x ** 0.5 be a square root, and a loop run eight samples at a time.
OPTIONS: Any = {"fastmath": {"afn", "ninf", "nsz", "contract"}, "error_model": "numpy"}
compiled = njit(cache=True, nogil=True, **OPTIONS)
inlined = njit(inline="always", **OPTIONS)
_own_maps, _own_slopes = inlined(pointwise.own_maps), inlined(pointwise.own_slopes)
_parent_maps, _parent_slopes = inlined(pointwise.parent_maps), inlined(pointwise.parent_slopes)


@compiled
def _own(z: Any, out: Any) -> None:
    magnitude, real = out
    for p in range(len(magnitude)):
        magnitude[p], real[p] = _own_maps(z[2 * p], z[2 * p + 1])


@compiled
def _parent(z: Any, out: Any) -> None:
    magnitude, real, imaginary = out
    for p in range(len(magnitude)):
        magnitude[p], real[p], imaginary[p] = _parent_maps(z[2 * p], z[2 * p + 1])


@compiled
def _gradient(z: Any, given: Any, stride: int, out: Any, begin: int, end: int) -> None:
    """For one band. Each of `given` is a flat run of memory, with rows `stride` apart."""
    width = z.shape[1] // 2
    for row in range(begin, end):
        at, pairs, slopes = row * stride, z[row], out[row]
        first, second, last = given[0][at:], given[1][at:], given[-1][at:]
        if len(given) == 2:
            for p in range(width):
                slopes[2 * p], slopes[2 * p + 1] = _own_slopes(
                    pairs[2 * p], pairs[2 * p + 1], first[p], second[p]
                )
        else:
            for p in range(width):
                slopes[2 * p], slopes[2 * p + 1] = _parent_slopes(
                    pairs[2 * p], pairs[2 * p + 1], first[p], second[p], last[p]
                )


def maps(z: Tensor, as_parent: bool) -> tuple[Tensor, ...]:
    """The maps of bands of any shape."""
    results = [z.real.new_empty(z.shape) for _ in range(3 if as_parent else 2)]
    pairs = z.detach().contiguous().numpy().view(np.float32).ravel()

    def work(k: int, n: int) -> None:
        begin, end = share(z.numel(), k, n)
        out = tuple(result.numpy().ravel()[begin:end] for result in results)
        (_parent if as_parent else _own)(pairs[2 * begin : 2 * end], out)

    in_threads(work)
    return tuple(results)


def gradient(z: Tensor, by_maps: Sequence[Tensor]) -> Tensor:
    """The gradient by z. `by_maps` are read where they lie, often within a padded buffer."""
    height, width = z.shape[-2:]
    result = z.new_empty(z.shape)
    stride = by_maps[0].stride(-2)
    if any(by.stride()[-2:] != (stride, 1) for by in by_maps):
        by_maps, stride = [by.contiguous() for by in by_maps], width
    pairs, out = (x.detach().contiguous().numpy().view(np.float32) for x in (z, result))

    def work(k: int, n: int) -> None:
        for band in np.ndindex(z.shape[:-2]):
            runs = (by[band].as_strided([(height - 1) * stride + width], [1]) for by in by_maps)
            given = tuple(run.numpy() for run in runs)
            _gradient(pairs[band], given, stride, out[band], *share(height, k, n))

    in_threads(work)
    return result
