"""The pixels of a hole as the least-squares surface that meets its rim.

A cell is a square of four pixels. It has a slope to the right, a slope downward and a twist.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from metamerlab.stimuli.symbols.gabor import Floats32

Mask = NDArray[np.bool_]
_STENCILS = np.array([[-0.5, 0.5, -0.5, 0.5], [-0.5, -0.5, 0.5, 0.5], [1, -1, -1, 1]])


def slopes(image: Floats32) -> Floats32:
    """(rows, columns, 3, channels) for the cell to the lower right of each pixel."""
    padded = np.pad(image, ((0, 1), (0, 1), (0, 0)), "edge")
    corners = np.stack([padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]], 2)
    return np.asarray(_STENCILS.astype(np.float32) @ corners)


def cells_of(hole: Mask) -> tuple[NDArray[np.intp], ...]:
    """The rows and columns of the cells that have a pixel in the hole."""
    return np.nonzero(hole[:-1, :-1] | hole[:-1, 1:] | hole[1:, :-1] | hole[1:, 1:])


def turned(normal: ArrayLike) -> NDArray[np.float64]:
    """(cells, 3, 3): takes a cell's slopes to those across and along a contour, and its twist."""
    sin, cos = np.sin(normal), np.cos(normal)
    zero = np.zeros_like(sin)
    return np.moveaxis(
        np.array([[cos, sin, zero], [-sin, cos, zero], [zero, zero, zero + 1]]), 2, 0
    )


class Surface:
    """Carries the rim's values into a hole. By default it solves Laplace's equation.

    Parameters
    ----------
    normal, leak, weight
        For each of `cells_of`: the angle across the contour, the cost of a slope across it beside
        that of one along it, and the cost of both. With little leak, values follow the contour.
    """

    def __init__(
        self, hole: Mask, normal: ArrayLike = 0, leak: ArrayLike = 1, weight: ArrayLike = 1
    ) -> None:
        self._hole = hole
        rows, columns = cells_of(hole)
        normal, leak, weight, _ = np.broadcast_arrays(normal, leak, weight, rows)
        # Slopes alone cannot see a checkerboard, so the twist always costs a little.
        # A quarter gives the five-point Laplacian.
        costs = np.stack([leak, np.ones(len(rows)), 0.247 * leak + 0.003], 1) * weight[:, None]
        self._roots = np.sqrt(costs)[..., None]
        entries = self._roots * (turned(normal) @ _STENCILS)
        width = hole.shape[1]
        pixels = (rows * width + columns)[:, None] + [0, 1, width, width + 1]
        layout = entries.ravel(), pixels.repeat(3, 0).ravel(), np.arange(0, entries.size + 1, 4)
        terms = sparse.csr_array(layout, (3 * len(rows), hole.size))
        self._free, self._fixed = terms[:, hole.ravel()], terms[:, ~hole.ravel()]
        system = (self._free.T @ self._free).tocsc()
        system.data[np.abs(system.data) < 1e-12] = 0
        system.eliminate_zeros()
        self._solver = splu(
            system,
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )

    def __call__(self, image: Floats32, wanted: ArrayLike = 0) -> Floats32:
        """Fill an image of shape (rows, columns, channels), whose hidden pixels are not read.

        `wanted` is (cells, 3, channels): the `turned` slopes to come nearest to.
        """
        targets = (self._roots * wanted).reshape(self._free.shape[0], -1)
        filled = image.copy()
        misfit = targets - self._fixed @ image[~self._hole]
        filled[self._hole] = self._solver.solve(self._free.T @ misfit)
        return filled
