"""The report's figures. None touches pyplot's global state."""

import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from numpy.typing import ArrayLike

from metamerlab.analysis.fitting import Fit
from metamerlab.analysis.likelihood import Interval
from metamerlab.analysis.physiology import RANGES
from metamerlab.psychometric import CHANCE

# Okabe and Ito's colors, which stay distinct in every common color deficiency.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")
WIDTH_IN, GRAY = 9.0, "#6b7280"


class Mark(NamedTuple):
    """One estimate in a figure of intervals."""

    label: str
    value: float | None
    interval: Interval


def style() -> AbstractContextManager[None]:
    """The settings under which figures are drawn and saved."""
    return mpl.rc_context(
        {
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlelocation": "left",
            "axes.titlesize": 10,
            "axes.titley": 1.0,  # Placing a title takes another measurement of the axes.
            "figure.autolayout": False,
            "figure.constrained_layout.use": False,
            "font.size": 9,
            "legend.frameon": False,
            "pdf.fonttype": 42,
            "svg.hashsalt": "metamerlab",
            "text.parse_math": False,  # Users' labels may hold dollar signs.
            "text.usetex": False,
        }
    )


def save(figure: Figure, kinds: Sequence[str]) -> Iterator[bytes]:
    """A figure as each of ``"svg"`` and ``"pdf"`` that is asked for."""
    # Left to `savefig`, a layout would measure every label three times over for each file.
    figure.tight_layout(pad=0.5, w_pad=1, h_pad=1)
    figure.set_layout_engine(None)
    for kind in kinds:
        undated = {"Date" if kind == "svg" else "CreationDate": None}
        figure.savefig(file := io.BytesIO(), format=kind, metadata=undated)
        yield file.getvalue()


def log_axis(axes: Axes, low: float, high: float) -> None:
    """A logarithmic x-axis with plain numbers."""
    axes.set(xscale="log", xlim=(low, high))
    steps = (1.0,) if high > 300 * low else (1, 2, 5) if high > 8 * low else (1, 1.5, 2, 3, 4, 6, 8)
    axes.xaxis.set_major_locator(LogLocator(subs=steps))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def short(label: str, width: int = 44) -> str:
    """A label on at most two lines."""
    return "\n".join(textwrap.wrap(label, width, max_lines=2, placeholder="…"))


def proportions(
    axes: Axes, x: ArrayLike, n_correct: ArrayLike, n_trials: ArrayLike, color: str
) -> list[Line2D]:
    """Points with Wilson's 95% intervals, which stay inside 0 to 1."""
    k, n = np.asarray(n_correct), np.asarray(n_trials)
    middle = (k + 1.92) / (n + 3.84)
    half = 1.96 * np.sqrt(k * (n - k) / n + 0.96) / (n + 3.84)
    axes.vlines(x, middle - half, middle + half, color=color, linewidth=1, alpha=0.6)
    return axes.plot(x, k / n, "o", color=color, markersize=4.5)


