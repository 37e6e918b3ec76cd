"""The steps of a calibration as whole jobs, from a rig profile's file to that file again."""

import datetime
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metamerlab.calibration import measure as stage
from metamerlab.calibration.fit import DisplayFit, fit_display, plot_fit, save_fit
from metamerlab.calibration.measure import Bench, calibration_of, sole_measurer
from metamerlab.calibration.photometers import open_photometer, photometer_name
from metamerlab.calibration.readings import read_readings
from metamerlab.calibration.screens import PatchDisplay, Patches, SimulatedDisplay
from metamerlab.errors import InputError
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.progress import Progress
from metamerlab.rig.backends.calibration_window import open_frame_window
from metamerlab.workflows.init import prepare_profile
from metamerlab.workflows.keywords import Words, check_least, several

MAX_TOLERANCE = 0.1
MAX_LISTED = 10


@dataclass(frozen=True)
class Calibrated:
    """A fit, and where it went."""

    fit: DisplayFit
    warnings: tuple[str, ...]
    profile: RigProfile | None
    plot: Path | None

    def __repr__(self) -> str:
        lines = []
        for channel, curve in self.fit.curves.items():
            low, high = curve.luminance_cd_m2[[0, -1]]
            lines.append(
                f"{channel}: {low:.2f} to {high:.1f} cd/m², median error {curve.median_error:.2%} "
                f"of the range. Equivalent gamma {curve.gamma:.2f}, which misses the curve by up "
                f"to {curve.power_law_error:.1%}."
            )
        rejected = self.fit.rejected
        lines.append(
            f"Of {len(self.fit.readings.table)} readings, {self.fit.missing} are empty and "
            f"{len(rejected)} were rejected."
        )
        lines += [
            f"  row {r['row']}, {r['column']}: {r['luminance_cd_m2']:.2f} cd/m² at {r['channel']} "
            f"drive {r['drive']:.3f}, where the curve has {r['expected_cd_m2']:.2f}"
            for r in rejected.head(MAX_LISTED).to_dict("records")
        ]
        if len(rejected) > MAX_LISTED:
            lines.append(
                f"  and {len(rejected) - MAX_LISTED} nearer the curve, which --json lists."
            )
        lines += [f"Warning: {warning}" for warning in self.warnings]
        if self.plot:
            lines.append(f"Drew the fit in {self.plot}.")
        return "\n".join(lines)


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
    check_least("--warm-up", warm_up, 0)
    check_least("--settle", settle, 0)
    real = photometer_name(photometer, port) != "simulated"
    if out is not None:
        with sole_measurer(out):
            pass
    if warm_up is None:
        warm_up = Bench.warm_up_minutes if real else 0
    if settle is None:
        settle = Bench.settle_s if real else 0
    with ExitStack() as stack:
        display: PatchDisplay = SimulatedDisplay()
        if real or window:
            display = stack.enter_context(open_frame_window(profile.screen))
        patches = Patches(display, profile.screen)
        meter = open_photometer(photometer, port, patches, np.random.default_rng(seed))
        yield Bench(patches, stack.enter_context(meter), warm_up, settle)


def measure_display(
    rig: Path | str = "rig.toml",
    out: Path | str | None = None,
    *,
    photometer: str = "manual",
    port: str | None = None,
    levels: int = 33,
    repeats: int = 3,
    color: bool = False,
    warm_up: float | None = None,
    settle: float | None = None,
    window: bool = False,
    seed: int | None = None,
    progress: Progress | None = None,
) -> int:
    """Take and count the readings that `out` lacks: by default ``readings.csv`` by the rig."""
    out = Path(out or Path(rig).with_name("readings.csv"))
    rng = np.random.default_rng(seed)
    profile = read_profile(rig)
    with open_bench(
        profile, photometer, port, warm_up=warm_up, settle=settle, window=window, seed=seed, out=out
    ) as bench:
        return stage.measure(
            bench, out, rng, levels=levels, repeats=repeats, color=color, progress=progress
        )


def verify_display(
    rig: Path | str = "rig.toml",
    *,
    photometer: str = "manual",
    port: str | None = None,
    levels: int = 16,
    repeats: int = 1,
    tolerance: float = 0.02,
    warm_up: float | None = None,
    settle: float | None = None,
    window: bool = False,
    seed: int | None = None,
    progress: Progress | None = None,
) -> stage.Verification:
    """Measure again through the profile's table, and record the verdict in the profile."""
    if not 0 <= tolerance <= MAX_TOLERANCE:
        raise InputError(f"--tolerance is a fraction from 0 to {MAX_TOLERANCE}, not {tolerance}.")
    profile = read_profile(rig)
    calibration_of(profile)  # Before a window opens.
    rng = np.random.default_rng(seed)
    with open_bench(
        profile, photometer, port, warm_up=warm_up, settle=settle, window=window, seed=seed
    ) as bench:
        return stage.verify(
            bench,
            profile,
            rng,
            levels=levels,
            repeats=repeats,
            tolerance=tolerance,
            progress=progress,
        )


def calibrate(
    table: Path | str,
    rig: Path | str | None = None,
    *,
    level_column: str | None = None,
    luminance_column: Words = None,
    max_level: float | None = None,
    date: datetime.date | None = None,
    plot: Path | str | None = None,
) -> Calibrated:
    """Fit a file of readings. Given `rig`, put the fit there and draw it beside that profile."""
    fit = fit_display(read_readings(table, level_column, several(luminance_column), max_level))
    plot = Path(plot) if plot else None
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
