"""``metamerlab build``."""

from typing import Annotated, Literal

import typer

from metamerlab.cli.common import (
    CodeOption,
    DeviceOption,
    JsonOption,
    ProtocolArgument,
    RigOption,
    SetOption,
    print_json,
    progress_bar,
)


def command(
    protocol: ProtocolArgument,
    rig: RigOption = None,
    stimuli: SetOption = None,
    device: DeviceOption = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Syntheses at once. Default: what fits.")
    ] = None,
    cluster: Annotated[
        Literal["local", "slurm"], typer.Option(help="With slurm, --device cuda asks for GPUs.")
    ] = "local",
    cpus: Annotated[int, typer.Option(min=1, help="For each Slurm task.")] = 4,
    sbatch: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Such as partition=long.")
    ] = None,
    checkpoint_s: Annotated[
        float, typer.Option(min=0, help="Seconds between saves of unfinished images.")
    ] = 120,
    allow_code: CodeOption = False,
    json: JsonOption = False,
) -> None:
    """Make the stimuli that a protocol's set lacks. If it is stopped, run it again.

    Example: metamerlab build study/protocol.toml
    """
    from metamerlab.errors import InputError
    from metamerlab.formats.profile import read_profile
    from metamerlab.formats.protocol import profile_path, read_protocol, set_path
    from metamerlab.formats.stimulus_set.store import earlier_sets
    from metamerlab.rig.checks import preflight
    from metamerlab.rig.devices.layout import lay_out

    # Nobody should wait hours for stimuli that do not fit the screen.
    lay_out(read_protocol(protocol).stimuli, read_profile(profile_path(protocol, rig)).screen)
    if sbatch and cluster != "slurm":
        raise InputError("--sbatch has no effect without --cluster slurm.")
    from metamerlab.stimuli.build import Cluster, build

    options = {k: v or True for k, _, v in (x.lstrip("-").partition("=") for x in sbatch or ())}
    slurm = Cluster(gpu=(device or "").startswith("cuda"), cpus=cpus, options=options)
    kept_before = earlier_sets(set_path(protocol, stimuli))
    with progress_bar("Images") as progress:
        built = build(
            protocol,
            rig=rig,
            stimuli=stimuli,
            device=device,
            workers=workers,
            cluster=slurm if cluster == "slurm" else None,
            checkpoint_s=checkpoint_s,
            allow_code=allow_code,
            progress=progress,
        )
    selection = built.selection
    if json:
        print_json(
            {
                "stimuli": built.path,
                "images": len(selection.stimuli),
                "made": built.made,
                "unconverged": [s.id for s in selection.unconverged],
                "spoiled": [s.id for s in built.spoiled],
                "near_copies": [
                    s.id for s in selection.stimuli if s.quality and s.quality.near_copy
                ],
            }
        )
    else:
        typer.echo(f"{built.path}: {len(selection.stimuli)} images, {built.made} new.")
    for kept in earlier_sets(built.path) - kept_before:
        typer.echo(
            f"This replaced or dropped some images, so the set as it was is kept as {kept}. If "
            "nobody has been shown it, you may delete it.",
            err=True,
        )
    warnings = preflight.unconverged(selection) + preflight.near_copies(selection)
    for warning in [*warnings, *built.warnings]:
        typer.echo(f"Warning: {warning}", err=True)
