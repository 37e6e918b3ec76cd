"""The arrays that users hold. Nothing here needs torch."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metamerlab.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Image = NDArray[np.float32]
"""Linear values in 0..1, of shape (height, width) or (height, width, 3)."""


def checked_image(values: ArrayLike, name: object) -> Image:
    """`values` as an `Image`, or an error that starts with `name`."""
    array = np.asarray(values)
    if array.ndim < 2 or array.shape[2:] not in ((), (3,)) or not array.size:
        raise InputError(
            f"{name}: an image has shape (height, width) or (height, width, 3), not {array.shape}."
        )
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name}: an image holds real numbers, not {array.dtype}.")
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0][:2]
        raise InputError(
            f"{name}: the pixel at row {row}, column {column} is NaN or infinite. "
            "Give every pixel a luminance in 0..1."
        )
    if array.min() < 0 or array.max() > 1:
        raise InputError(
            f"{name}: values run from {array.min():g} to {array.max():g}. "
            "Scale them to linear luminance in 0..1."
        )
    return np.ascontiguousarray(array, dtype=np.float32)


def plot_image(image: ArrayLike, ax: "Axes | None" = None, title: str = "") -> "Axes":
    """Draw linear luminance or RGB as an sRGB screen should show it, on `ax` or a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    linear = checked_image(image, "The image")
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    ax.imshow(encoded.clip(0, 1), cmap="gray", vmin=0, vmax=1)
    ax.set(title=textwrap.fill(title, 32), xticks=[], yticks=[])
    return ax
