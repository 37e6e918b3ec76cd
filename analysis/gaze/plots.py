"""Plots of a recording's quality."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from metamerlab.analysis.gaze.quality import WINDOW_MS, Floats, GazeQuality
from metamerlab.formats.figures import BLUE, RED, draw_panel, save_figure

EYE_COLORS = {"left": BLUE, "right": RED, None: "black"}
COLUMNS = 2000
"""Traces are drawn as the range of each of this many stretches, however long the recording is."""


def _trace(column: int, quality: GazeQuality, ax: Axes) -> None:
    recording = quality.recording
    count = len(recording.time_ms)
    starts = np.array([rows.start for rows, _ in recording.blocks])
    edges = np.union1d(np.arange(0, count, 1 + count // COLUMNS), starts)
    breaks = np.searchsorted(edges, starts[1:])
    seconds = np.insert(_seconds(quality, recording.time_ms[edges]), breaks, np.nan)
    for eye, samples in recording.eyes.items():
        low, high = (
            np.insert(extreme.reduceat(samples[:, column], edges), breaks, np.nan)
            for extreme in (np.fmin, np.fmax)
        )
        ax.fill_between(seconds, low, high, color=EYE_COLORS[eye], alpha=0.7, lw=0.8, label=eye)
    ax.set(xlabel="Time (s)", ylabel=f"{'xy'[column]} (pixels)")
    if recording.screen_px:  # Gaze flies far off the screen around blinks.
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, 0), min(max(top, 1), recording.screen_px[column]))
    if column:
        ax.invert_yaxis()
    else:
        ax.legend(loc="upper right", ncols=2)


def _screen(quality: GazeQuality, ax: Axes) -> None:
    recording = quality.recording
    stride = 1 + len(recording.time_ms) // 200_000
    gaze = np.concatenate([samples[::stride, :2] for samples in recording.eyes.values()])
    gaze = gaze[~np.isnan(gaze).any(axis=1)]
    width, height = recording.screen_px or gaze.max(axis=0, initial=1)
    counts = np.histogramdd(gaze, bins=(96, 64), range=((0, max(width, 1)), (0, max(height, 1))))[0]
    ax.imshow(counts.T, norm=LogNorm(1, max(counts.max(), 2)), extent=(0, width, height, 0))
    ax.set(title="Gaze on the screen", xlabel="x (pixels)", ylabel="y (pixels)")


def _precision(quality: GazeQuality, ax: Axes) -> None:
    for eye, detail in quality.details.items():
        ax.hist(detail.window_sd_deg, 50, range=(0, 0.5), color=EYE_COLORS[eye], alpha=0.6)
    ax.set(title="Precision", xlabel=f"SD over {WINDOW_MS} ms (°)", ylabel="Steady windows")


def _losses(quality: GazeQuality, ax: Axes) -> None:
    for eye, detail in quality.details.items():
        when, duration = detail.losses_ms.T
        ax.plot(_seconds(quality, when), duration, ".", color=EYE_COLORS[eye], alpha=0.6)
    ax.set(title="Losses of signal", xlabel="Time (s)", ylabel="Duration (ms)")
    ax.set_xlim(0, max(_seconds(quality, quality.recording.time_ms[-1:])[0], 1e-3))
    ax.set_ylim(0, 1.1 * ax.get_ylim()[1])


def _drift(quality: GazeQuality, ax: Axes) -> None:
    for eye, detail in quality.details.items():
        when, offset = detail.offsets.T
        if len(when):
            label, color = f"trials, {eye}", EYE_COLORS[eye]
            ax.plot(_seconds(quality, when), offset, ".", ms=3, label=label, color=color, alpha=0.6)
    timed = [check for check in quality.recording.checks if check.time_ms is not None]
    for kind, marker in (("validation", "s"), ("drift_check", "^")):
        if checks := [check for check in timed if check.kind == kind]:
            ax.scatter(
                _seconds(quality, np.array([check.time_ms for check in checks])),
                [check.error_deg for check in checks],
                c=[EYE_COLORS[check.eye] for check in checks],
                marker=marker,
                label=kind.replace("_", " "),
            )
    ax.set(title="Drift", xlabel="Time (s)", ylabel="Offset from the target (°)")
    ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small")


def _seconds(quality: GazeQuality, time_ms: Floats) -> Floats:
    return np.asarray((time_ms - quality.recording.time_ms[0]) / 1000)


PLOTS: dict[str, Callable[[GazeQuality, Axes], None]] = {
    "x": partial(_trace, 0),
    "y": partial(_trace, 1),
    "screen": _screen,
    "precision": _precision,
    "losses": _losses,
    "drift": _drift,
}


def plot(quality: GazeQuality, ax: Axes | None, what: str) -> Axes:
    """`GazeQuality.plot`."""
    panels = {name: partial(draw, quality) for name, draw in PLOTS.items()}
    return draw_panel(panels, what, ax, quality.recording.simulated)


def plot_quality(quality: GazeQuality, path: Path | str) -> None:
    """Draw all of `PLOTS` on one page."""
    recording = quality.recording
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    axes = figure.subplot_mosaic("xxxx;yyyy;spld", height_ratios=[1, 1, 1.5])
    for name, draw in PLOTS.items():
        draw(quality, axes[name[0]])
    title = recording.path.name + (" (simulated)" if recording.simulated else "")
    figure.suptitle(title, parse_math=False)
    save_figure(figure, path)
