"""Recording a function's GPU kernels once, and replaying them without Python.

An evaluation launches about a thousand kernels, and launching takes longer than running them.
"""

import threading
from collections.abc import Callable, Hashable
from functools import cache
from typing import Generic, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
_RECORDING = threading.Lock()
"""A process can record only one graph at a time, whichever GPUs its threads use."""


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """One for each GPU, since cuBLAS keeps a workspace for every stream that it meets."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


class Replay(Generic[T]):
    """Calls ``function(tensor)``, which must launch the same kernels whenever `key` is the same.

    Any other tensor that it reads must stay in place. What it returns lasts until the next call.
    """

    def __init__(self, like: Tensor, allowed: bool) -> None:
        """Without a GPU, or unless `allowed`, the function is simply called."""
        self._input = torch.empty_like(like) if allowed and like.is_cuda else None
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, T]] = {}
        self._warm: set[Hashable] = set()

    def __call__(self, key: Hashable, function: Callable[[Tensor], T], tensor: Tensor) -> T:
        if self._input is None or key not in self._warm:  # A first call compiles and plans.
            self._warm.add(key)
            return function(tensor)
        with torch.cuda.device(tensor.device):
            if key not in self._graphs:
                graph, stream = torch.cuda.CUDAGraph(), _stream(tensor.device)
                pool = next((earlier.pool() for earlier, _ in self._graphs.values()), None)
                with _RECORDING, torch.cuda.graph(graph, pool, stream, "thread_local"):
                    self._graphs[key] = graph, function(self._input)
            graph, result = self._graphs[key]
            self._input.copy_(tensor)
            graph.replay()
        return result
