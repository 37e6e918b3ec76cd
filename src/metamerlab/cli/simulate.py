"""``metamerlab simulate``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import metamerlab as ml
from metamerlab.cli import common
from metamerlab.cli.run import terminal_operator
from metamerlab.experiment import parameters

BY_NAME = "[NAME=]NUMBER"


def command(
    context: typer.Context,
    protocol: common.ProtocolArgument,
    out: Annotated[Path, typer.Option(help="The folder for the logs.")],
    critical_scaling: Annotated[
        list[str] | None, typer.Option(metavar=BY_NAME, help="Of the parametric observer.")
    ] = None,
    gain: Annotated[
        list[str] | None, typer.Option(metavar=BY_NAME, help="Its d′ at large scalings.")
    ] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar=BY_NAME, help="Of a Weibull observer, for other stimuli."),
    ] = None,
    slope: Annotated[
        list[str] | None,
        typer.Option(metavar=BY_NAME, help="Its exponent, which `fit` calls beta."),
    ] = None,
    criterion: Annotated[
        list[str] | None,
        typer.Option(metavar=BY_NAME, help="Of either, in a yes-no or same-different task."),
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

    Repeat an option to give a condition, model or place its own value: --gain 4 --gain cued=6.

    Example: metamerlab simulate protocol.toml --critical-scaling 0.5 --gain 4 --seed 1 --out sim

    It uses the same loop as `run` and writes the same files, marked simulated. Its eye drifts,
    blinks and glances away, which aborts about 7% of default ABX trials. It needs no screen,
    calibration or PsychoPy, and only warns of unconverged metamers. It refuses damaged and
    identical images, and follows moved logs, as `run` does. Another --out starts a simulation of
    its own.

    A value's name may be that of a condition, model, series, comparison or place. Names are joined
    by `/`, as in `--gain texture/cued=7`. The most specific counts, and a bare number is for all
    the others.

    Let v be how far the observer's curve has risen at a trial's level, from 0 at chance to 1. A
    choice among m is right with probability v + (1 − v)/m. Yes-no and same-different answers follow
    the formulas that `fit` uses, with 20% false alarms unless --criterion is given. At levels, hits
    come at F + (1 − F)v, where F is that rate. A rating is binomial over its points, with a mean of
    0.2 + 0.6v of the scale, where v is 0 after a wrong answer or with no difference to see. An
    opinion is any, equally often.

    A model observer needs the synthesis extra. It looks exactly at the fixation point, ignores
    duration, cue and masks, and guesses at further questions. It picks the interval that is nearer
    (ABX), the one left out of the nearest pair (oddity), or the half that changed more. Its --noise
    is a band error: by default 8 times the model's tolerance, 0.1 for c1, and 0.4 for a signature.
    """
    from metamerlab.formats.session import open_log

    named = {
        key: parameters.parse(f"--{key.replace('_', '-')}", words) if words else None
        for key, words in context.params.items()
        if key in ("critical_scaling", "gain", "threshold", "slope", "criterion")
    }
    given = common.keywords(context, **named)
    with terminal_operator(real_time=False) as operator:
        logs = ml.simulate(**given, operator=operator)
    described = open_log(logs[-1])[0].simulated_observer
    facts = {"logs": logs, "simulated": True, "observer": described}
    common.show(json, facts, "Simulated data:", *map(str, logs))
