"""Getting out of local minima by overshooting on whatever stays wrong.

This is the method of multipliers. A share of each residual is added to that residual from then on,
so a mismatch that persists pulls ever harder. It also keeps the image moving, so each round ends
with a spell of plain descent.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass

import torch
from torch import Tensor

from metamerlab.stimuli.models.base import Statistics

PERIOD = 10
"""Evaluations between additions."""
SHARE = 0.5
MAX_BAND_ERROR = 0.3
"""Above this an image is still on its way down, and feedback would only throw it off."""


@dataclass(frozen=True)
class Schedule:
    """When feedback is on, in evaluations. The default keeps it as a last resort."""

    first: int = 600
    """Plain descent before the first round."""
    feedback: int = 200
    """In each round. A multiple of `PERIOD`."""
    descent: int = 60
    """After each round."""
    least: int = 0
    """No image counts as finished sooner."""


class Feedback:
    """The offsets that are added to the residuals."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._offsets: Statistics = {}

    def _into_round(self, step: int) -> int:
        first, feedback, descent, _ = astuple(self._schedule)
        return -1 if step < first else int((step - first) % (feedback + descent))

    def is_due(self, step: int) -> bool:
        """Whether the offsets change at this step."""
        return self._into_round(step) in range(0, self._schedule.feedback + 1, PERIOD)

    def _is_ending(self, step: int) -> bool:
        return self._into_round(step) == self._schedule.feedback

    def phase(self, step: int) -> tuple[bool, bool, bool]:
        """Steps of the same phase do the same operations, on the same memory."""
        return bool(self._offsets), self.is_due(step), self._is_ending(step)

    def change(self, step: int, residuals: Statistics, band_error: Tensor) -> None:
        """Add to the offsets, or at a round's end clear them."""
        self._offsets = self._offsets or {k: torch.zeros_like(x) for k, x in residuals.items()}
        share = SHARE * (band_error < MAX_BAND_ERROR)
        for name, block in residuals.items():
            if self._is_ending(step):
                self._offsets[name].zero_()
            else:
                self._offsets[name] += block * share.view(-1, *[1] * (block.ndim - 1))

    def added_to(self, residuals: Statistics) -> list[Tensor]:
        """The residuals with their offsets."""
        offsets = self._offsets
        return [x + offsets[name] if offsets else x.detach() for name, x in residuals.items()]

    def state(self) -> dict[str, Tensor]:
        """The offsets, for a checkpoint."""
        return {f"offset {name}": block for name, block in self._offsets.items()}

    def restore(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        """Take up the offsets from a checkpoint."""
        names = [name for name in state if name.startswith("offset ")]
        self._offsets = {name.removeprefix("offset "): state[name].to(device) for name in names}
