"""The one reader and writer of tables, which takes them as people and spreadsheets save them."""

import csv
import errno
import io
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import accumulate, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from metamerlab.errors import InputError
from metamerlab.formats.files import naming, replacing
from metamerlab.formats.tables.cells import (
    DECIMAL_COMMA,
    Table,
    column_key,
    defuse,
    no_column,
    share_of_numbers,
)

__all__ = ["Table", "column_key", "read_table", "write_table"]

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


def read_table(
    path: Path | str,
    expect: Collection[str],
    *,
    keep: Collection[str] | None = None,
    sample: bool = False,
) -> Table:
    """Read delimited UTF-8 text or an ``.xlsx`` workbook.

    Parameters
    ----------
    path
        Commas, semicolons, tabs, bars or spaces may separate the cells. Empty rows are skipped.
    expect
        Column names by which the header is known: it is the row that holds most of them.
        Whatever lies above it is skipped. With no names, it is the row above the first row of
        numbers, and if there is none, the columns are called ``1``, ``2`` and so on.
    keep
        The only columns that will be asked for, which saves memory. All if None.
    sample
        Read only the first million cells or so.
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
                raise (
                    no_column(path, expect, header.names)
                    if expect
                    else InputError(f"{path}: no row of numbers was found. Check the file.")
                )
            chunks = _read_cells(path, file, header, keep)
            cells = pd.concat(islice(chunks, 1) if sample else chunks)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx.") from None
    if not len(cells):
        raise InputError(f"{path}: there are no rows below the header. Check the file.")
    first_cells = cells.head(HEADER_ROWS).to_numpy().ravel()
    comma = header.separator != "," and any(DECIMAL_COMMA.match(c.strip()) for c in first_cells)
    return Table(path, header.names, cells, comma)


def write_table(path: Path | str, frame: pd.DataFrame, *, missing: str = "") -> None:
    """Write CSV, or tab-separated text if `path` ends in ``.tsv``.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `Table.text`
    takes off again.
    """
    path = Path(path)
    safe = frame.rename(columns=defuse)
    for name in safe.select_dtypes(exclude=["number", "bool", "datetime"]):
        if any(defuse(cell) is not cell for cell in safe[name].unique()):
            safe[name] = safe[name].map(defuse)
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    # Importing colour-science sets NumPy to print 12 digits, and pandas would follow.
    with replacing(path) as temporary, np.printoptions(legacy=False):
        safe.to_csv(temporary, sep=separator, na_rep=missing, index=False, lineterminator="\n")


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


@contextmanager
def _open(path: Path, expect: Collection[str]) -> Iterator[TextIO]:
    """The table as text: the file itself, or the workbook's one sheet that has the header."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        with path.open(encoding="utf-8-sig") as file:
            yield file
        return
    with TemporaryDirectory() as folder:
        with naming(Path(folder).parent):
            sheets = _unpack(path, Path(folder))
        matches = {}
        for name, text in sheets.items():
            with text.open(encoding="utf-8") as file:
                matches[name] = _find_header(path, file, expect).matches
        best = [name for name in sheets if matches[name] == max(matches.values())]
        if len(best) > 1 and matches[best[0]]:
            raise InputError(f"{path}: sheets {best} all hold such a table. Save each by itself.")
        with sheets[best[0]].open(encoding="utf-8") if best else io.StringIO() as file:
            yield file


def _unpack(path: Path, folder: Path) -> dict[str, Path]:
    """Write each sheet into `folder` as CSV."""
    import openpyxl

    sheets: dict[str, Path] = {}
    too_large = ValueError(f"it unpacks to over the limit of {MAX_WORKBOOK_BYTES >> 20} MiB")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise too_large
        # A small workbook can repeat one long text, or have a cell far to the right of each row.
        room = MAX_WORKBOOK_BYTES
        with path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong extent.
                sheets[sheet.title] = folder / f"{len(sheets)}.csv"
                with sheets[sheet.title].open("w", encoding="utf-8", newline="") as text:
                    writer = csv.writer(text, lineterminator="\n")
                    for number, row in enumerate(sheet.values):
                        if number == 2**20:
                            raise ValueError(f"a sheet has over Excel's limit of {number:,} rows")
                        if (room := room - writer.writerow(row) - 8 * len(row)) < 0:
                            raise too_large
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(f"{path}: cannot read this workbook ({error}). Save it as CSV.") from None
    return sheets


def _find_header(path: Path, file: TextIO, expect: Collection[str]) -> _Header:
    keys = set(map(column_key, expect))
    file.seek(0)
    if not keys:
        return _header_of_numbers([_line(path, file) for _ in range(HEADER_ROWS)])
    candidates = [_Header(0, (), ",", 0)]
    for row in range(1, HEADER_ROWS + 1):
        line = _line(path, file)
        for separator in (s for s in _SEPARATORS if s in line or s == ","):
            names = _split(line, separator)
            matches = len(keys.intersection(map(column_key, names)))
            candidates.append(_Header(matches, names, separator, row))

    def rank(header: _Header) -> tuple[bool, bool, int, int]:
        # A title in words can hold the column names too, so spaces are the last resort.
        named = sum(map(bool, header.names))
        delimited = header.separator != " " and named > 1
        return header.matches > 0, delimited, header.matches, named

    return max(candidates, key=rank)


def _split(line: str, separator: str) -> tuple[str, ...]:
    text = " ".join(line.lstrip("#").split()) if separator == " " else line
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return tuple(cell.strip() for cell in cells)


def _header_of_numbers(lines: list[str]) -> _Header:
    above = 0
    for row, line in enumerate(lines, 1):
        if not line.strip("".join(_SEPARATORS) + "\n"):
            continue
        splits = {separator: _split(line, separator) for separator in _SEPARATORS}
        shares = {separator: share_of_numbers(cells) for separator, cells in splits.items()}
        separator = max(splits, key=lambda s: (shares[s], len(splits[s])))
        counted = tuple(map(str, range(len(splits[separator]) + 1)))
        # A title may hold a number, and pandas calls unnamed columns 0, 1, 2.
        numeric = shares[separator] >= (1 if separator == " " else 0.5)
        if numeric and not line.startswith("#") and (above or splits[separator] != counted[:-1]):
            names = _split(lines[above - 1], separator) if above else ()
            is_title = not any(names[1:]) and any(splits[separator][1:])
            if is_title or not above:
                names = counted[1:]
            return _Header(any(names), names, separator, above)
        above = row
    return _Header(0, (), ",", 0)


def _read_cells(
    path: Path, file: TextIO, header: _Header, keep: Collection[str] | None
) -> Iterator[pd.DataFrame]:
    width = max(k for k, name in enumerate(header.names) if name) + 1
    if len(header.names) > MAX_COLUMNS:
        raise InputError(f"{path}: over the limit of {MAX_COLUMNS} columns. Remove some.")
    keys = set(map(column_key, header.names if keep is None else keep))
    kept = [k for k in range(width) if column_key(header.names[k]) in keys]
    file.seek(0)
    # Counting lines takes far less time than parsing them, and no memory.
    lines = accumulate(text.count("\n") for text in iter(_Rows(path, file).read, ""))
    if any(count - header.row > MAX_ROWS for count in lines):
        raise InputError(f"{path}: over the limit of {MAX_ROWS:,} rows. Split the table.")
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
