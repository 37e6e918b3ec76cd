"""Tables and DataFrames as rows of the shape that `logs` gives too.

Every row has its level (usually ``scaling``), ``n_correct`` and ``n_trials``. Labels are
categorical, so that a million rows take little memory.
"""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metamerlab.errors import InputError
from metamerlab.formats.tables import Table, column_key, read_table

LABELS = {
    "observer": ("observer", "subject", "participant"),
    "image": ("image", "image_name"),
    **{n: (n,) for n in ("model", "task", "comparison", "condition", "outcome", "recipe")},
    "level_name": ("level_name",),
}
"""Columns that are always text, and the names that a table may give them."""
FLAGS = ("simulated", "pilot", "practice")
MEASURES = (
    "response_time_ms", "max_deviation_deg", "lost_share", "timing_error_ms", "dropped_frames",
)  # fmt: skip
_ORDER = ("session", "block", "answer", "response")
_SCORES = ("correct", "n_correct", "chosen", "n_chosen")
CHOICES = "scores_are_choices"
"""The column that is true where the successes are choices, and not right answers."""
_EXPORTED_TEXT = ("session_id", "protocol", "protocol_link", "cue")
_EXPORTED_NUMBERS = ("trial", "stimulus_ms", "protocol_lapse")
"""Columns of logs that are read from a table only if `export` wrote it."""


def as_table(
    data: Path | str | pd.DataFrame, expect: Sequence[str], keep: Sequence[str] | None
) -> Table:
    """Read a file, or view a DataFrame as a table, so that both are checked in the same way."""
    if not isinstance(data, pd.DataFrame):
        return read_table(data, expect, keep=keep)
    frame = data.reset_index(drop=not any(data.index.names) or data.index.name in data)
    names = tuple(map(str, frame.columns))
    keys = set(map(column_key, names if keep is None else keep))
    cells = {}
    for position in (k for k, name in enumerate(names) if column_key(name) in keys):
        codes, values = pd.factorize(frame.iloc[:, position])
        cells[position] = np.array([*map(str, values), ""], dtype=object)[codes]
    rows = range(len(frame))
    return Table(Path("DataFrame"), names, pd.DataFrame(cells, rows, dtype=object), False)


def name_key(name: str) -> str:
    """What two spellings of one name share."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _filled(table: Table, column: str) -> "pd.Categorical[str]":
    """A column of text. A name that stands once for the rows below it is refused."""
    text = table.text(column)
    empty = np.asarray(text == "")
    if not empty[:1].any() and not ((text.codes[1:] == text.codes[:-1]) & ~empty[1:]).any():
        cause = "may stand for the value above it, as in merged cells. Fill in every row"
        table.refuse(column, empty, cause)
    return text


def _names(table: Table, column: str) -> "pd.Categorical[str]":
    """A column of text. Two spellings of one name would split its trials, so they are refused."""
    text, seen = _filled(table, column), dict[str, str]()
    for name in text.unique():
        if re.search(r"[\x00-\x1f\x7f-\x9f]", name):
            table.refuse(column, np.asarray(text == name), "has a control character. Remove it")
        first = seen.setdefault(name_key(name), name)
        if first != name:
            cause = f"is nearly {first[:40]!r}. Spell them alike, or name them further apart"
            table.refuse(column, np.asarray(text == name), cause)
    return text


def labels(table: Table, name: str) -> "pd.Categorical[Any]":
    """A column to group by: numbers if every cell is plainly one, and text otherwise."""
    text = table.text(name)
    if not all(re.fullmatch(r"-?(0|[1-9]\d{0,14})([.,]\d+)?", cell) for cell in text.categories):
        return _names(table, name)
    numbers = table.numbers(name)
    return pd.Categorical(numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers)


def table_rows(
    data: Path | pd.DataFrame, level: str | None, columns: Sequence[str] | None
) -> pd.DataFrame:
    """The rows of a table of trials or counts, with the known columns and those in `columns`.

    A `level` of None means ``level`` where ``level_name`` is filled in, and else ``scaling``.
    """
    aliases = [alias for names in LABELS.values() for alias in names]
    known = [level or "scaling", *_SCORES, "n_trials", *aliases, "level", *FLAGS, *MEASURES]
    keep = (
        None
        if columns is None
        else [*known, *_ORDER, *_EXPORTED_TEXT, *_EXPORTED_NUMBERS, *columns]
    )
    table = as_table(data, known[:6], keep)
    leveled = bool(table.find("level_name")) and any(table.text("level_name").categories)
    level = level or ("level" if leveled else "scaling")
    rows: dict[str, object] = {level: table.numbers(level)}
    if level == "scaling":
        scalings = table.numbers(level)
        table.refuse(level, scalings <= 0, "is no scaling. It must be above 0")
        table.refuse(level, (scalings < 1e-6) | (scalings > 1e6), "is out of range. Correct it")
    rows["n_correct"], rows["n_trials"], rows[CHOICES] = _scores(table)
    if len(table) > 3 and table.find("n_trials"):
        totals = [np.isclose(2 * v, v.sum()) for v in map(table.numbers, (level, "n_trials"))]
        table.refuse("n_trials", totals[0] & totals[1], "is the other rows' total. Delete the row")
    for name, spellings in LABELS.items():
        if found := table.find(*spellings):
            # Files may differ in letter case alone, and a task is matched in any.
            rows[name] = (
                _filled(table, found) if name in ("image", "task") else _names(table, found)
            )
    rows |= {name: table.booleans(name) == 1 for name in FLAGS if table.find(name)}
    rows |= {name: table.numbers(name, missing=True) for name in MEASURES if table.find(name)}
    if table.find("session_id") and table.find("recipe"):
        rows |= {name: table.text(name) for name in _EXPORTED_TEXT if table.find(name)}
        rows |= {n: table.numbers(n, missing=True) for n in _EXPORTED_NUMBERS if table.find(n)}
    taken = {column_key(name) for name in [*rows, *_SCORES]}
    if not leveled:
        rows.pop("level_name", None)
    for name in [*_ORDER, *(filter(None, table.columns) if columns is None else columns)]:
        if column_key(name) not in taken and (name not in _ORDER or table.find(name)):
            taken.add(column_key(name))
            rows[name] = table.text(name) if name.lower() in aliases else labels(table, name)
    return pd.DataFrame(rows)


def _scores(table: Table) -> tuple[object, object, bool]:
    """Successes and trials, and whether the successes are choices rather than right answers."""
    counted = table.find("n_correct", "n_chosen")
    name = counted or table.require(*_SCORES)
    choice = "chosen" in name.lower()
    if not counted:
        if table.find("n_trials"):
            raise InputError(
                f"{table.path}: '{name}' beside 'n_trials' could be single trials or counts. "
                "Rename it 'n_correct' for counts, or remove 'n_trials'."
            )
        return table.booleans(name, missing=True), 1.0, choice
    if (single := table.find("correct", "chosen")) and table.holds_booleans(single):
        cause = f"beside '{single}' could be a count or a running total. Remove one of the columns"
        table.refuse(name, table.numbers(name) > 1, cause)
    successes, trials = table.numbers(name), table.numbers("n_trials")
    for column, values in ((name, successes), ("n_trials", trials)):
        bad = (values < 0) | (values % 1 != 0) | (values > 1e9)
        table.refuse(column, bad, "is no count. Give a whole number from 0 to a billion")
    table.refuse(name, successes > trials, "is more than that row's n_trials. Correct it")
    return successes, trials, choice
