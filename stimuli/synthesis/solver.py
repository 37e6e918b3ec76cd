"""The loop that moves images until their statistics match."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from metamerlab.stimuli.models.base import Criterion, Errors, PoolingModel
from metamerlab.stimuli.synthesis.lbfgs import BoundedLbfgs

Progress = Callable[[int, float], None]
"""Called with the evaluations so far and the largest band error."""


@dataclass(frozen=True)
class Tolerance:
    """The largest errors that count as converged, and how long to try."""

    band_error: float = 0.01
    log_error: float = 0.1
    group_error: float = math.inf
    max_evaluations: int = 3000

    @classmethod
    def default(cls, model: PoolingModel) -> "Tolerance":
        """1% band and 10% log error; for texture, 5% band error and no group above 10%."""
        return cls(0.05, math.inf, 0.1) if model.name == "texture" else cls()

    def met(self, errors: Errors) -> Tensor:
        """Which images are within tolerance."""
        within = (errors.band <= self.band_error) & (errors.log <= self.log_error)
        return within & (errors.groups.amax(1) <= self.group_error)


class Checkpoint(Protocol):
    """Somewhere to keep the state of an unfinished synthesis."""

    @property
    def interval_s(self) -> float:
        """Seconds between saves."""

    def exists(self) -> bool:
        """Whether a state has been saved."""

    def load(self) -> Mapping[str, Tensor]:
        """The last state saved."""

    def save(self, state: Mapping[str, Tensor]) -> None:
        """Replace the saved state."""


def solve(
    model: PoolingModel,
    criterion: Criterion,
    start: Tensor,
    movable: Tensor,
    tolerance: Tolerance,
    bounds: tuple[float, float] = (0.0, 1.0),
    progress: Progress | None = None,
    checkpoint: Checkpoint | None = None,
) -> tuple[Tensor, Tensor]:
    """Move the `movable` pixels of each image in `start` until it meets `tolerance`.

    Returns each image as it first met the tolerance, or else at its lowest loss, and the
    evaluations that it took.
    """
    solver = BoundedLbfgs(start.flatten(1), bounds)
    result = solver.point.clone()
    done = torch.zeros(len(start), dtype=torch.bool, device=start.device)
    evaluations = torch.zeros_like(done, dtype=torch.int64)
    outcome = {"result": result, "done": done, "evaluations": evaluations}
    if checkpoint and checkpoint.exists():
        saved = checkpoint.load()
        solver.restore(saved)
        for name, value in outcome.items():
            value.copy_(saved[name])
    movable = movable.to(start)
    # Asking a GPU whether it has finished stalls it, so it is asked seldom. Finished images are
    # held as they were, so the cadence does not change the result.
    cadence = 1 if start.device.type == "cpu" else 16
    saved_at = time.monotonic()
    while solver.steps < tolerance.max_evaluations:
        image = solver.trial.view_as(start).detach().requires_grad_()
        with torch.enable_grad():
            statistics = model.statistics(image)
            loss = criterion.loss(statistics)
            (gradient,) = torch.autograd.grad(loss.sum(), image)
        with torch.no_grad():
            errors = criterion.errors(statistics)
            met = tolerance.met(errors)
            better = solver.update(loss.double(), gradient.mul_(movable).flatten(1))
            torch.where(((met | better) & ~done)[:, None], image.flatten(1), result, out=result)
            evaluations += ~done
            done |= met
        if solver.steps % cadence:
            continue
        if progress:
            progress(solver.steps, float(errors.band.max()))
        if done.all():
            break
        if checkpoint and time.monotonic() - saved_at >= checkpoint.interval_s:
            checkpoint.save(solver.state() | outcome)
            saved_at = time.monotonic()
    return result.view_as(start), evaluations
