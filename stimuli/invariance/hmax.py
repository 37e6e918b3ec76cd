"""The first two layers of HMAX: Gabor responses (S1), and their local maxima (C1)."""

import math

import numpy as np
import scipy.fft
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from metamerlab.errors import InputError
from metamerlab.stimuli.windows import Windows

ORIENTATIONS, MAX_BANDS = 4, 8
ASPECT = 0.3
DARK = 0.01
"""A luminance that is added in quadrature to each patch, so that black has no contrast."""


def gray(image: Tensor) -> Tensor:
    """The luminance of a batch of gray or linear RGB images."""
    if image.shape[1] == 1:
        return image
    red, green, blue = image.chunk(3, 1)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def _disc(size_px: int) -> NDArray[np.bool_]:
    y, x = np.indices((size_px, size_px)) - size_px // 2
    return np.asarray(np.hypot(x, y) <= size_px / 2)


def gabors(size_px: int) -> NDArray[np.float64]:
    """The four even filters of one size, on a disc, each with zero mean and unit norm."""
    y, x = np.indices((size_px, size_px)) - size_px // 2
    sigma = 0.0036 * size_px**2 + 0.35 * size_px + 0.18
    angles = np.arange(ORIENTATIONS)[:, None, None] * math.pi / ORIENTATIONS
    across, along = x * np.cos(angles) + y * np.sin(angles), y * np.cos(angles) - x * np.sin(angles)
    envelope = np.exp(-(across**2 + (ASPECT * along) ** 2) / (2 * sigma**2))
    filters = envelope * np.cos(2 * math.pi * across * 0.8 / sigma)
    disc = _disc(size_px)
    filters = (filters - filters[:, disc].mean(1)[:, None, None]) * disc
    return np.asarray(filters / np.linalg.norm(filters, axis=(1, 2), keepdims=True))


