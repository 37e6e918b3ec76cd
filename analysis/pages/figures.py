"""The report's figures. None touches pyplot's global state."""

import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from numpy.typing import ArrayLike

from metamerlab.analysis.fitting import Fitted
from metamerlab.analysis.likelihood.model import Estimate, Parameter
from metamerlab.analysis.likelihood.observer import CRITICAL_SCALING
from metamerlab.analysis.physiology import RANGES
from metamerlab.formats.figures import BLUE, COLORS, GRAY, RED

WIDTH_IN = 9.0
RETINAL_SCALING = 0.08
"""The ranges of retinal cells are drawn only beside estimates that reach below this."""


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


def _x_axis(axes: Axes, shown: Sequence[float], logarithmic: bool) -> tuple[float, float]:
    """An x-axis with plain numbers and room for these values. The result is its ends."""
    if not logarithmic:
        margin = 0.1 * (max(shown) - min(shown)) or 1.0
        return axes.set_xlim(min(shown) - margin, max(shown) + margin)
    low, high = min(shown) / 1.3, max(shown) * 1.3
    axes.set(xscale="log", xlim=(low, high))
    steps = (1.0,) if high > 300 * low else (1, 2, 5) if high > 8 * low else (1, 1.5, 2, 3, 4, 6, 8)
    axes.xaxis.set_major_locator(LogLocator(subs=steps))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    return low, high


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


def curves(panels: Mapping[str, Mapping[str, Fitted]], level: str, score: str) -> Figure:
    """The `score` against the `level`: a panel for each title, a curve for each label."""
    columns = min(len(panels), 2 if len(panels) in (2, 4) else 3)
    rows = -(-len(panels) // columns)
    figure = Figure((WIDTH_IN, rows * (4.2 if columns == 1 else 3.1)))
    names = list(dict.fromkeys(label for fits in panels.values() for label in fits))
    for position, (heading, fits) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, position + 1)
        first = next(iter(fits.values()))
        location, floor = first.model.parameters[0], first.model.floor
        values = (fit.estimates[location].value for fit in fits.values())
        reach = [x for fit in fits.values() for x in fit.counts.levels[0]]
        ends = _x_axis(axes, reach + [x for x in values if x is not None], location.logarithmic)
        spaced = np.geomspace if location.logarithmic else np.linspace
        grid, lines = spaced(*ends, 200), []
        axes.axhline(floor, color=GRAY, linestyle=":", linewidth=1)
        for number, (label, fit) in enumerate(fits.items()):
            color, found = COLORS[names.index(label) % len(COLORS)], fit.estimates[location]
            x, n_correct, n_trials = (array[0] for array in fit.counts)
            aside = number - (len(fits) - 1) / 2  # So that the conditions' bars do not coincide.
            x = x * 1.012**aside if location.logarithmic else x + aside * (grid[1] - grid[0])
            lines += proportions(axes, x, n_correct, n_trials, color)
            axes.plot(grid, fit.curve(grid), "--" if found.value is None else "-", color=color)
            if found.value is not None:
                y = floor - 0.12 - 0.02 * number
                axes.plot(np.array(found.interval), [y, y], color=color, linewidth=2, alpha=0.5)
                axes.plot(found.value, y, "^", color=color)
        name = str(first.labels.get("level_name", level))
        axes.set(xlabel=name[:1].upper() + name[1:], title=short(heading, 110 // columns))
        axes.set_ylim(top=1.02)
        if position % columns == 0:
            axes.set_ylabel(score)
        if len(names) > 1:
            rises = np.diff(first.curve(ends))[0] >= 0
            axes.legend(lines, list(map(short, fits)), loc="upper left" if rises else "upper right")
    return figure


def _intervals(
    axes: Axes, parameter: Parameter, found: Sequence[Estimate], also: Sequence[float] = ()
) -> None:
    known = [x for one in found for x in (one.value, *one.interval) if x is not None]
    _x_axis(axes, [*known, *also] or [1.0], parameter.logarithmic)
    # An open interval ends in an arrowhead, just inside the axes.
    edges = (axes.transAxes + axes.transData.inverted()).transform([(0.01, 0), (0.99, 0)])[:, 0]
    for row, one in enumerate(found):
        color, line = (GRAY, ":") if one.value is None else (BLUE, "-")
        ends = [edge if end is None else end for edge, end in zip(edges, one.interval, strict=True)]
        axes.plot(ends, [row, row], color=color, linewidth=2, linestyle=line)
        for x, end, symbol in zip(ends, one.interval, "<>", strict=True):
            if end is None:
                axes.plot(x, row, symbol, color=color, markersize=5)
        if one.value is not None:
            axes.plot(one.value, row, "o", color=color, markersize=6, markeredgecolor="white")
    axes.set_yticks([])
    axes.set_ylim(len(found) - 0.4, -0.6)
    axes.spines["left"].set_visible(False)


def _name_rows(figure: Figure, names: Sequence[str]) -> None:
    """As plain texts, which are drawn far sooner than ticks."""
    axes = figure.axes[0]
    place = axes.get_yaxis_transform()
    for row, name in enumerate(names):
        axes.text(-0.01, row, short(name), transform=place, ha="right", va="center")


def locations(
    parameter: Parameter, names: Sequence[str], found: Sequence[Estimate], truth: float | None
) -> Figure:
    """Thresholds, or critical scalings over the ranges of receptive-field scaling."""
    figure = Figure((WIDTH_IN, 1.0 + 0.38 * len(found)))
    axes = figure.add_subplot(xlabel=f"{parameter.heading}, with its 95% interval")
    retinal = any(x and x < RETINAL_SCALING for one in found for x in one.interval)
    ranges = RANGES if parameter == CRITICAL_SCALING else {}
    shown = {name: ends for name, ends in ranges.items() if name[0] == "V" or retinal}
    for name, (low, high) in shown.items():
        axes.axvspan(low, high, color="#e8ebef", linewidth=0)
        top = axes.get_xaxis_transform()
        axes.text((low * high) ** 0.5, 1.03, name, transform=top, ha="center", va="bottom")
    if truth:
        axes.axvline(truth, color=RED, linestyle="--", linewidth=1)
    _intervals(axes, parameter, found, [x for ends in shown.values() for x in ends])
    _name_rows(figure, names)
    return figure


def effects(names: Sequence[str], rows: Sequence[Mapping[Parameter, Estimate]]) -> Figure:
    """The two parameters of each observer or image, side by side."""
    figure = Figure((WIDTH_IN, 0.8 + 0.3 * len(rows)))
    for position, parameter in enumerate(rows[0]):
        axes = figure.add_subplot(1, 2, position + 1, xlabel=parameter.heading)
        _intervals(axes, parameter, [row[parameter] for row in rows])
        across = axes.get_yaxis_transform()
        axes.hlines(range(len(rows)), 0, 1, "#eef0f3", lw=0.8, transform=across, zorder=0)
    _name_rows(figure, names)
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
        axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.8)
        for window in windows_deg if name == "max_deviation_deg" else ():
            axes.axvline(window, color=GRAY, linestyle=":")
        axes.set_ylabel("" if position else "Trials")
    return figure
