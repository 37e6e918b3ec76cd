"""Making a metamer hold after it is rounded to a display's levels, or a file's.

Rounding adds errors of its own, most of all in a dark image. So pixels are rounded a share at a
time, and those that are still free make up for what the others lost.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from metamerlab.stimuli.models.base import PoolingModel
from metamerlab.stimuli.synthesis.solver import SolverProgress, Tolerance, solve
from metamerlab.stimuli.tensors import Image, to_image, to_tensor

Rounding = Callable[[Image], Image]
"""What a file format or a display does to an image. Each pixel is rounded on its own."""
STAGES = 10
LEFT_FREE = 0.6
"""The share of the free pixels that each stage leaves free."""
FIRST_EVALUATIONS = 200
STAGE_EVALUATIONS = 40
AIM = 0.7
"""The share of the tolerance that each stage aims at."""
ENOUGH = 0.97
"""A little below 1, so that another machine's arithmetic gives the same verdict."""


def rounded(images: Tensor, rounding: Rounding) -> Tensor:
    """A batch of images after `rounding`."""
    return torch.stack([to_tensor(rounding(to_image(x))) for x in images]).to(images.device)


def mend(
    model: PoolingModel,
    image: Tensor,
    target: Tensor,
    tolerance: Tolerance,
    rounding: Rounding,
    progress: SolverProgress | None = None,
    widen: float = 1,
) -> tuple[Tensor, int]:
    """Change one image (1, channels, h, w) so that it matches `target` when both are rounded.

    Returns the image and the evaluations that it took. It may still miss. See
    `PoolingModel.settled` for `widen`.
    """
    with torch.no_grad():
        criterion = model.criterion(model.statistics(rounded(target, rounding)))
    # Where windows hold only a few pixels, no levels but the target's own give its statistics.
    copied = model.windows.fovea() | model.windows.smaller_than(widen * model.determined_px)
    free = movable = ~torch.from_numpy(copied).to(image.device).expand_as(image)
    if not free.any():
        return image, 0
    aim = replace(tolerance.scaled(AIM), max_evaluations=FIRST_EVALUATIONS)
    if widen > 1:
        image = model.settled(image, target, widen).clamp(0, 1)
    mended = torch.where(free, image, target)
    spent = 0
    for _ in range(STAGES):
        start = torch.where(free, mended, rounded(mended, rounding))
        solved, count = solve(model, criterion, start, free, aim, progress=progress)
        mended = torch.where(free, solved, mended)
        spent += int(count)
        shown = rounded(mended, rounding)
        with torch.no_grad():
            if tolerance.scaled(ENOUGH).met(criterion.errors(model.statistics(shown))):
                break
        # The pixels that lie nearest to a level are rounded first, since that changes least.
        distance = (shown - mended).abs() / _step(mended, rounding)
        ranked = distance[free].sort().values
        free = free & (distance >= ranked[int((1 - LEFT_FREE) * len(ranked))])
        aim = replace(aim, max_evaluations=STAGE_EVALUATIONS)
    # A pixel that lies on its level stays there if the display's calibration drifts a little.
    on_level = movable & (rounded(shown, rounding) == shown)
    return torch.where(on_level, shown, mended), spent


def _step(image: Tensor, rounding: Rounding) -> Tensor:
    """About the distance between levels, at each pixel's luminance."""
    ramp = torch.linspace(0, 1, 2**16).view(1, 1, 256, 256)
    levels: Tensor = torch.unique(rounded(ramp, rounding)).to(image.device)
    above = torch.searchsorted(levels, image.contiguous()).clamp(1, len(levels) - 1)
    return levels[above] - levels[above - 1]
