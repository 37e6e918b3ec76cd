"""The trials that an analysis rests on, and their division into groups."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamerlab.analysis.exclusions import Criteria, Exclusion, exclude
from metamerlab.analysis.joining import join_rows, read_files
from metamerlab.analysis.likelihood import Counts
from metamerlab.analysis.logs import Log
from metamerlab.analysis.sources import CHOICES, table_rows
from metamerlab.errors import InputError
from metamerlab.formats.tables import column_key
from metamerlab.psychometric import CHANCE, DEFAULT_LINK, Link, Task

NEVER_POOLED = ("model", "task", "comparison", "level_name", "simulated", "pilot")
MAX_GROUPS = 5000
MAX_LEVELS = 200
"""More distinct levels than this, as a staircase gives, are merged with their neighbors."""

Labels = dict[str, str | int | float | bool]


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
    selected: Mapping[str, object] = field(default_factory=dict)
    """The values that rows had to have."""

    def column(self, name: str) -> str:
        """The rows' own spelling of a column's name."""
        return _column(self.rows, name, self.source)


Data = Trials | pd.DataFrame | Path | str | Sequence[Path | str]


def read_trials(
    data: Data,
    *,
    task: str | None = None,
    where: Mapping[str, object] | None = None,
    criteria: Criteria | None = None,
    level: str | None = None,
    columns: Sequence[str] | None = None,
) -> Trials:
    """Read session logs, folders of logs, tables or a DataFrame.

    Parameters
    ----------
    data
        A table has the `level` column and either ``correct`` or ``n_correct`` and ``n_trials``.
        `Trials` are returned as they are.
    task
        For tables that do not state it. ABX is assumed otherwise.
    where
        Use only rows with these values. A list allows several.
    criteria
        Stricter limits on gaze and timing than the rig enforced.
    level
        The column to fit against. By default ``scaling``, or for other stimuli ``level``.
    columns
        The only unknown columns of a table that will be needed, which saves memory.
    """
    if isinstance(data, Trials):
        if task or where or criteria:
            raise InputError("These trials are read already. Give the options to read_trials.")
        return data
    wanted = None if columns is None else [*columns, *(where or {})]
    if isinstance(data, pd.DataFrame):
        paths, logs, source = [], list[Log](), "DataFrame"
        rows = join_rows([table_rows(data, level, wanted)], source)
    else:
        paths = [Path(data)] if isinstance(data, Path | str) else list(map(Path, data))
        source = ", ".join(map(str, paths[:3])) + ", …" * (len(paths) > 3)
        logs, rows = read_files(paths, level, wanted, source)
    level = level or ("level" if "level_name" in rows and "level" in rows else "scaling")
    rows = rows.rename(columns={_column(rows, level, source): level})
    if not pd.api.types.is_numeric_dtype(rows[level]):
        raise InputError(
            f"{source}: '{level}' holds no numbers. Choose another column as the level."
        )
    for name, value in (where or {}).items():
        rows = _select(rows, _column(rows, name, source), value, source)
    assumed = task is None and bool(rows["task"].eq("").any())
    rows = rows.assign(task=_tasks(rows["task"], task, source))
    kept, exclusions = exclude(rows, criteria or Criteria(), source)
    if kept[level].isna().any():
        raise InputError(
            f"{source}: some trials have no {level}. Fit them apart, or choose another level."
        )
    if kept.empty:
        removed = "".join(f" {e.rule}: {e.removed} removed." for e in exclusions)
        raise InputError(f"{source}: no completed trials are left to fit.{removed}")
    if logs and where:
        sessions = set(rows["session_id"].unique())
        logs = [log for log in logs if log.header.session_id in sessions]
    found = source, tuple(paths), rows, kept, exclusions, tuple(logs)
    return Trials(*found, assumed, level, dict(where or {}))


def _column(rows: pd.DataFrame, name: str, source: str) -> str:
    for column in rows.columns:
        if column_key(column) == column_key(name):
            return column
    have = ", ".join(c for c in rows.columns if not c.startswith(("protocol_", "n_", CHOICES)))
    raise InputError(f"{source}: there is no column '{name}'. Use one of: {have}.")


def _select(rows: pd.DataFrame, column: str, value: object, source: str) -> pd.DataFrame:
    def spellings(cell: object) -> set[str]:
        if isinstance(cell, bool | np.bool_):
            return {str(cell), str(cell).lower(), str(int(cell))}
        return {str(cell), f"{cell:g}"} if isinstance(cell, float) else {str(cell)}

    present, chosen = rows[column].unique().tolist(), []
    for one in value if isinstance(value, list | tuple | set) else [value]:
        if not (matches := [cell for cell in present if spellings(cell) & spellings(one)]):
            have = ", ".join(map(str, present[:20]))
            raise InputError(f"{source}: no row has {column} = {one}. It has: {have}.")
        chosen += matches
    return rows[rows[column].isin(chosen)]


def _tasks(stated: "pd.Series[Any]", given: str | None, source: str) -> "pd.Series[Any]":
    """The task of each row. A name of the table's own stands for the task that was given."""
    known = {column_key(task): task for task in get_args(Task)}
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


