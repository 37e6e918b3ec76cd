"""A simulated observer, made from the words that describe it, does a whole protocol."""

import re
import warnings
from pathlib import Path
from typing import Literal

from metamerlab.errors import InputError
from metamerlab.experiment.parameters import ByName
from metamerlab.formats.protocol import read_protocol, set_path
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig import simulate as stage
from metamerlab.rig.observers import Observer, Parametric, Perceiving, Weibull
from metamerlab.rig.session.status import Operator
from metamerlab.workflows.keywords import Words, check_choice, several

ObserverKind = Literal["parametric", "model"]


def simulate(
    protocol: Path | str,
    *,
    out: Path | str,
    critical_scaling: ByName | None = None,
    gain: ByName | None = None,
    threshold: ByName | None = None,
    slope: ByName | None = None,
    criterion: ByName | None = None,
    lapse: float | None = None,
    observer: ObserverKind = "parametric",
    observer_scaling: float | None = None,
    observer_model: str | None = None,
    observer_layer: Words = None,
    noise: float | None = None,
    seed: int = 0,
    name: str | None = None,
    rig: Path | str | None = None,
    stimuli: Path | str | None = None,
    allow_code: bool = False,
    operator: Operator | None = None,
) -> list[Path]:
    """Let one simulated observer do every session, on a virtual clock. Return the logs in `out`.

    Give `critical_scaling` and `gain`; or `threshold` and `slope`; or ``observer="model"``, which
    pools the pixels that were drawn, with its scaling or model. Each of the first four, and
    `criterion`, is a number or has one for each condition, model, series, comparison or place:
    ``gain={"": 4, "cued": 6, "texture/cued": 7}``, where "" stands for all the others.
    """
    check_choice("--observer", observer, ObserverKind)
    layers = several(observer_layer)
    scaled = critical_scaling is not None or gain is not None
    leveled = threshold is not None or slope is not None
    described = observer_scaling is not None or observer_model is not None
    modeled = observer == "model" or described or noise is not None or bool(layers)
    alone = [scaled, leveled, modeled].count(True) == 1
    simulated: Observer
    if alone and observer == "model" and described and lapse is None and criterion is None:
        simulated = _model_observer(
            Path(protocol), stimuli, observer_scaling, observer_model, layers, noise, allow_code
        )
        kind = re.sub(r"[^\w-]+", "-", str(simulated.description["kind"]))[-30:]
        scaling = f"-s{observer_scaling:.4g}" if observer_scaling else ""
        name = name or f"sim-{kind}{scaling}-{seed}"
    elif alone and critical_scaling is not None and gain is not None:
        simulated = Parametric(critical_scaling, gain, lapse or 0.0, criterion)
    elif alone and threshold is not None and slope is not None:
        simulated = Weibull(threshold, slope, lapse or 0.0, criterion)
    else:
        raise InputError(
            "Give either --critical-scaling and --gain, or --threshold and --slope (with either, "
            "perhaps --lapse and --criterion), or --observer model with --observer-scaling, "
            "--observer-model or both (and perhaps --noise)."
        )
    operator = operator or Operator(warn=warnings.warn)
    return stage.simulate(
        protocol, simulated, out, seed=seed, name=name, rig=rig, stimuli=stimuli, operator=operator
    )


def _model_observer(
    protocol: Path,
    stimuli: Path | str | None,
    scaling: float | None,
    name: str | None,
    layers: list[str],
    noise: float | None,
    allow_code: bool,
) -> Observer:
    from metamerlab.stimuli.from_settings import ModelChoice
    from metamerlab.stimuli.observer import ModelObserver, observer_for

    settings = read_protocol(protocol).stimuli
    with StimulusSet(set_path(protocol, stimuli)) as stored:
        geometry = stored.header.geometry
    models = {model.name: model for model in settings.models if not model.imported}
    if not (name := name or next(iter(models), None)):
        raise InputError(f"{protocol}: has no models of its own. Give --observer-model.")
    if (model := models.get(name)) is None:
        try:
            seer = observer_for(
                name, geometry, settings.color, noise, scaling, layers, settings.fovea_deg
            )
        except InputError as error:
            own = f" The protocol's own are {', '.join(models)}." if models else ""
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
