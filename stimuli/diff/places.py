"""Where in an image its band error lies."""

from collections.abc import Mapping

import numpy as np
import scipy.ndimage
import torch
from numpy.typing import NDArray
from torch import Tensor

from metamerlab.stimuli.diff.blocks import Block
from metamerlab.stimuli.models.base import Criterion, PoolingModel, Statistics
from metamerlab.stimuli.pooling import Pooling

SMOOTHING_PX = 4
"""Of a gradient, whose own ripple says nothing about place."""


def _squared_distance(criterion: Criterion, got: Statistics) -> Tensor:
    return (criterion.embed(got) - criterion.embed(criterion.want)).square().sum()


@torch.enable_grad()
def error_shares(criterion: Criterion, got: Statistics) -> Statistics:
    """Each statistic's share of the squared band error."""
    leaves = {name: got[name].detach().requires_grad_() for name in criterion.want}
    total = _squared_distance(criterion, leaves)
    slopes = torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
    # In a weighted sum of squares, each term is half its difference times its slope.
    scale = 0.5 / total.detach().clamp(min=1e-30)
    return {
        name: scale * slope * (got[name] - criterion.want[name])
        for name, slope in zip(leaves, slopes, strict=True)
    }


def error_map(
    model: PoolingModel,
    criterion: Criterion,
    blocks: Mapping[str, Block],
    shares: Statistics,
    image: Tensor,
) -> NDArray[np.float32]:
    """The band error's density over the pixels, with a mean of 1, or 0 if there is no error.

    Each window's share is spread over that window. For a model whose statistics have no known
    place, it is how much each pixel bears on the error.
    """
    shape = model.windows.shape
    density = np.zeros(shape, np.float32)
    for name, block in blocks.items():
        if block.pooling is None:
            density = _sensitivity(model, criterion, image)
            break
        density += _spread(block.pooling, shares[name][0].sum(0), shape)
    return np.asarray(density.clip(0) / max(density.mean(), 1e-30), np.float32)


@torch.enable_grad()
def _spread(pooling: Pooling, shares: Tensor, shape: tuple[int, int]) -> NDArray[np.float32]:
    grid = pooling.grid
    samples = shares.new_zeros(1, *grid.shape).requires_grad_()
    # The gradient of a window's mean is the window itself, with a sum of one.
    (spread,) = torch.autograd.grad((pooling(samples) * shares).sum(), samples)
    rows, columns = (
        np.interp(np.arange(size), axis, np.arange(len(axis))).clip(
            0, (axis < size - 0.5).sum() - 1
        )
        for axis, size in zip((grid.rows, grid.columns), shape, strict=True)
    )
    nearest = np.ix_(rows.round().astype(int), columns.round().astype(int))
    return np.asarray(spread[0].cpu().numpy()[nearest] / grid.step_px**2)


@torch.enable_grad()
def _sensitivity(model: PoolingModel, criterion: Criterion, image: Tensor) -> NDArray[np.float32]:
    image = image.detach().requires_grad_()
    (slope,) = torch.autograd.grad(_squared_distance(criterion, model.statistics(image)), image)
    power = slope[0].square().sum(0).cpu().numpy()
    return np.asarray(scipy.ndimage.gaussian_filter(power, SMOOTHING_PX))
