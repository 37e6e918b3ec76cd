"""One page of plots about a recording's quality."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from metamerlab.analysis.gaze.quality import WINDOW_MS, GazeQuality
from metamerlab.analysis.gaze.recording import Recording
from metamerlab.formats.figures import BLUE, RED, save_figure

EYE_COLORS = {"left": BLUE, "right": RED, None: "black"}
COLUMNS = 2000
"""Traces are drawn as the range of each of this many stretches, however long the recording is."""


def plot_quality(quality: GazeQuality, path: Path | str) -> None:
    """Draw gaze over time and on the screen, precision, losses of signal, and drift."""
    recording = quality.recording
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    axes = figure.subplot_mosaic("xxxx;yyyy;spld", height_ratios=[1, 1, 1.5])
    _traces(axes["x"], axes["y"], recording)
    _density(axes["s"], recording)
    start_ms = recording.time_ms[0]
    for eye, detail in quality.details.items():
        style: dict[str, Any] = {"color": EYE_COLORS[eye], "alpha": 0.6}
        axes["p"].hist(detail.window_sd_deg, 50, range=(0, 0.5), **style)
        when, duration = detail.losses_ms.T
        axes["l"].plot((when - start_ms) / 1000, duration, ".", **style)
        when, offset = detail.offsets.T
        label = f"trials, {eye}" if len(when) else None
        axes["d"].plot((when - start_ms) / 1000, offset, ".", ms=3, label=label, **style)
    for kind, marker in (("validation", "s"), ("drift_check", "^")):
        if checks := [c for c in recording.checks if c.kind == kind and c.time_ms is not None]:
            axes["d"].scatter(
                (np.array([check.time_ms for check in checks]) - start_ms) / 1000,
                [check.error_deg for check in checks],
                c=[EYE_COLORS[check.eye] for check in checks],
                marker=marker,
                label=kind.replace("_", " "),
            )
    axes["p"].set(title="Precision", xlabel=f"SD over {WINDOW_MS} ms (°)", ylabel="Steady windows")
    axes["l"].set(title="Losses of signal", xlabel="Time (s)", ylabel="Duration (ms)")
    axes["d"].set(title="Drift", xlabel="Time (s)", ylabel="Offset from the target (°)")
    for name in "pld":
        axes[name].set_ylim(bottom=0, top=1.1 * axes[name].get_ylim()[1])
    axes["l"].set_xlim(axes["x"].get_xlim())
    if axes["d"].get_legend_handles_labels()[0]:
        axes["d"].legend(fontsize="small")
    title = recording.path.name + (" (simulated)" if recording.simulated else "")
    figure.suptitle(title, parse_math=False)
    save_figure(figure, path)


def _traces(across: Axes, down: Axes, recording: Recording) -> None:
    count = len(recording.time_ms)
    starts = np.array([rows.start for rows, _ in recording.blocks])
    edges = np.union1d(np.arange(0, count, 1 + count // COLUMNS), starts)
    breaks = np.searchsorted(edges, starts[1:])
    seconds = np.insert((recording.time_ms[edges] - recording.time_ms[0]) / 1000, breaks, np.nan)
    for column, axes in enumerate((across, down)):
        for eye, samples in recording.eyes.items():
            low, high = (
                np.insert(extreme.reduceat(samples[:, column], edges), breaks, np.nan)
                for extreme in (np.fmin, np.fmax)
            )
            axes.fill_between(
                seconds, low, high, color=EYE_COLORS[eye], alpha=0.7, lw=0.8, label=eye
            )
        axes.set_ylabel(f"{'xy'[column]} (pixels)")
        if recording.screen_px:  # Gaze flies far off the screen around blinks.
            bottom, top = axes.get_ylim()
            axes.set_ylim(max(bottom, 0), min(max(top, 1), recording.screen_px[column]))
    down.invert_yaxis()
    down.set_xlabel("Time (s)")
    across.legend(loc="upper right", ncols=2)


def _density(axes: Axes, recording: Recording) -> None:
    stride = 1 + len(recording.time_ms) // 200_000
    gaze = np.concatenate([samples[::stride, :2] for samples in recording.eyes.values()])
    gaze = gaze[~np.isnan(gaze).any(axis=1)]
    width, height = recording.screen_px or gaze.max(axis=0, initial=1)
    counts = np.histogramdd(gaze, bins=(96, 64), range=((0, max(width, 1)), (0, max(height, 1))))[0]
    axes.imshow(counts.T, norm=LogNorm(1, max(counts.max(), 2)), extent=(0, width, height, 0))
    axes.set(title="Gaze on the screen", xlabel="x (pixels)", ylabel="y (pixels)")
