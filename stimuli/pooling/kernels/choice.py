"""Which kernels can take a tensor."""

import importlib.util
import subprocess
import warnings
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor

SINGLE = torch.float32, torch.complex64
LONG_RUN = ContextVar("long_run", default=False)
"""Whether the caller will evaluate often enough to repay the half second of loading numba."""


@cache
def _has_numba() -> bool:
    return importlib.util.find_spec("numba") is not None


@cache
def _has_triton() -> bool:
    try:
        importlib.import_module("triton").runtime.driver.active.get_current_target()
    except (
        ImportError,
        RuntimeError,
        AssertionError,
        OSError,
        subprocess.SubprocessError,
    ) as error:
        # It needs a C compiler and Python's headers, and torch for Windows comes without it.
        warnings.warn(
            f"Synthesis on a GPU is several times slower without Triton: {error}", None, 1
        )
        return False
    return True


def suits_numba(tensor: Tensor) -> bool:
    """Single precision on a CPU, with numba installed."""
    return tensor.dtype in SINGLE and tensor.device.type == "cpu" and _has_numba()


def suits_triton(tensor: Tensor) -> bool:
    """On a GPU, where Triton works."""
    return tensor.is_cuda and _has_triton()
