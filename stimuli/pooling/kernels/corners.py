"""What the CPU's pooling kernels share: each sample's four cells, and a lattice for each thread."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from metamerlab.stimuli.pooling.cells import Cells
from metamerlab.stimuli.pooling.kernels.threads import in_threads, share

# Unsigned indices spare numba its test for negative ones.
ONE, TWO = np.arange(1, 3, dtype=np.uint64)
compiled = njit(cache=True, nogil=True, fastmath={"contract"})


@njit(inline="always")
def corners(where: Any, p: Any) -> Any:
    """Four pairs of a cell in `Cells.padded` and the weight of sample p in it."""
    places, columns = where
    row, column = np.floor(places[p, 0]), np.floor(places[p, 1])
    down, across = places[p, 0] - row, places[p, 1] - column
    up, back = np.float32(1) - down, np.float32(1) - across
    cell = np.uint64((np.int64(row) + 1) * columns + np.int64(column) + 1)
    below = cell + np.uint64(columns)
    return (
        (cell, up * back),
        (cell + ONE, up * across),
        (below, down * back),
        (below + ONE, down * across),
    )


def over_samples(kernel: Callable[..., None], cells: Cells, *arrays: Any) -> None:
    """Call ``kernel(where, *arrays, begin, end)``, with the samples shared among the threads."""
    where = cells.places, cells.padded[1]
    in_threads(lambda k, n: kernel(where, *arrays, *share(len(cells.places), k, n)))


def summed(
    kernel: Callable[..., None], cells: Cells, columns: int, dtype: Any, *arrays: Any
) -> Tensor:
    """Let ``kernel(where, *arrays, lattice, begin, end)`` add to a lattice of (cells, columns)."""
    where = cells.places, cells.padded[1]
    lattices = np.zeros((torch.get_num_threads(), math.prod(cells.padded), columns), dtype)
    in_threads(lambda k, n: kernel(where, *arrays, lattices[k], *share(len(cells.places), k, n)))
    for lattice in lattices[1:]:
        lattices[0] += lattice
    return torch.from_numpy(lattices[0])
