"""Critical spacing against eccentricity."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from metamerlab.analysis.curves import CurveFit, fit_curves
from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.trials import Labels, Roles, read_trials, title
from metamerlab.errors import InputError
from metamerlab.formats.figures import draw_panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BOUMA = 0.5
"""Bouma's (1970) rule of thumb for the slope."""
ECCENTRICITY, SPACING = "eccentricity_deg", "spacing_deg"
Z = 1.96


@dataclass(frozen=True)
class Spacing:
    """The threshold spacing at one eccentricity, with its 95% profile-likelihood interval."""

    eccentricity_deg: float
    spacing_deg: float
    interval_deg: tuple[float, float]


@dataclass(frozen=True)
class Crowding:
    """critical spacing = slope · eccentricity + intercept."""

    labels: Labels
    slope: float
    slope_interval: tuple[float, float]
    intercept_deg: float
    criterion: float
    """The proportion correct that defines the critical spacing."""
    spacings: tuple[Spacing, ...]
    unmeasured_deg: tuple[float, ...]
    """Eccentricities left out, where the spacings tested do not bracket a rising curve."""
    notes: tuple[str, ...]

    def table(self) -> pd.DataFrame:
        """A row for each eccentricity."""
        rows = [(x.eccentricity_deg, x.spacing_deg, *x.interval_deg) for x in self.spacings]
        table = pd.DataFrame(rows, columns=[ECCENTRICITY, SPACING, "low_deg", "high_deg"])
        return pd.DataFrame(self.labels, table.index).join(table)

    def plot(self, ax: "Axes | None" = None, what: str = "spacing") -> "Axes":
        """Draw the critical spacing against eccentricity."""
        from metamerlab.analysis.neural.figures import crowding_panels

        return draw_panel(crowding_panels([self]), what, ax, bool(self.labels.get("simulated")))


def critical_spacing(
    data: pd.DataFrame | Path | str | Sequence[Path | str],
    *,
    by: Sequence[str] = (),
    pool: Sequence[str] = (),
    roles: Roles | None = None,
    chance: float | None = None,
    criterion: float | None = None,
    lapse: float | None = None,
) -> tuple[Crowding, ...]:
    """Fit a Weibull curve at each eccentricity, and a line through the thresholds.

    Parameters
    ----------
    data
        Logs of the crowding stimuli, or a table with ``eccentricity_deg``, ``spacing_deg`` and
        either ``correct`` or ``n_correct`` and ``n_trials``.
    by
        Columns whose values get a line each, as observers and conditions do.
    pool, roles
        As for `fit` and `read_trials`.
    chance, criterion, lapse
        As for `fit_curves`. A table that states no task needs `chance`.
    """
    paths = (
        [] if isinstance(data, pd.DataFrame) else [data] if isinstance(data, Path | str) else data
    )
    logs = any(Path(p).is_dir() or Path(p).suffix.lower() == ".jsonl" for p in paths)
    level, columns = ("level", list(by)) if logs else (SPACING, [*by, ECCENTRICITY])
    trials = read_trials(data, level=level, columns=[*columns, *pool], roles=roles)
    if trials.task_assumed and chance is None:
        raise InputError(
            f"{trials.source}: give --chance, such as 0.1 for a choice of ten letters."
        )
    fits = fit_curves(
        trials,
        level,
        by=columns,
        pool=pool,
        shape="weibull",
        chance=chance,
        criterion=criterion,
        lapse=lapse,
    )
    place = "model" if logs else trials.column(ECCENTRICITY)
    lines: dict[tuple[object, ...], tuple[Labels, dict[float, CurveFit]]] = {}
    for fit in fits:
        labels = {k: v for k, v in fit.labels.items() if k != "task" or not trials.task_assumed}
        name = str(labels.pop(place))
        labels.pop("recipe", None)
        if logs and "spacing" not in (measure := str(labels.get("level_name"))):
            raise InputError(
                f"{trials.source}: these levels are {measure}, not spacings. Give logs of the "
                "crowding stimuli, or use `metamerlab fit`."
            )
        unit = "°" if logs else "°?"
        if not (found := re.fullmatch(rf"(\d+(?:\.\d+)?){unit}", name)):
            raise InputError(
                f"{trials.source}: {name!r} is no eccentricity. Give degrees from fixation, as "
                "numbers in a table or as series named like '4°' in logs."
            )
        curves = lines.setdefault(tuple(labels.items()), (labels, {}))[1]
        if curves.setdefault(float(found[1]), fit) is not fit:
            raise InputError(f"{trials.source}: unlike stimuli share {name}. Analyze them apart.")
    return tuple(_line(labels, curves, trials.source) for labels, curves in lines.values())


def _line(labels: Labels, curves: dict[float, CurveFit], source: str) -> Crowding:
    spacings = []
    for eccentricity, fit in sorted(curves.items()):
        low, high = fit.threshold_interval
        if fit.threshold and low and high and fit.slope > 0:
            spacings.append(Spacing(eccentricity, fit.threshold, (low, high)))
    if len(spacings) < 2:
        raise InputError(
            f"{source}: {title(labels)}: a line needs a threshold at two or more eccentricities, "
            f"and there is one at {len(spacings)} of {len(curves)}. Test a wider range of spacings."
        )
    x, y, low, high = np.array(
        [(s.eccentricity_deg, s.spacing_deg, *s.interval_deg) for s in spacings]
    ).T
    # Thresholds err in proportion to their size, so the line is fitted to their logarithms.
    errors = np.maximum(np.log(high / low) / (2 * Z), 1e-6)

    def misses(line: Array) -> Array:
        return np.asarray(np.log(np.maximum(line[0] * x + line[1], 1e-9) / y) / errors)

    line = least_squares(misses, [0, y.mean()])
    slopes = np.asarray(line.jac)
    scatter = max(1, 2 * line.cost / max(len(x) - 2, 1))
    margin = Z * float(np.sqrt(scatter * np.linalg.inv(slopes.T @ slopes)[0, 0]))
    slope, intercept = map(float, line.x)
    notes = [
        note
        for fit in curves.values()
        for note in fit.notes
        if note.startswith(("Pools", "Session"))
    ]
    return Crowding(
        labels=labels,
        slope=slope,
        slope_interval=(slope - margin, slope + margin),
        intercept_deg=intercept,
        criterion=next(iter(curves.values())).criterion,
        spacings=tuple(spacings),
        unmeasured_deg=tuple(sorted(curves.keys() - set(x.tolist()))),
        notes=tuple(dict.fromkeys(notes)),
    )
