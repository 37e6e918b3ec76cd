"""Texture synthesis over the whole image (Portilla & Simoncelli 2000)."""

import time
from collections.abc import Collection

import torch
from numpy.typing import ArrayLike

from metamerlab.errors import InputError
from metamerlab.registry import Border
from metamerlab.stimuli.models import TextureModel
from metamerlab.stimuli.models.base import Criterion
from metamerlab.stimuli.models.texture.whitening import WhitenedCriterion
from metamerlab.stimuli.synthesis.feedback import Rounds
from metamerlab.stimuli.synthesis.mending import Rounding, rounded
from metamerlab.stimuli.synthesis.metamers import Metamer, generator, judge, model_input
from metamerlab.stimuli.synthesis.seams import joined
from metamerlab.stimuli.synthesis.solver import SolverProgress, Tolerance, solve
from metamerlab.stimuli.tensors import checked_image, choose_device, to_tensor
from metamerlab.stimuli.windows import WholeImage

SCHEDULE = Rounds(first=80, feedback=150, descent=50, least=60)
"""The errors pass the default tolerance within 30 evaluations, before the structure has formed."""
MEMORY = 16


def synthesize_texture(
    sample: ArrayLike,
    shape: tuple[int, int] | None = None,
    *,
    seed: int = 0,
    start: ArrayLike | None = None,
    keep: ArrayLike | None = None,
    scales: int = 4,
    groups_off: Collection[str] = (),
    border: Border = "wrap",
    tolerance: Tolerance | None = None,
    rounding: Rounding | None = None,
    device: str | torch.device | None = None,
    progress: SolverProgress | None = None,
) -> Metamer:
    """Make a new image of any size with the texture statistics of `sample`.

    Parameters
    ----------
    sample
        The texture, gray or RGB, in 0..1. Its lowest and highest values bound the result.
    shape
        The result's (height, width). By default that of `start`, or else of the sample.
    start
        An image to start from in place of noise.
    keep
        A mask of the result's shape, true where pixels of `start` are kept exactly. The rest
        begin as noise, whatever `start` holds there. Use it to fill a hole or to extend a patch.
        If most pixels are kept, the statistics that are matched, and that the errors refer to, are
        those of the kept pixels with a piece of the sample in the hole.

    The other parameters are those of `TextureModel` and `synthesize`.
    """
    began_s = time.perf_counter()
    place = choose_device(device)
    wanted = to_tensor(checked_image(sample, "The sample"))
    if shape is None:
        sized = wanted if start is None else to_tensor(checked_image(start, "The starting image"))
        shape = sized.shape[1], sized.shape[2]

    def model_for(height: int, width: int) -> TextureModel:
        windows = WholeImage((height, width))
        return TextureModel(
            windows, scales=scales, groups_off=groups_off, border=border, color=len(wanted) == 3
        ).to(place)

    model = model_for(*shape)
    bounds = (float(wanted.min()), float(wanted.max()))
    noise = model.noise(wanted, generator(seed)).clamp(*bounds)
    given = noise if start is None else model_input(start, model, "The starting image")
    kept = torch.zeros(shape, dtype=torch.bool) if keep is None else torch.tensor(keep).bool()
    if keep is not None and (start is None or kept.shape != shape):
        raise InputError(f"Keeping pixels needs a starting image, and a mask of shape {shape}.")
    if kept.all():
        raise InputError("The mask keeps every pixel. Clear it where texture is to be made.")
    first = given.clamp(*bounds) if keep is None else noise
    movable = ~kept
    if kept.any():
        first, movable = joined(given, kept, noise)
        bounds = min(bounds[0], float(first.min())), max(bounds[1], float(first.max()))
    if kept.float().mean() > 0.5:
        # No filling of a hole could make up for how all the rest differs from the sample.
        rows, columns = (torch.arange(n) % m for n, m in zip(shape, wanted.shape[1:], strict=True))
        wanted, _ = joined(given, kept, wanted[:, rows[:, None], columns])

    same_size = wanted.shape[1:] == shape
    analyzer = model if same_size else model_for(*wanted.shape[1:])
    targets = wanted[None].to(place)
    criterion: Criterion = WhitenedCriterion(model, analyzer, targets)
    tolerance = tolerance or Tolerance.default(model)
    aim = tolerance.scaled(tolerance.margin)
    first = first[None].to(place)
    images, counts = solve(
        model, criterion, first, movable, aim, bounds, progress, schedule=SCHEDULE, memory=MEMORY
    )
    if rounding:
        images, targets = rounded(images, rounding), rounded(targets, rounding)
        criterion = model.criterion(analyzer.statistics(targets))
    alike = targets if same_size and keep is None else None
    return judge(model, criterion, images, alike, tolerance, counts.tolist(), began_s)[0]
