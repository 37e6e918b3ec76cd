"""``metamerlab init``."""

from pathlib import Path
from typing import Annotated

import typer

import metamerlab as ml
from metamerlab.cli.common import JsonOption, show


def command(
    folder: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="The experiment's new folder.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--from", help="A shipped protocol. Leave it out for the list.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Copy a shipped protocol and a rig profile into a folder.

    Example: metamerlab init study --from demo

    For metamers, the shipped protocols are demo; freeman-2011-texture, freeman-2011-energy and
    freeman-2011-attention (ABX); wallis-2019 (oddity); broderick-luminance and broderick-energy
    (split screen); masked-rating; peripheral-patch; and c1-metamers. For other stimuli they are
    texture-noise, letter-crowding, eigendistortions, color-thresholds and spot-the-replacement.

    Each begins with a comment that says what it does. Those of published metamer studies take a
    folder `photographs` of your own, and "ours" marks each value that does not come from the study.
    """
    if folder is None and name is None:
        from metamerlab.workflows.init import shipped_protocols

        names = shipped_protocols()
        show(json, {"protocols": names}, *names, "Copy one with: metamerlab init DIR --from NAME")
        return
    started = ml.init(folder, name)
    show(json, vars(started), repr(started), f"Then run: metamerlab check {started.protocol}")
