"""Several logs and tables as one set of rows, in which no trial counts twice."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from metamerlab.analysis.trials.logs import Log, find_logs, log_rows
from metamerlab.analysis.trials.procedures import procedure_names
from metamerlab.analysis.trials.sources import (
    CHOICES,
    FLAGS,
    IMAGE_HASH,
    LABELS,
    name_key,
    table_rows,
)
from metamerlab.errors import InputError

_FEW_TRIALS = 100
"""With fewer, two observers may well have given the same answers."""


def read_files(
    paths: Sequence[Path],
    level: str | None,
    columns: Sequence[str] | None,
    roles: Mapping[str, str] | None,
    source: str,
) -> tuple[list[Log], pd.DataFrame]:
    """The logs among these files and folders, and the rows of those and of the tables."""
    files = (path for path in paths if not path.is_dir())
    named = {p.resolve(): p for p in files if p.suffix.lower() not in (".jsonl", ".zip")}
    if roles and not named:
        raise InputError(f"{source}: --column is for tables, and these are logs. Leave it out.")
    tables = {path: table_rows(path, level, columns, roles) for path in named.values()}
    headers = find_logs(p for p in paths if p.resolve() not in named)
    if len(tables) + len(headers) > 1:
        _refuse_repeats(tables, {header.session_id: path for path, header in headers.items()})
        _refuse_respellings(tables, {path: header.observer for path, header in headers.items()})
    logs, rows = log_rows(headers, columns)
    rows = join_rows([*tables.values(), rows], source)
    refuse_reruns(rows, {h.session_id: str(path) for path, h in headers.items()}, source)
    if names := procedure_names(headers.values()):
        rows["procedure"] = rows["procedure"].map(lambda key: names.get(key, key))
    return logs, rows


def refuse_reruns(rows: pd.DataFrame, logs: Mapping[str, str], source: str) -> None:
    """Refuse two runs of one session, which show the same trials in the same order."""
    keys = ["observer", "protocol", "session", "task", "procedure", "simulated", "pilot", "recipe"]
    keys.append("synthesis")
    if not {"session_id", *keys[:3]} <= set(rows):
        return
    keys = [key for key in keys if key in rows]
    runs = rows.drop_duplicates(["session_id", "recipe"] if "recipe" in rows else "session_id")
    first: dict[tuple[object, ...], str] = {}
    # A pilot starts afresh whenever its protocol is edited, and is never mixed with real data.
    for run in runs[~runs["pilot"] if "pilot" in runs else slice(None)].to_dict("records"):
        session = run["session_id"]
        other = first.setdefault(tuple(run[key] for key in keys), session)
        if session and other != session:
            names = [logs.get(key, f"session_id {key} in {source}") for key in (other, session)]
            raise InputError(
                f"{names[0]} and {names[1]} are both session {run['session']} of observer "
                f"{run['observer']} in the protocol '{run['protocol']}'. Keep the one that counts, "
                "and move the other out of the data."
            )


def _refuse_repeats(tables: Mapping[Path, pd.DataFrame], logs: Mapping[str, Path]) -> None:
    """Refuse a copy of a table, and an export beside its log or beside another of its trials."""
    holders: dict[object, Path] = {}
    for path, rows in tables.items():
        keys: set[object] = set()
        others = set()
        if rows["n_trials"].sum() >= _FEW_TRIALS:
            keys.add(pd.util.hash_pandas_object(rows, index=False).to_numpy().tobytes())
        if {"session_id", "recipe", "trial"} <= set(rows):
            keys.update(zip(rows["session_id"], rows["trial"], strict=True))
            others = {logs[session] for session in logs.keys() & set(rows["session_id"].unique())}
        if others := others | {holders.setdefault(key, path) for key in keys} - {path}:
            raise InputError(f"{path} and {min(others)} hold the same trials. Give only one.")


def _refuse_respellings(tables: Mapping[Path, pd.DataFrame], observers: Mapping[Path, str]) -> None:
    used = [(path, "observer", name) for path, name in observers.items()]
    for path, rows in tables.items():
        for column in (name for name in LABELS if name in rows and name not in ("image", "task")):
            used += [(path, column, name) for name in rows[column].unique()]
    spellings: dict[tuple[str, str], tuple[str, Path]] = {}
    for path, column, name in used:
        other, place = spellings.setdefault((column, name_key(name)), (name, path))
        if other != name:
            raise InputError(
                f"{path}: the {column} {name!r} is nearly {other!r} of {place}. Spell them alike, "
                "or name them further apart. A log has the observer on its first line."
            )


def tell_apart(rows: pd.DataFrame) -> pd.DataFrame:
    """Give a name that stands for two things an ending that says which.

    A photograph may have been replaced under its name, or a condition edited between observers.
    """
    for name, detail, form in (
        ("image", IMAGE_HASH, "{}"),
        ("condition", "stimulus_ms", "shown for {:g} ms"),
        ("condition", "cue", "{}"),
    ):
        if not {name, detail, "session_id", "recipe"} <= set(rows):
            continue
        pairs = rows[[name, detail]].drop_duplicates().dropna()
        pairs = pairs[pairs[detail] != ""]
        ambiguous = pairs[pairs.duplicated(name, keep=False)]
        if len(ambiguous):
            names = rows[name].astype(object)
            for old, value in ambiguous.itertuples(index=False):
                own = (rows[name] == old) & (rows[detail] == value)
                names[own] = f"{old} ({form.format(value)})"
            rows = rows.assign(**{name: names.astype("category")})
    return rows


def join_rows(frames: list[pd.DataFrame], source: str) -> pd.DataFrame:
    """All the rows, with text as categories."""
    if not any(map(len, frames)):
        raise InputError(f"{source}: there are no trials here yet.")
    first, *others = (frame for frame in frames if len(frame))
    rows = pd.concat([first, *others], ignore_index=True) if others else first
    if "task" not in rows:
        rows["task"] = ""
    for name in rows.columns:
        if name in (*FLAGS, CHOICES) or (name == "catch" and "session_id" in rows):
            rows[name] = rows[name].eq(True)
        elif not pd.api.types.is_numeric_dtype(rows[name]):
            values = rows[name].astype("category")
            if values.hasnans:
                values = values.astype(object).fillna("").astype(str).astype("category")
            rows[name] = values
    return rows
