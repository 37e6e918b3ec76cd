"""From confabulated symbols to the pixels of a hole."""

import copy
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from metamerlab.stimuli.symbols.confabulation import SymbolField
from metamerlab.stimuli.symbols.gabor import Floats32
from metamerlab.stimuli.symbols.model import SymbolModel
from metamerlab.stimuli.symbols.pieces import blurred, lay_pieces
from metamerlab.stimuli.symbols.surfaces import Mask, Surface, cells_of, slopes, turned

LEAST_LEAK = 1e-3
COHERENCES = 0.1, 0.88
"""Over this range the leak across a contour falls from 1 to its least."""


@dataclass(frozen=True)
class Drawing:
    """The stages of a fill, each (rows, columns, channels) in lightness."""

    field: SymbolField
    """With the hole's symbols confabulated."""
    sketch: Floats32
    """The rim carried along the contours that those symbols make."""
    finished: Floats32


def _main_color(image: Floats32, near: Mask) -> Floats32:
    """The mix of channels that varies most near the hole, so that edges of hue alone count."""
    if image.shape[2] == 1:
        return np.ones((1, 1), np.float32)
    colors = image[near] - image[near].mean(0)
    axis = np.linalg.eigh(colors.T.astype(float) @ colors)[1][:, -1:]
    return np.asarray(axis / np.abs(axis).sum(), np.float32)


def _roughness(visible: Floats32, seen: Mask) -> Floats32:
    """The RMS slope in the direction where it is least. A clean contour has none."""
    right, down = visible[:, :, 0], visible[:, :, 1]
    a, b, c = (blurred(product, 2, seen) for product in (right**2, down**2, right * down))
    return np.asarray(np.sqrt(((a + b) / 2 - np.hypot((a - b) / 2, c)).clip(0)))


def draw(image: Floats32, hole: Mask, model: SymbolModel) -> Drawing:
    """Fill a hole in an image of lightness, (rows, columns, channels)."""
    inward, outward = (np.asarray(ndimage.distance_transform_edt(m)) for m in (hole, ~hole))
    depth_px = (inward - outward).astype(np.float32)
    # The filters reach into the hole, so they are shown a smooth surface there.
    gray = Surface(hole)(image @ _main_color(image, ~hole & (depth_px > -8)))
    seen = SymbolField(model, gray[..., 0], depth_px)
    field = copy.deepcopy(seen, {id(model): model})
    field.confabulate()

    cells = cells_of(hole)
    contours = field.contours(np.array(cells, np.float32) + 0.5)
    leak = LEAST_LEAK ** np.interp(contours.coherence, COHERENCES, (0, 1))
    # A strong contour gives way more easily than a flat region, which keeps it sharp.
    weight = (contours.energy / contours.energy.max() + 0.01) ** -0.5
    along_contours = Surface(hole, contours.normal, leak, weight)
    sketch = along_contours(image)
    pieces = lay_pieces(seen, sketch, gray, depth_px, along_contours)

    # Where a contour stands out of the texture, pieces may not bend it or break it.
    sketched = slopes(sketch)
    rough = along_contours(_roughness(sketched, depth_px < -1.5))[cells].clip(0)
    del along_contours
    contour = blurred((sketched[:, :, :2] ** 2).sum(2), 1.2)[cells].mean(1)
    # The floor keeps a contour's errors from streaking a flat region beside it.
    texture = (rough**2).mean(1) + 0.03 * contour.max() + 1e-12
    leak = np.maximum(leak, (texture / (texture + contour)) ** 2)
    wanted = turned(contours.normal) @ pieces[cells]
    most = 3 * rough + np.abs(wanted[:, 0]) * (0.03 + np.sqrt(leak))[:, None]
    wanted[:, 1] = wanted[:, 1].clip(-most, most)
    return Drawing(field, sketch, Surface(hole, contours.normal, leak)(image, wanted))
