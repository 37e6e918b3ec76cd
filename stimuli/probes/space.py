"""What the probes share: a model as a space with distances, and a way downhill."""

from collections.abc import Callable

import torch
from torch import Tensor

from metamerlab.progress import Progress
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.synthesis.lbfgs import BoundedLbfgs

Response = Callable[[Tensor], Tensor]
"""From a batch of images to one vector each."""
Tick = Callable[[], None]
"""Called after each evaluation of the model."""


def response_near(model: PoolingModel, images: Tensor) -> Response:
    """The model's responses, scaled so that distances among images like these are band errors."""
    with torch.no_grad():
        typical = {k: block.mean(0, keepdim=True) for k, block in model.statistics(images).items()}
        criterion = model.criterion(typical)
    return lambda batch: criterion.embed(model.statistics(batch))


def periphery(model: PoolingModel) -> Tensor:
    """The pixels that a probe may change. A foveated model says nothing about its fovea."""
    return torch.from_numpy(~model.windows.fovea())


def ticker(progress: Progress | None, total: int) -> Tick:
    """Count evaluations toward the most that there can be."""
    done = 0

    def tick() -> None:
        nonlocal done
        done += 1
        if progress:
            progress(min(done, total), total)

    return tick


def descend(
    loss: Callable[[Tensor], Tensor],
    start: Tensor,
    movable: Tensor,
    evaluations: int,
    tick: Tick,
    enough: float = -torch.inf,
) -> Tensor:
    """Lower one loss for each row of `start`, within 0..1, until it is `enough` or stalls."""
    solver = BoundedLbfgs(start.flatten(1), (0.0, 1.0))
    earlier = torch.tensor(torch.inf)
    while solver.steps < evaluations and (solver.loss > enough).any():
        point = solver.trial.view_as(start).detach().requires_grad_()
        with torch.enable_grad():
            losses = loss(point)
            (gradient,) = torch.autograd.grad(losses.sum(), point)
        gradient = gradient * movable.to(gradient)
        solver.update(losses.detach().double(), gradient.flatten(1))
        tick()
        if solver.steps % 25 == 0:
            if (earlier - solver.loss <= 1e-5 * solver.loss.abs()).all():
                break
            earlier = solver.loss
    return solver.point.view_as(start)
