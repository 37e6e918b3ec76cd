"""The trials that an analysis rests on, and the names of their groups."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metamerlab.analysis.exclusions import Criteria, Exclusion, exclude
from metamerlab.analysis.trials.joining import join_rows, read_files, tell_apart
from metamerlab.analysis.trials.logs import LOG_NOTE, Log
from metamerlab.analysis.trials.questions import SIGNAL, as_question, with_signals
from metamerlab.analysis.trials.sources import CHOICES, IMAGE_HASH, MEASURES, UNUSED, table_rows
from metamerlab.analysis.trials.where import Clause, Where, clauses
from metamerlab.errors import InputError
from metamerlab.formats.tables import column_key
from metamerlab.tasks import TASKS

NEVER_POOLED = ("model", "task", "comparison", "level_name", "simulated", "pilot")
_INTERNAL = (CHOICES, IMAGE_HASH, LOG_NOTE, SIGNAL, UNUSED)
_HIDDEN = ("protocol_", "n_", *_INTERNAL)

Labels = dict[str, str | int | float | bool]
Roles = Mapping[str, str] | Sequence[str] | str


@dataclass(frozen=True)
class Trials:
    """What `read_trials` found."""

    source: str
    """How messages name the data."""
    files: tuple[Path, ...]
    """The files and folders that were given."""
    attempts: pd.DataFrame
    """Every selected row."""
    rows: pd.DataFrame
    """The rows that remain after the exclusions."""
    exclusions: tuple[Exclusion, ...]
    logs: tuple[Log, ...]
    task_assumed: bool
    """Whether ABX was assumed, for want of any stated task."""
    level: str = "scaling"
    """The column that was read as the level."""
    selected: tuple[Clause, ...] = ()
    """What rows had to meet."""
    mixed: bool = False
    """Whether some trials have a ``scaling`` and the others a ``level``."""
    question: str | None = None
    """The further question whose answers these are, in place of the task's own."""

    @property
    def from_logs(self) -> bool:
        """Whether every row is from a log, which holds all that was shown."""
        sessions = {log.header.session_id for log in self.logs}
        return bool(sessions) and set(self.attempts["session_id"].unique()) <= sessions

    @property
    def facets(self) -> list[str]:
        """The columns that a condition is made of: a duration, a cue and any factors."""
        listed = self.rows["factors"].unique() if "factors" in self.rows else []
        factors = [name for names in listed for name in str(names).split() if name in self.rows]
        return ["stimulus_ms", "cue", *dict.fromkeys(factors)]

    def with_link(self, link: object) -> "Trials":
        """A link function needs no task, so none is assumed for it."""
        if not (callable(link) and self.task_assumed):
            return self
        return replace(self, rows=self.rows.drop(columns="task"), task_assumed=False)

    @property
    def selection(self) -> str:
        """What ``--where`` chose, in a line."""
        count = int(self.attempts["n_trials"].sum())
        return f"Selected {count:,} attempts where {', and '.join(map(str, self.selected))}."

    def of_level(self, level: str) -> "Trials":
        """Of `mixed` trials, those that have a ``scaling``, or those that have a ``level``."""
        if not self.mixed:
            return self
        unused = ["level", "level_name"] if level == "scaling" else ["scaling"]
        rows, attempts = (
            frame[frame[level].notna()].drop(columns=unused) for frame in (self.rows, self.attempts)
        )
        logs = tuple(log for log in self.logs if bool(log.header.level) == (level == "level"))
        return replace(self, rows=rows, attempts=attempts, logs=logs, level=level, mixed=False)

    def column(self, name: str) -> str:
        """The rows' own spelling of a column's name."""
        return _column(self.rows, name, self.source)


Data = Trials | pd.DataFrame | Path | str | Sequence[Path | str]