@dataclass(frozen=True)
class Group:
    """The trials behind one psychometric function."""

    labels: Labels
    rows: pd.DataFrame

    @property
    def n_trials(self) -> int:
        """How many responses there are."""
        return int(self.rows["n_trials"].sum())

    @property
    def chance(self) -> float:
        """The proportion correct of a guesser."""
        return CHANCE[DEFAULT_LINK[cast(Task, self.labels["task"])]]

    def link(self, given: str | None) -> Link:
        """The link that was given, or else the protocol's, or else the task's own."""
        default = DEFAULT_LINK[cast(Task, self.labels["task"])]
        link = given or self._protocol_setting("link") or default
        if link not in get_args(Link):
            raise InputError(f"There is no link '{link}'. Use one of: {', '.join(get_args(Link))}.")
        if (link == "oddity") != (default == "oddity"):
            raise InputError(
                f"The {link} link and the {self.labels['task']} task have different chance "
                "levels. Check --task and --link."
            )
        return cast(Link, link)

    def lapse(self, given: float | None) -> float | None:
        """The fixed lapse rate that was given, or else the protocol's. None to estimate it."""
        lapse = self._protocol_setting("lapse") if given is None else given
        if lapse is not None and not 0 <= lapse < 1:
            raise InputError(f"A lapse rate is at least 0 and below 1, not {lapse}.")
        return lapse

    def counts(self, level: str = "scaling") -> Counts:
        """Responses summed at each level, as one data set."""
        if level not in self.rows:
            raise InputError("These trials have levels, not scalings. Fit them with `fit_curves`.")
        levels, index = np.unique(self.rows[level].to_numpy(float), return_inverse=True)
        k, n = (np.bincount(index, self.rows[name]) for name in ("n_correct", "n_trials"))
        if len(levels) > MAX_LEVELS:
            bins = np.arange(len(levels)) * MAX_LEVELS // len(levels)
            levels, k, n = (np.bincount(bins, values) for values in (levels * n, k, n))
            levels = levels / n
        return Counts(*(np.asarray(values, dtype=float)[None] for values in (levels, k, n)))

    def varying(self, *columns: str) -> dict[str, int]:
        """How many values each of these columns has here, where it has several."""
        sizes = {name: self.rows[name].nunique() for name in columns if name in self.rows}
        return {name: size for name, size in sizes.items() if size > 1}

    def pooling_notes(self, *modeled: str) -> list[str]:
        """What one curve through these trials runs together, besides the `modeled` columns."""
        pooled = self.varying("observer", "condition", "protocol")
        # A protocol may have been edited between observers, and its conditions kept their names.
        for name, count in self.varying("stimulus_ms", "cue").items():
            within = self.split(["condition"]) if "condition" in pooled else [self]
            if any(part.varying(name) for part in within):
                pooled[name] = count
        if not (names := [name for name in pooled if name not in modeled]):
            return []
        what = " and ".join(f"{pooled[n]} {n.replace('stimulus_ms', 'duration')}s" for n in names)
        return [f"Pools {what}. Fit them apart with --by {' --by '.join(names)}."]

    def split(self, columns: Sequence[str]) -> Iterator["Group"]:
        """One group for each combination of these columns' values."""
        parts = self.rows.groupby(list(columns), observed=True, dropna=False)
        if parts.ngroups > MAX_GROUPS:
            raise InputError(
                f"Dividing by {', '.join(columns)} gives {parts.ngroups:,} groups, over the limit "
                f"of {MAX_GROUPS:,}. Divide by fewer columns."
            )
        for values, rows in parts:
            found = dict(zip(columns, map(_plain, values), strict=True))
            yield Group(self.labels | found, rows)

    def _protocol_setting(self, name: str) -> Any:
        if f"protocol_{name}" not in self.rows:
            return None
        values = self.rows[f"protocol_{name}"].unique()
        if len(values) > 1:
            raise InputError(f"The protocols of these logs differ in their {name}. Give --{name}.")
        return None if pd.isna(values[0]) else _plain(values[0])


def _plain(value: Any) -> Any:
    return "" if pd.isna(value) else value.item() if isinstance(value, np.generic) else value


def ranks(rows: pd.DataFrame, columns: Sequence[str]) -> NDArray[np.intp]:
    """Number the combinations of values from 0, in order. `groupby` is far slower to set up."""
    found = np.zeros(len(rows), np.intp)
    for name in columns:
        column = rows[name].array
        codes = (
            column.codes
            if isinstance(column, pd.Categorical)
            else pd.factorize(rows[name].to_numpy(), sort=True)[0]
        )
        found = pd.factorize(found * (int(codes.max()) + 2) + codes + 1, sort=True)[0]
    return found


def groups(trials: Trials, by: Sequence[str] | str = ()) -> list[Group]:
    """Divide trials by the columns in `by`, and by everything that must not be pooled."""
    rows = trials.rows
    columns = [name for name in NEVER_POOLED if name in rows]
    # Two protocols may give one name to models with other windows or scales.
    if {"model", "recipe"} <= set(rows) and (
        rows.groupby("model", observed=True)["recipe"].nunique().max() > 1
    ):
        columns.append("recipe")
    columns += map(trials.column, [by] if isinstance(by, str) else by)
    return list(Group({}, rows).split(list(dict.fromkeys(columns))))


def title(labels: Labels, among: Sequence[Labels] = ()) -> str:
    """A group's name in words. Given its fellows, only what sets it apart from them."""
    shown = {k: v for k, v in labels.items() if any(other.get(k) != v for other in among)}
    words = []
    for name, value in (shown or labels).items():
        if isinstance(value, bool):
            words += [name] if value else [f"not {name}"] * bool(shown)
        elif value != "":
            bare = name in (*NEVER_POOLED, "condition") and isinstance(value, str)
            text = f"{value:g}" if isinstance(value, float) else str(value)
            words.append(text.replace("_vs_", " vs ") if bare else f"{name} {text}")
    return ", ".join(words) or "unlabeled"


def titles(labels: Iterable[Labels]) -> list[str]:
    """The `title` of each group among the others."""
    everyone = list(labels)
    return [title(one, everyone) for one in everyone]
