"""The steps of a calibration as whole jobs, from a rig profile's file to that file again."""

import datetime
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metamerlab.calibration.fit import DisplayFit, fit_display, plot_fit, save_fit
from metamerlab.calibration.measure import Bench, calibration_of, sole_measurer
from metamerlab.calibration.photometers import open_photometer, photometer_name
from metamerlab.calibration.readings import read_readings
from metamerlab.calibration.screens import Display, Patches, SimulatedDisplay
from metamerlab.formats.profile import RigProfile
from metamerlab.rig.backends.calibration_window import open_frame_window
from metamerlab.workflows.init import prepare_profile


@dataclass(frozen=True)
class Calibrated:
    """A fit, and where it went."""

    fit: DisplayFit
    warnings: tuple[str, ...]
    profile: RigProfile | None
    plot: Path | None


@contextmanager
def open_bench(
    profile: RigProfile,
    photometer: str = "manual",
    port: str | None = None,
    *,
    warm_up: float | None = None,
    settle: float | None = None,
    window: bool = False,
    seed: int | None = None,
    out: Path | None = None,
) -> Iterator[Bench]:
    """Open the display and a photometer, with `warm_up` in minutes and `settle` in seconds.

    A simulated photometer needs neither wait, and has a real window only with `window`. If another
    process is measuring into the table `out`, this is refused before a window covers its patch.
    """
    real = photometer_name(photometer, port) != "simulated"
    if out is not None:
        with sole_measurer(out):
            pass
    if warm_up is None:
        warm_up = Bench.warm_up_minutes if real else 0
    if settle is None:
        settle = Bench.settle_s if real else 0
    with ExitStack() as stack:
        display: Display = SimulatedDisplay()
        if real or window:
            display = stack.enter_context(open_frame_window(profile.screen))
        patches = Patches(display, profile.screen)
        meter = open_photometer(photometer, port, patches, np.random.default_rng(seed))
        yield Bench(patches, stack.enter_context(meter), warm_up, settle)


def calibrate(
    table: Path | str,
    rig: Path | str | None = None,
    *,
    level_column: str | None = None,
    luminance_columns: Sequence[str] = (),
    max_level: float | None = None,
    date: datetime.date | None = None,
    plot: Path | None = None,
) -> Calibrated:
    """Fit a file of readings. Given `rig`, put the fit there and draw it beside that profile."""
    fit = fit_display(read_readings(table, level_column, luminance_columns, max_level))
    if plot:
        plot_fit(fit, plot)
    if rig is None:
        return Calibrated(fit, fit.warnings, None, plot)
    rig = Path(rig)
    warnings = [*fit.warnings, *prepare_profile(rig, fit.readings.screen)]
    profile = save_fit(fit, rig, date)
    if profile.channels and "red" not in fit.curves:
        warnings.append(f"The color tables of {profile.channels.date} were left as they are.")
    if failed := calibration_of(profile).failed:
        warnings.append(f"This is the curve that failed verification on {failed}. Measure again.")
    if not plot:
        plot = rig.with_name(f"{rig.stem}-luminance.png")
        plot_fit(fit, plot)
    return Calibrated(fit, tuple(warnings), profile, plot)
