"""``metamerlab browse``."""

from pathlib import Path
from typing import Annotated

import typer

import metamerlab as ml
from metamerlab.cli.common import JsonOption, progress_bar, show


def command(
    stimuli: Annotated[
        Path, typer.Argument(metavar="SET", help="A stimulus set, or the protocol beside it.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The folder to write. Default: SET-browse beside the set.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Write a web page for looking through a stimulus set. It needs no server.

    Example: metamerlab browse stimuli.h5
    """
    with progress_bar("Pictures") as progress:
        page = ml.browse(stimuli, out, progress)
    show(json, {"page": page}, f"Open {page} in a web browser.")
