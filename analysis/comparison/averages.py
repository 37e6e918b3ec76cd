"""Summaries across observers, with intervals that include their spread."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from metamerlab.analysis.comparison import JointFit, conclude
from metamerlab.analysis.comparison.pairs import Change
from metamerlab.analysis.fitting import Fitted
from metamerlab.analysis.likelihood.model import OPEN, Estimate, Named, Parameter, side_by_side
from metamerlab.analysis.likelihood.observer import CRITICAL_SCALING
from metamerlab.analysis.physiology import areas_of
from metamerlab.analysis.trials import Labels

SHARED_ERROR = 1 / 3
"""The share of a fit's interval that averaging is not trusted to remove.

A small fit errs slightly in one direction for every observer. Without this allowance, the interval
for 24 observers can cover as little as 80% (benchmarks/fit_summary.py).
"""


@dataclass(frozen=True)
class Average(Estimate):
    """The mean over observers. Where it is None, `reason` says why."""

    reason: str | None = None
    left_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class MeanChange(Average):
    """The mean change over observers. Its interval and `p` are for observers in general."""

    p: float | None = None
    z_tested: float | None = None
    """The evidence for a change in the very observers tested, from `combined_z`."""

    @property
    def p_tested(self) -> float | None:
        """Of the test that none of these observers has a change."""
        return None if self.z_tested is None else float(2 * ndtr(-abs(self.z_tested)))


@dataclass(frozen=True)
class Summary(Named):
    """The means over observers of one condition, geometric for a logarithmic parameter."""

    labels: Labels
    n_observers: int
    n_trials: int
    estimates: Mapping[Parameter, Estimate]
    reason: str | None
    consistent_with: tuple[str, ...]
    notes: tuple[str, ...]

    def by_name(self) -> dict[str, Any]:
        named = side_by_side(self.estimates)
        if "threshold" in named and "pse" not in named:  # As in a `CurveFit`.
            named |= {"pse": None, "pse_interval": None}
        return named


@dataclass(frozen=True)
class ComparisonSummary(Named):
    """A condition against the reference, across observers."""

    labels: Labels
    column: str
    reference: str | float
    condition: str | float
    n_observers: int
    estimates: Mapping[Parameter, MeanChange]
    conclusion: str
    notes: tuple[str, ...]

    def by_name(self) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for key, mean in self.estimates.items():
            named |= side_by_side({key: mean}, change=True)
            named |= {f"{key.name}_p": mean.p, f"{key.name}_p_tested": mean.p_tested}
        return named


def mean_of(observers: Mapping[str, Estimate], *, geometric: bool = True) -> Average:
    """The mean with Student's interval, or the one that measurement error gives if that is wider.

    A few observers can agree by luck more closely than any of them was measured. An observer with
    only a bound is left out if the bound allows the others' mean. If it does not, leaving them out
    would bias the mean, which is then known on one side only.

    >>> own = {str(x): Estimate(x, (x * 0.95, x / 0.95)) for x in (0.27, 0.30, 0.33)}
    >>> mean = mean_of(own)
    >>> [round(x, 3) for x in (mean.value, *mean.interval)]
    [0.299, 0.233, 0.384]
    """
    scale, unscale = (np.log, np.exp) if geometric else (np.asarray, np.asarray)
    rows = [(m.value, *m.interval) for m in observers.values() if m.value is not None]
    if len(rows) < 2:
        return Average(None, OPEN, f"It is located for {len(rows)} of {len(observers)} observers.")
    center = float(unscale(scale(np.array(rows, float)[:, 0]).mean()))
    below, above, left_out = [], [], []
    bounds = {name: m.interval for name, m in observers.items() if m.value is None}
    for name, (low, high) in bounds.items():
        if high is not None and high < center:
            below.append(name)
            rows.append((high, high, high))
        elif low is not None and low > center:
            above.append(name)
            rows.append((low, low, low))
        else:
            left_out.append(name)
    values, *ends = scale(np.array(rows, float)).T
    count = len(values)
    spread = stdtrit(count - 1, 0.975) * values.std(ddof=1) / np.sqrt(count)
    reaches = np.abs(np.array(ends) - values)
    by_chance = np.maximum(spread, np.linalg.norm(reaches, axis=1) / count)
    down, up = np.hypot(by_chance, SHARED_ERROR * reaches.mean())
    least, most = (float(unscale(values.mean() + step)) for step in (-down, up))
    if not below and not above:
        return Average(center, (least, most), None, tuple(left_out))
    reason = (
        f"For {', '.join(below + above)} only a bound is known, and it lies beyond the other "
        "observers' mean. Test a wider range, or leave them out with --where 'observer!=NAME'."
    )
    interval = None if below else least, None if above else most
    return Average(None, interval, reason, tuple(left_out))


def _of_all(observers: Mapping[str, Estimate]) -> Average:
    """For a steepness, whose interval is open mostly where it is high: none may be left out.

    If some have only a bound, and all are bounded on that side, then so is the mean.
    """
    unknown = {name: m for name, m in observers.items() if m.value is None or None in m.interval}
    if not unknown:
        return mean_of(observers)
    ends: list[float | None] = []
    for side in (0, 1):
        bounds = {name: m.interval[side] for name, m in unknown.items()}
        bounded = {**observers, **{name: Estimate(x, (x, x)) for name, x in bounds.items()}}
        ends.append(None if None in bounds.values() else mean_of(bounded).interval[side])
    return Average(None, (ends[0], ends[1]))


def _average(observers: Mapping[str, Estimate], parameter: Parameter) -> Average:
    if parameter.often_open:
        return _of_all(observers)
    return mean_of(observers, geometric=parameter.logarithmic)


def combined_z(z: Sequence[float]) -> float:
    """Stouffer's sum of the observers' own tests, which needs no closed interval."""
    return float(np.sum(z) / np.sqrt(len(z)))


def mean_change(observers: Mapping[str, Change], parameter: Parameter) -> MeanChange:
    """The mean of a change that was measured within each observer, and its two tests."""
    # A change that is open both ways, as a guesser's is, leans to neither side.
    known = {name: change for name, change in observers.items() if change.interval != OPEN}
    mean = _average(known if len(known) > 1 else observers, parameter)
    if len(known) > 1:
        mean = replace(mean, left_out=(*mean.left_out, *(x for x in observers if x not in known)))
    p = _p_value(mean, parameter, len(observers) - len(mean.left_out))
    z_tested = combined_z([x.z if name in known else 0 for name, x in observers.items()])
    return MeanChange(mean.value, mean.interval, mean.reason, mean.left_out, p, z_tested)


def _p_value(change: Estimate, parameter: Parameter, observers: int) -> float | None:
    """Student's test with the interval's own width, so that the two always agree."""
    if change.value is None:
        return None
    scale = np.log if parameter.logarithmic else np.asarray
    value, low, high = scale(np.array([change.value, *change.interval], float))
    reach = value - low if value > 0 else high - value
    t = abs(value) / reach * stdtrit(observers - 1, 0.975)
    return float(2 * stdtr(observers - 1, -t))


def _left_out(means: Iterable[Average]) -> list[str]:
    names = dict.fromkeys(", ".join(mean.left_out) for mean in means if mean.left_out)
    return [f"The mean leaves out {some}, for whom it is not located." for some in names]


def summarize_fits(labels: Labels, fits: Sequence[Fitted], notes: Sequence[str]) -> Summary:
    """The summary of one fit for each observer."""
    found = {}
    for parameter in fits[0].estimates:
        own = {str(fit.labels["observer"]): fit.estimates[parameter] for fit in fits}
        if parameter == CRITICAL_SCALING:
            # Only guessing leaves the upper end open. Its bound holds only if the gain is not 0.
            own |= {name: Estimate(None, OPEN) for name, x in own.items() if x.interval[1] is None}
        found[parameter] = _average(own, parameter)
    means = {key: Estimate(mean.value, mean.interval) for key, mean in found.items()}
    reason = next((mean.reason for mean in found.values() if mean.reason), None)
    n_trials = sum(fit.n_trials for fit in fits)
    notes = [*_left_out(found.values()), *notes]
    return Summary(labels, len(fits), n_trials, means, reason, areas_of(means), tuple(notes))


def summarize_comparisons(labels: Labels, found: Sequence[JointFit]) -> ComparisonSummary:
    """The mean of changes that were each measured within one observer."""
    means = {
        key: mean_change({str(one.labels["observer"]): one.estimates[key] for one in found}, key)
        for key in found[0].estimates
    }
    notes = [*_left_out(means.values()), *(x.reason for x in means.values() if x.reason)]
    notes += (note for note in found[0].notes if all(note in one.notes for one in found))
    conclusion = conclude(means, [mean.z_tested or 0 for mean in means.values()])
    names = found[0].column, found[0].reference, found[0].condition
    return ComparisonSummary(
        labels, *names, len(found), means, conclusion, (*dict.fromkeys(notes),)
    )


def compare_summaries(
    labels: Labels, column: str, base: Summary, other: Summary
) -> ComparisonSummary:
    """The change between two separate groups of observers."""
    fewest, changes = min(base.n_observers, other.n_observers), {}
    for key, mean in base.estimates.items():
        change = _change(key, mean, other.estimates[key])
        changes[key] = MeanChange(change.value, change.interval, p=_p_value(change, key, fewest))
    names = column, base.labels[column], other.labels[column]
    count = base.n_observers + other.n_observers
    notes = ("These are different observers.",)
    return ComparisonSummary(labels, *names, count, changes, conclude(changes), notes)


def _change(parameter: Parameter, base: Estimate, other: Estimate) -> Estimate:
    """The intervals add in quadrature, which covers at least 95% whatever the groups' spreads."""
    if base.value is None or other.value is None:
        return Estimate(None, OPEN)
    scale, unscale = (np.log, np.exp) if parameter.logarithmic else (np.asarray, np.asarray)
    first, second = scale(np.array([(x.value, *x.interval) for x in (base, other)], float))
    down, up = np.hypot(first[:0:-1] - first[0], second[1:] - second[0])
    value, low, high = unscale(second[0] - first[0] + np.array([0, -down, up])).tolist()
    return Estimate(value, (low, high))
