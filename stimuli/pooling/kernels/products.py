"""`covariance.Products`, compiled for a CPU.

Each pooling cell is cut into segments of eight samples along a row, with zero weights filling any
short one.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.kernels.padding import Padding
from metamerlab.stimuli.pooling.kernels.threads import in_threads, share
from metamerlab.stimuli.pooling.kernels.vectors import LANES, add_totals, fma, load, splat, store

CHUNK = 48
"""Segments handled together, few enough that their part of the maps stays in the cache."""
STRIP_SAMPLES = 4096
BAND_ROWS = 16
compiled = njit(cache=True, nogil=True)


@compiled
def _strip_rows(width: int) -> int:
    return max(4, STRIP_SAMPLES // width)


@compiled
def _cut(matrix: Any, width: int, stride: int, offsets: Any, weights: Any, chunks: Any) -> Any:
    """Count a CSR matrix's segments and chunks, and describe them if there is room.

    A chunk is a row of (cell, first segment, last segment + 1).
    """
    starts, columns, values = matrix
    filling, strip_rows = len(chunks) > 0, _strip_rows(width)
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
                        offsets[count - 1] = origin
                if filling:
                    weights[(count - 1) * LANES + offset - origin] = values[k]
                k += 1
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
    return offsets, weights, chunks[np.lexsort((column, row // _strip_rows(width)))]


@compiled
def _sums(segments: Any, maps: Any, out: Any, groups: Any) -> None:
    """A group is (number, left offset, four right offsets). `out` is (cells, 8 × groups)."""
    offsets, weights, chunks = segments
    zero = splat(0.0)
    for k in range(len(chunks)):
        sums, begin, end = out[chunks[k, 0]], chunks[k, 1], chunks[k, 2]
        for g in range(len(groups)):
            left = groups[g, 1]
            right0, right1, right2, right3 = groups[g, 2], groups[g, 3], groups[g, 4], groups[g, 5]
            product0 = product1 = product2 = product3 = alone0 = alone1 = alone2 = alone3 = zero
            for s in range(begin, end):
                at, weight = offsets[s], load(weights, s * LANES)
                a = fma(weight, load(maps, left + at), zero)
                b0, b1 = load(maps, right0 + at), load(maps, right1 + at)
                b2, b3 = load(maps, right2 + at), load(maps, right3 + at)
                product0, alone0 = fma(a, b0, product0), fma(weight, b0, alone0)
                product1, alone1 = fma(a, b1, product1), fma(weight, b1, alone1)
                product2, alone2 = fma(a, b2, product2), fma(weight, b2, alone2)
                product3, alone3 = fma(a, b3, product3), fma(weight, b3, alone3)
            eight = product0, alone0, product1, alone1, product2, alone2, product3, alone3
            add_totals(sums, np.int64(groups[g, 0]) * LANES, eight)


@compiled
def _gradient(segments: Any, maps: Any, given: Any, out: Any, groups: Any) -> None:
    """Add each term's part to both of its factors. `given` is laid out as the sums are."""
    offsets, weights, chunks = segments
    zero = splat(0.0)
    # A left factor's parts wait here until its last group, so that it is written only once.
    waiting = np.zeros(CHUNK * LANES, np.float32)
    for k in range(len(chunks)):
        slopes, begin, end = given[chunks[k, 0]], chunks[k, 1], chunks[k, 2]
        for g in range(len(groups)):
            left, first = groups[g, 1], np.int64(groups[g, 0]) * LANES
            right0, right1, right2, right3 = groups[g, 2], groups[g, 3], groups[g, 4], groups[g, 5]
            product0, alone0 = splat(slopes[first]), splat(slopes[first + 1])
            product1, alone1 = splat(slopes[first + 2]), splat(slopes[first + 3])
            product2, alone2 = splat(slopes[first + 4]), splat(slopes[first + 5])
            product3, alone3 = splat(slopes[first + 6]), splat(slopes[first + 7])
            for s in range(begin, end):
                at, weight = offsets[s], load(weights, s * LANES)
                a, place = load(maps, left + at), (s - begin) * LANES
                by_a = fma(product0, load(maps, right0 + at), load(waiting, place))
                by_a = fma(product1, load(maps, right1 + at), by_a)
                by_a = fma(product2, load(maps, right2 + at), by_a)
                by_a = fma(product3, load(maps, right3 + at), by_a)
                store(waiting, place, by_a)
                _add(out, right0 + at, fma(product0, a, alone0), weight)
                _add(out, right1 + at, fma(product1, a, alone1), weight)
                _add(out, right2 + at, fma(product2, a, alone2), weight)
                _add(out, right3 + at, fma(product3, a, alone3), weight)
            if g == len(groups) - 1 or groups[g + 1, 1] != left:
                for s in range(begin, end):
                    place = (s - begin) * LANES
                    _add(out, left + offsets[s], load(waiting, place), load(weights, s * LANES))
                    store(waiting, place, zero)


