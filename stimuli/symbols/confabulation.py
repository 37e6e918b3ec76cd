"""Choosing each missing symbol as the one that makes its known neighbors most probable."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from metamerlab.stimuli.symbols import gabor
from metamerlab.stimuli.symbols.gabor import SCALES, STRIDES_PX, Floats32
from metamerlab.stimuli.symbols.links import MOVE_OF, OCTANT, OCTANT_OF, OFFSETS, RADIUS
from metamerlab.stimuli.symbols.model import SymbolModel
from metamerlab.stimuli.symbols.vocabulary import BLANK, MOVES, gains, quantize, renamings

Sites = NDArray[np.intp]
"""(n, 2): rows and columns in one plane."""
MIN_GAIN = 1e-5
"""Lower than in training, so that faint contours continue too."""
SPOILED_STRIDES = 0.5
"""A site this near to the hole has seen too much of it, and is confabulated as well."""
_DOUBLED = np.exp(2j * gabor.ANGLES).astype(np.complex64)


class Votes(NamedTuple):
    """The known neighbors of some sites, one entry each."""

    site: NDArray[np.intp]
    neighbor: NDArray[np.intp]
    """An index into the field's arrays."""
    own_scale: NDArray[np.bool_]
    row: NDArray[np.int32]
    """In the model's `incoming`."""
    move: NDArray[np.intp]


