"""The arrays that users hold. Nothing here needs torch."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metamerlab.errors import InputError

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
