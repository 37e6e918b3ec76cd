"""A robust, monotone luminance curve through one channel's readings.

No power law is imposed, because real displays have toes and shoulders. A least-absolute-deviation
trend, which follows a bend that several levels agree on but not a spike, finds the bad readings.
The curve then goes through the others.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.interpolate import PchipInterpolator
from scipy.optimize import isotonic_regression, linprog, minimize_scalar

from metamerlab.calibration.columns import MIN_TOP_LEVEL
from metamerlab.calibration.luminance import DRIVE
from metamerlab.errors import InputError

Floats = NDArray[np.float64]
MIN_LEVELS = 8
MAX_GAP = 0.3
"""The widest stretch of drive that may go unmeasured."""
MAX_REJECTED = 1 / 3
MAX_SCATTER = 0.04
"""Of the range, as a standard deviation at white."""


@dataclass(frozen=True)
class LuminanceFit:
    """One channel's curve. Errors are fractions of the range from black to white."""

    luminance_cd_m2: Floats
    """At each of the 256 levels."""
    gamma: float
    """The exponent of the nearest power law."""
    power_law_error: float
    """The most by which that power law misses the curve."""
    median_error: float
    """Between the curve and all readings, rejected ones included."""
    rejected: NDArray[np.bool_]
    """For each reading. Missing ones are not counted here."""


def fit_curve(drive: Floats, luminance_cd_m2: Floats, where: str = "readings") -> LuminanceFit:
    """Fit readings at drives in 0..1, or raise an `InputError` that starts with `where`.

    Examples
    --------
    >>> drive = np.linspace(0, 1, 17)
    >>> readings = 0.2 + 100 * drive**2.2
    >>> readings[8] = 70
    >>> fit = fit_curve(drive, readings)
    >>> round(fit.gamma, 2), np.flatnonzero(fit.rejected).tolist()
    (2.2, [8])
    """
    present = np.isfinite(luminance_cd_m2)
    keep = present & (luminance_cd_m2 >= 0)  # Drivers report an error as -1.
    _check_coverage(drive[keep], where)
    _check_rise(drive[keep], luminance_cd_m2[keep], where)
    keep[keep] = ~_outliers(drive[keep], luminance_cd_m2[keep], where)
    rejected = present & ~keep
    if rejected.sum() > MAX_REJECTED * present.sum():
        raise InputError(
            f"{where}: {rejected.sum()} of {present.sum()} readings lie off any rising curve. "
            "Turn off the display's dynamic contrast and power saving, and measure again."
        )
    bad = ", ".join(f"{255 * d:.0f}" for d in np.unique(drive[rejected])[-8:])
    _check_coverage(drive[keep], f"{where}, without the inconsistent readings at levels {bad}")
    curve = _through(drive[keep], luminance_cd_m2[keep])
    relative = (curve - curve[0]) / np.ptp(curve)
    gamma = _gamma(DRIVE, relative)
    misses = np.abs(luminance_cd_m2 - np.interp(drive, DRIVE, curve))[present] / np.ptp(curve)
    power_law_error = float(np.abs(relative - DRIVE**gamma).max())
    return LuminanceFit(curve, gamma, power_law_error, float(np.median(misses)), rejected)


def _check_coverage(drive: Floats, where: str) -> None:
    if len(drive) and drive.max() < MIN_TOP_LEVEL:
        raise InputError(
            f"{where}: there are readings at {len(np.unique(drive))} levels, but none above "
            f"{100 * drive.max():.3g}% of full drive: no reading between {255 * drive.max():.0f} "
            "and 255. Measure up to full drive or, if these levels are on another scale, give its "
            "top with --max-level."
        )
    levels = np.unique(np.rint(drive * 255))
    if len(levels) < MIN_LEVELS:
        raise InputError(
            f"{where}: too few levels. There are readings at {len(levels)}, and a curve needs at "
            f"least {MIN_LEVELS} from black to white. Measure more; 33 is a good number."
        )
    edges = np.r_[-MAX_GAP * 255 / 3, levels]
    widest = np.diff(edges).argmax()
    low, high = max(edges[widest], 0), edges[widest + 1]
    if np.diff(edges).max() > MAX_GAP * 255:
        raise InputError(
            f"{where}: too few levels, with no reading between {low:.0f} and {high:.0f} of 255. "
            "Measure there too."
        )


def _check_rise(drive: Floats, luminance: Floats, where: str) -> None:
    dark, bright = np.median(luminance[drive < 0.35]), np.median(luminance[drive > 0.65])
    found = f"dark levels read about {dark:.4g} cd/m² and bright ones {bright:.4g}"
    if dark > 1.2 * bright:
        raise InputError(
            f"{where}: the curve is falling: {found}. Check that the levels are not listed in "
            "the reverse order of the readings."
        )
    if bright <= 1.2 * dark:
        raise InputError(
            f"{where}: the curve is flat: {found}. Uncap the photometer, aim it at the patch, "
            "darken the room and measure again."
        )


def _by_level(drive: Floats, values: Floats, statistic: str) -> tuple[Floats, Floats]:
    """One drive and one value for each 8-bit level that was measured."""
    frame = pd.DataFrame({"drive": drive, "value": values})
    grouped = frame.groupby(np.rint(drive * 255)).agg(statistic)
    return grouped["drive"].to_numpy(), grouped["value"].to_numpy()


