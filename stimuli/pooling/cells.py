"""How each sample is shared among the nearest cells of a lattice."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor

from metamerlab.stimuli.pooling.linear import SparseMatrix

Array = NDArray[Any]


def tent(x: Array) -> Array:
    """The profile of linear interpolation."""
    return 1 - np.abs(x)


class Axis(NamedTuple):
    """One axis of a lattice, with a cell at each whole number from zero."""

    size: int
    wraps: bool
    profile: Callable[[Array], Array] = tent
    """A cell's weight at some distance."""
    reach: int = 1

    def taps(self, at: Array) -> tuple[NDArray[np.int32], Array]:
        """The cells that each point touches, and its weights in them, as (2 × reach, points)."""
        below = np.floor(at)
        steps = np.arange(1 - self.reach, self.reach + 1, dtype=np.int32)[:, None]
        cells = below.astype(np.int32) + steps
        weights = self.profile((at - below).astype(np.float32) - steps.astype(np.float32))
        if self.wraps:
            return cells % self.size, weights
        inside = cells.clip(0, self.size - 1)
        return inside, weights * (inside == cells)

    def held(self, at: Array) -> Array:
        """Points with the same taps, no farther out than they need to be."""
        if self.wraps:
            return at % self.size
        beyond = 1 if self.profile is tent else self.reach + 1
        return at.clip(-beyond, self.size - 1 + beyond)


def as_matrix(cells: NDArray[np.int32], weights: Array, count: int) -> "scipy.sparse.csr_array":
    """Taps as a matrix with one row for each point."""
    starts = np.arange(0, cells.size + 1, len(cells), dtype=np.int32)
    arrays = weights.T.ravel(), cells.T.ravel(), starts
    matrix = scipy.sparse.csr_array(arrays, shape=(cells.shape[1], count))
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return matrix


class Cells:
    """The weight of every sample in every cell.

    The compiled kernels of a CPU work those out from `places`, which is a ninth of the size of the
    two matrices. So the matrices are made only if they are asked for.

    Parameters
    ----------
    places
        Each sample's two coordinates, of shape (samples, 2), as `Axis.held` leaves them.
    kept
        The flat positions of the cells that are wanted.
    """

    def __init__(self, places: NDArray[np.float32], axes: tuple[Axis, Axis], kept: Array) -> None:
        self.places = places
        self.axes = axes
        self.kept = kept
        self.is_bilinear = axes[0].profile is tent
        self.padded = axes[0].size + 3, axes[1].size + 3
        """The lattice that a kernel fills. It begins at −1, so that every tap has a cell."""
        self._matrices: dict[tuple[str, torch.device], SparseMatrix] = {}

    def by_sample(self) -> "scipy.sparse.csr_array":
        """The weights, of shape (samples, kept cells)."""
        first, second = self.axes
        m, m_weight = first.taps(self.places[:, 0])
        n, n_weight = second.taps(self.places[:, 1])
        numbers = self._numbers[m[:, None] * second.size + n].reshape(-1, len(self.places))
        weights = (m_weight[:, None] * n_weight).reshape(numbers.shape) * (numbers >= 0)
        return as_matrix(numbers.clip(min=0), weights, len(self.kept))

    @cached_property
    def _numbers(self) -> NDArray[np.int32]:
        """Each cell's place among those that are kept, or −1."""
        numbers = np.full(self.axes[0].size * self.axes[1].size, -1, np.int32)
        numbers[self.kept] = np.arange(len(self.kept))
        return numbers

    def gather(self, device: torch.device) -> SparseMatrix:
        """From samples to cells."""
        if ("gather", device) not in self._matrices:
            self._matrices["gather", device] = SparseMatrix(self.by_sample().T.tocsr()).to(device)
        return self._matrices["gather", device]

    def spread(self, device: torch.device) -> SparseMatrix:
        """From cells to samples."""
        if ("spread", device) not in self._matrices:
            self._matrices["spread", device] = SparseMatrix(self.by_sample()).to(device)
        return self._matrices["spread", device]

    def forget(self) -> None:
        """Free the matrices. They are made again if they are asked for."""
        self._matrices.clear()

    def _repeats(self, lattice: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each line of a `padded` lattice that wraps around, with the line that it stands for."""
        return [
            (lattice.select(k, line + 1), lattice.select(k, line % axis.size + 1))
            for k, axis in enumerate(self.axes)
            if axis.wraps
            for line in (-1, axis.size, axis.size + 1)
        ]

    def fold(self, padded: Tensor) -> Tensor:
        """From (`padded` cells, columns), which is spoiled, to (kept cells, columns)."""
        lattice = padded.view(*self.padded, -1)
        for repeat, line in self._repeats(lattice):
            line.add_(repeat)
        cells = lattice[1:-2, 1:-2].flatten(0, 1)
        return cells if len(cells) == len(self.kept) else cells[self.kept]

    def unfold(self, values: Tensor) -> Tensor:
        """The transpose of `fold`."""
        lattice = values.new_zeros(*self.padded, values.shape[1])
        inside = lattice[1:-2, 1:-2]
        if inside.numel() == values.numel():
            inside.copy_(values.view_as(inside))
        else:
            inside[np.divmod(self.kept, self.axes[1].size)] = values
        for repeat, line in reversed(self._repeats(lattice)):
            repeat.copy_(line)
        return lattice.flatten(0, 1)
