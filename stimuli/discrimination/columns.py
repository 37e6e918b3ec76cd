"""Which columns of a table are the samples."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from metamerlab.errors import InputError
from metamerlab.formats.tables import Table, column_key, read_table
from metamerlab.stimuli.discrimination.base import Floats, about, check_size
from metamerlab.stimuli.discrimination.colors import ColorSpace

COLOR_COLUMNS: dict[ColorSpace, tuple[tuple[str, ...], ...]] = {
    "xy": (("x", "cie_x"), ("y", "cie_y")),
    "uv": (("u_prime", "u'"), ("v_prime", "v'")),
    "xyz": (("X",), ("Y",), ("Z",)),
    "rgb": (("r", "red"), ("g", "green"), ("b", "blue")),
}


def read_columns(
    path: Path, columns: Sequence[str], color: ColorSpace | None
) -> tuple[Floats, tuple[str, ...]]:
    """These columns, or else those of `color`, or else all. With them, their names if any."""
    wanted: Sequence[tuple[str, ...]] = [(name,) for name in columns]
    wanted = wanted or (COLOR_COLUMNS[color] if color else ())
    expect = [name for spellings in wanted for name in spellings]
    table = _as_spelled(read_table(path, expect, keep=expect or None), expect)
    names = tuple(table.require(*one) for one in wanted) or tuple(filter(None, table.columns))
    with about(path):
        if color == "xy" and not columns and names == ("X", "Y") and "Z" in table.columns:
            raise InputError("X, Y and Z are not xy. Give --color xyz, or name them with --column.")
        if not wanted:
            _check_header(table, names)
        check_size(len(table), len(names))
    try:
        values = np.column_stack([table.numbers(name) for name in names])
    except InputError as error:
        cure = "" if wanted else " --column chooses the columns."
        raise InputError(f"{error}{cure}") from None
    # Positions are not names: matching a test by them would pass over a column too many.
    positions = tuple(map(str, range(len(names) + 1)))
    if wanted or names not in (positions[:-1], positions[1:]):
        return values, names
    first = [cell.strip() for cell in table.cells.iloc[0]]
    if all(map(str.isdigit, first)) and any(values[0]) and (values[1:] % 1).any(1).mean() > 0.9:
        raise InputError(
            f"{path}: the row {', '.join(first)} could be names or a sample. Give those names "
            "with --column, or put names in a row above it."
        )
    return values, ()


def _as_spelled(table: Table, wanted: Sequence[str]) -> Table:
    """Where names differ only in case or signs, as y and Y do, the exact one alone counts."""
    exact = {column_key(name) for name in wanted if name in table.columns}
    return replace(
        table,
        columns=tuple(
            c if c in wanted or column_key(c) not in exact else "" for c in table.columns
        ),
    )


def _check_header(table: Table, names: Sequence[str]) -> None:
    """Refuse one that would lose a row or a column."""
    # A first row with a bad cell would otherwise pass for the header.
    if any(re.match(r"[-+]?\d*[.,]\d+(e|$)", name, re.I) for name in names):
        raise InputError(
            f"the row {', '.join(names)} is neither names nor numbers. Correct it, or give "
            "--column."
        )
    for k in map(int, table.cells.columns):  # Unnamed columns that come first are an index.
        if not table.columns[k] and any(table.columns[:k]) and any(map(str.strip, table.cells[k])):
            raise InputError(f"column {k + 1} has no name. Name it, or give --column.")
