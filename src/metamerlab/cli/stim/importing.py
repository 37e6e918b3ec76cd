"""``metamerlab stim import``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from metamerlab.cli import common, synth


def command(
    context: typer.Context,
    table: Annotated[
        Path,
        typer.Argument(metavar="TABLE", help="Its columns: file, image, model, scaling, seed."),
    ],
    out: Annotated[Path, typer.Option(help="The set (.h5). A protocol is put beside it.")],
    ppd: Annotated[
        float | None, typer.Option(help="Pixels per degree. Default: the table's, or the rig's.")
    ] = None,
    rig: common.RigOption = None,
    fixation: synth.FixationOption = None,
    encoding: synth.EncodingOption = "auto",
    color: Annotated[
        bool | None, typer.Option("--color/--gray", help="Default: as the first file is.")
    ] = None,
    replace: common.ReplaceOption = False,
    json: common.JsonOption = False,
) -> None:
    """Make a set of images that another program made.

    Example: metamerlab stim import theirs/stimuli.csv --ppd 19.7 --out study/theirs.h5

    All files have one size, and each image needs its original, which has no scaling. With a `level`
    column in place of `scaling`, the files become pairs at levels. Pixels per degree come from
    --ppd or --rig, else the table, else `rig.toml` beside the set. The fixation point comes from
    --fixation, else the table, else the center. An `encoding` column overrules --encoding. The
    protocol lists the scalings, and the number of seeds, that every image has.
    """
    from metamerlab.workflows.exchange.importing import import_stimuli

    with common.progress_bar("Images") as progress:
        done = import_stimuli(**common.keywords(context), progress=progress)
    text = f"{done.path}: {done.images} images.\nNext: metamerlab check {done.protocol}"
    common.show(json, asdict(done), text)
    common.warn(*done.warnings)