def curves(panels: Mapping[str, Mapping[str, Fit]]) -> Figure:
    """Proportion correct against scaling: a panel for each title, a curve for each label."""
    columns = min(len(panels), 2 if len(panels) in (2, 4) else 3)
    rows = -(-len(panels) // columns)
    figure = Figure((WIDTH_IN, rows * (4.2 if columns == 1 else 3.1)))
    names = list(dict.fromkeys(label for fits in panels.values() for label in fits))
    for position, (heading, fits) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, position + 1)
        reach = [s for fit in fits.values() for s in (*fit.scalings, fit.critical_scaling) if s]
        low, high = min(reach) / 1.25, max(reach) * 1.15
        chance, lines = CHANCE[next(iter(fits.values())).link], []
        axes.axhline(chance, color=GRAY, linestyle=":", linewidth=1)
        for number, (label, fit) in enumerate(fits.items()):
            color = COLORS[names.index(label) % len(COLORS)]
            x = np.array(fit.scalings) * 1.012 ** (number - (len(fits) - 1) / 2)
            lines += proportions(axes, x, fit.n_correct_by_scaling, fit.n_trials_by_scaling, color)
            grid = np.geomspace(low, high, 200)
            axes.plot(grid, fit.curve(grid), "--" if fit.reason else "-", color=color)
            if fit.critical_scaling:
                y, (start, stop) = chance - 0.12 - 0.02 * number, fit.critical_scaling_interval
                axes.plot([start or low, stop or high], [y, y], color=color, linewidth=2, alpha=0.5)
                axes.plot(fit.critical_scaling, y, "^", color=color)
        log_axis(axes, low, high)
        axes.set(xlabel="Scaling", title=short(heading, 110 // columns))
        axes.set_ylim(top=1.02)
        if position % columns == 0:
            axes.set_ylabel("Proportion correct")
        if len(names) > 1:
            axes.legend(lines, list(map(short, fits)), loc="lower right")
    return figure


def _intervals(axes: Axes, marks: Sequence[Mark], also: Sequence[float] = ()) -> None:
    known = [x for mark in marks for x in (mark.value, *mark.interval) if x] + [*also] or [1.0]
    low, high = min(known) / 1.3, max(known) * 1.3
    for row, (_, value, (start, stop)) in enumerate(marks):
        color = COLORS[0] if value else GRAY
        ends = start or low * 1.03, stop or high / 1.03
        axes.plot(ends, [row, row], color=color, linewidth=2, linestyle="-" if value else ":")
        for x, symbol, wanted in ((ends[0], "<", not start), (ends[1], ">", not stop)):
            if wanted:
                axes.plot(x, row, symbol, color=color, markersize=5)
        if value:
            axes.plot(value, row, "o", color=color, markersize=6, markeredgecolor="white")
    log_axis(axes, low, high)
    axes.set_yticks([])
    axes.set_ylim(len(marks) - 0.4, -0.6)
    axes.spines["left"].set_visible(False)


def _name_rows(figure: Figure, marks: Sequence[Mark]) -> None:
    """As plain texts, which are drawn far sooner than ticks."""
    axes = figure.axes[0]
    place = axes.get_yaxis_transform()
    for row, mark in enumerate(marks):
        axes.text(-0.01, row, short(mark.label), transform=place, ha="right", va="center")


def physiology(marks: Sequence[Mark], truth: float | None = None) -> Figure:
    """Critical scalings over the ranges of receptive-field scaling."""
    figure = Figure((WIDTH_IN, 1.0 + 0.38 * len(marks)))
    axes = figure.add_subplot()
    least = min((x for mark in marks for x in mark.interval if x), default=1)
    shown = {name: ends for name, ends in RANGES.items() if name[0] == "V" or least < 0.08}
    for name, (low, high) in shown.items():
        axes.axvspan(low, high, color="#e8ebef", linewidth=0)
        top = axes.get_xaxis_transform()
        axes.text((low * high) ** 0.5, 1.03, name, transform=top, ha="center", va="bottom")
    if truth:
        axes.axvline(truth, color=COLORS[1], linestyle="--", linewidth=1)
    _intervals(axes, marks, [x for ends in shown.values() for x in ends])
    _name_rows(figure, marks)
    axes.set_xlabel("Critical scaling, with its 95% interval")
    return figure


def effects(scalings: Sequence[Mark], gains: Sequence[Mark]) -> Figure:
    """The two parameters of each observer or image, side by side."""
    figure = Figure((WIDTH_IN, 0.8 + 0.3 * len(scalings)))
    for position, (name, marks) in enumerate({"Critical scaling": scalings, "Gain": gains}.items()):
        axes = figure.add_subplot(1, 2, position + 1, xlabel=name)
        _intervals(axes, marks)
        across = axes.get_yaxis_transform()
        axes.hlines(range(len(marks)), 0, 1, "#eef0f3", lw=0.8, transform=across, zorder=0)
    _name_rows(figure, scalings)
    return figure


def quality(rows: pd.DataFrame, windows_deg: Sequence[float]) -> Figure | None:
    """Histograms of gaze, timing and response time over the trials that were fitted."""
    titles = {
        "max_deviation_deg": "Furthest gaze from fixation (°)",
        "timing_error_ms": "Worst error of duration (ms)",
        "response_time_ms": "Response time (ms)",
    }
    measured = [name for name in titles if name in rows and rows[name].notna().any()]
    if not measured:
        return None
    figure = Figure((WIDTH_IN, 2.3))
    for position, name in enumerate(measured):
        axes = figure.add_subplot(1, len(measured), position + 1, xlabel=titles[name])
        values = rows[name].dropna().to_numpy()
        # One observer's coffee break must not flatten the response times.
        top = np.quantile(values, 0.99 if name == "response_time_ms" else 1)
        counts, edges = np.histogram(values.clip(max=top), 30, (0, max(top, 1.0)))
        axes.stairs(counts, edges, fill=True, color=COLORS[0], alpha=0.8)
        for window in windows_deg if name == "max_deviation_deg" else ():
            axes.axvline(window, color=GRAY, linestyle=":")
        axes.set_ylabel("" if position else "Trials")
    return figure
