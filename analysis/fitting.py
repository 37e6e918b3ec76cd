"""The critical scaling, gain and lapse rate of each group of trials."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from metamerlab.analysis import observer
from metamerlab.analysis.likelihood import Array, Counts, Interval, closed, closed_exp
from metamerlab.analysis.physiology import consistent_areas
from metamerlab.analysis.trials import Data, Group, Labels, groups, read_trials
from metamerlab.psychometric import Link

Progress = Callable[[int, int], None]
POOLED = ("observer", "condition", "image")


@dataclass(frozen=True)
class Fit:
    """The observer model fitted to one group. Intervals are 95% profile-likelihood intervals."""

    labels: Labels
    n_trials: int
    critical_scaling: float | None
    """None where the data cannot locate it. `reason` then says why, and gives the bound."""
    critical_scaling_interval: Interval
    reason: str | None
    gain: float
    gain_interval: Interval
    lapse: float
    lapse_interval: Interval | None
    """None if the lapse rate was fixed."""
    link: Link
    deviance: float
    """Over the counts at each scaling."""
    goodness_p: float
    """The share of data sets drawn from the fitted curve that it would fit as badly."""
    dispersion: float | None
    """Variance between observers, conditions and images at equal scaling, over the binomial's."""
    dispersion_p: float | None
    consistent_with: tuple[str, ...]
    """The cells and areas whose receptive-field scaling overlaps the interval."""
    notes: tuple[str, ...]
    scalings: tuple[float, ...]
    n_correct_by_scaling: tuple[int, ...]
    n_trials_by_scaling: tuple[int, ...]
    _parameters: tuple[float, ...]

    @property
    def located_gain(self) -> float | None:
        """The gain, or None where it only marks a limit of the search or fits mere guessing."""
        return self.gain if self.gain_interval[0] and self.gain < 0.99 * observer.GAINS[1] else None

    def curve(self, scalings: Array) -> Array:
        """The fitted proportion correct."""
        return observer.predict(np.array(self._parameters), scalings, self.link)


def fit(
    data: Data,
    *,
    task: str | None = None,
    by: Sequence[str] | str = (),
    lapse: float | None = None,
    link: str | None = None,
    rng: np.random.Generator | None = None,
    progress: Progress | None = None,
) -> tuple[Fit, ...]:
    """Fit the observer model by maximum likelihood.

    Models, tasks and comparisons are always fitted apart, as are simulated, pilot and real data.

    Parameters
    ----------
    data, task
        See `read_trials`, which also selects and excludes trials.
    by
        Columns whose values are fitted apart too.
    lapse
        A fixed lapse rate. Otherwise the protocol's is used, or it is estimated.
    link
        Replaces the link of the protocol or the task.
    rng
        For the test of goodness of fit. The estimates need no randomness.

    Examples
    --------
    >>> import pandas as pd
    >>> counts = {"scaling": [0.2, 0.4, 0.6, 1.2], "n_correct": [101, 133, 176, 190]}
    >>> (result,) = fit(pd.DataFrame(counts).assign(n_trials=200), task="abx", lapse=0)
    >>> round(result.critical_scaling, 2)
    0.32
    """
    by = [by] if isinstance(by, str) else by
    trials = read_trials(data, task=task, columns=by)
    found, fits = groups(trials, by), []
    notes = ["No task was stated, so ABX was assumed."] * trials.task_assumed
    for group in found:
        settings = group.link(link), group.lapse(lapse), rng or np.random.default_rng(0)
        fits.append(_fit_group(group, *settings, notes))
        if progress:
            progress(len(fits), len(found))
    return tuple(fits)


