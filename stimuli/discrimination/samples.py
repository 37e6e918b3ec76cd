"""Training samples, from arrays, tables and photographs."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.formats.photographs import SUFFIXES, UNREADABLE, find
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.progress import Progress
from metamerlab.stimuli.discrimination.base import MIN_ROWS, Floats, about, check_size, checked_rows
from metamerlab.stimuli.discrimination.colors import ColorSpace, to_uv

EMBEDDED = tuple(f"skimage:{name}" for name in ("astronaut", "chelsea", "coffee", "rocket"))
DEFAULT_PIXELS = 20_000
DARK = 0.02
"""Pixels below this share of their image's highlights have a chromaticity that is mostly noise."""


@dataclass(frozen=True)
class Samples:
    """Rows of numbers, and where they came from."""

    values: Floats
    columns: tuple[str, ...]
    """Empty if they have no names."""
    color: bool
    """Whether they are chromaticities, in CIE 1976 u′v′."""
    sources: tuple[tuple[str, str], ...] = ()
    """Each file's name and SHA-256."""

    @property
    def label(self) -> str:
        """For messages and figures."""
        names = ", ".join(name for name, _ in self.sources[:4]) or "The samples"
        more = len(self.sources) - 4
        return f"{names} and {more} more" if more > 0 else names

    def like(self, other: "Samples") -> "Samples":
        """With the columns of `other`, in their order. It is an error if they cannot be matched."""
        if self.color != other.color:
            raise InputError(
                f"{self.label} and {other.label}: only one holds colors. Give --color."
            )
        if self.columns and other.columns and self.columns != other.columns:
            from metamerlab.formats.tables.cells import column_key, no_column

            keys = list(map(column_key, self.columns))
            if absent := [name for name in other.columns if column_key(name) not in keys]:
                raise no_column(Path(self.label), absent[:1], self.columns)
            order = [keys.index(column_key(name)) for name in other.columns]
            return replace(self, values=self.values[:, order], columns=other.columns)
        if (width := self.values.shape[1]) != other.values.shape[1]:
            raise InputError(
                f"{self.label}: has {width} columns, and {other.label} has "
                f"{other.values.shape[1]}. Give both the same, with one sample in each row."
            )
        return self


@dataclass(frozen=True)
class Reading:
    """How files are taken."""

    columns: Sequence[str] = ()
    """Those to take of a table. By default all, or those that `color` is named for."""
    color: ColorSpace | None = None
    """What the columns, or the channels of an ``.npy`` image, hold. Images are RGB by default."""
    encoding: Encoding = "auto"
    pixels: int = DEFAULT_PIXELS
    """Drawn from all the images together, and equally from each."""


def read_samples(
    sources: Sequence[Path | str],
    rng: np.random.Generator,
    reading: Reading | None = None,
    progress: Progress | None = None,
) -> Samples:
    """Read one table or ``.npy`` array with a sample in each row, or the colors of images.

    An image is a photograph, a folder of them, ``skimage:NAME`` or a linear (height, width, 3)
    array. With no sources, the embedded photographs are read.
    """
    reading = reading or Reading()
    entries = [str(source) for source in sources] or EMBEDDED
    if all(map(is_image, entries)):
        return _image_colors(entries, rng, reading, progress)
    if len(entries) > 1:
        raise InputError(f"{', '.join(entries[:4])}: give one table or array, or only images.")
    path = Path(entries[0])
    names: tuple[str, ...] = ()
    if path.suffix.lower() in (".npz", ".mat", ".h5", ".hdf5"):
        raise InputError(f"{path}: samples are not read from this format. Save .npy or a table.")
    if path.suffix.lower() != ".npy":
        from metamerlab.stimuli.discrimination.columns import read_columns  # It loads pandas.

        array, names = read_columns(path, reading.columns, reading.color)
    elif reading.columns:
        raise InputError(f"{path}: an array's columns have no names. Leave out --column.")
    else:
        array = _array(path)
    with about(path):
        values = checked_rows(array[:, None] if array.ndim == 1 else array)
        if reading.color:
            chromaticities(values, reading.color)  # Errors quote the numbers as they were given.
            _check_linear(values, reading)
            values, names = _unrounded_uv(values, reading.color, rng), ("u'", "v'")
    with path.open("rb") as file:
        source = path.name, hashlib.file_digest(file, "sha256").hexdigest()
    return Samples(values, names, bool(reading.color), (source,))


def is_image(entry: str) -> bool:
    """Whether a source is an image or a folder of them, and not rows of samples."""
    path = Path(entry)
    if path.suffix.lower() == ".npy":
        return _array(path).ndim == 3
    named = entry.startswith("skimage:") or path.suffix.lower() in SUFFIXES + UNREADABLE
    return named or path.is_dir()


