"""The report's sections of estimates, for any kind of curve."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from metamerlab.analysis.comparison import JointFit
from metamerlab.analysis.comparison.averages import ComparisonSummary, Summary
from metamerlab.analysis.fitting import UNEQUAL_LAPSES, Fitted
from metamerlab.analysis.hierarchical import Contrast, Member
from metamerlab.analysis.pages.items import Item, Listing, Plot, Section
from metamerlab.analysis.results import Results, figures, summarize, summary
from metamerlab.analysis.results.drawing import Row
from metamerlab.analysis.results.figures import MAX_PANELS, MAX_ROWS
from metamerlab.analysis.results.headlines import headlines, unsummarized
from metamerlab.analysis.trials import Labels, title, titles
from metamerlab.analysis.trials.questions import SIGNAL

MAX_UNFOLDED = 24
"""A longer table is folded away."""


class _Titles(NamedTuple):
    """Metamers and other stimuli can share a page, so their sections and files differ in name."""

    headings: tuple[str, ...]
    table: str
    prefix: str


_SCALINGS = _Titles(
    (
        "Estimates against physiology",
        "Psychometric curves",
        "Conditions",
        "Ratings and further questions",
        "Observers",
        "Images",
    ),
    table="estimates",
    prefix="",
)
_THRESHOLDS = _Titles(
    ("Thresholds", "Threshold curves", "By condition", "By question", "By observer", "By image"),
    table="thresholds",
    prefix="threshold-",
)


def sections(results: Results) -> list[Section]:
    """For results of one kind."""
    words = _THRESHOLDS if results.fitters[0].shape else _SCALINGS
    contents: list[list[Item]] = [
        _estimates(results, words.table),
        [_curves(results)],
        _conditions(results),
        _answers(results),
        _sampled_effects(results, "observer") or _observers(results),
        _sampled_effects(results, "image") or _images(results),
    ]
    for items in contents:
        for k, item in enumerate(items):
            if not isinstance(item, str) and item.name != words.table:
                items[k] = replace(item, name=words.prefix + item.name)
    return [Section(*parts) for parts in zip(words.headings, contents, strict=True)]


def _rows(
    heading: str, names: Sequence[str], cells: Sequence[dict[str, str]]
) -> list[dict[str, str]]:
    """Named rows with capitalized columns. A dash stands for a cell that only others have."""
    columns = {key: key[0].upper() + key[1:] for row in cells for key in row}
    return [
        {heading: name} | {shown: row.get(key, "–") for key, shown in columns.items()}
        for name, row in zip(names, cells, strict=True)
    ]


def _listing(name: str, found: Sequence[Fitted | Summary], folded: bool = False) -> Listing:
    """A table of single fits, or one of means across observers."""
    cells = []
    for one in found:
        row = {"trials": f"{one.n_trials:,}"} | summary.named(one.estimates)
        if isinstance(one, Summary):
            cells.append({"observers": f"{one.n_observers:,}"} | row)
        else:
            cells.append(row | summary.details(one))
    heading = "Mean across observers" if isinstance(found[0], Summary) else ""
    rows = _rows(heading, titles(one.labels for one in found), cells)
    return Listing(name, rows, summary.frame(found), folded)


def _members(name: str, heading: str, labels: Sequence[Labels], found: Sequence[Member]) -> Listing:
    rows = _rows(heading, titles(labels), [summary.named(member.estimates) for member in found])
    return Listing(name, rows, _labeled(labels, found), folded=not heading)


def _estimates(results: Results, table: str) -> list[Item]:
    cards = headlines(results.fits, results.summaries, results.sampled)
    parameters = results.fits[0].model.parameters
    caption = "Lines are 95% intervals, and an arrowhead marks an open one."
    if results.summaries:
        caption += " Small circles are single observers."
    if not results.fitters[0].shape:
        caption += " Gray bands are receptive-field scalings."
    if len(cards) > MAX_ROWS:
        caption += f" These are the first {MAX_ROWS} estimates."
    if truth := figures.true_value(results, parameters[0]):
        caption += f" A dashed line is the simulated observer's true value, here {truth:g}."
    panels = [figures.parameter_panel(results, parameter) for parameter in parameters]
    items: list[Item] = [Plot("estimates", panels, caption)]
    if results.summaries and not results.sampled:
        items.append(_listing("summaries", results.summaries))
    if ran := [f for f in results.sampled if not f.reason]:
        cells = [
            {
                "trials": f"{f.n_trials:,}",
                "sampling": summary.sampling(f) + ("" if f.converged else ": NOT CONVERGED"),
            }
            for f in ran
        ]
        everyone = [f.labels for f in results.sampled]
        rows = _rows("Hierarchical model", [title(f.labels, everyone) for f in ran], cells)
        items.append(Listing("hierarchical", rows, summary.frame(ran)))
    if members := [c for f in results.sampled for c in f.conditions]:
        labels = [f.labels | {f.column: c.name} for f in results.sampled for c in f.conditions]
        items.append(_members("hierarchical-conditions", "Hierarchical model", labels, members))
    fits = results.fits
    if not (results.summaries or results.sampled):  # Each fit has a card, with its notes.
        return [*items, _listing(table, fits)]
    remarks = [
        f"{name}: {note}"
        for name, fit in zip(titles(f.labels for f in fits), fits, strict=True)
        for note in (getattr(fit, "reason", None), *fit.notes)
        if note and not all(note in card.notes for card in cards)
    ]
    return [*items, _listing(table, fits, len(fits) > MAX_UNFOLDED), *remarks[:MAX_PANELS]]


def _curves(results: Results) -> Plot:
    panels = figures.curve_panels(results)
    location = results.fits[0].model.parameters[0]
    caption = (
        "Proportions with 95% intervals, and the fitted curves. The marks below them give each "
        f"{location.words} that the data locate, with its interval."
    )
    if any(fit.decision for fit in results.fits):
        caption += " A hit rate rises from the rate of false alarms, which is the thin line."
    if len(panels) == MAX_PANELS:
        caption += f" No more than {MAX_PANELS} panels are shown."
    return Plot("curves", panels, caption)


def _conditions(results: Results) -> list[Item]:
    if not figures.has_changes(results):
        return []
    found, sampled = results.comparisons, results.sampled
    panels = [figures.change_panel(results, key) for key in results.fits[0].model.parameters]
    caption = "Each change with its 95% interval. The dashed line is no change."
    if results.comparison_summaries:
        caption += (
            " Small circles are single observers. A mean's interval and its first test are for "
            "observers in general. Its second test asks only about those who took part."
        )
    items: list[Item] = [Plot("changes", panels, caption)]
    if contrasts := [c for f in sampled for c in f.contrasts]:
        labels = [f.labels for f in sampled for _ in f.contrasts]
        rows = _changes("Hierarchical model", labels, contrasts)
        items.append(Listing("contrasts", rows, _labeled(labels, contrasts)))
    modeled = {fit.column for fit in sampled}
    if means := [mean for mean in results.comparison_summaries if mean.column not in modeled]:
        rows = _changes("Across observers", [c.labels for c in means], means)
        items.append(Listing("condition-summaries", rows, summary.frame(means)))
    if found:
        rows = _changes("", [c.labels for c in found], found)
        items.append(Listing("conditions", rows, summary.frame(found), len(rows) > MAX_UNFOLDED))
    return items


def _changes(
    heading: str, labels: Sequence[Labels], found: Sequence[JointFit | ComparisonSummary | Contrast]
) -> list[dict[str, str]]:
    cells = []
    for change in found:
        # The others are about the trials, and stand beside their own fits.
        own = ("Pools", "The mean", "These are", "For ", "It is", UNEQUAL_LAPSES)
        notes = [note for note in getattr(change, "notes", ()) if note.startswith(own)]
        conclusion = " ".join([change.conclusion, *notes])
        cells.append(summary.named(change.estimates, change=True) | {"conclusion": conclusion})
    return _rows(heading, figures.change_names(labels, found), cells)


def _answers(results: Results) -> list[Item]:
    found = results.answers
    if not found:
        return []
    items: list[Item] = []
    for name in figures.ratings(results):
        caption = f"The mean {name} at each level, with 95% intervals."
        if any(one.level is None for one in found):
            caption += " A thin line is its mean on trials without a signal."
        items.append(Plot(f"rating-{name}", figures.rating_panels(results, name), caption))
    cells = [
        {"question": one.question, "level": summary.level_of(one), "trials": f"{one.n_trials:,}"}
        | {"answers": summary.answered(one)}
        for one in found
    ]
    groups = list({tuple(one.labels.items()): one.labels for one in found}.values())
    rows = _rows("", [title(one.labels, groups) for one in found], cells)
    return [*items, Listing("answers", rows, summary.frame(found), len(rows) > MAX_UNFOLDED)]


def _labeled(labels: Sequence[Labels], results: Sequence[object]) -> pd.DataFrame:
    found = summary.frame(results)
    return (
        pd.DataFrame(labels).rename(columns={name: f"{name}_group" for name in found}).join(found)
    )


def _effects(
    results: Results,
    name: str,
    labels: Sequence[Labels],
    found: Sequence[Fitted | Summary | Member],
    caption: str,
) -> list[Item]:
    if len(found) > MAX_ROWS:
        return []
    panels = []
    for key in found[0].estimates:
        rows = [Row(name, x.estimates[key]) for name, x in zip(titles(labels), found, strict=True)]
        panels.append(figures.rows_panel(rows, key, figures.marked(key.heading, results.trials)))
    return [Plot(name, panels, caption)]


def _observers(results: Results) -> list[Item]:
    if not results.summaries:
        return []
    caption = "Each observer fitted alone, with 95% intervals."
    return _effects(results, "observers", [f.labels for f in results.fits], results.fits, caption)


def _images(results: Results) -> list[Item]:
    (whole,) = results.fitters
    if any(fit.labels.get("task") == "identify" for fit in results.fits):
        return []  # One image's answers show the observer's leaning to it as much as its threshold.
    if "image" in (*whole.by, *whole.pool) or not any(g.varying("image") for g in whole.groups()):
        return []
    if sum(group.rows["image"].nunique() for group in whole.groups()) > 4 * MAX_ROWS:
        return ["There are too many images and observers to fit each alone. Add --hierarchical."]
    fitter = replace(whole, by=[*whole.by, "image"])
    if fitter.shape and not all(group.varying(group.level) for group in fitter.groups()):
        return ["An image with one level cannot be fitted alone. Add --hierarchical."]
    if any(fit.decision for fit in results.fits) and any(
        not group.varying(SIGNAL) for group in fitter.groups()
    ):
        return ["An image needs trials with and without a signal to be fitted alone."]
    fits = fitter.fit()
    means = list(summarize(fitter, fits))
    alone = unsummarized(fits, means)
    shown: list[Fitted | Summary] = [*means, *alone]
    caption = "Each image fitted alone, with 95% intervals."
    if means:
        caption += " These are the means across observers."
    items = _effects(results, "images", [f.labels for f in shown], shown, caption)
    if means:
        items.append(_listing("image-summaries", means, folded=True))
    if alone:
        items.append(_listing("images", alone, folded=True))
    return items


def _sampled_effects(results: Results, column: str) -> list[Item]:
    name = f"{column}s"
    members = [member for f in results.sampled for member in getattr(f, name)]
    if len(members) <= len(results.sampled):
        return []
    labels = [f.labels | {column: m.name} for f in results.sampled for m in getattr(f, name)]
    caption = f"Each {column} in the hierarchical model, with 95% intervals."
    listing = _members(name, "", labels, members)
    return [*_effects(results, name, labels, members, caption), listing]