def read_trials(
    data: Data,
    *,
    task: str | None = None,
    where: Where | None = None,
    criteria: Criteria | None = None,
    level: str | None = None,
    columns: Sequence[str] | None = None,
    roles: Roles | None = None,
    question: str | None = None,
) -> Trials:
    """Read session logs, folders of logs, tables or a DataFrame.

    Parameters
    ----------
    data
        A table has the `level` column and either ``correct`` or ``n_correct`` and ``n_trials``.
        `Trials` are not read again.
    task
        For tables that do not state it. ABX is assumed otherwise.
    where
        Clauses that rows must meet, such as ``["observer != S2", "session >= 2"]``. A mapping
        gives the value, or the list of values, that each column may have.
    criteria
        Stricter limits on gaze and timing than the rig enforced.
    level
        The column to fit against. By default ``scaling``, or for other stimuli ``level``.
    columns
        The only further columns that will be needed, which saves memory.
    roles
        A table's own names for columns, such as ``{"correct": "key_resp.corr"}`` or
        ``["correct=key_resp.corr"]``.
    question
        A further question of the protocol, whose answers take the place of the task's own.
    """
    if isinstance(data, Trials):
        if task or where or roles or question or criteria not in (None, Criteria()):
            raise InputError("These trials are read already. Give the options to read_trials.")
        return replace(data.of_level(level), level=data.column(level)) if level else data
    selected = clauses(where)
    roles = _roles(roles or {})
    wanted = None if columns is None else [*columns, *(clause.column for clause in selected)]
    if wanted is not None and criteria not in (None, Criteria()):
        wanted += MEASURES
    if isinstance(data, pd.DataFrame):
        paths, logs = [], list[Log]()
        source = "DataFrame"
        rows = join_rows([table_rows(data, level, wanted, roles)], source)
    else:
        paths = [Path(data)] if isinstance(data, Path | str) else list(map(Path, data))
        source = ", ".join(map(str, paths[:3])) + (", …" if len(paths) > 3 else "")
        logs, rows = read_files(paths, level, wanted, roles, source)
    rows = tell_apart(_select(rows, selected, source))
    assumed = task is None and bool(rows["task"].eq("").any())
    rows = rows.assign(task=_tasks(rows["task"], task, source))
    if question:
        rows = as_question(rows, question, source)
    rows = with_signals(rows, source)
    if level and level not in ("scaling", "level"):
        rows = rows.rename(columns={_column(rows, level, source): level})
    kept, exclusions = exclude(rows, criteria or Criteria(), source)
    if kept.empty:
        removed = "".join(f" {e.rule}: {e.removed} removed." for e in exclusions)
        raise InputError(f"{source}: no completed trials are left to fit.{removed}")
    if logs and selected:
        sessions = set(rows["session_id"].unique())
        logs = [log for log in logs if log.header.session_id in sessions]
    found = source, tuple(paths), rows, kept, exclusions, tuple(logs)
    return _with_level(Trials(*found, assumed, selected=selected, question=question), level)


def trial_table(
    data: Data,
    *,
    task: str | None = None,
    where: Where | None = None,
    column: Roles | None = None,
    level: str | None = None,
    **limits: Any,
) -> pd.DataFrame:
    """The trials that `fit` would use, as a tidy table that it can read again.

    A row is one trial, or for a table of counts one count. `column` is the `roles` of
    `read_trials`, and `limits` are the fields of `Criteria`, such as ``max_deviation_deg=1``.
    """
    criteria = Criteria(**limits)
    trials = read_trials(data, task=task, where=where, criteria=criteria, level=level, roles=column)
    rows = trials.rows.reset_index(drop=True).astype({"n_correct": int, "n_trials": int})
    score = "chosen" if rows[CHOICES].all() else "correct"
    if rows["n_trials"].eq(1).all():
        rows = rows.drop(columns=["n_trials", score], errors="ignore")
    else:
        score = f"n_{score}"
    if "rating" in rows:  # A rating is neither right nor wrong.
        rows["n_correct"] = rows["n_correct"].mask(rows["task"] == "rating")
    if trials.logs:  # As in an export.
        blanks: dict[str, Any] = {"scaling": np.nan, "level": np.nan, "level_name": ""}
        rows = rows.assign(**{name: blank for name, blank in blanks.items() if name not in rows})
    hidden = [name for name in rows.columns if name.startswith(_INTERNAL)]
    if trials.task_assumed:
        hidden.append("task")
    return rows.drop(columns=hidden).rename(columns={"n_correct": score})


