"""Maps in one padded buffer, where a product of a map and a shifted map is just two offsets."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class Padding:
    """The layout for maps of one `shape`, with `spare` zeros at the end of each row.

    Attributes
    ----------
    lefts, rights
        For each term, where its two factors' first samples lie in an image's flattened buffer.
    """

    def __init__(
        self, shape: tuple[int, int], terms: Sequence[tuple[int, int, int, int]], spare: int = 0
    ) -> None:
        left, right, down, across = np.array(terms).T
        self.shape, self.pad = shape, int(np.abs([down, across]).max())
        self.padded = shape[0] + 2 * self.pad, shape[1] + 2 * self.pad + spare
        self.stride, self.plane = self.padded[1], self.padded[0] * self.padded[1]
        corner = self.pad * self.stride + self.pad
        self.lefts = left * self.plane + corner
        self.rights = right * self.plane + corner + down * self.stride + across

    def _margins(self, buffer: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each margin with the samples that it repeats: columns first, then whole rows."""
        pad, (height, width) = self.pad, self.shape
        return [
            (buffer.narrow(axis, margin, pad), buffer.narrow(axis, inner, pad))
            for axis, size in ((-1, width), (-2, height))
            for margin, inner in ((0, size), (size + pad, pad))
        ]

    def _inside(self, buffer: Tensor) -> Tensor:
        return buffer.narrow(-2, self.pad, self.shape[0]).narrow(-1, self.pad, self.shape[1])

    def fill(self, maps: Sequence[Tensor]) -> Tensor:
        """A buffer of (batch, n, rows, columns) stacks, whose margins wrap around."""
        sizes = [stack.shape[1] for stack in maps]
        buffer = maps[0].new_empty(len(maps[0]), sum(sizes), *self.padded)
        buffer[..., self.shape[1] + 2 * self.pad :].zero_()
        for place, stack in zip(torch.split(self._inside(buffer), sizes, 1), maps, strict=True):
            place.copy_(stack)
        for margin, inner in self._margins(buffer):
            margin.copy_(inner)
        return buffer

    def fold(self, gradient: Tensor) -> Tensor:
        """The adjoint of `fill`, as one stack. It works in place."""
        for margin, inner in reversed(self._margins(gradient)):
            inner.add_(margin)
        return self._inside(gradient)
