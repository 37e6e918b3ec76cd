"""The layouts in which labs save responses, ratings and confusions, each read as long rows."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamerlab.analysis.neural.common import names, simulated
from metamerlab.errors import InputError
from metamerlab.formats.photographs.folders import ImageLabels, label_key
from metamerlab.formats.tables import Table, column_key, read_table
from metamerlab.formats.tables.cells import MissingColumn, share_of_numbers

Values = Literal["dissimilarity", "similarity", "confusion"]


def _named(words: str) -> tuple[str, ...]:
    return tuple(word + end for end in ("", "_id", "_name") for word in words.split())


IMAGE = _named("image stimulus stim file presented target shown")
FIRST = ("image_a", "image_1", "stimulus_a", "stimulus_1", "stim_a", "stim_1", "first")
SECOND = ("image_b", "image_2", "stimulus_b", "stimulus_2", "stim_b", "stim_2", "second")
UNIT = _named("unit neuron cell cluster voxel vertex channel electrode sensor site")
MEASURE = ("response", "rate", "firing_rate", "spikes", "beta", "amplitude")
RESPONSE = (*MEASURE, "choice", "answer")
COUNT = ("count", "n", "n_trials", "frequency", "proportion")
SUBJECT = _named("subject subj sub observer participant animal monkey mouse")
AREA = _named("area roi region")
APART, ALIKE = ("dissimilarity", "distance", "different"), ("similarity", "same")
RATING = ("rating", "value")
ORDER = ("trial", "repeat", "repetition", "run", "block", "session", "simulated")
MARGINS = ("total", "sum", "all")
_KNOWN = IMAGE + FIRST + SECOND + UNIT + RESPONSE + COUNT + SUBJECT + AREA + APART + ALIKE + RATING
_DESIGN = IMAGE + SUBJECT + AREA + ORDER + ("identity", "view", "angle", "category", "condition")
_NO_UNIT = re.compile(
    rf"(unnamed\d+|{'|'.join(map(column_key, _DESIGN))})?(id|index|idx|number|num|nr|no|deg)?"
)


@dataclass(frozen=True)
class TableRows:
    """One table."""

    kind: Values | Literal["responses"]
    frame: pd.DataFrame
    """Columns: area, subject, image (a number), other (an image's number or a unit), value."""
    simulated: bool
    note: str = ""


def _column(table: Table, position: int) -> Table:
    """One column by itself, since face_30 and face_-30 count as one name."""
    name = table.columns[position] or "first"
    return replace(table, columns=(name,), cells=table.cells[[position]].set_axis([0], axis=1))


def _numbers(table: Table, position: int) -> NDArray[np.float64]:
    alone = _column(table, position)
    return alone.numbers(alone.columns[0], missing=True)


def _present(table: Table, *aliases: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(table.find, aliases))))


def _only(table: Table, *aliases: str) -> str | None:
    """The column of values. A second may be the design's, such as whether a pair was the same."""
    if len(found := _present(table, *aliases)) > 1:
        raise InputError(
            f"{table.path}: either '{found[0]}' or '{found[1]}' could hold the values. Delete the "
            "column that does not."
        )
    return found[0] if found else None


