"""The loop that moves images until their statistics match."""

import time
from collections.abc import Callable, Mapping
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from metamerlab.registry import MARGIN, MAX_EVALUATIONS, Limits
from metamerlab.stimuli.models.base import Criterion, Errors, PoolingModel
from metamerlab.stimuli.pooling.kernels.choice import LONG_RUN
from metamerlab.stimuli.synthesis.feedback import SOON, Feedback, Rounds
from metamerlab.stimuli.synthesis.gamut import Gamut
from metamerlab.stimuli.synthesis.lbfgs import BoundedLbfgs
from metamerlab.stimuli.synthesis.memory import reusing_memory
from metamerlab.stimuli.synthesis.replay import Replay
from metamerlab.stimuli.synthesis.tilt import STEPS, Tilt

SolverProgress = Callable[[int, float], None]
"""Called with the evaluations so far and the largest band error."""
SHORT_RUN = 12
"""A synthesis that needs more evaluations than these nearly always needs many more."""
LEAST_FALL = 0.03
"""The share by which an error must fall to count as progress, however near the tolerance."""


@dataclass(frozen=True)
class Tolerance:
    """The largest errors that count as converged, and how long to try."""

    band_error: float = Limits().max_band_error
    log_error: float = Limits().max_log_error
    group_error: float = Limits().max_group_error
    max_evaluations: int = MAX_EVALUATIONS
    margin: float = MARGIN
    """The share of each error that a synthesis aims at. It is judged by the whole."""

    @classmethod
    def default(cls, model: PoolingModel) -> "Tolerance":
        """The model's own limits, which are those of the registry."""
        return cls(*model.limits)

    def scaled(self, share: float) -> "Tolerance":
        """This share of each error."""
        band, log, group = (share * x for x in (self.band_error, self.log_error, self.group_error))
        return replace(self, band_error=band, log_error=log, group_error=group)

    def excess(self, errors: Errors) -> Tensor:
        """Each image's largest error as a multiple of its tolerance."""
        ratios = errors.band / self.band_error, errors.log / self.log_error
        return torch.stack([*ratios, errors.groups.amax(1) / self.group_error]).amax(0)

    def met(self, errors: Errors) -> Tensor:
        """Which images are within tolerance."""
        return self.excess(errors) <= 1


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


@reusing_memory()
def solve(
    model: PoolingModel,
    criterion: Criterion,
    start: Tensor,
    movable: Tensor,
    tolerance: Tolerance,
    bounds: tuple[float, float] = (0.0, 1.0),
    progress: SolverProgress | None = None,
    checkpoint: Checkpoint | None = None,
    schedule: Rounds | None = None,
    memory: int | None = None,
    settle: Callable[[Tensor], Tensor] | None = None,
    tilt: Tilt | None = None,
    gamut: Gamut | None = None,
) -> tuple[Tensor, Tensor]:
    """Move the `movable` pixels of each image in `start` until it meets `tolerance`.

    `movable` is a mask, or the share of each step that a pixel takes, from 0 to 1.
    `settle` changes the images at the evaluations that `model.settles_at` lists.

    Returns each image as it first met the tolerance, or else as it came nearest, and the
    evaluations that it took. An image that stalls is given up early.
    """
    schedule = schedule or (SOON if model.converges_soon else Rounds())
    if tilt:  # Feedback would fight it.
        least_steps = max(schedule.least, tilt.least_steps)
        schedule = replace(schedule, first=max(schedule.first, STEPS), least=least_steps)
    solver = BoundedLbfgs(start.flatten(1), bounds, memory or model.memory)
    feedback = Feedback(schedule)
    result = solver.point.clone()
    least = start.new_full((len(start),), torch.inf)
    evaluations = torch.zeros_like(least, dtype=torch.int64)
    at_last_progress, idle_rounds = least.clone(), evaluations.clone()
    outcome = {
        "result": result,
        "least": least,
        "evaluations": evaluations,
        "at_last_progress": at_last_progress,
        "idle_rounds": idle_rounds,
    }
    if tilt:
        outcome["tilt"] = tilt.direction
    if checkpoint and checkpoint.exists():
        saved = checkpoint.load()
        solver.restore(saved)
        feedback.restore(saved, start.device)
        for name, value in outcome.items():
            value.copy_(saved[name])
    graded, movable = movable.is_floating_point(), movable.to(start)

    def evaluate(trial: Tensor) -> tuple[Tensor, ...]:
        image = (start.lerp(trial, movable) if graded else trial).detach().requires_grad_()
        with torch.enable_grad():
            context = copy_context()
            context.run(LONG_RUN.set, solver.steps >= SHORT_RUN)
            statistics = context.run(model.statistics, image)
            residuals = criterion.residuals(statistics)
        errors = criterion.errors(statistics)
        if feedback.is_due(solver.steps):
            blame = criterion.blame(statistics, tolerance.band_error, tolerance.log_error)
            feedback.change(solver.steps, residuals, errors.band, blame)
        with torch.enable_grad():
            loss = feedback.loss(residuals) + (gamut.loss(image) if gamut else 0)
            (gradient,) = torch.autograd.grad(loss.sum(), image)
        gradient = gradient.mul_(movable).flatten(1)
        return (
            image.detach(),
            loss.detach().double(),
            gradient,
            tolerance.excess(errors),
            errors.band,
        )

    def unfinished() -> Tensor:
        return (least > 1) & (idle_rounds < schedule.patience)

    replay = Replay[tuple[Tensor, ...]](start, model.is_replayable)
    # Asking a GPU whether it has finished stalls it, so it is asked seldom. Finished images are
    # held as they were, so the cadence does not change the result.
    cadence = 1 if start.device.type == "cpu" else 8
    saved_at = time.monotonic()
    while solver.steps < tolerance.max_evaluations:
        if settle and solver.steps in model.settles_at:
            solver.point.copy_(settle(solver.point.view_as(start)).flatten(1))
            solver.restart()
        if feedback.is_due(solver.steps):
            solver.restart()
        with torch.no_grad():
            trial, phase = solver.trial.view_as(start), feedback.phase(solver.steps)
            image, loss, gradient, excess, band_error = replay(phase, evaluate, trial)
            running = unfinished()
            if solver.steps + 1 < min(schedule.least, tolerance.max_evaluations):
                excess.fill_(torch.inf)
            nearer = running & (excess < least)
            torch.where(nearer[:, None], image.flatten(1), result, out=result)
            torch.where(nearer, excess, least, out=least)
            evaluations += running
            slope = tilt.slope(solver.steps, image).mul_(movable).flatten(1) if tilt else None
            solver.update(loss, gradient, slope)
            if schedule.ends_round(solver.steps):
                progressed = least <= at_last_progress ** (1 - schedule.progress)
                progressed &= least <= at_last_progress * (1 - LEAST_FALL)
                torch.where(progressed, least, at_last_progress, out=at_last_progress)
                idle_rounds.add_(1).mul_(~(running & progressed))
        if solver.steps % cadence:
            continue
        if progress:
            progress(solver.steps, float(band_error.max()))
        if not unfinished().any():
            break
        if checkpoint and time.monotonic() - saved_at >= checkpoint.interval_s:
            checkpoint.save(solver.state() | feedback.state() | outcome)
            saved_at = time.monotonic()
    return result.view_as(start), evaluations
