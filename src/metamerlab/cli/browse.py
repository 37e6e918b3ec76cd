"""``metamerlab browse``."""

from pathlib import Path
from typing import Annotated

import typer

from metamerlab.cli.common import JsonOption, print_json, progress_bar


def command(
    stimuli: Annotated[
        Path, typer.Argument(metavar="SET", help="A stimulus set, or the protocol beside it.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The folder to write. Default: SET-browse beside the set.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a web page for looking through a stimulus set. It needs no server.

    Example: metamerlab browse stimuli.h5
    """
    from metamerlab.analysis.pages.browse import write_browser

    with progress_bar("Pictures") as progress:
        page = write_browser(stimuli, out, progress)
    if as_json:
        print_json({"page": page})
    else:
        typer.echo(f"Open {page} in a web browser.")
