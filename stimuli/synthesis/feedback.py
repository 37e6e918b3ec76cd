"""Getting out of local minima by overshooting on whatever stays wrong.

This is the method of multipliers. A share of each residual is added to that residual from then on,
so a mismatch that persists pulls ever harder. It also keeps the image moving, so each round ends
with a spell of plain descent. Besides, residuals that hold much of the error gain weight for good.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from metamerlab.stimuli.models.base import Statistics

PERIOD = 10
"""Evaluations between additions."""
SHARE = 0.5
MAX_BAND_ERROR = 0.3
"""Above this an image is still on its way down, and feedback would only throw it off."""
DOUBLING_BLAME = 32
"""A residual with this many times its share of the tolerance doubles its weight at an addition."""
MAX_WEIGHT = 300


@dataclass(frozen=True)
class Rounds:
    """When feedback is on, in evaluations. The default keeps it as a last resort."""

    first: int = 600
    """Plain descent before the first round."""
    feedback: int = 200
    """In each round. A multiple of `PERIOD`."""
    descent: int = 60
    """After each round."""
    least: int = 0
    """No image counts as finished sooner."""
    patience: int = 2
    """The rounds that may pass with little progress before an image counts as stalled."""
    progress: float = 0.1
    """The share of its way to the tolerance, on a log scale, that is more than little."""

    def ends_round(self, step: int) -> bool:
        """Whether the descent of a round, or that before the first, ends at this step."""
        return step >= self.first and (step - self.first) % (self.feedback + self.descent) == 0


SOON = Rounds(first=220, feedback=130, descent=50, patience=1, progress=0.3)
"""For a model that `converges_soon`."""


class Feedback:
    """The offsets that are added to the residuals, and their weights."""

    def __init__(self, schedule: Rounds) -> None:
        self._schedule = schedule
        self._offsets: Statistics = {}
        self._weights: Statistics = {}

    def _into_round(self, step: int) -> int:
        schedule = self._schedule
        if step < schedule.first:
            return -1
        return (step - schedule.first) % (schedule.feedback + schedule.descent)

    def is_due(self, step: int) -> bool:
        """Whether the offsets change at this step."""
        return self._into_round(step) in range(0, self._schedule.feedback + 1, PERIOD)

    def _is_ending(self, step: int) -> bool:
        return self._into_round(step) == self._schedule.feedback

    def phase(self, step: int) -> tuple[bool, bool, bool]:
        """Steps of the same phase do the same operations, on the same memory."""
        return bool(self._offsets), self.is_due(step), self._is_ending(step)

    def change(
        self, step: int, residuals: Statistics, band_error: Tensor, blame: Statistics
    ) -> None:
        """Add to the offsets and weights, or at a round's end clear the offsets."""
        if not self._offsets:
            self._offsets = {name: torch.zeros_like(block) for name, block in residuals.items()}
            self._weights = {name: torch.ones_like(block) for name, block in blame.items()}
        if self._is_ending(step):
            for offset in self._offsets.values():
                offset.zero_()
            return
        near = band_error < MAX_BAND_ERROR
        for name, block in residuals.items():
            on = near.view(-1, *[1] * (block.ndim - 1))
            self._offsets[name] += SHARE * on * block
            if name in blame:
                growth = 1 + on * (blame[name] / DOUBLING_BLAME).clamp(max=1)
                self._weights[name].mul_(growth).clamp_(max=MAX_WEIGHT)

    def loss(self, residuals: Statistics) -> Tensor:
        """Each image's loss."""
        sums = []
        for name, block in residuals.items():
            squares = (block + self._offsets[name] if self._offsets else block).square()
            if name in self._weights:
                squares = squares * self._weights[name]
            sums.append(squares.flatten(1).sum(1))
        return torch.stack(sums).sum(0) / 2

    def state(self) -> dict[str, Tensor]:
        """The offsets and weights, for a checkpoint."""
        offsets = {f"offset {name}": block for name, block in self._offsets.items()}
        return offsets | {f"weight {name}": block for name, block in self._weights.items()}

    def restore(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        """Take them up from a checkpoint."""
        for key, block in state.items():
            kind, _, name = key.partition(" ")
            if kind == "offset":
                self._offsets[name] = block.to(device)
            elif kind == "weight":
                self._weights[name] = block.to(device)
