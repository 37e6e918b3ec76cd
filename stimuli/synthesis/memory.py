"""Reusing memory from one evaluation to the next.

Linux's allocator gives large blocks back to the system as soon as they are freed. Every evaluation
then pays to have its pages cleared and mapped again, which takes longer than its FFTs.
"""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The settings of glibc's mallopt.
TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX, ARENA_MAX = -1, -3, -4, -8
KEEPING = {TRIM_THRESHOLD: -1, MMAP_MAX: 0, ARENA_MAX: 1}
"""Nothing is given back, and all threads draw on one heap."""
USUAL = {TRIM_THRESHOLD: 2**26, MMAP_THRESHOLD: 2**25, MMAP_MAX: 2**16}
"""Where glibc's own settings end up in a program that uses large arrays."""
_LOCK = threading.Lock()
_users = 0


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep freed memory in this process, and give it back when the last such block ends."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    _count(1)
    try:
        yield
    finally:
        _count(-1)


def _count(change: int) -> None:
    global _users
    libc = ctypes.CDLL(None)
    with _LOCK:
        _users += change
        for setting, value in (KEEPING if _users else USUAL).items():
            libc.mallopt(setting, value)
        if not _users:
            libc.malloc_trim(0)
