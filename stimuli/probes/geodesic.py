"""Geodesics (Hénaff & Simoncelli 2016): how a model gets from one image to another."""

from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.probes.space import descend, periphery, response_near, ticker
from metamerlab.stimuli.synthesis.mending import Rounding, rounded
from metamerlab.stimuli.synthesis.metamers import generator, model_input
from metamerlab.stimuli.tensors import Image, choose_device, to_image

MAX_STEPS = 100
GRAIN = 0.2
"""Noise, as a share of the ends' contrast, in the images that set each band's unit of distance.

Without it, a band that is empty in both ends would count infinitely, and no frame could move.
"""
SLACK = 1.001
"""The factor by which shortening the path in pixels may raise its energy in the model."""


@dataclass(frozen=True)
class Geodesic:
    """A path of images. Its energy is the sum of its squared steps.

    Energies are given over that of a straight line in equal steps, so none is below 1.
    """

    frames: tuple[Image, ...]
    """With both ends."""
    energy: float
    """In the model's responses."""
    cross_fade_energy: float
    pixel_energy: float
    step_lengths: tuple[float, ...]
    """The model's distance from each frame to the next. On a true geodesic they are equal."""
    residual: float
    """The gradient of the energy, as a share of that of its separate steps. It is 0 at the best."""


def _energy(points: Tensor) -> Tensor:
    return points.diff(dim=0).square().sum()


def geodesic(
    first: ArrayLike,
    last: ArrayLike,
    model: PoolingModel,
    *,
    steps: int = 10,
    evaluations: int = 400,
    rounding: Rounding | None = None,
    device: str | torch.device | None = None,
    progress: Progress | None = None,
) -> Geodesic:
    """The shortest path in the model's responses and, among such paths, in pixels.

    The search starts from the cross-fade, and the fovea stays a cross-fade. Half of the
    `evaluations` go to each aim. The frames and energies returned have been through `rounding`.
    """
    if not 2 <= steps <= MAX_STEPS:
        raise InputError(f"A path takes from 2 to {MAX_STEPS} steps, not {steps}.")
    place = choose_device(device)
    names = {"The first image": first, "The last image": last}
    ends = torch.stack([model_input(x, model, name) for name, x in names.items()]).to(place)
    white = torch.randn(ends.shape, generator=generator(0)).to(place)
    respond = response_near(model.to(place), ends + GRAIN * ends.std() * white)
    movable = periphery(model).to(place)
    targets = respond(ends).detach()
    straight, straight_px = _energy(targets) / steps, _energy(ends) / steps
    if not straight > 0:
        raise InputError("The model cannot tell the two images apart. Use others.")
    shares = torch.linspace(0, 1, steps + 1, device=place)[1:-1, None, None, None]
    fade = ends[0].lerp(ends[1], shares)[None]
    tick = ticker(progress, evaluations)

    def whole(path: Tensor) -> Tensor:
        return torch.cat([ends[:1], path[0], ends[1:]])

    def responses(path: Tensor) -> Tensor:
        return torch.cat([targets[:1], respond(path[0]), targets[1:]])

    def energy(path: Tensor) -> Tensor:
        return _energy(responses(path))[None] / straight

    def pixel_energy(path: Tensor) -> Tensor:
        return _energy(whole(path)) / straight_px

    def lower(path: Tensor, weight: float, share: int, enough: float = -torch.inf) -> Tensor:
        # At this scale a unit gradient step is about right for a model that is the identity.
        scale = float(straight_px) / 4
        return descend(
            lambda trial: scale * (energy(trial) + weight * pixel_energy(trial)),
            path, movable, max(evaluations // share, 1), tick, scale * enough,
        )  # fmt: skip

    with torch.no_grad():
        path = lower(fade, 0, 2)
        # Pull toward the cross-fade, then let the model take back whatever it misses.
        allowed = SLACK * float(energy(path))
        shorter = lower(path, 0.1 * allowed / float(pixel_energy(path)), 6)
        shorter = lower(shorter, 0, 3, allowed)
        if energy(shorter) <= allowed and pixel_energy(shorter) < pixel_energy(path):
            path = shorter
    with torch.enable_grad():
        residual = _residual(responses(path.requires_grad_()), path, movable)
    with torch.no_grad():
        frames, faded = (
            rounded(whole(x), rounding) if rounding else whole(x) for x in (path, fade)
        )
        points = respond(frames)
        straight = _energy(points[[0, -1]]) / steps
        return Geodesic(
            frames=tuple(map(to_image, frames)),
            energy=float(_energy(points) / straight),
            cross_fade_energy=float(_energy(respond(faded)) / straight),
            pixel_energy=float(_energy(frames) / _energy(frames[[0, -1]]) * steps),
            step_lengths=tuple(points.diff(dim=0).norm(dim=1).tolist()),
            residual=residual,
        )


def _residual(points: Tensor, path: Tensor, movable: Tensor) -> float:
    """How far the pulls of each frame's two neighbors are from canceling, among free pixels."""
    steps = points.detach().diff(dim=0)
    back, forth = (
        torch.autograd.grad(points[1:-1], path, pull, retain_graph=True)[0] * movable
        for pull in (steps[:-1], steps[1:])
    )
    gradient = back - forth
    blocked = ((path <= 0) & (gradient > 0)) | ((path >= 1) & (gradient < 0))
    return float((gradient * ~blocked).norm() / (back.norm() + forth.norm()).clamp(min=1e-30))
