"""Measuring a display, and measuring it again through its table."""

import datetime
import math
import time
from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from metamerlab.calibration.columns import CHANNELS
from metamerlab.calibration.curve import MIN_LEVELS, Floats
from metamerlab.calibration.luminance import DisplayTable
from metamerlab.calibration.photometers import NoReading, Photometer
from metamerlab.calibration.screens import Patches, RgbLevels
from metamerlab.errors import InputError
from metamerlab.formats.files import locked
from metamerlab.formats.profile import LuminanceTable, RigProfile, read_profile, update_profile
from metamerlab.formats.tables import read_table, write_table
from metamerlab.progress import Progress

COLUMNS = ("channel", "level", "luminance_cd_m2", "photometer", "time")
TRIES = 3
RESUME_WITHIN = datetime.timedelta(hours=12)
MAX_WHITE_CHANGE = 0.05


@dataclass(frozen=True)
class Bench:
    """A photometer aimed at the patch, and how long to wait for the display."""

    patches: Patches
    photometer: Photometer
    warm_up_minutes: float = 20
    settle_s: float = 0.5

    def read(self, levels: RgbLevels, caption: str) -> float:
        """Show a patch and measure it, in cd/m². NaN means too dim for the instrument."""
        self.patches.pressed()
        self.patches.show(f"{caption}. Escape stops.", levels)
        time.sleep(self.settle_s)
        for _ in range(TRIES):
            try:
                return self.photometer.read_cd_m2()
            except NoReading as error:
                cause = str(error)
        raise InputError(
            f"The {self.photometer.name} gave no reading in {TRIES} tries ({cause}). Check its "
            "power, cable and range."
        )


@dataclass(frozen=True)
class Verification:
    """Evenly spaced luminances as they came out. Errors are fractions of the measured range."""

    intended: Floats
    """Relative luminance."""
    measured_cd_m2: Floats
    errors: Floats
    """Distances from the best straight line."""
    white_change: float
    """Of that line's white from the profile's, as a fraction."""
    tolerance: float
    simulated: bool = False

    @property
    def max_error(self) -> float:
        """The largest of `errors`."""
        return float(np.abs(self.errors).max())

    @property
    def passed(self) -> bool:
        """Whether the display is linear, and as bright as it was."""
        return self.max_error <= self.tolerance and abs(self.white_change) <= MAX_WHITE_CHANGE

    def summary(self) -> dict[str, object]:
        """The figures as plain data."""
        return {
            "passed": self.passed,
            "max_error": self.max_error,
            "white_change": self.white_change,
            "tolerance": self.tolerance,
            "intended": self.intended.tolist(),
            "measured_cd_m2": self.measured_cd_m2.tolist(),
            "simulated": self.simulated,
        }


def sole_measurer(out: Path) -> AbstractContextManager[None]:
    """Keep other processes from measuring into this table."""
    cure = "Let that one finish, or give another --out."
    return locked(out, f"{out}: another `calibrate measure` is writing it. {cure}")


def measure(
    bench: Bench,
    out: Path | str,
    rng: np.random.Generator,
    *,
    levels: int = 33,
    repeats: int = 3,
    color: bool = False,
    progress: Progress | None = None,
) -> int:
    """Take the readings that `out` still lacks, saving after each, and return how many.

    Each repeat visits every level in a new order, so that drift cannot pass for curvature.
    """
    out = Path(out)
    if not MIN_LEVELS <= levels <= 256 or not 1 <= repeats <= 100:
        raise InputError(f"Measure {MIN_LEVELS} to 256 levels, with 1 to 100 repeats.")
    with sole_measurer(out):
        rows = _earlier_rows(out, bench.photometer.name)
        taken = Counter((row[0], row[1]) for row in rows)
        steps = np.rint(np.linspace(0, 255, levels)).astype(int).tolist()
        patches = [(channel, level) for channel in CHANNELS[: 4 if color else 1] for level in steps]
        todo = [
            patches[k]
            for repeat in range(repeats)
            for k in rng.permutation(len(patches))
            if taken[patches[k]] <= repeat
        ]
        if not todo:
            raise InputError(
                f"{out}: these readings are complete. Fit them, or give another --out."
            )
        total = len(rows) + len(todo)
        bench.patches.warm_up(bench.warm_up_minutes)
        for channel, level in todo:
            red, green, blue = (level if channel in ("gray", gun) else 0 for gun in CHANNELS[1:])
            try:
                luminance = bench.read((red, green, blue), f"Patch {len(rows) + 1} of {total}")
            except InputError as error:
                kept = f" {out} holds {len(rows)} of {total} readings; the same command resumes."
                raise InputError(f"{error}{kept if rows else ''}") from None
            now = datetime.datetime.now().isoformat(timespec="seconds")
            rows.append((channel, level, round(luminance, 5), bench.photometer.name, now))
            write_table(out, pd.DataFrame(rows, columns=COLUMNS))
            if progress:
                progress(len(rows), total)
    return len(todo)


