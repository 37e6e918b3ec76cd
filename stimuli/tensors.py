"""From the arrays that users hold to the tensors that models take, and back."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from metamerlab.errors import InputError

Image = NDArray[np.float32]
"""Linear values in 0..1, of shape (height, width) or (height, width, 3)."""


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or for None a CUDA device if there is one and else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    known = ["cpu"] + [f"cuda:{k}" for k in range(torch.cuda.device_count())]
    if str(name) not in known and f"{name}:0" not in known:
        raise InputError(f"There is no device '{name}' here. Use {' or '.join(known)}.")
    return torch.device(name)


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


def to_tensor(image: Image) -> Tensor:
    """A copy of shape (channels, height, width)."""
    return torch.tensor(np.atleast_3d(image)).permute(2, 0, 1).contiguous()


def to_image(tensor: Tensor) -> Image:
    """The inverse of `to_tensor`."""
    return tensor.detach().permute(1, 2, 0).squeeze(2).contiguous().cpu().numpy()
