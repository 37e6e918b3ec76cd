"""One image in, one out: the functions behind ``synth`` and ``stim texture``."""

import time
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from metamerlab.errors import InputError
from metamerlab.formats.photographs import locate
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.geometry import Geometry, Projection, WindowShape
from metamerlab.registry import Border
from metamerlab.stimuli.framing import into_range
from metamerlab.stimuli.from_settings import ModelChoice
from metamerlab.stimuli.image_files import (
    check_output,
    read_image,
    rounding_of,
    to_color,
    to_gray,
    write_image,
)
from metamerlab.stimuli.images import Image, checked_image
from metamerlab.stimuli.synthesis import Metamer, synthesize, synthesize_texture
from metamerlab.stimuli.synthesis.solver import SolverProgress


def located(image: Path | str | ArrayLike, name: str) -> Path | Image:
    """The file that a name stands for, or else a checked array. An error starts with `name`."""
    if isinstance(image, str | PathLike):
        return locate(str(image), Path())
    return checked_image(image, name)


def read_as(source: Path | Image, encoding: Encoding, color: bool | None) -> Image:
    """Read an image. With `color` None, photographs become gray and arrays stay as they are."""
    image = read_image(source, encoding).image if isinstance(source, Path) else source
    is_array = not isinstance(source, Path) or source.suffix.lower() == ".npy"
    if color is None and is_array:
        return image
    return to_color(image) if color else to_gray(image)


def choose_model(
    name: str, scaling: float | None, layers: Sequence[str] | None, **options: object
) -> ModelChoice:
    """The model that the options name. Those that are None keep their defaults."""
    given = {key: value for key, value in options.items() if value is not None}
    layers = [layers] if isinstance(layers, str) else layers
    return ModelChoice(name, scaling, tuple(layers or ()), given)


def geometry_of(
    image: Image,
    scaling: float | None,
    ppd: float | None,
    fixation: tuple[float, float] | None = None,
    projection: Projection = "linear",
) -> Geometry:
    """Where the options put an image. `fixation` is (x, y)."""
    if scaling and ppd is None:
        raise InputError("Windows are laid out in degrees. Give the pixels per degree, --ppd.")
    height, width = image.shape[:2]
    fixation_px = None if fixation is None else (fixation[1], fixation[0])
    return Geometry(height, width, 1.0 if ppd is None else ppd, fixation_px, projection)


def metamer(
    image: Path | str | ArrayLike,
    *,
    model: str,
    scaling: float | None = None,
    ppd: float | None = None,
    seed: int = 0,
    apart: bool = False,
    layers: Sequence[str] | None = None,
    scales: int | None = None,
    window: WindowShape | None = None,
    aspect: float | None = None,
    overlap: float | None = None,
    acuity: bool = False,
    start: Path | str | ArrayLike | None = None,
    color: bool | None = None,
    encoding: Encoding = "auto",
    luminance_range: tuple[float, float] = (0.0, 1.0),
    fixation: tuple[float, float] | None = None,
    fovea: float = 0.5,
    projection: Projection = "linear",
    eccentricity: float | None = None,
    border: Border | None = None,
    highpass: bool = True,
    groups_off: Sequence[str] | None = None,
    max_band_error: float | None = None,
    max_evaluations: int | None = None,
    device: str | None = None,
    progress: SolverProgress | None = None,
    out: Path | str | None = None,
) -> Metamer:
    """Make an image that a model cannot tell from `image`. Look at `converged` before using it.

    The keywords are the options of ``metamerlab synth``. Those left at None are the model's own.

    Parameters
    ----------
    image, start
        A file, ``skimage:NAME``, or an array of linear luminance or linear RGB in 0..1.
    model
        A name in the registry, such as ``"texture"``, or ``FILE.py:NAME``.
    scaling, ppd
        For a model that pools: a window's width over its eccentricity, and pixels per degree.
    apart
        Make it as unlike `image` as the tolerance allows.
    aspect, overlap
        Of the windows. See `FoveatedWindows`.
    acuity
        The model first blurs images, as the Texture Tiling Model does.
    fixation
        (x, y) in pixels from the top left. By default the center.
    out
        A ``.npy`` or ``.png`` to write. The image and the errors returned are then the file's: for
        a PNG, with the target and the metamer both rounded to 8 bits.

    Examples
    --------
    >>> import numpy as np
    >>> metamer(np.full((32, 32), 0.5), model="luminance", scaling=1, ppd=8).converged
    True
    """
    options = {
        "window": window,
        "aspect": aspect,
        "overlap": overlap,
        "acuity": acuity or None,
        "eccentricity_deg": eccentricity,
        "scales": scales,
        "highpass": None if highpass else False,
        "border": border,
        "groups_off": groups_off or None,
        "max_band_error": max_band_error,
        "max_evaluations": max_evaluations,
    }
    choice = choose_model(model, scaling, layers, **options)
    source = located(image, "The image")
    first = None if start is None else located(start, "The starting image")
    if out is not None:
        check_output(Path(out), *(x for x in (source, first) if isinstance(x, Path)))
    target = into_range(read_as(source, encoding, color), luminance_range)
    if first is not None:
        first = into_range(read_as(first, encoding, target.ndim == 3), luminance_range)

    began_s = time.perf_counter()
    geometry = geometry_of(target, scaling, ppd, fixation, projection)
    made = choice.make(geometry, target.ndim == 3, fovea)
    result = synthesize(
        target,
        made,
        seed=seed,
        apart=apart,
        start=first,
        tolerance=choice.tolerance(made),
        rounding=None if out is None else rounding_of(Path(out)),
        device=device,
        progress=progress,
    )
    result = replace(result, seconds=time.perf_counter() - began_s)
    if out is not None:
        write_image(out, result.image)
    return result


def synthesize_texture_file(
    image: Path | str,
    out: Path | str,
    *,
    size: tuple[int, int] | None = None,
    seed: int = 0,
    start: Path | None = None,
    keep: Path | None = None,
    scales: int = 4,
    groups_off: Sequence[str] | None = None,
    color: bool | None = None,
    encoding: Encoding = "auto",
    device: str | None = None,
    progress: SolverProgress | None = None,
) -> Metamer:
    """`synthesize_texture` for files. `size` is (width, height), and `keep` a mask of `start`."""
    sample, out = locate(str(image), Path()), Path(out)
    check_output(out, sample, start, keep)
    texture = read_as(sample, encoding, color)
    if keep and not start:
        raise InputError(f"{keep}: a mask keeps pixels of a starting image. Give one with --start.")
    result = synthesize_texture(
        texture,
        size and (size[1], size[0]),
        seed=seed,
        start=read_as(start, encoding, texture.ndim == 3) if start else None,
        keep=read_as(keep, "linear", False) > 0.5 if keep else None,
        scales=scales,
        groups_off=groups_off or (),
        device=device,
        progress=progress,
        rounding=rounding_of(out),
    )
    write_image(out, result.image)
    return result
