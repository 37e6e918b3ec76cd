"""Receptive-field scaling: published ranges, and the hinged line that measures one."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from metamerlab.analysis.likelihood import CUTOFF, Array, Interval
from metamerlab.analysis.likelihood.model import Estimate, Parameter
from metamerlab.analysis.likelihood.observer import CRITICAL_SCALING
from metamerlab.analysis.trials import Labels, title
from metamerlab.analysis.trials.grouping import Columns, Group, as_list
from metamerlab.analysis.trials.sources import as_table, labels
from metamerlab.errors import InputError

SCALINGS = {
    "midget cells": (0.01, 0.01),
    "parasol cells": (0.03, 0.03),
    "V1": (0.125, 0.265),
    "V2": (0.45, 0.45),
    "V4": (0.9, 0.9),
}
"""Receptive-field diameter over eccentricity. All but V1 are single, approximate figures."""
MARGIN = 1.15
"""The factor allowed on either side of a single figure. It is our convention."""
RANGES = {
    name: (low, high) if low < high else (low / MARGIN, high * MARGIN)
    for name, (low, high) in SCALINGS.items()
}
_PER_DEGREE = {"deg": 1, "degrees": 1, "min": 60, "arcmin": 60}


def consistent_areas(interval: Interval) -> tuple[str, ...]:
    """The cells and areas whose range overlaps an interval of the critical scaling.

    >>> consistent_areas((0.41, 0.55))
    ('V2',)
    """
    low, high = interval[0] or 0, interval[1] or np.inf
    return tuple(name for name, ends in RANGES.items() if low <= ends[1] and high >= ends[0])


def areas_of(estimates: Mapping[Parameter, Estimate]) -> tuple[str, ...]:
    """`consistent_areas`, if these estimates locate a critical scaling."""
    found = estimates.get(CRITICAL_SCALING)
    return consistent_areas(found.interval) if found and found.value else ()


@dataclass(frozen=True)
class HingedLine:
    """size = floor + scaling · max(eccentricity − hinge, 0), with noise in proportion to it."""

    labels: Labels
    n_cells: int
    scaling: float
    scaling_interval: Interval
    floor_deg: float
    hinge_deg: float
    """The smallest eccentricity measured, if the sizes never level off."""
    noise: float
    """The standard deviation of the size over its mean."""


def fit_receptive_fields(
    data: Path | str | pd.DataFrame, size: str, by: Columns = ()
) -> tuple[HingedLine, ...]:
    """Turn receptive-field diameters into a scaling, by maximum likelihood.

    The table has ``eccentricity_deg`` and the `size` column, whose name ends in its unit:
    ``_deg`` or ``_arcmin``.
    """
    by = as_list(by)
    table = as_table(data, ["eccentricity_deg", size], ["eccentricity_deg", size, *by])
    unit = "".join(c if c.isalpha() else " " for c in table.require(size).lower()).split()[-1:]
    if not unit or unit[0] not in _PER_DEGREE:
        raise InputError(f"{table.path}: '{size}' names no unit. End it in _deg or _arcmin.")
    sizes, eccentricities = table.numbers(size), table.numbers("eccentricity_deg")
    table.refuse(size, sizes <= 0, "is no size. It must be above 0")
    table.refuse("eccentricity_deg", eccentricities < 0, "is negative. Give the distance")
    rows = pd.DataFrame({name: labels(table, name) for name in by} | {0: eccentricities})
    whole = Group({}, rows.assign(**{size: sizes / _PER_DEGREE[unit[0]]}))
    lines = []
    for group in whole.split(by) if by else [whole]:
        if group.rows[0].nunique() < 4:
            raise InputError(
                f"{table.path}: {title(group.labels)}: a hinged line needs cells at four or more "
                "eccentricities. Add cells, or divide them less."
            )
        lines.append(_hinged(group.labels, group.rows[0].to_numpy(), group.rows[size].to_numpy()))
    return tuple(lines)


def _hinged(group: Labels, eccentricity: Array, size: Array) -> HingedLine:
    from scipy.optimize import brentq, minimize  # A fifth of the time that `fit` takes to start.

    reach = float(eccentricity.max())

    def unit_line(shape: Array) -> Array:
        """The line over its slope, for a hinge and a floor in shares of the reach."""
        return np.asarray(np.maximum(eccentricity - shape[0] * reach, 0) + shape[1] * reach)

    def misfit(shape: Array, slope: float | None) -> float:
        # Sizes over the unit line are normal about the slope, which leaves two numbers to search.
        line = unit_line(shape)
        ratio = size / line
        variance = np.mean((ratio - (ratio.mean() if slope is None else slope)) ** 2)
        return float(len(size) * np.log(variance + 1e-18) + 2 * np.log(line).sum())

    def search(slope: float | None) -> tuple[float, Array]:
        grid = np.array(list(product(np.geomspace(0.003, 0.9, 14), [0.002, 0.03, 0.1, 0.4, 3, 50])))
        starts = sorted(grid, key=lambda shape: misfit(shape, slope))[:2]
        bounds = [(eccentricity.min() / reach, 1), (1e-6, 1e3)]
        found = [
            minimize(
                misfit, np.maximum(x, [bounds[0][0], 0]), (slope,), "Nelder-Mead", bounds=bounds
            )
            for x in starts
        ]
        best = min(found, key=lambda result: result.fun)
        return float(best.fun), best.x

    least, shape = search(None)
    ratio = size / unit_line(shape)
    scaling = float(ratio.mean())

    def excess(slope: float) -> float:
        return min(search(slope)[0], misfit(shape, slope)) - least - CUTOFF

    low, high = (
        brentq(excess, scaling, end, rtol=1e-4) if excess(end) > 0 else None
        for end in (scaling / 30, scaling * 30)
    )
    hinge, floor = map(float, shape * reach)
    noise = float(ratio.std()) / scaling
    return HingedLine(group, len(size), scaling, (low, high), floor * scaling, hinge, noise)
