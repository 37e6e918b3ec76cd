"""``metamerlab build``."""

from typing import Annotated, Literal

import typer

import metamerlab as ml
from metamerlab.cli import common


def command(
    context: typer.Context,
    protocol: common.ProtocolArgument,
    rig: common.RigOption = None,
    stimuli: common.SetOption = None,
    device: common.DeviceOption = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Syntheses at once. Default: what fits.")
    ] = None,
    cluster: Annotated[
        Literal["local", "slurm"], typer.Option(help="With slurm, --device cuda asks for GPUs.")
    ] = "local",
    cpus: Annotated[int, typer.Option(min=1, help="For each Slurm task.")] = 4,
    sbatch: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Such as partition=long.")
    ] = None,
    checkpoint_s: Annotated[
        float, typer.Option(min=0, help="Seconds between saves of unfinished images.")
    ] = 120,
    allow_code: common.CodeOption = False,
    json: common.JsonOption = False,
) -> None:
    """Make the stimuli that a protocol's set lacks. If it is stopped, run it again.

    Example: metamerlab build study/protocol.toml
    """
    with common.progress_bar("Images") as progress:
        built = ml.build(**common.keywords(context), progress=progress)
    shown = built.selection.stimuli
    facts = {
        "stimuli": built.path,
        "images": len(shown),
        "made": built.made,
        "unconverged": [s.id for s in built.selection.unconverged],
        "spoiled": [s.id for s in built.spoiled],
        "near_copies": [s.id for s in shown if s.quality and s.quality.near_copy],
    }
    common.show(json, facts, f"{built.path}: {len(shown)} images, {built.made} new.")
    common.warn(*built.warnings)
