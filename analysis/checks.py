"""Checks of each observer for response bias, and for learning across blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from metamerlab.analysis.trials import NEVER_POOLED, Labels, Trials
from metamerlab.analysis.trials.grouping import APART, MADE_APART, Group, ranks
from metamerlab.tasks import TASKS

_Columns = dict[str, NDArray[Any]]
ALPHA = 0.01
"""Stricter than usual, since every observer is tested twice."""


@dataclass(frozen=True)
class ObserverCheck:
    """What could distort one observer's curve. A test is None where the data lack its columns."""

    labels: Labels
    response_shares: tuple[float, ...]
    """How often each alternative was chosen."""
    bias_p: float | None
    """Of the test that accuracy is the same whichever alternative is right."""
    learning: float | None
    """The change in proportion correct from the first block to the last, at equal stimuli."""
    learning_p: float | None
    notes: tuple[str, ...]
    catch_trials: int | None = field(default=None, metadata={"optional": True})
    catch_correct: int | None = field(default=None, metadata={"optional": True})


def check_observers(trials: Trials, by: Sequence[str] = ()) -> tuple[ObserverCheck, ...]:
    """Test each observer, wherever the data have ``answer`` or ``block`` or ``session``.

    `by` names further columns that tell stimuli apart, so that a change in them is no learning.
    """
    stimulus = [*NEVER_POOLED, *APART, *MADE_APART, "image", "level", trials.level]
    strata = {*stimulus, *map(trials.column, by)}.intersection(trials.rows) - {"session", "block"}
    columns = [name for name in ("observer", "task", "simulated", "pilot") if name in trials.rows]
    rows, checks = trials.rows, []
    order = [name for name in ("session", "block") if name in rows and _ordered(rows[name])]
    # Plain numbers, made once: pandas takes longer to set up than one observer's tests take.
    coded = {n: pd.factorize(rows[n], sort=True)[0] for n in ("answer", "response") if n in rows}
    coded |= {"stratum": ranks(rows, sorted(strata)), "step": ranks(rows, order)}
    coded |= {name: rows[name].to_numpy() for name in ("n_correct", "n_trials")}
    catches = _catches(trials.attempts, columns)
    for group in Group({}, rows[columns].reset_index(drop=True)).split(columns):
        own = {name: values[group.rows.index.to_numpy()] for name, values in coded.items()}
        form = TASKS[str(group.labels["task"])]
        # A criterion is fitted, and some images are simply easier to name than others.
        bias_p = _bias(own) if form.kind == "choice" and form.about == "order" else None
        learning, learning_p = _learning(own)
        caught = catches.get(tuple(group.labels.values()), (None, None))
        if bias_p is None and learning is None and not caught[0]:
            continue
        notes = []
        if bias_p is not None and bias_p < ALPHA:
            notes.append("Responses are biased toward one alternative, which lowers the gain.")
        if learning is not None and learning_p is not None and learning_p < ALPHA:
            own_rows = rows.iloc[group.rows.index]
            coarsest = next(name for name in order if own_rows[name].nunique(dropna=False) > 1)
            notes.append(
                f"Accuracy {'rose' if learning > 0 else 'fell'} by {abs(learning):.0%} across "
                f"blocks. Fit early and late ones apart with --by {coarsest}."
            )
        shares: tuple[float, ...] = ()
        if "response" in own:
            chosen = _sums(own, "response", "n_trials")
            shares = tuple((chosen / chosen.sum()).tolist())
        found = shares, bias_p, learning, learning_p, tuple(notes)
        checks.append(ObserverCheck(group.labels, *found, *caught))
    return tuple(checks)


def _catches(attempts: pd.DataFrame, columns: Sequence[str]) -> dict[object, tuple[int, int]]:
    """The catch trials that were answered, and those answered rightly, by these columns' values."""
    if "catch" not in attempts or attempts["catch"].dtype != bool:
        return {}
    answered = attempts["catch"] & attempts["n_correct"].notna()
    if "outcome" in attempts:
        answered &= attempts["outcome"] == "completed"
    return {
        tuple(group.labels.values()): (group.n_trials, int(group.rows["n_correct"].sum()))
        for group in Group({}, attempts[answered]).split(columns)
    }


def _sums(rows: _Columns, by: str, name: str) -> NDArray[np.float64]:
    """The sum of one column at each value of another, where that has a value."""
    codes = rows[by] + 1
    return np.bincount(codes, rows[name])[1:][np.bincount(codes)[1:] > 0].astype(float)


def _bias(rows: _Columns) -> float | None:
    if "answer" not in rows:
        return None
    k, n = (_sums(rows, "answer", name) for name in ("n_correct", "n_trials"))
    if len(n) < 2:
        return None
    p = k.sum() / n.sum()
    return float(chdtrc(len(n) - 1, ((k - n * p) ** 2 / n).sum() / max(p * (1 - p), 1e-12)))


def _learning(rows: _Columns) -> tuple[float | None, float | None]:
    """Mantel's test of trend within strata, which an adaptive or blocked order cannot mimic."""
    step, stratum = (np.unique(rows[n], return_inverse=True)[1] for n in ("step", "stratum"))
    k, n = rows["n_correct"], rows["n_trials"]
    total = np.bincount(stratum, n)
    time = step / max(step.max(), 1)
    time = time - (np.bincount(stratum, n * time) / total)[stratum]
    p, spread = np.bincount(stratum, k) / total, np.bincount(stratum, n * time**2)
    variance = (p * (1 - p) * spread * total / np.maximum(total - 1, 1)).sum()
    if variance < 1e-9:
        return None, None
    score = float(k @ time)
    return score / float(spread.sum()), float(chdtrc(1, score**2 / variance))


def _ordered(column: "pd.Series[int]") -> bool:
    """Names sort by their spelling, which says nothing about time."""
    return all(not isinstance(value, str) for value in column.unique().tolist())