def _units(table: Table) -> "pd.Categorical[str]":
    """Named by all their columns together, since each channel may have its own unit 1."""
    first, *others = [names(table, x) for x in _present(table, *UNIT)] or [
        names(table, *UNIT, default="response")
    ]
    for other in others:
        width = len(other.categories)
        codes, both = pd.factorize(first.codes.astype(np.int64) * width + other.codes)
        joined = zip(first.categories[both // width], other.categories[both % width], strict=True)
        first = pd.Categorical([f"{a} ({b})" for a, b in joined]).take(codes)
    return first


def _counts(table: Table, *cell: str) -> NDArray[np.float64]:
    """How many trials each row stands for."""
    if not (count := table.find("count") or _only(table, *COUNT)):
        return np.ones(len(table))
    cells = pd.DataFrame({x: table.text(x) for x in _present(table, *cell, *SUBJECT, *AREA)})
    if not table.find("count") and cells.duplicated().any():
        raise InputError(
            f"{table.path}: the rows look like single trials, but '{count}' like their number. "
            "Name that column count, or delete it."
        )
    return table.numbers(count)


class Reader:
    """Reads tables, and numbers the stimuli that they name. Each is one image or a folder's."""

    def __init__(self, labels: ImageLabels, values: Values | None, choices: bool) -> None:
        self._labels, self._values, self._choices = labels, values, choices
        self.stimuli: dict[tuple[str, ...], int] = {}
        self._spelled: dict[tuple[Path, tuple[str, ...]], str] = {}

    def _find(self, table: Table, label: str) -> tuple[str, ...]:
        """Two folders' namesakes in one table are two stimuli, which one image cannot show."""
        images = self._labels.find(label)
        before = self._spelled.get((table.path, images), label)
        short, long = sorted((f"/{label_key(x)}" for x in (before, label)), key=len)
        if images and short.count("/") > 1 and not long.endswith(short):
            raise InputError(
                f"{table.path}: '{before}' and '{label}' would both be {images[0]}. Give --images "
                "a folder that holds both, or spell them alike."
            )
        self._spelled[table.path, images] = max(before, label, key=lambda x: len(label_key(x)))
        return images

    def _number(self, images: tuple[str, ...]) -> int:
        return self.stimuli.setdefault(images, len(self.stimuli))

    def _found(self, table: Table, column: str) -> tuple[list[tuple[str, ...]], NDArray[np.intp]]:
        text = table.text(column)
        found = [self._find(table, label) for label in text.categories]
        cause = f"names no image in {self._labels.place}, which has '{self._labels.example}'"
        table.refuse(column, np.array([not x for x in found])[text.codes], cause + ". Correct it")
        return found, text.codes.astype(np.intp)

    def _images(self, table: Table, column: str) -> NDArray[np.intp]:
        found, codes = self._found(table, column)
        return np.array([self._number(images) for images in found])[codes]

    def _square(self, path: Path) -> Table | None:
        """The table, if images' names make a header."""
        for expect in (list(self._labels), ()):
            with suppress(InputError):
                table = read_table(path, expect)
                named = sum(bool(self._labels.find(name)) for name in table.columns)
                if named > max(2, len(table.columns) / 2):
                    return table
        return None

    def read(self, path: Path) -> TableRows:
        """Tell the layout by the header."""
        try:
            table = read_table(path, _KNOWN)
            first = str(table.text(table.require(*FIRST, *IMAGE))[0])
        except InputError as error:
            if square := self._square(path):
                return self._matrix(square)
            if not isinstance(error, MissingColumn):
                raise
            raise InputError(
                f"{path}: no column is named image or stimulus, nor image_a and image_b. A matrix "
                "needs the images' names above its columns and before its rows, such as "
                f"'{self._labels.example}'."
            ) from None
        # What looked like a header may be a matrix's title.
        if not self._labels.find(first) and (square := self._square(path)):
            return self._matrix(square)
        if table.find(*FIRST) and table.find(*SECOND):
            return self._pairs(table)
        image = table.require(*IMAGE)
        if table.find(*UNIT) or table.find(*RESPONSE):
            if self._choices and not table.find(*UNIT):
                return self._confusions(table, image)
            column = _only(table, *MEASURE, *RATING, "count") or table.require(*RESPONSE, *COUNT)
            value = table.numbers(column, missing=True)
            rows = self._rows("responses", table, self._images(table, image), _units(table), value)
            # Sessions are named, because they may each number their own units.
            used = {"", image, column, table.find(*SUBJECT), table.find(*AREA)}
            used |= {*_present(table, *UNIT, *ORDER)} - {table.find("session")}
            unused = ", ".join(name for name in table.columns if name not in used)
            note = f"Rows count as repeats whatever they hold in {unused[:200]}."
            return replace(rows, note=note) if unused else rows
        return self._matrix(table) if self._heads_images(table, image) else self._wide(table, image)

    def _rows(
        self, kind: Values | Literal["responses"], table: Table, *columns: object, times: int = 1
    ) -> TableRows:
        rows = np.tile(np.arange(len(table)), times)
        frame = pd.DataFrame(dict(zip(("image", "other", "value"), columns, strict=True)))
        frame["area"] = names(table, *AREA, default="").take(rows)
        frame["subject"] = names(table, *SUBJECT, default=str(table.path)).take(rows)
        return TableRows(kind, frame.dropna(subset="value"), simulated(table))

    def _pairs(self, table: Table) -> TableRows:
        aliases = *APART, *ALIKE, *RATING, *RESPONSE
        column = _only(table, *aliases) or table.require(*aliases)
        named: Values | None = None
        if column in (table.find(*APART), table.find(*ALIKE)):
            named = "dissimilarity" if table.find(*APART) else "similarity"
        if not (kind := self._values or named):
            raise InputError(
                f"{table.path}: is a high '{column}' alike or unlike? Name the column similarity "
                "or dissimilarity, or give --values."
            )
        read = table.booleans if table.holds_booleans(column) else table.numbers
        value = read(column, missing=True)
        first, second = (self._images(table, table.require(*each)) for each in (FIRST, SECOND))
        return self._rows(kind, table, first, second, value)

    def _confusions(self, table: Table, image: str) -> TableRows:
        answer = table.require(*RESPONSE)
        missed = table.text(answer).isin(["", "NA", "NaN", "nan", "None"])
        table = replace(table, cells=table.cells[~missed])
        if not len(table):
            raise InputError(f"{table.path}: the column '{answer}' is empty. Fill it in.")
        # Where an answer is an identity's folder, so is each of its images.
        whole = {name: found for found in self._found(table, answer)[0] for name in found}
        shown, codes = self._found(table, image)
        rows = np.array([self._number(whole.get(images[0], images)) for images in shown])[codes]
        value = _counts(table, image, answer)
        return self._rows("confusion", table, rows, self._images(table, answer), value)

    def _wide(self, table: Table, image: str) -> TableRows:
        units = [
            k
            for k in table.cells.columns.astype(int)
            if not _NO_UNIT.fullmatch(column_key(table.columns[k]))
            and share_of_numbers(table.cells[k].unique()[:50]) > 0
        ]
        if not units:
            table.require(*RESPONSE)
        labels = [table.columns[k] for k in units]
        if len(set(labels)) < len(labels):
            raise InputError(f"{table.path}: two columns have one name. Rename one.")
        other = pd.Categorical(labels).repeat(len(table))
        value = np.concatenate([_numbers(table, k) for k in units])
        images = np.tile(self._images(table, image), len(units))
        rows = self._rows("responses", table, images, other, value, times=len(units))
        listed = labels if len(labels) < 9 else [*labels[:4], "...", *labels[-4:]]
        return replace(rows, note=f"Each of these columns counts as a unit: {', '.join(listed)}.")

    def _heads_images(self, table: Table, image: str) -> bool:
        """Whether the columns are images. Numbers may be units, unless the rows have the same."""
        across = {label_key(name) for name in table.columns if self._labels.find(name)}
        if all(map(str.isdecimal, across)):
            return across == {*map(label_key, table.text(image).categories)} - {*MARGINS}
        return len(across) > len(table.columns) / 2

    def _matrix(self, table: Table) -> TableRows:
        across = [k for k, name in enumerate(table.columns) if self._labels.find(name)]
        skipped = {column_key(name) for name in (*SUBJECT, *AREA, *ORDER, *MARGINS)}
        others = [
            k
            for k in table.cells.columns.astype(int)
            if k not in across and column_key(table.columns[k]) not in skipped
        ]
        # The rows' names come just before the first column, or else after the last.
        before = [k for k in others if k < across[0]]
        if not others:
            raise InputError(f"{table.path}: the rows have no names. Put them in the first column.")
        corner = before[-1] if before else others[-1]
        if extra := [table.columns[k] for k in others if k != corner and table.columns[k]]:
            raise InputError(
                f"{table.path}: column '{extra[0]}' names no image in {self._labels.place}, which "
                f"has '{self._labels.example}'. Correct it."
            )
        table = replace(table, cells=table.cells[~table.cells[corner].str.lower().isin(MARGINS)])
        down = _column(table, corner)
        image = np.tile(self._images(down, down.columns[0]), len(across))
        other = np.repeat(
            [self._number(self._find(table, table.columns[k])) for k in across], len(table)
        )
        value = np.concatenate([_numbers(table, k) for k in across])
        kind = self._values or _meaning(table.path, image, other, value)
        return self._rows(kind, table, image, other, value, times=len(across))


def _meaning(
    path: Path, row: NDArray[np.intp], column: NDArray[np.intp], value: NDArray[np.float64]
) -> Values:
    """What a matrix holds, where its diagonal and its symmetry leave no doubt."""
    cells = pd.Series(value).groupby([row, column]).mean().dropna().unstack()
    images = cells.index.union(cells.columns)
    matrix = cells.reindex(index=images, columns=images).to_numpy()
    diagonal, rest = matrix.diagonal(), matrix[~np.eye(len(matrix), dtype=bool)]
    rest = rest[np.isfinite(rest)]
    symmetric = not (abs(matrix - matrix.T) > 1e-6 * abs(rest).max(initial=0)).any()
    if len(rest) and np.isfinite(diagonal).all():
        if symmetric and abs(diagonal).max() <= 1e-6 * rest.max() and rest.mean() > 0:
            return "dissimilarity"
        if symmetric and np.ptp(diagonal) <= 1e-6 * diagonal.max() and diagonal.min() >= rest.max():
            return "similarity"
        if not symmetric and diagonal.mean() > rest.mean() and rest.min() >= 0:
            return "confusion"
    raise InputError(
        f"{path}: the diagonal does not show what this matrix holds. Give --values confusion, "
        "similarity or dissimilarity."
    )
