"""Eigendistortions (Berardino et al. 2017): the changes that a model sees best and worst."""

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.probes.space import Tick, periphery, response_near, ticker
from metamerlab.stimuli.synthesis.metamers import generator, model_input
from metamerlab.stimuli.tensors import Image, choose_device, to_image

TOLERANCE = {"most": 1e-3, "least": 1e-5}
"""The residuals that count as converged. The least eigenvalue is small, and needs the finer one."""
ITERATIONS = 1000
STEP = 1e-7
"""The RMS step of finite differences, in double precision."""


@dataclass(frozen=True)
class Eigendistortion:
    """An extreme eigenvector v of F = JᵀJ, where J is the model's Jacobian at an image."""

    pattern: Image
    """Signed, with an RMS of 1: ``image + a * pattern`` is a distortion of RMS amplitude a."""
    eigenvalue: float
    """‖Jv‖² for this very vector, converged or not, so it never lies beyond the true extreme."""
    residual: float
    """‖Fv − λv‖ over the largest eigenvalue."""
    converged: bool
    iterations: int

    @property
    def gain(self) -> float:
        """The model's distance for each unit of RMS amplitude. Thresholds go as its inverse."""
        return math.sqrt(self.eigenvalue * self.pattern.size)


class _Jacobian:
    """Products with a model's Jacobian at one image."""

    def __init__(self, model: PoolingModel, image: Tensor) -> None:
        self._linearize(model, image)
        # Jᵀu is linear in u, so its own gradient gives Jv.
        self._dual = torch.zeros_like(self._output, requires_grad=True)
        self._pulled: Tensor | None = None
        with suppress(RuntimeError):
            (self._pulled,) = torch.autograd.grad(
                self._output, self._image, self._dual, create_graph=True
            )
            # Where a part has no second derivative, torch may leave it out and say nothing.
            weights = torch.randn(self._dual.shape, generator=generator(0)).to(self._dual)
            pulled = self.transposed(weights)
            if torch.isclose((self(pulled) * weights).sum(), pulled.square().sum(), 1e-4, 0):
                return
        self._pulled = None
        self._linearize(copy.deepcopy(model).double(), image.double())

    def _linearize(self, model: PoolingModel, image: Tensor) -> None:
        self._respond = response_near(model, image)
        self._image = image.clone().requires_grad_()
        self._output = self._respond(self._image)

    def __call__(self, change: Tensor) -> Tensor:
        change = change.to(self._image).view_as(self._image)
        if self._pulled is not None:
            return torch.autograd.grad(self._pulled, self._dual, change, retain_graph=True)[0]
        with torch.no_grad():
            step = STEP / change.square().mean().sqrt()
            return (self._respond(self._image + step * change) - self._output) / step

    def transposed(self, weights: Tensor) -> Tensor:
        return torch.autograd.grad(self._output, self._image, weights, retain_graph=True)[0]


def _extreme(
    fisher: Callable[[Tensor], Tensor],
    start: Tensor,
    largest: float | None,
    iterations: int,
    tick: Tick,
) -> tuple[Tensor, int]:
    """The top eigenvector, or the bottom one once the `largest` value is known (Knyazev 2001).

    Each step takes the best vector in the span of the last, its residual and the last step.
    """
    tolerance = TOLERANCE["most" if largest is None else "least"]
    basis = (start / start.norm())[None]
    products = fisher(basis[0])[None]
    for iteration in range(iterations):
        value = basis[0] @ products[0]
        residual = products[0] - value * basis[0]
        # The margin is for the rounding that builds up in `products`.
        if residual.norm() <= 0.8 * tolerance * (largest or value):
            return basis[0], iteration
        residual -= (basis @ residual) @ basis
        residual /= residual.norm()
        basis = torch.cat([basis, residual[None]])
        products = torch.cat([products, fisher(residual)[None]])
        small = basis @ products.T
        best = torch.linalg.eigh(small + small.T)[1][:, -1 if largest is None else 0]
        step = torch.cat([best.new_zeros(1), best[1:]])
        mix = torch.linalg.qr(torch.stack([best, step], 1))[0].T
        basis, products = mix @ basis, mix @ products
        tick()
    return basis[0], iterations


@torch.enable_grad()
def eigendistortions(
    image: ArrayLike,
    model: PoolingModel,
    *,
    seed: int = 0,
    margin_px: int = 0,
    iterations: int = ITERATIONS,
    device: str | torch.device | None = None,
    progress: Progress | None = None,
) -> dict[str, Eigendistortion]:
    """The distortions of `image` that `model` predicts to be "most" and "least" visible.

    A model with fewer responses than pixels is blind to many distortions, and `seed` picks one.
    Each of the two gets at most `iterations` products with F. Neither touches the fovea, or the
    `margin_px` at each edge.

    Examples
    --------
    >>> from metamerlab.stimuli.models.module import ModuleModel
    >>> image = torch.rand(16, 16, generator=generator(0)).numpy()
    >>> found = eigendistortions(image, ModuleModel(torch.nn.AvgPool2d(2), (16, 16)))
    >>> found["least"].gain < 1e-4 * found["most"].gain
    True
    """
    place = choose_device(device)
    pixels = model_input(image, model.to(place), "The image")[None].to(place)
    inside = torch.zeros(model.windows.shape, dtype=torch.bool)
    inside[margin_px : -margin_px or None, margin_px : -margin_px or None] = True
    movable = (periphery(model) & inside).expand_as(pixels).flatten().to(place)
    if margin_px < 0 or movable.sum() < 4:
        raise InputError(f"A margin of {margin_px} pixels leaves nothing to distort. Change it.")
    starts = torch.randn(2, pixels.numel(), generator=generator(seed)).to(place) * movable
    jacobian = _Jacobian(model, pixels)

    def fisher(vector: Tensor) -> Tensor:
        product = jacobian.transposed(jacobian(vector)).flatten().double() * movable
        if not product.isfinite().all():
            raise InputError(
                "The model's gradient is NaN or infinite at this image. Guard its roots."
            )
        return product

    found: dict[str, Eigendistortion] = {}
    tick = ticker(progress, 2 * iterations)
    for name, start in zip(TOLERANCE, starts.double(), strict=True):
        largest = found["most"].eigenvalue if found else None
        vector, count = _extreme(fisher, start, largest, iterations, tick)
        vector = vector / vector.norm() * vector[vector.abs().argmax()].sign()
        value = float(jacobian(vector).double().square().sum())
        if not (largest or value):
            raise InputError("The model responds to no small change of this image. Use another.")
        residual = float((fisher(vector) - value * vector).norm()) / (largest or value)
        pattern = to_image((vector * len(vector) ** 0.5).float().view_as(pixels)[0])
        found[name] = Eigendistortion(pattern, value, residual, residual <= TOLERANCE[name], count)
    return found
