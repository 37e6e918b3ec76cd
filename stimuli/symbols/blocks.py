"""Level 2: symbols for the 3 × 3 blocks of level-1 symbols that recur."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metamerlab.stimuli.symbols.gabor import Floats32
from metamerlab.stimuli.symbols.vocabulary import BLANK, Symbols, nearest, sums_by, unit

SIDE = 3
PLACES = np.arange(SIDE**2)
MAX_SYMBOLS = 256
BLOCKS_PER_SYMBOL = 200
PRIOR_COUNT = 30.0
"""How many blocks' worth of the overall frequencies each level-2 symbol starts with."""


def blocks_of(plane: Symbols, step: int = SIDE) -> Symbols:
    """(blocks, 9): those without a blank. At the default step they tile the plane."""
    if min(plane.shape) < SIDE:
        return np.empty((0, SIDE**2), np.int16)
    windows = np.lib.stride_tricks.sliding_window_view(plane, (SIDE, SIDE))
    blocks = windows[::step, ::step].reshape(-1, SIDE**2)
    return np.asarray(blocks[(blocks != BLANK).all(1)])


@dataclass(frozen=True)
class Level2:
    """The level-2 symbols of one scale."""

    counts: NDArray[np.integer]
    """(9, level-1 symbols, level-2 symbols): what each has had at each place."""

    def _frequencies(self) -> NDArray[np.float64]:
        seen = self.counts.sum((0, 2)) + 1.0
        return np.asarray(seen / seen.sum())

    def encode(self, blocks: Symbols) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Each block's level-2 symbol, and the bits that name it and then the block's nine."""
        members = self.counts[0].sum(0)
        given = (self.counts + PRIOR_COUNT * self._frequencies()[:, None]) / (members + PRIOR_COUNT)
        costs = -np.log2(given, dtype=np.float32)
        costs[0] -= np.log2((members + 1) / (members + 1).sum())
        labels, bits = np.empty(len(blocks), np.intp), np.empty(len(blocks))
        for start in range(0, len(blocks), 512):
            part = slice(start, start + 512)
            total = costs[PLACES, blocks[part]].sum(1)
            labels[part], bits[part] = total.argmin(1), total.min(1)
        return labels, bits

    def saving(self, blocks: Symbols) -> float:
        """The share by which that code is shorter than one for each level-1 symbol by itself."""
        return float(1 - self.encode(blocks)[1].sum() / -np.log2(self._frequencies())[blocks].sum())


def learn_level2(blocks: Symbols, vocabulary: Floats32, rng: np.random.Generator) -> Level2:
    """Cluster blocks by the angle between their nine jets, and count what each cluster holds."""
    size = int(np.clip(len(blocks) // BLOCKS_PER_SYMBOL, 1, MAX_SYMBOLS))
    shape = (SIDE**2, len(vocabulary), size)
    labels = np.zeros(len(blocks), np.int16)
    if size > 1:
        some = vocabulary[blocks[rng.choice(len(blocks), 60 * size)]].reshape(60 * size, -1)
        centers = unit(some[:size])
        for _ in range(10):
            centers = unit(sums_by(nearest(some, centers), some, size))
        for start in range(0, len(blocks), 2**14):
            part = vocabulary[blocks[start : start + 2**14]]
            labels[start : start + 2**14] = nearest(part.reshape(len(part), -1), centers)
    cells = np.ravel_multi_index((PLACES, blocks, labels[:, None]), shape)
    return Level2(np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape))
