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
    with ThreadPoolExecutor(count - 1) as pool:
        others = [pool.submit(work, k, count) for k in range(1, count)]
        work(0, count)
        for other in others:
            other.result()


def share(total: int, k: int, n: int) -> tuple[int, int]:
    """Where the kth of n equal parts begins and ends."""
    return total * k // n, total * (k + 1) // n
