"""Dividing trials into groups, so that nothing unlike is pooled unless that is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtr

from metamerlab.analysis.likelihood import Counts
from metamerlab.analysis.trials import NEVER_POOLED, Labels, Trials, title
from metamerlab.analysis.trials.logs import LOG_NOTE
from metamerlab.analysis.trials.questions import SIGNAL
from metamerlab.analysis.trials.sources import UNUSED
from metamerlab.errors import InputError
from metamerlab.formats.tables import column_key
from metamerlab.psychometric import CHANCE, ForcedChoice, Link, LinkFunction, chance_of, link_name
from metamerlab.tasks import TASKS

Columns = Sequence[str] | str | None
APART = ("observer", "condition", "protocol", "procedure", "scaling")
"""Fitted apart unless they are pooled, compared, or the level."""
MADE_APART = ("recipe", "synthesis", "chance")
"""Never pooled, like `NEVER_POOLED`, but named only where they differ."""
DETECTION = ("yes-no", "same-different")
MAX_GROUPS = 5000
MAX_LEVELS = 200
"""More distinct levels than this, as a staircase gives, are merged with their neighbors."""
BELOW_CHANCE_P = 1e-5
"""Small, because every level of every group is tried."""


@dataclass(frozen=True)
class Group:
    """The trials behind one psychometric function."""

    labels: Labels
    rows: pd.DataFrame
    level: str = "scaling"
    """The column that the function is of."""

    @property
    def n_trials(self) -> int:
        """How many responses there are."""
        return int(self.rows["n_trials"].sum())

    @property
    def chance(self) -> float:
        """The proportion correct of a guesser."""
        if "chance" in self.rows and pd.api.types.is_float_dtype(self.rows["chance"]):
            stated = self.rows["chance"].iloc[0]
            if not np.isnan(stated):
                return float(stated)
        form = TASKS[str(self.labels["task"])]
        if form.about == "image":
            raise InputError(
                "The table does not say among how many images the observer chose. With --level, "
                "give --chance, such as 0.0385 for 26."
            )
        return CHANCE[form.link]

    def link(self, given: str | LinkFunction | None) -> Link | LinkFunction:
        """The link that was given, or else the protocol's, or else the task's own."""
        link = given or self._protocol_setting("link")
        if not link:
            form = TASKS[str(self.labels["task"])]
            return ForcedChoice(round(1 / self.chance)) if form.about == "image" else form.link
        if callable(link):
            _check_function(link)
        elif link not in get_args(Link):
            raise InputError(f"There is no link '{link}'. Use one of: {', '.join(get_args(Link))}.")
        found = cast(Link | LinkFunction, link)
        if "task" in self.labels and abs(chance_of(found) - self.chance) > 1e-3:
            raise InputError(
                f"The {link_name(found)} link and the {self.labels['task']} task have different "
                "chance levels. Check --task, --link and the protocol's [analysis]."
            )
        return found

    def detection(self, link: Link | LinkFunction) -> str | None:
        """The link's name if it has a criterion, and the trials say which of them had a signal."""
        if link not in DETECTION or SIGNAL not in self.rows or self.rows[SIGNAL].isna().all():
            return None
        return str(link)

    def lapse(self, given: float | None) -> float | None:
        """The fixed lapse rate that was given, or else the protocol's. None to estimate it."""
        lapse = self._protocol_setting("lapse") if given is None else given
        if lapse is not None and not 0 <= lapse < 1:
            raise InputError(f"A lapse rate is at least 0 and below 1, not {lapse}.")
        return lapse

    def responses(self, detection: str | None) -> pd.DataFrame:
        """The rows. With a criterion, a success is a "yes", and only a signal has a level."""
        rows = self.rows
        if not detection:
            return rows
        signal = rows[SIGNAL] == 1
        if rows[SIGNAL].isna().any() or signal.all() or not signal.any():
            raise InputError(
                f"{title(self.labels)}: a criterion needs trials with a signal and trials without, "
                "and an `answer` for each. Keep both kinds in every group."
            )
        yes = rows["n_correct"].where(signal, rows["n_trials"] - rows["n_correct"])
        return rows.assign(n_correct=yes, **{self.level: rows[self.level].astype(float)[signal]})

    def counts(self, detection: str | None = None) -> Counts:
        """Responses summed at each level, as one data set. See `CurveModel.detection`."""
        rows = self.responses(detection)
        levels, index = np.unique(rows[self.level].to_numpy(float), return_inverse=True)
        k, n = (np.bincount(index, rows[name]) for name in ("n_correct", "n_trials"))
        if len(levels) > MAX_LEVELS:
            bins = np.arange(len(levels)) * MAX_LEVELS // len(levels)
            bins[np.isnan(levels)] = MAX_LEVELS
            bins = np.unique(bins, return_inverse=True)[1]
            levels, k, n = (np.bincount(bins, values) for values in (levels * n, k, n))
            levels = levels / n
        first = 1 if detection else 0  # NaN was sorted last.
        return Counts(*(np.roll(values, first).astype(float)[None] for values in (levels, k, n)))

    def refuse_below_half(self, cure: str) -> None:
        """Refuse to assume two alternatives where the lowest levels are reliably below half."""
        counts = self.counts()
        right, total = (
            np.cumsum(x).round().astype(int) for x in (counts.n_correct, counts.n_trials)
        )
        p = bdtr(right, total, 0.5)
        if p.min() < BELOW_CHANCE_P:
            worst = p.argmin()
            raise InputError(
                f"No task is stated, and only {right[worst]:,} of {total[worst]:,} answers are "
                f"right up to {self.level} {counts.levels[0, worst]:g}: too few for two "
                f"alternatives. {cure}"
            )

    def varying(self, *columns: str) -> dict[str, int]:
        """How many values each of these columns has here, where it has several."""
        sizes = {name: self.rows[name].nunique() for name in columns if name in self.rows}
        return {name: size for name, size in sizes.items() if size > 1}

    def notes(self, *modeled: str) -> list[str]:
        """What these trials lack, and what they run together besides the `modeled` columns."""
        rows = self.rows
        notes: list[str] = []
        if LOG_NOTE in rows:
            notes += filter(None, rows[LOG_NOTE].unique())
        pooled = self.varying(*(name for name in APART if name not in (self.level, *modeled)))
        if pooled:
            notes.append(f"Pools {' and '.join(f'{n} {name}s' for name, n in pooled.items())}.")
        if places := self.varying("place"):
            notes.append(f"Pools {places['place']} places. Give --by place to fit them apart.")
        if self.labels.get("task") == "rating":
            notes.append("Ratings were divided into no and yes at each observer's median.")
        if self.labels.get("task") in DETECTION and not self.detection("yes-no"):
            notes.append(
                "No column `answer` says which trials had a signal, so the observer is taken to "
                "be unbiased."
            )
        for column in self.varying(*(name for name in rows.columns if name.startswith(UNUSED))):
            name, values = column.removeprefix(UNUSED), sorted(rows[column].unique())
            shown = ", ".join(repr(value[:30]) for value in values[:3])
            option = name if name.isidentifier() else f'"{name}"'
            notes.append(
                f"Pools {len(values)} values of the unused column '{name}' ({shown}"
                f"{', …' if len(values) > 3 else ''}). Give --by {option} to fit them apart, or "
                f"--pool {option} if they belong together."
            )
        return notes

    def split(self, columns: Sequence[str]) -> Iterator["Group"]:
        """One group for each combination of these columns' values."""
        if not columns:
            yield self
            return
        parts = self.rows.groupby(list(columns), observed=True, dropna=False)
        if parts.ngroups > MAX_GROUPS:
            raise InputError(
                f"Dividing by {', '.join(columns)} gives {parts.ngroups:,} groups, over the limit "
                f"of {MAX_GROUPS:,}. Divide by fewer columns."
            )
        for values, rows in parts:
            found = dict(zip(columns, map(_plain, values), strict=True))
            yield Group(self.labels | found, rows, self.level)

    def _protocol_setting(self, name: str) -> Any:
        if f"protocol_{name}" not in self.rows:
            return None
        values = self.rows[f"protocol_{name}"].unique()
        if len(values) > 1:
            raise InputError(
                f"The protocols of these logs differ in their {name}. Give --{name}, or keep the "
                "logs beside one protocol, whose [analysis] then decides."
            )
        return None if pd.isna(values[0]) else _plain(values[0])