def images(
    entries: Sequence[str], reading: Reading, progress: Progress | None = None
) -> Iterator[tuple[tuple[str, str], NDArray[Any], bool, int]]:
    """Each image: its source, its linear values, whether it was gamma-encoded, and its quota."""
    if reading.columns or reading.color in ("xy", "uv"):
        raise InputError(
            "Images hold rgb or xyz, and have no columns. Correct --color or --column."
        )
    check_size(reading.pixels, 2)
    found = [photograph for entry in entries for photograph in find(entry, Path())]
    for k, photograph in enumerate(found):
        if photograph.path.suffix.lower() == ".npy":
            image, encoded = _array(photograph.path), False
            real = image.dtype.kind == "f" and image.ndim > 1 and image.shape[2:] in ((), (3,))
            if not (real and image.size and np.isfinite(image).all()):
                raise InputError(
                    f"{photograph.path}: an image is finite linear floats of shape (height, width, "
                    f"3), and this is {image.dtype} of shape {image.shape}. Convert it."
                )
        elif reading.color == "xyz":
            raise InputError(f"{photograph.path}: only .npy images can hold XYZ. Convert it.")
        else:
            from metamerlab.stimuli.image_files import read_image

            decoded = read_image(photograph.path, reading.encoding)
            image, encoded = decoded.image, decoded.encoding != "linear"
        quota = max((reading.pixels + k) // len(found), 1)
        yield (photograph.name, photograph.sha256), image, encoded, quota
        if progress and len(found) > len(EMBEDDED):
            progress(k + 1, len(found))


def _image_colors(
    entries: Sequence[str], rng: np.random.Generator, reading: Reading, progress: Progress | None
) -> Samples:
    parts, sources = [], []
    for source, image, encoded, quota in images(entries, reading, progress):
        drawn = [rng.integers(size, size=4 * quota + 1000) for size in image.shape[:2]]
        pixels = np.asarray(image[drawn[0], drawn[1]], float)
        if pixels.ndim < 2 or np.ptp(pixels, axis=1).max() < 2e-3 * pixels.max():
            raise InputError(f"{source[0]}: is gray, so it says nothing of color. Leave it out.")
        if source[0].lower().endswith(".npy"):
            with about(source[0]):
                _check_linear(pixels, reading)
        brightness = pixels.sum(axis=1)
        usable = brightness > max(DARK * np.quantile(brightness, 0.99), 0)
        # A channel at either end of its range was probably clipped.
        usable &= ((pixels != 0) & (pixels != 1)).all(axis=1)
        usable &= _possible(pixels, space := reading.color or "rgb")
        if usable.sum() < MIN_ROWS:
            raise InputError(
                f"{source[0]}: nearly all its pixels are dark or clipped. Leave it out."
            )
        pixels = np.resize(pixels[usable], (quota, 3))
        if encoded:  # Half a level of noise keeps the model from learning the 8-bit lattice.
            # For a gamma of 2.3, one level is 2.3 / 255 of the linear value to the power 0.56.
            pixels += rng.uniform(-0.5, 0.5, pixels.shape) * 2.3 / 255 * pixels**0.56
        parts.append(to_uv(pixels, space) if encoded else _unrounded_uv(pixels, space, rng))
        sources.append(source)
    return Samples(np.concatenate(parts), ("u'", "v'"), True, tuple(sources))


def _check_linear(colors: Floats, reading: Reading) -> None:
    """Refuse the RGB of an array or a table if it seems to be gamma-encoded."""
    if reading.color not in (None, "rgb") or reading.encoding == "linear":
        return
    if reading.encoding == "srgb":
        raise InputError("--encoding srgb decodes only photographs. Make these values linear.")
    if colors.max() <= 255 and not (colors % 1).any():
        raise InputError(
            "Whole numbers up to 255 are usually gamma-encoded, and rgb must be linear. Make them "
            "linear, or give --encoding linear if they are."
        )


def _unrounded_uv(colors: Floats, space: ColorSpace, rng: np.random.Generator) -> Floats:
    """Rounded colors are first spread over their step, since in u′v′ it no longer shows."""
    gaps = np.concatenate([np.diff(np.unique(channel)) for channel in colors.T])
    step = gaps.min(initial=np.inf)
    if len(colors) < MIN_ROWS or (gaps < 1.01 * step).sum() < 4:
        return to_uv(colors, space)
    moved = colors + rng.uniform(-0.5, 0.5, colors.shape) * step
    return to_uv(np.where(_possible(moved, space)[:, None], moved, colors), space)


def chromaticities(colors: Floats, space: ColorSpace) -> Floats:
    """Rows of colors as u′v′. It is an error if one is impossible."""
    if colors.shape[1] != (width := len(space)):
        raise InputError(f"{space} takes {width} columns, and there are {colors.shape[1]}.")
    if not (possible := _possible(colors, space)).all():
        row = possible.argmin()
        given = ", ".join(f"{value:g}" for value in colors[row])
        raise InputError(
            f"Sample {row + 1} ({given}) is not the {space} of any light. Check the color space "
            "and the units, and leave out black."
        )
    return to_uv(colors, space)


def _possible(colors: Floats, space: ColorSpace) -> NDArray[np.bool_]:
    """Whether each lies in a box around all lights, with a margin for the noise of measurement."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray((abs(to_uv(colors, space) - 0.31) < 0.41).all(axis=1))


def _array(path: Path) -> NDArray[Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(
            f"{path}: not an array of numbers ({error}). Write it with numpy.save."
        ) from None
