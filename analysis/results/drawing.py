"""Curves and intervals on given axes. Series differ in mark and dash, so they read in gray."""

import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import ScaledTranslation

from metamerlab.analysis.fitting import Fitted
from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.likelihood.model import Estimate
from metamerlab.formats.figures import BLUE, COLORS, GRAY, MARKERS

LINE_LETTERS = 52
"""As many as fit across one column of a journal."""
_DASHES = ("-", (0, (4, 2)), (0, (1, 1.2)), (0, (6, 1.5, 1, 1.5)), (0, (9, 2)), (0, (2, 3)), "-.")
SERIES = len(MARKERS)
"""As many as can be told apart in one panel."""


class Row(NamedTuple):
    """One line of `intervals`."""

    name: str
    found: Estimate
    observers: Sequence[float] = ()


def series_style(number: int) -> dict[str, Any]:
    """The keywords of one series' line."""
    number %= SERIES
    color = COLORS[number]
    return {
        "color": color, "linestyle": _DASHES[number], "linewidth": 1.1, "marker": MARKERS[number],
        "markersize": 4, "markerfacecolor": "white" if number % 2 else color,
    }  # fmt: skip


def short(label: str, width: int = LINE_LETTERS) -> str:
    """A label on at most two lines."""
    return "\n".join(textwrap.wrap(label, width, max_lines=2, placeholder="…"))


def x_axis(ax: Axes, shown: Sequence[float], logarithmic: bool) -> tuple[float, float]:
    """An x-axis with plain numbers and room for these values. The result is its ends."""
    if not logarithmic:
        margin = 0.1 * (max(shown) - min(shown)) or 1.0
        ax.locator_params("x", nbins=5)
        return ax.set_xlim(min(shown) - margin, max(shown) + margin)
    low, high = min(shown) / 1.15, max(shown) * 1.15
    ax.set(xscale="log", xlim=(low, high))
    ranges = {300: (1.0,), 40: (1.0, 3.0), 8: (1.0, 2.0, 5.0), 1: (1.0, 1.5, 2, 3, 4, 6, 8)}
    steps = next(steps for ratio, steps in ranges.items() if high > ratio * low)
    ax.xaxis.set_major_locator(LogLocator(subs=steps, numticks=8))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    return low, high


def legend(ax: Axes, numbers: Mapping[str, int], inside: bool) -> None:
    """Name these series, if there are several: inside the axes, or below their label."""
    if len(numbers) < 2:
        return
    lines = [Line2D([], [], **series_style(number)) for number in numbers.values()]
    place: dict[str, Any] = {}
    if not inside:
        below = ax.transAxes + ScaledTranslation(0, -0.36, ax.figure.dpi_scale_trans)
        columns = 2 if max(map(len, numbers)) <= 17 else 1
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        place |= {"ncols": columns, "columnspacing": 1}
    names = [short(name, 38) for name in numbers]
    ax.legend(
        lines, names, fontsize="small", frameon=False, handlelength=3, labelspacing=0.3, **place
    )


