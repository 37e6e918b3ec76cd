"""What the hierarchical model found, and how that follows from its draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from metamerlab.analysis.comparison import conclude
from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.likelihood.model import (
    CurveModel,
    Estimate,
    Named,
    Parameter,
    side_by_side,
)
from metamerlab.analysis.physiology import areas_of
from metamerlab.analysis.trials import Labels
from metamerlab.analysis.trials.grouping import Group

if TYPE_CHECKING:
    from metamerlab.analysis.hierarchical.posterior import Draws

MAX_R_HAT, MIN_EFFECTIVE_SAMPLES, MAX_DIVERGENT_SHARE = 1.01, 400, 0.002


@dataclass(frozen=True)
class Member(Named):
    """The parameters of one observer, image or condition: medians with central intervals."""

    name: str | float
    estimates: Mapping[Parameter, Estimate]
    """The location has no value where the member's own trials cannot locate it."""
    lapse: Estimate | None = None


@dataclass(frozen=True)
class Contrast(Named):
    """A condition against the reference condition, in the population."""

    reference: str | float
    condition: str | float
    estimates: Mapping[Parameter, Estimate]
    conclusion: str


@dataclass(frozen=True)
class HierarchicalFit(Named):
    """One group's posterior. Where `reason` is set, nothing was sampled."""

    labels: Labels
    n_trials: int
    model: CurveModel = field(repr=False)
    estimates: Mapping[Parameter, Estimate]
    """In the population of observers and images, averaged over the conditions that are located."""
    reason: str | None = None
    tested: Member | None = None
    """The average of the observers and images that were tested, which is known more exactly."""
    consistent_with: tuple[str, ...] = ()
    observers: tuple[Member, ...] = ()
    images: tuple[Member, ...] = ()
    column: str = "condition"
    """The one whose values are the `conditions`."""
    conditions: tuple[Member, ...] = ()
    contrasts: tuple[Contrast, ...] = ()
    spreads: tuple[Member, ...] = ()
    """Standard deviations between observers and between images, of logarithms where they apply."""
    chains: int = 0
    draws: int = 0
    r_hat: float | None = None
    """The worst over all parameters, like `effective_samples`."""
    effective_samples: float | None = None
    divergences: int = 0
    converged: bool = False
    notes: tuple[str, ...] = ()
    priors: dict[str, tuple[float, ...]] | None = field(default=None, metadata={"optional": True})
    """Those that were given in place of the defaults."""
    posterior: Mapping[str, Array] = field(default_factory=dict, repr=False, compare=False)
    """The draws of every estimate as (chains, draws), which is how ArviZ takes them."""

    def by_name(self) -> dict[str, Any]:
        return self.model.settings | side_by_side(self.estimates)


def summarize(
    posterior: "Draws", group: Group, parts: Sequence[Group], column: str, model: CurveModel
) -> HierarchicalFit:
    """The estimates of a group whose conditions along `column` are `parts`."""
    location = model.parameters[0]
    kept: dict[str, Array] = {}

    def estimate(name: str, draws: Array) -> Estimate:
        kept[name] = draws.reshape(posterior.chains, -1)
        low, middle, high = np.quantile(draws, [0.025, 0.5, 0.975]).tolist()
        return Estimate(middle, (low, high))

    def estimates(of: str, draws: Array, change: bool = False) -> dict[Parameter, Estimate]:
        found = {}
        for k, parameter in enumerate(model.parameters):
            name = f"{parameter.name}_{parameter.change}" if change else parameter.name
            found[parameter] = estimate(name + of, model.reported(k, draws[:, k], change=change))
        return found

    def member(part: Group, name: str, draws: Array, lapse: Array | None = None) -> Member:
        of = f"[{name} {part.labels[name]}]" if name in part.labels else f"[{name}]"
        found = estimates(of, draws)
        if None in model.solve(part.counts(model.detection)).locate()[0][0]:
            found[location] = replace(found[location], value=None)
        rate = None if lapse is None else estimate(f"lapse{of}", lapse)
        if model.lapse is not None:  # A constant has no diagnostics.
            kept.pop(f"lapse{of}", None)
        return Member(part.labels.get(name, name), found, rate)

    def family(name: str, lapses: Array | None = None) -> tuple[Member, ...]:
        members = group.split([name]) if name in group.rows else [group]
        draws = posterior.tested[:, None] + posterior.effects.get(name, np.zeros((1, 1, 2)))
        return tuple(
            member(part, name, draws[:, k], None if lapses is None else lapses[:, k])
            for k, part in enumerate(members)
        )

    population = posterior.population
    overall = estimates("", population.mean(1))
    shown, contrasts = [], []
    if column in parts[0].labels:
        shown = [member(part, column, population[:, k]) for k, part in enumerate(parts)]
    for k, other in enumerate(shown[1:], 1):
        of = f"[{other.name} over {shown[0].name}]"
        changes = estimates(of, population[:, k] - population[:, 0], change=True)
        contrasts.append(Contrast(shown[0].name, other.name, changes, conclude(changes)))
    spreads = []
    for name, draws in posterior.spreads.items():
        scaled = zip(model.parameters, (draws * np.abs(model.units[:, 1])).T, strict=True)
        spreads.append(Member(name, {p: estimate(f"{p.name}_sd[{name}]", x) for p, x in scaled}))
    converged = (
        posterior.r_hat < MAX_R_HAT
        and posterior.effective_samples >= MIN_EFFECTIVE_SAMPLES
        and posterior.divergences <= MAX_DIVERGENT_SHARE * len(population)
    )
    notes = []
    if not converged:
        notes.append(
            f"NOT CONVERGED: do not report these estimates. R-hat should be under {MAX_R_HAT}, the "
            f"effective samples at least {MIN_EFFECTIVE_SAMPLES}, and divergences rare. "
            "Raise --draws."
        )
    if single := [name for name in ("observer", "image") if name not in posterior.effects]:
        notes.append(f"With one {' and one '.join(single)}, the estimate cannot speak for others.")
    return HierarchicalFit(
        labels=group.labels,
        n_trials=group.n_trials,
        model=model,
        estimates=overall,
        tested=member(group, "tested", posterior.tested),
        consistent_with=areas_of(overall),
        observers=family("observer", posterior.lapse),
        images=family("image") if "image" in posterior.effects else (),
        conditions=tuple(shown),
        contrasts=tuple(contrasts),
        spreads=tuple(spreads),
        r_hat=posterior.r_hat,
        effective_samples=posterior.effective_samples,
        divergences=posterior.divergences,
        converged=converged,
        notes=tuple(notes),
        posterior=kept,
    )
