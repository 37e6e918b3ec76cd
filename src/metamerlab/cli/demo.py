"""``metamerlab demo``."""

from pathlib import Path
from typing import Annotated

import typer

import metamerlab as ml
from metamerlab.cli.common import JsonOption, progress_bar, show


def command(
    out: Annotated[Path, typer.Option(help="The folder for everything it makes.")],
    json: JsonOption = False,
) -> None:
    """Run the whole loop on embedded photographs, with a simulated observer.

    Example: metamerlab demo --out demo-output
    """
    result = ml.demo(out, progress_bar)
    show(json, result.summary(), repr(result))
