"""Several logs and tables as one set of rows, in which no trial counts twice."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from metamerlab.analysis.logs import Log, find_logs, log_rows
from metamerlab.analysis.sources import CHOICES, FLAGS, LABELS, name_key, table_rows
from metamerlab.errors import InputError

_FEW_TRIALS = 100
"""With fewer, two observers may well have given the same answers."""


def read_files(
    paths: Sequence[Path], level: str | None, columns: Sequence[str] | None, source: str
) -> tuple[list[Log], pd.DataFrame]:
    """The logs among these files and folders, and the rows of those and of the tables."""
    named = {p.resolve(): p for p in paths if not p.is_dir() and p.suffix.lower() != ".jsonl"}
    tables = {path: table_rows(path, level, columns) for path in named.values()}
    headers = find_logs(p for p in paths if p.resolve() not in named)
    if len(tables) + len(headers) > 1:
        _refuse_repeats(tables, {header.session_id: path for path, header in headers.items()})
        _refuse_respellings(tables)
    logs, rows = log_rows(headers)
    return logs, join_rows([*tables.values(), rows], source)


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


def _refuse_respellings(tables: Mapping[Path, pd.DataFrame]) -> None:
    spellings: dict[tuple[str, str], str] = {}
    for path, rows in tables.items():
        for column in (name for name in LABELS if name in rows and name not in ("image", "task")):
            for name in rows[column].unique():
                if (other := spellings.setdefault((column, name_key(name)), name)) != name:
                    raise InputError(
                        f"{path}: the {column} {name!r} is nearly {other!r} of another table. "
                        "Spell them alike, or name them further apart."
                    )


def join_rows(frames: list[pd.DataFrame], source: str) -> pd.DataFrame:
    """All the rows, with text as categories."""
    if not any(map(len, frames)):
        raise InputError(f"{source}: there are no trials here yet.")
    first, *others = (frame for frame in frames if len(frame))
    rows = pd.concat([first, *others], ignore_index=True) if others else first
    if "task" not in rows:
        rows["task"] = ""
    for name in rows.columns:
        if name in (*FLAGS, CHOICES):
            rows[name] = rows[name].eq(True)
        elif not pd.api.types.is_numeric_dtype(rows[name]):
            values = rows[name].astype("category")
            if values.hasnans:
                values = values.astype(object).fillna("").astype(str).astype("category")
            rows[name] = values
    return rows
