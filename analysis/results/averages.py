"""Summaries across observers, with intervals that include their spread."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from metamerlab.analysis.comparison import Comparison, conclude
from metamerlab.analysis.curves import CurveFit
from metamerlab.analysis.fitting import Fit
from metamerlab.analysis.likelihood import Interval
from metamerlab.analysis.physiology import consistent_areas
from metamerlab.analysis.trials import Labels

OPEN: Interval = (None, None)
SHARED_ERROR = 1 / 3
"""The share of a fit's interval that averaging is not trusted to remove.

A small fit errs slightly in one direction for every observer. Without this allowance, the interval
for 24 observers can cover as little as 80% (benchmarks/fit_summary.py).
"""


class Measured(NamedTuple):
    """One observer's estimate. The value is None where the interval is open."""

    observer: str
    value: float | None
    interval: Interval


class Mean(NamedTuple):
    """The mean over observers. Where it is None, `reason` says why."""

    value: float | None
    interval: Interval
    reason: str | None = None
    left_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class Summary:
    """The geometric mean over observers of one condition, with its 95% interval."""

    labels: Labels
    n_observers: int
    n_trials: int
    critical_scaling: float | None
    critical_scaling_interval: Interval
    reason: str | None
    gain: float | None
    """None unless every observer's has a closed interval."""
    gain_interval: Interval
    consistent_with: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class CurveSummary:
    """The mean over observers of one series and condition: geometric for a Weibull or a width."""

    labels: Labels
    n_observers: int
    n_trials: int
    threshold: float | None
    threshold_interval: Interval
    reason: str | None
    pse: float | None
    pse_interval: Interval | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ComparisonSummary:
    """A condition over the reference, across observers."""

    labels: Labels
    column: str
    reference: str | float
    condition: str | float
    n_observers: int
    critical_scaling_ratio: float | None
    critical_scaling_interval: Interval
    gain_ratio: float | None
    gain_interval: Interval
    conclusion: str
    notes: tuple[str, ...]


def mean_of(measured: Sequence[Measured], *, geometric: bool = True) -> Mean:
    """The mean with Student's interval, or the one that measurement error gives if that is wider.

    A few observers can agree by luck more closely than any of them was measured. An observer with
    only a bound is left out if the bound allows the others' mean. If it does not, leaving them out
    would bias the mean, which is then known on one side only.

    >>> own = [Measured("", x, (x * 0.95, x / 0.95)) for x in (0.27, 0.30, 0.33)]
    >>> mean = mean_of(own)
    >>> [round(x, 3) for x in (mean.value, *mean.interval)]
    [0.299, 0.233, 0.384]
    """
    scale, unscale = (np.log, np.exp) if geometric else (np.asarray, np.asarray)
    rows = [(m.value, *m.interval) for m in measured if m.value is not None]
    if len(rows) < 2:
        return Mean(None, OPEN, f"It is located for {len(rows)} of {len(measured)} observers.")
    center = float(unscale(scale(np.array(rows, float)[:, 0]).mean()))
    below, above, left_out = [], [], []
    for name, _, (low, high) in (m for m in measured if m.value is None):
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
        return Mean(center, (least, most), None, tuple(left_out))
    reason = (
        f"For {', '.join(below + above)} only a bound is known, and it lies beyond the other "
        "observers' mean. Test a wider range, or leave them out with --where 'observer!=NAME'."
    )
    return Mean(None, (None if below else least, None if above else most), reason, tuple(left_out))


def _of_all(measured: Sequence[Measured]) -> Mean:
    """For gains, whose intervals are open mostly where they are high: none may be left out.

    If some have only a bound, and all are bounded on that side, then so is the mean.
    """
    if all(m.value is not None and None not in m.interval for m in measured):
        return mean_of(measured)
    ends: list[float | None] = []
    for side in (0, 1):
        bounded = []
        for m in measured:
            end = m.interval[side]
            is_open = m.value is None or None in m.interval
            bounded.append(Measured(m.observer, end, (end, end)) if is_open else m)
        known = all(m.value is not None for m in bounded)
        ends.append(mean_of(bounded).interval[side] if known else None)
    return Mean(None, (ends[0], ends[1]))


def _name(result: Fit | CurveFit | Comparison) -> str:
    return str(result.labels["observer"])


def _notes(mean: Mean, notes: Sequence[str]) -> tuple[str, ...]:
    if not mean.left_out:
        return tuple(notes)
    return f"The mean leaves out {', '.join(mean.left_out)}, for whom it is not located.", *notes


