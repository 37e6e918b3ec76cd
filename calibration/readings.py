"""Photometer readings, from `calibrate measure`, a lab's own table or PsychoPy's Monitor Center."""

import datetime
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamerlab.calibration.columns import CHANNELS, read_columns, reading_rows
from metamerlab.errors import InputError
from metamerlab.formats.profile import PrimarySpectra
from metamerlab.formats.schema import MAX_TOML_BYTES, validate
from metamerlab.formats.tables import read_table

WAVELENGTH_COLUMNS = ("nm", "wavelength", "wavelength_nm")


@dataclass(frozen=True)
class Readings:
    """Every reading in one file, in the file's order."""

    path: Path
    table: pd.DataFrame
    """Columns: channel, drive (0..1), luminance_cd_m2 (NaN if missing), row and column."""
    date: datetime.date | None = None
    simulated: bool = False
    spectra: PrimarySpectra | None = None
    screen: dict[str, float] = field(default_factory=dict)
    """Keys of the profile's ``[screen]``, if the file gives them."""
    warnings: tuple[str, ...] = ()


def read_readings(
    path: Path | str,
    level_column: str | None = None,
    luminance_columns: Sequence[str] = (),
    max_level: float | None = None,
) -> Readings:
    """Read a table of levels and luminances, or a Monitor Center file (``.json``).

    Repeats may be further rows, or columns such as ``luminance1`` and ``luminance2``. Color
    channels are named in a ``channel`` column, or have columns ``red``, ``green`` and ``blue``.
    A column may be given by its position, from 1, as it must be where there is no header.
    `max_level` is full drive, which is otherwise recognized as 1, 255, 1023, 4095 or 65535.
    """
    path = Path(path)
    if path.suffix.lower() == ".json":
        return _read_monitor(path)
    table, readings, warnings = read_columns(path, level_column, luminance_columns, max_level)
    if not (table.find("photometer") and table.find("time")):
        return Readings(path, readings, warnings=warnings)
    simulated = "simulated" in table.text("photometer")
    try:
        date = max(datetime.datetime.fromisoformat(time).date() for time in table.text("time"))
    except ValueError:
        warning = "The times are not written year first, so the date is today's or that of --date."
        return Readings(path, readings, None, simulated, warnings=(*warnings, warning))
    return Readings(path, readings, date, simulated, warnings=warnings)


def read_spectra(path: Path | str, date: datetime.date) -> PrimarySpectra:
    """Read a table with columns ``nm`` (or ``wavelength``), ``red``, ``green`` and ``blue``."""
    table = read_table(path, (*WAVELENGTH_COLUMNS, *CHANNELS[1:]))
    nm = table.numbers(table.require(*WAVELENGTH_COLUMNS))
    power = [table.numbers(table.require(channel, channel[0])) for channel in CHANNELS[1:]]
    return _spectra(table.path, date, nm, np.array(power))


def _spectra(
    path: Path, date: datetime.date, nm: NDArray[np.float64], power: NDArray[np.float64]
) -> PrimarySpectra:
    order = np.argsort(nm)
    columns = dict(zip(CHANNELS[1:], power[:, order].tolist(), strict=True))
    record = {"date": date, "source": path.name, "wavelength_nm": nm[order].tolist(), **columns}
    return validate(PrimarySpectra, record, path)


def _read_monitor(path: Path) -> Readings:
    """The calibration that PsychoPy itself would use: the last by name."""

    def plain(node: dict[str, Any]) -> Any:
        return node.get("__ndarray__", node)

    try:
        with path.open(encoding="utf-8-sig") as file:
            calibrations = json.loads(file.read(MAX_TOML_BYTES), object_hook=plain)
        monitor = calibrations[max(calibrations)]
        date = datetime.date.fromtimestamp(monitor["calibDate"])
        levels, luminance, warnings = _monitor_readings(path, monitor)
        parts = [
            reading_rows(channel, levels / 255, values, np.arange(len(levels)) + 1, channel)
            for channel, values in zip(CHANNELS, luminance, strict=False)
            # Monitor Center fills the rows of guns that it did not measure with zeros or copies.
            if channel == "gray" or (values[1:].any() and (values != luminance[0]).any())
        ]
        spectra = None
        if monitor.get("spectraNM") is not None:
            nm, power = (np.array(monitor[key], float) for key in ("spectraNM", "spectraRGB"))
            spectra = _spectra(path, date, nm, power)
        screen = {}
        if all(monitor.get(key) for key in ("sizePix", "width", "distance")):
            width_px, height_px = map(int, monitor["sizePix"])
            width_cm = float(monitor["width"])
            screen = {"width_px": width_px, "height_px": height_px, "width_cm": width_cm}
            screen |= {"height_cm": round(width_cm * height_px / width_px, 2)}
            screen |= {"distance_cm": float(monitor["distance"])}
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
        raise InputError(
            f"{path}: not a calibration from PsychoPy's Monitor Center. Give the file NAME.json "
            "from PsychoPy's `monitors` folder, or a table."
        ) from None
    return Readings(
        path, pd.concat(parts, ignore_index=True), date, False, spectra, screen, warnings
    )


def _monitor_readings(
    path: Path, monitor: dict[str, Any]
) -> tuple[NDArray[np.float64], NDArray[np.float64], tuple[str, ...]]:
    """Levels in 0..255, a row of luminances for each channel, and any warning."""
    if monitor.get("lumsPre") is not None and monitor.get("levelsPre") is not None:
        measured = np.atleast_2d(np.array(monitor["lumsPre"], float))
        return np.array(monitor["levelsPre"], float), measured, ()
    grid = np.array(monitor.get("gammaGrid") or [[0, 1, 1]], float)
    if grid[0, 1] <= 1:
        raise InputError(
            f"{path}: this monitor has no luminance readings, and a gamma alone does not give "
            "cd/m². Measure it with `metamerlab calibrate measure`."
        )
    levels = np.arange(0.0, 256, 5)
    x = levels / 255
    low, high, gamma, *rest = grid[grid[:, 1] > 1].T[..., None]
    method = monitor.get("linearizeMethod", monitor.get("lineariseMethod", 1))
    if method == 4:
        luminance = rest[0] + (rest[1] + rest[2] * x) ** gamma
    elif method == 2:
        luminance = (low ** (1 / gamma) * (1 - x) + high ** (1 / gamma) * x) ** gamma
    else:
        luminance = low + (high - low) * x**gamma
    warning = (
        "This monitor holds a power law and no readings. Real displays can miss one by several "
        "percent, so run `metamerlab calibrate verify`."
    )
    return levels, luminance, (warning,)
