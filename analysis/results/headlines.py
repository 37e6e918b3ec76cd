"""The estimates that stand for each condition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from metamerlab.analysis.comparison.averages import Summary
from metamerlab.analysis.fitting import Fitted
from metamerlab.analysis.hierarchical import HierarchicalFit
from metamerlab.analysis.likelihood.model import Estimate, Parameter
from metamerlab.analysis.trials import Labels


@dataclass(frozen=True)
class Headline:
    """One condition's two parameters."""

    labels: Labels
    estimates: Mapping[Parameter, Estimate]
    basis: str
    """Whom it speaks for, in words that follow the parameter's name."""
    reason: str | None
    notes: tuple[str, ...]


def headlines(
    fits: Sequence[Fitted], summaries: Sequence[Summary], sampled: Sequence[HierarchicalFit]
) -> list[Headline]:
    """From the hierarchical model, or else the summaries, or else each observer's own fit."""
    found = []
    for fit in sampled:
        basis = " in the hierarchical model"
        for condition in fit.conditions:
            labels = fit.labels | {fit.column: condition.name}
            found.append(Headline(labels, condition.estimates, basis, None, fit.notes))
        if not fit.conditions:
            found.append(Headline(fit.labels, fit.estimates, basis, fit.reason, fit.notes))
    if sampled:
        return found
    for mean in summaries:
        basis = f" across {mean.n_observers} observers"
        found.append(Headline(mean.labels, mean.estimates, basis, mean.reason, mean.notes))
    for own in unsummarized(fits, summaries):
        basis = " of one observer" if "observer" in own.labels else ""
        reason = getattr(own, "reason", None)
        found.append(Headline(own.labels, own.estimates, basis, reason, own.notes))
    return found


def unsummarized(fits: Sequence[Fitted], summaries: Sequence[Summary]) -> list[Fitted]:
    """The fits that no summary stands for, such as a single observer's."""
    covered = {shared_labels(mean.labels) for mean in summaries}
    return [fit for fit in fits if shared_labels(fit.labels) not in covered]


def shared_labels(labels: Labels) -> frozenset[object]:
    """What the observers of one condition have in common."""
    return frozenset(item for item in labels.items() if item[0] != "observer")
