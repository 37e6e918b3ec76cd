"""What the analyses share."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from metamerlab.analysis.likelihood import Array
from metamerlab.formats.tables import Table

Source = Path | str | pd.DataFrame
Bounds = tuple[float, float] | None
BOOTSTRAPS = 2000


def bootstrap_means(values: Array, rng: np.random.Generator) -> Array:
    """The means of resamples of the rows of `values`."""
    shares = np.full(len(values), 1 / len(values))
    draws = [rng.multinomial(len(values), shares, 100) @ values for _ in range(BOOTSTRAPS // 100)]
    return np.asarray(np.concatenate(draws) / len(values))


def interval(means: Array, count: int) -> Bounds:
    """A 95% interval from bootstrapped means of `count` things, or None for fewer than three.

    Plain percentiles are too narrow for few things, so they are expanded (Hesterberg 2015).
    """
    if count < 3:
        return None
    tail = ndtr(math.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
    low, high = np.quantile(means, [tail, 1 - tail])
    return float(low), float(high)


def names(table: Table, *aliases: str, default: str | None = None) -> "pd.Categorical[str]":
    """A column of labels. With a `default`, the table need not have it."""
    if default is not None and not table.find(*aliases):
        return pd.Categorical.from_codes(np.zeros(len(table), int), pd.Index([default]))
    column = table.require(*aliases)
    labels = table.text(column)
    table.refuse(column, np.asarray(labels == ""), "is no name. Fill it in, or delete the row")
    spellings: dict[str, str] = {}
    for label in labels.categories:
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            cause = f"differs from {first!r} only in letter case. Spell them alike"
            table.refuse(column, np.asarray(labels == label), cause)
    return labels


def simulated(table: Table) -> bool:
    """Whether any row is marked as simulated."""
    return bool(table.find("simulated")) and bool(table.booleans("simulated").any())
