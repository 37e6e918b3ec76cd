"""Knowledge links: how often two symbols occur together, within a scale or across two.

Only offsets in one eighth of the disc are counted, on all eight moved forms of each plane. The
links at other offsets are the same ones, with their symbols renamed.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from metamerlab.stimuli.symbols.vocabulary import MOVES, REVERSAL, Symbols, moved, renamings

RADIUS = 7
OCTANT = np.array(
    [(y, x) for x in range(RADIUS + 1) for y in range(x + 1) if y * y + x * x <= RADIUS**2]
)
OFFSETS, _FIRST = np.unique(
    np.einsum("mij,oj->moi", MOVES, OCTANT).reshape(-1, 2), axis=0, return_index=True
)
"""Every (row, column) within the radius."""
MOVE_OF, OCTANT_OF = np.divmod(_FIRST, len(OCTANT))
"""Each of `OFFSETS` is this move of this offset in `OCTANT`."""
MIN_EXCESS_SD = 3.0
"""A link is kept if its count is this far above what unrelated symbols would give."""
PRIOR_COUNT = 4.0
"""Added to both counts in a link's ratio, so that a few coincidences say little."""


@dataclass(frozen=True)
class Links:
    """From the symbol at a site to that at each offset, in the same plane or the next finer one."""

    counts: sparse.csr_array
    """Row ``offset * size + first``, column ``second``. Only pairs above chance are held."""
    totals: NDArray[np.int64]
    """(2, offsets, size): how often each symbol was the first of any pair, and the second."""

    def strengths(self) -> sparse.csr_array:
        """log p(second | first) − log p(second), laid out as `counts`. No link counts as chance.

        The term subtracted is the same for all candidates, and makes both directions equal.
        """
        counts = self.counts
        chance = _chance(self.totals, _rows(counts), counts.indices)
        ratio = np.log((counts.data + PRIOR_COUNT) / (chance + PRIOR_COUNT), dtype=np.float32)
        return sparse.csr_array((ratio, counts.indices, counts.indptr), counts.shape)

    def backward(self) -> sparse.csr_array:
        """`strengths` with row ``offset * size + second`` and column ``first``."""
        table = self.strengths()
        size = self.totals.shape[2]
        blocks = [table[start : start + size].T.tocsr() for start in range(0, table.shape[0], size)]
        return sparse.csr_array(sparse.vstack(blocks, format="csr"))


def _rows(table: sparse.csr_array) -> NDArray[np.intp]:
    return np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))


def _chance(
    totals: NDArray[np.int64], rows: NDArray[np.integer], columns: NDArray[np.integer]
) -> NDArray[np.float64]:
    first, second = totals
    shares = second / second.sum(1, keepdims=True).clip(1)
    return np.asarray(first.ravel()[rows] * shares[rows // totals.shape[2], columns])


class Tally:
    """Counts pairs as planes go by, and holds only the pairs that have occurred.

    With a `step` of 2, the first plane of each two has a site on every other site of the second.
    """

    def __init__(self, size: int, step: int) -> None:
        self._size, self._step = size, step
        self._tables = [sparse.csr_array((size, size), dtype=np.int64) for _ in OCTANT]
        self._waiting: list[tuple[Symbols, Symbols]] = []
        self._pairs = 0

    def add(self, first: Symbols, second: Symbols) -> None:
        """Count a plane with itself, or with the next finer one."""
        rows, columns = (self._step * (side - 1) + 1 for side in first.shape)
        self._waiting.append((first, second[:rows, :columns]))
        self._pairs += len(MOVES) * first.size
        # Merging costs as much as a table holds, so it waits for as many new pairs.
        if self._pairs > max(2**21, self._tables[1].nnz):
            self._merge()

    def _merge(self) -> None:
        size = self._size
        step = self._step
        forms = []
        for planes in self._waiting:
            for move in range(len(MOVES)):
                first, second = (moved(plane, move, size).astype(np.int32) for plane in planes)
                # Each symbol is raised by one, so that a blank is 0.
                forms.append(((first + 1) * (size + 1), np.pad(second + 1, (0, RADIUS))))
        keys = np.empty(self._pairs, np.intp)
        for index, (y, x) in enumerate(OCTANT):
            end = 0
            for first, second in forms:
                start, end = end, end + first.size
                there = second[y::step, x::step][: first.shape[0], : first.shape[1]]
                np.add(first, there, out=keys[start:end].reshape(first.shape))
            self._tables[index] = self._tables[index] + _counted(keys, size + 1)[1:, 1:]
        self._waiting, self._pairs = [], 0

    def links(self, kept_first: NDArray[np.bool_], kept_second: NDArray[np.bool_]) -> Links:
        """The links among the symbols that are kept."""
        self._merge()
        negative = renamings(self._size)[REVERSAL]
        tables = []
        totals = np.zeros((2, len(OCTANT), self._size), np.int64)
        for index, counted in enumerate(self._tables):
            table = counted + counted[negative][:, negative]
            totals[:, index] = table.sum(1), table.sum(0)
            rows, columns = _rows(table), table.indices
            chance = _chance(totals[:, index : index + 1], rows, columns)
            above = table.data > chance + MIN_EXCESS_SD * np.sqrt(chance + 1)
            table.data *= above & kept_first[rows] & kept_second[columns]
            table.eliminate_zeros()
            tables.append(table.sorted_indices())
        return Links(sparse.csr_array(sparse.vstack(tables, format="csr")), totals)


def _counted(keys: NDArray[np.intp], size: int) -> sparse.csr_array:
    """How often each key occurs, as a square table."""
    if size**2 <= 4 * len(keys):
        every = np.bincount(keys, minlength=size**2)
        found = np.flatnonzero(every > 0)
        counts = every[found]
    else:
        found, counts = np.unique(keys.astype(np.int32), return_counts=True)
    starts = np.searchsorted(found, np.arange(size + 1) * size).astype(np.int32)
    return sparse.csr_array((counts, (found % size).astype(np.int32), starts), (size, size))
