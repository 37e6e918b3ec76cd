"""Images that another program made, as a stimulus set and a protocol that shows it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.errors import InputError
from metamerlab.formats.pair_sets import write_ready
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.profile import read_profile
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.formats.tables import Table, read_table
from metamerlab.geometry import Geometry, Projection
from metamerlab.progress import Progress
from metamerlab.stimuli.image_files import read_image, to_color, to_gray
from metamerlab.stimuli.images import Image
from metamerlab.workflows.exchange.imported_set import Entry, write_imported
from metamerlab.workflows.keywords import check_choice

MAX_FILES = 100_000
ENCODINGS = (*get_args(Encoding), "display")
NO_MODEL = ("", "original", "na", "nan", "none")


@dataclass(frozen=True)
class Imported:
    """What `import_stimuli` wrote."""

    path: Path
    protocol: Path
    images: int
    warnings: tuple[str, ...]


class _Row(NamedTuple):
    file: Path
    encoding: str
    image: str
    model: str
    level: float
    """The scaling or the level. NaN for an original."""
    seed: float


def import_stimuli(
    table: Path | str,
    out: Path | str,
    *,
    ppd: float | None = None,
    rig: Path | str | None = None,
    fixation: tuple[float, float] | None = None,
    encoding: Encoding = "auto",
    color: bool | None = None,
    replace: bool = False,
    progress: Progress | None = None,
) -> Imported:
    """Make a set of the files that a table lists, and beside it a protocol, unless one is there.

    Parameters
    ----------
    table
        With the columns `file`, `image`, `model` and `scaling`, and perhaps `seed` and `encoding`.
        An original has no scaling. Other stimuli than metamers have a `level` in its place.
    ppd, rig
        Either gives the pixels per degree. By default they are the table's `pixels_per_degree`,
        or else those of ``rig.toml`` beside `out`.
    fixation
        (x, y) in pixels from the top left. By default the table's, or else the center.
    encoding
        For the files whose row gives none.
    color
        By default, whether the first file is in color.
    """
    check_choice("--encoding", encoding, Encoding)
    out = Path(out)
    if rig and ppd is not None:
        raise InputError("Give only one of --rig and --ppd.")
    listed = read_table(table, ("file", "image"))
    if len(listed) > MAX_FILES:
        raise InputError(f"{table}: over the limit of {MAX_FILES:,} files. Split the table.")
    level = _level_column(listed)
    rows = _rows(listed, level, encoding)
    profile = Path(rig or out.with_name("rig.toml"))
    reader = _Reader(rows, profile, color)
    geometry = _geometry(listed, reader.shape, ppd, profile, bool(rig), fixation)
    warnings: list[str] = []
    if level == "level":
        design = _design(listed, rows, reader)
        protocol = write_ready(
            out, design, geometry, color=reader.color, replace=replace, progress=progress
        )
    else:
        entries = _entries(listed, rows, reader)
        protocol, warnings = write_imported(
            out, entries, geometry, color=reader.color, replace=replace, progress=progress
        )
    return Imported(out, protocol, len(rows), tuple(warnings))


def _level_column(table: Table) -> str:
    present = [name for name in ("scaling", "level") if table.find(name)]
    filled = [name for name in present if np.isfinite(table.numbers(name, missing=True)).any()]
    if len(filled) != 1:
        raise InputError(
            f"{table.path}: needs numbers in one of the columns 'scaling' (for metamers) and "
            "'level' (for other stimuli). Give each kind a table of its own."
        )
    return filled[0]


def _text(table: Table, name: str) -> list[str]:
    return list(table.text(name)) if table.find(name) else [""] * len(table)


def _file(table: Table, cell: str) -> Path:
    """Relative to the table, which may have been written on Windows."""
    return table.path.parent / cell.replace("\\", "/")


def _rows(table: Table, level: str, encoding: str) -> list[_Row]:
    def refuse(column: str, bad: list[bool], cause: str) -> None:
        table.refuse(column, np.array(bad), cause)

    files = [_file(table, cell) for cell in table.text("file")]
    refuse(
        "file", [not file.is_file() for file in files], "is no file. Give its path from the table"
    )
    images, models = list(table.text("image")), list(table.text("model"))
    refuse("image", [not 0 < len(x) <= 200 for x in images], "is no name. Use 1 to 200 characters")
    levels = table.numbers(level, missing=True)
    is_test = np.isfinite(levels)
    top = 3 if level == "scaling" else np.inf
    within = "above 0 and at most 3" if level == "scaling" else "above 0"
    table.refuse(level, (levels <= 0) | (levels > top), f"is not {within}. An original has none")
    has_model = np.array([model.lower() not in NO_MODEL for model in models])
    table.refuse(
        level, has_model & ~is_test, f"is no {level}. Only an original has none, nor a model"
    )
    table.refuse("model", is_test & ~has_model, "is no model. Name what made the image")
    refuse("model", [len(model) > 60 for model in models], "is over 60 characters. Shorten it")
    seeds = np.full(len(table), np.nan)
    if table.find("seed"):
        seeds = table.numbers("seed", missing=True)
        table.refuse("seed", (seeds < 0) | (seeds % 1 > 0), "is no whole number from 0. Correct it")
    encodings = [cell.lower() or encoding for cell in _text(table, "encoding")]
    refuse(
        "encoding", [x not in ENCODINGS for x in encodings], f"is none of {', '.join(ENCODINGS)}"
    )
    return list(map(_Row, files, encodings, images, models, levels.tolist(), seeds.tolist()))


class _Reader:
    """Reads files as linear light, all of the first one's size and color."""

    def __init__(self, rows: list[_Row], profile: Path, color: bool | None) -> None:
        if any(row.encoding == "display" for row in rows):
            self._display = DisplayTable.from_profile(read_profile(profile))
        first = self._linear(rows[0])
        self.shape = first.shape[0], first.shape[1]
        self.color = _has_color(first) if color is None else color
        self._chosen = color is not None

    def _linear(self, row: _Row) -> Image:
        if row.encoding == "display":
            return self._display.decode(
                np.rint(255 * read_image(row.file, "linear").image).astype(int)
            )
        return read_image(row.file, row.encoding).image  # type: ignore[arg-type]

    def __call__(self, row: _Row) -> Image:
        image = self._linear(row)
        if image.shape[:2] != self.shape:
            raise InputError(
                f"{row.file}: has {image.shape[1]} × {image.shape[0]} pixels, and the first file "
                f"{self.shape[1]} × {self.shape[0]}. Give each size a table of its own."
            )
        if not (self.color or self._chosen) and _has_color(image):
            raise InputError(
                f"{row.file}: is in color, and the first is not. Give --color or --gray."
            )
        return to_color(image) if self.color else to_gray(image)


