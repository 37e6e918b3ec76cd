"""Level 1: symbols, which are directions of a jet. Its length, the gain, is kept apart.

A vocabulary is closed under quarter turns, mirroring and reversal of contrast. So each image
teaches sixteen times as much, and none of these changes what is filled in.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from metamerlab.stimuli.symbols.gabor import ANGLES, Floats32

Symbols = NDArray[np.int16]
BLANK = -1
"""In place of a symbol, where there is no contrast or no image."""
MIN_GAIN = 1e-3
"""About thrice what rounding to 8 bits leaves in a jet of the finest scale."""
ORBIT = 16
MOVES = np.array(
    [np.diag([y, x])[::order] for order in (1, -1) for y in (1, -1) for x in (1, -1)], np.intp
)
"""The eight symmetries of a square, as matrices on (row, column)."""


def _on_jets(move: NDArray[np.intp]) -> Floats32:
    """The matrix that takes the jet of an image to that of the moved image."""
    waves = np.stack([np.sin(ANGLES), np.cos(ANGLES)])
    match = (waves.T @ move @ waves).round(6)
    same = np.abs(match) == 1
    # A wave that comes to point backward changes the sign of its odd response.
    matrix = np.kron(same, np.diag([1, 0])) + np.kron(same * match, np.diag([0, 1]))
    return matrix.astype(np.float32)


_ACTIONS = np.array([sign * _on_jets(move) for sign in (1, -1) for move in MOVES])
_PRODUCTS = np.einsum("aij,bjk,cik->abc", _ACTIONS, _ACTIONS, _ACTIONS, optimize=True).argmax(2)
REVERSAL = len(MOVES)
"""The row of `renamings` that reverses contrast."""


@cache
def renamings(size: int) -> Symbols:
    """(16, size): what each symbol becomes under each of `MOVES`, and then with reversal too."""
    orbit, member = np.divmod(np.arange(size), ORBIT)
    return np.asarray(orbit * ORBIT + _PRODUCTS[:, member], np.int16)


def moved(plane: Symbols, move: int, size: int) -> Symbols:
    """The plane of symbols that the image would give after a row of `renamings`."""
    matrix = MOVES[move % len(MOVES)]
    down, right = matrix.sum(1)
    turned = (plane if matrix[0, 0] else plane.swapaxes(0, 1))[::down, ::right]
    return np.append(renamings(size)[move], np.int16(BLANK))[turned]


def expand(prototypes: Floats32) -> Floats32:
    """The vocabulary, (symbols, 16), in which each prototype is followed by its other forms."""
    return np.asarray(np.einsum("gij,pj->pgi", _ACTIONS, prototypes).reshape(-1, 16), np.float32)


def gains(jets: Floats32) -> Floats32:
    """The length of each jet."""
    return np.asarray(np.sqrt(np.einsum("...i,...i", jets, jets)), np.float32)


def unit(vectors: Floats32) -> Floats32:
    """Each at length 1, or 0 if it has none."""
    return np.asarray(vectors / gains(vectors)[..., None].clip(1e-20))


def nearest(vectors: Floats32, among: Floats32) -> Symbols:
    """For each row, the row of `among` at the smallest angle."""
    found = np.empty(len(vectors), np.int16)
    step = 2**18 // len(among)
    across = np.ascontiguousarray(among.T)
    for start in range(0, len(vectors), step):
        found[start : start + step] = (vectors[start : start + step] @ across).argmax(1)
    return found


def quantize(jets: Floats32, vocabulary: Floats32, min_gain: float = MIN_GAIN) -> Symbols:
    """The symbol of each jet, or `BLANK` where its gain is no more than `min_gain`."""
    symbols = np.full(jets.shape[:-1], BLANK, np.int16)
    if vocabulary.any():
        seen = gains(jets) > min_gain
        symbols[seen] = nearest(jets[seen], vocabulary)
    return symbols


def sums_by(labels: Symbols, vectors: Floats32, size: int) -> Floats32:
    """The sum of the vectors that have each label."""
    members = np.ones(len(labels), np.float32), labels, np.arange(len(labels) + 1)
    return np.asarray(sparse.csc_array(members, (size, len(labels))) @ vectors)


def learn_prototypes(jets: Floats32, size: int, rng: np.random.Generator) -> Floats32:
    """Spherical k-means under the symmetries, in which a jet counts by its gain."""
    prototypes = unit(jets[rng.choice(len(jets), size // ORBIT)])
    for _ in range(25):
        sums = sums_by(nearest(jets, expand(prototypes)), jets, size).reshape(-1, ORBIT, 16)
        prototypes = unit(np.einsum("gij,pgi->pj", _ACTIONS, sums) + 1e-9 * prototypes)
    return prototypes
