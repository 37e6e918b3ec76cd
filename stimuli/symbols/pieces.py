"""Detail for a hole, from blocks of the symbols around it that fit together like puzzle pieces.

The most probable symbols in a texture are those of a grating, so drawing them gives ripples. Here a
candidate is a whole block that occurs near the hole. Those that resemble the sketch in lightness
and contrast compete, and the links choose among them.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from metamerlab.stimuli.symbols.confabulation import SymbolField
from metamerlab.stimuli.symbols.gabor import STRIDES_PX, Floats32
from metamerlab.stimuli.symbols.surfaces import Mask, Surface, slopes
from metamerlab.stimuli.symbols.vocabulary import BLANK

SCALES = 2
GRID_PX = STRIDES_PX[SCALES - 1]
"""Pieces move by whole sites of the scales whose links choose them."""
MAX_SIDE_PX = 64
CONTRAST_WEIGHT, CONTRAST_EXCESS = 5.0, 1.25
"""Matching a smooth sketch favors dull pieces, so more contrast is asked for than the rim has."""
SHORTLIST, FINALISTS, TOLERANCE = 200, 30, 1.5
"""How many pass the coarse match and the fine one, and by what factor they may trail the best."""
_NUDGES = np.argwhere(np.ones((GRID_PX + 1,) * 2)) - GRID_PX // 2
"""The winner may then move by part of a site, so that thin lines meet."""


def blurred(image: Floats32, sd_px: float, seen: Mask | None = None) -> Floats32:
    """A Gaussian blur of (rows, columns, channels), over only the pixels that are `seen`."""
    if seen is None:
        return ndimage.gaussian_filter(image, (sd_px, sd_px, 0), truncate=3)
    weights = seen[..., None].astype(np.float32)
    return np.asarray(blurred(image * weights, sd_px) / blurred(weights, sd_px).clip(1e-6))


def _guide(sketch: Floats32, gray: Floats32, hole: Mask, surface: Surface) -> Floats32:
    """What a piece should match: the sketch, and the rim's contrast carried along its contours."""
    maps = [blurred(sketch, 0.5) / np.float32(np.sqrt(sketch.shape[2]))]
    finer = gray
    for sd_px in (1, 2.5, 6):
        coarser = blurred(gray, sd_px, ~hole)
        contrast = np.sqrt(blurred((finer - coarser) ** 2, 1.5 * sd_px, ~hole))
        asked = surface(contrast)
        asked[hole] *= CONTRAST_EXCESS
        maps.append(CONTRAST_WEIGHT * asked)
        finer = coarser
    guide = np.concatenate(maps, 2)
    return np.asarray(guide - guide[hole].mean(0))


class _Matcher:
    """Weighted squared distances from blocks of a guide to one other."""

    def __init__(self, blocks: Floats32, colors: int) -> None:
        flat = blocks.reshape(len(blocks), blocks.shape[1], -1)
        self._blocks, self._colors = flat, colors
        self._squares = np.square(flat).sum(1)

    def __call__(self, target: Floats32, weights: Floats32) -> Floats32:
        weights, target = weights.ravel() / weights.sum(), target.reshape(len(target), -1)
        products = self._blocks.reshape(len(self._blocks), -1) @ (target * weights).ravel()
        distances = self._squares @ weights - 2 * products + (target**2 @ weights).sum()
        # Only a piece's slopes are used, so its mean matters less.
        for color in range(self._colors):
            distances -= 0.75 * (self._blocks[:, color] @ weights - target[color] @ weights) ** 2
        return np.asarray(distances.clip(0) + 1e-8)


