"""Judging gaze: whether it stayed in the window, and afterward why it did not."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from metamerlab.experiment.layout import Layout
from metamerlab.formats.session import GazeSummary, Outcome
from metamerlab.geometry import extent_px, separation_deg
from metamerlab.rig.devices import Sample

SampleRows = NDArray[np.float64]
"""One `Sample` in each row."""

# A closing lid reads as a gaze shift for up to about 120 ms before the signal goes.
BLINK_ONSET_S = 0.15


def as_array(samples: Sequence[Sample]) -> SampleRows:
    """The samples as rows."""
    return np.fromiter(chain.from_iterable(samples), float, 8 * len(samples)).reshape(-1, 8)


@dataclass(frozen=True)
class FixationWindow:
    """A circle in the visual field. Every eye that has a signal must be in it, and one must."""

    fixation_px: tuple[float, float]
    screen_center_px: tuple[float, float]
    pixels_per_degree: float
    radius_deg: float

    @classmethod
    def on(cls, layout: Layout, radius_deg: float) -> "FixationWindow":
        """Around a layout's fixation point."""
        screen = layout.screen
        center = (screen.width_px - 1) / 2, (screen.height_px - 1) / 2
        return cls(layout.fixation_px, center, screen.pixels_per_degree, radius_deg)

    @cached_property
    def _certain_px2(self) -> float:
        # No line of this length, anywhere on a flat screen, subtends more than the radius.
        return extent_px(self.radius_deg, self.pixels_per_degree) ** 2

    def holds(self, samples: Sequence[Sample]) -> bool:
        """Whether all the samples are inside. This runs on every frame, so plain cases go first."""
        (x, y), certain = self.fixation_px, self._certain_px2
        for _, _, left_x, left_y, _, right_x, right_y, _ in samples:
            left = (left_x - x) * (left_x - x) + (left_y - y) * (left_y - y)
            right = (right_x - x) * (right_x - x) + (right_y - y) * (right_y - y)
            if left > certain or right > certain or not (left <= certain or right <= certain):
                return bool((self.deviation_deg(as_array(samples)) <= self.radius_deg).all())
        return True

    def deviation_deg(self, samples: SampleRows) -> NDArray[np.float64]:
        """The farther eye's distance from the fixation point. NaN where neither has a signal."""
        (x, y), (x0, y0) = self.screen_center_px, self.fixation_px
        eyes = separation_deg(
            samples[:, 2::3] - x, samples[:, 3::3] - y, (x0 - x, y0 - y), self.pixels_per_degree
        )
        return np.fmax(eyes[:, 0], eyes[:, 1])

    def summary(self, samples: SampleRows) -> GazeSummary:
        """Of the samples that were enforced."""
        deviation = self.deviation_deg(samples)
        seen = deviation[~np.isnan(deviation)]
        return GazeSummary(
            samples=len(samples),
            lost_samples=len(samples) - len(seen),
            max_deviation_deg=round(seen.max(), 3) if len(seen) else None,
            mean_deviation_deg=round(seen.mean(), 3) if len(seen) else None,
        )

    def cause(self, samples: SampleRows, enforced: slice) -> Outcome:
        """Why an attempt was aborted, from the samples before and after it."""
        deviation = self.deviation_deg(samples)
        faults = np.flatnonzero(~(deviation[enforced] <= self.radius_deg))
        if not len(faults):  # The samples stopped coming.
            return "signal_lost"
        first = enforced.start + faults[0]
        lost, time_s = np.isnan(deviation[first:]), samples[first:, 0]
        if not lost[time_s <= time_s[0] + BLINK_ONSET_S].any():
            return "fixation_break"
        return "signal_lost" if lost[lost.argmax() :].all() else "blink"
