"""The complex steerable pyramid (Portilla & Simoncelli 2000), for images of any size."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, Literal

import numpy as np
import scipy.fft
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from metamerlab.errors import InputError
from metamerlab.registry import Border
from metamerlab.stimuli.pooling.linear import apply_linear

MapKind = Literal["highpass", "bands", "lowpass", "reconstruction", "parents"]
ORIENTATIONS = 4
ORIENTED = ("bands", "parents")
LARGE_SAMPLES = 2**20


@dataclass(frozen=True)
class Grid:
    """Where one level's samples lie, in image pixels. Under mirroring some lie outside it."""

    rows: NDArray[np.float64]
    columns: NDArray[np.float64]
    step_px: float = 1.0

    @classmethod
    def of_pixels(cls, shape: tuple[int, int]) -> "Grid":
        """The image's own pixels."""
        return cls(np.arange(shape[0], dtype=float), np.arange(shape[1], dtype=float))

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and columns."""
        return len(self.rows), len(self.columns)


def check_scales(shape: tuple[int, int], scales: int) -> None:
    """Refuse more scales than an image of this shape holds."""
    if scales < 1 or min(shape) < 2 ** (scales + 2):
        raise InputError(
            f"An image of {shape[1]} × {shape[0]} pixels is too small for {scales} scales, which "
            f"need {2 ** (max(scales, 1) + 2)} on each side. Enlarge it, or change `scales`."
        )


def by_image(transform: Callable[..., Tensor], images: Tensor, *more: Any, **named: Any) -> Tensor:
    """A real FFT of a batch. On a CPU its last bits would otherwise depend on the batch's size."""
    if images.device.type != "cpu" or images.ndim < 3 or len(images) == 1:
        return transform(images, *more, **named)
    return torch.cat([transform(image[None], *more, **named) for image in images])


def _above(radius: Tensor, octave: int) -> Tensor:
    """A gain that rises over the octave ending 2⁻ᵒᶜᵗᵃᵛᵉ of the way to the Nyquist frequency."""
    return radius.log2().add_(octave + 1).clamp_(0, 1).mul_(math.pi / 2).sin_()


def _below(radius: Tensor, octave: int) -> Tensor:
    """The gain whose square complements that of `_above`."""
    return radius.log2().neg_().sub_(octave).clamp_(0, 1).mul_(math.pi / 2).sin_()


def _filtered(image: Tensor, gain: Callable[[Tensor], Tensor]) -> Tensor:
    """Images times a gain that depends on spatial frequency, as a share of the Nyquist limit."""
    height, width = image.shape[-2:]
    y = torch.fft.fftfreq(height, 0.5, device=image.device)[:, None]
    radius = torch.hypot(y, torch.fft.rfftfreq(width, 0.5, device=image.device))
    spectrum = by_image(torch.fft.rfft2, image) * gain(radius)
    return by_image(torch.fft.irfft2, spectrum, (height, width))


def from_scale(image: Tensor, scale: int) -> Tensor:
    """Images (..., height, width) with nothing left but this oriented scale and all coarser."""
    return _filtered(image, lambda radius: _below(radius, scale) ** 2)


def _filter_of(kind: MapKind, level: int) -> tuple[MapKind, int]:
    """Parents are the next level's bands, with their spectra padded."""
    return ("bands", level + 1) if kind == "parents" else (kind, level)


