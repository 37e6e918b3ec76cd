"""The four models of the retina and thalamus in Berardino et al. (2017), from plenoptic."""

import scipy.fft
import torch
from plenoptic import models
from torch import Tensor, nn

from metamerlab.errors import InputError

KERNEL_PX = 31
"""The size for which the published parameters were fitted."""


class _FourierFilter(nn.Module):
    """One of plenoptic's filters, applied by FFT in place of 961 products for each pixel."""

    kernel: Tensor

    def __init__(self, kernel: Tensor, floor: float | None) -> None:
        super().__init__()
        self.register_buffer("kernel", kernel.detach()[:, 0].flip(-2, -1), persistent=False)
        self._floor = floor
        self._gains: dict[tuple[object, ...], Tensor] = {}

    def forward(self, image: Tensor, groups: int = 1) -> Tensor:
        height, width = image.shape[-2:]
        if image.shape[1] != groups or min(height, width) <= KERNEL_PX // 2:
            raise InputError("the front-end models take gray images of 16 × 16 pixels or more.")
        # Local contrast is a root, which would magnify single precision's errors in flat regions.
        dtype = image.dtype if self._floor is None else torch.float64
        padded = nn.functional.pad(image.to(dtype), [KERNEL_PX // 2] * 4, "reflect")
        shape = [scipy.fft.next_fast_len(size, True) for size in padded.shape[-2:]]
        if (key := (*shape, dtype, image.device)) not in self._gains:
            self._gains = {key: torch.fft.rfft2(self.kernel.to(dtype), shape)}
        whole: Tensor = torch.fft.irfft2(torch.fft.rfft2(padded, shape) * self._gains[key], shape)
        valid = whole[..., KERNEL_PX - 1 :, KERNEL_PX - 1 :][..., :height, :width].to(image.dtype)
        return valid if self._floor is None else valid.clamp(min=self._floor)


def _published(kind: type[nn.Module]) -> nn.Module:
    model = kind(KERNEL_PX, pretrained=True, cache_filt=True).requires_grad_(False)
    for name, part in list(model.named_children()):
        # The floor keeps the root's gradient finite where the image is flat.
        floor = 1e-14 if name == "contrast" else None
        setattr(model, name, _FourierFilter(getattr(part, "filt"), floor))  # noqa: B009
    return model


def ln() -> nn.Module:
    """A center-surround filter and a rectifier."""
    return _published(models.LinearNonlinear)


def lg() -> nn.Module:
    """`ln` with luminance gain control."""
    return _published(models.LuminanceGainControl)


def lgg() -> nn.Module:
    """`lg` with contrast gain control."""
    return _published(models.LuminanceContrastGainControl)


def on_off() -> nn.Module:
    """`lgg` in an on-center and an off-center channel."""
    return _published(models.OnOff)