def _trend(x: Floats, y: Floats) -> Floats:
    """The rising f that minimizes Σ|y − f| + λ Σ|change of slope| (ℓ1 trend filtering)."""
    n = len(x)
    scale = np.quantile(y, 0.9)
    step = sparse.csr_array(np.diff(np.eye(n), axis=0))
    bend = sparse.csr_array(np.diff(np.diff(np.eye(n), axis=0) / np.diff(x)[:, None], axis=0))
    # With this weight a bend is followed once two levels, or 2% of many, lie beyond it.
    terms = sparse.vstack([sparse.eye_array(n), bend * max(1.4, n / 25) / n])
    m = terms.shape[0]
    solve: Any = linprog  # Its type stubs leave out sparse matrices.
    result = solve(
        np.r_[np.zeros(n), np.ones(2 * m)],
        A_ub=sparse.hstack([-step, sparse.csr_array((n - 1, 2 * m))]),
        b_ub=np.zeros(n - 1),
        A_eq=sparse.hstack([terms, sparse.eye_array(m), -sparse.eye_array(m)]),
        b_eq=np.r_[(y / scale).clip(0, 10), np.zeros(n - 2)],
    )
    return np.asarray(result.x[:n] * scale)


def _outliers(drive: Floats, luminance: Floats, where: str) -> NDArray[np.bool_]:
    x, y = _by_level(drive, luminance, "median")
    trend = _trend(x, y)
    span = np.ptp(trend)
    if span <= 0.1 * trend[-1]:
        raise InputError(f"{where}: the curve is flat, or rises and falls. Measure again.")
    expected = np.interp(drive, x, trend)
    # Photon and meter noise grow with luminance.
    spread = np.sqrt(span * (expected - trend[0] + 0.02 * span))
    residual = luminance - expected
    noise = np.quantile(np.abs(residual) / spread, 0.7) / 1.036
    sparse_levels = len(x) < 16  # Their bends cannot be told from noise.
    if sparse_levels:
        noise = np.median(np.abs(residual) / spread)
    # Readings that rise may only be bending sharply, unless those of one level disagree too.
    repeat_noise = np.quantile(np.abs(luminance - np.interp(drive, x, y)) / spread, 0.7)
    if noise > MAX_SCATTER and ((np.diff(y) < 0).any() or repeat_noise > MAX_SCATTER):
        raise InputError(
            f"{where}: the readings scatter by {noise:.0%} of the range around any rising curve. "
            "If they are of several colors, name each in a column 'channel'. Otherwise fix the "
            "photometer in place, let the display warm up, and measure again."
        )
    # A reading that stays between its neighbors may be a real bend, as where a display saturates.
    rise = np.diff(trend)
    step = np.interp(drive, x, np.maximum(np.r_[rise, 0], np.r_[0, rise]))
    shoulder = (drive > min(x[-2], 0.96)) & (residual < 0)
    allowance = step * np.where(shoulder | sparse_levels, max(1.1, len(x) / 50), 0.6)
    bad = np.abs(residual) > np.maximum(4 * noise * spread, allowance.clip(0.003 * span))
    # Repeats of one level must also agree with each other.
    repeats = pd.Series(np.where(bad, np.nan, luminance)).groupby(drive)
    apart = np.abs(luminance - repeats.transform("median").to_numpy()) / spread
    judged = ~bad & (repeats.transform("count").to_numpy() >= 3)
    if judged.any():
        bad |= judged & (apart > max(8 * np.quantile(apart[judged], 0.7), 0.01))
    return np.asarray(bad)


def _gamma(x: Floats, relative: Floats) -> float:
    def error(gamma: float) -> float:
        return float(np.sum((relative - x**gamma) ** 2))

    return float(minimize_scalar(error, bounds=(0.2, 8), method="bounded").x)


def _through(drive: Floats, luminance: Floats) -> Floats:
    """Interpolate against drive^gamma, where the curve is nearly straight and safe to extend."""
    x, y = _by_level(drive, luminance, "mean")
    gamma = _gamma(x / x[-1], (y - y.min()) / np.ptp(y))
    u, wanted = x**gamma, DRIVE**gamma
    if len(x) > 24:
        line = y.min() + np.ptp(y) * u / u[-1]
        y = line + _smooth(x, y - line, (y - y.min()) / np.ptp(y) + 0.05)
    y = isotonic_regression(y).x
    inside = wanted.clip(u[0], u[-1])
    slope = np.where(
        wanted < inside, (y[1] - y[0]) / (u[1] - u[0]), np.ptp(y[-3:]) / np.ptp(u[-3:])
    )
    curve = PchipInterpolator(u, y)(inside) + slope * (wanted - inside)
    return np.asarray(np.maximum.accumulate(curve.clip(0)))


def _smooth(x: Floats, y: Floats, deviation: Floats) -> Floats:
    """Penalize changes of slope by the amount that generalized cross-validation prefers."""
    bend = np.diff(np.diff(np.diag(deviation), axis=0) / np.diff(255 * x)[:, None], axis=0)
    roughness, basis = np.linalg.eigh(bend.T @ bend)
    parts = basis.T @ (y / deviation)
    removed = 1 - 1 / (1 + np.logspace(-1, 5, 31)[:, None] * roughness.clip(0))
    best = removed[(((removed * parts) ** 2).sum(axis=1) / removed.sum(axis=1) ** 2).argmin()]
    change = basis @ (best * parts)
    limit = 5 * np.median(np.abs(change))  # A larger change would round off a real corner.
    return np.asarray(y - deviation * change.clip(-limit, limit))
