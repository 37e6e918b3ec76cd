"""The one place that chooses an analysis, for `fit` and `report` alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from metamerlab.analysis import comparison
from metamerlab.analysis.checks import ObserverCheck, check_observers
from metamerlab.analysis.comparison import JointFit, averages
from metamerlab.analysis.comparison.averages import ComparisonSummary, Summary
from metamerlab.analysis.curves import Fitter, fitters
from metamerlab.analysis.exclusions import Criteria
from metamerlab.analysis.fitting import Fitted
from metamerlab.analysis.hierarchical import HierarchicalFit, fit_hierarchical
from metamerlab.analysis.hierarchical.priors import Prior
from metamerlab.analysis.likelihood.observer import CRITICAL_SCALING
from metamerlab.analysis.results import summary
from metamerlab.analysis.results.answers import Answers, answers
from metamerlab.analysis.results.headlines import shared_labels
from metamerlab.analysis.trials import Data, Roles, Trials, read_trials
from metamerlab.analysis.trials.grouping import Columns, as_list
from metamerlab.analysis.trials.where import Where
from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.psychometric import LinkFunction

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Results:
    """All that `analyze` found. A summary stands for two or more observers."""

    trials: Trials
    fitters: tuple[Fitter, ...]
    """One for each kind of curve: two where a folder holds metamers and other stimuli."""
    checks: tuple[ObserverCheck, ...]
    fits: tuple[Fitted, ...]
    summaries: tuple[Summary, ...]
    comparisons: tuple[JointFit, ...] = ()
    comparison_summaries: tuple[ComparisonSummary, ...] = ()
    sampled: tuple[HierarchicalFit, ...] = ()
    answers: tuple[Answers, ...] = ()

    def of_kind(self, fitter: Fitter) -> "Results":
        """The results of one of the `fitters`."""
        if len(self.fitters) == 1:
            return self
        scaled = fitter.shape is None
        own: dict[str, Any] = {
            name: tuple(
                x for x in getattr(self, name) if (CRITICAL_SCALING in x.estimates) == scaled
            )
            for name in ("fits", "summaries", "comparisons", "comparison_summaries", "sampled")
        }
        own["answers"] = tuple(x for x in self.answers if ("level_name" in x.labels) != scaled)
        return replace(self, trials=fitter.trials, fitters=(fitter,), **own)

    def tables(self) -> dict[str, Sequence[Any]]:
        """The results under the keys of ``--json``."""
        return {
            "fits": self.sampled or self.fits,
            "summaries": () if self.sampled else self.summaries,
            "comparisons": self.comparisons,
            "comparison_summaries": self.comparison_summaries,
            "answers": self.answers,
            "exclusions": self.trials.exclusions,
            "checks": self.checks,
        }

    def table(self, name: str = "fits") -> pd.DataFrame:
        """One of `tables`, with a row for each result. An interval is ``_low`` and ``_high``."""
        if name not in self.tables():
            raise InputError(f"There is no table '{name}'. Use one of: {', '.join(self.tables())}.")
        return summary.frame(self.tables()[name])

    def plot(
        self, ax: "Axes | Sequence[Axes] | None" = None, what: str = "curves", **labels: object
    ) -> "Axes | list[Axes]":
        """Draw one of the report's figures, and return its axes.

        Parameters
        ----------
        ax
            Where to draw. Curves have a panel for each observer, so give as many, or one for all.
            By default pyplot makes them.
        what
            ``"curves"``; a parameter by condition, such as ``"critical_scaling"`` or ``"gain"``;
            its changes, such as ``"gain_ratio"``; or the name of a rating.
        labels
            Only the results that have these, such as ``observer="S1"``.
        """
        from metamerlab.analysis.results import figures  # Matplotlib takes a second to start.

        return figures.plot(self, ax, what, labels)

    def as_json(self) -> dict[str, Any]:
        """Everything, as plain data."""
        tables = {name: summary.records(found) for name, found in self.tables().items()}
        return tables | {"selection": list(map(str, self.trials.selected))}

    def __repr__(self) -> str:
        # In a terminal, what comes last is seen first: the summaries.
        tables = self.tables()
        flagged = [check for check in self.checks if check.notes or check.catch_trials]
        shown = [*tables["fits"], *self.comparisons, *flagged]
        shown += [*tables["summaries"], *self.comparison_summaries]
        lines = summary.describe_answers(self.answers)
        lines += [summary.describe(result) + "\n" for result in shown]
        if self.trials.selected:
            lines.append(self.trials.selection)
        for rule in self.trials.exclusions:
            lines.append(f"Excluded {rule.removed:,}, leaving {rule.remaining:,}: {rule.rule}")
        return "\n".join([*lines, "Intervals are 95%."])

    def _repr_html_(self) -> str:
        found = [name for name, rows in self.tables().items() if rows]
        return "".join(f"<h4>{name}</h4>{self.table(name).to_html(index=False)}" for name in found)


def analyze(
    data: Data,
    *,
    task: str | None = None,
    where: Where | None = None,
    column: Roles | None = None,
    question: str | None = None,
    by: Columns = (),
    pool: Columns = (),
    lapse: float | None = None,
    link: str | LinkFunction | None = None,
    compare: str | None = None,
    reference: object = None,
    hierarchical: bool = False,
    draws: int = 1000,
    prior: Prior | None = None,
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
    data, task, where, column, limits
        Which trials, as for `trial_table`.
    question
        A further question of the protocol, to fit in place of the task's own.
    by, pool, lapse, link
        As for `fitting.fit`.
    compare, reference
        A column whose values are compared, as by `comparison.compare`.
    hierarchical, draws, prior, progress
        Sample the model of `fit_hierarchical` too.
    level, shape, chance, criterion
        As for `fit_curves`. Trials of stimuli other than metamers need no `level`.
    seed, rng
        For sampling and the goodness of fit. A generator takes the seed's place.
    """
    trials = read_trials(
        data, task=task, where=where, criteria=Criteria(**limits), level=level, roles=column,
        columns=as_list(by, pool, compare), question=question,
    )  # fmt: skip
    if reference is not None and not (compare or hierarchical):
        raise InputError("--reference needs --compare COLUMN.")
    if prior and not hierarchical:
        raise InputError("--prior needs --hierarchical.")
    curve: dict[str, Any] = {"lapse": lapse, "link": link, "level": level}
    curve |= {"shape": shape, "chance": chance, "criterion": criterion}
    if compare:
        compare = comparison.compared_column(trials, compare, by, pool)
    kinds = tuple(fitters(trials, by, pool, compare, **curve))
    rng = rng or np.random.default_rng(seed)
    fits: list[Fitted] = []
    summaries: list[Summary] = []
    for fitter in kinds:
        fits += (own := fitter.fit(rng))
        summaries += summarize(fitter, own)
    checks = check_observers(trials, as_list(by))
    by_level = tuple(found for fitter in kinds for found in answers(fitter))
    results = Results(trials, kinds, checks, tuple(fits), tuple(summaries), answers=by_level)
    if hierarchical:
        sampled = fit_hierarchical(
            trials, by=by, pool=pool, compare=compare, reference=reference, draws=draws, rng=rng,
            prior=prior, progress=progress, **curve,
        )  # fmt: skip
        return replace(results, sampled=sampled)
    if compare:
        results = with_comparisons(results, compare, reference)
        if not (results.comparisons or results.comparison_summaries):
            raise InputError(
                f"{trials.source}: no observer has two values of '{compare}', and no two values "
                "have several observers each. Give --pool observer to compare the trials, whoever "
                "gave them."
            )
    return results


