"""Which question's answers are fitted, and which trials had a signal."""

from typing import Any

import numpy as np
import pandas as pd

from metamerlab.analysis.trials.columns import free_name
from metamerlab.errors import InputError
from metamerlab.formats.tables import column_key
from metamerlab.tasks import TASKS

SIGNAL = "has_a_signal"
"""The column that is 1 where "yes" or "different" is right, and 0 where "no" or "same" is."""
_SIGNALS = {
    **dict.fromkeys(("0", "0.0", "no", "same", "absent", "false"), 0.0),
    **dict.fromkeys(("1", "1.0", "yes", "different", "present", "true"), 1.0),
}


def further_questions(columns: Any) -> list[str]:
    """The names of the questions besides the task's own, among these columns."""
    stems = [name.removesuffix("_kind") for name in columns if name.endswith("_kind")]
    return [stem for stem in stems if f"{stem}_response" in columns]


def as_question(rows: pd.DataFrame, name: str, source: str) -> pd.DataFrame:
    """The trials that put a further question, with its answers in place of the task's own."""
    known = {column_key(stem): stem for stem in further_questions(rows.columns)}
    stem = known.get(column_key(free_name(name)))
    if stem is None:
        have = f"There are: {', '.join(known.values())}." if known else "These trials have none."
        raise InputError(
            f"{source}: no further question is called '{name}'. {have} For the task's own, leave "
            "out --question."
        )
    if f"{stem}_chance" not in rows:
        raise InputError(
            f"{source}: '{name}' has no right answer, so no curve is fitted to it. Leave out "
            "--question: every fit lists its answers at each level."
        )
    rows = rows[rows[f"{stem}_chance"].notna()]
    kinds = rows[f"{stem}_kind"].astype(str)
    return rows.assign(
        task=kinds.replace("choice", "identify").astype("category"),
        n_correct=rows[f"{stem}_correct"],
        answer=rows[f"{stem}_answer"],
        response=rows[f"{stem}_response"],
        response_time_ms=rows.get(f"{stem}_time_ms", np.nan),
        chance=rows[f"{stem}_chance"],
    ).drop(columns="protocol_link", errors="ignore")


def with_signals(rows: pd.DataFrame, source: str) -> pd.DataFrame:
    """Add `SIGNAL` for tasks that have a criterion, and score those of ratings."""
    tasks = [task for task in rows["task"].unique() if TASKS[task].kind != "choice"]
    if not tasks or "answer" not in rows:
        return rows
    answers = rows.loc[rows["task"].isin(tasks), "answer"]
    meanings = {word: _SIGNALS.get(str(word).lower()) for word in answers.dropna().unique()}
    if unknown := [word for word, meaning in meanings.items() if meaning is None and word != ""]:
        raise InputError(
            f"{source}: the answer '{unknown[0]}' does not say whether there was a signal. Write 0 "
            "and 1, no and yes, or same and different."
        )
    rows = rows.assign(**{SIGNAL: answers.map(meanings).astype(float)})
    if "rating" not in tasks or "rating" not in rows:
        return rows
    rated = rows[rows["task"].eq("rating") & rows["rating"].notna()]
    signal, ratings = rated[SIGNAL] == 1, rated["rating"]
    if ratings[signal].mean() < ratings[~signal].mean():  # A scale may run either way.
        ratings = -ratings
    yes = ratings > ratings.groupby(rated["observer"], observed=True).transform(_even_cut)
    rows.loc[rated.index, "n_correct"] = (yes == signal).astype(float)
    return rows


def _even_cut(ratings: "pd.Series[float]") -> float:
    """The rating above which lie most nearly half. Any cut gives the same d′."""
    values, counts = np.unique(ratings, return_counts=True)
    return float(values[np.abs(counts.cumsum() / counts.sum() - 0.5).argmin()])
