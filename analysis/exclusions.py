"""Which attempts count as trials, and what each rule removed."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from metamerlab.errors import InputError


@dataclass(frozen=True)
class Criteria:
    """Limits applied after the fact. A trial whose measure was not recorded fails its limit."""

    max_deviation_deg: float | None = None
    """The furthest that gaze may have been from the fixation point."""
    max_lost_share: float | None = None
    """Of the gaze samples."""
    max_timing_error_ms: float | None = None
    """Between any stimulus's measured duration and the protocol's."""
    max_dropped_frames: int | None = None
    min_response_ms: float | None = None
    max_response_ms: float | None = None


@dataclass(frozen=True)
class Exclusion:
    """What one rule did. Rules apply in turn."""

    rule: str
    removed: int
    """Of the attempts that earlier rules had left."""
    remaining: int
    failing: int
    """For a limit, the completed trials that fail it, whether or not another removed them first."""


_LIMITS = {
    "max_deviation_deg": ("max_deviation_deg", "gaze beyond {:g}°"),
    "max_lost_share": ("lost_share", "over {:.1%} of gaze samples lost"),
    "max_timing_error_ms": ("timing_error_ms", "duration off by over {:g} ms"),
    "max_dropped_frames": ("dropped_frames", "over {:g} dropped frames"),
    "min_response_ms": ("response_time_ms", "response before {:g} ms"),
    "max_response_ms": ("response_time_ms", "response after {:g} ms"),
}


def exclude(
    rows: pd.DataFrame, criteria: Criteria, source: str
) -> tuple[pd.DataFrame, tuple[Exclusion, ...]]:
    """The rows that are fitted, and the account of the others."""
    kept, account = rows["n_trials"] > 0, []

    def apply(rule: str, failing: "pd.Series[Any]", *, always: bool = False) -> None:
        nonlocal kept
        counts = (kept & failing, kept & ~failing, failing if always else kept & failing)
        removed, remaining, fail = (int(rows["n_trials"][mask].sum()) for mask in counts)
        if removed or always:
            account.append(Exclusion(rule, removed, remaining, fail))
        kept = kept & ~failing

    if "practice" in rows:
        apply("practice", rows["practice"])
    if "catch" in rows and rows["catch"].dtype == bool:
        apply("catch trial", rows["catch"])
    # Only an export of ours names outcomes this way. Another table's "outcome" means other things.
    outcomes = {str(x).lower(): x for x in rows["outcome"].unique()} if "outcome" in rows else {}
    if outcomes.keys() & {"completed", "fixation_break"}:
        for name, outcome in outcomes.items():
            if name not in ("completed", ""):
                apply(f"aborted: {name}".replace("_", " "), rows["outcome"] == outcome)
    apply("no response", rows["n_correct"].isna())
    completed = kept
    for name, (column, rule) in _LIMITS.items():
        if (limit := getattr(criteria, name)) is None:
            continue
        if not limit >= 0:
            raise InputError(f"{name} must be 0 or more, not {limit}.")
        if name == "max_lost_share" and limit > 1:
            raise InputError(
                f"{name} is a share from 0 to 1. For {limit:g}%, give {limit / 100:g}."
            )
        if column not in rows or rows[column].isna().all():
            raise InputError(f"{source}: no trial has a {column}, so {name} cannot be applied.")
        within = rows[column] >= limit if name.startswith("min") else rows[column] <= limit
        apply(rule.format(limit), completed & ~within, always=True)
    return rows if kept.all() else rows[kept], tuple(account)
