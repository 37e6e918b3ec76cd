"""Data loss, precision, blinks and drift of a recording."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from metamerlab.analysis.gaze.recording import Recording
from metamerlab.errors import InputError
from metamerlab.geometry import separation_deg

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Floats = NDArray[np.float64]
WINDOW_MS = 200
STEADY_DEG = 1.0
"""A window counts toward precision if gaze spans less than this, across and up."""
BLINK_MS = (10, 500)
"""A loss of signal that lasts this long is counted as a blink."""


@dataclass(frozen=True)
class EyeQuality:
    """One eye. Angles are None where there is nothing to compute them from."""

    samples: int
    lost_share: float
    blinks: int
    blinks_per_minute: float
    median_blink_ms: float | None
    long_losses: int
    """Those too long to be blinks."""
    precision_sd_deg: float | None
    """The median, over steady windows, of the samples' RMS distance from their mean."""
    precision_rms_deg: float | None
    """Likewise, of the RMS distance from one sample to the next."""
    median_offset_deg: float | None
    """For a session: from the fixation point, over its completed trials."""
    drift_deg_per_minute: float | None
    """The slope of that offset over time."""


@dataclass(frozen=True)
class EyeDetail:
    """What the figures of `EyeQuality` summarize."""

    losses_ms: Floats
    """Start and duration of each loss of signal, as two columns."""
    window_sd_deg: Floats
    offsets: Floats
    """Time in ms and offset in degrees of each trial, as two columns."""


@dataclass(frozen=True)
class GazeQuality:
    """What `gaze_quality` found."""

    recording: Recording
    pixels_per_degree: float | None
    skipped_samples: int
    """Missing from the time stamps within blocks."""
    eyes: Mapping[str, EyeQuality]
    details: Mapping[str, EyeDetail]

    def table(self) -> "pd.DataFrame":
        """A row for each eye."""
        import pandas as pd

        return pd.DataFrame([{"eye": eye} | asdict(own) for eye, own in self.eyes.items()])

    def plot(self, ax: "Axes | None" = None, what: str = "screen") -> "Axes":
        """Draw ``x`` or ``y`` over time, ``screen``, ``precision``, ``losses`` or ``drift``."""
        from metamerlab.analysis.gaze.plots import plot

        return plot(self, ax, what)

    def summary(self) -> dict[str, Any]:
        """The figures as plain data."""
        recording = self.recording
        return {
            "file": str(recording.path),
            "simulated": recording.simulated,
            "samples": len(recording.time_ms),
            "rate_hz": recording.rate_hz,
            "recorded_s": len(recording.time_ms) / recording.rate_hz,
            "blocks": len(recording.blocks),
            "skipped_samples": self.skipped_samples,
            "pixels_per_degree": self.pixels_per_degree,
            "eyes": {eye: asdict(quality) for eye, quality in self.eyes.items()},
            "checks": [check._asdict() for check in recording.checks],
            "warnings": list(recording.warnings),
        }


def gaze_quality(recording: Recording, pixels_per_degree: float | None = None) -> GazeQuality:
    """Judge a recording. `pixels_per_degree` overrides the value that the file gives."""
    if pixels_per_degree is not None and not 0 < pixels_per_degree < np.inf:
        raise InputError(f"Pixels per degree must be above 0, not {pixels_per_degree}.")
    ppd = pixels_per_degree or recording.pixels_per_degree
    step_ms = 1000 / recording.rate_hz
    skipped = sum(
        int((np.rint(np.diff(recording.time_ms[rows]) / step_ms) - 1).clip(0, 2**31).sum())
        for rows, _ in recording.blocks
    )
    eyes, details = {}, {}
    for eye in recording.eyes:
        losses, lost = _losses(recording, eye)
        sd, rms = _precision(recording, eye, ppd) if ppd else np.empty((2, 0))
        offsets = _offsets(recording, eye, ppd) if ppd else np.empty((0, 2))
        blinks = losses[(losses[:, 1] >= BLINK_MS[0]) & (losses[:, 1] <= BLINK_MS[1]), 1]
        samples = sum(rows.stop - rows.start for rows in recording.stretches(eye))
        minutes, offset_deg = offsets[:, 0] / 60_000, offsets[:, 1]
        trend = len(minutes) >= 10 and np.ptp(minutes) > 0
        eyes[eye] = EyeQuality(
            samples=samples,
            lost_share=lost / samples,
            blinks=len(blinks),
            blinks_per_minute=len(blinks) / (samples * step_ms / 60_000),
            median_blink_ms=_median(blinks),
            long_losses=int((losses[:, 1] > BLINK_MS[1]).sum()),
            precision_sd_deg=_median(sd),
            precision_rms_deg=_median(rms),
            median_offset_deg=_median(offset_deg),
            drift_deg_per_minute=float(np.polyfit(minutes, offset_deg, 1)[0]) if trend else None,
        )
        details[eye] = EyeDetail(losses, sd, offsets)
    return GazeQuality(recording, ppd, skipped, eyes, details)


def _median(values: Floats) -> float | None:
    return float(np.median(values)) if len(values) else None


def _losses(recording: Recording, eye: str) -> tuple[Floats, int]:
    """Start and duration of each run of lost samples, and how many samples those are."""
    runs = []
    count = 0
    for rows in recording.stretches(eye):
        lost = np.isnan(recording.eyes[eye][rows, 0])
        time_ms = recording.time_ms[rows]
        first, stop = np.flatnonzero(np.diff(lost, prepend=False, append=False)).reshape(-1, 2).T
        duration = time_ms[stop - 1] - time_ms[first] + 1000 / recording.rate_hz
        runs.append(np.column_stack([time_ms[first], duration]))
        count += int(lost.sum())
    return np.concatenate(runs), count


def _precision(recording: Recording, eye: str, pixels_per_degree: float) -> Floats:
    """SD and sample-to-sample RMS in each steady window, as two rows."""
    size = max(2, round(WINDOW_MS * recording.rate_hz / 1000))
    results = [np.empty((2, 0))]
    for rows in recording.stretches(eye):
        for start in range(rows.start, rows.stop, 256 * size):
            gaze = recording.eyes[eye][start : min(start + 256 * size, rows.stop), :2].T
            count = gaze.shape[1] // size
            windows = np.array(gaze[:, : count * size], float, order="C").reshape(2, count, size)
            span = np.ptp(windows, axis=2).max(axis=0)  # NaN if any sample was lost.
            windows = windows[:, span < STEADY_DEG * pixels_per_degree]
            squares = [windows.var(axis=2), (np.diff(windows) ** 2).mean(axis=2)]
            results.append(np.sqrt(np.sum(squares, axis=1)) / pixels_per_degree)
    return np.concatenate(results, axis=1)


def _offsets(recording: Recording, eye: str, pixels_per_degree: float) -> Floats:
    center = (np.array(recording.screen_px or (1, 1)) - 1) / 2
    x0, y0 = (recording.fixation_px or center) - center
    offsets = []
    for rows in recording.holds:
        gaze = recording.eyes[eye][rows, :2]
        if len(gaze := gaze[~np.isnan(gaze[:, 0])]):
            x, y = np.median(gaze, axis=0) - center
            offset = separation_deg(x, y, (x0, y0), pixels_per_degree)
            offsets.append((recording.time_ms[rows.start], float(offset)))
    return np.array(offsets).reshape(-1, 2)
