"""Starting a texture metamer from the same problem at half the size.

At coarse scales statistics outnumber samples, and a solver that works on all scales at once settles
in local minima there. Solving them first, where evaluations are cheap, avoids most of those. Only
noise goes in: the target is seen through its statistics alone, as at full size.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from metamerlab.registry import Border
from metamerlab.stimuli.models.base import PoolingModel
from metamerlab.stimuli.synthesis.feedback import Rounds
from metamerlab.stimuli.synthesis.solver import SolverProgress, Tolerance, solve

HALF_SIZE_EVALUATIONS = 240
"""At most. Each further halving may take `GROWTH` times as many."""
GROWTH = 2.5
FULL_SIZE = Rounds(first=60, feedback=150, descent=40, least=60)
"""The coarse scales alone can meet the tolerance while the newest octave is still a ripple."""
BOUNDS = -0.15, 1.15
"""Removing an octave makes edges overshoot."""
GRAIN = 0.5
"""The amplitude of the noise that seeds a new octave, over that of the octave below."""


def resample(images: Tensor, shape: Sequence[int], border: Border) -> Tensor:
    """Images at another size, by cropping or padding their spectra."""
    if border == "mirror":
        for axis in (-2, -1):
            images = torch.cat([images, images.flip(axis)], axis)
        doubled = resample(images, [2 * size for size in shape], "wrap")
        return doubled[..., : shape[0], : shape[1]].contiguous()
    spectrum = torch.fft.rfft2(images, norm="forward")
    rows = (min(images.shape[-2], shape[0]) + 1) // 2
    columns = (min(images.shape[-1], shape[1]) + 1) // 2
    resized = spectrum.new_zeros(*images.shape[:-2], shape[0], shape[1] // 2 + 1)
    for kept in (slice(rows), slice(1 - rows, None)):
        resized[..., kept, :columns] = spectrum[..., kept, :columns]
    result: Tensor = torch.fft.irfft2(resized, tuple(shape), norm="forward")
    return result


def _grain(solved: Tensor, noise: Tensor) -> Tensor:
    """Noise in the octave that `solved` lacks, as strong as the finest detail that it has."""
    detail = solved - avg_pool2d(solved, 3, 1, 1, count_include_pad=False)
    amplitude = avg_pool2d(detail.square(), 7, 1, 3, count_include_pad=False).sqrt()
    size = noise.shape[-2:]
    octave = noise - resample(resample(noise, solved.shape[-2:], "wrap"), size, "wrap")
    octave /= octave.std((-2, -1), keepdim=True).clamp(min=1e-6)
    return GRAIN * octave * interpolate(amplitude, size, mode="bilinear")


def from_coarse(
    model: PoolingModel,
    targets: Tensor,
    noise: Tensor,
    tolerance: Tolerance,
    progress: SolverProgress | None = None,
    evaluations: int = HALF_SIZE_EVALUATIONS,
) -> Tensor:
    """A start with the coarser octaves solved, or just `noise` if the model has no coarser form."""
    coarser = model.coarser
    if coarser is None:
        return noise
    coarser.to(targets.device)
    shape, size = coarser.windows.shape, noise.shape[-2:]
    small = resample(targets, shape, model.border)
    step = 1 if shape == size else 2
    more = int(GROWTH * evaluations)
    start = from_coarse(coarser, small, noise[..., ::step, ::step], tolerance, progress, more)
    fovea = torch.from_numpy(coarser.windows.fovea()).to(targets.device)
    solved, _ = solve(
        coarser,
        coarser.criterion(coarser.statistics(small)),
        torch.where(fovea, small, start).clamp(*BOUNDS),
        ~fovea,
        replace(tolerance, max_evaluations=min(evaluations, tolerance.max_evaluations)),
        BOUNDS,
        progress and (lambda _, error: progress(0, error)),
        schedule=Rounds(first=40, feedback=min(evaluations // 15 * 10, 400), descent=80, least=40),
    )
    return solved if step == 1 else resample(solved, size, model.border) + _grain(solved, noise)
