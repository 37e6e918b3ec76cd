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

    Photographs may be PNG, TIFF, JPEG, JPEG 2000, BMP, GIF, WebP, PNM, TGA, PCX, QOI, .npy, or van
    Hateren's .iml and .imc. They are read at full depth, and turned upright by their Exif tag.
    Notes, tables, scripts, hidden files and subfolders in a folder are passed over, as are a TIFF's
    thumbnails. Any other file that cannot be read is refused by name, as are transparent pixels,
    several pages and camera raw. A photograph is known by its content, so `check` names one that is
    replaced, added, removed or listed twice.

    Work in progress lies in `stimuli.h5.shards/`, and the final merge needs room for a second copy
    of the set. If one job fails or the disk fills, the rest is saved. Damaged images are made
    again. On a CPU with the same number of threads, a resumed build gives the pixels of an
    uninterrupted one.

    A CPU runs one synthesis for each core that memory allows, and batches small images. Every GPU
    gets two workers if it has room, and a batch that runs out of memory is halved. On Slurm, time
    and memory are estimated from the protocol. A task that is pre-empted or runs out of time
    (thrice at most) is requeued, and one that fails is submitted twice more. Either goes on from
    its checkpoint, on any device.

    A maker's pictures are drawn one at a time unless you give --workers or --cluster, since a maker
    does not say how much memory it needs. Slurm is asked for what the dearest model would take. A
    picture has no checkpoint, so an interrupt waits for those under way, and a killed build draws
    them again. A picture that its maker refuses stops the build.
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
