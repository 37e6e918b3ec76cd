"""From the arrays that users hold to the tensors that models take, and back."""

import threading

import numpy as np
import torch
from torch import Tensor

from metamerlab.errors import InputError
from metamerlab.stimuli.images import Image as Image
from metamerlab.stimuli.images import checked_image as checked_image

_LOADING = threading.Lock()


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or for None a CUDA device if there is one and else the CPU."""
    known = ["cpu"] + [f"cuda:{k}" for k in range(torch.cuda.device_count())]
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if str(name) not in known and f"{name}:0" not in known:
        raise InputError(f"There is no device '{name}' here. Use {' or '.join(known)}.")
    device = torch.device(name)
    if device.type == "cuda":
        # torch loads its GPU solvers at their first use, and fails if two threads get there at once.
        with _LOADING:
            one = torch.ones(1, 1, device=device)
            torch.linalg.solve_triangular(one, one, upper=True)
    return device


def to_tensor(image: Image) -> Tensor:
    """A copy of shape (channels, height, width)."""
    return torch.tensor(np.atleast_3d(image)).permute(2, 0, 1).contiguous()


def to_image(tensor: Tensor) -> Image:
    """The inverse of `to_tensor`."""
    return tensor.detach().permute(1, 2, 0).squeeze(2).contiguous().cpu().numpy()