def _has_color(image: Image) -> bool:
    return image.ndim == 3 and bool(np.ptp(image, axis=2).any())


def _constant(table: Table, name: str) -> float | None:
    """The one number in a column that holds for the whole set."""
    if not table.find(name):
        return None
    values = table.numbers(name)
    table.refuse(name, values != values[0], "differs from the first row's. A set has only one")
    return float(values[0])


def _geometry(
    table: Table,
    shape: tuple[int, int],
    ppd: float | None,
    profile: Path,
    is_named: bool,
    fixation: tuple[float, float] | None,
) -> Geometry:
    if ppd is None and not is_named:
        ppd = _constant(table, "pixels_per_degree")
    if ppd is None:
        if not (is_named or profile.is_file()):
            raise InputError(
                f"{table.path}: has no column 'pixels_per_degree', and there is no {profile} to "
                "give them. Add --ppd or --rig."
            )
        ppd = read_profile(profile).screen.pixels_per_degree
    x, y = fixation or (_constant(table, "fixation_x_px"), _constant(table, "fixation_y_px"))
    row = (shape[0] - 1) / 2 if y is None else y
    column = (shape[1] - 1) / 2 if x is None else x
    projection: Projection = "exact" if _text(table, "projection")[0] == "exact" else "linear"
    return Geometry(*shape, ppd, (row, column), projection)


def _repeats(keys: list[object]) -> NDArray[np.bool_]:
    """Which keys have come before. None never has."""
    seen: Counter[object] = Counter()
    repeats = []
    for key in keys:
        repeats.append(key is not None and seen[key] > 0)
        seen[key] += 1
    return np.array(repeats)


def _entries(table: Table, rows: list[_Row], read: Callable[[_Row], Image]) -> list[Entry]:
    originals: list[object] = [row.image if np.isnan(row.level) else None for row in rows]
    table.refuse("image", _repeats(originals), "has a second original. Give this row its scaling")
    known = set(originals)
    lacking = np.array([row.image not in known for row in rows])
    table.refuse("image", lacking, "has no original. Add a row for it, with no model or scaling")
    made = [None if np.isnan(row.level + row.seed) else row[2:] for row in rows]
    table.refuse("seed", _repeats([*made]), "is there twice for this image, model and scaling")
    return [
        Entry(
            file=row.file,
            image=row.image,
            model=None if np.isnan(row.level) else row.model,
            scaling=None if np.isnan(row.level) else row.level,
            seed=None if np.isnan(row.level + row.seed) else int(row.seed),
            encoding=row.encoding,
            read=partial(read, row),
        )
        for row in rows
    ]


def _design(table: Table, rows: list[_Row], read: Callable[[_Row], Image]) -> Design:
    """Each test against its `reference`, or else against the one original of its image."""
    pictures = [Picture(f"{row.file.stem}-{k}", partial(read, row)) for k, row in enumerate(rows)]
    by_file = {row.file: picture for row, picture in zip(rows, pictures, strict=True)}
    originals: dict[str, list[Picture]] = {}
    for row, picture in zip(rows, pictures, strict=True):
        if np.isnan(row.level):
            originals.setdefault(row.image, []).append(picture)
    pairs, unpaired = [], np.zeros(len(rows), bool)
    for k, (row, named) in enumerate(zip(rows, _text(table, "reference"), strict=True)):
        found = [by_file.get(_file(table, named))] if named else originals.get(row.image, [])
        if np.isnan(row.level):
            continue
        if len(found) == 1 and found[0]:
            pairs.append(Pair(row.model, row.image, row.level, found[0], pictures[k]))
        else:
            unpaired[k] = True
    cure = "List one original of its image, or name a listed file in a column 'reference'"
    table.refuse("file", unpaired, f"has no one image to be compared with. {cure}")
    return Design("level", "Which image was changed?", pairs)