def summarize(fitter: Fitter, fits: Sequence[Fitted]) -> Iterator[Summary]:
    """A summary for each group in which several observers were fitted."""
    alike: dict[frozenset[object], list[Fitted]] = {}
    for fit in fits:
        alike.setdefault(shared_labels(fit.labels), []).append(fit)
    for group in fitter.groups(each_observer=False):
        own = alike.get(frozenset(group.labels.items()), [])
        if len(own) > 1:
            # These refuse protocols that disagree.
            if not fitter.shape:
                group.link(fitter.link)
            group.lapse(fitter.lapse)
            common = [note for note in own[0].notes if all(note in fit.notes for fit in own)]
            notes = list(dict.fromkeys([*group.notes("observer"), *common]))
            yield averages.summarize_fits(group.labels, own, notes)


def with_comparisons(results: Results, column: str, reference: object) -> Results:
    """Add the changes between the values of a column by which `results.fits` are divided."""
    comparison.check_reference(results.trials, column, reference)
    found: list[JointFit] = []
    means = []
    for fitter in results.fitters:
        found += comparison.joint_fits(fitter, column, reference)
        for group in fitter.groups(column, each_observer=False):
            base, *others = comparison.conditions(fitter.trials, group, column, reference)
            within = [c for c in found if shared_labels(c.labels) == shared_labels(group.labels)]
            for other in others:
                own = [c for c in within if c.condition == other.labels[column]]
                pair = [
                    mean
                    for part in (base, other)
                    for mean in results.summaries
                    if part.labels.items() <= mean.labels.items()
                ]
                names = [base.labels[column], other.labels[column]]
                if len(own) > 1:
                    means.append(averages.summarize_comparisons(group.labels, own))
                elif not own and [mean.labels[column] for mean in pair] == names:
                    means.append(averages.compare_summaries(group.labels, column, *pair))
    return replace(
        results,
        comparisons=(*results.comparisons, *found),
        comparison_summaries=(*results.comparison_summaries, *means),
    )
