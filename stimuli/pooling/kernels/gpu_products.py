"""`covariance.Products` on a GPU, in one launch each way."""

from collections.abc import Sequence

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.kernels.gpu_sparse import ROWS, dot, entries, four, kernel
from metamerlab.stimuli.pooling.kernels.padding import Padding
from metamerlab.stimuli.pooling.linear import CHUNK

TERMS = 25
"""For each program: as many as one map has lags."""


@kernel
def _sums(
    chunks: tl.tensor, columns: tl.tensor, values: tl.tensor, offsets: tl.tensor, maps: tl.tensor,
    products: tl.tensor, alone: tl.tensor, count: tl.int32, cells: tl.int64, width: tl.int32,
    gap: tl.int32, stride: tl.int64, terms: tl.constexpr, size: tl.constexpr,
) -> None:  # fmt: skip
    """A warp sums some terms over one chunk of a cell's samples."""
    groups, image = tl.cdiv(count, terms), tl.program_id(1)
    chunk, first = chunks + 3 * (tl.program_id(0) // groups), tl.program_id(0) % groups * terms
    at, end, cell = tl.load(chunk + 1) + tl.arange(0, size), tl.load(chunk + 2), tl.load(chunk)
    sample, weight = entries(columns, values, at, end)
    samples = maps + image * stride + sample + sample // width * gap
    for term in range(first, tl.minimum(first + terms, count)):
        right = weight * tl.load(samples + tl.load(offsets + 2 * term + 1))
        product = right * tl.load(samples + tl.load(offsets + 2 * term))
        place = (image * count + term) * cells + cell
        tl.atomic_add(products + place, tl.sum(product).to(tl.float64), sem="relaxed")
        tl.atomic_add(alone + place, tl.sum(right).to(tl.float64), sem="relaxed")


@kernel
def _gradient(
    starts: tl.tensor, columns: tl.tensor, values: tl.tensor, offsets: tl.tensor, maps: tl.tensor,
    products: tl.tensor, alone: tl.tensor, out: tl.tensor, count: tl.int32, cells: tl.int64,
    width: tl.int32, gap: tl.int32, stride: tl.int64, height: tl.int32, terms: tl.constexpr,
    rows: tl.constexpr,
) -> None:  # fmt: skip
    """A thread adds some terms' parts at one sample, from four of the cells over it."""
    groups, image = tl.cdiv(count, terms), tl.program_id(1)
    sample = tl.program_id(0) // groups * rows + tl.arange(0, rows)
    entry = tl.load(starts + sample, sample < height, 0) + 4 * tl.program_id(2)
    end = tl.load(starts + sample + 1, sample < height, 0)
    held, present = four(columns, values, entry, end), entry < end
    at = image * stride + sample + sample // width * gap
    first, total = tl.program_id(0) % groups * terms, tl.zeros((rows,), tl.float32)
    last = tl.minimum(first + terms, count) - 1
    for term in range(first, last + 1):
        left, right = tl.load(offsets + 2 * term), tl.load(offsets + 2 * term + 1)
        place = (image * count + term) * cells
        slope = dot(held, products + place)
        total += slope * tl.load(maps + right + at, present, 0)
        change = slope * tl.load(maps + left + at, present, 0) + dot(held, alone + place)
        tl.atomic_add(out + right + at, change, present, "relaxed")
        # Terms that share their left factor come in runs, and each run is added at once.
        if left != tl.load(offsets + 2 * term + 2, term < last, -1):
            tl.atomic_add(out + left + at, total, present, "relaxed")
            total = tl.zeros((rows,), tl.float32)


class GpuProducts:
    """The sums in single precision. Their last digits vary with the order in which warps finish."""

    def __init__(self, pooling: Pooling, terms: Sequence[tuple[int, int, int, int]]) -> None:
        self.pooling, self.padding = pooling, Padding(pooling.grid.shape, terms)
        offsets = np.stack([self.padding.lefts, self.padding.rights], 1)
        self.offsets = torch.from_numpy(offsets).to(pooling.area.device)
        width = pooling.grid.shape[1]
        self.sizes = len(terms), pooling.gather.shape[0], width, self.padding.stride - width

    def sums(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        buffer, matrix, (count, cells, *_) = (
            self.padding.fill(maps),
            self.pooling.gather,
            self.sizes,
        )
        sums = buffer.new_zeros(2, len(buffer), count, cells, dtype=torch.float64)
        chunks = matrix.chunks()
        with torch.cuda.device(buffer.device):
            _sums[len(chunks) * triton.cdiv(count, TERMS), len(buffer)](
                chunks, matrix.columns, matrix.values, self.offsets, buffer, *sums, *self.sizes,
                buffer.stride(0), TERMS, CHUNK, num_warps=1,
            )  # fmt: skip
        return sums.float(), buffer

    def gradient(self, saved: Tensor, weights: Tensor) -> Tensor:
        gradient, matrix = torch.zeros_like(saved), self.pooling.spread
        blocks = triton.cdiv(matrix.shape[0], ROWS) * triton.cdiv(self.sizes[0], TERMS)
        with torch.cuda.device(saved.device):
            _gradient[blocks, len(saved), triton.cdiv(matrix.longest, 4)](
                matrix.starts, matrix.columns, matrix.values, self.offsets, saved,
                *weights.contiguous(), gradient, *self.sizes, saved.stride(0), matrix.shape[0],
                TERMS, ROWS,
            )  # fmt: skip
        return self.padding.fold(gradient)
