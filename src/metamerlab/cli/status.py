"""``metamerlab status``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import metamerlab as ml
from metamerlab.cli import common


def command(
    context: typer.Context,
    protocol: common.ProtocolArgument,
    out: Annotated[
        Path | None, typer.Option(help="A folder of logs, if they are not below the protocol's.")
    ] = None,
    stimuli: common.SetOption = None,
    json: common.JsonOption = False,
) -> None:
    """Show who has done how much of a protocol.

    Example: metamerlab status protocol.toml

    Practice, catch trials and pilots are not counted, and simulated observers are marked. With
    --json, each of the `observers` has `observer`, `trials_done`, `trials_left` and more.
    """
    found = ml.status(**common.keywords(context))
    common.show(json, asdict(found), repr(found))
