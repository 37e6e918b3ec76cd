"""Which sessions are exported. They pass the checks that they would before a fit."""

from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from metamerlab.analysis.trials.completeness import (
    missing_sessions,
    refuse_repeated_lines,
    what_is_missing,
)
from metamerlab.analysis.trials.logs import find_logs, first_hashes, session_labels
from metamerlab.analysis.trials.where import Where, clauses
from metamerlab.errors import InputError
from metamerlab.formats.session import Header, Session
from metamerlab.formats.tables import column_key

Warn = Callable[[str], None]


def chosen_logs(
    data: Iterable[Path | str], where: Where | None, warn: Warn | None
) -> dict[Path, Header]:
    """The logs among these files and folders that meet every clause. `warn` hears of lost ones."""
    data = list(data)
    logs = find_logs(data)
    absent = missing_sessions(logs.values())
    if demands := clauses(where):
        if not logs:
            raise InputError("--where chooses among session logs, and none is given. Leave it out.")
        source = ", ".join(map(str, data))
        labels = pd.DataFrame(map(session_labels, logs.values()))
        columns = {column_key(name): name for name in labels.columns}
        kept = pd.Series(True, labels.index)
        for clause in demands:
            if column_key(clause.column) not in columns:
                raise InputError(
                    f"--where '{clause}': sessions are exported whole. Choose them by "
                    f"{', '.join(labels.columns)}."
                )
            kept &= clause.holds(labels[columns[column_key(clause.column)]], source)
        logs = {path: logs[path] for path, keep in zip(logs, kept, strict=True) if keep}
        if not logs:
            raise InputError(f"{source}: no session meets every --where. Ask for less.")
    _refuse_reruns(logs)
    for header in logs.values():
        if warn and header.session_id in absent:
            warn(absent[header.session_id])
    return logs


def _refuse_reruns(logs: dict[Path, Header]) -> None:
    first: dict[tuple[object, ...], Path] = {}
    hashes = first_hashes(logs.values())
    for path, header in logs.items():
        labels = session_labels(header)
        del labels["session_id"]
        other = first.setdefault((*labels.values(), hashes[header.stimulus_hash]), path)
        if other != path and not header.pilot:
            raise InputError(
                f"{other} and {path} are both session {header.session} of observer "
                f"{header.observer}. Keep the one that counts, and move the other out of the data."
            )


def checked(session: Session, warn: Warn | None) -> Session:
    """The session, unless it repeats an attempt. `warn` is told of anything that it lacks."""
    refuse_repeated_lines(session)
    if warn and (missing := what_is_missing(session)):
        warn(missing)
    return session
