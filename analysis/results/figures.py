"""The figures of `Results`, as panels one column of a journal wide. The report shows these."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from metamerlab.analysis.fitting import Fitted
from metamerlab.analysis.likelihood.model import Parameter
from metamerlab.analysis.likelihood.observer import CRITICAL_SCALING
from metamerlab.analysis.physiology import RANGES
from metamerlab.analysis.results import drawing
from metamerlab.analysis.results.answers import Answers
from metamerlab.analysis.results.drawing import Row
from metamerlab.analysis.results.headlines import headlines
from metamerlab.analysis.trials import Labels, Trials, title, titles
from metamerlab.errors import InputError
from metamerlab.formats.figures import style

if TYPE_CHECKING:
    from metamerlab.analysis.results import Results

COLUMN_IN = 3.4
"""86 mm."""
CURVES_HEIGHT_IN = 2.6
FONT_PT = 8.5
MAX_ROWS, MAX_PANELS = 120, 60
"""More than these are left to the tables."""
RETINAL_SCALING = 0.08
"""The ranges of retinal cells are drawn only beside estimates that reach below this."""
_APART = ("observer", "image", "task", "question", "level_name", "simulated", "pilot")
"""Labels that get a panel each. The others, such as model and condition, share its axes."""


class Panel(NamedTuple):
    """What draws one set of axes, and how tall they are at the width of a column."""

    draw: Callable[[Axes], None]
    height_in: float


def marked(label: str, trials: Trials) -> str:
    """An axis's name, with a mark if the data are simulated or a pilot's."""
    for name in ("simulated", "pilot"):
        if name in trials.rows and trials.rows[name].any():
            return f"{label} ({'' if trials.rows[name].all() else 'some '}{name} data)"
    return label


def _divided(labels: Sequence[Labels], together: bool) -> tuple[dict[str, list[int]], list[str]]:
    """Which of these results each titled panel holds, and the name of each one's series."""
    names = titles({k: v for k, v in one.items() if k not in _APART} for one in labels)
    if together:
        return {"": list(range(len(labels)))}, names
    headings = titles({k: v for k, v in one.items() if k in _APART} for one in labels)
    numbers = _numbers(names)
    panels: dict[str, list[int]] = {}
    for k, (heading, name) in enumerate(zip(headings, names, strict=True)):
        part = numbers[name] // drawing.SERIES
        panels.setdefault(f"{heading} ({part + 1})" if part else heading, []).append(k)
    return dict(list(panels.items())[:MAX_PANELS]), names


