"""A table's cells as text, and reading a column of them as numbers, booleans or names."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamerlab.errors import InputError

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".")
_BOOLEANS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y", "correct"), 1.0)
_BOOLEANS |= dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n", "incorrect"), 0.0)
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
DECIMAL_COMMA = re.compile(rf"(?!{_THOUSANDS}$)[-+]?\d*,\d+([eE][-+]?\d+)?$")
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
FORMULA_START = f"^[{re.escape(''.join(_FORMULA))}]"
"""Matches text that a spreadsheet would run."""
_ESCAPED = tuple("'" + start for start in _FORMULA)


class MissingColumn(InputError):
    """A table lacks a column that was asked for, or has no header."""


def column_key(name: str) -> str:
    """What is compared between column names: their letters and digits, in lower case.

    >>> column_key("N Trials") == column_key("n_trials")
    True
    """
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


@dataclass(frozen=True)
class Table:
    """A table's cells as text. Columns are asked for by name, in any case or punctuation."""

    path: Path
    columns: tuple[str, ...]
    """Every name in the header, as written."""
    cells: pd.DataFrame
    """Columns are labeled by their position in `columns`, and rows by their number in the file."""
    decimal_comma: bool

    def __len__(self) -> int:
        return len(self.cells)

    def find(self, *names: str) -> str | None:
        """The header's spelling of the first of these columns that the table has."""
        keys = {column_key(column): column for column in self.columns if column}
        return next((keys[key] for key in map(column_key, names) if key in keys), None)

    def require(self, *names: str) -> str:
        """Like `find`, but it is an error if the table has none of them."""
        if (found := self.find(*names)) is None:
            raise no_column(self.path, names, self.columns)
        return found

    def refuse(self, name: str, bad: NDArray[np.bool_], cause: str) -> None:
        """Raise an error that names the first cell of this column where `bad` is true, if any."""
        if bad.any():
            column = self._column(name)
            row = int(bad.argmax())
            cell = repr(column.iloc[row][:40]) if column.iloc[row].strip() else "an empty cell"
            place = f"row {column.index[row]}, column '{self.require(name)}'"
            raise InputError(f"{self.path}: {place}: {cell} {cause}.")

    def text(self, name: str) -> "pd.Categorical[str]":
        """A column as written, without outer spaces. ``007`` and ``NA`` stay what they are."""
        codes, values = self._distinct(name)
        plain = [unicodedata.normalize("NFC", v[v.startswith(_ESCAPED) :]) for v in values]
        return pd.Categorical(plain).take(codes)

    def numbers(self, name: str, *, missing: bool = False) -> NDArray[np.float64]:
        """A column of finite numbers. With `missing`, empty cells and ``NA`` become NaN."""
        codes, values = self._distinct(name)
        if self.decimal_comma or any("," in value for value in values):
            comma = self.decimal_comma or any(map(DECIMAL_COMMA.match, values))
            doubt = re.compile(rf"(?=.*[{'.' if comma else ','}]){_THOUSANDS}$")
            cause = "could have a decimal mark or a thousands separator. Save the numbers with "
            unclear = np.array([bool(doubt.match(value)) for value in values], bool)
            self.refuse(name, unclear[codes], cause + "decimal points and no separators")
            values = [value.replace(",", ".") for value in values]
        parsed = np.fromiter(map(_number, values), float, len(values))
        return self._checked(name, codes, values, parsed, missing, "is not a number. Correct it")

    def booleans(self, name: str, *, missing: bool = False) -> NDArray[np.float64]:
        """A column of 1/0, true/false or yes/no as 1.0 and 0.0, with `missing` as in `numbers`."""
        codes, values = self._distinct(name)
        parsed = np.array([_BOOLEANS.get(value.lower(), np.nan) for value in values])
        cause = "is neither true nor false. Use 1 or 0"
        return self._checked(name, codes, values, parsed, missing, cause)

    def holds_numbers(self, name: str) -> bool:
        """Whether most of this column's distinct values are numbers."""
        return share_of_numbers(self._distinct(name)[1]) > 0.5

    def holds_booleans(self, name: str) -> bool:
        """Whether `booleans` could read this column, and would find a value in it."""
        values = {value.lower() for value in self._distinct(name)[1]}.difference(_MISSING)
        return bool(values) and values <= _BOOLEANS.keys()

    def _column(self, name: str) -> "pd.Series[str]":
        key = column_key(self.require(name))
        positions = [k for k, c in enumerate(self.columns) if c and column_key(c) == key]
        if len(positions) > 1:
            raise InputError(
                f"{self.path}: two columns are named '{name}'. Rename one, or delete that row if "
                "it holds units and not names."
            )
        return self.cells[positions[0]]

    def _distinct(self, name: str) -> tuple[NDArray[np.intp], list[str]]:
        """Long columns repeat few values, so each distinct one is interpreted only once."""
        codes, values = pd.factorize(self._column(name).to_numpy())
        return codes, [value.strip() for value in values]

    def _checked(
        self,
        name: str,
        codes: NDArray[np.intp],
        values: list[str],
        parsed: NDArray[np.float64],
        missing: bool,
        cause: str,
    ) -> NDArray[np.float64]:
        bad = ~np.isfinite(parsed)
        if missing:
            bad[bad] = [values[k].lower() not in _MISSING for k in np.flatnonzero(bad)]
        self.refuse(name, bad[codes], cause + ", or delete the row")
        return parsed[codes]


def defuse(cell: object) -> object:
    """A cell that no spreadsheet runs as a formula. `Table.text` undoes this."""
    return "'" + cell if isinstance(cell, str) and cell.startswith(_FORMULA) else cell


def _number(cell: str) -> float:
    try:
        return np.nan if "_" in cell else float(cell.replace("−", "-"))
    except ValueError:
        return np.nan


def share_of_numbers(cells: Iterable[str]) -> float:
    """Of the cells that hold a value, the share that are numbers."""
    found = [_number(cell.replace(",", ".")) for cell in cells if cell.lower() not in _MISSING]
    return float(np.isfinite(found).mean()) if found else 0.0


def no_column(path: Path, wanted: Iterable[str], found: Iterable[str]) -> MissingColumn:
    """The error for a header that has none of the wanted names."""
    have = ", ".join(name[:40] for name in islice(filter(None, found), 30))
    return MissingColumn(
        f"{path}: no column named {' or '.join(map(repr, wanted))}; the header has "
        f"{have!r}. Name the columns in a row above the data."
    )
