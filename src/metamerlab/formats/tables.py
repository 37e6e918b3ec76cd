"""The one reader and writer of tables, which takes them as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing

MAX_BYTES = 2**31
MAX_WORKBOOK_BYTES = 2**29
"""After unpacking."""
MAX_ROWS = 10_000_000
MAX_COLUMNS = 2000
MAX_ROW_CHARACTERS = 2**16
HEADER_ROWS = 100
"""The header must be among this many first rows."""
CELLS_AT_ONCE = 2**20

_SEPARATORS = (",", ";", "\t", "|", " ")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".")
_BOOLEANS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y", "correct"), 1.0)
_BOOLEANS |= dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n", "incorrect"), 0.0)
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_DECIMAL_COMMA = re.compile(rf"(?!{_THOUSANDS}$)[-+]?\d*,\d+([eE][-+]?\d+)?$")
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_ESCAPED = tuple("'" + start for start in _FORMULA)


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
            raise _no_column(self.path, names, self.columns)
        return found

    def subset(self, keep: NDArray[np.bool_]) -> "Table":
        """The rows where `keep` is true, still under their own numbers."""
        return Table(self.path, self.columns, self.cells[keep], self.decimal_comma)

    def refuse(self, name: str, bad: NDArray[np.bool_], cause: str) -> None:
        """Raise an error that names the first cell of this column where `bad` is true, if any."""
        if bad.any():
            column, row = self._column(name), int(bad.argmax())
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
            comma = self.decimal_comma or any(map(_DECIMAL_COMMA.match, values))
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

    def _column(self, name: str) -> "pd.Series[str]":
        key = column_key(self.require(name))
        positions = [k for k, c in enumerate(self.columns) if c and column_key(c) == key]
        if len(positions) > 1:
            raise InputError(f"{self.path}: two columns are named '{name}'. Rename one.")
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


def read_table(
    path: Path | str, expect: Collection[str], *, keep: Collection[str] | None = None
) -> Table:
    """Read delimited UTF-8 text or an ``.xlsx`` workbook.

    Parameters
    ----------
    path
        Commas, semicolons, tabs, bars or spaces may separate the cells. Empty rows are skipped.
    expect
        Column names by which the header is known: it is the row that holds most of them.
        Whatever lies above it is skipped.
    keep
        The only columns that will be asked for, which saves memory. All if None.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES >> 30} GiB. Split the table.")
    try:
        with _open(path, expect) as file:
            header = _find_header(path, file, expect)
            if not header.matches:
                raise _no_column(path, expect, header.names)
            cells = pd.concat(_read_cells(path, file, header, keep))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx.") from None
    if not len(cells):
        raise InputError(f"{path}: there are no rows below the header. Check the file.")
    sample = cells.head(HEADER_ROWS).to_numpy().ravel()
    comma = header.separator != "," and any(_DECIMAL_COMMA.match(c.strip()) for c in sample)
    return Table(path, header.names, cells, comma)


def write_table(
    path: Path | str, frame: pd.DataFrame, *, missing: str = "", append: bool = False
) -> None:
    """Write CSV, or tab-separated text if `path` ends in ``.tsv``.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `Table.text`
    takes off again. With `append`, rows are added to the file if there is one.
    """
    path = Path(path)
    safe = frame.rename(columns=_defuse)
    for name in safe.select_dtypes(exclude=["number", "bool", "datetime"]):
        if any(_defuse(cell) is not cell for cell in safe[name].unique()):
            safe[name] = safe[name].map(_defuse)
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    append = append and path.exists()
    with nullcontext(path) if append else replacing(path) as target:
        safe.to_csv(
            target,
            mode="a",
            header=not append,
            sep=separator,
            na_rep=missing,
            index=False,
            lineterminator="\n",
        )


class _Header(NamedTuple):
    matches: int
    names: tuple[str, ...]
    separator: str
    row: int


class _Rows(io.StringIO):
    """Hands pandas whole rows, so that an endless one is refused before it fills the memory."""

    def __init__(self, path: Path, file: TextIO) -> None:
        super().__init__()
        self._path, self._file = path, file

    def read(self, size: int | None = -1, /) -> str:
        return self._file.read(MAX_ROW_CHARACTERS) + _line(self._path, self._file)


def _line(path: Path, file: TextIO) -> str:
    if len(line := file.readline(MAX_ROW_CHARACTERS)) == MAX_ROW_CHARACTERS:
        raise InputError(
            f"{path}: a row is over the limit of {MAX_ROW_CHARACTERS:,} characters. Check that "
            "this is a table."
        )
    return line


