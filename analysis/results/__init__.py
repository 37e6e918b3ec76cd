"""The one place that chooses an analysis, for `fit` and `report` alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from metamerlab.analysis import comparison
from metamerlab.analysis.checks import ObserverCheck, check_observers
from metamerlab.analysis.comparison import Comparison
from metamerlab.analysis.curves import CurveFit, fit_curves
from metamerlab.analysis.exclusions import Criteria
from metamerlab.analysis.fitting import Fit, fit
from metamerlab.analysis.hierarchical import HierarchicalFit, fit_hierarchical
from metamerlab.analysis.results import averages, summary
from metamerlab.analysis.results.averages import ComparisonSummary, CurveSummary, Summary
from metamerlab.analysis.trials import Data, Labels, Roles, Trials, read_trials
from metamerlab.analysis.trials.grouping import Columns, Group, across_observers, as_list
from metamerlab.analysis.trials.where import Where
from metamerlab.errors import InputError
from metamerlab.progress import Progress

R = TypeVar("R", Fit, CurveFit, Comparison)


@dataclass(frozen=True, repr=False)
class Results:
    """All that `analyze` found. A summary stands for two or more observers."""

    trials: Trials
    checks: tuple[ObserverCheck, ...]
    fits: tuple[Fit, ...] = ()
    summaries: tuple[Summary, ...] = ()
    curves: tuple[CurveFit, ...] = ()
    """Against a level, where `fits` are against the scaling."""
    curve_summaries: tuple[CurveSummary, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    comparison_summaries: tuple[ComparisonSummary, ...] = ()
    sampled: tuple[HierarchicalFit, ...] = ()

    def tables(self) -> dict[str, Sequence[Any]]:
        """The results under the keys of ``--json``."""
        return {
            "fits": self.sampled or (*self.fits, *self.curves),
            "summaries": () if self.sampled else (*self.summaries, *self.curve_summaries),
            "comparisons": self.comparisons,
            "comparison_summaries": self.comparison_summaries,
            "exclusions": self.trials.exclusions,
            "checks": self.checks,
        }

    def table(self, name: str = "fits") -> pd.DataFrame:
        """One of `tables`, with a row for each result. An interval is ``_low`` and ``_high``."""
        if name not in self.tables():
            raise InputError(f"There is no table '{name}'. Use one of: {', '.join(self.tables())}.")
        return summary.frame(self.tables()[name])

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        found = [name for name, rows in self.tables().items() if rows]
        return "".join(f"<h4>{name}</h4>{self.table(name).to_html(index=False)}" for name in found)


def analyze(
    data: Data,
    *,
    task: str | None = None,
    where: Where | None = None,
    column: Roles | None = None,
    by: Columns = (),
    pool: Columns = (),
    lapse: float | None = None,
    link: str | None = None,
    compare: str | None = None,
    reference: object = None,
    hierarchical: bool = False,
    draws: int = 1000,
    level: str | None = None,
    shape: str | None = None,
    chance: float | None = None,
    criterion: float | None = None,
    seed: int = 0,
    rng: np.random.Generator | None = None,
    progress: Progress | None = None,
    **limits: Any,
) -> Results:
    """Fit each observer in each condition, and summarize each condition across observers.

    Parameters
    ----------
    data, task, by, pool, lapse, link, rng
        As for `fit`.
    compare, reference
        A column whose values are compared, as by `comparison.compare`.
    hierarchical, draws, progress
        Sample the model of `fit_hierarchical` too.
    level, shape, chance, criterion
        As for `fit_curves`. Trials of stimuli other than metamers need no `level`.
    """
    by, pool = as_list(by), as_list(pool)
    columns = [*by, *pool, *filter(None, [compare])]
    trials = read_trials(
        data, task=task, where=where, criteria=Criteria(**limits), level=level, columns=columns,
        roles=column,
    )  # fmt: skip
    has_metamers = not level and trials.level == "scaling"
    if not level and trials.mixed:
        level = "level"
    elif not level and not has_metamers:
        level = trials.level
    if not has_metamers and (compare or hierarchical or link):
        raise InputError("A curve against a level takes none of --compare, --hierarchical, --link.")
    if not level and (shape, chance, criterion) != (None, None, None):
        raise InputError("--shape, --chance and --criterion need --level COLUMN.")
    if reference is not None and not (compare or hierarchical):
        raise InputError("--reference needs --compare COLUMN.")
    rng = rng or np.random.default_rng(seed)
    results = Results(trials, check_observers(trials, by))
    if has_metamers:
        metamers = trials.of_level("scaling")
        settings: dict[str, Any] = {"pool": pool, "lapse": lapse, "link": link}
        apart = [*by, comparison.compared_column(metamers, compare, by, pool)] if compare else by
        fits, summaries = fit_and_summarize(metamers, by=apart, rng=rng, **settings)
        results = replace(results, fits=fits, summaries=summaries)
        if hierarchical:
            sampled = fit_hierarchical(
                metamers, by=by, compare=compare, reference=reference, draws=draws, rng=rng,
                progress=progress, **settings,
            )  # fmt: skip
            results = replace(results, sampled=sampled)
        elif compare:
            results = with_comparisons(results, compare, reference, by=by, **settings)
            if not (results.comparisons or results.comparison_summaries):
                raise InputError(
                    f"{trials.source}: no observer has two values of '{compare}', and no two "
                    "values have several observers each. Give --pool observer to compare the "
                    "trials, whoever gave them."
                )
    if level:
        leveled = replace(trials.of_level(level), level=trials.column(level))
        curves = fit_curves(
            leveled, level, by=by, pool=pool, lapse=lapse, shape=shape, chance=chance,
            criterion=criterion, rng=rng,
        )  # fmt: skip
        means = []
        for group, own in _by_observers(across_observers(leveled, by, pool), curves):
            group.lapse(lapse)  # It refuses protocols that disagree.
            notes = _notes(group, own, leveled.level)
            means.append(averages.summarize_curves(_shared(own[0].labels), own, notes))
        results = replace(results, curves=curves, curve_summaries=tuple(means))
    return results


def fit_and_summarize(
    trials: Trials,
    *,
    by: Columns,
    pool: Columns,
    lapse: float | None,
    link: str | None,
    rng: np.random.Generator | None = None,
) -> tuple[tuple[Fit, ...], tuple[Summary, ...]]:
    """The fits of metamers' trials, and their summaries."""
    fits, summaries = fit(trials, by=by, pool=pool, lapse=lapse, link=link, rng=rng), []
    for group, own in _by_observers(across_observers(trials, by, pool), fits):
        group.link(link)  # These refuse protocols that disagree.
        group.lapse(lapse)
        summaries.append(averages.summarize_fits(group.labels, own, _notes(group, own, "scaling")))
    return fits, tuple(summaries)


