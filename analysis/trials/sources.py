"""Tables and DataFrames as rows of the shape that `logs` gives too.

Every row has its level (usually ``scaling``), ``n_correct`` and ``n_trials``. Labels are
categorical, so that a million rows take little memory.
"""

import re
import unicodedata
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metamerlab.analysis.trials.columns import ENDINGS
from metamerlab.analysis.trials.questions import further_questions
from metamerlab.errors import InputError
from metamerlab.formats.tables import Table, column_key, read_table
from metamerlab.formats.tables.cells import share_of_numbers

LABELS = {
    "observer": tuple(
        person + ending
        for ending in ("", "_id", "_nr", "_no", "_num", "_number", "_name", "_code")
        for person in ("observer", "subject", "participant", "subj")
    ),
    "image": ("image", "image_name"),
    **{n: (n,) for n in ("model", "task", "comparison", "condition", "outcome", "recipe")},
    "level_name": ("level_name",),
    "procedure": ("procedure",),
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
IMAGE_HASH = "image_hash"
"""The column that tells two photographs of one name apart."""
UNUSED = "unused column "
"""Leads the name of a table's own column that may tell conditions apart, so a fit can name it."""
_SAMPLE_ROWS, _FEW_WORDS, _FEW_NUMBERS = 1000, 100, 6
"""A column with more values among its first rows is a measurement, and not a label."""
ROLES = ("scaling", "level", *_SCORES, "n_trials", *LABELS, *FLAGS, *MEASURES, *_ORDER)
_EXPORTED_TEXT = (
    "session_id",
    "protocol",
    "protocol_link",
    "cue",
    "synthesis",
    "place",
    "cue_place",
    "factors",
)
_EXPORTED_NUMBERS = ("trial", "stimulus_ms", "protocol_lapse", "chance", "rating")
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


def source_hash(stimulus_id: str) -> str:
    """The digits of its photograph's hash in the id of a metamer or an original."""
    return stimulus_id[-16:-8]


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
    data: Path | pd.DataFrame,
    level: str | None,
    columns: Sequence[str] | None,
    roles: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """The rows of a table of trials or counts, with the known columns and those in `columns`.

    A `level` of None means ``level`` where ``level_name`` is filled in, and else ``scaling``.
    `roles` gives the table's own name for any of `ROLES`.
    """
    aliases = [alias for names in LABELS.values() for alias in names]
    expect = [level or "scaling", *_SCORES, "n_trials", *(roles or {}).values()]
    keep = None
    if columns is not None and (isinstance(data, pd.DataFrame) or _is_large(data)):
        keep = [*expect, *ROLES, *aliases, *_EXPORTED_TEXT, *_EXPORTED_NUMBERS]
        keep += ["stimulus_1", "attempt", *columns, *_label_like(data, expect)]
    table = _with_roles(as_table(data, expect, keep), roles or {})
    kinds = list(table.text("level_name").categories) if table.find("level_name") else []
    leveled = any(kinds)
    mixed = leveled and "" in kinds and bool(table.find("scaling") and table.find("level"))
    rows: dict[str, object] = {}
    if mixed and level in (None, "scaling", "level"):  # An export of metamers and other stimuli.
        rows = {name: table.numbers(name, missing=True) for name in ("scaling", "level")}
        level = "level"
    else:
        level = level or ("level" if leveled else "scaling")
        _require(table, level)
        _require(table, *_SCORES)
        table = _only_trials(table, level)
        rows[level] = table.numbers(level)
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
    taken = {column_key(name) for name in [*rows, *_SCORES]}
    exported = table.find("session_id") and table.find("recipe")
    if exported:
        rows |= _exported(table, rows)
        taken |= set(map(column_key, rows))
    else:
        read = [table.find(*spellings) or "" for spellings in LABELS.values()]
        if table.find("trial"):  # Beside it, `attempt` counts showings, and is no condition.
            read.append("attempt")
        rows |= _unused(table, taken | set(map(column_key, [*read, *_ORDER])), level)
    if not leveled:
        rows.pop("level_name", None)
    for name in [*_ORDER, *(filter(None, table.columns) if columns is None else columns)]:
        if column_key(name) not in taken and (name not in (*_ORDER, *MEASURES) or table.find(name)):
            taken.add(column_key(name))
            if name.lower() in aliases:
                rows[name] = table.text(name)
            else:
                rows[name] = _measured(table, name) if exported else labels(table, name)
    return pd.DataFrame(rows)


def _measured(table: Table, name: str) -> object:
    """A column of an export, whose cells are empty wherever nothing was measured."""
    cells = list(table.text(name).categories)
    if "" not in cells:
        return labels(table, name)
    cells.remove("")
    numeric = cells and share_of_numbers(cells) == 1
    return table.numbers(name, missing=True) if numeric else table.text(name)


def _require(table: Table, *names: str) -> None:
    """`Table.require`, with the cure for a table that has the column under another name."""
    try:
        table.require(*names)
    except InputError as error:
        cure = f" If it has another name, give --column {names[0]}=NAME."
        raise InputError(f"{error}{cure if names[0] in ROLES else ''}") from None


def _with_roles(table: Table, roles: Mapping[str, str]) -> Table:
    """The table, with the columns that were given a role under that role's name."""
    known = {column_key(role): role for role in ROLES}
    renamed = {}
    for role, name in roles.items():
        if column_key(role) not in known:
            raise InputError(f"--column: there is no role '{role}'. Use: {', '.join(ROLES)}.")
        renamed[column_key(table.require(name))] = known[column_key(role)]
    if len(set(renamed.values())) < len(roles):
        raise InputError("--column: a role or a column is given twice. Give each once.")
    displaced = dict.fromkeys(map(column_key, renamed.values()), "")
    names = tuple((displaced | renamed).get(column_key(name), name) for name in table.columns)
    return replace(table, columns=names)


def _only_trials(table: Table, level: str) -> Table:
    """Without the rows that PsychoPy and jsPsych write for instructions and other events."""
    no_level = np.isnan(table.numbers(level, missing=True))
    if not no_level.any():
        return table
    others = replace(table, cells=table.cells[no_level])
    score = table.find("n_correct", "n_chosen") or table.require(*_SCORES)
    read = others.numbers if column_key(score).startswith("n") else others.booleans
    no_level[no_level] = np.isnan(read(score, missing=True))
    if no_level.all():
        raise InputError(
            f"{table.path}: no row has a {level} or a {score}. Name other columns with --column."
        )
    return replace(table, cells=table.cells[~no_level])


def _exported(table: Table, rows: Mapping[str, object]) -> dict[str, object]:
    """The further columns of a table that `export` wrote."""
    found: dict[str, object] = {n: table.text(n) for n in _EXPORTED_TEXT if table.find(n)}
    found |= {n: table.numbers(n, missing=True) for n in _EXPORTED_NUMBERS if table.find(n)}
    if table.find("catch"):
        found["catch"] = table.booleans("catch", missing=True) == 1
    if table.find("factors"):
        names = " ".join(table.text("factors").categories).split()
        found |= {name: table.text(name) for name in names if table.find(name)}
    for question in further_questions(table.columns):
        kind, *numbers = (f"{question}_{ending}" for ending in ENDINGS)
        found[kind] = table.text(kind)
        found |= {name: table.numbers(name, missing=True) for name in numbers if table.find(name)}
    if "scaling" in rows and table.find("stimulus_1"):
        ids = table.text("stimulus_1")
        hashes = np.array([source_hash(name) for name in ids.categories], object)[ids.codes]
        found[IMAGE_HASH] = np.where(np.isnan(table.numbers("scaling", missing=True)), "", hashes)
    if table.find("trial") and table.find("attempt"):
        keys = pd.DataFrame({name: table.text(name) for name in ("session_id", "trial", "attempt")})
        repeated = keys.duplicated() & (keys["trial"] != "")  # Rows from other tables have none.
        table.refuse("trial", repeated.to_numpy(), "is there twice. Delete the repeats")
    return found


def _is_large(path: Path) -> bool:
    """Whether the memory saved by skipping its columns of measurements is worth a second look."""
    return (
        path.suffix.lower() not in (".xlsx", ".xlsm")
        and path.is_file()
        and path.stat().st_size > 2**24
    )


def _label_like(data: Path | pd.DataFrame, expect: Sequence[str]) -> Iterator[str]:
    if isinstance(data, pd.DataFrame):
        frame = data
        yield from map(str, data.index.names)
    else:
        table = read_table(data, expect, sample=True)
        frame = table.cells.rename(columns=dict(enumerate(table.columns)))
    for name, cells in frame.head(_SAMPLE_ROWS).items():
        if all(isinstance(cell, Hashable) for cell in cells) and cells.nunique() <= _FEW_WORDS:
            yield str(name)


def _unused(table: Table, used: set[str], level: str) -> dict[str, object]:
    """The table's own columns of text, and those of a few numbers that differ at equal level."""
    keys, found = list(map(column_key, table.columns)), dict[str, object]()
    for position, cells in table.cells.items():
        name = table.columns[int(str(position))]
        key = column_key(name)
        if not key or key in used or keys.count(key) > 1:
            continue
        if cells.head(_SAMPLE_ROWS).nunique() > _FEW_WORDS:
            continue
        text = table.text(name)
        values = list(filter(None, text.categories))
        if len(values) < 2:
            continue
        if share_of_numbers(values) == 1:
            pairs = pd.DataFrame({"level": table.text(level), "own": text}).drop_duplicates()
            if len(values) > _FEW_NUMBERS or pairs["level"].is_unique:
                continue
        found[UNUSED + name] = text
    return found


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