def calibration_of(profile: RigProfile) -> LuminanceTable:
    """The profile's table. It is an error if there is none."""
    if profile.luminance is None:
        where = profile.path or profile.name
        raise InputError(
            f"{where}: not calibrated. Run `metamerlab calibrate measure`, then `fit`."
        )
    return profile.luminance


def verify(
    bench: Bench,
    profile: RigProfile | Path | str,
    rng: np.random.Generator,
    *,
    levels: int = 16,
    repeats: int = 1,
    tolerance: float = 0.02,
    progress: Progress | None = None,
) -> Verification:
    """Show evenly spaced luminances through the profile's table, and measure what comes out.

    The verdict is recorded in the profile's file, so that `run` refuses a display that failed.
    """
    if not isinstance(profile, RigProfile):
        profile = read_profile(profile)
    white_cd_m2 = calibration_of(profile).luminance_cd_m2[-1]
    if not 5 <= levels <= 256 or not 1 <= repeats <= 100:
        raise InputError("Verify with 5 to 256 levels, and 1 to 100 repeats.")
    table = DisplayTable.from_profile(profile)
    intended = np.linspace(0, 1, levels)
    readings = np.empty((repeats, levels))
    bench.patches.warm_up(bench.warm_up_minutes)
    order = [(repeat, k) for repeat in range(repeats) for k in rng.permutation(levels)]
    for done, (repeat, k) in enumerate(order, 1):
        level = int(table.encode(intended[k]))
        readings[repeat, k] = bench.read((level, level, level), f"Patch {done} of {len(order)}")
        if progress:
            progress(done, len(order))
    measured = np.median(readings, axis=0)
    if math.isnan(measured[0]):  # Black may be too dim for the instrument.
        intended, measured = intended[1:], measured[1:]
    slope, black = np.polyfit(intended, np.nan_to_num(measured), 1)
    if np.isnan(measured).any() or slope <= 0.2 * (slope + black):
        raise InputError(
            "The readings hardly rise from black to white. Uncap the photometer, aim it at the "
            "patch, and verify again."
        )
    errors = (measured - black) / slope - intended
    white_change = float((black + slope) / white_cd_m2 - 1)
    simulated = bench.photometer.name == "simulated"
    result = Verification(intended, measured, errors, white_change, tolerance, simulated)
    _record(result, profile)
    return result


def _record(result: Verification, profile: RigProfile) -> None:
    """A verdict holds only for the table that was tested, and a simulated one for no real table."""
    tested = calibration_of(profile)
    if profile.path is None or result.simulated != tested.simulated:
        return
    stored = read_profile(profile.path).luminance
    if stored and stored.luminance_cd_m2 == tested.luminance_cd_m2:
        outcome = "verified" if result.passed else "failed"
        today = datetime.date.today()
        update_profile(profile.path, {"luminance": {"failed": None, outcome: today}})


def _earlier_rows(out: Path, photometer: str) -> list[tuple[str, int, float, str, str]]:
    """The readings of an interrupted run, provided that they can be mixed with new ones."""
    if not out.exists():
        return []
    cure = "Give another --out."
    table = read_table(out, COLUMNS)
    if table.columns != COLUMNS or set(table.text("photometer")) != {photometer}:
        raise InputError(f"{out}: this file exists, and is not from a {photometer} run. {cure}")
    times = list(table.text("time"))
    if max(times) < (datetime.datetime.now() - RESUME_WITHIN).isoformat():
        raise InputError(f"{out}: these readings, from {max(times)}, are too old to add to. {cure}")
    levels, values = table.numbers("level"), table.numbers("luminance_cd_m2", missing=True)
    columns = zip(table.text("channel"), levels, values, times, strict=True)
    return [
        (channel, int(level), value, photometer, when) for channel, level, value, when in columns
    ]
