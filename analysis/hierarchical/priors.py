"""The hierarchical model's priors: those of Broderick et al., or the user's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.likelihood.model import CurveModel
from metamerlab.analysis.likelihood.observer import CRITICAL_SCALING
from metamerlab.analysis.trials.grouping import Group
from metamerlab.errors import InputError

Prior = Mapping[str, float | Sequence[float]] | Sequence[str] | str
"""Numbers by name, or texts such as ``"gain=4,0.5"``."""
LOCATIONS = {(CRITICAL_SCALING, "luminance"): -4.0, (CRITICAL_SCALING, "energy"): -1.38}
"""Broderick et al.'s prior means of the logarithm. Any other is the middle of the levels tested."""
STEEPNESS = 1.6
"""Their mean of ln gain. To a sigmoid it gives a width of a fifth of the levels' range."""
_FORMS = {"lapse": "A,B", "effects": "SCALE", "conditions": "SD"}


@dataclass(frozen=True)
class Priors:
    """In the coordinates of a curve."""

    mean: tuple[float, float]
    """Of the normal priors on the population's location and steepness, like `sd`."""
    sd: tuple[float, float] = (1.0, 1.0)
    conditions: float = 1.0
    """The SD of each condition's shift from the reference."""
    effects: float = 0.1
    """The scale of the half-Cauchy prior on each family's standard deviation."""
    lapse: tuple[float, float] = (2.0, 50.0)
    """The beta distribution of each observer's rate."""

    def normal(self, conditions: int) -> tuple[Array, Array]:
        """Means and variances as (conditions, 2): of the grand mean, and then of each shift."""
        means = np.zeros((conditions, 2))
        means[0] = self.mean
        deviations = np.full((conditions, 2), self.conditions)
        deviations[0] = self.sd
        return means, deviations**2


def read_priors(given: Prior | None, models: Sequence[CurveModel]) -> dict[str, tuple[float, ...]]:
    """The numbers of each prior that was given, checked against what these curves have."""
    parameters = {parameter.name: parameter for model in models for parameter in model.parameters}
    forms = dict.fromkeys(parameters, "MEDIAN,SD") | _FORMS
    usage = f"Use {', '.join(f'{name}={form}' for name, form in forms.items())}."
    items: list[tuple[str, object]]
    if isinstance(given, Mapping):
        items = list(given.items())
    else:
        texts = [given] if isinstance(given, str) else given or []
        items = [
            (text.partition("=")[0].strip(), text.partition("=")[2].split(",")) for text in texts
        ]
    found: dict[str, tuple[float, ...]] = {}
    for name, value in items:
        try:
            numbers = np.array(value, dtype=float).ravel()
        except (TypeError, ValueError):
            raise InputError(f"--prior {name}: its values must be numbers. {usage}") from None
        if name not in forms or len(numbers) != len(forms[name].split(",")) or name in found:
            raise InputError(f"--prior {name}: this cannot be read, or is given twice. {usage}")
        linear = name in parameters and not parameters[name].logarithmic
        if not np.isfinite(numbers).all() or (numbers[1:] if linear else numbers).min() <= 0:
            raise InputError(f"--prior {name}: its numbers must be finite and above 0.")
        if name == "lapse" and all(model.lapse is not None for model in models):
            raise InputError("--prior lapse: the lapse rate is fixed. Leave out one of the two.")
        found[name] = tuple(numbers.tolist())
    return found


def priors_of(group: Group, model: CurveModel, given: Mapping[str, Sequence[float]]) -> Priors:
    """The defaults for this group, with those of `read_priors` in their place."""
    levels = model.tested(group.counts(model.detection).levels)
    middle = float(model.axis(levels[0, [0, -1]]).mean())
    known = model.parameters[0], str(group.labels.get("model")).lower()
    mean, sd = [LOCATIONS.get(known, middle), STEEPNESS], [1.0, 1.0]
    for index, parameter in enumerate(model.parameters):
        if parameter.name in given:
            median, deviation = given[parameter.name]
            offset, scale = model.units[index]
            mean[index] = ((np.log(median) if parameter.logarithmic else median) - offset) / scale
            sd[index] = deviation / abs(scale)
    priors = Priors((mean[0], mean[1]), (sd[0], sd[1]))
    return replace(
        priors,
        conditions=given.get("conditions", [priors.conditions])[0],
        effects=given.get("effects", [priors.effects])[0],
        lapse=(given["lapse"][0], given["lapse"][1]) if "lapse" in given else priors.lapse,
    )