def _fit_group(
    group: Group, link: Link, lapse: float | None, rng: np.random.Generator, notes: list[str]
) -> Fit:
    counts = group.counts()
    solution, interval, reason = locate(counts, link, lapse)
    problem, best, pool = solution.problem, solution.best, solution.ridge.parameters
    log_scaling, log_gain, fitted_lapse = map(float, best.parameters[0, 0])
    estimate = None if reason else math.exp(log_scaling)
    lapse_interval = None
    if lapse is None:
        low, high = closed(problem.scan(observer.LAPSE, pool, best)[0])
        lapse_interval = (low or 0.0, high)
    goodness = float(problem.goodness(best, rng)[0])
    ratio, ratio_p = dispersion(group)

    notes = list(notes)
    if pooled := group.varying("observer", "condition"):
        what = " and ".join(f"{count} {name}s" for name, count in pooled.items())
        notes.append(f"Pools {what}. Fit them apart with --by {' --by '.join(pooled)}.")
    if estimate and estimate < counts.levels[0, 0]:
        notes.append("The estimate lies below the smallest scaling tested: it is an extrapolation.")
    if goodness < 0.01:
        notes.append("The counts stray from this curve by more than chance explains.")
    if ratio_p is not None and ratio_p < 0.01:
        notes.append(
            f"Responses differ between {' or '.join(f'{n}s' for n in group.varying(*POOLED))} "
            f"({ratio:.2f} times the binomial variance), so the interval holds only for those "
            "tested. To generalize, use --hierarchical."
        )
    if estimate and lapse_interval and lapse_interval[0] and fitted_lapse >= observer.MAX_LAPSE:
        notes.append(f"The lapse rate is at its limit of {observer.MAX_LAPSE}.")
    return Fit(
        labels=group.labels,
        n_trials=int(counts.n_trials.sum()),
        critical_scaling=estimate,
        critical_scaling_interval=interval,
        reason=reason,
        gain=math.exp(log_gain),
        gain_interval=closed_exp(problem.scan(observer.LOG_GAIN, pool, best)[0]),
        lapse=fitted_lapse,
        lapse_interval=lapse_interval,
        link=link,
        deviance=max(float(best.deviance[0, 0]), 0.0),
        goodness_p=goodness,
        dispersion=ratio,
        dispersion_p=ratio_p,
        consistent_with=consistent_areas(interval),
        notes=tuple(notes),
        scalings=tuple(counts.levels[0].tolist()),
        n_correct_by_scaling=tuple(map(int, counts.n_correct[0])),
        n_trials_by_scaling=tuple(map(int, counts.n_trials[0])),
        _parameters=(log_scaling, log_gain, fitted_lapse),
    )


def locate(
    counts: Counts, link: Link, lapse: float | None
) -> tuple[observer.Solution, Interval, str | None]:
    """One data set's fit, its critical scaling's interval, and the reason if that is open."""
    solution = observer.solve(counts, link, lapse)
    interval = closed_exp(solution.scaling_interval()[0])
    return solution, interval, _why_open(interval, bool(solution.above_chance[0]), counts.levels[0])


def _why_open(interval: Interval, above_chance: bool, scalings: Array) -> str | None:
    low, high = interval
    if low is not None and high is not None:
        return None
    if not above_chance:
        bound = (
            f" If the gain is at least 1, the critical scaling is above {low:.3g}." if low else ""
        )
        return (
            f"Performance is not reliably above chance at any scaling.{bound} "
            "Test larger scalings, or run more trials."
        )
    cause = "Performance does not reliably fall toward the smallest scaling"
    if len(scalings) == 1:
        cause = "Only one scaling was tested"
    bound = f"the critical scaling is only known to be below {high:.3g}"
    return f"{cause}, so {bound}. Test smaller scalings."


def dispersion(group: Group) -> tuple[float | None, float | None]:
    """Pearson's χ² between cells at equal scaling over its degrees of freedom, and its p-value.

    A cell is one observer, condition and image. No curve enters, so misfit is not counted twice.
    """
    if not (columns := list(group.varying(*POOLED))):
        return None, None
    by_cell = group.rows.groupby(["scaling", *columns], observed=True)
    cells = by_cell[["n_correct", "n_trials"]].sum()
    totals = cells.groupby(level="scaling").transform("sum")
    p, n = totals["n_correct"] / totals["n_trials"], cells["n_trials"]
    mixed = (p > 0) & (p < 1) & (totals["n_trials"] > n)
    # Given its total, a cell's count is hypergeometric, which matters when cells are small.
    variance = n * p * (1 - p) * totals["n_trials"] / (totals["n_trials"] - 1)
    statistic = float(((cells["n_correct"] - n * p) ** 2 / variance)[mixed].sum())
    freedom = int(mixed.sum()) - cells[mixed].index.get_level_values("scaling").nunique()
    if freedom < 1 or n.max() < 2:
        return None, None
    return statistic / freedom, float(chdtrc(freedom, statistic))
