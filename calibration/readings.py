"""Photometer readings, from `calibrate measure`, a lab's own table or PsychoPy's Monitor Center."""

import datetime
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.formats.profile import PrimarySpectra
from metamerlab.formats.schema import MAX_TOML_BYTES, validate
from metamerlab.formats.tables import Table, column_key, read_table

CHANNELS = ("gray", "red", "green", "blue")
WAVELENGTH_COLUMNS = ("nm", "wavelength", "wavelength_nm")
MAX_READINGS = 2**20
MIN_TOP_LEVEL = 0.93
"""The curve is extended to full drive from no lower than this."""

# Tables from hrl hold IntensityOut, the level that was sent, beside the one that was asked for.
_LEVEL = (
    "level", "drive", "drive level", "gray level", "grey level", "IntensityOut", "intensity",
    "gray", "grey", "dac", "pixel value", "input", "rgb", "value",
)  # fmt: skip
_LUMINANCE = re.compile(r"(luminance|lum|reading|cdm2|nits)(cdm2|nits)?\d*")
_FULL_SCALES = (1, 255, 1023, 4095, 65535)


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
    `max_level` is full drive, which is otherwise recognized as 1, 255, 1023, 4095 or 65535.
    """
    path = Path(path)
    if path.suffix.lower() == ".json":
        return _read_monitor(path)
    level_names = (level_column,) if level_column else _LEVEL
    table = read_table(path, (*level_names, "luminance", "luminance_cd_m2", *luminance_columns))
    level_name = table.require(*level_names)
    drive = _drive(table, level_name, max_level)
    gray = [table.require(name) for name in luminance_columns] or _luminance_columns(table)
    sources: list[tuple[str, Any]] = [(name, _channels(table)) for name in gray]
    if not luminance_columns and all(table.find(channel) for channel in CHANNELS[1:]):
        sources += [(table.require(channel), channel) for channel in CHANNELS[1:]]
    if not sources:
        raise InputError(
            f"{path}: none of the columns {', '.join(table.columns)} is named 'luminance'. Say "
            "which holds cd/m² with --luminance-column."
        )
    if len(table) * len(sources) > MAX_READINGS:
        raise InputError(f"{path}: over the limit of {MAX_READINGS:,} readings. Use fewer.")
    parts = []
    for name, channel in sources:
        values = table.numbers(name, missing=True)
        if np.array_equal(values, table.numbers(level_name)) and name not in gray:
            continue  # These are the patch's red, green and blue levels.
        parts.append(_frame(channel, drive, values, table.cells.index, name))
    if not parts:
        raise InputError(f"{path}: every column repeats the levels. Add a column 'luminance'.")
    readings = pd.concat(parts).sort_values("row", kind="stable", ignore_index=True)
    if not (table.find("photometer") and table.find("time")):
        return Readings(path, readings)
    simulated = "simulated" in table.text("photometer")
    try:
        date = max(datetime.datetime.fromisoformat(time).date() for time in table.text("time"))
    except ValueError:
        warning = "The times are not written year first, so the date is today's or that of --date."
        return Readings(path, readings, None, simulated, warnings=(warning,))
    return Readings(path, readings, date, simulated)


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


def _frame(channel: Any, drive: Any, values: Any, rows: Any, column: str) -> pd.DataFrame:
    columns = {"channel": channel, "drive": drive, "luminance_cd_m2": values}
    return pd.DataFrame(columns | {"row": rows, "column": column})


def _luminance_columns(table: Table) -> list[str]:
    """Beside other such columns, one named just "reading" is taken to number the rows."""
    names = [name for name in table.columns if _LUMINANCE.fullmatch(column_key(name))]
    return [name for name in names if column_key(name) != "reading"] or names


def _channels(table: Table) -> Any:
    name = table.find("channel", "gun", "color", "colour")
    if name is None:
        return "gray"
    known = {"grey": "gray", "white": "gray", "w": "gray", "all": "gray"}
    known |= {c: c for c in CHANNELS} | {c[0]: c for c in CHANNELS[1:]}
    channels = np.array([known.get(cell.lower(), "") for cell in table.text(name)])
    table.refuse(name, channels == "", "is not a channel. Use gray, red, green or blue")
    return channels


def _drive(table: Table, name: str, max_level: float | None) -> NDArray[np.float64]:
    levels = table.numbers(name)
    table.refuse(name, levels < 0, "is below 0. Levels run from 0 to 1, or from 0 to 255")
    if max_level is None:
        top = levels.max()
        max_level = next((s for s in _FULL_SCALES if MIN_TOP_LEVEL * s <= top <= s), None)
        if max_level is None and top > 1:
            raise InputError(
                f"{table.path}: the highest level is {top:g}, which is not near full drive on "
                "any usual scale (1, 255, 1023, 4095, 65535). Delete any row of totals, measure "
                "up to full drive, or give the level that means full drive with --max-level."
            )
    elif not 0 < max_level < np.inf:
        raise InputError(f"--max-level must be above 0, not {max_level}.")
    full = max_level or 1
    table.refuse(name, levels > full, f"is above full drive, {full:g}. Correct --max-level")
    return levels / full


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
            _frame(channel, levels / 255, values, np.arange(len(levels)) + 1, channel)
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
            width_cm, distance_cm = float(monitor["width"]), float(monitor["distance"])
            screen = {"width_px": width_px, "height_px": height_px, "width_cm": width_cm}
            screen |= {"height_cm": round(width_cm * height_px / width_px, 2)}
            screen |= {"distance_cm": distance_cm}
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
    x, (low, high, gamma, *rest) = levels / 255, grid[grid[:, 1] > 1].T[..., None]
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
