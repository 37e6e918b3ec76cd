"""Which columns of a lab's table hold the levels, and which the readings of each channel."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.formats.tables import Table, column_key, read_table
from metamerlab.formats.tables.cells import MissingColumn

CHANNELS = ("gray", "red", "green", "blue")
MAX_READINGS = 2**20
MIN_TOP_LEVEL = 0.93
"""The curve is extended to full drive from no lower than this."""
LEVEL_ROUNDING = 0.005
"""Of full drive, when a level is written with two decimals or in 8 bits."""

# Tables from hrl hold IntensityOut, the level that was sent, beside the one that was asked for.
_LEVEL = (
    "level", "drive", "drive level", "gray level", "grey level", "IntensityOut", "intensity",
    "gray", "grey", "dac", "pixel value", "input", "rgb", "value",
)  # fmt: skip
_LUMINANCE = re.compile(r"(luminance|lum|reading|cdm2|nits)(cdm2|nits)?\d*")
_FULL_SCALES = (1, 255, 1023, 4095, 65535)
_CHANNEL_NAMES = {name: name for name in CHANNELS} | {name[0]: name for name in CHANNELS[1:]}
_CHANNEL_NAMES |= dict.fromkeys(("grey", "white", "w", "all"), "gray")
_UNIT = "(?:luminance|lum|cdm2|nits)*"
_OF_CHANNEL = re.compile(rf"{_UNIT}({'|'.join(_CHANNEL_NAMES)})(?:gun)?{_UNIT}\d*")


def read_columns(
    path: Path, level_column: str | None, luminance_columns: Sequence[str], max_level: float | None
) -> tuple[Table, pd.DataFrame, tuple[str, ...]]:
    """The table, its readings as in `Readings.table`, and any warning."""
    table = _open(path, level_column, luminance_columns)
    level_name = _named(table, level_column) if level_column else _level_column(table)
    drive = _drive(table, level_name, max_level)
    gray = [_named(table, name) for name in luminance_columns] or _luminance_columns(table)
    if level_name in gray:
        raise InputError(
            f"{path}: column '{level_name}' cannot hold both levels and luminances. Name the "
            "columns in a row above the data."
        )
    others = _channel_columns(table, drive, [level_name, *gray])
    colors = {name: channel for name, channel in others.items() if channel != "gray"}
    in_color = not luminance_columns and set(colors.values()) == set(CHANNELS[1:])
    # Beside "intensity" or "value" alone, it is as likely that "gray" holds the levels.
    if not gray and (in_color or "level" in column_key(level_name) or level_column):
        gray = [name for name in others if name not in colors]
    if not gray:
        raise InputError(
            f"{path}: none of the columns {', '.join(table.columns)} is named 'luminance'. Say "
            "which holds the cd/m² of gray with --luminance-column."
        )
    sources: list[tuple[str, Any]] = [(name, _channels(table)) for name in gray]
    warnings: tuple[str, ...] = ()
    if in_color:
        sources += colors.items()
    elif colors:
        warnings = (
            f"The columns {', '.join(colors)} were not used. Color is fitted from red, green and "
            "blue together, and without --luminance-column.",
        )
    if len(table) * len(sources) > MAX_READINGS:
        raise InputError(f"{path}: over the limit of {MAX_READINGS:,} readings. Use fewer.")
    parts = [
        reading_rows(channel, drive, table.numbers(name, missing=True), table.cells.index, name)
        for name, channel in sources
    ]
    return table, pd.concat(parts).sort_values("row", kind="stable", ignore_index=True), warnings


def _open(path: Path, level_column: str | None, luminance_columns: Sequence[str]) -> Table:
    if level_column and level_column.isdecimal():
        return read_table(path, ())
    levels = (level_column,) if level_column else _LEVEL
    names = [name for name in luminance_columns if not name.isdecimal()]
    try:
        return read_table(path, (*levels, "luminance", "luminance_cd_m2", *names))
    except MissingColumn:
        raise InputError(
            f"{path}: no row names a column '{levels[0]}' or 'luminance'. Say which columns these "
            "are, by name or by position, as in --level-column 1 --luminance-column 2."
        ) from None


def _named(table: Table, given: str) -> str:
    """The column with this name, or else at this position, from 1."""
    if not table.find(given) and given.isdecimal() and 1 <= int(given) <= len(table.columns):
        return table.require(table.columns[int(given) - 1] or given)
    return table.require(given)


def _level_column(table: Table) -> str:
    """Where no column is named for luminance, "gray" beside the three colors holds readings."""
    if not _luminance_columns(table) and all(table.find(c, c[0]) for c in CHANNELS[1:]):
        others = [name for name in _LEVEL if name not in ("gray", "grey")]
        return table.find(*others) or table.require(*_LEVEL)
    return table.require(*_LEVEL)


def _channel_columns(table: Table, drive: NDArray[np.float64], used: list[str]) -> dict[str, str]:
    """The channel of each further column that is named for one and holds readings."""
    found = {}
    for name in table.columns:
        named = _OF_CHANNEL.fullmatch(column_key(name))
        if not named or name in used or not table.holds_numbers(name):
            continue
        if _holds_readings(table.numbers(name, missing=True), drive):
            found[name] = _CHANNEL_NAMES[named[1]]
    return found


def _holds_readings(values: NDArray[np.float64], drive: NDArray[np.float64]) -> bool:
    """Columns R, G and B may instead give the patch's levels: each is the row's drive, or off."""
    known = np.isfinite(values)
    values, drive = values[known], drive[known]
    psychopy_scale = (values + 1) / 2
    for level in (psychopy_scale, *(values / full for full in (*_FULL_SCALES, 100))):
        if ((np.abs(level - drive) <= LEVEL_ROUNDING) | (level == 0)).all():
            return False
    return True


def reading_rows(channel: Any, drive: Any, values: Any, rows: Any, column: str) -> pd.DataFrame:
    """One column's part of `Readings.table`."""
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
    channels = np.array([_CHANNEL_NAMES.get(cell.lower(), "") for cell in table.text(name)])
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
