"""A simulated tracker. Its noise, offsets and blinks are sized from public EyeLink recordings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from metamerlab.experiment.layout import Layout
from metamerlab.geometry import offset_px
from metamerlab.rig.devices import LogFacts, Sample, Tracker

CHUNK_S = 1.0


@dataclass(frozen=True)
class Eye:
    """How well a simulated observer fixates."""

    noise_deg: float = 0.05
    """SD of each sample."""
    drift_deg: float = 0.08
    """SD of the wander after one second."""
    offset_deg: float = 0.39
    """The tracker's median error. It stays under twice this."""
    blinks_per_s: float = 0.015
    breaks_per_s: float = 0.015


class SimulatedTracker(Tracker):
    """A right eye that drifts, blinks and glances away."""

    def __init__(
        self,
        layout: Layout,
        clock: Callable[[], float],
        rng: np.random.Generator,
        rate_hz: float | None = None,
        eye: Eye | None = None,
    ) -> None:
        self._layout, self._clock, self._rng = layout, clock, rng
        self._rate_hz = rate_hz or 250
        self._eye = eye or Eye()
        self._offset = self._wander = 0j
        self._waiting: list[Sample] = []
        self._next = 0
        """The number of the first waiting sample, counted on the clock from 0."""

    def calibrate(self) -> LogFacts:
        return {"message": "simulated"}

    def check_drift(self) -> list[tuple[str, LogFacts]]:
        error_deg = self._eye.offset_deg * min(self._rng.rayleigh() / math.sqrt(math.log(4)), 2)
        self._offset = error_deg * self._direction()
        return [("drift_check", {"offset_deg": round(error_deg, 3), "message": "simulated"})]

    def start(self) -> None:
        self._next = math.ceil(self._clock() * self._rate_hz)
        self._waiting = []
        self._wander = 0j

    def drain(self) -> Sequence[Sample]:
        due = int(self._clock() * self._rate_hz) + 1 - self._next
        if due <= 0:
            return ()
        while len(self._waiting) < due:
            self._waiting += self._chunk(self._next + len(self._waiting))
        samples = self._waiting[:due]
        del self._waiting[:due]
        self._next += due
        return samples

    def _direction(self) -> complex:
        return complex(np.exp(2j * np.pi * self._rng.random()))

    def _chunk(self, first: int) -> list[Sample]:
        eye = self._eye
        rng = self._rng
        count = round(CHUNK_S * self._rate_hz)
        time_s = np.arange(count) / self._rate_hz
        steps, noise = rng.standard_normal((2, 2 * count)).view(complex)
        # The eye is drawn back toward the mark, so a long wait does not carry it off.
        wander = self._wander * (1 - time_s / CHUNK_S / 2)
        wander += steps.cumsum() * (eye.drift_deg / math.sqrt(self._rate_hz))
        self._wander = wander[-1]
        gaze_deg = self._offset + wander + eye.noise_deg * noise
        if rng.random() < eye.breaks_per_s * CHUNK_S:
            away = np.interp(time_s - rng.uniform(0, 0.65), [0, 0.03, 0.3, 0.33], [0, 1, 1, 0])
            gaze_deg += away * rng.uniform(3, 8) * self._direction()
        if rng.random() < eye.blinks_per_s * CHUNK_S:
            # The lid drags the estimate down before the signal goes, and after it returns.
            since_s, lost_s = time_s - rng.uniform(0.04, 0.75), rng.uniform(0.03, 0.14)
            gaze_deg += 5j * np.interp(since_s, [-0.035, 0, lost_s, lost_s + 0.071], [0, 1, 1, 0])
            gaze_deg[(since_s >= 0) & (since_s < lost_s)] = complex(np.nan, np.nan)
        rows = np.full((count, 8), np.nan)
        rows[:, 1] = (first + np.arange(count)) * (1000 / self._rate_hz)
        rows[:, 0] = rows[:, 1] / 1000
        degree_px = offset_px(1, self._layout.screen.pixels_per_degree)
        rows[:, 5:7] = gaze_deg.view(float).reshape(-1, 2) * degree_px + self._layout.fixation_px
        rows[:, 7] = 1000 + 0 * rows[:, 5]
        samples: list[Sample] = rows.tolist()
        return samples
