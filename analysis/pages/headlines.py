"""The numbers at the top of a report: a critical scaling or a threshold for each condition."""

from dataclasses import dataclass
from typing import Any

from metamerlab.analysis.likelihood.model import Estimate, Parameter
from metamerlab.analysis.results import Results, unsummarized
from metamerlab.analysis.trials import Labels, titles


@dataclass(frozen=True)
class Headline:
    """One card."""

    name: str
    parameter: Parameter
    found: Estimate
    basis: str
    """Whom it speaks for, in words that follow the parameter's name."""
    reason: str | None
    notes: tuple[str, ...]


def headlines(results: Results) -> list[Headline]:
    """From the hierarchical model, or else the summaries, or else each observer's own fit."""
    found: list[tuple[Labels, Any, str, tuple[str, ...]]] = []
    for fit in results.sampled:
        basis = " in the hierarchical model"
        found += [(fit.labels | {fit.column: c.name}, c, basis, fit.notes) for c in fit.conditions]
        if not fit.conditions:
            found.append((fit.labels, fit, basis, fit.notes))
    if not results.sampled:
        for mean in results.summaries:
            found.append((mean.labels, mean, f" across {mean.n_observers} observers", mean.notes))
        for own in unsummarized(results.fits, results.summaries):
            basis = " of one observer" if "observer" in own.labels else ""
            found.append((own.labels, own, basis, own.notes))
    cards = []
    for name, (_, result, basis, notes) in zip(titles(x[0] for x in found), found, strict=True):
        parameter, location = next(iter(result.estimates.items()))
        reason = getattr(result, "reason", None)
        cards.append(Headline(name, parameter, location, basis, reason, notes))
    return cards
