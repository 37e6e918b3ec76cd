"""How the CPU kernels share torch's threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch


def in_threads(work: Callable[[int, int], None]) -> None:
    """Call ``work(k, n)`` for each k of torch's n threads, at once."""
    count = torch.get_num_threads()
    if count == 1:
        work(0, 1)
        return
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, range(count), [count] * count))
