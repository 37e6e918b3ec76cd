"""``metamerlab simulate``."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from metamerlab.cli.common import (
    CodeOption,
    JsonOption,
    ProtocolArgument,
    RigOption,
    SetOption,
    print_json,
)
from metamerlab.cli.run import terminal_operator
from metamerlab.errors import InputError

if TYPE_CHECKING:
    from metamerlab.rig.observers import Observer

Number = float | None


def command(
    protocol: ProtocolArgument,
    out: Annotated[Path, typer.Option(help="The folder for the logs.")],
    critical_scaling: Annotated[Number, typer.Option(help="Of the parametric observer.")] = None,
    gain: Annotated[Number, typer.Option(help="Its d′ at large scalings.")] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar="[SERIES=]LEVEL", help="Of a Weibull observer, for other stimuli."),
    ] = None,
    slope: Annotated[Number, typer.Option(help="Its exponent, which `fit` calls beta.")] = None,
    lapse: Annotated[Number, typer.Option(help="The share of trials that it guesses.")] = None,
    observer: Annotated[
        Literal["parametric", "model"],
        typer.Option(help="A model observer pools the pixels that were drawn."),
    ] = "parametric",
    observer_scaling: Annotated[Number, typer.Option(help="Of the model observer.")] = None,
    observer_model: Annotated[
        str | None,
        typer.Option(help="One of the protocol's models, or any that synth takes."),
    ] = None,
    observer_layer: Annotated[list[str] | None, typer.Option(help="If that is a network.")] = None,
    noise: Annotated[Number, typer.Option(help="Its internal noise.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the schedule, gaze and answers.")] = 0,
    name: Annotated[str | None, typer.Option(help="The observer's id in the logs.")] = None,
    rig: RigOption = None,
    stimuli: SetOption = None,
    allow_code: CodeOption = False,
    json: JsonOption = False,
) -> None:
    """Let one simulated observer do the whole protocol, on a virtual clock.

    Example: metamerlab simulate protocol.toml --critical-scaling 0.5 --gain 4 --seed 1 --out sim
    """
    from metamerlab.rig.observers import Parametric, Weibull
    from metamerlab.rig.simulate import simulate

    scaled, leveled = {critical_scaling, gain} != {None}, bool(threshold) or slope is not None
    modeled = observer == "model" or {observer_scaling, observer_model, noise} != {None}
    modeled |= bool(observer_layer)
    alone = scaled + leveled + modeled == 1
    simulated: Observer
    if (
        alone
        and observer == "model"
        and (observer_scaling, observer_model) != (None, None)
        and lapse is None
    ):
        layers = observer_layer or []
        simulated = _model(
            protocol, stimuli, observer_scaling, observer_model, layers, noise, allow_code
        )
        kind = re.sub(r"[^\w-]+", "-", str(simulated.description["kind"]))[-30:]
        scaling = f"-s{observer_scaling:.4g}" if observer_scaling else ""
        name = name or f"sim-{kind}{scaling}-{seed}"
    elif alone and critical_scaling is not None and gain is not None:
        simulated = Parametric(critical_scaling, gain, lapse or 0.0)
    elif alone and threshold and slope is not None:
        simulated = Weibull(_thresholds(threshold), slope, lapse or 0.0)
    else:
        raise InputError(
            "Give either --critical-scaling and --gain, or --threshold and --slope (with either, "
            "perhaps --lapse), or --observer model with --observer-scaling, "
            "--observer-model or both (and perhaps --noise)."
        )
    with terminal_operator(real_time=False) as operator:
        logs = simulate(
            protocol,
            simulated,
            out,
            seed=seed,
            name=name,
            rig=rig,
            stimuli=stimuli,
            operator=operator,
        )
    if json:
        print_json({"logs": logs, "simulated": True, "observer": simulated.description})
    else:
        typer.echo("\n".join(["Simulated data:", *map(str, logs)]))


def _thresholds(given: list[str]) -> float | dict[str, float]:
    try:
        named = {name: float(level) for name, _, level in (x.rpartition("=") for x in given)}
    except ValueError:
        raise InputError("--threshold takes a number, or SERIES=NUMBER for each series.") from None
    if len(named) < len(given):
        raise InputError("--threshold is given twice for one series. Write SERIES=NUMBER.")
    return named[""] if set(named) == {""} else named


def _model(
    protocol: Path,
    stimuli: Path | None,
    scaling: float | None,
    name: str | None,
    layers: list[str],
    noise: float | None,
    allow_code: bool,
) -> "Observer":
    from metamerlab.formats.protocol import read_protocol, set_path
    from metamerlab.formats.stimulus_set import StimulusSet
    from metamerlab.rig.observers import Perceiving
    from metamerlab.stimuli.from_settings import ModelChoice
    from metamerlab.stimuli.observer import ModelObserver, observer_for

    settings = read_protocol(protocol).stimuli
    with StimulusSet(set_path(protocol, stimuli)) as stored:
        geometry = stored.header.geometry
    models = {model.name: model for model in settings.models}
    if not (name := name or next(iter(models), None)):
        raise InputError(f"{protocol}: has no models of its own. Give --observer-model.")
    if (model := models.get(name)) is None:
        try:
            seer = observer_for(
                name, geometry, settings.color, noise, scaling, layers, settings.fovea_deg
            )
        except InputError as error:
            own = f" The protocol's own are {', '.join(models)}." * bool(models)
            raise InputError(f"{error}{own}") from error
        label = ModelChoice(name, scaling, tuple(layers)).label
        facts = {"kind": Path(name).name, "scaling": scaling, "noise": seer.noise}
        return Perceiving(seer, {"model": Path(name).name if scaling else label, **facts})
    if scaling is None or layers:
        raise InputError(
            f"{protocol}: its models take --observer-scaling, and no --observer-layer."
        )
    trusted = protocol.parent if allow_code else None
    perceive = ModelObserver(settings, model, geometry, scaling, noise, trusted)
    return Perceiving(
        perceive, {"model": model.name, "kind": model.model, "scaling": scaling, "noise": noise}
    )
