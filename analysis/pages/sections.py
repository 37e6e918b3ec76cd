"""The report's headlines and sections of estimates, for any kind of curve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from metamerlab.analysis.comparison import JointFit
from metamerlab.analysis.comparison.averages import ComparisonSummary, Summary
from metamerlab.analysis.fitting import Fitted
from metamerlab.analysis.hierarchical import Contrast, Member
from metamerlab.analysis.likelihood.model import Estimate, Parameter
from metamerlab.analysis.pages import figures
from metamerlab.analysis.pages.items import Item, Listing, Plot, Section
from metamerlab.analysis.results import Results, summarize, summary, unsummarized
from metamerlab.analysis.trials import Labels, title, titles

MAX_MARKS, MAX_PANELS = 120, 60
"""More rows or panels than these are left to the tables."""
MAX_UNFOLDED = 24
"""A longer table is folded away."""


class _Titles(NamedTuple):
    """Metamers and other stimuli can share a page, so their sections and files differ in name."""

    headings: tuple[str, ...]
    table: str
    prefix: str


_SCALINGS = _Titles(
    ("Estimates against physiology", "Psychometric curves", "Conditions", "Observers", "Images"),
    table="estimates",
    prefix="",
)
_THRESHOLDS = _Titles(
    ("Thresholds", "Threshold curves", "By condition", "By observer", "By image"),
    table="thresholds",
    prefix="threshold-",
)


@dataclass(frozen=True)
class Headline:
    """A card at the top of the report: one condition's critical scaling or threshold."""

    name: str
    parameter: Parameter
    found: Estimate
    basis: str
    """Whom it speaks for, in words that follow the parameter's name."""
    reason: str | None
    notes: tuple[str, ...]


def headlines(results: Results) -> list[Headline]:
    """From the hierarchical model, or else the summaries, or else each observer's own fit."""
    found: list[tuple[Labels, Any, str, tuple[str, ...]]] = []
    for fit in results.sampled:
        basis = " in the hierarchical model"
        found += [(fit.labels | {fit.column: c.name}, c, basis, fit.notes) for c in fit.conditions]
        if not fit.conditions:
            found.append((fit.labels, fit, basis, fit.notes))
    if not results.sampled:
        for mean in results.summaries:
            found.append((mean.labels, mean, f" across {mean.n_observers} observers", mean.notes))
        for own in unsummarized(results.fits, results.summaries):
            basis = " of one observer" if "observer" in own.labels else ""
            found.append((own.labels, own, basis, own.notes))
    cards = []
    for name, (_, result, basis, notes) in zip(titles(x[0] for x in found), found, strict=True):
        parameter, location = next(iter(result.estimates.items()))
        reason = getattr(result, "reason", None)
        cards.append(Headline(name, parameter, location, basis, reason, notes))
    return cards


