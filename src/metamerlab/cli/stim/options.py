"""The options that every classic ``stim`` verb shares, and how they become a call."""

import inspect
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from metamerlab.cli.common import DeviceOption, JsonOption, print_json, progress_bar
from metamerlab.errors import InputError

if TYPE_CHECKING:
    from metamerlab.geometry import Geometry

Keys = dict[str, Any]
"""A protocol's ``[stimuli]`` keys. None stands for the default."""
Degrees = tuple[float, float]


def _shared(
    out: Annotated[Path, Option(help="A set (.h5), or one image (.png or .npy).")],
    rig: Annotated[
        Path | None, Option(help="Gives the pixels per degree. Default: rig.toml beside --out.")
    ] = None,
    ppd: Annotated[float | None, Option(help="Pixels per degree, in place of --rig.")] = None,
    size: Annotated[int | None, Option(min=2, help="Of a square image, in pixels.")] = None,
    size_deg: Annotated[Degrees | None, Option(metavar="WIDTH HEIGHT", help="In degrees.")] = None,
    fixation_deg: Annotated[
        Degrees, Option(metavar="RIGHT UP", help="From the image's center.")
    ] = (0, 0),
    level: Annotated[list[float] | None, Option(help="Repeat it for each level.")] = None,
    replace: Annotated[bool, Option("--replace", help="Overwrite an earlier set.")] = False,
    device: DeviceOption = None,
    json: JsonOption = False,
) -> None:
    """Only its signature is used."""


def maker_command(
    maker: str, default_deg: Degrees, *, needs_degrees: bool = True
) -> Callable[[Callable[..., Keys]], Callable[..., None]]:
    """Turn a function from a maker's own options to its keys into a whole command."""

    def decorate(own: Callable[..., Keys]) -> Callable[..., None]:
        def command(**given: Any) -> None:
            from metamerlab.stimuli.classic.files import write_stimuli

            keys = _without_none(own(**{k: given[k] for k in inspect.signature(own).parameters}))
            keys["options"] = _without_none(keys["options"])
            geometry = _geometry(
                given, default_deg, needs_degrees or "check_deg" in keys["options"]
            )
            with progress_bar("Images") as progress:
                written = write_stimuli(
                    maker,
                    given["out"],
                    geometry,
                    levels=given["level"] or (),
                    replace=given["replace"],
                    device=given["device"],
                    progress=progress,
                    **keys,
                )
            if written.unconverged:
                typer.echo(f"Warning: {written.unconverged} images did not converge.", err=True)
            if given["json"]:
                print_json(asdict(written))
            elif written.protocol:
                typer.echo(
                    f"{written.path}: {written.images} images in {len(written.series)} series, by "
                    f"{written.level}.\nNext: metamerlab check {written.protocol}"
                )
            else:
                typer.echo(
                    f"{written.path}: {written.series[0]}, {written.level} {written.levels[0]:g}."
                )

        parameters = [p for f in (own, _shared) for p in inspect.signature(f).parameters.values()]
        signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
        vars(command)["__signature__"], command.__doc__ = signature, own.__doc__
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def _without_none(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if value is not None}


def _geometry(given: Keys, default_deg: Degrees, needs_degrees: bool) -> "Geometry":
    from metamerlab.formats.profile import read_profile
    from metamerlab.formats.protocol.stimuli import StimulusSettings
    from metamerlab.formats.schema import validate
    from metamerlab.geometry import Geometry, extent_deg

    rig, ppd, size, size_deg, out = (given[k] for k in ("rig", "ppd", "size", "size_deg", "out"))
    if (rig and ppd is not None) or (size and size_deg):
        raise InputError("Give only one of --rig and --ppd, and only one of --size and --size-deg.")
    if ppd is None and not rig:
        in_degrees = needs_degrees or size_deg or any(given["fixation_deg"])
        if not in_degrees and out.suffix.lower() != ".h5":
            return Geometry(size or 512, size or 512, pixels_per_degree=1)
        if not (rig := out.with_name("rig.toml")).is_file():
            raise InputError(
                f"There is no {rig} to give the pixels per degree. Add --rig or --ppd."
            )
    ppd = read_profile(rig).screen.pixels_per_degree if rig else ppd
    Geometry(size or 1, size or 1, ppd)  # Checks both.
    width, height = (extent_deg(size, ppd),) * 2 if size else size_deg or default_deg
    place = {"width_deg": width, "height_deg": height, "fixation_deg": given["fixation_deg"]}
    # A profile describes a flat screen. Pixels per degree alone are taken to hold everywhere.
    place |= {"set": "any.h5", "projection": "exact" if rig else "linear"}
    return validate(StimulusSettings, place, "The image's size").geometry(ppd)
