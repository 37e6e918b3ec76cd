"""Round holes, in pixels or in degrees, and the function behind ``stim fill``."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.formats.photographs import locate
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.geometry import MAX_PIXELS, Geometry, Projection, offset_px, separation_deg
from metamerlab.progress import Progress
from metamerlab.stimuli.image_files import check_output, read_image, rounding_of, write_image
from metamerlab.stimuli.symbols.fill import MAX_HOLES, FillMethod, fill, separate_holes
from metamerlab.stimuli.symbols.surfaces import Mask
from metamerlab.stimuli.symbols.training import load_model

MAX_DEG = 80


class Hole(NamedTuple):
    """In pixels, x is the column and y the row. In degrees, they are right of and above center."""

    x: float
    y: float
    radius: float

    def __str__(self) -> str:
        return f"{self.x:g},{self.y:g},{self.radius:g}"


def hole_mask(
    shape: tuple[int, int],
    holes: Sequence[Hole],
    pixels_per_degree: float | None = None,
    projection: Projection = "linear",
) -> Mask:
    """True within each hole's radius. With `pixels_per_degree` the holes are in degrees.

    Under the exact projection a hole is round to the eye, and so longer on the screen off center.
    """
    hidden = np.zeros(shape, bool)
    ppd = pixels_per_degree
    exact = projection == "exact"
    if len(holes) > MAX_HOLES:
        raise InputError(f"{len(holes):,} holes are over the limit of {MAX_HOLES:,}. Use fewer.")
    for hole in holes:
        if not (all(abs(number) < 1e9 for number in hole) and hole.radius > 0):
            raise InputError(f"The hole {hole} needs a finite place, and a radius above 0.")
        x, y, reach = hole
        center = (0.0, 0.0)
        if ppd is not None:
            center = Geometry(*shape, ppd).center
            if (far := math.hypot(x, y) + reach) >= MAX_DEG:
                raise InputError(f"The hole {hole} reaches past {MAX_DEG}°. Is it in pixels?")
            x, y = (offset_px(a, ppd) if exact else a * ppd for a in (x, -y))
            reach *= ppd / math.cos(math.radians(far)) ** 2 if exact else ppd
        rows, columns = (
            np.arange(max(math.floor(at - reach), 0), min(math.ceil(at + reach) + 1, side))
            for at, side in zip((center[0] + y, center[1] + x), shape, strict=True)
        )
        down, right = rows[:, None] - center[0], columns - center[1]
        if ppd and exact:
            inside = separation_deg(right, down, (x, y), ppd) <= hole.radius
        else:
            inside = (right - x) ** 2 + (down - y) ** 2 <= reach**2
        if not inside.any():
            units = "pixels from the top left" if ppd is None else "degrees from the center"
            raise InputError(
                f"The hole {hole} covers no pixel of an image of {shape[1]} × {shape[0]}. "
                f"Give X,Y,RADIUS in {units}."
            )
        hidden[np.ix_(rows, columns)] |= inside
    return hidden


@dataclass(frozen=True)
class Filled:
    """What `fill_file` wrote."""

    path: Path
    method: FillMethod
    hidden_pixels: int
    model_sha256: str | None
    rounded: bool
    """Whether storing it as an 8-bit PNG changed pixels outside the holes."""
    warnings: tuple[str, ...] = ()


def _read(path: Path, encoding: Encoding) -> NDArray[Any]:
    """An array keeps its precision, and its values are checked only once the holes are known."""
    if path.suffix.lower() == ".npy":
        with suppress(OSError, ValueError, EOFError, AttributeError):
            array = np.load(path, mmap_mode="r", allow_pickle=False)
            shaped = array.ndim > 1 and array.shape[2:] in ((), (3,))
            if shaped and 0 < math.prod(array.shape[:2]) <= MAX_PIXELS:
                return np.asarray(array)
    return read_image(path, encoding).image


def fill_file(
    source: Path | str,
    out: Path | str,
    holes: Sequence[Hole],
    method: FillMethod = "confabulation",
    *,
    pixels_per_degree: float | None = None,
    projection: Projection = "linear",
    model: Path | str | None = None,
    encoding: Encoding = "auto",
    seed: int = 0,
    device: str | None = None,
    progress: Progress | None = None,
) -> Filled:
    """`fill` the holes of an image file. `progress` hears only of training the default model."""
    source, out = locate(str(source), Path()), Path(out)
    if model and method != "confabulation":
        raise InputError(f"The method {method} uses no model. Remove --model.")
    check_output(out, source)
    image = _read(source, encoding)
    hidden = hole_mask(image.shape[:2], holes, pixels_per_degree, projection)
    separate_holes(hidden)
    trained = load_model(model, progress) if method == "confabulation" else None
    warnings: list[str] = []
    filled = fill(
        image,
        hidden,
        method,
        model=trained,
        seed=seed,
        device=device,
        name=source,
        warn=warnings.append,
    )
    write_image(out, filled)
    rounding = rounding_of(out)
    rows = (np.unique(row[~gap]) for row, gap in zip(filled, hidden, strict=True))
    # Following an embedded sRGB profile leaves errors of 4e-6.
    rounded = bool(rounding and any((np.abs(rounding(row) - row) > 1e-5).any() for row in rows))
    sha256 = trained.sha256 if trained else None
    return Filled(out, method, int(hidden.sum()), sha256, rounded, tuple(warnings))
