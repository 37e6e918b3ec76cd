"""A loss for one window, in which every combination of statistics is about as easy to move.

A level's statistics are far from independent: kurtosis follows variance, and each lag its
neighbors. With J their Jacobian by the pixels, multiplying the residuals by (JJᵀ)^-½ makes a unit
gradient step a Gauss-Newton step. JJᵀ is an average over the image, so it is much the same for all
images of a texture, whatever their size. It is computed once, from the sample.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from metamerlab.stimuli.models.texture import TextureModel, derive
from metamerlab.stimuli.models.texture_criterion import TextureCriterion
from metamerlab.stimuli.models.texture_rows import Map, Row

DAMPING = 0.01
"""Added to the eigenvalues of JJᵀ, once its diagonal is one. Weaker directions are not linear."""
FLOOR = 0.001
"""Added to that diagonal first, in the plain loss's units, for maps that have no contrast."""
MAX_SAMPLES = 2**16
"""The average over a larger level is taken at this many places, to bound memory."""


class _Source(NamedTuple):
    """A map, and the way back from it to the pixels."""

    centered: Tensor
    slope: Tensor
    """Its derivative by the filter's output, sample by sample."""
    adjoint: Tensor | float
    """The filter's conjugate frequency response."""


def _sources(model: TextureModel, sample: Tensor) -> dict[str, dict[Map, _Source]]:
    """Every map of the sample, by level."""
    sources: dict[str, dict[Map, _Source]] = defaultdict(dict)
    for kind, level, output in model.outputs(sample):
        adjoints: Sequence[float] | Tensor = [1.0]
        if kind != "pixels":
            adjoints = torch.view_as_complex(model.pyramid.get_buffer(f"{kind}{level}")).conj()
        with torch.enable_grad():
            leaf = output[0].detach().requires_grad_()
            for name, maps in derive(kind, leaf).items():
                (slopes,) = torch.autograd.grad(maps.sum(), leaf, retain_graph=True)
                for k, values in enumerate(maps.detach()):
                    channel, orientation = divmod(k, len(adjoints))
                    sources[f"level{level}"][Map(name, channel, orientation)] = _Source(
                        values - values.mean(), slopes[k], adjoints[orientation]
                    )
    return sources


def _gradient(row: Row, channel: int, sources: Mapping[Map, _Source]) -> Tensor:
    """A statistic's gradient by one channel's pixels, times their number, on the level's grid."""
    left, right = sources[row.left].centered, sources[row.right].centered
    if row.degree == 1:
        by_map = {row.left: torch.ones_like(left)}
    elif row.degree == 2:
        by_map = {row.left: right.roll((-row.lag[0], -row.lag[1]), (0, 1))}
        by_map[row.right] = left.roll(row.lag, (0, 1)).add_(by_map.get(row.right, 0))
    else:
        power = row.degree * left.pow(row.degree - 1)
        by_map = {row.left: power - power.mean()}
    first, *others = (
        torch.fft.fft2(gradient * sources[source].slope).mul_(sources[source].adjoint)
        for source, gradient in by_map.items()
        if source.channel == channel
    )
    pixels: Tensor = torch.fft.ifft2(sum(others, first)).real
    return pixels


def gram_matrices(model: TextureModel, sample: Tensor) -> dict[str, Tensor]:
    """Each level's JJᵀ times the number of pixels, at a batch of one image under one window."""
    sources, grams = _sources(model, sample), {}
    for name, level in model.levels.items():
        rows, (height, width) = level.rows, level.pooling.grid.shape
        order = torch.randperm(height * width, generator=torch.Generator().manual_seed(0))
        places = order[:MAX_SAMPLES].sort().values.to(sample.device)
        grams[name] = sample.new_zeros(len(rows), len(rows), dtype=torch.float64)
        for channel in range(model.channels):
            own = [k for k, x in enumerate(rows) if channel in (x.left.channel, x.right.channel)]
            jacobian = sample.new_empty(len(own), len(places))
            for k, into in zip(own, jacobian, strict=True):
                gradient = _gradient(rows[k], channel, sources[name])
                torch.index_select(gradient.flatten(), 0, places, out=into)
            index = torch.tensor(own, dtype=torch.int64, device=sample.device)
            grams[name][index[:, None], index] += jacobian @ jacobian.T / len(places)
    return grams


class WhitenedCriterion(TextureCriterion):
    """The errors of `TextureCriterion` under one window, with a loss that falls far sooner.

    `analyzer` is the same model as `model`, at the size of `sample`, a batch of one image.
    """

    def __init__(self, model: TextureModel, analyzer: TextureModel, sample: Tensor) -> None:
        super().__init__(analyzer.statistics(sample), model.levels)
        for name, gram in gram_matrices(analyzer, sample).items():
            weights = self._loss_weights[name].flatten().double()
            curvature = gram * weights * weights[:, None] / model.levels[name].pooling.area
            scale = (curvature.diagonal() + FLOOR).rsqrt()
            spreads, axes = torch.linalg.eigh(curvature * scale * scale[:, None])
            whitener = (axes * (spreads.clamp(min=0) + DAMPING).rsqrt()).T * scale
            self._whiteners[name] = whitener.to(sample.dtype)
