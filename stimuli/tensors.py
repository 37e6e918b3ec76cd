"""From the arrays that users hold to the tensors that models take, and back."""

import numpy as np
import torch
from torch import Tensor

from metamerlab.errors import InputError
from metamerlab.stimuli.images import Image as Image
from metamerlab.stimuli.images import checked_image as checked_image


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or for None a CUDA device if there is one and else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    known = ["cpu"] + [f"cuda:{k}" for k in range(torch.cuda.device_count())]
    if str(name) not in known and f"{name}:0" not in known:
        raise InputError(f"There is no device '{name}' here. Use {' or '.join(known)}.")
    return torch.device(name)


def to_tensor(image: Image) -> Tensor:
    """A copy of shape (channels, height, width)."""
    return torch.tensor(np.atleast_3d(image)).permute(2, 0, 1).contiguous()


def to_image(tensor: Tensor) -> Image:
    """The inverse of `to_tensor`."""
    return tensor.detach().permute(1, 2, 0).squeeze(2).contiguous().cpu().numpy()
