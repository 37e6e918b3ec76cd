"""The report's content: for each section, its figures, tables and remarks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from metamerlab.analysis import summary
from metamerlab.analysis.checks import check_observers
from metamerlab.analysis.comparison import compare
from metamerlab.analysis.fitting import Fit, fit
from metamerlab.analysis.hierarchical import HierarchicalFit
from metamerlab.analysis.pages import figures
from metamerlab.analysis.pages.figures import Mark
from metamerlab.analysis.summary import estimate, number, p_value, posterior
from metamerlab.analysis.trials import Labels, Trials, groups, title

MAX_MARKS, MAX_PANELS = 120, 24
"""More rows or panels than these are left to the tables."""


@dataclass(frozen=True)
class Plot:
    """A figure, and the stem of its files."""

    name: str
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Listing:
    """A table as the page shows it, and in full for its CSV file."""

    name: str
    rows: list[dict[str, str]]
    data: pd.DataFrame
    folded: bool = False


@dataclass(frozen=True)
class Section:
    """Items under one heading. Text is a remark."""

    heading: str
    items: list[Plot | Listing | str]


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

    def divides(self, column: str) -> bool:
        """Whether some group has several values in this column."""
        return any(group.varying(column) for group in groups(self.trials, self.by))

    def fits(self, *columns: str) -> tuple[Fit, ...]:
        """The fits when groups are divided by these columns too."""
        return fit(self.trials, by=[*self.by, *columns], lapse=self.lapse, link=self.link)


def sections(
    analysis: Analysis, fits: Sequence[Fit], sampled: Sequence[HierarchicalFit]
) -> list[Section]:
    """Every section for which the data have something to say."""
    apart = analysis.fits(analysis.column) if analysis.divides(analysis.column) else ()
    found = [
        _estimates(analysis, fits, apart, sampled),
        Section("Psychometric curves", [*_curves("curves", apart or fits, analysis.column)]),
        Section("Conditions", _conditions(analysis, sampled) if apart else []),
        Section("Observers", _effects(analysis, "observer", sampled)),
        Section("Images", _effects(analysis, "image", sampled)),
        _quality(analysis.trials),
        _checks(analysis.trials),
    ]
    return [section for section in found if section.items]


def _names(results: Iterable[Labels]) -> list[str]:
    everyone = list(results)
    return [title(labels, everyone) for labels in everyone]


def _listing(name: str, fits: Sequence[Fit], names: Sequence[str], folded: bool = False) -> Listing:
    rows = [
        {
            "": label,
            "Trials": f"{f.n_trials:,}",
            "Critical scaling": estimate(f.critical_scaling, f.critical_scaling_interval),
            "Gain": estimate(f.gain, f.gain_interval),
            "Lapse": number(f.lapse),
            "Deviance": f"{f.deviance:.1f}, {p_value(f.goodness_p)}",
            "Dispersion": f"{f.dispersion:.2f}, {p_value(f.dispersion_p)}" if f.dispersion else "–",
        }
        for label, f in zip(names, fits, strict=True)
    ]
    return Listing(name, rows, summary.frame(fits), folded)


def _estimates(
    analysis: Analysis,
    fits: Sequence[Fit],
    apart: Sequence[Fit],
    sampled: Sequence[HierarchicalFit],
) -> Section:
    everyone, column = [f.labels for f in fits], analysis.column
    shown, names = [], []
    for whole in fits:
        parts = [f for f in apart if whole.labels.items() <= f.labels.items()]
        parts = parts if len(parts) > 1 else []
        prefix = f"{title(whole.labels, everyone)}: " * (len(fits) > 1)
        shown += [whole, *parts]
        names += [f"{prefix}pooled" if parts else title(whole.labels, everyone)]
        names += [prefix + title({column: f.labels[column]}) for f in parts]
    marks = [
        Mark(n, f.critical_scaling, f.critical_scaling_interval)
        for n, f in zip(names, shown, strict=True)
    ]
    marks += [
        Mark(
            f"{title(f.labels, everyone)}: " * (len(fits) > 1) + "hierarchical",
            f.critical_scaling,
            f.critical_scaling_interval,
        )
        for f in sampled
    ]
    truths = [
        (log.header.simulated_observer or {}).get("critical_scaling")
        for log in analysis.trials.logs
    ]
    same = truths and all(truth == truths[0] for truth in truths)
    truth = truths[0] if same and isinstance(truths[0], float) else None
    caption = "Gray bands are receptive-field scalings. An arrowhead marks an open interval."
    caption += (
        f" The dashed line is the simulated observer's true value, {truth:g}." if truth else ""
    )
    plot = Plot("estimates", figures.physiology(marks[:MAX_MARKS], truth), caption)
    remarks = [f"{name}: {f.reason}" for name, f in zip(names, shown, strict=True) if f.reason]
    items: list[Plot | Listing | str] = [plot, _listing("estimates", shown, names), *remarks]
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


def _curves(name: str, fits: Sequence[Fit], column: str) -> list[Plot]:
    panels: dict[str, dict[str, Fit]] = {}
    rest = [{k: v for k, v in f.labels.items() if k != column} for f in fits]
    for heading, f in zip(_names(rest), fits, strict=True):
        curve = title({column: f.labels[column]}) if column in f.labels else ""
        panels.setdefault(heading, {})[curve] = f
    caption = (
        "Proportion correct with 95% intervals, and the fitted curves. A triangle marks each "
        "critical scaling; a dashed curve has none that the data locate."
    ) + f" These are the first {MAX_PANELS} panels." * (len(panels) > MAX_PANELS)
    return [Plot(name, figures.curves(dict(list(panels.items())[:MAX_PANELS])), caption)]


def _conditions(a: Analysis, sampled: Sequence[HierarchicalFit]) -> list[Plot | Listing | str]:
    # Differences between observers can pass for a shift, so each is compared with themselves.
    by = [*a.by, "observer"] if a.divides("observer") else a.by
    if not any(group.varying(a.column) for group in groups(a.trials, by)):
        by = a.by
    found = compare(a.trials, a.column, reference=a.reference, by=by, lapse=a.lapse, link=a.link)
    several = len({title(c.labels) for c in found}) > 1
    rows = [
        {
            "": f"{name}: " * several + f"{c.condition} over {c.reference}",
            "Ratio of critical scalings": f"{estimate(c.critical_scaling.ratio, c.critical_scaling.interval)}, {p_value(c.critical_scaling.p)}",
            "Ratio of gains": f"{estimate(c.gain.ratio, c.gain.interval)}, {p_value(c.gain.p)}",
            "Conclusion": " ".join([c.conclusion, *c.notes]),
        }
        for name, c in zip(_names(c.labels for c in found), found, strict=True)
    ]
    items: list[Plot | Listing | str] = [Listing("conditions", rows, summary.frame(found))]
    if contrasts := [(f, c) for f in sampled for c in f.contrasts]:
        rows = [
            {
                "Hierarchical model": f"{name}: " * (len(sampled) > 1)
                + f"{c.condition} over {c.reference}",
                "Ratio of critical scalings": posterior(c.critical_scaling),
                "Ratio of gains": posterior(c.gain),
                "Conclusion": c.conclusion,
            }
            for name, (_, c) in zip(_names(f.labels for f, _ in contrasts), contrasts, strict=True)
        ]
        data = pd.DataFrame([f.labels for f, _ in contrasts]).join(
            summary.frame(c for _, c in contrasts), lsuffix="_group"
        )
        items.insert(0, Listing("contrasts", rows, data))
    return items


def _effects(
    analysis: Analysis, column: str, sampled: Sequence[HierarchicalFit]
) -> list[Plot | Listing | str]:
    if not analysis.divides(column):
        return []
    if analysis.trials.rows[column].nunique() > 4 * MAX_MARKS:
        return [f"There are too many {column}s to show. `fit --by {column} --csv` lists them."]
    name, items = f"{column}s", list[Plot | Listing | str]()
    if levels := [
        (f.labels | {column: level.name}, level) for f in sampled for level in getattr(f, name)
    ]:
        names = _names(labels for labels, _ in levels)
        scalings = [
            Mark(n, v.critical_scaling.value, v.critical_scaling.interval)
            for n, (_, v) in zip(names, levels, strict=True)
        ]
        gains = [
            Mark(n, v.gain.value, v.gain.interval) for n, (_, v) in zip(names, levels, strict=True)
        ]
        rows = [
            {"": s.label, "Critical scaling": estimate(*s[1:]), "Gain": estimate(*g[1:])}
            for s, g in zip(scalings, gains, strict=True)
        ]
        data = pd.DataFrame([labels for labels, _ in levels]).join(
            summary.frame(v for _, v in levels).drop(columns="name"), lsuffix="_group"
        )
        listing = Listing(name, rows, data, folded=True)
        caption = f"Each {column} in the hierarchical model, with 95% intervals."
    else:
        fits = analysis.fits(column)
        names = _names(f.labels for f in fits)
        scalings = [
            Mark(n, f.critical_scaling, f.critical_scaling_interval)
            for n, f in zip(names, fits, strict=True)
        ]
        gains = [Mark(n, f.gain, f.gain_interval) for n, f in zip(names, fits, strict=True)]
        listing = _listing(name, fits, names, folded=True)
        caption = f"Each {column} fitted alone, with 95% intervals."
    if len(names) <= MAX_MARKS:
        items.append(Plot(name, figures.effects(scalings, gains), caption))
    if column == "observer":
        within = [analysis.column] * analysis.divides(analysis.column)
        items += _curves("observer-curves", analysis.fits(column, *within), analysis.column)
    return [*items, listing]


def _quality(trials: Trials) -> Section:
    fixations = [log.header.protocol.fixation for log in trials.logs]
    items: list[Plot | Listing | str] = []
    if figure := figures.quality(
        trials.rows, sorted({f.window_deg for f in fixations if f.tracked})
    ):
        items.append(
            Plot(
                "quality",
                figure,
                "The trials that were fitted. A dotted line is the fixation window.",
            )
        )
    sessions = (
        dict(list(trials.attempts.groupby("session_id", observed=True))) if trials.logs else {}
    )
    data = []
    for log in (log for log in trials.logs if log.header.session_id in sessions):
        header, attempts = log.header, sessions[log.header.session_id]
        completed = attempts[attempts["outcome"] == "completed"]
        drifts = [e.data.get("offset_deg") for e in log.events if e.kind == "drift_check"]
        data.append(
            {
                "observer": header.observer,
                "session": header.session,
                "date": header.started.date().isoformat(),
                "finished": any(e.kind == "end" and e.data.get("complete") for e in log.events),
                "attempts": len(attempts),
                "aborted_share": 1 - len(completed) / len(attempts),
                "median_max_deviation_deg": completed["max_deviation_deg"].dropna().median(),
                "worst_drift_deg": max(
                    (d for d in drifts if isinstance(d, int | float)), default=None
                ),
                "dropped_frames": int(attempts["dropped_frames"].sum()),
                "worst_timing_error_ms": completed["timing_error_ms"].max(),
            }
        )
    rows = [
        {
            "": f"{s['observer']}, session {s['session']}" + " (unfinished)" * (not s["finished"]),
            "Date": f"{s['date']}",
            "Attempts": f"{s['attempts']:,}",
            "Aborted": f"{s['aborted_share']:.1%}",
            "Furthest gaze, median": _measure(s["median_max_deviation_deg"], "°"),
            "Worst drift": _measure(s["worst_drift_deg"], "°"),
            "Late frames": f"{s['dropped_frames']}",
            "Worst duration error": _measure(s["worst_timing_error_ms"], " ms"),
        }
        for s in data
    ]
    items += [Listing("sessions", rows, pd.DataFrame(data))] if data else []
    told = dict.fromkeys(warning for log in trials.logs for warning in log.header.warnings)
    return Section("Gaze and timing", [*items, *(f"The rig warned: {text}" for text in told)])


def _measure(value: object, unit: str) -> str:
    return f"{value:.2f}{unit}" if isinstance(value, int | float) and not pd.isna(value) else "–"


def _checks(trials: Trials) -> Section:
    rows = [
        {
            "Rule": e.rule,
            "Failing": f"{e.failing:,}",
            "Removed": f"{e.removed:,}",
            "Remaining": f"{e.remaining:,}",
        }
        for e in trials.exclusions
    ]
    items: list[Plot | Listing | str] = [
        Listing("exclusions", rows, summary.frame(trials.exclusions))
        if rows
        else "No trial was excluded."
    ]
    if checks := check_observers(trials):
        names = _names(check.labels for check in checks)
        rows = [
            {
                "": name,
                "Responses": " / ".join(f"{share:.0%}" for share in c.response_shares) or "–",
                "Response bias": p_value(c.bias_p),
                "Change from first block to last": "–"
                if c.learning is None
                else f"{c.learning:+.1%}, {p_value(c.learning_p)}",
            }
            for name, c in zip(names, checks, strict=True)
        ]
        items.append(Listing("checks", rows, summary.frame(checks)))
        items += [
            f"{name}: {note}" for name, c in zip(names, checks, strict=True) for note in c.notes
        ]
    return Section("Exclusions and checks", items)