@compiled
def _add(out: Any, at: Any, change: Any, weight: Any) -> None:
    store(out, at, fma(change, weight, load(out, at)))


def _slots(terms: Any) -> Any:
    """Each term's place among groups of four that share their left factor.

    A factor's terms are dealt to its groups in turn. That parts lags along one row, which would
    stall the processor by loading what it has only just stored.
    """
    slots = np.empty(len(terms), np.int64)
    first = 0
    for left in np.unique(terms[:, 0]):
        own = np.flatnonzero(terms[:, 0] == left)
        groups = math.ceil(len(own) / 4)
        place, group = np.divmod(np.arange(len(own)), groups)
        slots[own] = 4 * (first + group) + place
        first += groups
    return slots


class CompiledProducts:
    """The sums for single precision on a CPU. The result does not depend on the thread count."""

    def __init__(self, pooling: Pooling, terms: Sequence[tuple[int, int, int, int]]) -> None:
        self.cells = len(pooling.cells.kept)
        self.padding = Padding(pooling.grid.shape, terms, LANES)
        width, stride = pooling.grid.shape[1], self.padding.stride
        self.segments = _segments(pooling.gather.arrays(), width, stride)
        pooling.cells.forget()
        slots = _slots(np.array(terms))
        self.slots = torch.from_numpy(slots)
        # A place that no term takes reads the left factor, and its sums are ignored.
        self.groups = np.empty((slots.max() // 4 + 1, 6), np.uint64)
        self.groups[slots // 4, 1:] = self.padding.lefts[:, None]
        self.groups[slots // 4, 2 + slots % 4] = self.padding.rights
        self.groups[:, 0] = np.arange(len(self.groups))
        # A gradient reaches into the next band of rows, so threads take only every second at once.
        offsets, _, chunks = self.segments
        band_rows = _strip_rows(width) * math.ceil(BAND_ROWS / _strip_rows(width))
        bands = offsets[chunks[:, 1]] // stride // band_rows
        self.bands = np.split(chunks, np.flatnonzero(np.diff(bands)) + 1)

    def sums(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        buffer = self.padding.fill(maps)
        sums = np.zeros((len(buffer), self.cells, 8 * len(self.groups)))

        def work(k: int, n: int) -> None:
            groups = self.groups[slice(*share(len(self.groups), k, n))]
            for image, out in zip(buffer.flatten(1).numpy(), sums, strict=True):
                _sums(self.segments, image, out, groups)

        in_threads(work)
        by_slot = torch.from_numpy(sums).view(len(buffer), self.cells, -1, 2).permute(3, 0, 2, 1)
        by_slot = by_slot.to(torch.float32, memory_format=torch.contiguous_format)
        return by_slot.index_select(2, self.slots), buffer

    def gradient(self, saved: Tensor, weights: Tensor) -> Tensor:
        # Processors mistake addresses 4 KiB apart for each other, so the two buffers are staggered.
        room = saved.new_zeros(saved.numel() + 1024)
        lead = (saved.data_ptr() - room.data_ptr() + 1024) % 4096 // 4
        gradient = room[lead : lead + saved.numel()].view_as(saved)
        given = weights.new_zeros(2, len(saved), 4 * len(self.groups), self.cells)
        given = (
            given.index_copy_(2, self.slots, weights).permute(1, 3, 2, 0).flatten(2).contiguous()
        )
        arrays = [x.numpy() for x in (saved.flatten(1), given, gradient.flatten(1))]

        def work(bands: list[Any], k: int, n: int) -> None:
            for image in zip(*arrays, strict=True):
                for chunks in bands[k::n]:
                    _gradient((*self.segments[:2], chunks), *image, self.groups)

        in_threads(partial(work, self.bands[0::2]))
        in_threads(partial(work, self.bands[1::2]))
        return self.padding.fold(gradient)
