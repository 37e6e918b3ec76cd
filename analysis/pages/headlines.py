"""The numbers at the top of a report: a critical scaling for each condition."""

from dataclasses import dataclass

from metamerlab.analysis.likelihood import Interval
from metamerlab.analysis.results import Results, unsummarized
from metamerlab.analysis.trials import Labels, titles


@dataclass(frozen=True)
class Headline:
    """One card."""

    name: str
    basis: str
    """Whom it speaks for, in words that follow "Critical scaling"."""
    value: float | None
    interval: Interval
    reason: str | None
    notes: tuple[str, ...]


def headlines(results: Results) -> list[Headline]:
    """From the hierarchical model, or else the summaries, or else each observer's own fit."""
    found: list[tuple[Labels, str, float | None, Interval, str | None, tuple[str, ...]]] = []
    for model in results.sampled:
        basis = " in the hierarchical model"
        for level in model.conditions:
            own = level.critical_scaling
            labels = model.labels | {model.column: level.name}
            found.append((labels, basis, own.value, own.interval, None, model.notes))
        if not model.conditions:
            estimate = model.critical_scaling, model.critical_scaling_interval
            found.append((model.labels, basis, *estimate, model.reason, model.notes))
    if not results.sampled:
        for mean in results.summaries:
            basis = f" across {mean.n_observers} observers"
            estimate = mean.critical_scaling, mean.critical_scaling_interval
            found.append((mean.labels, basis, *estimate, mean.reason, mean.notes))
        for fit in unsummarized(results.fits, results.summaries):
            basis = " of one observer" if "observer" in fit.labels else ""
            estimate = fit.critical_scaling, fit.critical_scaling_interval
            found.append((fit.labels, basis, *estimate, fit.reason, fit.notes))
    names = titles(labels for labels, *_ in found)
    return [Headline(name, *card[1:]) for name, card in zip(names, found, strict=True)]