def _check_function(link: LinkFunction) -> None:
    d_prime = np.linspace(0, 20, 100).reshape(10, 10)
    cure = "It must turn an array of d′ into as many proportions, which never fall as d′ rises."
    try:
        p = np.asarray(link(d_prime), dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The link function failed: {error}. {cure}") from error
    valid = p.shape == d_prime.shape and ((p >= 0) & (p <= 1 + 1e-9)).all()
    if not valid or np.diff(p.ravel()).min() < -1e-9 or np.ptp(p) == 0:
        raise InputError(f"The link function cannot be used. {cure}")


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


def as_list(*given: Columns) -> list[str]:
    """The names in these arguments, each of which is no name, one or several."""
    names: list[str] = []
    for columns in filter(None, given):
        names += [columns] if isinstance(columns, str) else columns
    return names


def groups(
    trials: Trials,
    by: Columns = (),
    pool: Columns = (),
    along: str | None = None,
    *,
    each_observer: bool = True,
) -> list[Group]:
    """Divide trials by `by`, by `NEVER_POOLED`, and by those of `APART` that are not in `pool`.

    `along` is a column whose values are to be compared, so each group keeps them all. Without
    `each_observer`, a group is what a summary or the hierarchical model covers.
    """
    by = [trials.column(name) for name in as_list(by)]
    pool = [trials.column(name) for name in as_list(pool)]
    if not each_observer and "observer" in trials.rows and "observer" not in pool:
        by = [name for name in by if name != "observer"]
        pool.append("observer")
    for name in pool:
        if name in (*NEVER_POOLED, *MADE_APART):
            raise InputError(f"--pool {name}: one curve cannot describe several. Leave it out.")
        if name in by:
            raise InputError(f"'{name}' is given to both --by and --pool. Leave out one.")
    accepted = [column_key(UNUSED + name) for name in as_list(pool, along)]
    unused = [name for name in trials.rows.columns if name.startswith(UNUSED)]
    rows = trials.rows.drop(columns=[name for name in unused if column_key(name) in accepted])
    if "place" in pool:
        rows = rows.drop(columns="place")  # So that no note advises against what was asked for.
    columns = [name for name in NEVER_POOLED if name in rows]
    # Two protocols may give one name to models with other windows or scales.
    columns += [name for name in MADE_APART if name in rows and _varies(rows, name, columns)]
    columns = [name for name in columns if name != along]
    candidates = ["condition", "protocol", "procedure", "scaling"]
    if {along, trials.level} & {*trials.facets} and "condition" not in pool:
        candidates[:1] = trials.facets
    for name in candidates:
        if name not in rows or name in (*pool, along, trials.level):
            continue
        # Two protocols that are compared may well differ in their procedure or their conditions.
        if along and not _varies(rows, along, [*columns, name]):
            continue
        if name == "condition" or _varies(rows, name, columns):
            columns.append(name)
    if "observer" in rows and "observer" not in (*pool, along):
        columns.append("observer")
    always = [name for name in columns if name in NEVER_POOLED]
    columns = [*always, *(name for name in by if name != along), *columns]
    shared: Labels = {"question": trials.question} if trials.question else {}
    return list(Group(shared, rows, trials.level).split(list(dict.fromkeys(columns))))


def _varies(rows: pd.DataFrame, name: str, within: Sequence[str]) -> bool:
    """Whether a column has several values in some combination of the columns `within`."""
    if rows[name].nunique(dropna=False) < 2:
        return False
    return bool(ranks(rows, [*within, name]).max() > ranks(rows, within).max())
