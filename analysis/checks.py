"""Checks of each observer for response bias, and for learning across blocks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from metamerlab.analysis.trials import NEVER_POOLED, Group, Labels, Trials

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


def check_observers(trials: Trials) -> tuple[ObserverCheck, ...]:
    """Test each observer, wherever the data have ``answer`` or ``block`` or ``session``."""
    columns = [name for name in ("observer", "task", "simulated", "pilot") if name in trials.rows]
    checks = []
    for group in Group({}, trials.rows).split(columns):
        bias_p, (learning, learning_p) = _bias(group.rows), _learning(group.rows)
        if bias_p is None and learning is None:
            continue
        notes = []
        if bias_p is not None and bias_p < ALPHA:
            notes.append("Responses are biased toward one alternative, which lowers the gain.")
        if learning is not None and learning_p is not None and learning_p < ALPHA:
            notes.append(
                f"Accuracy {'rose' if learning > 0 else 'fell'} by {abs(learning):.0%} across "
                "blocks. Compare early and late ones with --compare block or --compare session."
            )
        shares: tuple[float, ...] = ()
        if "response" in group.rows:
            chosen = _sums(group.rows, "response", "n_trials")
            shares = tuple((chosen / chosen.sum()).tolist())
        checks.append(ObserverCheck(group.labels, shares, bias_p, learning, learning_p, (*notes,)))
    return tuple(checks)


def _ranks(rows: pd.DataFrame, columns: list[str]) -> NDArray[np.intp]:
    """Number the combinations of values from 0, in order. `groupby` is far slower to set up."""
    ranks = np.zeros(len(rows), np.intp)
    for name in columns:
        codes, values = pd.factorize(rows[name], sort=True)
        ranks = pd.factorize(ranks * (len(values) + 1) + codes + 1, sort=True)[0]
    return ranks


def _sums(rows: pd.DataFrame, by: str, name: str) -> NDArray[np.float64]:
    """The sum of one column at each value of another, where that has a value."""
    codes = pd.factorize(rows[by], sort=True)[0]
    return np.bincount(codes + 1, rows[name].to_numpy(float))[1:].astype(float)


def _bias(rows: pd.DataFrame) -> float | None:
    if "answer" not in rows:
        return None
    k, n = (_sums(rows, "answer", name) for name in ("n_correct", "n_trials"))
    if len(n) < 2:
        return None
    p = k.sum() / n.sum()
    return float(chdtrc(len(n) - 1, ((k - n * p) ** 2 / n).sum() / max(p * (1 - p), 1e-12)))


def _learning(rows: pd.DataFrame) -> tuple[float | None, float | None]:
    """Mantel's test of trend within strata, which an adaptive or blocked order cannot mimic."""
    order = [name for name in ("session", "block") if name in rows and _ordered(rows[name])]
    if not order:
        return None, None
    step = _ranks(rows, order)
    stimulus = (*NEVER_POOLED, "condition", "image", "scaling", "level")
    strata = [name for name in stimulus if name in rows]
    stratum = _ranks(rows, strata)
    k, n = rows["n_correct"].to_numpy(), rows["n_trials"].to_numpy()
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
