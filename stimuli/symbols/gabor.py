"""Level 0: Gabor jets at 5 scales and 8 orientations, odd and even, and their exact inverse."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

Floats32 = NDArray[np.float32]
SCALES, ORIENTATIONS = 5, 8
STRIDES_PX = tuple(2 << scale for scale in range(SCALES))
"""Between the sites of each scale, finest first. Each is half of the scale's wavelength."""
ANGLES = np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS
"""Of the wave vectors, clockwise from rightward."""
RADIAL_SD, TANGENTIAL_SD = 0.3, 0.22
"""Of a filter's Gaussian in the frequency plane, as shares of its peak frequency."""
GAMMA = 2.2


@dataclass(frozen=True)
class Jets:
    """All that an image holds."""

    planes: tuple[Floats32, ...]
    """For each scale, (rows, columns, 16): the even and odd response of each orientation.

    Site (i, j) lies on pixel (i, j) times the scale's stride.
    """
    residual: Floats32
    """The low-pass and the high-pass image, stacked."""
    shape: tuple[int, int]


class _Band(NamedTuple):
    where: tuple[NDArray[np.intp], NDArray[np.intp]]
    gain: Floats32


class _Bank(NamedTuple):
    bands: list[list[_Band]]
    residual: Floats32
    power: Floats32


def lightness(image: Floats32) -> Floats32:
    """The values that jets are taken of. In linear light, highlights would outweigh all else."""
    return np.asarray(image ** np.float32(1 / GAMMA), np.float32)


def luminance(values: Floats32) -> Floats32:
    """The inverse of `lightness`, within 0..1."""
    return np.asarray(values.clip(0, 1) ** np.float32(GAMMA), np.float32)


def _bands(shape: tuple[int, int], stride: int) -> Iterator[_Band]:
    peak = 0.5 / stride
    for angle in ANGLES:
        sin = math.sin(angle)
        cos = math.cos(angle)
        indices = []
        offsets = []
        for size, center in zip(shape, (peak * sin, peak * cos), strict=True):
            # Of the frequencies that the sites confuse, take the one nearest to the peak.
            count = size // stride
            index = np.arange(count)
            index += count * np.round((center * size - index) / count).astype(int)
            indices.append(index % size)
            offsets.append(((index / size - center) / peak).astype(np.float32))
        y, x = offsets[0][:, None], offsets[1]
        radial, tangential = x * cos + y * sin, y * cos - x * sin
        gain = np.exp(-0.5 * ((radial / RADIAL_SD) ** 2 + (tangential / TANGENTIAL_SD) ** 2))
        # Lowered by 0.4%, it ends before zero frequency and before the sites' aliases.
        gain = (gain - math.exp(-0.5 / RADIAL_SD**2)).clip(0).astype(np.float32)
        yield _Band((indices[0][:, None], indices[1]), gain)


@lru_cache(2)
def _bank(shape: tuple[int, int]) -> _Bank:
    bands = [list(_bands(shape, stride)) for stride in STRIDES_PX]
    power = np.zeros(shape, np.float32)
    for band in (band for scale in bands for band in scale):
        power[band.where] += band.gain**2
    power = (power + np.roll(power[::-1, ::-1], 1, (0, 1))) / 2
    frequency = np.hypot(fft.fftfreq(shape[0])[:, None], fft.fftfreq(shape[1])).astype(np.float32)
    low = np.exp(-0.5 * (frequency * STRIDES_PX[-1] / 0.25) ** 2)
    high = 0.5 * ((frequency - 0.3) / 0.2).clip(0, 1) ** 2
    return _Bank(bands, np.stack([low, high]), power + low**2 + high**2)


def _spectrum(image: Floats32) -> tuple[NDArray[np.complex64], _Bank]:
    """Of the image, mirrored at its bottom and right up to a whole number of the coarsest sites."""
    padded = np.pad(image, [(0, -side % STRIDES_PX[-1]) for side in image.shape], "symmetric")
    spectrum = fft.fft2(padded.astype(np.float32), norm="forward")
    return np.asarray(spectrum, np.complex64), _bank(padded.shape)


def jet_planes(image: Floats32) -> tuple[Floats32, ...]:
    """The `planes` of `analyze` alone."""
    spectrum, bank = _spectrum(image)
    planes = []
    for bands in bank.bands:
        responses = fft.ifft2([spectrum[b.where] * b.gain for b in bands], norm="forward")
        planes.append(np.ascontiguousarray(np.moveaxis(responses, 0, 2)).view(np.float32))
    return tuple(planes)


def mirrored_planes(image: Floats32) -> Iterator[Floats32]:
    """The jets on an image that is mirrored at its edges, since wrapping would draw them in."""
    border = STRIDES_PX[-1]
    planes = jet_planes(np.pad(image, border, "symmetric"))
    for plane, stride in zip(planes, STRIDES_PX, strict=True):
        rows, columns = image[::stride, ::stride].shape
        yield plane[border // stride :, border // stride :][:rows, :columns]


def analyze(image: Floats32) -> Jets:
    """The jets of a gray image of any size, which is taken to wrap around."""
    spectrum, bank = _spectrum(image)
    residual = fft.ifft2(spectrum * bank.residual, norm="forward").real
    return Jets(jet_planes(image), np.asarray(residual, np.float32), image.shape)


def invert(jets: Jets) -> Floats32:
    """The image whose jets are nearest to these, by the dual frame."""
    bank = _bank(jets.residual.shape[1:])
    spectrum = (fft.fft2(jets.residual, norm="forward") * bank.residual).sum(0)
    for plane, bands in zip(jets.planes, bank.bands, strict=True):
        responses = np.ascontiguousarray(plane, np.float32).view(np.complex64)
        parts = fft.fft2(np.moveaxis(responses, 2, 0), norm="forward")
        for band, part in zip(bands, parts, strict=True):
            spectrum[band.where] += part * band.gain
    image = fft.ifft2(spectrum / bank.power, norm="forward").real
    return np.asarray(image[: jets.shape[0], : jets.shape[1]], np.float32)


def energies(jets: Floats32) -> Floats32:
    """Of each orientation: the last axis goes from 16 to 8."""
    return jets[..., ::2] ** 2 + jets[..., 1::2] ** 2