class SteerablePyramid(nn.Module):
    """Splits images of shape (..., height, width) by scale and orientation.

    The result maps (kind, level) to a tensor of shape (..., filters, rows, columns). Level k has
    2⁻ᵏ of the image's rows and columns, rounded up. Every output keeps the image's amplitude:
    multiply by the ratio of pixels to samples for the values of matlabPyrTools and pyrtools.

    ``("highpass", 0)``, ``("lowpass", scales)``
        The real residuals.
    ``("bands", k)``
        Four complex bands, starting with the one that prefers vertical stripes.
    ``("reconstruction", k)``
        The image rebuilt from scale k and all coarser ones.
    ``("parents", k)``
        The bands of scale k + 1, sampled as finely as scale k.

    Parameters
    ----------
    shape
        The images' (height, width).
    scales
        The number of oriented scales.
    border
        Whether the image repeats beyond its edges, or is mirrored there.
    kinds
        The outputs to compute.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        scales: int = 4,
        border: Border = "wrap",
        kinds: tuple[MapKind, ...] = ("highpass", "bands", "lowpass"),
    ) -> None:
        super().__init__()
        check_scales(shape, scales)
        self.scales = scales
        # The margin is one period of the coarsest band, beyond which its filters have died away.
        self.margin = 2 ** (scales + 1) if border == "mirror" else 0
        height, width = (self._pad(axis, size) for axis, size in enumerate(shape))
        self.grids = []
        for level in range(scales + 1):
            rows, columns = (
                np.linspace(0, size, math.ceil(size / 2**level), endpoint=False) - self.margin
                for size in (height, width)
            )
            step = math.sqrt(height * width / (len(rows) * len(columns)))
            self.grids.append(Grid(rows, columns, step))
        levels = {
            "highpass": [0],
            "bands": range(scales),
            "lowpass": [scales],
            "reconstruction": range(scales + 1),
            "parents": range(scales - 1),
        }
        self.outputs = [(k, n) for n in range(scales + 1) for k in kinds if n in levels[k]]
        for kind, level in dict.fromkeys(_filter_of(*output) for output in self.outputs):
            # Stored as real pairs, since Module.to(float64) would cast a complex buffer to real.
            # Oriented filters are imaginary, so that real parts are odd, as third derivatives are.
            gain = self._filters(kind, level)
            pairs = torch.zeros(*gain.shape, 2)
            pairs[..., int(kind in ORIENTED)] = gain
            self.register_buffer(f"{kind}{level}", pairs, persistent=False)

    def _pad(self, axis: int, size: int) -> int:
        if not self.margin:
            return size
        block = 2**self.scales
        padded = block * scipy.fft.next_fast_len(math.ceil((size + 2 * self.margin) / block), True)
        # The gap between the image's end and its next start holds a reflection of each. One fades
        # into the other, since the solver would draw a step between them into the image as a line.
        gap = np.arange(padded - size)
        reflected = np.pad(np.arange(size), len(gap), "symmetric")
        before, after = reflected[: len(gap)], reflected[-len(gap) :]
        share = np.sin(np.pi / 2 * ((gap + 0.5 - len(gap)) / self.margin + 1.5).clip(0, 1)) ** 2
        mixture = np.zeros((len(gap), size), np.float32)
        mixture[gap, after] += 1 - share
        mixture[gap, before] += share
        self.register_buffer(f"mirror{axis}", torch.from_numpy(mixture), persistent=False)
        return int(padded)

    def _filters(self, kind: MapKind, level: int) -> Tensor:
        """Frequency responses, of shape (filters, rows, columns)."""
        y, x = (
            torch.fft.fftfreq(size) * (2 * size / full)
            for size, full in zip(self.grids[level].shape, self.grids[0].shape, strict=True)
        )
        y = y[:, None]
        radius = torch.hypot(x, y).clamp_(min=1e-9)
        if kind == "highpass":
            return _above(radius, 0)[None]
        if kind in ("lowpass", "reconstruction"):
            return _below(radius, level)[None] ** (1 if kind == "lowpass" else 2)
        # 0.8 makes the squares of the four cos³ lobes sum to one.
        radial = (
            _below(radius, level) * _above(radius, level + 1) * (2 * math.sqrt(0.8)) / radius**3
        )
        angles = torch.arange(ORIENTATIONS)[:, None, None] * (math.pi / ORIENTATIONS)
        along: Tensor = x * angles.cos() + y * angles.sin()
        return along.clamp_(min=0).pow_(3).mul_(radial)

    def _gain(self, kind: MapKind, level: int, like: Tensor) -> Tensor:
        return torch.view_as_complex(self.get_buffer(f"{kind}{level}")).to(like.dtype)

    def _corners(self, level: int) -> Iterator[tuple[EllipsisType, slice, slice]]:
        """The four blocks of a spectrum that hold this level's frequencies."""
        rows, columns = (
            (slice((size + 1) // 2), slice(-(size // 2), None)) for size in self.grids[level].shape
        )
        return ((..., row, column) for row in rows for column in columns)

    def _resized(self, spectrum: Tensor, level: int, smaller: int) -> Tensor:
        """A spectrum at a level's size, with the frequencies that the level `smaller` holds."""
        shape = self.grids[level].shape
        if spectrum.shape[-2:] == shape:
            return spectrum
        resized = spectrum.new_zeros(*spectrum.shape[:-2], *shape)
        for corner in self._corners(smaller):
            resized[corner] = spectrum[corner]
        return resized

    def response(self, kind: MapKind, level: int) -> Tensor:
        """The complex gains behind an output, of shape (filters, rows, columns)."""
        own_kind, own_level = _filter_of(kind, level)
        gain = torch.view_as_complex(self.get_buffer(f"{own_kind}{own_level}"))
        return self._resized(gain, level, own_level)

    def _analyze(self, image: Tensor) -> tuple[Tensor, ...]:
        spectra = {0: torch.fft.fft2(image[..., None, :, :], norm="forward")}
        outputs = []
        for kind, level in self.outputs:
            own_kind, own_level = _filter_of(kind, level)
            if own_level not in spectra:
                spectra[own_level] = self._resized(spectra[0], own_level, own_level)
            spectrum, shape = spectra[own_level], self.grids[level].shape
            gain = self._gain(own_kind, own_level, spectrum)
            if kind in ORIENTED:
                filtered = self._resized(spectrum * gain, level, own_level)
                outputs.append(torch.fft.ifft2(filtered, norm="forward"))
                del filtered  # Its memory serves the next.
            else:
                half = (..., slice(shape[1] // 2 + 1))
                filtered = spectrum[half] * gain[half]
                outputs.append(by_image(torch.fft.irfft2, filtered, shape, norm="forward"))
        return tuple(outputs)

    def _adjoint(self, *outputs: Tensor) -> tuple[Tensor]:
        spectra: dict[int, Tensor] = {}
        for name, output in zip(self.outputs, outputs, strict=True):
            kind, level = _filter_of(*name)
            if level not in spectra:
                shape = *output.shape[:-3], *self.grids[level].shape
                spectra[level] = output.new_zeros(shape, dtype=output.dtype.to_complex())
            gain = self._gain(kind, level, spectra[level])
            if kind not in ORIENTED:
                # Only the real part is taken at the end, so half a spectrum can stand for both.
                half = by_image(torch.fft.rfft2, output[..., 0, :, :])
                half[..., 1 : (output.shape[-1] + 1) // 2] *= 2
                columns = (..., slice(half.shape[-1]))
                spectra[level][columns].addcmul_(half, gain[0][columns])
                continue
            # A band for each thread saves memory, and all at once saves calls.
            is_large = output.device.type == "cpu" and output.numel() >= LARGE_SAMPLES
            together = torch.get_num_threads() if is_large else ORIENTATIONS
            for first in range(0, ORIENTATIONS, together):
                some = slice(first, first + together)
                parts = self._resized(torch.fft.fft2(output[..., some, :, :]), level, level)
                for part, own in zip(parts.unbind(-3), gain[some], strict=True):
                    spectra[level].addcmul_(part, own, value=-1)  # An imaginary gain's conjugate.
        total = spectra.pop(0)
        for level, spectrum in spectra.items():
            for corner in self._corners(level):
                total[corner].add_(spectrum[corner])
        return (torch.fft.ifft2(total).real.contiguous(),)

    def extend(self, image: Tensor) -> Tensor:
        """The image on the finest grid: as it is, or with its mirrored margins."""
        if not self.margin:
            return image
        gap = self.get_buffer("mirror0").to(image.dtype) @ image
        image = torch.cat([gap[..., -self.margin :, :], image, gap[..., : -self.margin, :]], -2)
        gap = image @ self.get_buffer("mirror1").to(image.dtype).T
        return torch.cat([gap[..., -self.margin :], image, gap[..., : -self.margin]], -1)

    def forward(self, image: Tensor) -> dict[tuple[MapKind, int], Tensor]:
        """Decompose images."""
        outputs = apply_linear(self._analyze, self._adjoint, self.extend(image))
        return dict(zip(self.outputs, outputs, strict=True))