def _numbers(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


def _with_legends(
    draw: Callable[[str, list[int], Axes], None],
    panels: Mapping[str, list[int]],
    names: Sequence[str],
) -> list[Panel]:
    found = []
    for heading, members in panels.items():
        height_in = CURVES_HEIGHT_IN + drawing.legend_height_in({names[k] for k in members})
        found.append(Panel(partial(draw, heading, members), height_in))
    return found


def _level_name(results: "Results", labels: Labels) -> str:
    name = str(labels.get("level_name", results.trials.level))
    return marked(name[:1].upper() + name[1:], results.trials)


def curve_panels(results: "Results", together: bool = False) -> list[Panel]:
    """Each observer's proportions and curves, with models and conditions on shared axes."""
    fits = results.fits
    panels, names = _divided([fit.labels for fit in fits], together)
    numbers = _numbers(names)

    def draw(heading: str, members: list[int], ax: Axes) -> None:
        first = fits[members[0]]
        level = first.labels.get("level_name")
        alike = [fit for fit in fits if fit.labels.get("level_name") == level]
        drawing.curves(ax, [(numbers[names[k]], fits[k]) for k in members], alike)
        xlabel, ylabel = _level_name(results, first.labels), _score(results, first)
        ax.set(xlabel=xlabel, ylabel=ylabel, title=drawing.short(heading, 38))
        drawing.legend(ax, {names[k]: numbers[names[k]] for k in members}, together)

    return _with_legends(draw, panels, names)


def _score(results: "Results", fit: Fitted) -> str:
    if fit.decision:
        return "Hit rate"
    return "Proportion chosen" if results.fitters[0].choices else "Proportion correct"


def rating_panels(results: "Results", question: str, together: bool = False) -> list[Panel]:
    """Each observer's mean ratings by level. A thin line is the mean without a signal."""
    series: dict[object, list[Answers]] = {}
    for one in results.answers:
        if one.question == question and one.mean_rating is not None:
            series.setdefault(tuple(one.labels.items()), []).append(one)
    found = list(series.values())
    panels, names = _divided([own[0].labels for own in found], together)
    numbers = _numbers(names)
    logarithmic = results.fits[0].model.parameters[0].logarithmic

    def draw(heading: str, members: list[int], ax: Axes) -> None:
        levels = [one.level for k in members for one in found[k] if one.level is not None]
        drawing.x_axis(ax, levels or [1.0], logarithmic)
        for k in members:
            look = drawing.series_style(numbers[names[k]])
            rows = [(x.level, x.mean_rating, *(x.mean_rating_interval or ())) for x in found[k]]
            level, mean, low, high = np.array(rows, float).T
            ax.vlines(level, low, high, color=look["color"], linewidth=0.7)
            ax.plot(level, mean, **look)
            for blank in mean[np.isnan(level)]:
                ax.axhline(blank, color=look["color"], linestyle=look["linestyle"], linewidth=0.5)
        xlabel = _level_name(results, found[members[0]][0].labels)
        ax.set(xlabel=xlabel, ylabel=f"Mean {question}", title=drawing.short(heading, 38))
        drawing.legend(ax, {names[k]: numbers[names[k]] for k in members}, together)

    return _with_legends(draw, panels, names)


def rows_panel(
    rows: Sequence[Row],
    parameter: Parameter,
    label: str,
    *,
    physiology: bool = False,
    line: float | None = None,
) -> Panel:
    """Named estimates of one parameter, or of its changes."""
    rows = rows[:MAX_ROWS]
    bands = {}
    if physiology and parameter == CRITICAL_SCALING:
        retinal = any(x and x < RETINAL_SCALING for row in rows for x in row.found.interval)
        bands = {k.split()[0]: ends for k, ends in RANGES.items() if k[0] == "V" or retinal}

    def draw(ax: Axes) -> None:
        drawing.intervals(ax, rows, parameter.logarithmic, bands, line)
        ax.set_xlabel(label)

    wrapped = any(len(row.name) > drawing.LINE_LETTERS for row in rows)
    return Panel(draw, 0.85 + (0.5 if wrapped else 0.34) * len(rows))


def _observed(labels: Labels, found: Iterable[Any], parameter: Parameter) -> list[float]:
    """The values of the single observers that a mean with these labels is of."""
    own = (x for x in found if labels.items() <= x.labels.items() and "observer" not in labels)
    values = [x.estimates[parameter].value for x in own if "observer" in x.labels]
    return [value for value in values if value is not None]


def parameter_panel(results: "Results", parameter: Parameter) -> Panel:
    """Each condition's estimate, with those of its observers as small circles."""
    cards = headlines(results.fits, results.summaries, results.sampled)
    rows = [
        Row(name, card.estimates[parameter], _observed(card.labels, results.fits, parameter))
        for name, card in zip(titles(card.labels for card in cards), cards, strict=True)
    ]
    label = marked(parameter.heading, results.trials)
    return rows_panel(rows, parameter, label, physiology=True, line=true_value(results, parameter))


def true_value(results: "Results", parameter: Parameter) -> float | None:
    """A parameter's value, if every session was simulated with the same one."""
    trials = results.trials
    if trials.level not in ("scaling", "level") or results.fitters[0].criterion or trials.question:
        return None  # The fit means something else by it.
    truths = [(log.header.simulated_observer or {}).get(parameter.name) for log in trials.logs]
    same = truths and all(truth == truths[0] for truth in truths)
    return float(truths[0]) if same and isinstance(truths[0], int | float) else None


def change_names(labels: Sequence[Labels], found: Sequence[Any]) -> list[str]:
    """Such as ``texture: cued over uncued``, with only the labels that tell the groups apart."""
    names = []
    for own, change in zip(labels, found, strict=True):
        apart = {k: v for k, v in own.items() if any(other.get(k) != v for other in labels)}
        pair = f"{change.condition} over {change.reference}".replace("_vs_", " vs ")
        names.append(f"{title(apart, labels)}: {pair}" if apart else pair)
    return names


def change_panel(results: "Results", parameter: Parameter) -> Panel:
    """Each comparison's mean change, with its observers' own. Without a mean, each one's alone."""

    def pair(change: Any) -> tuple[object, object]:
        return change.reference, change.condition

    found: list[tuple[Labels, Any]] = [(f.labels, c) for f in results.sampled for c in f.contrasts]
    modeled = {fit.column for fit in results.sampled}
    for change in (*results.comparison_summaries, *results.comparisons):
        covered = (
            pair(c) == pair(change) and own.items() <= change.labels.items() for own, c in found
        )
        if change.column not in modeled and not any(covered):
            found.append((change.labels, change))
    names = change_names([labels for labels, _ in found], [change for _, change in found])
    rows = []
    for name, (labels, change) in zip(names, found, strict=True):
        alike = (c for c in results.comparisons if pair(c) == pair(change))
        rows.append(Row(name, change.estimates[parameter], _observed(labels, alike, parameter)))
    label = marked(f"{parameter.heading} {parameter.change}", results.trials)
    return rows_panel(rows, parameter, label, line=1 if parameter.logarithmic else 0)


def has_changes(results: "Results") -> bool:
    """Whether anything was compared."""
    contrasts = any(fit.contrasts for fit in results.sampled)
    return bool(results.comparisons or results.comparison_summaries or contrasts)


def ratings(results: "Results") -> list[str]:
    """The questions that were answered on a scale."""
    return list(dict.fromkeys(x.question for x in results.answers if x.mean_rating is not None))


def _figures(results: "Results", together: bool) -> dict[str, Callable[[], list[Panel]]]:
    """What `plot` can draw of results of one kind, by name."""

    def single(make: Callable[["Results", Parameter], Panel], parameter: Parameter) -> list[Panel]:
        return [make(results, parameter)]

    found: dict[str, Callable[[], list[Panel]]]
    found = {name: partial(rating_panels, results, name, together) for name in ratings(results)}
    found["curves"] = partial(curve_panels, results, together)
    for parameter in results.fits[0].model.parameters:
        found[parameter.name] = partial(single, parameter_panel, parameter)
        if has_changes(results):
            found[f"{parameter.name}_{parameter.change}"] = partial(single, change_panel, parameter)
    return found


def _chosen(results: "Results", wanted: Mapping[str, object]) -> "Results":
    """Only what has these labels. A mean lacks the observer's, so it goes when one is chosen."""

    def has(found: Any) -> bool:
        return all(found.labels.get(name) == value for name, value in wanted.items())

    names = "fits", "summaries", "comparisons", "comparison_summaries", "sampled", "answers"
    own: dict[str, Any] = {name: tuple(filter(has, getattr(results, name))) for name in names}
    return replace(results, **own)


def plot(
    results: "Results", ax: Axes | Sequence[Axes] | None, what: str, labels: Mapping[str, object]
) -> Axes | list[Axes]:
    """`Results.plot`."""
    kinds = [_chosen(results.of_kind(fitter), labels) for fitter in results.fitters]
    fits = [fit for kind in kinds for fit in kind.fits]
    if not fits:
        raise InputError(f"No fit has {dict(labels)}. The first has {results.fits[0].labels}.")
    together = isinstance(ax, Axes)
    offered = [_figures(kind, together) for kind in kinds if kind.fits]
    panels = [panel for figures in offered if what in figures for panel in figures[what]()]
    if not panels:
        names = dict.fromkeys(name for figures in offered for name in figures)
        raise InputError(f"There is no figure '{what}'. Use one of: {', '.join(names)}.")
    if together and what == "curves" and len({fit.labels.get("level_name") for fit in fits}) > 1:
        raise InputError("These curves lie along different levels. Choose some, as model='NAME'.")
    axes = _new_axes(panels) if ax is None else list(np.ravel(np.array(ax, dtype=object)))
    if len(axes) < len(panels):
        raise InputError(f"This figure has {len(panels)} panels. Give as many axes, or one.")
    with mpl.rc_context({"text.parse_math": False}):
        for panel, own in zip(panels, axes, strict=False):
            panel.draw(own)
    return axes[0] if len(panels) == 1 else axes[: len(panels)]


def grid(panels: Sequence[Panel]) -> tuple[int, int, tuple[float, float]]:
    """The rows, the columns and the size in inches of a figure that is at most a page wide."""
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    return rows, columns, (COLUMN_IN * columns, rows * max(panel.height_in for panel in panels))


def _new_axes(panels: Sequence[Panel]) -> list[Axes]:
    import matplotlib.pyplot as plt

    rows, columns, size = grid(panels)
    with style(FONT_PT):
        figure = plt.figure(figsize=size, layout="constrained")
        return [figure.add_subplot(rows, columns, k + 1) for k in range(len(panels))]
