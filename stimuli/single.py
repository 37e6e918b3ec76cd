"""One image file in, one out: the functions behind ``synth`` and ``stim texture``."""

import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import torch

from metamerlab.errors import InputError
from metamerlab.formats.photographs import locate
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.geometry import Geometry, Projection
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
from metamerlab.stimuli.synthesis import Metamer, synthesize, synthesize_texture
from metamerlab.stimuli.synthesis.solver import SolverProgress
from metamerlab.stimuli.tensors import Image


def read_as(path: Path, encoding: Encoding, color: bool | None) -> Image:
    """Read an image. With `color` None, photographs become gray and a ``.npy`` stays as it is."""
    image = read_image(path, encoding).image
    if color is None and path.suffix.lower() == ".npy":
        return image
    return to_color(image) if color else to_gray(image)


def synthesize_file(
    source: Path | str,
    out: Path | str,
    choice: ModelChoice,
    pixels_per_degree: float | None = None,
    *,
    seed: int = 0,
    color: bool | None = None,
    encoding: Encoding = "auto",
    luminance_range: tuple[float, float] = (0.0, 1.0),
    fixation_px: tuple[float, float] | None = None,
    fovea_deg: float = 0.5,
    projection: Projection = "linear",
    device: str | None = None,
    progress: SolverProgress | None = None,
) -> Metamer:
    """Write a metamer of an image file. Only a model that pools needs `pixels_per_degree`.

    The errors returned are those of the file as written. For a PNG they are measured with the
    target and the metamer both rounded to 8 bits.
    """
    source, out, settings = locate(str(source), Path()), Path(out), choice.settings
    if pixels_per_degree is None:
        if choice.scaling:
            raise InputError("Windows are laid out in degrees. Give the pixels per degree, --ppd.")
        pixels_per_degree = 1.0
    start_path = None if settings.start == "noise" else locate(settings.start, Path())
    check_output(out, source, start_path)
    if not 0 <= luminance_range[0] < luminance_range[1] <= 1:
        raise InputError("--luminance-range takes a low and a higher value, within 0 to 1.")
    target = into_range(read_as(source, encoding, color), luminance_range)
    start = None
    if start_path:
        start = into_range(read_as(start_path, encoding, target.ndim == 3), luminance_range)
    began_s = time.perf_counter()
    geometry = Geometry(
        target.shape[0], target.shape[1], pixels_per_degree, fixation_px, projection
    )
    model = choice.make(geometry, target.ndim == 3, fovea_deg)
    result = synthesize(
        target,
        model,
        seed=seed,
        start=start,
        tolerance=choice.tolerance(model),
        rounding=rounding_of(out),
        device=device,
        progress=progress,
    )
    result = replace(result, seconds=time.perf_counter() - began_s)
    write_image(out, result.image)
    return result


def synthesize_texture_file(
    sample: Path | str,
    out: Path | str,
    shape: tuple[int, int] | None = None,
    *,
    seed: int = 0,
    start: Path | None = None,
    keep: Path | None = None,
    scales: int = 4,
    groups_off: Collection[str] = (),
    color: bool | None = None,
    encoding: Encoding = "auto",
    device: str | torch.device | None = None,
    progress: SolverProgress | None = None,
) -> Metamer:
    """`synthesize_texture` for files. White pixels of the image `keep` are kept from `start`."""
    sample, out = locate(str(sample), Path()), Path(out)
    check_output(out, sample, start, keep)
    texture = read_as(sample, encoding, color)
    if keep and not start:
        raise InputError(f"{keep}: a mask keeps pixels of a starting image. Give one with --start.")
    result = synthesize_texture(
        texture,
        shape,
        seed=seed,
        start=read_as(start, encoding, texture.ndim == 3) if start else None,
        keep=read_as(keep, "linear", False) > 0.5 if keep else None,
        scales=scales,
        groups_off=groups_off,
        device=device,
        progress=progress,
        rounding=rounding_of(out),
    )
    write_image(out, result.image)
    return result
