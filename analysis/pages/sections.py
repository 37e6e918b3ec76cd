"""The report's sections, and the content of those that give estimates."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import pandas as pd

from metamerlab.analysis.fitting import Fit
from metamerlab.analysis.pages import figures
from metamerlab.analysis.pages.figures import Mark
from metamerlab.analysis.pages.headlines import headlines
from metamerlab.analysis.pages.items import Item, Listing, Plot, Section
from metamerlab.analysis.results import Results, fit_and_summarize, summary, unsummarized
from metamerlab.analysis.results.averages import Summary
from metamerlab.analysis.results.summary import estimate, number, p_value, posterior
from metamerlab.analysis.trials import Labels, Trials, title, titles
from metamerlab.analysis.trials.grouping import groups

MAX_MARKS, MAX_PANELS = 120, 24
"""More rows or panels than these are left to the tables."""


@dataclass(frozen=True)
class Analysis:
    """The results, and the settings with which a section fits any further division of them."""

    results: Results
    by: list[str]
    pool: list[str]
    lapse: float | None
    link: str | None
    column: str
    """The one along which conditions are compared."""


def sections(analysis: Analysis) -> list[Section]:
    """The sections on critical scalings."""
    results = analysis.results
    return [
        _estimates(results),
        Section("Psychometric curves", [_curves("curves", results.fits, analysis.column)]),
        Section("Conditions", _conditions(results)),
        Section("Observers", _sampled_effects(results, "observer") or _observers(results)),
        Section("Images", _sampled_effects(results, "image") or _images(analysis)),
    ]


def _listing(name: str, named: Sequence[tuple[str, Fit]], folded: bool = False) -> Listing:
    rows = [
        {
            "": label,
            "Trials": f"{f.n_trials:,}",
            "Critical scaling": estimate(f.critical_scaling, f.critical_scaling_interval),
            "Gain": estimate(f.located_gain, f.gain_interval),
            "Lapse": number(f.lapse),
            "Deviance": f"{f.deviance:.1f}, {p_value(f.goodness_p)}",
            "Dispersion": f"{f.dispersion:.2f}, {p_value(f.dispersion_p)}"
            if f.dispersion is not None
            else "–",
        }
        for label, f in named
    ]
    return Listing(name, rows, summary.frame(f for _, f in named), folded)


def _means(name: str, means: Sequence[Summary], folded: bool = False) -> Listing:
    rows = [
        {
            "Mean across observers": label,
            "Observers": f"{s.n_observers:,}",
            "Trials": f"{s.n_trials:,}",
            "Critical scaling": estimate(s.critical_scaling, s.critical_scaling_interval),
            "Gain": estimate(s.gain, s.gain_interval),
        }
        for label, s in zip(titles(s.labels for s in means), means, strict=True)
    ]
    return Listing(name, rows, summary.frame(means), folded)


def _named(fits: Sequence[Fit]) -> list[tuple[str, Fit]]:
    return list(zip(titles(f.labels for f in fits), fits, strict=True))


def _estimates(results: Results) -> Section:
    marks = [Mark(card.name, card.value, card.interval) for card in headlines(results)]
    alone = _named(unsummarized(results.fits, results.summaries))
    everyone = [f.labels for f in results.sampled]
    caption = "Gray bands are receptive-field scalings. An arrowhead marks an open interval."
    caption += f" These are the first {MAX_MARKS} estimates." * (len(marks) > MAX_MARKS)
    if truth := _simulated_scaling(results.trials.of_level("scaling")):
        caption += f" The dashed line is the simulated observer's true value, {truth:g}."
    items: list[Item] = [Plot("estimates", figures.physiology(marks[:MAX_MARKS], truth), caption)]
    if results.summaries and not results.sampled:
        items.append(_means("summaries", results.summaries))
    if len(alone) == len(results.fits):
        items.append(_listing("estimates", alone))
    if ran := [f for f in results.sampled if not f.reason]:
        rows = [
            {
                "Hierarchical model": title(f.labels, everyone),
                "Trials": f"{f.n_trials:,}",
                "Sampling": summary.sampling(f) + ("" if f.converged else ": NOT CONVERGED"),
            }
            for f in ran
        ]
        items.append(Listing("hierarchical", rows, summary.frame(ran)))
    levels = [(f.labels, level) for f in results.sampled for level in f.conditions]
    if levels:
        labels, found = zip(*levels, strict=True)
        rows = [
            {
                "Hierarchical model": f"{prefix}{level.name}",
                "Critical scaling": posterior(level.critical_scaling),
                "Gain": posterior(level.gain),
            }
            for prefix, level in zip(_prefixes(labels), found, strict=True)
        ]
        items.append(Listing("hierarchical-conditions", rows, _labeled(labels, found)))
    if len(alone) < len(results.fits):
        named = _named(results.fits)
        items.append(_listing("estimates", named, folded=len(named) > MAX_PANELS))
        items += [f"{name}: {f.reason}" for name, f in named if f.reason][:MAX_PANELS]
    return Section("Estimates against physiology", items)


def _simulated_scaling(trials: Trials) -> float | None:
    """The true critical scaling, if every session was simulated with the same one."""
    truths = [(log.header.simulated_observer or {}).get("critical_scaling") for log in trials.logs]
    same = truths and all(truth == truths[0] for truth in truths)
    return truths[0] if same and isinstance(truths[0], float) else None


def _curves(name: str, fits: Sequence[Fit], column: str) -> Plot:
    panels: dict[str, dict[str, Fit]] = {}
    rest = [{k: v for k, v in f.labels.items() if k != column} for f in fits]
    for heading, f in zip(titles(rest), fits, strict=True):
        curve = title({column: f.labels[column]}) if column in f.labels else ""
        panels.setdefault(heading, {})[curve] = f
    caption = (
        "Proportion correct with 95% intervals, and the fitted curves. A triangle marks each "
        "critical scaling; a dashed curve has none that the data locate."
    ) + f" These are the first {MAX_PANELS} panels." * (len(panels) > MAX_PANELS)
    return Plot(name, figures.curves(dict(list(panels.items())[:MAX_PANELS])), caption)


def _conditions(results: Results) -> list[Item]:
    found, means, sampled = results.comparisons, results.comparison_summaries, results.sampled
    items: list[Item] = []
    if means and not sampled:
        rows = [
            {
                "Across observers": f"{prefix}{c.condition} over {c.reference}",
                "Ratio of critical scalings": estimate(
                    c.critical_scaling_ratio, c.critical_scaling_interval
                ),
                "Ratio of gains": estimate(c.gain_ratio, c.gain_interval),
                "Conclusion": " ".join([c.conclusion, *c.notes]),
            }
            for prefix, c in zip(_prefixes([c.labels for c in means]), means, strict=True)
        ]
        items.append(Listing("condition-summaries", rows, summary.frame(means)))
    rows = [
        {
            "": f"{prefix}{c.condition} over {c.reference}",
            "Ratio of critical scalings": summary.change(c.critical_scaling),
            "Ratio of gains": summary.change(c.gain),
            "Conclusion": c.conclusion,
        }
        for prefix, c in zip(_prefixes([c.labels for c in found]), found, strict=True)
    ]
    if found:
        items.append(Listing("conditions", rows, summary.frame(found), len(rows) > MAX_PANELS))
    if contrasts := [c for f in sampled for c in f.contrasts]:
        labels = [f.labels for f in sampled for _ in f.contrasts]
        rows = [
            {
                "Hierarchical model": f"{prefix}{c.condition} over {c.reference}",
                "Ratio of critical scalings": posterior(c.critical_scaling),
                "Ratio of gains": posterior(c.gain),
                "Conclusion": c.conclusion,
            }
            for prefix, c in zip(_prefixes(labels), contrasts, strict=True)
        ]
        items.insert(0, Listing("contrasts", rows, _labeled(labels, contrasts)))
    return items


def _prefixes(labels: Sequence[Labels]) -> list[str]:
    """What to put before a row's name, so as to tell its group from the others."""
    several = any(other != labels[0] for other in labels)
    return [f"{name}: " * several for name in titles(labels)]


