"""The report's sections on how far the trials can be trusted."""

from collections.abc import Sequence

import pandas as pd

from metamerlab.analysis.checks import ObserverCheck
from metamerlab.analysis.pages import figures
from metamerlab.analysis.pages.items import Item, Listing, Plot, Section
from metamerlab.analysis.results import summary
from metamerlab.analysis.results.summary import p_value
from metamerlab.analysis.trials import Trials, titles
from metamerlab.formats.session import is_finished


def gaze_and_timing(trials: Trials) -> Section:
    """Histograms over the trials that were fitted, and a row for each session."""
    fixations = [log.header.protocol.fixation for log in trials.logs]
    items: list[Item] = []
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
                "finished": is_finished(log.events),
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
            "": f"{s['observer']}, session {s['session']}"
            + ("" if s["finished"] else " (unfinished)"),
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
    headers = (header for log in trials.logs for header in log.setups())
    told = dict.fromkeys(warning for header in headers for warning in header.warnings)
    return Section("Gaze and timing", [*items, *(f"The rig warned: {text}" for text in told)])


def _measure(value: object, unit: str) -> str:
    return f"{value:.2f}{unit}" if isinstance(value, int | float) and not pd.isna(value) else "–"


def exclusions_and_checks(trials: Trials, checks: Sequence[ObserverCheck]) -> Section:
    """What each rule removed, and each observer's bias and learning."""
    rows = [
        {
            "Rule": e.rule,
            "Failing": f"{e.failing:,}",
            "Removed": f"{e.removed:,}",
            "Remaining": f"{e.remaining:,}",
        }
        for e in trials.exclusions
    ]
    items: list[Item] = [
        Listing("exclusions", rows, summary.frame(trials.exclusions))
        if rows
        else "No trial was excluded."
    ]
    if checks:
        names = titles(check.labels for check in checks)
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
