"""The report's sections for stimuli that have levels, where metamers have scalings."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from metamerlab.analysis.curves import CurveFit
from metamerlab.analysis.pages import figures
from metamerlab.analysis.pages.items import Item, Listing, Plot, Section
from metamerlab.analysis.results import summary
from metamerlab.analysis.results.averages import CurveSummary
from metamerlab.analysis.results.summary import estimate, number, p_value
from metamerlab.analysis.trials import titles

COLUMNS, MAX_PANELS = 3, 60


def level_sections(fits: Sequence[CurveFit], means: Sequence[CurveSummary]) -> list[Section]:
    """Thresholds and curves."""
    names = titles(fit.labels for fit in fits)
    caption = (
        "Proportion correct with 95% intervals, and the fitted Weibull curves. A bar marks each "
        "threshold's interval; a dashed curve has no threshold that the data locate."
    )
    notes = [f"{name}: {note}" for name, fit in zip(names, fits, strict=True) for note in fit.notes]
    items: list[Item] = [_means(means)] if means else []
    items += [_listing(names, fits), *notes]
    if len(fits) > MAX_PANELS:
        caption += f" These are the first {MAX_PANELS} panels."
    plot = Plot("threshold-curves", _curves(names[:MAX_PANELS], fits[:MAX_PANELS]), caption)
    return [Section("Thresholds", items), Section("Threshold curves", [plot])]


def _means(means: Sequence[CurveSummary]) -> Listing:
    rows = [
        {
            "Mean across observers": name,
            "Observers": f"{mean.n_observers:,}",
            "Trials": f"{mean.n_trials:,}",
            "Threshold": estimate(mean.threshold, mean.threshold_interval),
            "Notes": " ".join(filter(None, [mean.reason, *mean.notes])),
        }
        for name, mean in zip(titles(mean.labels for mean in means), means, strict=True)
    ]
    return Listing("threshold-summaries", rows, summary.frame(means))


def _listing(names: Sequence[str], fits: Sequence[CurveFit]) -> Listing:
    rows = [
        {
            "": name,
            "Trials": f"{fit.n_trials:,}",
            "Threshold": estimate(fit.threshold, fit.threshold_interval),
            "β": estimate(fit.beta, fit.beta_interval),
            "Lapse": number(fit.lapse),
            "Deviance": f"{fit.deviance:.1f}, {p_value(fit.goodness_p)}",
        }
        for name, fit in zip(names, fits, strict=True)
    ]
    return Listing("thresholds", rows, summary.frame(fits))


def _curves(names: Sequence[str], fits: Sequence[CurveFit]) -> Figure:
    columns = min(len(fits), COLUMNS)
    rows, color = -(-len(fits) // columns), figures.COLORS[0]
    figure = Figure((figures.WIDTH_IN, rows * 3.1))
    for position, (name, fit) in enumerate(zip(names, fits, strict=True)):
        axes = figure.add_subplot(rows, columns, position + 1)
        figures.proportions(axes, fit.levels, fit.n_correct_by_level, fit.n_trials_by_level, color)
        grid = np.geomspace(fit.levels[0] / 1.2, fit.levels[-1] * 1.2, 200)
        axes.plot(grid, fit.curve(grid), "-" if fit.threshold else "--", color=color)
        if fit.threshold:
            ends = [end or 0 for end in fit.threshold_interval]
            axes.plot(ends, [fit.criterion] * 2, color=figures.COLORS[1], linewidth=3)
        figures.log_axis(axes, grid[0], grid[-1])
        level = str(fit.labels.get("level_name", "level"))
        axes.set(xlabel=level[:1].upper() + level[1:], title=figures.short(name, 110 // columns))
        axes.set(ylim=(min(axes.get_ylim()[0], 0.3), 1.02))
        if position % columns == 0:
            axes.set_ylabel("Proportion correct")
    return figure
