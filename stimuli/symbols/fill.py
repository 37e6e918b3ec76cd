"""Filling the holes of an image: by confabulation, with texture, or smoothly."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from metamerlab.errors import InputError
from metamerlab.stimuli.images import Image, checked_image
from metamerlab.stimuli.symbols.drawing import draw
from metamerlab.stimuli.symbols.gabor import lightness, luminance
from metamerlab.stimuli.symbols.model import SymbolModel
from metamerlab.stimuli.symbols.surfaces import Mask, Surface
from metamerlab.stimuli.symbols.training import load_model

FillMethod = Literal["confabulation", "texture", "smooth"]
METHODS: tuple[FillMethod, ...] = get_args(FillMethod)
MAX_HOLE_PIXELS, MAX_HOLES = 2**20, 1000
SURROUND_PX = 128
"""How far from a hole the image is read."""


def separate_holes(hidden: Mask) -> list[NDArray[np.intp]]:
    """The rows and columns, (2, n), of each hole. It is an error if they cannot be filled."""
    if not hidden.any():
        raise InputError("The hole covers no pixel of the image. Move it, or enlarge it.")
    if hidden.all():
        raise InputError("The hole covers the whole image. Leave some of it to fill from.")
    rows, columns = (np.flatnonzero(hidden.any(axis)) for axis in (1, 0))
    top, left = rows[0], columns[0]
    labels, count = ndimage.label(
        hidden[top : rows[-1] + 1, left : columns[-1] + 1], np.ones((3, 3))
    )
    if count > MAX_HOLES:
        raise InputError(f"{count:,} holes are over the limit of {MAX_HOLES:,}. Use fewer.")
    if (largest := np.bincount(labels[labels > 0]).max()) > MAX_HOLE_PIXELS:
        raise InputError(
            f"A hole of {largest:,} pixels is over the limit of {MAX_HOLE_PIXELS:,}. Reduce it."
        )
    places = ndimage.value_indices(labels, ignore_value=0).values()
    return [np.add(pixels, [[top], [left]]) for pixels in places]


def fill(
    image: ArrayLike,
    hidden: ArrayLike,
    method: FillMethod = "confabulation",
    *,
    model: SymbolModel | None = None,
    seed: int = 0,
    device: str | None = None,
    name: object = "The image",
    warn: Callable[[str], object] | None = None,
) -> NDArray[Any]:
    """A copy of an image whose hidden pixels are made up from those around them.

    Parameters
    ----------
    image
        Linear values in 0..1, gray or RGB. The hidden ones are never read, and may be NaN.
        The result is in double precision if this is, and else in single.
    hidden
        A mask of the image's (height, width), with holes of any shape.
    model
        For confabulation. By default the embedded one.
    seed, device
        For texture. The other methods leave nothing to chance.
    name
        What errors call the image.
    warn
        Hears of each hole whose texture did not converge.
    """
    given, hidden = np.asarray(image), np.asarray(hidden, bool)
    if method not in METHODS:
        raise InputError(f"There is no method '{method}'. Use {', '.join(METHODS)}.")
    if hidden.ndim != 2 or hidden.shape != given.shape[:2]:
        raise InputError(f"The mask has shape {hidden.shape}, and the image {given.shape}.")
    holes = separate_holes(hidden)
    known = given.copy()
    known[hidden] = 0
    single = checked_image(known, name)
    result = known if known.dtype.kind == "f" and known.itemsize > 4 else single
    model = (model or load_model()) if method == "confabulation" else None
    # A hole's neighbors must hold something while it is filled, so all are first made smooth.
    stages: list[FillMethod] = ["smooth", method] if len(holes) > 1 else [method]
    for stage in dict.fromkeys(stages):
        for pixels in holes:
            reach = 1 if stage == "smooth" else SURROUND_PX
            first, last = (pixels.min(1) - reach).clip(0), pixels.max(1) + reach + 1
            around = tuple(map(slice, first, last))
            window = np.atleast_3d(result[around])
            hole = np.zeros(window.shape[:2], bool)
            hole[tuple(pixels - first[:, None])] = True
            made, converged = _fill_window(
                window.astype(np.float32), hole, stage, model, seed, device
            )
            if warn and not converged:
                row, column = pixels.mean(1)
                warn(f"the texture at pixel {column:.0f},{row:.0f} did not converge.")
            visible = window[~hidden[around]]
            window[hole] = made[hole].astype(result.dtype).clip(visible.min(0), visible.max(0))
    return result


def _fill_window(
    image: Image,
    hole: Mask,
    method: FillMethod,
    model: SymbolModel | None,
    seed: int,
    device: str | None,
) -> tuple[Image, bool]:
    """The filled image, and whether the method converged, as all but texture must."""
    if min(hole.shape) == 1:
        # A surface needs cells of two pixels by two.
        wide, mask = image.repeat(2, axis := hole.shape.index(1)), hole.repeat(2, axis)
        made, converged = _fill_window(wide, mask, method, model, seed, device)
        return made[: len(hole), : hole.shape[1]], converged
    if method == "smooth":
        return Surface(hole)(image), True
    if model:
        return luminance(draw(lightness(image), hole, model).finished), True
    from metamerlab.stimuli.symbols.texture import fill_with_texture

    made, converged = fill_with_texture(lightness(image), hole, seed, device)
    return luminance(made), converged
