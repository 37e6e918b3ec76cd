"""Functions of complex bands, sample by sample.

Their gradients are written out, because autograd's own take three times the passes over memory.
The formulas take tensors, or the single numbers of `kernels.polar`, which compiles them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from metamerlab.stimuli.pooling.kernels.choice import suits_numba

# Plain floats would turn a compiled formula to double precision.
TINY = np.float32(1e-20)
"""Under a square root, this keeps a magnitude's gradient finite at zero."""
HALF, TWO = np.float32(0.5), np.float32(2)


def own_maps(x: Any, y: Any) -> tuple[Any, Any]:
    """|z| and the real part, of z = x + iy."""
    return (x * x + y * y + TINY) ** HALF, x


def own_slopes(x: Any, y: Any, by_magnitude: Any, by_real: Any) -> tuple[Any, Any]:
    """From the slopes by `own_maps` to those by x and y."""
    radial = by_magnitude / (x * x + y * y + TINY) ** HALF
    return by_real + radial * x, radial * y


def parent_maps(x: Any, y: Any) -> tuple[Any, Any, Any]:
    """|z|, and the real and imaginary parts of z²/|z|, which has twice the phase of z."""
    magnitude = (x * x + y * y + TINY) ** HALF
    twice_cos = x * TWO / magnitude
    return magnitude, x * twice_cos - magnitude, y * twice_cos


def parent_slopes(
    x: Any, y: Any, by_magnitude: Any, by_real: Any, by_imaginary: Any
) -> tuple[Any, Any]:
    """From the slopes by `parent_maps` to those by x and y."""
    # With u = z/|z|, g the gradient by z²/|z| and v = g·ū, this is 2v + u·(by|z| − Re(v·ū)).
    magnitude = (x * x + y * y + TINY) ** HALF
    cos, sin = x / magnitude, y / magnitude
    real = by_real * cos + by_imaginary * sin
    imaginary = by_imaginary * cos - by_real * sin
    radial = by_magnitude - real * cos - imaginary * sin
    return real * TWO + radial * cos, imaginary * TWO + radial * sin


class _Polar(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, as_parent: bool) -> tuple[Tensor, ...]:
        ctx.save_for_backward(z)
        ctx.as_parent = as_parent
        if suits_numba(z):
            from metamerlab.stimuli.pooling.kernels.polar import maps

            return maps(z, as_parent)
        return (parent_maps if as_parent else own_maps)(z.real.contiguous(), z.imag.contiguous())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *by_maps: Tensor) -> tuple[Tensor, None]:
        (z,) = ctx.saved_tensors
        if suits_numba(z):
            from metamerlab.stimuli.pooling.kernels.polar import gradient

            return gradient(z, by_maps), None
        slopes: Callable[..., tuple[Tensor, Tensor]] = (
            parent_slopes if ctx.as_parent else own_slopes
        )
        return torch.complex(*slopes(z.real, z.imag, *by_maps)), None


class _Power(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor) -> Tensor:
        ctx.save_for_backward(z)
        if z.is_complex():
            return (z.real * z.real).addcmul_(z.imag, z.imag)
        return z * z

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        z: Tensor = ctx.saved_tensors[0]
        return (gradient * 2).to(z.dtype).mul_(z)


power: Callable[[Tensor], Tensor] = _Power.apply
"""|z|², of real or complex z."""
polar: Callable[[Tensor, bool], tuple[Tensor, ...]] = _Polar.apply
"""The `own_maps` of bands (..., rows, columns), or if asked their `parent_maps`."""
