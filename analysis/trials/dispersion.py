"""Whether the trials that one curve pools differ more than chance allows."""

import numpy as np
from scipy.special import chdtrc

from metamerlab.analysis.trials.grouping import Group, ranks

POOLED = ("observer", "condition", "image")


def dispersion(group: Group) -> tuple[float | None, float | None]:
    """Pearson's χ² between cells at equal scaling over its degrees of freedom, and its p-value.

    A cell is one observer, condition and image. No curve enters, so misfit is not counted twice.
    """
    rows = group.rows
    scaling = ranks(rows, ["scaling"])
    cell = ranks(rows, ["scaling", *(c for c in POOLED if c in rows)])
    counts = [rows[name].to_numpy() for name in ("n_correct", "n_trials")]
    k, n = (np.bincount(cell, values) for values in counts)
    of_cell = np.empty(len(n), np.intp)
    of_cell[cell] = scaling
    correct, total = (np.bincount(scaling, values)[of_cell] for values in counts)
    mixed = (correct > 0) & (correct < total) & (total > n)
    p, total = (correct / total)[mixed], total[mixed]
    # Given its total, a cell's count is hypergeometric, which matters when cells are small.
    variance = n[mixed] * p * (1 - p) * total / (total - 1)
    statistic = float(((k[mixed] - n[mixed] * p) ** 2 / variance).sum())
    freedom = int(mixed.sum()) - len(np.unique(of_cell[mixed]))
    if freedom < 1 or n.max() < 2:
        return None, None
    return statistic / freedom, float(chdtrc(freedom, statistic))