def _roles(given: Roles) -> Mapping[str, str]:
    if isinstance(given, Mapping):
        return given
    named: dict[str, str] = {}
    for text in [given] if isinstance(given, str) else given:
        role, _, name = (part.strip() for part in text.partition("="))
        if not name or role in named:
            raise InputError(f"--column {text}: write it as ROLE=NAME, once for each role.")
        named[role] = name
    return named


def _select(rows: pd.DataFrame, selected: Sequence[Clause], source: str) -> pd.DataFrame:
    if not selected:
        return rows
    wanted = pd.Series(True, rows.index)
    for clause in selected:
        wanted &= clause.holds(rows[_column(rows, clause.column, source)], source)
    if not wanted.any():
        raise InputError(f"{source}: no row has {' and '.join(map(str, selected))}. Ask for less.")
    return rows[wanted]


def _with_level(trials: Trials, level: str | None) -> Trials:
    """Metamers have a scaling, and other stimuli a level. One folder may hold logs of both."""
    rows, source = trials.rows, trials.source
    paired = rows["level_name"] != "" if "level_name" in rows else pd.Series(False, rows.index)
    has_both = {"scaling", "level", "level_name"} <= set(rows)
    if has_both and level in (None, "scaling", "level") and rows["scaling"].isna().equals(paired):
        both = replace(trials, mixed=True)
        if paired.any() and not paired.all():
            return both.of_level(level) if level else both
        trials = both.of_level("level" if paired.all() else "scaling")
    level = level or ("level" if paired.any() and "level" in rows else "scaling")
    cells = trials.rows[trials.column(level)]
    if not pd.api.types.is_numeric_dtype(cells):
        raise InputError(
            f"{source}: '{level}' holds no numbers. Choose another column as the level."
        )
    if cells.isna().any():
        raise InputError(
            f"{source}: some trials have no {level}. Fit them apart, or choose another level."
        )
    return replace(trials, level=trials.column(level))


def _column(rows: pd.DataFrame, name: str, source: str) -> str:
    for column in rows.columns:
        if column_key(column) == column_key(name):
            return column
    have = ", ".join(c for c in rows.columns if not c.startswith(_HIDDEN))
    raise InputError(f"{source}: there is no column '{name}'. Use one of: {have}.")


def _tasks(stated: "pd.Series[Any]", given: str | None, source: str) -> "pd.Series[Any]":
    """The task of each row. A name of the table's own stands for the task that was given."""
    known = {column_key(task): task for task in TASKS}
    choices = ", ".join(known.values())
    if given is not None and column_key(given) not in known:
        raise InputError(f"There is no task '{given}'. Use one of: {choices}.")
    fallback = known[column_key(given or "abx")]
    names = list(stated.unique())
    tasks = {name: known.get(column_key(name), fallback) for name in names}
    foreign = [name for name in names if name and column_key(name) not in known]
    if foreign and (given is None or len(names) > 1):
        raise InputError(
            f"{source}: the task '{foreign[0]}' is none of {choices}. Rename it, or select it "
            f"with --where task={foreign[0]} and say which it is with --task."
        )
    if given and (others := set(tasks.values()) - {fallback}):
        raise InputError(
            f"{source}: these trials are of the {others.pop()} task, not {given}. Leave out "
            "--task, or select rows with --where task=NAME."
        )
    return stated.map(tasks).astype("category")


def title(labels: Labels, among: Sequence[Labels] = ()) -> str:
    """A group's name in words. Given its fellows, only what sets it apart from them."""
    shown = {k: v for k, v in labels.items() if any(other.get(k) != v for other in among)}
    words = []
    for name, value in (shown or labels).items():
        if isinstance(value, bool):
            if value or shown:
                words.append(name if value else f"not {name}")
        elif value != "":
            bare = name in (*NEVER_POOLED, "condition") and isinstance(value, str)
            text = f"{value:g}" if isinstance(value, float) else str(value)
            bare = bare or (name == "procedure" and " " in text)
            words.append(text.replace("_vs_", " vs ") if bare else f"{name} {text}")
    return ", ".join(words) or "unlabeled"


def titles(labels: Iterable[Labels]) -> list[str]:
    """The `title` of each group among the others."""
    everyone = list(labels)
    return [title(one, everyone) for one in everyone]
