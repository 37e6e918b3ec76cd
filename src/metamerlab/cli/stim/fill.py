"""``metamerlab stim fill``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from metamerlab.cli import common, synth
from metamerlab.errors import InputError


def _numbers(text: str) -> tuple[float, float, float]:
    try:
        x, y, radius = map(float, text.replace("−", "-").split(","))
    except ValueError:
        raise InputError(
            f"--hole {text}: give X,Y,RADIUS as three numbers, with points for decimals."
        ) from None
    return x, y, radius


def command(
    image: synth.ImageArgument,
    hole: Annotated[
        list[str],
        Option(
            metavar="X,Y,RADIUS",
            help="Column, row and radius in pixels. With --rig or --ppd, degrees right of and "
            "above the image's center. Repeat it for several holes.",
        ),
    ],
    out: synth.OutOption,
    method: Annotated[
        Literal["confabulation", "texture", "smooth"],
        Option(case_sensitive=False, help="What to continue."),
    ] = "confabulation",
    rig: Annotated[Path | None, Option(help="A rig profile, to give holes in degrees.")] = None,
    ppd: common.PpdOption = None,
    model: Annotated[
        Path | None, Option(help="From `learn symbols`. Default: the embedded one.")
    ] = None,
    encoding: synth.EncodingOption = "auto",
    seed: common.SeedOption = 0,
    device: common.DeviceOption = None,
    json: common.JsonOption = False,
) -> None:
    """Fill in a blind spot or scotoma from what lies around it.

    Example: metamerlab stim fill skimage:camera --hole 290,400,20 --out filled.png

    Holes may overlap, or cross the image's edge. With a rig profile, X and Y are each the angle
    along one axis of the screen. The hole is then round to the eye, so it lengthens on the screen
    with eccentricity. Pixels in a hole are never read, and in a .npy they may be NaN. Only 128
    pixels around it are used, those outside it are not changed, and color is kept. A .png is
    written as 8-bit sRGB, with a warning if that rounds the rest of the image.
    """
    from metamerlab.stimuli.symbols.holes import Hole, fill_file

    if rig and ppd is not None:
        raise InputError("Give only one of --rig and --ppd.")
    if rig:
        from metamerlab.formats.profile import read_profile

        ppd = read_profile(rig).screen.pixels_per_degree
    with common.progress_bar("Training the default symbols, once") as progress:
        filled = fill_file(
            image,
            out,
            [Hole(*_numbers(text)) for text in hole],
            method,
            pixels_per_degree=ppd,
            projection="exact" if rig else "linear",
            model=model,
            encoding=encoding,
            seed=seed,
            device=device,
            progress=progress,
        )
    common.warn(*filled.warnings)
    if filled.rounded:
        common.warn("the whole image was rounded to 8-bit sRGB. .npy keeps it.")
    common.show(json, asdict(filled), f"{out}: {filled.hidden_pixels:,} pixels filled ({method}).")
