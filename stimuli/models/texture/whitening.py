"""A loss for one window, in which every combination of statistics is about as easy to move.

The statistics are far from independent: kurtosis follows variance, and each lag its
neighbors. With J their Jacobian by the pixels, multiplying the residuals by (JJᵀ)^-½ makes a unit
gradient step a Gauss-Newton step. JJᵀ is an average over the image, so it is much the same for all
images of a texture, whatever their size. It is computed once, from the sample.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from metamerlab.stimuli.models.base import Statistics
from metamerlab.stimuli.models.texture import TextureModel, derive
from metamerlab.stimuli.models.texture.criterion import TextureCriterion
from metamerlab.stimuli.models.texture.rows import Map, Row

DAMPING = 0.01
"""The share by which the diagonal of JJᵀ is raised. Weaker directions are far from linear."""
FLOOR = 0.03
"""The least that this is a share of, in the plain loss's units, for maps without contrast."""
PLAIN = 50
"""The plain loss's weight, per unit of crowding. Where not all can be met, it favors the errors."""
MAX_SHARED = 32
"""The highest frequency at which levels are compared, in cycles per image."""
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
            adjoints = model.pyramid.response(kind, level).conj()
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


def _spectrum(row: Row, channel: int, sources: Mapping[Map, _Source]) -> Tensor:
    """Its inverse's real part is a row's gradient by one channel's pixels, times their number."""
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
        torch.fft.fft2(gradient * sources[source].slope, norm="forward").mul_(
            sources[source].adjoint
        )
        for source, gradient in by_map.items()
        if source.channel == channel
    )
    spectrum: Tensor = sum(others, first)
    return spectrum


def _pixels(spectrum: Tensor) -> Tensor:
    pixels: Tensor = torch.fft.ifft2(spectrum, norm="forward").real
    return pixels.flatten()


def gram_matrix(model: TextureModel, sample: Tensor) -> Tensor:
    """JJᵀ times the number of pixels, at a batch of one image under one window.

    Between levels only the frequencies of the coarsest count. There, they nearly repeat each other.
    """
    sources = _sources(model, sample)
    device = sample.device
    reaches = (min((size - 1) // 2, MAX_SHARED) for size in model.pyramid.grids[-1].shape)
    down, across = (torch.arange(-n, n + 1, device=device).roll(-n) for n in reaches)
    within, shared = [], []
    for name, level in model.levels.items():
        rows, (height, width) = level.rows, level.pooling.grid.shape
        order = torch.randperm(height * width, generator=torch.Generator().manual_seed(0))
        places = order[:MAX_SAMPLES].sort().values.to(device)
        gram = sample.new_zeros(len(rows), len(rows))
        low = sample.new_zeros(len(rows), model.channels, len(down) * len(across))
        for channel in range(model.channels):
            own = [k for k, x in enumerate(rows) if channel in (x.left.channel, x.right.channel)]
            jacobian = sample.new_empty(len(own), len(places))
            for k, into in zip(own, jacobian, strict=True):
                spectrum = _spectrum(rows[k], channel, sources[name])
                low[k, channel] = _pixels(spectrum[down[:, None], across])
                spectrum[down[:, None], across] = 0
                torch.index_select(_pixels(spectrum), 0, places, out=into)
            index = torch.tensor(own, dtype=torch.int64, device=device)
            gram[index[:, None], index] += jacobian @ jacobian.T / len(places)
        within.append(gram)
        shared.append(low.flatten(1))
    low = torch.cat(shared)
    matrix: Tensor = torch.block_diag(*within)  # type: ignore[no-untyped-call]
    return matrix + low @ low.T / (len(down) * len(across))


class WhitenedCriterion(TextureCriterion):
    """The errors of `TextureCriterion` under one window, with a loss that falls far sooner.

    `analyzer` is the same model as `model`, at the size of `sample`, a batch of one image.
    """

    def __init__(self, model: TextureModel, analyzer: TextureModel, sample: Tensor) -> None:
        super().__init__(analyzer.statistics(sample), model.levels, whole=True)
        made, seen = (math.prod(x.windows.shape) for x in (model, analyzer))
        weights = self._joined(self._loss_weights)[0].double()
        curvature = gram_matrix(analyzer, sample) * weights * weights[:, None] / made
        # Where statistics crowd the pixels, JJᵀ differs more from one image to the next.
        crowding = (4 * len(weights) / (model.channels * min(made, seen))) ** 2
        curvature.diagonal().add_((DAMPING + crowding) * curvature.diagonal().clamp(min=FLOOR))
        factor = torch.linalg.cholesky(curvature)
        whitener = torch.linalg.solve_triangular(factor, weights.diag(), upper=False).T
        self._whitener, self._wanted = whitener.to(sample.dtype), self._joined(self.want)
        self._plain = math.sqrt(PLAIN * crowding)

    def _joined(self, blocks: Statistics) -> Tensor:
        return torch.cat([blocks[name].flatten(1) for name in self._loss_weights], 1)

    def residuals(self, got: Statistics) -> Statistics:
        plain = {name: self._plain * block for name, block in super().residuals(got).items()}
        return plain | {"whitened": (self._joined(got) - self._wanted) @ self._whitener}
