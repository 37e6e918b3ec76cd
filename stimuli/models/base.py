"""What every pooling model offers the solver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from metamerlab.errors import InputError
from metamerlab.registry import Border, Limits
from metamerlab.stimuli.windows import Windows

Statistics = dict[str, Tensor]
"""Blocks of shape (images, rows, windows)."""

# Orthonormal, so that a step in these channels is the same size as a step in RGB.
OPPONENT = (
    (1 / math.sqrt(3), 1 / math.sqrt(3), 1 / math.sqrt(3)),
    (1 / math.sqrt(2), -1 / math.sqrt(2), 0.0),
    (-1 / math.sqrt(6), -1 / math.sqrt(6), 2 / math.sqrt(6)),
)
SILENT = 1e-11
"""An energy that stands in for zero: a contrast far below one step of a 16-bit display."""


class Errors(NamedTuple):
    """Each image's distance from its target."""

    band: Tensor
    log: Tensor
    groups: Tensor
    """Of shape (images, groups), in the order of `Criterion.groups`."""


class Criterion(ABC):
    """Compares statistics with those of fixed targets."""

    want: Statistics
    groups: tuple[str, ...]

    @abstractmethod
    def residuals(self, got: Statistics) -> Statistics:
        """Weighted differences from `want`. The solver lowers half the sum of their squares.

        They should be scaled so that a unit gradient step is about the right size.
        """

    @abstractmethod
    def errors(self, got: Statistics) -> Errors:
        """What decides convergence."""

    @abstractmethod
    def embed(self, got: Statistics) -> Tensor:
        """One vector for each image, scaled so that distances between vectors are band errors."""

    def blame(self, got: Statistics, band_error: float, log_error: float) -> Statistics:
        """Each residual's part in the errors, where 1 is an equal share of these tolerances.

        It is empty if the loss already weighs the statistics much as the errors do.
        """
        return {}


def squared_log_ratio(got: Tensor, want: Tensor) -> Tensor:
    """Of each statistic, softened by a thousandth of its row's mean."""
    floor = (1e-3 * want.mean(-1, keepdim=True)).clamp_(min=SILENT)
    return (got + floor).div_(want + floor).log_().square_()


def log_error(pairs: list[tuple[Tensor, Tensor]]) -> Tensor:
    """RMS log ratio of (got, want) blocks."""
    sums = [squared_log_ratio(got, want).sum((1, 2)) for got, want in pairs]
    return (torch.stack(sums).sum(0) / sum(want[0].numel() for _, want in pairs)).sqrt()


class PoolingModel(nn.Module, ABC):
    """Statistics under windows, of images of shape (batch, channels, height, width).

    Images are linear luminance with one channel, or linear RGB with three if `color` is set.
    Calling the model gives all statistics as one tensor of shape (batch, 1, count).
    """

    border: Border = "wrap"
    limits = Limits()
    """Those of its entry in the registry, if it has one."""
    converges_soon = False
    """Whether plain descent takes about 200 evaluations, unless it is in a local minimum."""
    keeps_hues = False
    """Whether its color metamers are also held to the hues of their target."""
    determined_px: float = 0
    """With a window for this many pixels, the statistics all but fix them."""
    settles_at: tuple[int, ...] = ()
    """Evaluations at which `settled` is applied again, since the first steps disturb its work."""
    memory = 6
    """How many past steps shape the solver's next."""
    opponent: Tensor

    def __init__(self, windows: Windows, color: bool) -> None:
        super().__init__()
        self.windows = windows
        self.channels = 3 if color else 1
        self.register_buffer("opponent", torch.tensor(OPPONENT), persistent=False)
        self.eval()

    def _check(self, image: Tensor) -> None:
        expected = (self.channels, *self.windows.shape)
        if tuple(image.shape[1:]) != expected:
            raise InputError(
                f"This model takes images of shape (batch, {str(expected)[1:]}, "
                f"not {tuple(image.shape)}."
            )

    def _to_opponent(self, image: Tensor) -> Tensor:
        """Light-dark, red-green and blue-yellow channels. A gray image stays as it is."""
        if self.channels == 1:
            return image
        return (self.opponent.to(image.dtype) @ image.flatten(2)).view_as(image)

    @abstractmethod
    def statistics(self, image: Tensor) -> Statistics:
        """The statistics, in named blocks."""

    @abstractmethod
    def criterion(self, want: Statistics) -> Criterion:
        """The loss and errors against targets with these statistics."""

    def count(self, statistics: Statistics) -> int:
        """How many statistics one image has."""
        return sum(block[0].numel() for block in statistics.values())

    @staticmethod
    def rows_per_level(width_px: float, options: Mapping[str, Any]) -> list[int]:
        """The statistics that a window this wide would have at each level, if that is known."""
        return []

    def noise(self, target: Tensor, generator: torch.Generator) -> Tensor:
        """The default start for a target of shape (channels, h, w): uniform white noise."""
        return torch.rand(self.channels, *self.windows.shape, generator=generator)

    def settled(self, start: Tensor, target: Tensor, widen: float = 1) -> Tensor:
        """A batch of starts, with whatever the statistics leave no freedom taken from `target`.

        `widen` multiplies the area in which they are taken to leave none.
        """
        return start

    @property
    def coarser(self) -> "PoolingModel | None":
        """A cheaper model, for images of this size or half of it, whose metamer is the start."""
        return None

    @property
    def is_replayable(self) -> bool:
        """Whether its class states ``replayable = True``, which a subclass does not inherit.

        That promises that the statistics and their criterion never read a tensor's value, copy one
        between devices or draw random numbers. A GPU then runs them without Python.
        """
        return bool(vars(type(self)).get("replayable"))

    def forward(self, image: Tensor) -> Tensor:
        """All statistics, of shape (batch, 1, count)."""
        blocks = [block.flatten(1) for block in self.statistics(image).values()]
        return torch.cat(blocks, 1)[:, None]