class S1(nn.Module):
    """|filter · patch| / ‖patch‖ at every pixel, and the larger of each band's two sizes.

    Band b has filters of 7 + 4b and 9 + 4b pixels. Images are mirrored beyond their edges.
    """

    gains: Tensor

    def __init__(self, shape: tuple[int, int], bands: int) -> None:
        super().__init__()
        if not 1 <= bands <= MAX_BANDS:
            raise InputError(f"C1 has from 1 to {MAX_BANDS} scales, not {bands}.")
        sizes = range(7, 7 + 4 * bands, 2)
        if min(shape) < sizes[-1]:
            raise InputError(
                f"C1 with {bands} scales needs {sizes[-1]} pixels on each side, not "
                f"{shape[1]} × {shape[0]}. Use a larger image, or fewer scales."
            )
        self.shape = shape
        self.margin = sizes[-1] // 2
        self.padded = [scipy.fft.next_fast_len(side + 2 * self.margin, True) for side in shape]
        self.areas = [int(_disc(size).sum()) for size in sizes]
        gains = []
        for size in sizes:
            kernels = np.zeros((ORIENTATIONS + 1, *self.padded), np.float32)
            kernels[:, :size, :size] = [*gabors(size), _disc(size)]
            # An even kernel about the origin has a real spectrum.
            gains.append(scipy.fft.rfft2(np.roll(kernels, -(size // 2), (1, 2))).real)
        self.register_buffer("gains", torch.from_numpy(np.stack(gains)), persistent=False)

    def _filtered(self, spectrum: Tensor, gains: Tensor) -> Tensor:
        maps: Tensor = torch.fft.irfft2(spectrum * gains, self.padded)
        return maps.narrow(2, self.margin, self.shape[0]).narrow(3, self.margin, self.shape[1])

    def forward(self, image: Tensor) -> list[Tensor]:
        """From (batch, 1, height, width) to (batch, orientations, pixels) for each band."""
        padded = nn.functional.pad(image, [self.margin] * 4, "reflect")
        plain, squared = (torch.fft.rfft2(x, self.padded) for x in (padded, padded * padded))
        responses = [
            self._filtered(plain, gains[:-1]).abs()
            * (self._filtered(squared, gains[-1:]) + area * DARK**2).rsqrt()
            for gains, area in zip(self.gains, self.areas, strict=True)
        ]
        pairs = zip(responses[::2], responses[1::2], strict=True)
        return [torch.maximum(small, large).flatten(2) for small, large in pairs]


class Maxima(nn.Module):
    """The maximum under each block of 2 × 2 cells, so that neighbors overlap by half.

    Parameters
    ----------
    first, second
        Each pixel's cell along two coordinates.
    around
        The number of cells in a full turn of the second, if it wraps.
    """

    cell: Tensor
    members: Tensor
    sizes: Tensor

    def __init__(self, first: NDArray[np.int64], second: NDArray[np.int64], around: int = 0):
        super().__init__()
        first, second = first - first.min(), second % around if around else second - second.min()
        width = around or int(second.max()) + 1
        used, cell = np.unique((first * width + second).ravel(), return_inverse=True)
        # Each cell starts a block. Where a neighbor holds no pixel, the cell stands in for it.
        rows, columns = np.divmod(used, width)
        beside = (columns + 1) % around if around else np.minimum(columns + 1, width - 1)
        wanted = np.stack([(rows + down) * width + x for down in (0, 1) for x in (columns, beside)])
        found = np.searchsorted(used, wanted).clip(max=len(used) - 1)
        members = np.where(used[found] == wanted, found, found[0])
        # A block at the far edge would only repeat half of the one before it.
        whole = (rows < max(rows.max(), 1)) & (bool(around) | (columns < max(width - 1, 1)))
        whole |= ~np.isin(np.arange(len(used)), members[:, whole])
        self.cells = len(used)
        members = members[:, whole]
        arrays = {"cell": cell, "members": members, "sizes": np.bincount(cell)[members].sum(0)}
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    @classmethod
    def on_grid(cls, shape: tuple[int, int], band: int) -> "Maxima":
        """Squares of 8 + 2·band pixels, on a grid that is symmetric about the image's center."""
        step = 4 + band
        rows, columns = ((np.arange(side) - side // 2) // step for side in shape)
        down, across = np.meshgrid(rows, columns, indexing="ij")
        return cls(down, across)

    @classmethod
    def under(cls, windows: Windows) -> "Maxima":
        """Regions as large as cosine windows are at half maximum."""
        first, second = (
            np.floor(2 * np.broadcast_to(axis, windows.shape)).astype(np.int64)
            for axis in windows.coordinates(*np.indices(windows.shape, float, sparse=True))
        )
        return cls(first.clip(-1), second, 2 * windows.counts[1] * windows.circular)

    def of_cells(self, maps: Tensor) -> Tensor:
        """From (batch, maps, pixels), none negative, to each cell's maximum."""
        cells = maps.new_zeros(*maps.shape[:2], self.cells)
        return cells.scatter_reduce(2, self.cell.expand_as(maps), maps, "amax")

    def forward(self, maps: Tensor) -> Tensor:
        """Each block's maximum, of shape (batch, maps, blocks)."""
        return self.of_cells(maps)[..., self.members].amax(2)

    def ceilings(self, maxima: Tensor) -> Tensor:
        """The most that each cell may hold, where the blocks have these maxima."""
        each = maxima.repeat(1, 1, len(self.members))
        cells = maxima.new_full((*maxima.shape[:2], self.cells), torch.inf)
        return cells.scatter_reduce(2, self.members.flatten().expand_as(each), each, "amin")

    def softened(self, maps: Tensor, power: int) -> Tensor:
        """Power means in place of the maxima. They pass a gradient to every pixel."""
        sums = maps.new_zeros(*maps.shape[:2], self.cells)
        sums = sums.index_add(2, self.cell, (maps + 1e-3) ** power)[..., self.members].sum(2)
        return torch.pow(sums / self.sizes, 1 / power)
