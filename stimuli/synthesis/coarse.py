"""Starting a texture metamer from the same problem at half the size.

At coarse scales statistics outnumber samples, and a solver that works on all scales at once settles
in local minima there. Solving them first, where evaluations are cheap, avoids most of those. Only
noise goes in: the target is seen through its statistics alone, as at full size.

The better the coarse scales are matched, the more they resemble the photograph. So they are matched
only as well as the whole image's tolerance needs, and then tilted as far as that allows.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from metamerlab.stimuli.models.base import PoolingModel
from metamerlab.stimuli.synthesis.feedback import Rounds
from metamerlab.stimuli.synthesis.resampling import halved, resample
from metamerlab.stimuli.synthesis.solver import SolverProgress, Tolerance, solve
from metamerlab.stimuli.synthesis.tilt import Tilt

FULL_SIZE = Rounds(first=90, feedback=100, descent=40, least=40, patience=3)
"""The coarse scales alone can meet the tolerance while the newest octave is still a ripple."""
REDUCED = Rounds(first=40, feedback=100, descent=30, least=30, patience=3)
FINER = replace(REDUCED, first=100, least=70)
"""With three scales or more. Plain descent adds little likeness, and costs less here than later."""
REDUCED_EVALUATIONS = 430
SMALLEST_EVALUATIONS = 170
"""At most. The smallest size takes one round, since the next goes on with its work."""
SLACK = 0.9
"""With a share f of the scales, a smaller image may have f to the minus this times the error."""
TILT = 0.35
GENTLE_TILT, GENTLE_FADING = 0.045, 0.993
"""For larger sizes. A strong tilt would undo the coarser stages' work, and once a tilt has faded,
feedback brings the photograph back."""
SEEDING_EVALUATIONS = 30
"""For the start of the smallest size."""
SOFTER_EVALUATIONS = 240
"""At most, for a softer form of a model at full size. Each further one may take `GROWTH` times."""
GROWTH = 2.5
BOUNDS = -0.15, 1.15
"""Removing an octave makes edges overshoot."""
GRAIN = 0.5
"""The amplitude of the noise that seeds a new octave, over that of the octave below."""


def _grain(solved: Tensor, noise: Tensor) -> Tensor:
    """Noise in the octave that `solved` lacks, as strong as the finest detail that it has."""
    detail = solved - avg_pool2d(solved, 3, 1, 1, count_include_pad=False)
    amplitude = avg_pool2d(detail.square(), 7, 1, 3, count_include_pad=False).sqrt()
    size = noise.shape[-2:]
    octave = noise - resample(resample(noise, solved.shape[-2:], "wrap"), size, "wrap")
    octave /= octave.std((-2, -1), keepdim=True).clamp(min=1e-6)
    return GRAIN * octave * interpolate(amplitude, size, mode="bilinear")


class _Stage(NamedTuple):
    model: PoolingModel
    targets: Tensor
    noise: Tensor


def _stages(stage: _Stage) -> list[_Stage]:
    """This problem, and each coarser form of it."""
    coarser = stage.model.coarser
    if coarser is None:
        return [stage]
    below = stage._replace(model=coarser.to(stage.targets.device))
    if coarser.windows.shape != stage.model.windows.shape:
        below = _Stage(
            coarser, halved(stage.targets, stage.model.border), stage.noise[..., ::2, ::2]
        )
    return [stage, *_stages(below)]


def from_coarse(
    model: PoolingModel,
    targets: Tensor,
    noise: Tensor,
    tolerance: Tolerance,
    progress: SolverProgress | None = None,
    apart: bool = False,
    care: float = 1,
) -> Tensor:
    """A start with the coarser octaves solved, or just `noise` if the model has no coarser form.

    More `care` leaves less of the tolerance to the coarse scales.
    """
    stages = _stages(_Stage(model, targets, noise))
    sizes = len({stage.model.windows.shape for stage in stages})

    def solved(
        stage: _Stage,
        start: Tensor,
        slack: float,
        most: int,
        plan: Rounds,
        tilt: Tilt | None = None,
    ) -> Tensor:
        fovea = torch.from_numpy(stage.model.windows.fovea()).to(start.device)
        return solve(
            stage.model,
            stage.model.criterion(stage.model.statistics(stage.targets)),
            torch.where(fovea, stage.targets, start).clamp(*BOUNDS),
            ~fovea,
            replace(tolerance.scaled(slack), max_evaluations=min(most, tolerance.max_evaluations)),
            BOUNDS,
            progress and (lambda _, error: progress(0, error)),
            schedule=plan,
            tilt=tilt,
        )[0]

    # Stages beyond the smallest size are other models of that size, such as softer ones.
    image = stages[-1].noise
    for depth in reversed(range(sizes, len(stages))):
        most = SEEDING_EVALUATIONS if sizes > 1 else int(SOFTER_EVALUATIONS * GROWTH ** (depth - 1))
        plan = Rounds(first=40, feedback=min(most // 15 * 10, 400), descent=80, least=40)
        image = solved(stages[depth], image, 1, most, plan)
    for depth in reversed(range(1, sizes)):
        stage, scales = stages[depth], sizes - depth
        slack = (sizes / scales) ** (SLACK / care)
        most = SMALLEST_EVALUATIONS if scales == 1 else REDUCED_EVALUATIONS
        push = pushing(*stage) if apart and scales > 2 else None
        image = solved(stage, image, slack, most, FINER if scales > 2 else REDUCED, push)
        # Likeness arises with two scales. With more, a tilt is used only while it is cheap.
        if scales == 2 or (scales > 2 and depth > 1):
            image = solved(stage, image, slack, most, REDUCED, Tilt(*stage, TILT, apart))
        finer = stages[depth - 1].noise
        image = resample(image, finer.shape[-2:], model.border) + _grain(image, finer)
    return image


def pushing(model: PoolingModel, targets: Tensor, noise: Tensor) -> Tilt:
    """The tilt that keeps metamers apart at the larger sizes."""
    if model.coarser:
        return Tilt(model, targets, noise, GENTLE_TILT, apart=True, fading=GENTLE_FADING)
    return Tilt(model, targets, noise, TILT, apart=True)
