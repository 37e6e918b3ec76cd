"""Weighted means under every window, at a cost that follows the number of samples.

A sample lies under only a few cosine windows, so one sparse matrix pools exactly. Gaussian
windows overlap far more. For them the matrix spreads each sample over four cells of a lattice twice
as fine as the windows, and a separable blur of the lattice does the rest.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from metamerlab.geometry import GAUSSIAN_WIDTH
from metamerlab.stimuli.pooling.kernels.choice import suits_numba, suits_triton
from metamerlab.stimuli.pooling.linear import SparseMatrix, apply_linear
from metamerlab.stimuli.pooling.pointwise import power
from metamerlab.stimuli.pooling.pyramid import Grid
from metamerlab.stimuli.windows import Windows

Array = NDArray[Any]
Taps = tuple[NDArray[np.int32], Array]
"""For each point, the cells that it touches along one axis and its weights in them."""
COMPILED_SAMPLES = 2**16
"""On smaller grids the CPU kernel would not repay the time that it takes to load."""
LATTICE_WIDTH = 2
"""In spacings. The lattice is too coarse for narrower Gaussians."""
COSINE_MEAN_WEIGHT = (7 / 8) ** 2
"""Σw²/Σw of a whole cosine window."""


def _tent(x: Array) -> Array:
    return 1 - np.abs(x)


def _gaussian(x: Array, variance: float) -> Array:
    return np.asarray(np.exp(x * x * (-0.5 / variance)) / math.sqrt(2 * math.pi * variance))


def _taps(
    at: NDArray[np.float64], profile: Callable[[Array], Array], reach: int, count: int, wrap: bool
) -> Taps:
    below = np.floor(at)
    steps = np.arange(1 - reach, reach + 1, dtype=np.int32)[:, None]
    cells = below.astype(np.int32) + steps
    weights = profile((at - below).astype(np.float32) - steps.astype(np.float32))
    if wrap:
        return cells % count, weights
    return cells.clip(0, count - 1), weights * ((cells >= 0) & (cells < count))


def _matrix(cells: NDArray[np.int32], weights: Array, count: int) -> "scipy.sparse.csr_array":
    """One row for each point."""
    starts = np.arange(0, cells.size + 1, len(cells), dtype=np.int32)
    arrays = weights.T.ravel(), cells.T.ravel(), starts
    matrix = scipy.sparse.csr_array(arrays, shape=(cells.shape[1], count))
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return matrix


class Pooling(nn.Module):
    """Pools maps of shape (..., rows, columns) on one grid into (..., windows).

    A window is kept if it is one of the four nearest to some sample, however small it is: dropping
    windows narrower than a coarse grid would leave that band free near the fovea.

    Attributes
    ----------
    index
        Each kept window's flat position in `Windows.counts`.
    area
        Its summed weight, in image pixels. The weights over any pixel sum to about one.
    support
        The area of the pixels that it depends on. For a whole window that is its `area`. A window
        that barely touches the image has little weight, but spreads it over many pixels.
    """

    index: Tensor
    area: Tensor
    support: Tensor
    scale: Tensor

    def __init__(self, windows: Windows, grid: Grid) -> None:
        super().__init__()
        self.grid, self.counts, self.circular = grid, windows.counts, windows.circular
        count = self.counts[0] * self.counts[1]
        gaussian = windows.profile == "gaussian"
        # Where windows far outnumber samples, their exact weights are the cheaper form.
        many_samples = grid.shape[0] * grid.shape[1] > count / 4
        self.lattice = gaussian and many_samples and windows.width >= LATTICE_WIDTH
        wraps = False, windows.circular
        at = windows.coordinates(grid.rows[:, None], grid.columns)
        inside = [
            (axis > -grid.step_px / 2) & (axis < size - 0.5)
            for axis, size in zip((grid.rows, grid.columns), windows.shape, strict=True)
        ]
        present = np.outer(*inside).ravel()
        first, second = (np.broadcast_to(axis, grid.shape).ravel() for axis in at)

        kept = np.zeros(self.counts, bool)
        near = _tent if gaussian else windows.weight
        (m, m_weight), (n, n_weight) = (
            _taps(axis, near, 1, size, wrap)
            for axis, size, wrap in zip((first, second), self.counts, wraps, strict=True)
        )
        for i, j in np.ndindex(2, 2):
            touched = (m_weight[i] * n_weight[j] > 1e-3) & present
            kept[m[i, touched], n[j, touched]] = True
        index = np.flatnonzero(kept)

        self.cells = self.counts
        if self.lattice:
            margins = [0 if wrap else 2 * windows.reach for wrap in wraps]
            self.cells = 2 * (self.counts[0] + margins[0]), 2 * (self.counts[1] + margins[1])
            (m, m_weight), (n, n_weight) = (
                _taps(2 * axis + margin, _tent, 1, size, wrap)
                for axis, margin, size, wrap in zip(
                    (first, second), margins, self.cells, wraps, strict=True
                )
            )
            blurs = list(map(partial(_blur, windows), self.counts, self.cells, margins, wraps))
            self.blurs = nn.ModuleList(SparseMatrix(blur) for blur in blurs)
            self.unblurs = nn.ModuleList(SparseMatrix(blur.T.tocsr()) for blur in blurs)
        elif windows.reach > 1:
            (m, m_weight), (n, n_weight) = (
                _taps(axis, windows.weight, windows.reach, size, wrap)
                for axis, size, wrap in zip((first, second), self.counts, wraps, strict=True)
            )
        cells = (m[:, None] * self.cells[1] + n).reshape(-1, len(first))
        weights = ((m_weight * present)[:, None] * n_weight).reshape(cells.shape)
        spread = _matrix(cells, weights, self.cells[0] * self.cells[1])
        gather = spread.T.tocsr()
        if not self.lattice:
            gather = gather[index]
            spread = gather.T.tocsr()
        self.gather, self.spread = SparseMatrix(gather), SparseMatrix(spread)

        self.register_buffer("index", torch.from_numpy(index), persistent=False)
        mass = self._blur(self.gather.each(torch.ones(1, len(first))))[0][0]
        self.register_buffer("scale", 1 / mass, persistent=False)
        self.register_buffer("area", mass * grid.step_px**2, persistent=False)
        support = self.area
        if not gaussian:
            mean_weight = torch.from_numpy(gather.power(2).sum(1)) / mass * windows.width**2
            support = self.area * (COSINE_MEAN_WEIGHT / mean_weight).clamp(min=1)
        self.register_buffer("support", support, persistent=False)

    def _blur(self, cells: Tensor) -> tuple[Tensor]:
        if not self.lattice:
            return (cells,)
        maps = len(cells)
        lattice = cells.view(maps, *self.cells).transpose(0, 1).reshape(self.cells[0], -1)
        lattice = self.blurs[0](lattice).view(-1, self.cells[1]).T.contiguous()
        lattice = self.blurs[1](lattice).view(self.counts[1], self.counts[0], maps)
        return (lattice.permute(2, 1, 0).reshape(maps, -1).index_select(1, self.index),)

    def _unblur(self, sums: Tensor) -> tuple[Tensor]:
        maps = len(sums)
        lattice = sums.new_zeros(maps, self.counts[0] * self.counts[1])
        lattice = lattice.index_copy_(1, self.index, sums).view(maps, *self.counts)
        lattice = self.unblurs[1](lattice.permute(2, 1, 0).reshape(self.counts[1], -1).contiguous())
        lattice = self.unblurs[0](lattice.T.reshape(self.counts[0], -1).contiguous())
        return (lattice.view(self.cells[0], maps, -1).transpose(0, 1).reshape(maps, -1),)

    def means(self, sums: Tensor) -> Tensor:
        """Finish pooling: from (..., cells) of weighted sums to (..., windows) of means."""
        if self.lattice:
            (flat,) = apply_linear(self._blur, self._unblur, sums.flatten(0, -2).contiguous())
            sums = flat.view(*sums.shape[:-1], -1)
        return sums * self.scale

    def forward(self, maps: Tensor) -> Tensor:
        """The weighted mean of each map under each window."""
        sums = _multiply(self.gather, self.spread, maps.reshape(-1, self.spread.shape[0]))
        return self.means(sums).view(*maps.shape[:-2], -1)

    def neighbors(self) -> tuple[Tensor, Tensor]:
        """Each window's next along either coordinate, or itself, and the lesser of their areas.

        Both have shape (2, windows).
        """
        own = torch.arange(len(self.index), device=self.index.device)
        (rows, columns) = self.counts
        places = own.new_full(((rows + 1) * columns,), -1).index_copy_(0, self.index, own)
        last = (self.index + 1) % columns == 0
        across = self.index + 1 - last * (columns if self.circular else 1)
        others = places[torch.stack([self.index + columns, across])]
        others = torch.where(others < 0, own, others)
        return others, torch.minimum(self.area, self.area[others])

    def energies(self, bands: Tensor) -> Tensor:
        """The pooled |z|² of real maps, or of complex bands that come in fours."""
        large = self.spread.shape[0] >= COMPILED_SAMPLES
        if not (bands.is_complex() and (suits_triton(bands) or (suits_numba(bands) and large))):
            pooled: Tensor = self(power(bands))
            return pooled
        flat = bands.reshape(-1, self.spread.shape[0])
        sums = cast("Callable[..., Tensor]", _CompiledEnergies.apply)(
            self.spread, self.gather, flat
        )
        return self.means(sums).view(*bands.shape[:-2], -1)


class _CompiledEnergies(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, spread: SparseMatrix, gather: SparseMatrix, bands: Tensor) -> Tensor:
        ctx.matrices = spread, gather
        ctx.save_for_backward(bands)
        if bands.is_cuda:
            from metamerlab.stimuli.pooling.kernels.gpu_sparse import multiply

            return multiply(gather, bands)
        from metamerlab.stimuli.pooling.kernels.energies import sums

        return sums(spread, bands)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[None, None, Tensor]:
        (spread, gather), (bands,) = ctx.matrices, ctx.saved_tensors
        if torch.is_grad_enabled():  # A second derivative is wanted.
            return None, None, 2 * bands * _multiply(spread, gather, weights)
        if bands.is_cuda:
            from metamerlab.stimuli.pooling.kernels.gpu_sparse import energy_gradient as gradient
        else:
            from metamerlab.stimuli.pooling.kernels.energies import gradient
        return None, None, gradient(spread, bands, weights)


def _multiply(matrix: SparseMatrix, transposed: SparseMatrix, vectors: Tensor) -> Tensor:
    return apply_linear(
        lambda x: (matrix.each(x.contiguous()),),
        lambda x: (transposed.each(x.contiguous()),),
        vectors,
    )[0]


def _blur(
    windows: Windows, count: int, cells: int, margin: int, wrap: bool
) -> "scipy.sparse.csr_array":
    """From lattice cells to windows along one axis."""
    # Spreading over a tent has already added a variance of 1/24 of a squared spacing.
    profile = partial(_gaussian, variance=(windows.width / GAUSSIAN_WIDTH) ** 2 - 1 / 24)
    at = 2.0 * np.arange(count) + margin
    return _matrix(*_taps(at, lambda x: profile(x / 2), 2 * windows.reach, cells, wrap), cells)
