"""Models that are built on another, such as one with statistics of the user's own."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from metamerlab.errors import InputError
from metamerlab.stimuli.models.base import SILENT, Criterion, Errors, PoolingModel, Statistics
from metamerlab.stimuli.models.module import check_model, own_limits, users_code
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.pyramid import Grid

Maps = Callable[[Tensor], Mapping[str, Tensor]]
"""From images to named maps, each of shape (batch, any number, height, width)."""


class Wrapper(PoolingModel):
    """Has the windows of `base`, and is solved as that is."""

    added: tuple[str, ...] = ()
    """The blocks that are its own."""

    def __init__(self, base: PoolingModel) -> None:
        super().__init__(base.windows, base.channels == 3)
        self.base = base
        self.border = base.border
        self.limits = base.limits
        self.converges_soon = base.converges_soon
        self.keeps_hues = base.keeps_hues
        self.settles_at = base.settles_at
        self.determined_px = base.determined_px
        self.memory = base.memory

    def count(self, statistics: Statistics) -> int:
        return self.base.count(statistics)

    def noise(self, target: Tensor, generator: torch.Generator) -> Tensor:
        return self.base.noise(target, generator)

    def settled(self, start: Tensor, target: Tensor, widen: float = 1) -> Tensor:
        return self.base.settled(start, target, widen)

    @property
    def coarser(self) -> PoolingModel | None:
        return self.base.coarser


class Extended(Wrapper):
    """The statistics of `base`, and the mean of each of `maps` under each of its windows.

    Each added block is one more group of errors. The band error is the larger of the base's and
    the added blocks', so a metamer of this model is one of `base` too.
    """

    def __init__(self, base: PoolingModel, maps: Maps) -> None:
        super().__init__(base)
        self.maps = maps
        self.limits = own_limits(base)
        self.pooling = Pooling(base.windows, Grid.of_pixels(base.windows.shape))
        generator = torch.Generator().manual_seed(0)
        image, step = torch.randn(2, 1, self.channels, *self.windows.shape, generator=generator)
        image = (0.4 + 0.1 * image).clamp(0.01, 1)
        with torch.no_grad(), users_code("its maps fail"):
            here, there = self._maps(image), self._maps(image + 1e-3 * step)
        # Dividing by how fast each map follows the image gives its loss the units of the base's.
        self._gains = {k: float((there[k] - here[k]).norm() / (1e-3 * step.norm())) for k in here}
        self.added = tuple(here)
        if shared := sorted(here.keys() & base.statistics(image).keys()):
            raise InputError(f"the base model has a block '{shared[0]}' too. Rename the map.")
        check_model(self.eval())

    def _maps(self, image: Tensor) -> Mapping[str, Tensor]:
        maps = self.maps(image.clone())
        if not isinstance(maps, Mapping) or not maps:
            raise InputError('the maps must come as a dict, such as {"square": image**2}.')
        for name, values in maps.items():
            if values.ndim != 4 or values.shape[2:] != image.shape[2:] or values.is_complex():
                raise InputError(
                    f"map '{name}' has shape {tuple(values.shape)}. Make it real, of shape "
                    f"(batch, any number, {image.shape[2]}, {image.shape[3]})."
                )
        return maps

    def statistics(self, image: Tensor) -> Statistics:
        blocks = self.base.statistics(image)
        return blocks | {name: self.pooling(maps) for name, maps in self._maps(image).items()}

    def criterion(self, want: Statistics) -> Criterion:
        weights = {name: self.pooling.support.sqrt() / gain for name, gain in self._gains.items()}
        base = self.base.criterion({k: block for k, block in want.items() if k not in weights})
        return _ExtendedCriterion(want, base, weights)

    def count(self, statistics: Statistics) -> int:
        base = {name: block for name, block in statistics.items() if name not in self._gains}
        return self.base.count(base) + sum(statistics[name][0].numel() for name in self._gains)


class _ExtendedCriterion(Criterion):
    def __init__(self, want: Statistics, base: Criterion, weights: Mapping[str, Tensor]) -> None:
        self.want, self.groups = want, (*base.groups, *weights)
        self._base, self._weights = base, weights
        self._norms = {k: want[k].flatten(1).norm(dim=1, keepdim=True) + SILENT for k in weights}

    def residuals(self, got: Statistics) -> Statistics:
        added = {k: (got[k] - self.want[k]) * weight for k, weight in self._weights.items()}
        return self._base.residuals(got) | added

    def errors(self, got: Statistics) -> Errors:
        base = self._base.errors(got)
        misses = [(got[k] - self.want[k]).flatten(1) / norm for k, norm in self._norms.items()]
        added = torch.stack([miss.norm(dim=1) for miss in misses], 1)
        band = torch.maximum(base.band, added.amax(1))
        return Errors(band, base.log, torch.cat([base.groups, added], 1))

    def blame(self, got: Statistics, band_error: float, log_error: float) -> Statistics:
        return self._base.blame(got, band_error, log_error)

    def embed(self, got: Statistics) -> Tensor:
        added = [got[name].flatten(1) / norm for name, norm in self._norms.items()]
        return torch.cat([self._base.embed(got), *added], 1)