def summarize_fits(labels: Labels, fits: Sequence[Fit], notes: Sequence[str] = ()) -> Summary:
    """The summary of one fit for each observer."""
    scalings = []
    for fit in fits:
        # Only guessing leaves the upper end open, and its bound holds only if the gain is not 0.
        guessing = fit.critical_scaling_interval[1] is None
        interval = OPEN if guessing else fit.critical_scaling_interval
        scalings.append(Measured(_name(fit), fit.critical_scaling, interval))
    mean = mean_of(scalings)
    gain = _of_all([Measured(_name(fit), fit.located_gain, fit.gain_interval) for fit in fits])
    return Summary(
        labels=labels,
        n_observers=len(fits),
        n_trials=sum(fit.n_trials for fit in fits),
        critical_scaling=mean.value,
        critical_scaling_interval=mean.interval,
        reason=mean.reason,
        gain=gain.value,
        gain_interval=gain.interval,
        consistent_with=consistent_areas(mean.interval) if mean.value else (),
        notes=_notes(mean, notes),
    )


def summarize_curves(
    labels: Labels, fits: Sequence[CurveFit], notes: Sequence[str] = ()
) -> CurveSummary:
    """The summary of one curve for each observer."""
    choices = fits[0].pse_interval is not None
    mean = mean_of(
        [Measured(_name(fit), fit.threshold, fit.threshold_interval) for fit in fits],
        geometric=choices or fits[0].shape == "weibull",
    )
    pse = mean_of(
        [Measured(_name(f), f.pse, f.pse_interval or OPEN) for f in fits], geometric=False
    )
    return CurveSummary(
        labels=labels,
        n_observers=len(fits),
        n_trials=sum(fit.n_trials for fit in fits),
        threshold=mean.value,
        threshold_interval=mean.interval,
        reason=mean.reason,
        pse=pse.value,
        pse_interval=pse.interval if choices else None,
        notes=_notes(mean, notes),
    )


def summarize_comparisons(labels: Labels, found: Sequence[Comparison]) -> ComparisonSummary:
    """The geometric mean of ratios that were each measured within one observer."""
    scaling = mean_of(
        [Measured(_name(c), c.critical_scaling.ratio, c.critical_scaling.interval) for c in found]
    )
    gain = _of_all([Measured(_name(c), c.gain.ratio, c.gain.interval) for c in found])
    names = found[0].column, found[0].reference, found[0].condition
    notes = _notes(scaling, [scaling.reason] if scaling.reason else [])
    return _compared(labels, names, len(found), scaling, gain, notes)


def compare_summaries(column: str, base: Summary, other: Summary) -> ComparisonSummary:
    """The ratio between two separate groups of observers.

    The two intervals add in quadrature, which covers at least 95% whatever the groups' spreads.
    """
    scaling = _ratio(
        Mean(base.critical_scaling, base.critical_scaling_interval),
        Mean(other.critical_scaling, other.critical_scaling_interval),
    )
    gain = _ratio(Mean(base.gain, base.gain_interval), Mean(other.gain, other.gain_interval))
    labels = {name: value for name, value in base.labels.items() if name != column}
    names = column, base.labels[column], other.labels[column]
    count = base.n_observers + other.n_observers
    return _compared(labels, names, count, scaling, gain, ("These are different observers.",))


def _ratio(base: Mean, other: Mean) -> Mean:
    if base.value is None or other.value is None:
        return Mean(None, OPEN)
    reach = [np.log(np.array(mean.interval, float) / mean.value) for mean in (base, other)]
    down, up = np.hypot(reach[0][::-1], reach[1])
    ratio = other.value / base.value
    return Mean(ratio, (ratio / float(np.exp(down)), ratio * float(np.exp(up))))


def _compared(
    labels: Labels,
    names: tuple[str, str | float, str | float],
    count: int,
    scaling: Mean,
    gain: Mean,
    notes: tuple[str, ...],
) -> ComparisonSummary:
    column, reference, condition = names
    return ComparisonSummary(
        labels=labels,
        column=column,
        reference=reference,
        condition=condition,
        n_observers=count,
        critical_scaling_ratio=scaling.value,
        critical_scaling_interval=scaling.interval,
        gain_ratio=gain.value,
        gain_interval=gain.interval,
        conclusion=conclude(scaling.interval, gain.interval),
        notes=notes,
    )
