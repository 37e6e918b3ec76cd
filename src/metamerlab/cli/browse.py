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

    In the page, F flickers a metamer with its target, and W draws the windows. Scroll and drag to
    zoom and pan, or press 0 to fit and 1 for full size. The up and down arrows step through the
    list, and Space opens a menu. Search finds words such as `coffee energy`, or any piece of an id.
    "Flawed only" leaves the unconverged and the near-copies. CSV and PNG save the listed rows or
    one picture.

    The lines lie midway between window centers, and the window under the pointer is outlined at
    half maximum. Lines closer than six pixels appear on zooming in, and uniform windows are not
    drawn. A second run writes only new pictures, and a folder that holds another page is refused.
    The page is tested in Chromium.
    """
    with progress_bar("Pictures") as progress:
        page = ml.browse(stimuli, out, progress)
    show(json, {"page": page}, f"Open {page} in a web browser.")
