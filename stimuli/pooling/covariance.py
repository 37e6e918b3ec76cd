"""Covariances of maps, and of their shifted copies, under every window.

Each product is reduced as it is formed, so hundreds of product images are never held at once.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.kernels.choice import suits_numba, suits_triton


class Term(NamedTuple):
    """The map `left` times the map `right`, read `down` rows and `across` columns further on."""

    left: int
    right: int
    down: int = 0
    across: int = 0


class Products(Protocol):
    """The primitive: weighted sums, in each pooling cell, of every term and of its right factor."""

    def sums(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """From (batch, n, rows, columns) stacks, (2, batch, terms, cells) and what to save."""

    def gradient(self, saved: Tensor, weights: Tensor) -> Tensor:
        """The gradient of ``(sums * weights).sum()``, of shape (batch, maps, rows, columns)."""


class TorchProducts:
    """`Products` in plain torch, for any device and precision."""

    def __init__(self, pooling: Pooling, terms: Sequence[Term]) -> None:
        self.pooling, self.terms = pooling, terms

    def sums(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        stack = torch.cat(list(maps), 1)
        sums = []
        for left, right, down, across in self.terms:
            shifted = stack[:, right].roll((-down, -across), (1, 2))
            both = torch.cat([stack[:, left] * shifted, shifted])
            sums.append(self.pooling.gather.each(both.flatten(1)))
        return torch.stack(sums, 1).view(2, len(stack), len(sums), -1), stack

    def gradient(self, saved: Tensor, weights: Tensor) -> Tensor:
        gradient = torch.zeros_like(saved)
        for k, (left, right, down, across) in enumerate(self.terms):
            spread = self.pooling.spread.each(weights[:, :, k].flatten(0, 1).contiguous())
            product, alone = spread.view(2, *saved[:, 0].shape)
            gradient[:, left].addcmul_(product, saved[:, right].roll((-down, -across), (1, 2)))
            gradient[:, right] += alone.addcmul_(product, saved[:, left]).roll(
                (down, across), (1, 2)
            )
        return gradient


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, products: Products, *maps: Tensor) -> Tensor:
        sums, saved = products.sums(maps)
        ctx.products, ctx.sizes = products, [stack.shape[1] for stack in maps]
        ctx.save_for_backward(saved)
        return sums

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NotImplementedError("Pooled covariances have no second derivative.")
        return None, *ctx.products.gradient(ctx.saved_tensors[0], weights).split(ctx.sizes, 1)


class PooledCovariance(nn.Module):
    """μ(ab) − μ(a)μ(b) for each term, where μ is a window's mean. Shifts wrap around the grid.

    The sums are done by a compiled kernel for single precision, where there is one.
    """

    lefts: Tensor

    def __init__(self, pooling: Pooling, terms: Sequence[Term]) -> None:
        super().__init__()
        self.pooling, self.terms = pooling, list(terms)
        # A map's own mean comes with its variance, which the caller must list among the terms.
        lefts = [self.terms.index(Term(term.left, term.left)) for term in self.terms]
        self.register_buffer("lefts", torch.tensor(lefts), persistent=False)
        self._compiled: dict[torch.device, Products] = {}

    def _products(self, like: Tensor) -> Products:
        kind: Callable[[Pooling, Sequence[Term]], Products]
        if suits_numba(like):
            from metamerlab.stimuli.pooling.kernels.products import CompiledProducts as kind
        elif like.dtype == torch.float32 and suits_triton(like):
            from metamerlab.stimuli.pooling.kernels.gpu_products import GpuProducts as kind
        else:
            return TorchProducts(self.pooling, self.terms)
        if like.device not in self._compiled:
            self._compiled[like.device] = kind(self.pooling, self.terms)
        return self._compiled[like.device]

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Covariances, and means of the right factors, each of shape (batch, terms, windows).

        `maps` are stacks of shape (batch, n, rows, columns), numbered in one run by the terms.
        """
        sums = _Sums.apply(self._products(maps[0]), *maps)  # type: ignore[no-untyped-call]
        products, means = self.pooling.means(sums)
        return products - means.index_select(1, self.lefts) * means, means
