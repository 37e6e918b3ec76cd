"""``metamerlab simulate``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import metamerlab as ml
from metamerlab.cli import common
from metamerlab.cli.run import terminal_operator
from metamerlab.errors import InputError


def command(
    context: typer.Context,
    protocol: common.ProtocolArgument,
    out: Annotated[Path, typer.Option(help="The folder for the logs.")],
    critical_scaling: Annotated[
        float | None, typer.Option(help="Of the parametric observer.")
    ] = None,
    gain: Annotated[float | None, typer.Option(help="Its d′ at large scalings.")] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar="[SERIES=]LEVEL", help="Of a Weibull observer, for other stimuli."),
    ] = None,
    slope: Annotated[
        float | None, typer.Option(help="Its exponent, which `fit` calls beta.")
    ] = None,
    lapse: Annotated[
        float | None, typer.Option(help="The share of trials that it guesses.")
    ] = None,
    observer: Annotated[
        Literal["parametric", "model"],
        typer.Option(help="A model observer pools the pixels that were drawn."),
    ] = "parametric",
    observer_scaling: Annotated[float | None, typer.Option(help="Of the model observer.")] = None,
    observer_model: Annotated[
        str | None,
        typer.Option(help="One of the protocol's models, or any that synth takes."),
    ] = None,
    observer_layer: Annotated[list[str] | None, typer.Option(help="If that is a network.")] = None,
    noise: Annotated[float | None, typer.Option(help="Its internal noise.")] = None,
    seed: common.SeedOption = 0,
    name: Annotated[str | None, typer.Option(help="The observer's id in the logs.")] = None,
    rig: common.RigOption = None,
    stimuli: common.SetOption = None,
    allow_code: common.CodeOption = False,
    json: common.JsonOption = False,
) -> None:
    """Let one simulated observer do the whole protocol, on a virtual clock.

    Example: metamerlab simulate protocol.toml --critical-scaling 0.5 --gain 4 --seed 1 --out sim
    """
    from metamerlab.formats.session import open_log

    given = common.keywords(context, threshold=thresholds(threshold) if threshold else None)
    with terminal_operator(real_time=False) as operator:
        logs = ml.simulate(**given, operator=operator)
    described = open_log(logs[-1])[0].simulated_observer
    facts = {"logs": logs, "simulated": True, "observer": described}
    common.show(json, facts, "Simulated data:", *map(str, logs))


def thresholds(given: list[str]) -> float | dict[str, float]:
    """What ``--threshold`` says: one level, or one for each series."""
    try:
        named = {name: float(level) for name, _, level in (x.rpartition("=") for x in given)}
    except ValueError:
        raise InputError("--threshold takes a number, or SERIES=NUMBER for each series.") from None
    if len(named) < len(given):
        raise InputError("--threshold is given twice for one series. Write SERIES=NUMBER.")
    return named[""] if set(named) == {""} else named
