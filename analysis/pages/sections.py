"""The report's sections, and the content of those that give estimates."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field

import pandas as pd

from metamerlab.analysis import summary
from metamerlab.analysis.comparison import compare
from metamerlab.analysis.fitting import Fit, fit
from metamerlab.analysis.hierarchical import HierarchicalFit
from metamerlab.analysis.pages import figures, quality
from metamerlab.analysis.pages.figures import Mark
from metamerlab.analysis.pages.items import Item, Listing, Plot, Section
from metamerlab.analysis.summary import estimate, number, p_value, posterior
from metamerlab.analysis.trials import Labels, Trials, groups, title, titles

MAX_MARKS, MAX_PANELS = 120, 24
"""More rows or panels than these are left to the tables."""


@dataclass(frozen=True)
class Analysis:
    """The trials, and how every section fits them."""

    trials: Trials
    by: list[str]
    lapse: float | None
    link: str | None
    column: str
    """The one along which conditions are compared."""
    reference: object
    _fitted: dict[tuple[str, ...], tuple[Fit, ...]] = field(default_factory=dict)

    def divides(self, column: str) -> bool:
        """Whether some group has several values in this column."""
        return any(group.varying(column) for group in groups(self.trials, self.by))

    def fits(self, *columns: str) -> tuple[Fit, ...]:
        """The fits when groups are divided by these columns too."""
        if columns not in self._fitted:
            by = [*self.by, *columns]
            self._fitted[columns] = fit(self.trials, by=by, lapse=self.lapse, link=self.link)
        return self._fitted[columns]


def sections(
    analysis: Analysis, fits: Sequence[Fit], sampled: Sequence[HierarchicalFit]
) -> list[Section]:
    """Every section for which the data have something to say."""
    apart = analysis.fits(analysis.column) if analysis.divides(analysis.column) else ()
    found = [
        _estimates(analysis, fits, apart, sampled),
        Section("Psychometric curves", [_curves("curves", apart or fits, analysis.column)]),
        Section("Conditions", _conditions(analysis, sampled) if apart else []),
        Section("Observers", _effects(analysis, "observer", sampled)),
        Section("Images", _effects(analysis, "image", sampled)),
        quality.gaze_and_timing(analysis.trials),
        quality.exclusions_and_checks(analysis.trials, analysis.by),
    ]
    return [section for section in found if section.items]


def _mark(name: str, result: Fit | HierarchicalFit) -> Mark:
    return Mark(name, result.critical_scaling, result.critical_scaling_interval)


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


def _estimates(
    analysis: Analysis,
    fits: Sequence[Fit],
    apart: Sequence[Fit],
    sampled: Sequence[HierarchicalFit],
) -> Section:
    everyone, column, named = [f.labels for f in fits], analysis.column, []
    for prefix, whole in zip(_prefixes(everyone), fits, strict=True):
        parts = [f for f in apart if whole.labels.items() <= f.labels.items()]
        if len(parts) > 1:
            named.append((f"{prefix}pooled", whole))
            named += [(prefix + title({column: f.labels[column]}), f) for f in parts]
        else:
            named.append((title(whole.labels, everyone), whole))
    marks = [_mark(*pair) for pair in named]
    marks += [
        _mark(f"{p}hierarchical", f) for p, f in zip(_prefixes(everyone), sampled, strict=False)
    ]
    caption = "Gray bands are receptive-field scalings. An arrowhead marks an open interval."
    caption += f" These are the first {MAX_MARKS} estimates." * (len(marks) > MAX_MARKS)
    if truth := _simulated_scaling(analysis.trials):
        caption += f" The dashed line is the simulated observer's true value, {truth:g}."
    items: list[Item] = [
        Plot("estimates", figures.physiology(marks[:MAX_MARKS], truth), caption),
        _listing("estimates", named),
        *(f"{name}: {f.reason}" for name, f in named if f.reason),
    ]
    if ran := [f for f in sampled if not f.reason]:
        rows = [
            {
                "Hierarchical model": title(f.labels, everyone),
                "Critical scaling": estimate(f.critical_scaling, f.critical_scaling_interval),
                "Gain": estimate(f.gain, f.gain_interval),
                "Sampling": summary.sampling(f) + ("" if f.converged else ": NOT CONVERGED"),
            }
            for f in ran
        ]
        items.append(Listing("hierarchical", rows, summary.frame(ran)))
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


def _conditions(a: Analysis, sampled: Sequence[HierarchicalFit]) -> list[Item]:
    # Differences between observers can pass for a shift, so each is compared with themselves.
    by = [*a.by, "observer"] if a.divides("observer") else a.by
    if not any(group.varying(a.column) for group in groups(a.trials, by)):
        by = a.by
    found = compare(a.trials, a.column, reference=a.reference, by=by, lapse=a.lapse, link=a.link)
    rows = [
        {
            "": f"{prefix}{c.condition} over {c.reference}",
            "Ratio of critical scalings": summary.change(c.critical_scaling),
            "Ratio of gains": summary.change(c.gain),
            "Conclusion": " ".join([c.conclusion, *c.notes]),
        }
        for prefix, c in zip(_prefixes([c.labels for c in found]), found, strict=True)
    ]
    items: list[Item] = [Listing("conditions", rows, summary.frame(found))]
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


def _effects(analysis: Analysis, column: str, sampled: Sequence[HierarchicalFit]) -> list[Item]:
    if not analysis.divides(column):
        return []
    name, count = f"{column}s", len(groups(analysis.trials, [*analysis.by, column]))
    if count > 4 * MAX_MARKS:
        return [f"There are too many {name} to show. `fit --by {column} --csv` lists them."]
    if levels := [level for f in sampled for level in getattr(f, name)]:
        labels = [f.labels | {column: level.name} for f in sampled for level in getattr(f, name)]
        scalings, gains = (
            [
                Mark(n, *astuple(getattr(v, key)))
                for n, v in zip(titles(labels), levels, strict=True)
            ]
            for key in ("critical_scaling", "gain")
        )
        rows = [
            {"": s.label, "Critical scaling": estimate(*s[1:]), "Gain": estimate(*g[1:])}
            for s, g in zip(scalings, gains, strict=True)
        ]
        listing = Listing(name, rows, _labeled(labels, levels).drop(columns="name"), folded=True)
        caption = f"Each {column} in the hierarchical model, with 95% intervals."
    else:
        fits = analysis.fits(column)
        named = list(zip(titles(f.labels for f in fits), fits, strict=True))
        scalings = [_mark(*pair) for pair in named]
        gains = [Mark(label, f.located_gain, f.gain_interval) for label, f in named]
        listing = _listing(name, named, folded=True)
        caption = f"Each {column} fitted alone, with 95% intervals."
    items: list[Item] = []
    if count <= MAX_MARKS:
        items.append(Plot(name, figures.effects(scalings, gains), caption))
    if column == "observer":
        within = [analysis.column] * analysis.divides(analysis.column)
        items.append(_curves("observer-curves", analysis.fits(column, *within), analysis.column))
    return [*items, listing]
