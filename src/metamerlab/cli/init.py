"""``metamerlab init``."""

from pathlib import Path
from typing import Annotated

import typer

import metamerlab as ml
from metamerlab.cli.common import JsonOption, show


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The experiment's new folder.")],
    name: Annotated[
        str | None, typer.Option("--from", help="A shipped protocol. Leave it out for the list.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Copy a shipped protocol and a rig profile into a folder.

    Example: metamerlab init study --from demo
    """
    started = ml.init(folder, name)
    show(json, vars(started), repr(started), f"Then run: metamerlab check {started.protocol}")
