"""How the CPU kernels share torch's threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """New threads start too late to be of much use. A forked process needs its own."""
    return ThreadPoolExecutor(os.cpu_count())


def in_threads(work: Callable[[int, int], None]) -> None:
    """Call ``work(k, n)`` for each k of torch's n threads, at once."""
    count = torch.get_num_threads()
    others = [_helpers(os.getpid()).submit(work, k, count) for k in range(1, count)]
    try:
        work(0, count)
    finally:
        for other in others:
            other.result()


def share(total: int, k: int, n: int) -> tuple[int, int]:
    """Where the kth of n equal parts begins and ends."""
    return total * k // n, total * (k + 1) // n
