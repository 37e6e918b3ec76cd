"""The loss and errors of the texture model."""

from collections.abc import Mapping
from functools import cache

import torch
from torch import Tensor

from metamerlab.stimuli.models.base import SILENT, Criterion, Errors, Statistics, log_error
from metamerlab.stimuli.models.texture.level import TextureLevel
from metamerlab.stimuli.models.texture.rows import Row

WEIGHTS = {
    "means": 1.0,
    "pixel_variance": 0.1,
    "skew": 0.02,
    "kurtosis": 0.0009,
    "band_variance": 0.5,
    "lowpass_variance": 0.1,
    "lowpass_autocovariance": 0.1,
    "magnitude_autocovariance": 0.45,
    "cross_orientation": 0.8,
    "cross_scale": 0.8,
    "phase": 2.0,
    "cross_color": 0.4,
}
"""The groups of statistics, and their weights in the loss."""
# A rare bright spot makes a window's higher moments huge, and they must not swamp the rest.
LEAST_UNIT = {1: 0.0, 2: 0.0, 3: 1 / 2, 4: 1 / 6}
OWN_FLOOR = 0.01
"""Of a map's mean power. It keeps an empty window from magnifying its errors."""
BORROWED_FLOOR = 1e-5
"""Of that in every channel, for a channel without contrast, as in a gray photograph."""
EMPTY_BAND = 1e-4
"""Under one window, the least power of any map over the strongest's. Gratings leave bands empty."""


@cache
def _whitener(rows: tuple[Row, ...]) -> Tensor:
    """Decorrelates each map's autocovariances.

    Neighboring lags rise and fall together. Unwhitened, that one stiff direction sets the step
    size, and the differences between lags hardly move.
    """
    whitener = torch.eye(len(rows))
    for source in {row.left for row in rows if row.reach}:
        own = [
            k for k, row in enumerate(rows) if row.degree == 2 and row.left == row.right == source
        ]
        lags = torch.tensor([rows[k].lag for k in own]).float()
        # Bartlett's formula for a map whose correlation falls by e over two samples.
        overlap = sum((-(lags[:, None] + sign * lags).norm(dim=-1) / 2).exp() for sign in (-1, 1))
        spreads, axes = torch.linalg.eigh(overlap)
        whitener[torch.tensor(own)[:, None], own] = (axes * (1 + 1.5 * spreads).rsqrt()) @ axes.T
    return whitener


class TextureCriterion(Criterion):
    """Measures each statistic of degree p in units of σᵖ, the target's local contrast.

    The loss is Σ weight · area · σ² · (Δ/σᵖ)², which has the units of squared pixels throughout.
    `whole` says that there is one window, over the whole image.
    """

    def __init__(
        self, want: Statistics, levels: Mapping[str, TextureLevel], whole: bool = False
    ) -> None:
        self.want = want
        present = {row.group for level in levels.values() for row in level.rows}
        self.groups = tuple(group for group in WEIGHTS if group in present)
        self._loss_weights, self._error_weights, self._members, self._means = {}, {}, {}, {}
        self._whiteners = {name: _whitener(x.rows).to(want[name]) for name, x in levels.items()}
        strongest = torch.cat([want[f"{name}_power"].amax(-1) for name in levels], 1).amax(1)
        for name, level in levels.items():
            block, power = want[name], want[f"{name}_power"]
            floor = power.mean(-1, keepdim=True)
            same = [
                [a._replace(channel=0) == b._replace(channel=0) for b in level.powers]
                for a in level.powers
            ]
            borrowed = BORROWED_FLOOR * block.new_tensor(same) @ floor
            power = power + OWN_FLOOR * floor + borrowed + SILENT
            if whole:
                power = power + EMPTY_BAND * strongest[:, None, None]
            left, right = (
                power[:, [level.powers.index(level.power_of(source)) for source in side]]
                for side in zip(*((row.left, row.right) for row in level.rows), strict=True)
            )
            degree, least, weight = block.new_tensor(
                [(row.degree, LEAST_UNIT[row.degree], WEIGHTS[row.group]) for row in level.rows]
            ).T[..., None]
            variance = (left.double() * right).sqrt()
            unit = torch.maximum(variance ** (degree / 2), least * block.abs())
            area = level.pooling.area * level.used
            # Square roots are kept, because σ⁻⁸ can overflow single precision.
            self._error_weights[name] = (area.sqrt() / unit).to(block.dtype)
            self._loss_weights[name] = ((weight * area * variance).sqrt() / unit).to(block.dtype)
            self._members[name] = block.new_tensor(
                [[row.group == group for group in self.groups] for row in level.rows]
            )
            means = [
                k for k, row in enumerate(level.rows) if row.degree == 1 and row.left.channel == 0
            ]
            self._means[name] = torch.tensor(means, dtype=torch.int64, device=block.device)
        # A flat image has no size in most groups. A millionth of the area keeps errors finite.
        pixels = next(iter(levels.values())).pooling.area.sum()
        self._sizes = self._by_group(want) + 1e-6 * pixels

    def _by_group(self, blocks: Statistics) -> Tensor:
        sums = [
            (blocks[name] * weights).square_().sum(-1) @ self._members[name]
            for name, weights in self._error_weights.items()
        ]
        return torch.stack(sums).sum(0)

    def residuals(self, got: Statistics) -> Statistics:
        return {
            name: self._whiteners[name] @ ((got[name] - self.want[name]) * weights)
            for name, weights in self._loss_weights.items()
        }

    def errors(self, got: Statistics) -> Errors:
        differences = {name: got[name] - self.want[name] for name in self._members}
        squares = self._by_group(differences) / self._sizes
        means = [
            (got[name].index_select(1, rows), self.want[name].index_select(1, rows))
            for name, rows in self._means.items()
        ]
        log = log_error(means) if "means" in self.groups else torch.zeros_like(squares[:, 0])
        return Errors(squares.mean(1).sqrt(), log, squares.sqrt())

    def embed(self, got: Statistics) -> Tensor:
        scale = (self._sizes * len(self.groups)).rsqrt()
        blocks = [
            (got[name] * weights * (scale @ self._members[name].T)[..., None]).flatten(1)
            for name, weights in self._error_weights.items()
        ]
        return torch.cat(blocks, 1)
