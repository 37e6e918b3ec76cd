"""`covariance.Products`, compiled.

Each pooling cell is cut into segments of eight samples along a row, with zero weights filling any
short one. The maps lie in one flat, padded buffer, so that a term is just two offsets into it.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from metamerlab.stimuli.kernels.vectors import LANES, fma, load, splat, store, total
from metamerlab.stimuli.pooling import Pooling

CHUNK = 48
"""Segments handled together, few enough that their part of the maps stays in the cache."""
compiled = njit(cache=True, nogil=True)


@compiled
def _segments(starts: Any, columns: Any, values: Any, width: int, stride: int) -> Any:
    """Each segment's offset and weights, and each chunk's cell and end. Chunks hold pairs."""
    for filling in (False, True):
        if not filling:
            offsets, weights = np.zeros(0, np.int32), np.zeros(0, np.float32)
            cells, ends = np.zeros(0, np.int32), np.zeros(0, np.int32)
        count = chunks = 0
        for cell in range(len(starts) - 1):
            first, origin = count, -LANES
            for k in range(starts[cell], starts[cell + 1]):
                offset = columns[k] // width * stride + columns[k] % width
                if offset >= origin + LANES:
                    origin, count = offset, count + 1
                if filling:
                    offsets[count - 1] = origin
                    weights[(count - 1) * LANES + offset - origin] = values[k]
            count += count % 2
            for begin in range(first, count, CHUNK):
                if filling:
                    cells[chunks], ends[chunks] = cell, min(begin + CHUNK, count)
                chunks += 1
        if not filling:
            offsets, weights = np.zeros(count, np.int32), np.zeros(count * LANES, np.float32)
            cells, ends = np.zeros(chunks, np.int32), np.zeros(chunks, np.int32)
    return offsets, weights, cells, ends


@compiled
def _sums(segments: Any, maps: Any, out: Any, terms: Any) -> None:
    """`terms` has rows of (number, left offset, right offset), and `out` is (cells, terms, 2)."""
    offsets, weights, cells, ends = segments
    zero, one = splat(0.0), splat(1.0)
    begin = 0
    for chunk in range(len(cells)):
        end = ends[chunk]
        for t in range(len(terms)):
            left, right = terms[t, 1], terms[t, 2]
            product0 = product1 = alone0 = alone1 = zero
            for s in range(np.uint64(begin), np.uint64(end), np.uint64(2)):
                at0, at1 = offsets[s], offsets[s + np.uint64(1)]
                b0 = fma(load(weights, s * LANES), load(maps, right + at0), zero)
                b1 = fma(load(weights, s * LANES + LANES), load(maps, right + at1), zero)
                product0 = fma(b0, load(maps, left + at0), product0)
                product1 = fma(b1, load(maps, left + at1), product1)
                alone0, alone1 = fma(b0, one, alone0), fma(b1, one, alone1)
            out[cells[chunk], terms[t, 0], 0] += total(fma(product0, one, product1))
            out[cells[chunk], terms[t, 0], 1] += total(fma(alone0, one, alone1))
        begin = end


@compiled
def _gradient(segments: Any, maps: Any, given: Any, out: Any, moves: Any) -> None:
    """`moves` has rows of (term, source offset, destination offset, whether that is the right)."""
    offsets, weights, cells, ends = segments
    begin = 0
    for chunk in range(len(cells)):
        end = ends[chunk]
        for m in range(len(moves)):
            source, destination = moves[m, 1], moves[m, 2]
            slope = splat(given[cells[chunk], moves[m, 0], 0])
            constant = splat(given[cells[chunk], moves[m, 0], 1] * moves[m, 3])
            for s in range(np.uint64(begin), np.uint64(end)):
                change = fma(slope, load(maps, source + offsets[s]), constant)
                at = destination + offsets[s]
                store(out, at, fma(change, load(weights, s * LANES), load(out, at)))
        begin = end


def _in_threads(work: Callable[..., None], shared: tuple[Any, ...], rows: Any, owners: Any) -> None:
    """Deal `rows` to torch's number of threads. Rows with one owner write to the same memory."""
    threads = torch.get_num_threads()
    if threads == 1:
        return work(*shared, rows)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda k: work(*shared, rows[owners % threads == k]), range(threads)))
    return None


class CompiledProducts:
    """The sums for single precision on a CPU. The result does not depend on the thread count."""

    def __init__(self, pooling: Pooling, terms: Sequence[tuple[int, int, int, int]]) -> None:
        left, right, down, across = np.array(terms).T
        self.cells, self.shape = pooling.gather.shape[0], pooling.grid.shape
        self.pad = pad = int(np.abs([down, across]).max())
        self.padded = self.shape[0] + 2 * pad, self.shape[1] + 2 * pad + LANES
        stride, plane = self.padded[1], self.padded[0] * self.padded[1]
        matrix = pooling.gather
        arrays = (x.cpu().numpy() for x in (matrix.starts, matrix.columns, matrix.values.float()))
        self.segments = _segments(*arrays, self.shape[1], stride)
        number, corner = np.arange(len(terms)), pad * stride + pad
        a, b = left * plane + corner, right * plane + corner + down * stride + across
        self.terms = np.stack([number, a, b], 1)
        self.moves = np.concatenate(
            [np.stack([number, b, a, 0 * a], 1), np.stack([number, a, b, 0 * a + 1], 1)]
        )
        self.destinations = np.concatenate([left, right])

    def _margins(self, buffer: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each margin with the samples that it repeats: columns first, then whole rows."""
        pad, (height, width) = self.pad, self.shape
        return [
            (buffer.narrow(axis, margin, pad), buffer.narrow(axis, inner, pad))
            for axis, size in ((-1, width), (-2, height))
            for margin, inner in ((0, size), (size + pad, pad))
        ]

    def _inside(self, buffer: Tensor) -> Tensor:
        return buffer.narrow(-2, self.pad, self.shape[0]).narrow(-1, self.pad, self.shape[1])

    def sums(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        sizes = [stack.shape[1] for stack in maps]
        buffer = torch.empty(len(maps[0]), sum(sizes), *self.padded)
        buffer[..., -LANES:] = 0
        for place, stack in zip(torch.split(self._inside(buffer), sizes, 1), maps, strict=True):
            place.copy_(stack)
        for margin, inner in self._margins(buffer):
            margin.copy_(inner)
        sums = np.zeros((len(buffer), self.cells, len(self.terms), 2))
        owners = self.terms[:, 0] * torch.get_num_threads() // len(self.terms)
        for image, out in zip(buffer.flatten(1).numpy(), sums, strict=True):
            _in_threads(_sums, (self.segments, image, out), self.terms, owners)
        ordered = torch.from_numpy(sums).permute(3, 0, 2, 1)
        return ordered.to(torch.float32, memory_format=torch.contiguous_format), buffer

    def gradient(self, saved: Tensor, weights: Tensor) -> Tensor:
        gradient = torch.zeros_like(saved)
        given = weights.permute(1, 3, 2, 0).contiguous()
        for arrays in zip(
            *(x.numpy() for x in (saved.flatten(1), given, gradient.flatten(1))), strict=True
        ):
            _in_threads(_gradient, (self.segments, *arrays), self.moves, self.destinations)
        for margin, inner in reversed(self._margins(gradient)):
            inner.add_(margin)
        return self._inside(gradient)
