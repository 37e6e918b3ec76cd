"""``metamerlab stim``."""

from pathlib import Path
from typing import Annotated

import typer

from metamerlab.cli import synth
from metamerlab.cli.common import DeviceOption, JsonOption, SeedOption, keywords
from metamerlab.cli.stim import classic, color_match, fill, importing

command = typer.Typer(
    help="Make other stimuli.\n\nExample: metamerlab stim texture skimage:gravel --out new.png",
    no_args_is_help=True,
)
command.command("color-match")(color_match.command)
command.command("fill")(fill.command)
command.command("import")(importing.command)
command.registered_commands += classic.commands.registered_commands


@command.command()
def texture(
    context: typer.Context,
    image: synth.ImageArgument,
    out: synth.OutOption,
    size: Annotated[
        tuple[int, int] | None,
        typer.Option(metavar="WIDTH HEIGHT", help="Default: that of the start, or of the sample."),
    ] = None,
    seed: SeedOption = 0,
    start: synth.StartOption = None,
    keep: Annotated[
        Path | None, typer.Option(help="A mask, white where the start's pixels are kept.")
    ] = None,
    scales: synth.ScalesOption = 4,
    groups_off: synth.GroupsOption = None,
    color: synth.ColorOption = None,
    encoding: synth.EncodingOption = "auto",
    device: DeviceOption = None,
    json: JsonOption = False,
) -> None:
    """Synthesize, in-paint or extend a Portilla-Simoncelli texture.

    Example: metamerlab stim texture skimage:gravel --size 640 480 --out new.png
    """
    from metamerlab.stimuli.single import synthesize_texture_file

    with synth.solver_status() as progress:
        result = synthesize_texture_file(**keywords(context), progress=progress)
    synth.print_verdict(result, out, json)