def _sources(depth_px: Floats32) -> tuple[int, NDArray[np.intp]]:
    """The pieces' side, and the corners of those that lie wholly outside the hole."""
    radius = depth_px.max()
    step = 2 * GRID_PX
    for side in range(int(np.clip(round(0.9 * radius / step) * step, step, MAX_SIDE_PX)), 0, -step):
        deepest = ndimage.maximum_filter(depth_px, side, origin=-side // 2, mode="constant", cval=1)
        deepest = deepest[::GRID_PX, ::GRID_PX]
        corners = np.argwhere((deepest <= -4) & (deepest > -max(64, 1.5 * side))) * GRID_PX
        if len(corners) >= SHORTLIST or side == step:
            break
    return side, corners


def lay_pieces(
    field: SymbolField, sketch: Floats32, gray: Floats32, depth_px: Floats32, surface: Surface
) -> Floats32:
    """The `slopes` of overlapping pieces that cover the hole, laid from the rim inward.

    `field` holds the visible symbols, and gains those of each piece as it is laid.
    """
    hole = depth_px > 0
    visible = slopes(sketch)
    side, corners = _sources(depth_px)
    if not len(corners):
        return visible
    half = side // 2
    step = side // 8
    colors = sketch.shape[2]
    guide = _guide(sketch, gray, hole, surface)

    def blocks(image: NDArray[np.generic]) -> Floats32:
        """Indexed by a corner plus `side`, since a piece may hang over the image's edge."""
        padded = np.pad(image, [(side, side)] * 2 + [(0, 0)] * (image.ndim - 2))
        return np.asarray(sliding_window_view(padded, (side, side), (0, 1)))

    fine, hidden = blocks(guide), blocks(hole)
    rough = blocks(blurred(guide, 0.4 * (step - 1)))[..., step // 2 :: step, step // 2 :: step]
    rough_match = _Matcher(rough[tuple(corners.T + side)], colors)
    taper = np.sin(np.pi * (np.arange(side, dtype=np.float32) + 0.5) / side)
    taper = np.outer(taper, taper)
    depths = np.pad(depth_px, (0, half), "edge")[::half, ::half]
    places = np.argwhere(depths > -side)[np.argsort(depths[depths > -side], kind="stable")]
    laid = np.zeros((hole.shape[0] + 2 * side, hole.shape[1] + 2 * side, 3, colors), np.float32)
    cover = np.zeros(laid.shape[:2], np.float32)
    uses = np.ones(len(corners), np.float32)
    for place in (places - 1) * half:
        y, x = place + side
        if (weights := taper * hidden[y, x]).max() < 0.4:
            continue
        pooled = weights.reshape(8, step, 8, step).sum((1, 3))
        costs = rough_match(rough[y, x], pooled) * uses
        few = np.argpartition(costs, min(SHORTLIST, len(costs) - 1))[:SHORTLIST]
        fine_match = _Matcher(fine[tuple(corners[few].T + side)], colors)
        costs = fine_match(fine[y, x], weights) * uses[few]
        order = np.argsort(costs, kind="stable")[:FINALISTS]
        finalists = corners[few[order[costs[order] <= TOLERANCE * costs.min()]]]
        winner = _choose(field, place, finalists, taper)
        nudged = (winner + _NUDGES).clip(0, np.subtract(hole.shape, side))
        costs = _Matcher(fine[tuple(nudged.T + side)], colors)(fine[y, x], taper)
        top, left = nudged[costs.argmin()]
        # A piece that has been used is handicapped, or the hole would fill with copies of it.
        uses[np.abs(corners - winner).max(1) < 0.6 * half] += 0.5
        share = taper**16
        piece = visible[top : top + side, left : left + side]
        laid[y : y + side, x : x + side] += share[..., None, None] * piece
        cover[y : y + side, x : x + side] += share
    return np.asarray(laid / cover.clip(1e-30)[..., None, None])[side:-side, side:-side]


def _choose(
    field: SymbolField, place: NDArray[np.intp], corners: NDArray[np.intp], taper: Floats32
) -> NDArray[np.intp]:
    """The corner of the piece whose symbols are most excited at `place`. They join the field."""
    scores = np.zeros(len(corners))
    copies = []
    for scale, stride in enumerate(STRIDES_PX[:SCALES]):
        block = np.argwhere(taper[::stride, ::stride] > 0.4)
        sites = block + place // stride
        open_ = np.asarray(((sites >= 0) & (sites < field.depths[scale].shape)).all(1))
        open_[open_] = field.symbols[field.index(scale, sites[open_])] == BLANK
        sites, sources = sites[open_], field.index(scale, block[open_] + corners[:, None] // stride)
        copies.append((field.index(scale, sites), sources))
        if len(sites) and len(corners) > 1:
            excitation = field.excitation(scale, field.votes(scale, sites), len(sites))
            symbols = field.symbols[sources]
            scores += (excitation[np.arange(len(sites)), symbols] * (symbols != BLANK)).sum(1)
    best = scores.argmax()
    for values in (field.symbols, field.gains):
        for targets, sources in copies:
            values[targets] = values[sources[best]]
    return np.asarray(corners[best])