def _defuse(cell: object) -> object:
    return "'" + cell if isinstance(cell, str) and cell.startswith(_FORMULA) else cell


def _number(cell: str) -> float:
    try:
        return np.nan if "_" in cell else float(cell.replace("−", "-"))
    except ValueError:
        return np.nan


def _no_column(path: Path, wanted: Iterable[str], found: Iterable[str]) -> InputError:
    have = ", ".join(name[:40] for name in islice(filter(None, found), 30))
    return InputError(
        f"{path}: no column named {' or '.join(map(repr, wanted))}; the header has "
        f"{have!r}. Name the columns in a row above the data."
    )


def _open(path: Path, expect: Collection[str]) -> TextIO:
    """The table as text: the file itself, or the workbook's one sheet that has the header."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return path.open(encoding="utf-8-sig")
    sheets = _sheets(path)
    matches = {name: _find_header(path, text, expect).matches for name, text in sheets.items()}
    best = [name for name in sheets if matches[name] == max(matches.values())]
    if len(best) > 1 and matches[best[0]]:
        raise InputError(f"{path}: sheets {best} all hold such a table. Save each by itself.")
    return sheets[best[0]] if best else io.StringIO()


def _sheets(path: Path) -> dict[str, io.StringIO]:
    import openpyxl

    sheets = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise ValueError(f"it unpacks to over {MAX_WORKBOOK_BYTES >> 20} MiB")
        with path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong extent.
                sheets[sheet.title] = io.StringIO()
                writer = csv.writer(sheets[sheet.title], lineterminator="\n")
                writer.writerows(islice(sheet.values, 2**20))
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise InputError(f"{path}: cannot read this workbook ({error}). Save it as CSV.") from None
    return sheets


def _find_header(path: Path, file: TextIO, expect: Collection[str]) -> _Header:
    keys = set(map(column_key, expect))
    file.seek(0)
    candidates = [_Header(0, (), ",", 0)]
    for row in range(1, HEADER_ROWS + 1):
        line = _line(path, file)
        for separator in (s for s in _SEPARATORS if s in line or s == ","):
            text = " ".join(line.lstrip("#").split()) if separator == " " else line
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            names = tuple(cell.strip() for cell in cells)
            matches = len(keys.intersection(map(column_key, names)))
            candidates.append(_Header(matches, names, separator, row))

    def rank(header: _Header) -> tuple[bool, bool, int, int]:
        # A title in words can hold the column names too, so spaces are the last resort.
        named = sum(map(bool, header.names))
        delimited = header.separator != " " and named > 1
        return header.matches > 0, delimited, header.matches, named

    return max(candidates, key=rank)


def _read_cells(
    path: Path, file: TextIO, header: _Header, keep: Collection[str] | None
) -> Iterator[pd.DataFrame]:
    width = max(k for k, name in enumerate(header.names) if name) + 1
    if len(header.names) > MAX_COLUMNS:
        raise InputError(f"{path}: over the limit of {MAX_COLUMNS} columns. Remove some.")
    keys = set(map(column_key, header.names if keep is None else keep))
    kept = [k for k in range(width) if column_key(header.names[k]) in keys]
    file.seek(0)
    for _ in range(header.row):
        file.readline()
    cure = "Put quotes around cells that hold the separator, or name the extra column."
    spare = len(header.names) + 2
    try:
        for chunk in pd.read_csv(
            _Rows(path, file),
            sep=r"\s+" if header.separator == " " else header.separator,
            header=None,
            names=range(spare),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=CELLS_AT_ONCE // spare,
            low_memory=False,
        ):
            if not isinstance(chunk.index, pd.RangeIndex):  # pandas made the excess an index.
                raise InputError(f"{path}: row {header.row + 1} has too many cells. {cure}")
            if chunk.index.stop > MAX_ROWS:
                raise InputError(f"{path}: over the limit of {MAX_ROWS:,} rows. Split the table.")
            chunk.index += header.row + 1
            filled = chunk.to_numpy() != ""
            if (extra := filled[:, width:].any(axis=1)).any():
                raise InputError(f"{path}: row {chunk.index[extra][0]} has too many cells. {cure}")
            yield chunk.loc[filled.any(axis=1), kept]
    except pd.errors.ParserError as error:
        if place := re.search(r"in line (\d+)", str(error)):
            row = header.row + int(place[1])
            raise InputError(f"{path}: row {row} has too many cells. {cure}") from None
        raise InputError(f"{path}: a quote is never closed ({error}). Close it.") from None
