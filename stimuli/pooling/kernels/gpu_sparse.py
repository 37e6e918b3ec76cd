"""A sparse matrix times many vectors, in one launch on a GPU.

cuSPARSE takes three launches and one reading of the matrix for each vector. Here a piece of the
matrix stays in registers for all of them, and complex bands are squared, or scaled, on the way.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from metamerlab.stimuli.pooling.cells import Cells
from metamerlab.stimuli.pooling.linear import CHUNK, SparseMatrix

ROWS = 128
"""For each program, where a row gets one thread."""


def kernel(function: Any) -> Any:
    """Compile for every size at once, where Triton would do so again for each multiple of 16."""
    sizes = [name for name, kind in function.__annotations__.items() if isinstance(kind, tl.dtype)]
    return triton.jit(function, do_not_specialize=sizes)


@triton.jit
def entries(columns: tl.tensor, values: tl.tensor, at: tl.tensor, end: tl.tensor) -> tl.tuple:
    """The columns and weights of some entries. Those past `end` weigh nothing."""
    return tl.load(columns + at, at < end, 0), tl.load(values + at, at < end, 0).to(tl.float32)


@triton.jit
def four(columns: tl.tensor, values: tl.tensor, at: tl.tensor, end: tl.tensor) -> tl.tuple:
    """Four `entries` of each row."""
    a, b = entries(columns, values, at, end), entries(columns, values, at + 1, end)
    return a, b, entries(columns, values, at + 2, end), entries(columns, values, at + 3, end)


@triton.jit
def dot(row: tl.tuple, vector: tl.tensor) -> tl.tensor:
    """The product of `four` entries with a vector."""
    near = tl.load(vector + row[0][0]) * row[0][1] + tl.load(vector + row[1][0]) * row[1][1]
    return near + tl.load(vector + row[2][0]) * row[2][1] + tl.load(vector + row[3][0]) * row[3][1]


@kernel
def _long_rows(
    chunks: tl.tensor, columns: tl.tensor, values: tl.tensor, given: tl.tensor, out: tl.tensor,
    count: tl.int32, width: tl.int64, height: tl.int64, square: tl.constexpr, size: tl.constexpr,
) -> None:  # fmt: skip
    """A warp sums one chunk of a row."""
    chunk = chunks + 3 * tl.program_id(0)
    at, end, row = tl.load(chunk + 1) + tl.arange(0, size), tl.load(chunk + 2), tl.load(chunk)
    column, weight = entries(columns, values, at, end)
    for k in range(count):
        if square:
            pair = given + 2 * (k * width + column)
            real, imaginary = tl.load(pair, at < end, 0), tl.load(pair + 1, at < end, 0)
            value = real * real + imaginary * imaginary
        else:
            value = tl.load(given + k * width + column, at < end, 0)
        tl.atomic_add(out + k * height + row, tl.sum(value * weight), sem="relaxed")


@kernel
def _short_rows(
    starts: tl.tensor, columns: tl.tensor, values: tl.tensor, given: tl.tensor, out: tl.tensor,
    bands: tl.tensor, count: tl.int32, width: tl.int64, height: tl.int64, rows: tl.constexpr,
) -> None:  # fmt: skip
    """A thread sums a row of up to four entries. With `bands`, it scales twice those by the sum."""
    row = tl.program_id(0) * rows + tl.arange(0, rows)
    first, end = tl.load(starts + row, row < height, 0), tl.load(starts + row + 1, row < height, 0)
    held = four(columns, values, first, end)
    for k in range(count):
        total = dot(held, given + k * width)
        if bands is None:
            tl.store(out + k * height + row, total, row < height)
        else:
            pair, present = 2 * (k * height + row[:, None]) + tl.arange(0, 2), row[:, None] < height
            tl.store(out + pair, 2 * total[:, None] * tl.load(bands + pair, present), present)


def _real(tensor: Tensor) -> Tensor:
    tensor = tensor.resolve_conj().resolve_neg().contiguous()
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def multiply(matrix: SparseMatrix, vectors: Tensor) -> Tensor:
    """`SparseMatrix.each`. Of complex vectors it takes the squared magnitudes."""
    (height, width), count, given = matrix.shape, len(vectors), _real(vectors)
    if matrix.longest <= 4 and not vectors.is_complex():
        return _by_row(matrix, given, given.new_empty(count, height), None)
    out, chunks = given.new_zeros(count, height), matrix.chunks()
    with torch.cuda.device(out.device):
        _long_rows[(len(chunks),)](
            chunks, matrix.columns, matrix.values, given, out, count, width, height,
            vectors.is_complex(), CHUNK, num_warps=1,
        )  # fmt: skip
    return out


def sums(cells: Cells, bands: Tensor) -> Tensor:
    """Of |z|², from (..., samples) to (bands, cells)."""
    return multiply(cells.gather(bands.device), bands.flatten(0, -2))


def gradient(cells: Cells, bands: Tensor, weights: Tensor) -> Tensor:
    """The gradient of ``(sums(cells, bands) * weights).sum()``."""
    spread = cells.spread(bands.device)
    if spread.longest > 4:
        return 2 * multiply(spread, weights).view(bands.shape) * bands
    pairs = _real(bands)
    return torch.view_as_complex(_by_row(spread, _real(weights), torch.empty_like(pairs), pairs))


def _by_row(matrix: SparseMatrix, given: Tensor, out: Tensor, bands: Tensor | None) -> Tensor:
    (height, width), count = matrix.shape, len(given)
    with torch.cuda.device(out.device):
        _short_rows[(triton.cdiv(height, ROWS),)](
            matrix.starts, matrix.columns, matrix.values, given, out, bands, count, width, height,
            ROWS,
        )  # fmt: skip
    return out
