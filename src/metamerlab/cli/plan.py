"""``metamerlab plan``."""

from dataclasses import asdict
from typing import Annotated

import typer

import metamerlab as ml
from metamerlab.cli import common
from metamerlab.cli.simulate import thresholds


def command(
    context: typer.Context,
    protocol: common.ProtocolArgument,
    critical_scaling: Annotated[
        float | None, typer.Option(help="As expected. Default: a third of the way up the scalings.")
    ] = None,
    gain: Annotated[float | None, typer.Option(help="As expected. Default: 4.")] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[SERIES=]LEVEL", help="For other stimuli. Default: the middle level."
        ),
    ] = None,
    slope: Annotated[float | None, typer.Option(help="The Weibull's beta. Default: 3.")] = None,
    lapse: Annotated[float, typer.Option(help="As expected.")] = 0.02,
    precision: Annotated[
        float | None, typer.Option(help="A target for the 95% interval: 0.1 is ±10%.")
    ] = None,
    shift: Annotated[
        float | None, typer.Option(help="A shift between conditions to find: 0.3 is 30%.")
    ] = None,
    power: Annotated[float | None, typer.Option(help="A target for finding --shift.")] = None,
    photographs: Annotated[
        int | None, typer.Option(help="How many there will be. Default: as many as there are.")
    ] = None,
    simulations: Annotated[int, typer.Option(help="Experiments for each design.")] = 200,
    seed: common.SeedOption = 0,
    json: common.JsonOption = False,
) -> None:
    """Simulate a protocol's precision and power, and find the design that reaches a target.

    Example: metamerlab plan protocol.toml --critical-scaling 0.26 --precision 0.1
    """
    given = common.keywords(context, threshold=thresholds(threshold) if threshold else None)
    with common.progress_bar("Simulating") as progress:
        found = ml.plan(**given, progress=progress)
    common.show(json, asdict(found), repr(found))
