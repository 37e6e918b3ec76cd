"""From a file of readings to the tables of a rig profile."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metamerlab.calibration.columns import CHANNELS
from metamerlab.calibration.curve import Floats, LuminanceFit, fit_curve
from metamerlab.calibration.luminance import DRIVE, drive_for
from metamerlab.calibration.readings import Readings
from metamerlab.errors import InputError
from metamerlab.formats.figures import BLUE, COLORS, GRAY, GREEN, RED, save_figure
from metamerlab.formats.profile import RigProfile, read_profile, update_profile

MAX_DRIFT = 0.02
MAX_ADDITIVITY_ERROR = 0.05


@dataclass(frozen=True)
class DisplayFit:
    """A display's curves, and what was wrong with its readings."""

    readings: Readings
    curves: Mapping[str, LuminanceFit]
    """By channel. Gray is always there. Red, green and blue come together or not at all."""
    rejected: pd.DataFrame
    """Rows of `Readings.table` with ``expected_cd_m2``, the farthest from the curve first."""
    warnings: tuple[str, ...]

    @property
    def gray(self) -> LuminanceFit:
        """The curve that gray stimuli are shown through."""
        return self.curves["gray"]

    @property
    def lookup(self) -> Floats:
        """256 drives in 0..1 that give evenly spaced luminance from black to white."""
        return drive_for(self.gray.luminance_cd_m2, DRIVE)

    @property
    def missing(self) -> int:
        """How many cells had no reading."""
        return int(self.readings.table["luminance_cd_m2"].isna().sum())

    def summary(self) -> dict[str, object]:
        """The figures as plain data. Those at the top level are for gray."""
        channels = {
            channel: {
                "min_cd_m2": float(curve.luminance_cd_m2[0]),
                "max_cd_m2": float(curve.luminance_cd_m2[-1]),
                "gamma": curve.gamma,
                "power_law_error": curve.power_law_error,
                "median_error": curve.median_error,
            }
            for channel, curve in self.curves.items()
        }
        return {
            **channels.pop("gray"),
            "channels": channels,
            "lookup": self.lookup.tolist(),
            "readings": len(self.readings.table),
            "missing": self.missing,
            "rejected": self.rejected.to_dict("records"),
            "simulated": self.readings.simulated,
        }


def fit_display(readings: Readings) -> DisplayFit:
    """Fit every channel that was measured."""
    measured = set(readings.table["channel"])
    needed = CHANNELS[:1] if measured <= {"gray"} else CHANNELS
    if lacking := [channel for channel in needed if channel not in measured]:
        raise InputError(
            f"{readings.path}: there are no {' or '.join(lacking)} readings. Measure gray alone, "
            "or gray and all three of red, green and blue."
        )
    curves = {}
    parts = []
    warnings = list(readings.warnings)
    for channel in needed:
        rows = readings.table[readings.table["channel"] == channel]
        drive, luminance = rows["drive"].to_numpy(), rows["luminance_cd_m2"].to_numpy()
        where = str(readings.path) + (f" ({channel})" if len(needed) > 1 else "")
        fit = curves[channel] = fit_curve(drive, luminance, where)
        rows = rows.assign(expected_cd_m2=np.interp(drive, DRIVE, fit.luminance_cd_m2))
        parts.append(rows[fit.rejected])
        if channel == "gray":
            warnings += _drift(rows.dropna()) + _coverage(rows[~fit.rejected].dropna()["drive"])
    if len(needed) > 1:
        spans = [np.ptp(fit.luminance_cd_m2) for fit in curves.values()]
        if abs(excess := sum(spans[1:]) / spans[0] - 1) > MAX_ADDITIVITY_ERROR:
            warnings.append(
                f"Red, green and blue add up to {1 + excess:.0%} of white, so mixtures will not "
                "have the colors intended. Turn off the display's color processing."
            )
    rejected = pd.concat(parts, ignore_index=True)
    miss = (rejected["luminance_cd_m2"] - rejected["expected_cd_m2"]).abs()
    return DisplayFit(readings, curves, rejected.iloc[np.argsort(-miss)], tuple(warnings))


