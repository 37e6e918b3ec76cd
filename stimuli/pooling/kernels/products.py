"""`covariance.Products`, compiled for a CPU.

Each pooling cell is cut into segments of eight samples along a row, with zero weights filling any
short one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.kernels.padding import Padding
from metamerlab.stimuli.pooling.kernels.threads import in_threads
from metamerlab.stimuli.pooling.kernels.vectors import LANES, fma, load, splat, store, total

CHUNK = 48
"""Segments handled together, few enough that their part of the maps stays in the cache."""
STRIP_SAMPLES = 4096
# Unsigned indices spare numba its test for negative ones.
ONE, TWO, THREE = np.arange(1, 4, dtype=np.uint64)
compiled = njit(cache=True, nogil=True)


@compiled
def _cut(matrix: Any, width: int, stride: int, offsets: Any, weights: Any, chunks: Any) -> Any:
    """Count a CSR matrix's segments and chunks, and describe them if there is room.

    A chunk is a row of (cell, first segment, last segment + 1), and holds a multiple of four.
    """
    starts, columns, values = matrix
    filling, strip_rows = len(chunks) > 0, max(4, STRIP_SAMPLES // width)
    count = made = 0
    for cell in range(len(starts) - 1):
        k = starts[cell]
        while k < starts[cell + 1]:
            first, origin, strip = count, -LANES, columns[k] // width // strip_rows
            while k < starts[cell + 1] and columns[k] // width // strip_rows == strip:
                offset = columns[k] // width * stride + columns[k] % width
                if offset >= origin + LANES:
                    if count == first + CHUNK:
                        break
                    origin, count = offset, count + 1
                    if filling:
                        offsets[count - 1 : count + 3] = origin
                if filling:
                    weights[(count - 1) * LANES + offset - origin] = values[k]
                k += 1
            count += -count % 4
            if filling:
                chunks[made, 0], chunks[made, 1], chunks[made, 2] = cell, first, count
            made += 1
    return count, made


def _segments(matrix: Any, width: int, stride: int) -> Any:
    """Offsets, weights and chunks. Chunks run along strips, so memory is read once, in order."""
    offsets, weights, chunks = np.zeros(0, "u4"), np.zeros(0, "f4"), np.zeros((0, 3), "u8")
    count, made = _cut(matrix, width, stride, offsets, weights, chunks)
    offsets, weights = np.zeros(count, "u4"), np.zeros(count * LANES, "f4")
    chunks = np.zeros((made, 3), "u8")
    _cut(matrix, width, stride, offsets, weights, chunks)
    row, column = np.divmod(offsets[chunks[:, 1]], stride)
    return offsets, weights, chunks[np.lexsort((column, row // max(4, STRIP_SAMPLES // width)))]


@compiled
def _sums(segments: Any, maps: Any, out: Any, terms: Any) -> None:
    """`terms` has rows of (number, left offset, right offset), and `out` is (cells, terms, 2)."""
    offsets, weights, chunks = segments
    zero, one = splat(0.0), splat(1.0)
    for k in range(len(chunks)):
        cell, begin, end = chunks[k, 0], chunks[k, 1], chunks[k, 2]
        for t in range(len(terms)):
            left, right = terms[t, 1], terms[t, 2]
            product0 = product1 = alone0 = alone1 = zero
            for s in range(begin, end, TWO):
                at0, at1 = offsets[s], offsets[s + ONE]
                b0 = fma(load(weights, s * LANES), load(maps, right + at0), zero)
                b1 = fma(load(weights, s * LANES + LANES), load(maps, right + at1), zero)
                product0 = fma(b0, load(maps, left + at0), product0)
                product1 = fma(b1, load(maps, left + at1), product1)
                alone0, alone1 = fma(b0, one, alone0), fma(b1, one, alone1)
            out[cell, terms[t, 0], 0] += total(fma(product0, one, product1))
            out[cell, terms[t, 0], 1] += total(fma(alone0, one, alone1))


@compiled
def _add(out: Any, at: Any, change: Any, weight: Any) -> None:
    store(out, at, fma(change, weight, load(out, at)))


@compiled
def _gradient(segments: Any, maps: Any, given: Any, out: Any, moves: Any, targets: Any) -> None:
    """Add each term's part to both of its factors.

    `moves` has rows of (term, the other factor's offset, 1 if this is the right factor), and
    `targets` has rows of (offset, first move, last move + 1) for the moves that land in one place.
    """
    offsets, weights, chunks = segments
    for k in range(len(chunks)):
        slopes, begin, end = given[chunks[k, 0]], chunks[k, 1], chunks[k, 2]
        for t in range(len(targets)):
            target, first, last = targets[t, 0], targets[t, 1], targets[t, 2]
            constant = np.float32(0)
            for m in range(first, last):
                constant += slopes[moves[m, 0], 1] * np.float32(moves[m, 2])
            slope, source = splat(slopes[moves[first, 0], 0]), moves[first, 1]
            for s in range(begin, end, np.uint64(4)):
                at = offsets[s], offsets[s + ONE], offsets[s + TWO], offsets[s + THREE]
                a = fma(slope, load(maps, source + at[0]), splat(constant))
                b = fma(slope, load(maps, source + at[1]), splat(constant))
                c = fma(slope, load(maps, source + at[2]), splat(constant))
                d = fma(slope, load(maps, source + at[3]), splat(constant))
                for m in range(first + ONE, last):
                    more, other = splat(slopes[moves[m, 0], 0]), moves[m, 1]
                    a = fma(more, load(maps, other + at[0]), a)
                    b = fma(more, load(maps, other + at[1]), b)
                    c = fma(more, load(maps, other + at[2]), c)
                    d = fma(more, load(maps, other + at[3]), d)
                _add(out, target + at[0], a, load(weights, s * LANES))
                _add(out, target + at[1], b, load(weights, s * LANES + LANES))
                _add(out, target + at[2], c, load(weights, s * LANES + 2 * LANES))
                _add(out, target + at[3], d, load(weights, s * LANES + 3 * LANES))


def _deal(work: Callable[..., None], shared: tuple[Any, ...], rows: Any, owners: Any) -> None:
    """Deal `rows` to torch's number of threads. Rows with one owner write to the same memory."""
    in_threads(lambda k, n: work(*shared, rows[owners % n == k]))


class CompiledProducts:
    """The sums for single precision on a CPU. The result does not depend on the thread count."""

    def __init__(self, pooling: Pooling, terms: Sequence[tuple[int, int, int, int]]) -> None:
        self.cells, self.padding = (
            pooling.gather.shape[0],
            Padding(pooling.grid.shape, terms, LANES),
        )
        self.segments = _segments(
            pooling.gather.arrays(), pooling.grid.shape[1], self.padding.stride
        )
        number, plane = np.arange(len(terms)), self.padding.plane
        a, b = self.padding.lefts, self.padding.rights
        self.terms = np.stack([number, a, b], 1).astype(np.uint64)
        landings = np.concatenate([a, b])
        moves = np.stack([np.tile(number, 2), np.concatenate([b, a]), np.repeat([0, 1], len(a))], 1)
        self.moves = moves[np.argsort(landings, kind="stable")].astype(np.uint64)
        places, counts = np.unique(landings, return_counts=True)
        targets = np.stack([places, counts.cumsum() - counts, counts.cumsum()], 1)
        # Take the maps in turn: a load stalls if it overlaps a store that is still under way.
        self.targets = targets[np.argsort(places % plane, kind="stable")].astype(np.uint64)
        self.target_maps = self.targets[:, 0] // plane

    def sums(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        buffer = self.padding.fill(maps)
        sums = np.zeros((len(buffer), self.cells, len(self.terms), 2))
        owners = self.terms[:, 0] * torch.get_num_threads() // len(self.terms)
        for image, out in zip(buffer.flatten(1).numpy(), sums, strict=True):
            _deal(_sums, (self.segments, image, out), self.terms, owners)
        ordered = torch.from_numpy(sums).permute(3, 0, 2, 1)
        return ordered.to(torch.float32, memory_format=torch.contiguous_format), buffer

    def gradient(self, saved: Tensor, weights: Tensor) -> Tensor:
        # Processors mistake addresses 4 KiB apart for each other, so the two buffers are staggered.
        room = saved.new_zeros(saved.numel() + 1024)
        lead = (saved.data_ptr() - room.data_ptr() + 1024) % 4096 // 4
        gradient = room[lead : lead + saved.numel()].view_as(saved)
        given = weights.permute(1, 3, 2, 0).contiguous()
        for arrays in zip(
            *(x.numpy() for x in (saved.flatten(1), given, gradient.flatten(1))), strict=True
        ):
            _deal(_gradient, (self.segments, *arrays, self.moves), self.targets, self.target_maps)
        return self.padding.fold(gradient)
