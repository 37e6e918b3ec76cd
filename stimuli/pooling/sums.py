"""Weighted sums, in each pooling cell, of functions of the samples.

Each has a plain form here, and may have a compiled one in `kernels`, with a `sums` and its
`gradient`. Those modules are loaded only when they are used.
"""

import importlib
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from metamerlab.stimuli.pooling.cells import Cells
from metamerlab.stimuli.pooling.kernels.choice import LONG_RUN, suits_numba, suits_triton
from metamerlab.stimuli.pooling.linear import apply_linear
from metamerlab.stimuli.pooling.pointwise import power
from metamerlab.stimuli.pooling.pyramid import ORIENTATIONS

LARGE = 2**20
"""Samples. Here the matrices outgrow the cache, and every kernel is worth loading."""
MEDIUM = 2**16
"""Samples times channels. Here the kernel for bands is worth loading in a `LONG_RUN`."""


def _is_compiled(cells: Cells, maps: Tensor, least_samples: int = 0) -> bool:
    return cells.is_bilinear and len(cells.places) >= least_samples and suits_numba(maps)


def _plain_sums(cells: Cells, maps: Tensor) -> Tensor:
    return apply_linear(
        lambda x: (cells.gather(x.device).each(x.contiguous()),),
        lambda x: (cells.spread(x.device).each(x.contiguous()),),
        maps.flatten(0, -2),
    )[0]


def _plain_powers(cells: Cells, maps: Tensor, exponents: tuple[int, ...]) -> Tensor:
    sums = [_plain_sums(cells, maps.double() ** exponent) for exponent in exponents]
    return torch.stack(sums, 1).flatten(0, 1)


def _with_pairs(maps: Tensor) -> Tensor:
    if maps.shape[1] != 3:
        return maps
    return torch.cat([maps, (maps + maps.roll(1, 1)) / math.sqrt(2)], 1)


def _plain_energies(cells: Cells, maps: Tensor) -> Tensor:
    return _plain_sums(cells, power(_with_pairs(maps)))


def sample_sums(cells: Cells, maps: Tensor) -> Tensor:
    """From real maps (maps, samples) to (maps, cells)."""
    if _is_compiled(cells, maps, LARGE):
        return power_sums(cells, maps, (1,)).float()
    return _plain_sums(cells, maps)


def power_sums(cells: Cells, maps: Tensor, exponents: tuple[int, ...]) -> Tensor:
    """Of powers up to 4, from (maps, samples) to (maps × exponents, cells) in double precision."""
    if _is_compiled(cells, maps):
        return _compiled("powers", _plain_powers, cells, maps.contiguous(), exponents)
    return _plain_powers(cells, maps, exponents)


def energy_sums(cells: Cells, maps: Tensor) -> Tensor:
    """Of |z|², from (images, channels, filters, samples) to (images × energies × filters, cells).

    Three channels give six energies: their own, and half that of the sum of each two.
    """
    if not maps.is_complex():
        if _is_compiled(cells, maps, LARGE):
            return power_sums(cells, _with_pairs(maps).flatten(0, 2), (2,)).float()
    elif maps.shape[2] == ORIENTATIONS:
        if _is_compiled(cells, maps, MEDIUM // maps.shape[1] if LONG_RUN.get() else LARGE):
            return _compiled("energies", _plain_energies, cells, maps.contiguous())
        if suits_triton(maps):
            return _compiled("gpu_sparse", _plain_energies, cells, _with_pairs(maps))
    return _plain_energies(cells, maps)


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, name: str, plain: Callable[..., Tensor], cells: Cells, maps: Tensor, *more: Any
    ) -> Tensor:
        kernels = importlib.import_module(f"metamerlab.stimuli.pooling.kernels.{name}")
        ctx.called = kernels, plain, cells, more
        ctx.save_for_backward(maps)
        sums: Tensor = kernels.sums(cells, maps.detach(), *more)
        return sums

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        kernels, plain, cells, more = ctx.called
        (maps,) = ctx.saved_tensors
        if torch.is_grad_enabled():  # A second derivative is wanted.
            sums = plain(cells, maps, *more)
            (gradient,) = torch.autograd.grad(sums, maps, weights, create_graph=True)
        else:
            gradient = kernels.gradient(cells, maps.detach(), weights, *more)
        return None, None, None, gradient, *[None for _ in more]


_compiled: Callable[..., Tensor] = _Compiled.apply