def save_fit(fit: DisplayFit, rig: Path | str, date: datetime.date | None = None) -> RigProfile:
    """Put the fit in a rig profile, under `date`, the readings' own date, or else today's."""
    old = read_profile(rig)
    readings = fit.readings
    if readings.simulated and old.luminance and not old.luminance.simulated:
        raise InputError(
            f"{rig}: this holds a real calibration, and the readings in {readings.path} are "
            "simulated. Use a copy of the profile."
        )
    stamp: dict[str, Any] = {
        "date": date or readings.date or datetime.date.today(),
        "simulated": readings.simulated,
        "source": readings.path.name,
    }
    curves = {name: c.luminance_cd_m2.round(5).tolist() for name, c in fit.curves.items()}
    gray = curves.pop("gray")
    luminance = stamp | {"luminance_cd_m2": gray}
    # Fitting the same readings again does not undo a failed verification.
    if not old.luminance or not np.allclose(old.luminance.luminance_cd_m2, gray, 0, 1e-4):
        luminance |= {"verified": None, "failed": None}
    sections: dict[str, dict[str, Any] | None] = {"luminance": luminance}
    if curves:
        sections["channels"] = stamp | {f"{name}_cd_m2": curve for name, curve in curves.items()}
    elif old.channels and old.channels.simulated:
        sections["channels"] = None
    if readings.spectra:
        sections["spectra"] = readings.spectra.model_dump()
    return update_profile(rig, sections)


def plot_fit(fit: DisplayFit, path: Path | str) -> None:
    """Draw the readings, the curves, and each reading's distance from its curve."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.2), layout="constrained")
    curve_axes, miss_axes = figure.subplots(1, 2)
    for channel, curve in fit.curves.items():
        rows = fit.readings.table[fit.readings.table["channel"] == channel]
        level, luminance = 255 * rows["drive"].to_numpy(), rows["luminance_cd_m2"].to_numpy()
        fitted, bad = curve.luminance_cd_m2, curve.rejected
        miss = 100 * (luminance - np.interp(level, 255 * DRIVE, fitted)) / np.ptp(fitted)
        color = {"gray": "black", "red": RED, "green": GREEN, "blue": BLUE}[channel]
        curve_axes.plot(fitted, color=color, lw=1, label=f"{channel}, gamma {curve.gamma:.2f}")
        for axes, y in ((curve_axes, luminance), (miss_axes, miss)):
            axes.plot(level[~bad], y[~bad], ".", color=color, ms=3, alpha=0.5)
            label = "rejected" if channel == "gray" and bad.any() else None
            axes.plot(level[bad], y[bad], "x", color=COLORS[3], ms=4, label=label)
    gray = fit.gray.luminance_cd_m2
    power_law = DRIVE**fit.gray.gamma - (gray - gray[0]) / np.ptp(gray)
    miss_axes.plot(100 * power_law, "--", color=GRAY, lw=1, label="nearest power law")
    if np.abs(miss_axes.get_ylim()).max() > 10:  # Or one gross outlier would hide the rest.
        miss_axes.set_yscale("symlog", linthresh=1)
        miss_axes.yaxis.set_major_formatter("{x:g}")
    curve_axes.set(xlabel="Drive level", ylabel="Luminance (cd/m²)")
    miss_axes.set(xlabel="Drive level", ylabel="Distance from the curve (% of range)")
    curve_axes.legend(frameon=False)
    miss_axes.legend(frameon=False)
    title = fit.readings.path.name + (" (simulated)" if fit.readings.simulated else "")
    figure.suptitle(title, parse_math=False)
    save_figure(figure, path)


def _drift(rows: pd.DataFrame) -> list[str]:
    """Look for the place in the file before which readings stood apart from those after."""
    rows = rows[rows["expected_cd_m2"] > 0.1 * rows["expected_cd_m2"].max()]
    if len(rows) < 20:
        return []
    ratio = (rows["luminance_cd_m2"] / rows["expected_cd_m2"]).to_numpy().clip(0.95, 1.05)
    split = int(np.abs(np.cumsum(ratio - ratio.mean()))[4:-5].argmax()) + 5
    ratio = (rows["luminance_cd_m2"] / rows["expected_cd_m2"]).to_numpy()
    change = np.median(ratio[:split]) / np.median(ratio[split:]) - 1
    if abs(change) < MAX_DRIFT:
        return []
    return [
        f"The readings are inconsistent: up to row {rows['row'].iloc[split - 1]} they are "
        f"{abs(change):.0%} {'higher' if change > 0 else 'lower'} than after it, as when a display "
        "warms up or its settings change. The curve follows the majority. Measure again."
    ]


def _coverage(drive: "pd.Series[float]") -> list[str]:
    warnings = []
    if drive.nunique() < 16:
        warnings.append(
            f"With {drive.nunique()} levels, a bad reading cannot be told from a bend, and the "
            "curve may be off by 20% of the range or more. Measure 33, or check this one with "
            "`metamerlab calibrate verify`."
        )
    if drive.max() < 0.99:
        warnings.append(f"The curve is extrapolated above level {255 * drive.max():.0f} of 255.")
    return warnings
