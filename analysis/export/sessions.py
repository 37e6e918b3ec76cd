"""Which sessions are exported. They pass the checks that they would before a fit."""

from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from metamerlab.analysis.trials.columns import first_hashes
from metamerlab.analysis.trials.completeness import (
    missing_sessions,
    refuse_repeated_lines,
    what_is_missing,
)
from metamerlab.analysis.trials.joining import refuse_reruns
from metamerlab.analysis.trials.logs import find_logs, session_labels
from metamerlab.analysis.trials.where import Where, clauses
from metamerlab.errors import InputError
from metamerlab.formats.session import Header, Session, read_session
from metamerlab.formats.tables import column_key

Warn = Callable[[str], None]


def chosen_logs(
    data: Iterable[Path | str], where: Where | None, warn: Warn | None
) -> dict[Path, Header]:
    """The logs among these files and folders that meet every clause. `warn` hears of lost ones."""
    data = list(data)
    logs = find_logs(data)
    absent = missing_sessions(logs.values())
    source = ", ".join(map(str, data))
    labels = pd.DataFrame(map(session_labels, logs.values()))
    if demands := clauses(where):
        if not logs:
            raise InputError("--where chooses among session logs, and none is given. Leave it out.")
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
        labels = labels[kept]
    hashes = first_hashes(logs.values())
    labels = labels.assign(recipe=[hashes[header.stimulus_hash] for header in logs.values()])
    refuse_reruns(labels, {header.session_id: str(path) for path, header in logs.items()}, source)
    for header in logs.values():
        if warn and header.session_id in absent:
            warn(absent[header.session_id])
    return logs


def read_checked(path: Path, warn: Warn | None) -> Session:
    """The session, unless it repeats an attempt. `warn` is told of anything that it lacks."""
    session = read_session(path)
    refuse_repeated_lines(session)
    if warn and (missing := what_is_missing(session)):
        warn(missing)
    return session
