"""Another start for a synthesis that has stalled.

A stall of the luminance or energy model is local. A few spots, often between pure black and white,
have taken a form from which no descent leads to a match. They begin again as the photograph's, and
the rest of the image stays as it is.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

from metamerlab.stimuli.models.base import Criterion, PoolingModel
from metamerlab.stimuli.synthesis.solver import Tolerance

MAX_SHARE = 0.02
"""Of the image, at each new start. More would begin to make the metamer like its photograph."""
DRAWS = 4
BLUR_PX, EDGE_PX = 9, 5


def worst_spots(
    model: PoolingModel, criterion: Criterion, image: Tensor, tolerance: Tolerance
) -> Tensor | None:
    """A soft mask over the pixels that hold most of the error of one image (1, channels, h, w).

    None if the criterion cannot tell where the error lies.
    """
    image = image.detach().requires_grad_()
    with torch.enable_grad():
        statistics = model.statistics(image)
        residuals = criterion.residuals(statistics)
    with torch.no_grad():
        blame = criterion.blame(statistics, tolerance.band_error, tolerance.log_error)
    if not blame:
        return None
    # In a local minimum the residuals' pulls on a pixel cancel. With random signs they do not.
    blocks, rng = [residuals[name] for name in blame], torch.Generator().manual_seed(0)
    pull = torch.zeros_like(image[:, :1])
    for _ in range(DRAWS):
        slopes = [x.sqrt() * torch.randn(x.shape, generator=rng).to(x) for x in blame.values()]
        (gradient,) = torch.autograd.grad(blocks, image, slopes, retain_graph=True)
        pull += gradient.square().sum(1, keepdim=True)
    pull = _blurred(pull, BLUR_PX)
    ranked = pull.flatten().sort(descending=True).values
    holding_half = int((ranked.cumsum(0) < ranked.sum() / 2).sum())
    count = min(holding_half, int(MAX_SHARE * len(ranked)))
    spots = (pull >= ranked[count]).to(image.dtype)
    return _blurred(max_pool2d(spots, 3, 1, 1), EDGE_PX)


def _blurred(maps: Tensor, width_px: int) -> Tensor:
    return avg_pool2d(maps, width_px, 1, width_px // 2, count_include_pad=False)
