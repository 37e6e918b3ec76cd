"""Functions of complex bands, sample by sample.

Their gradients are written out, because autograd's own take three times the passes over memory.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

TINY = 1e-20
"""Under a square root, this keeps a magnitude's gradient finite at zero."""


class _Power(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor) -> Tensor:
        ctx.save_for_backward(z)
        return (z.real * z.real).addcmul_(z.imag, z.imag) if z.is_complex() else z * z

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        z: Tensor = ctx.saved_tensors[0]
        return (gradient * 2).to(z.dtype).mul_(z)


def _polar(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The real part, imaginary part and magnitude, each contiguous."""
    x, y = z.real.contiguous(), z.imag.contiguous()
    return x, y, torch.addcmul(x.new_full((), TINY), x, x).addcmul_(y, y).sqrt_()


class _MagnitudeAndReal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor) -> tuple[Tensor, Tensor]:
        x, y, magnitude = _polar(z)
        ctx.save_for_backward(x, y, magnitude)
        return magnitude, x

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_magnitude: Tensor, by_real: Tensor) -> Tensor:
        x, y, magnitude = ctx.saved_tensors
        radial = by_magnitude / magnitude
        return torch.complex(torch.addcmul(by_real, radial, x), radial.mul_(y))


class _MagnitudeAndDoubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, y, magnitude = _polar(z)
        cos = x / magnitude
        real = torch.addcmul(-magnitude, x, cos, value=2)
        imaginary = torch.mul(y, cos, out=x).mul_(2)
        ctx.save_for_backward(cos, y.div_(magnitude))
        return magnitude, real, imaginary

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_magnitude: Tensor, by_real: Tensor, by_imaginary: Tensor) -> Tensor:
        # With u = z/|z|, g the gradient by z²/|z| and v = g·ū, this is 2v + u·(by|z| − Re(v·ū)).
        cos, sin = ctx.saved_tensors
        x = (by_real * cos).addcmul_(by_imaginary, sin)
        y = (by_imaginary * cos).addcmul_(by_real, sin, value=-1)
        radial = torch.addcmul(by_magnitude, x, cos, value=-1).addcmul_(y, sin, value=-1)
        return torch.complex(x.mul_(2).addcmul_(radial, cos), y.mul_(2).addcmul_(radial, sin))


power: Callable[[Tensor], Tensor] = _Power.apply
"""|z|², of real or complex z."""
magnitude_and_real: Callable[[Tensor], tuple[Tensor, Tensor]] = _MagnitudeAndReal.apply
"""|z| and the real part of z."""
magnitude_and_doubled: Callable[[Tensor], tuple[Tensor, Tensor, Tensor]] = (
    _MagnitudeAndDoubled.apply
)
"""|z|, and the real and imaginary parts of z²/|z|, which has twice the phase of z."""