def legend_height_in(names: Collection[str]) -> float:
    """The room that `legend` needs below the axes."""
    if len(names) < 2:
        return 0
    lines = sum(short(name, 38).count("\n") + 1 for name in names)
    return 0.1 + 0.14 * (-(-lines // 2) if max(map(len, names)) <= 17 else lines)


def wilson(k: Array, n: Array) -> tuple[Array, Array]:
    """The ends of the 95% intervals of proportions, which stay inside 0 to 1."""
    middle = (k + 1.92) / (n + 3.84)
    half = 1.96 * np.sqrt(k * (n - k) / n + 0.96) / (n + 3.84)
    return middle - half, middle + half


def curves(ax: Axes, series: Sequence[tuple[int, Fitted]], alike: Sequence[Fitted]) -> None:
    """Each fit's proportions and curve in its numbered style, and below them its location.

    The axes have room for all the fits that are `alike`, so that a figure's panels share them.
    """
    location = series[0][1].model.parameters[0]
    reach, lowest = [], 1.0
    for fit in alike:
        x, k, n = (fit.model.tested(values[0]) for values in fit.counts)
        reach += [*x, *filter(None, [fit.estimates[location].value])]
        lowest = min(lowest, _floor(fit), *wilson(k, n)[0])
    ends = x_axis(ax, reach, location.logarithmic)
    grid = (np.geomspace if location.logarithmic else np.linspace)(*ends, 200)
    numbers = sorted({number for number, _ in series})
    for number, fit in series:
        style = series_style(number)
        x, k, n = (fit.model.tested(values[0]) for values in fit.counts)
        aside = numbers.index(number) - (len(numbers) - 1) / 2  # So that no bar hides another.
        x = (
            x * (grid[1] / grid[0]) ** aside
            if location.logarithmic
            else x + aside * np.ptp(grid[:2])
        )
        low, high = wilson(k, n)
        ax.vlines(x, low, high, color=style["color"], linewidth=0.7, alpha=0.7)
        ax.plot(grid, fit.curve(grid), **style)[0].set_marker("")
        ax.plot(x, k / n, **style)[0].set_linestyle("")
    for floor in {_floor(fit) for _, fit in series}:
        ax.axhline(floor, color=GRAY, linewidth=0.5, zorder=0)
    step = 0.045 * (1 - lowest)
    for number, fit in series:
        found, style = fit.estimates[location], series_style(number)
        if found.value is not None:
            y = lowest - step * (1 + numbers.index(number))
            ax.plot(np.array(found.interval), [y, y], color=style["color"], linewidth=1.5)
            ax.plot(found.value, y, **style)
    ax.set_ylim(lowest - step * (1 + len(numbers)), 1.02)
    ax.set_yticks([y for y in ax.get_yticks() if max(lowest - 0.02, -1e-9) <= y <= 1.001])


def _floor(fit: Fitted) -> float:
    return fit.decision.false_alarm_rate if fit.decision else fit.model.floor


def intervals(
    ax: Axes,
    rows: Sequence[Row],
    logarithmic: bool,
    bands: Mapping[str, tuple[float, float]] | None = None,
    line: float | None = None,
) -> None:
    """A named row for each estimate, over shaded `bands` and a dashed `line`."""
    known = [x for row in rows for x in (row.found.value, *row.found.interval, *row.observers)]
    known += [line, *(x for ends in (bands or {}).values() for x in ends)]
    x_axis(ax, [x for x in known if x is not None] or [1.0], logarithmic)
    for name, (low, high) in (bands or {}).items():
        ax.axvspan(low, high, color="#e4e7ec", linewidth=0)
        ax.text(
            (low * high) ** 0.5,
            1,
            name,
            transform=ax.get_xaxis_transform(),
            ha="center",
            va="bottom",
        )
    if line is not None:
        ax.axvline(line, color=GRAY, linestyle="--", linewidth=0.8)
    # An open interval ends in an arrowhead, just inside the axes.
    edges = (ax.transAxes + ax.transData.inverted()).transform([(0.015, 0), (0.985, 0)])[:, 0]
    across = ax.get_yaxis_transform()
    for y, (name, found, observers) in enumerate(rows):
        text = ax.text(0, y - 0.15, short(name), transform=across, va="bottom", fontsize="small")
        if line is not None and not bands:  # The line passes behind it.
            text.set_bbox({"facecolor": "white", "linewidth": 0, "pad": 0.5})
        color, dashes = (GRAY, ":") if found.value is None else (BLUE, "-")
        ends = [
            edge if end is None else end for edge, end in zip(edges, found.interval, strict=True)
        ]
        ax.plot(ends, [y, y], color=color, linewidth=1.6, linestyle=dashes)
        for x, end, symbol in zip(ends, found.interval, "<>", strict=True):
            if end is None:
                ax.plot(x, y, symbol, color=color, markersize=4)
        if observers:
            below = [y + 0.22] * len(observers)
            ax.plot(observers, below, "o", color="black", markersize=3, mfc="none", mew=0.6)
        if found.value is not None:
            ax.plot(found.value, y, "o", color=color, markersize=5.5, markeredgecolor="white")
    ax.set_yticks([])
    ax.set_ylim(len(rows) - 0.5, -0.8)
    ax.spines["left"].set_visible(False)
