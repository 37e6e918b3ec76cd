"""When the kernels are used, and how they share torch's threads."""

import importlib.util
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from torch import Tensor


@cache
def _has_numba() -> bool:
    return importlib.util.find_spec("numba") is not None


def suits(tensor: Tensor) -> bool:
    """Whether a kernel can take this tensor: single precision, on a CPU, with numba installed."""
    single = tensor.dtype in (torch.float32, torch.complex64)
    return single and tensor.device.type == "cpu" and _has_numba()


def in_threads(work: Callable[[int, int], None]) -> None:
    """Call ``work(k, n)`` for each k of torch's n threads, at once."""
    count = torch.get_num_threads()
    if count == 1:
        work(0, 1)
        return
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, range(count), [count] * count))
