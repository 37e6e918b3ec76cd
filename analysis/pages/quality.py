"""The report's sections on how far the trials can be trusted."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from metamerlab.analysis.checks import ObserverCheck
from metamerlab.analysis.pages import figures
from metamerlab.analysis.pages.items import Item, Listing, Plot, Section
from metamerlab.analysis.results import summary
from metamerlab.analysis.results.summary import p_value
from metamerlab.analysis.trials import Trials, titles
from metamerlab.analysis.trials.logs import Log
from metamerlab.formats.session import is_finished


def gaze_and_timing(trials: Trials) -> Section:
    """Histograms over the trials that were fitted, and a row for each session."""
    fixations = [log.header.protocol.fixation for log in trials.logs]
    windows_deg = sorted({fixation.window_deg for fixation in fixations if fixation.tracked})
    items: list[Item] = []
    if figure := figures.quality(trials.rows, windows_deg):
        caption = "The trials that were fitted. A dotted line is the fixation window."
        items.append(Plot("quality", figure, caption))
    if trials.logs:
        attempts = dict(list(trials.attempts.groupby("session_id", observed=True)))
        logs = [log for log in trials.logs if log.header.session_id in attempts]
        if data := [_session(log, attempts[log.header.session_id]) for log in logs]:
            items.append(Listing("sessions", list(map(_in_words, data)), pd.DataFrame(data)))
    headers = (header for log in trials.logs for header in log.setups())
    told = dict.fromkeys(warning for header in headers for warning in header.warnings)
    return Section("Gaze and timing", [*items, *(f"The rig warned: {text}" for text in told)])


def _session(log: Log, attempts: pd.DataFrame) -> dict[str, Any]:
    completed = attempts[attempts["outcome"] == "completed"]
    drifts = [e.data.get("offset_deg") for e in log.events if e.kind == "drift_check"]
    return {
        "observer": log.header.observer,
        "session": log.header.session,
        "date": log.header.started.date().isoformat(),
        "finished": is_finished(log.events),
        "attempts": len(attempts),
        "aborted_share": 1 - len(completed) / len(attempts),
        "median_max_deviation_deg": completed["max_deviation_deg"].dropna().median(),
        "worst_drift_deg": max((d for d in drifts if isinstance(d, int | float)), default=None),
        "dropped_frames": int(attempts["dropped_frames"].sum()),
        "worst_timing_error_ms": completed["timing_error_ms"].max(),
    }


def _in_words(session: dict[str, Any]) -> dict[str, str]:
    ending = "" if session["finished"] else " (unfinished)"
    return {
        "": f"{session['observer']}, session {session['session']}{ending}",
        "Date": session["date"],
        "Attempts": f"{session['attempts']:,}",
        "Aborted": f"{session['aborted_share']:.1%}",
        "Furthest gaze, median": _measure(session["median_max_deviation_deg"], "°"),
        "Worst drift": _measure(session["worst_drift_deg"], "°"),
        "Late frames": str(session["dropped_frames"]),
        "Worst duration error": _measure(session["worst_timing_error_ms"], " ms"),
    }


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
    rows, remarks = [], []
    for name, check in zip(titles(c.labels for c in checks), checks, strict=True):
        change = "–"
        if check.learning is not None:
            change = f"{check.learning:+.1%}, {p_value(check.learning_p)}"
        rows.append(
            {
                "": name,
                "Responses": " / ".join(f"{share:.0%}" for share in check.response_shares) or "–",
                "Response bias": p_value(check.bias_p),
                "Change from first block to last": change,
            }
        )
        remarks += [f"{name}: {note}" for note in check.notes]
    if checks:
        items += [Listing("checks", rows, summary.frame(checks)), *remarks]
    return Section("Exclusions and checks", items)
