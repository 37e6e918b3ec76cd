"""Filling a hole with Portilla-Simoncelli texture, sampled from the image around it."""

import numpy as np
from scipy import ndimage

from metamerlab.errors import InputError
from metamerlab.stimuli.images import Image
from metamerlab.stimuli.symbols.pieces import blurred
from metamerlab.stimuli.symbols.surfaces import Mask, Surface
from metamerlab.stimuli.synthesis import synthesize_texture

MIN_SIDE_PX = 16
RIM_PX = 8


def _sample(detail: Image, image: Image, hole: Mask, side: int) -> Image:
    """The `detail` of the visible square that is most like the rim in mean and contrast."""
    rim = ndimage.maximum_filter(hole, 2 * RIM_PX + 1) & ~hole
    clear = ndimage.distance_transform_cdt(np.pad(~hole, 1))[1:-1, 1:-1]
    reach = min(side // 2, int(clear.max()) - 1)
    grain = np.abs(detail - blurred(detail, 2, ~hole))
    features = np.concatenate([image, 2 * np.abs(detail), 4 * grain], 2)
    means = ndimage.uniform_filter(features, (2 * reach + 1, 2 * reach + 1, 1))
    unlike = ((means - features[rim].mean(0)) ** 2).sum(2)
    y, x = np.unravel_index(np.where(clear > reach, unlike, np.inf).argmin(), hole.shape)
    return detail[y - reach : y + reach + 1, x - reach : x + reach + 1]


def fill_with_texture(
    image: Image, hole: Mask, seed: int, device: str | None
) -> tuple[Image, bool]:
    """Synthesize detail over a smooth surface, in lightness of shape (rows, columns, channels).

    Returns the image, and whether the synthesis converged.
    """
    if min(hole.shape) < MIN_SIDE_PX:
        raise InputError(
            f"Texture needs an image of {MIN_SIDE_PX} pixels a side or more. Use another method."
        )
    (box,) = ndimage.find_objects(hole.astype(np.uint8))
    side = max(span.stop - span.start for span in box)
    # Statistics say nothing of where it is light and where dark, so the rim decides that.
    shading = Surface(hole)(blurred(image, max(side / 6, 4), ~hole))
    detail = np.where(hole[..., None], 0, image - shading)
    sample = _sample(detail, image, hole, max(side, 32))
    if np.ptp(sample, axis=(0, 1)).max() < 1e-5:
        return Surface(hole)(image), True
    margin = max(side // 4, 24)
    near = tuple(slice(max(span.start - margin, 0), span.stop + margin) for span in box)
    start, kept = detail[near], ~hole[near]
    short = np.subtract(kept.shape, sample.shape[:2]).clip(0)
    sample = np.pad(sample, [*((n // 2, n - n // 2) for n in short), (0, 0)], "symmetric")
    sample = sample[: kept.shape[0], : kept.shape[1]]
    gray = image.shape[2] == 1 or not np.ptp(image, axis=2).any()
    sample, start = (((a[..., 0] if gray else a) + 1).clip(0, 2) / 2 for a in (sample, start))
    scales = min(4, int(np.log2(min(kept.shape))) - 2)
    made = synthesize_texture(
        sample, seed=seed, start=start, keep=kept, scales=scales, device=device
    )
    shading[near] += np.atleast_3d(made.image) * 2 - 1
    return shading, made.converged