class SymbolField:
    """The five planes of an image's symbols, laid end to end with a blank border around each.

    Beside a symbol it keeps what the symbol leaves out: the gain, and the exact `tilt`. That is a
    complex number whose angle is twice the wave's, and whose length, up to 1, says how well one
    orientation describes the place.
    """

    def __init__(self, model: SymbolModel, image: Floats32, depth_px: Floats32) -> None:
        """`depth_px` is each pixel's distance into the hole, and is negative outside it."""
        self.model = model
        self._undo = np.argsort(renamings(model.size)[: len(MOVES)], 1).astype(np.int32)
        self.depths = [depth_px[::stride, ::stride] / stride for stride in STRIDES_PX]
        self._shapes = np.array([depth.shape for depth in self.depths]) + 2 * (RADIUS + 1)
        self._starts = np.append(0, self._shapes.prod(1).cumsum())
        self.symbols = np.full(self._starts[-1], BLANK, np.int16)
        self.gains = np.zeros(self._starts[-1], np.float32)
        self.tilts = np.zeros(self._starts[-1], np.complex64)
        for scale, plane in enumerate(gabor.mirrored_planes(image)):
            jets = plane * (self.depths[scale] <= -SPOILED_STRIDES)[..., None]
            self.plane(self.symbols, scale)[:] = quantize(jets, model.vocabularies[scale], MIN_GAIN)
            self.plane(self.gains, scale)[:] = gain = gains(jets)
            tilt = ndimage.gaussian_filter(gabor.energies(jets) @ _DOUBLED, 1.5)
            self.plane(self.tilts, scale)[:] = tilt / (
                ndimage.gaussian_filter(gain**2, 1.5) + 1e-20
            )

    def plane(self, values: NDArray[Any], scale: int) -> NDArray[Any]:
        """A view of one scale of `symbols`, `gains` or `tilts`."""
        whole = values[self._starts[scale] : self._starts[scale + 1]].reshape(self._shapes[scale])
        return whole[RADIUS + 1 : -RADIUS - 1, RADIUS + 1 : -RADIUS - 1]

    def index(self, scale: int, sites: Sites) -> NDArray[np.intp]:
        """Where sites lie in the arrays."""
        rows, columns = sites[..., 0] + RADIUS + 1, sites[..., 1] + RADIUS + 1
        return np.asarray(self._starts[scale] + rows * self._shapes[scale, 1] + columns)

    def votes(self, scale: int, sites: Sites) -> Votes:
        """From the same scale and the two beside it."""
        # Index 0 is in the border, and stands for no neighbor.
        at = np.zeros((len(sites), 3, len(OFFSETS)), np.intp)
        before = sites[:, None] - OFFSETS
        at[:, 0] = self.index(scale, before) * OFFSETS.any(1)
        if scale < SCALES - 1:
            at[:, 1] = self.index(scale + 1, before >> 1) * (~(before[..., 0] | before[..., 1]) & 1)
        if scale:
            at[:, 2] = self.index(scale - 1, 2 * sites[:, None] + OFFSETS)
        site, source, offset = known = np.nonzero(self.symbols[at] != BLANK)
        neighbor, move = at[known], MOVE_OF[offset]
        row = (source * len(OCTANT) + OCTANT_OF[offset]).astype(np.int32) * self.model.size
        row += self._undo[move, self.symbols[neighbor]]
        return Votes(site, neighbor, source == 0, row, move)

    def excitation(self, scale: int, votes: Votes, count: int) -> Floats32:
        """(sites, symbols): Σ log p(neighbor | symbol), less a constant."""
        table = self.model.incoming[scale]
        moves = len(MOVES)
        where = (votes.site * moves + votes.move).astype(np.int32), votes.row
        ones = np.ones(len(votes.row), np.float32)
        evidence = sparse.csr_array((ones, where), (count * moves, table.shape[0]))
        each = (evidence @ table).toarray().reshape(count, -1)
        renamed = self._undo + np.arange(moves)[:, None] * self.model.size
        return np.asarray(each.take(renamed, 1).sum(1), np.float32)

    def settle(self, scale: int, sites: Sites) -> None:
        """Give each site its most excited symbol, and the gain and tilt of those that chose it."""
        votes = self.votes(scale, sites)
        if not len(votes.site):
            return
        winners = self.excitation(scale, votes, len(sites)).argmax(1)
        strength = self.model.incoming[scale][
            votes.row, self._undo[votes.move, winners[votes.site]]
        ]

        def total(values: NDArray[np.floating]) -> NDArray[np.floating]:
            return np.asarray(np.bincount(votes.site, values, len(sites)), float)

        support = strength**2
        their_gain = self.gains[votes.neighbor].astype(float)
        own = support * votes.own_scale
        gain = total(own * their_gain) / total(own).clip(1e-30)
        # The winner sets the orientation, and only neighbors that are near to it can refine it.
        theirs = self.tilts[votes.neighbor]
        say = support * their_gain
        wanted = gabor.energies(self.model.vocabularies[scale][winners]) @ _DOUBLED
        alike = np.cos(np.angle(theirs) - np.angle(wanted)[votes.site]).clip(0) ** 4
        angle = np.arctan2(total(say * alike * theirs.imag), total(say * alike * theirs.real))
        length = total(say * alike * np.abs(theirs)) / total(say * (0.2 + 0.8 * alike)).clip(1e-30)
        at = self.index(scale, sites)
        self.symbols[at] = np.where(gain > 0, winners, BLANK)
        self.gains[at], self.tilts[at] = gain, length * np.exp(1j * angle)

    def confabulate(self) -> None:
        """Settle the hole's sites at all scales, ring by ring from the rim inward."""
        rings = []
        most = 2**19 // self.model.size
        for scale, depth in enumerate(self.depths):
            sites = np.argwhere(depth > -SPOILED_STRIDES)
            # A ring goes in two halves, like a checkerboard, so that the second hears the first.
            turn = np.floor(depth[tuple(sites.T)]) + sites.sum(1) % 2 / 2
            rings += [(t * STRIDES_PX[scale], scale, sites[turn == t]) for t in np.unique(turn)]
        for _, scale, sites in sorted(rings, key=lambda ring: (ring[0], -ring[1])):
            for start in range(0, len(sites), most):
                self.settle(scale, sites[start : start + most])

    def contours(self, points_px: Floats32) -> "Contours":
        """What the confabulated symbols of all scales say of the contours at points, (2, n)."""
        energy, tilt = np.full(points_px.shape[1], 1e-14), np.zeros(points_px.shape[1], complex)
        for scale, stride in enumerate(STRIDES_PX):
            made = self.depths[scale] > -SPOILED_STRIDES
            slope = made * (self.plane(self.gains, scale) / stride) ** 2
            for total, values in (energy, slope), (tilt, slope * self.plane(self.tilts, scale)):
                smooth = ndimage.gaussian_filter(values, 0.7)
                total += ndimage.map_coordinates(
                    smooth, points_px / stride, order=1, mode="nearest"
                )
        return Contours(np.angle(tilt) / 2, np.abs(tilt) / energy, energy)


@dataclass(frozen=True)
class Contours:
    """One entry for each point."""

    normal: NDArray[np.float64]
    """The angle across the contour, clockwise from rightward."""
    coherence: NDArray[np.float64]
    """From 0 with no orientation to about 0.95 on a straight line."""
    energy: NDArray[np.float64]
    """Proportional to the squared gradient."""
