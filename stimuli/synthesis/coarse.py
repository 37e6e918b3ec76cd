"""Starting a texture metamer from the same problem at half the size.

At coarse scales statistics outnumber samples, and a solver that works on all scales at once settles
in local minima there. Solving them first, where evaluations are cheap, avoids most of those. Only
noise goes in: the target is seen through its statistics alone, as at full size.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from metamerlab.stimuli.models.base import PoolingModel
from metamerlab.stimuli.synthesis.solver import Progress, Tolerance, solve

HALF_SIZE_EVALUATIONS = 150
"""At most. Each further halving may take twice as many."""
BOUNDS = -0.15, 1.15
"""Removing an octave makes edges overshoot."""
GRAIN = 0.3
"""The share of the starting noise that seeds each new octave."""


def resample(images: Tensor, shape: Sequence[int]) -> Tensor:
    """Images at another size, by cropping or padding their spectra."""
    spectrum = torch.fft.rfft2(images, norm="forward")
    rows = (min(images.shape[-2], shape[0]) + 1) // 2
    columns = (min(images.shape[-1], shape[1]) + 1) // 2
    resized = spectrum.new_zeros(*images.shape[:-2], shape[0], shape[1] // 2 + 1)
    for kept in (slice(rows), slice(1 - rows, None)):
        resized[..., kept, :columns] = spectrum[..., kept, :columns]
    result: Tensor = torch.fft.irfft2(resized, tuple(shape), norm="forward")
    return result


def from_coarse(
    model: PoolingModel,
    targets: Tensor,
    noise: Tensor,
    tolerance: Tolerance,
    progress: Progress | None = None,
    evaluations: int = HALF_SIZE_EVALUATIONS,
) -> Tensor:
    """`noise` with its coarser octaves solved, or as it is if the model has no half-size form."""
    coarser = model.coarser
    if coarser is None:
        return noise
    coarser.to(targets.device)
    shape = coarser.windows.shape
    small_targets, small_noise = resample(targets, shape), resample(noise, shape)
    # Halving the bandwidth halves white noise's amplitude, which is restored here.
    white = 2 * small_noise - small_noise.mean((-2, -1), keepdim=True)
    start = from_coarse(coarser, small_targets, white, tolerance, progress, 2 * evaluations)
    fovea = torch.from_numpy(coarser.windows.fovea()).to(targets.device)
    solved, _ = solve(
        coarser,
        coarser.criterion(coarser.statistics(small_targets)),
        torch.where(fovea, small_targets, start).clamp(*BOUNDS),
        ~fovea,
        replace(tolerance, max_evaluations=min(evaluations, tolerance.max_evaluations)),
        BOUNDS,
        progress and (lambda _, error: progress(0, error)),
    )
    return resample(solved - GRAIN * small_noise, noise.shape[-2:]) + GRAIN * noise