def with_comparisons(
    results: Results,
    column: str,
    reference: object,
    *,
    by: Columns,
    pool: Columns,
    lapse: float | None,
    link: str | None,
) -> Results:
    """Add the ratios between the values of a column by which `results.fits` are divided."""
    trials = results.trials.of_level("scaling")
    column = trials.column(column)
    found = comparison.compare(
        trials, column, reference=reference, by=by, pool=pool, lapse=lapse, link=link
    )
    means = []
    for group in across_observers(trials, by, pool, column):
        base, *others = comparison.conditions(trials, group, column, reference)
        within = [c for c in found if _shared(c.labels) == group.labels]
        for other in others:
            own = [c for c in within if c.condition == other.labels[column]]
            if len(own) > 1:
                means.append(averages.summarize_comparisons(group.labels, own))
            elif not own:
                pair = [
                    mean
                    for part in (base, other)
                    for mean in results.summaries
                    if part.labels.items() <= mean.labels.items()
                ]
                if [s.labels[column] for s in pair] == [base.labels[column], other.labels[column]]:
                    mean = averages.compare_summaries(column, *pair)
                    means.append(replace(mean, labels=group.labels))
    return replace(results, comparisons=found, comparison_summaries=tuple(means))


def unsummarized(results: Sequence[R], summaries: Sequence[Summary | CurveSummary]) -> list[R]:
    """The fits that no summary stands for, such as a single observer's."""
    covered = {frozenset(mean.labels.items()) for mean in summaries}
    return [r for r in results if frozenset(_shared(r.labels).items()) not in covered]


def _shared(labels: Labels) -> Labels:
    return {name: value for name, value in labels.items() if name != "observer"}


def _by_observers(found: Sequence[Group], fits: Sequence[R]) -> Iterator[tuple[Group, list[R]]]:
    """Each group in which several observers were fitted, with their fits."""
    alike: dict[frozenset[object], list[R]] = {}
    for result in fits:
        alike.setdefault(frozenset(_shared(result.labels).items()), []).append(result)
    for group in found:
        # A curve of choices is not labeled with a task that was only assumed.
        key = frozenset(group.labels.items())
        own = alike.get(key) or alike.get(key - {("task", "abx")}, [])
        if len(own) > 1:
            yield group, own


def _notes(group: Group, fits: Sequence[Fit | CurveFit], level: str) -> list[str]:
    """What a summary runs together, and what is said of every one of its fits."""
    common = [note for note in fits[0].notes if all(note in result.notes for result in fits)]
    return list(dict.fromkeys([*group.notes("observer", level), *common]))