def sections(results: Results, column: str) -> list[Section]:
    """For results of one kind, whose conditions lie along `column`."""
    words = _THRESHOLDS if results.fitters[0].shape else _SCALINGS
    contents: list[list[Item]] = [
        _estimates(results, words.table),
        [_curves(results, column)],
        _conditions(results),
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
    cards = headlines(results)
    caption = "An arrowhead marks an open interval."
    if not results.fitters[0].shape:
        caption = f"Gray bands are receptive-field scalings. {caption}"
    if len(cards) > MAX_MARKS:
        caption += f" These are the first {MAX_MARKS} estimates."
    if truth := _simulated(results, cards[0].parameter.name):
        caption += f" The dashed line is the simulated observer's true value, {truth:g}."
    names, found = zip(*((card.name, card.found) for card in cards[:MAX_MARKS]), strict=True)
    figure = figures.locations(cards[0].parameter, names, found, truth)
    items: list[Item] = [Plot("estimates", figure, caption)]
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


def _simulated(results: Results, name: str) -> float | None:
    """A parameter's true value, if every session was simulated with the same one."""
    if results.trials.level not in ("scaling", "level") or results.fitters[0].criterion:
        return None  # The fit means something else by a threshold.
    truths = [(log.header.simulated_observer or {}).get(name) for log in results.trials.logs]
    same = truths and all(truth == truths[0] for truth in truths)
    return truths[0] if same and isinstance(truths[0], float) else None


def _curves(results: Results, column: str) -> Plot:
    panels: dict[str, dict[str, Fitted]] = {}
    rest = [{k: v for k, v in f.labels.items() if k != column} for f in results.fits]
    for heading, f in zip(titles(rest), results.fits, strict=True):
        curve = title({column: f.labels[column]}) if column in f.labels else ""
        panels.setdefault(heading, {})[curve] = f
    score = "Proportion chosen" if results.fitters[0].choices else "Proportion correct"
    location = results.fits[0].model.parameters[0]
    caption = (
        f"{score} with 95% intervals, and the fitted curves. A triangle marks each "
        f"{location.words}; a dashed curve has none that the data locate."
    )
    if len(panels) > MAX_PANELS:
        caption += f" These are the first {MAX_PANELS} panels."
    shown = dict(list(panels.items())[:MAX_PANELS])
    return Plot("curves", figures.curves(shown, results.trials.level, score), caption)


def _conditions(results: Results) -> list[Item]:
    found, means, sampled = results.comparisons, results.comparison_summaries, results.sampled
    items: list[Item] = []
    if contrasts := [c for f in sampled for c in f.contrasts]:
        labels = [f.labels for f in sampled for _ in f.contrasts]
        rows = _changes("Hierarchical model", labels, contrasts)
        items.append(Listing("contrasts", rows, _labeled(labels, contrasts)))
    if means and not sampled:
        rows = _changes("Across observers", [c.labels for c in means], means)
        items.append(Listing("condition-summaries", rows, summary.frame(means)))
    if found:
        rows = _changes("", [c.labels for c in found], found)
        items.append(Listing("conditions", rows, summary.frame(found), len(rows) > MAX_UNFOLDED))
    return items


def _changes(
    heading: str, labels: Sequence[Labels], found: Sequence[JointFit | ComparisonSummary | Contrast]
) -> list[dict[str, str]]:
    several = any(other != labels[0] for other in labels)
    names, cells = [], []
    for group, c in zip(titles(labels), found, strict=True):
        pair = f"{c.condition} over {c.reference}"
        names.append(f"{group}: {pair}" if several else pair)
        notes = c.notes if isinstance(c, ComparisonSummary) else ()
        conclusion = " ".join([c.conclusion, *notes])
        cells.append(summary.named(c.estimates, change=True) | {"conclusion": conclusion})
    return _rows(heading, names, cells)


def _labeled(labels: Sequence[Labels], results: Sequence[object]) -> pd.DataFrame:
    found = summary.frame(results)
    return (
        pd.DataFrame(labels).rename(columns={name: f"{name}_group" for name in found}).join(found)
    )


def _effects(
    name: str, labels: Sequence[Labels], found: Sequence[Fitted | Summary | Member], caption: str
) -> list[Item]:
    if len(found) > MAX_MARKS:
        return []
    return [Plot(name, figures.effects(titles(labels), [f.estimates for f in found]), caption)]


def _observers(results: Results) -> list[Item]:
    if not results.summaries:
        return []
    caption = "Each observer fitted alone, with 95% intervals."
    return _effects("observers", [f.labels for f in results.fits], results.fits, caption)


def _images(results: Results) -> list[Item]:
    (whole,) = results.fitters
    if "image" in (*whole.by, *whole.pool) or not any(g.varying("image") for g in whole.groups()):
        return []
    if sum(group.rows["image"].nunique() for group in whole.groups()) > 4 * MAX_MARKS:
        return ["There are too many images and observers to fit each alone. Add --hierarchical."]
    fitter = replace(whole, by=[*whole.by, "image"])
    if fitter.shape and not all(group.varying(group.level) for group in fitter.groups()):
        return ["An image with one level cannot be fitted alone. Add --hierarchical."]
    fits = fitter.fit()
    means = list(summarize(fitter, fits))
    alone = unsummarized(fits, means)
    shown: list[Fitted | Summary] = [*means, *alone]
    caption = "Each image fitted alone, with 95% intervals."
    if means:
        caption += " These are the means across observers."
    items = _effects("images", [f.labels for f in shown], shown, caption)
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
    listing = replace(listing, data=listing.data.drop(columns="name"))
    return [*_effects(name, labels, members, caption), listing]
