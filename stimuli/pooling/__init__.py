"""Weighted means under every window, at a cost that follows the number of samples.

A sample lies under only a few cosine windows, so one sparse matrix pools exactly. Gaussian
windows overlap far more. For them the matrix spreads each sample over four cells of a lattice twice
as fine as the windows, and a separable blur of the lattice does the rest.
"""

import math
from functools import partial

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from metamerlab.geometry import GAUSSIAN_WIDTH
from metamerlab.stimuli.pooling.cells import Array, Axis, Cells, as_matrix, tent
from metamerlab.stimuli.pooling.kernels.threads import in_threads
from metamerlab.stimuli.pooling.linear import SparseMatrix, apply_linear
from metamerlab.stimuli.pooling.pyramid import Grid
from metamerlab.stimuli.pooling.sums import energy_sums, power_sums, sample_sums
from metamerlab.stimuli.windows import Windows

STRIP_SAMPLES = 2**15
"""Samples are placed a strip at a time, which stays in the cache."""
LEAST_WEIGHT = 1e-3
LATTICE_WIDTH = 2
"""In spacings. The lattice is too coarse for narrower Gaussians."""
COSINE_MEAN_WEIGHT = (7 / 8) ** 2
"""Σw²/Σw of a whole cosine window."""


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
    by_wedge: Tensor

    def __init__(self, windows: Windows, grid: Grid) -> None:
        super().__init__()
        self.grid, self.counts, self.circular = grid, windows.counts, windows.circular
        count = self.counts[0] * self.counts[1]
        gaussian = windows.profile == "gaussian"
        # Where windows far outnumber samples, their exact weights are the cheaper form.
        many_samples = grid.shape[0] * grid.shape[1] > count / 4
        self.lattice = gaussian and many_samples and windows.width >= LATTICE_WIDTH
        wraps = False, windows.circular
        margins = [2 * windows.reach if self.lattice and not wrap else 0 for wrap in wraps]
        if self.lattice:
            first, second = map(Axis, (2 * (np.add(self.counts, margins))).tolist(), wraps)
        elif not gaussian and windows.width == 1:
            first, second = map(Axis, self.counts, wraps)
        else:
            shaped = partial(Axis, profile=windows.weight, reach=windows.reach)
            first, second = map(shaped, self.counts, wraps)
        places, index = self._place(windows, (first, second), margins)
        kept = np.arange(first.size * second.size) if self.lattice else index
        self.cells = Cells(places, (first, second), kept)
        self.register_buffer("index", torch.from_numpy(index), persistent=False)
        if self.lattice:
            blurs = list(map(partial(_blur, windows), self.counts, (first, second), margins))
            self.blurs = nn.ModuleList(SparseMatrix(blur) for blur in blurs)
            self.unblurs = nn.ModuleList(SparseMatrix(blur.T.tocsr()) for blur in blurs)
            ring, wedge = np.divmod(index, self.counts[1])
            by_wedge = torch.from_numpy(wedge * self.counts[0] + ring)
            self.register_buffer("by_wedge", by_wedge, persistent=False)

        mass = self._blur(sample_sums(self.cells, torch.ones(1, len(places))))[0][0]
        self.register_buffer("scale", 1 / mass, persistent=False)
        self.register_buffer("area", mass * grid.step_px**2, persistent=False)
        support = self.area
        if not gaussian:
            gather = self.cells.gather(mass.device)
            squares = torch.segment_reduce(gather.values.square(), "sum", offsets=gather.starts)
            mean_weight = squares / mass * windows.width**2
            support = self.area * (COSINE_MEAN_WEIGHT / mean_weight).clamp(min=1)
        self.register_buffer("support", support, persistent=False)

    def _place(
        self, windows: Windows, axes: tuple[Axis, Axis], margins: list[int]
    ) -> tuple[Array, Array]:
        """Each sample's place among the cells, and the flat positions of the windows to keep."""
        grid = self.grid
        rows_inside, columns_inside = (
            (at > -grid.step_px / 2) & (at < size - 0.5)
            for at, size in zip((grid.rows, grid.columns), windows.shape, strict=True)
        )
        profile = tent if windows.profile == "gaussian" else windows.weight
        rings, wedges = (
            Axis(n, axis.wraps, profile) for n, axis in zip(self.counts, axes, strict=True)
        )
        places = np.empty((*grid.shape, 2), np.float32)
        kept = np.zeros(rings.size * wedges.size, bool)
        height = math.ceil(STRIP_SAMPLES / grid.shape[1])

        def place(thread: int, threads: int) -> None:
            for top in range(thread * height, grid.shape[0], threads * height):
                strip = slice(top, top + height)
                present = np.outer(rows_inside[strip], columns_inside)
                first, second = windows.coordinates(grid.rows[strip, None], grid.columns)
                first = np.where(present, first, -2 * windows.reach - 1)  # Clear of every window.
                second = np.broadcast_to(second, present.shape)
                m, m_weight = rings.taps(first.ravel())
                n, n_weight = wedges.taps(second.ravel())
                touched = m_weight[:, None] * n_weight > LEAST_WEIGHT
                kept[(m[:, None] * wedges.size + n)[touched]] = True
                for k, at in enumerate((first, second)):
                    if self.lattice:
                        at = 2 * at + margins[k]
                    elif axes[k].profile is tent:
                        # Two cosines sum to one, so they interpolate linearly at a shifted place.
                        below = np.floor(at)
                        at = below + windows.weight((at - below - 1).astype(np.float32))
                    places[strip, :, k] = axes[k].held(at)

        in_threads(place)
        return places.reshape(-1, 2), np.flatnonzero(kept)

    @property
    def gather(self) -> SparseMatrix:
        """From samples to cells, on this module's device."""
        return self.cells.gather(self.index.device)

    @property
    def spread(self) -> SparseMatrix:
        """The transpose of `gather`."""
        return self.cells.spread(self.index.device)

    def _blur(self, sums: Tensor) -> tuple[Tensor]:
        if not self.lattice:
            return (sums,)
        rows, columns = (axis.size for axis in self.cells.axes)
        lattice = self.blurs[0](sums.T.reshape(rows, -1)).view(-1, columns, len(sums))
        lattice = self.blurs[1](lattice.transpose(0, 1).reshape(columns, -1))
        return (lattice.view(-1, len(sums)).index_select(0, self.by_wedge).T.contiguous(),)

    def _unblur(self, means: Tensor) -> tuple[Tensor]:
        rings, wedges = self.counts
        lattice = means.new_zeros(wedges * rings, len(means)).index_copy_(0, self.by_wedge, means.T)
        lattice = self.unblurs[1](lattice.view(wedges, -1)).view(-1, rings, len(means))
        lattice = self.unblurs[0](lattice.transpose(0, 1).reshape(rings, -1))
        return (lattice.view(-1, len(means)).T,)

    def means(self, sums: Tensor) -> Tensor:
        """Finish pooling: from (..., cells) of weighted sums to (..., windows) of means."""
        if self.lattice:
            (flat,) = apply_linear(self._blur, self._unblur, sums.flatten(0, -2))
            sums = flat.view(*sums.shape[:-1], -1)
        return sums * self.scale

    def forward(self, maps: Tensor) -> Tensor:
        """The weighted mean of each map under each window."""
        sums = sample_sums(self.cells, maps.reshape(-1, len(self.cells.places)))
        return self.means(sums).reshape(*maps.shape[:-2], -1)

    def as_map(self, values: Tensor) -> Tensor:
        """From (..., windows) to (..., rows, columns): each value, laid under its window."""
        flat = values.reshape(-1, len(self.index))
        (cells,) = self._unblur(flat) if self.lattice else (flat,)
        return self.spread.each(cells.contiguous()).view(*values.shape[:-1], *self.grid.shape)

    def energies(self, maps: Tensor) -> Tensor:
        """The pooled |z|² of maps (images, channels, filters, rows, columns). See `energy_sums`."""
        sums = energy_sums(self.cells, maps.flatten(-2))
        return self.means(sums).reshape(len(maps), -1, len(self.index))

    def powers(self, maps: Tensor) -> Tensor:
        """The pooled x, x², x³ and x⁴ of maps, as doubles of shape (..., 4, windows)."""
        sums = power_sums(self.cells, maps.reshape(-1, len(self.cells.places)), (1, 2, 3, 4))
        return self.means(sums).reshape(*maps.shape[:-2], 4, -1)


def _blur(windows: Windows, count: int, cells: Axis, margin: int) -> "scipy.sparse.csr_array":
    """From lattice cells to windows along one axis."""
    # Spreading over a tent has already added a variance of 1/24 of a squared spacing.
    variance = (windows.width / GAUSSIAN_WIDTH) ** 2 - 1 / 24

    def gaussian(x: Array) -> Array:
        """Of a distance in cells, of which there are two to a spacing."""
        return np.asarray(np.exp(x * x * (-0.125 / variance)) / math.sqrt(2 * math.pi * variance))

    axis = cells._replace(profile=gaussian, reach=2 * windows.reach)
    return as_matrix(*axis.taps(2.0 * np.arange(count) + margin), cells.size)