def _labeled(labels: Sequence[Labels], results: Sequence[object]) -> pd.DataFrame:
    return pd.DataFrame(labels).join(summary.frame(results), lsuffix="_group")


def _marks(found: Sequence[Fit | Summary]) -> tuple[list[Mark], list[Mark]]:
    scalings, gains = [], []
    for name, f in zip(titles(f.labels for f in found), found, strict=True):
        scalings.append(Mark(name, f.critical_scaling, f.critical_scaling_interval))
        gains.append(Mark(name, f.located_gain if isinstance(f, Fit) else f.gain, f.gain_interval))
    return scalings, gains


def _observers(results: Results) -> list[Item]:
    if not results.summaries or len(results.fits) > MAX_MARKS:
        return []
    caption = "Each observer fitted alone, with 95% intervals."
    return [Plot("observers", figures.effects(*_marks(results.fits)), caption)]


def _images(a: Analysis) -> list[Item]:
    trials = a.results.trials.of_level("scaling")
    if "image" in (*a.by, *a.pool) or "image" not in trials.rows:
        return []
    found = groups(trials, a.by, a.pool)
    if not any(group.varying("image") for group in found):
        return []
    if sum(group.rows["image"].nunique() for group in found) > 4 * MAX_MARKS:
        return ["There are too many images and observers to fit each alone. Add --hierarchical."]
    settings: dict[str, Any] = {"pool": a.pool, "lapse": a.lapse, "link": a.link}
    fits, means = fit_and_summarize(trials, by=[*a.by, "image"], **settings)
    alone = unsummarized(fits, means)
    shown: list[Fit | Summary] = [*means, *alone]
    items: list[Item] = []
    if len(shown) <= MAX_MARKS:
        caption = "Each image fitted alone, with 95% intervals."
        if means:
            caption += " These are the means across observers."
        items.append(Plot("images", figures.effects(*_marks(shown)), caption))
    if means:
        items.append(_means("image-summaries", means, folded=True))
    if alone:
        items.append(_listing("images", _named(alone), folded=True))
    return items


def _sampled_effects(results: Results, column: str) -> list[Item]:
    name = f"{column}s"
    found = [(f, level) for f in results.sampled for level in getattr(f, name)]
    if len(found) <= len(results.sampled):
        return []
    labels, levels = [f.labels | {column: level.name} for f, level in found], [v for _, v in found]
    scalings, gains = (
        [Mark(n, *astuple(getattr(v, key))) for n, v in zip(titles(labels), levels, strict=True)]
        for key in ("critical_scaling", "gain")
    )
    rows = [
        {"": s.label, "Critical scaling": estimate(*s[1:]), "Gain": estimate(*g[1:])}
        for s, g in zip(scalings, gains, strict=True)
    ]
    items: list[Item] = []
    if len(found) <= MAX_MARKS:
        caption = f"Each {column} in the hierarchical model, with 95% intervals."
        items.append(Plot(name, figures.effects(scalings, gains), caption))
    return [*items, Listing(name, rows, _labeled(labels, levels).drop(columns="name"), folded=True)]
