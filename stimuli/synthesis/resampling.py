"""Images at other sizes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from metamerlab.registry import Border
from metamerlab.stimuli.pooling.pyramid import by_image


def resample(images: Tensor, shape: Sequence[int], border: Border) -> Tensor:
    """Images at another size, by cropping or padding their spectra."""
    if border == "mirror":
        for axis in (-2, -1):
            images = torch.cat([images, images.flip(axis)], axis)
        doubled = resample(images, [2 * size for size in shape], "wrap")
        return doubled[..., : shape[0], : shape[1]].contiguous()
    spectrum = by_image(torch.fft.rfft2, images, norm="forward")
    rows = (min(images.shape[-2], shape[0]) + 1) // 2
    columns = (min(images.shape[-1], shape[1]) + 1) // 2
    resized = spectrum.new_zeros(*images.shape[:-2], shape[0], shape[1] // 2 + 1)
    for kept in (slice(rows), slice(1 - rows, None)):
        resized[..., kept, :columns] = spectrum[..., kept, :columns]
    return by_image(torch.fft.irfft2, resized, tuple(shape), norm="forward")


def halved(images: Tensor, border: Border) -> Tensor:
    """Images at half their size, rounded up."""
    return resample(images, [(size + 1) // 2 for size in images.shape[-2:]], border)
