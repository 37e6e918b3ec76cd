"""``metamerlab init``."""

from pathlib import Path
from typing import Annotated

import typer

from metamerlab.cli.common import JsonOption, print_json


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
    from metamerlab.errors import InputError
    from metamerlab.workflows.init import init, shipped_protocols

    if name is None:
        raise InputError(f"Name a protocol with --from: {', '.join(shipped_protocols())}.")
    started = init(folder, name)
    if json:
        print_json(vars(started))
        return
    typer.echo(f"Wrote {started.protocol}. Describe your own screen in {started.rig}.")
    if started.distance_cm:
        typer.echo(f"To fit the example screen, its distance is set to {started.distance_cm:g} cm.")
    if started.dithered:
        typer.echo("Its dither is on, as these stimuli are fainter than one of the 256 levels.")
    for path in started.photographs:
        typer.echo(f"Put your photographs in {path}.")
    typer.echo(f"Then run: metamerlab check {started.protocol}")
