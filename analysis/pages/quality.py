"""The report's sections on how far the trials can be trusted."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metamerlab.analysis.checks import ObserverCheck
from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.pages.items import Item, Listing, Plot, Section
from metamerlab.analysis.results import summary
from metamerlab.analysis.results.figures import Panel, marked
from metamerlab.analysis.results.summary import p_value
from metamerlab.analysis.trials import Trials, titles
from metamerlab.analysis.trials.logs import Log
from metamerlab.analysis.trials.sources import MEASURES
from metamerlab.formats.figures import BLUE, GRAY
from metamerlab.formats.session import Header, is_finished

_HISTOGRAMS = {
    "max_deviation_deg": "Furthest gaze from fixation (°)",
    "timing_error_ms": "Worst error of duration (ms)",
    "response_time_ms": "Response time (ms)",
}


def session_names(headers: Iterable[Header]) -> str:
    """Such as ``AB session 1, CD session 2``, and a count of any beyond the first few."""
    names = list(dict.fromkeys(f"{h.observer} session {h.session}" for h in headers))
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(names[:5]) + more


def gaze_and_timing(trials: Trials) -> Section:
    """Histograms over the trials that were fitted, and a row for each session."""
    items = _histograms(trials)
    warned: dict[str, list[Header]] = {}
    for header in (header for log in trials.logs for header in log.setups()):
        for warning in header.warnings:
            warned.setdefault(warning, []).append(header)
    if trials.logs:
        attempts = dict(list(trials.attempts.groupby("session_id", observed=True)))
        logs = [log for log in trials.logs if log.header.session_id in attempts]
        if data := [_session(log, attempts[log.header.session_id]) for log in logs]:
            items.append(Listing("sessions", list(map(_in_words, data)), pd.DataFrame(data)))
    items += [f"In {session_names(own)}, the rig warned: {text}" for text, own in warned.items()]
    return Section("Gaze and timing", items)


def _histograms(trials: Trials) -> list[Item]:
    rows = trials.rows
    fixations = [log.header.protocol.fixation for log in trials.logs]
    windows_deg = sorted({fixation.window_deg for fixation in fixations if fixation.tracked})
    panels, caption = [], "The trials that were fitted."

    def draw(name: str, values: Array, ax: Axes) -> None:
        counts, edges = np.histogram(values, 30, (min(values.min(), 0), max(values.max(), 1.0)))
        ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.8)
        for window in windows_deg if name == "max_deviation_deg" else ():
            ax.axvline(window, color=GRAY, linestyle=":")
        ax.set(xlabel=_HISTOGRAMS[name], ylabel=marked("Trials", trials))

    for name in (name for name in _HISTOGRAMS if name in rows and rows[name].notna().any()):
        values = rows[name].dropna().to_numpy()
        if name == "max_deviation_deg" and windows_deg:
            caption += " A dotted line is the fixation window."
        if name == "response_time_ms":  # One observer's coffee break must not flatten the rest.
            top = 2 * np.quantile(values, 0.95)
            if top > 0 and (late := int((values > top).sum())):
                caption += (
                    f" Responses after {top:,.0f} ms are not drawn: {late:,} of {len(values):,}."
                )
                values = values[values <= top]
        panels.append(Panel(partial(draw, name, values), 2.1))
    return [Plot("quality", panels, caption)] if panels else []


def records(trials: Trials) -> Section:
    """Who ran each session and what they noted, and every amendment."""
    noted, amended = [], []
    for log in trials.logs:
        name = session_names([log.header])
        for who, notes in dict.fromkeys((h.experimenter, h.notes) for h in log.setups()):
            if who or notes:
                noted.append({"Session": name, "Experimenter": who, "Notes": notes})
        for data in (event.data for event in log.events if event.kind == "amendment"):
            row = {"Amended in": name, "By": str(data.get("experimenter", ""))}
            row["Reason"] = str(data.get("reason", ""))
            for heading, key in (("Changes", "changes"), ("Checks excused", "excused")):
                row[heading] = "; ".join(map(str, data.get(key) or ()))
            amended.append(row)
    tables = {"experimenters": noted, "amendments": amended}
    items: list[Item] = [
        Listing(name, rows, pd.DataFrame(rows)) for name, rows in tables.items() if rows
    ]
    return Section("Experimenters and amendments", items)


def _session(log: Log, attempts: pd.DataFrame) -> dict[str, Any]:
    attempts = attempts.reindex(columns=["outcome", *MEASURES])  # A fit alone reads none.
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
        "dropped_frames": attempts["dropped_frames"].astype("Int64").sum(min_count=1),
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
        "Late frames": "–" if pd.isna(late := session["dropped_frames"]) else str(late),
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
    items: list[Item] = []
    if rows:
        items.append(Listing("exclusions", rows, summary.frame(trials.exclusions)))
    if not trials.from_logs:
        items.append("A table does not show what was left out before it was written.")
    elif not rows:
        items.append("No trial was excluded.")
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
        if any(other.catch_trials for other in checks):
            rows[-1]["Catch trials"] = summary.catches(check)
        remarks += [f"{name}: {note}" for note in check.notes]
    if checks:
        items += [Listing("checks", rows, summary.frame(checks)), *remarks]
    return Section("Exclusions and checks", items)
