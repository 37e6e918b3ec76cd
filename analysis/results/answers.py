"""Ratings and the answers to further questions, at each level."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from metamerlab.analysis.curves import Fitter
from metamerlab.analysis.likelihood import Interval
from metamerlab.analysis.trials import Labels, Trials
from metamerlab.analysis.trials.columns import free_name
from metamerlab.analysis.trials.questions import SIGNAL, further_questions


@dataclass(frozen=True)
class Answers:
    """One question, in one group's trials at one level."""

    labels: Labels
    question: str
    level: float | None
    """The scaling or the level. None for the trials that had no signal."""
    n_trials: int
    mean_rating: float | None = None
    """On a scale from 1, with Student's interval."""
    mean_rating_interval: Interval | None = None
    mean_rating_when_right: float | None = None
    mean_rating_when_wrong: float | None = None
    """By the answer to the question that was fitted."""
    proportion_correct: float | None = None
    share: dict[str, float] | None = None
    """Of each alternative, from 0, if none is right."""
    alternatives: tuple[str, ...] | None = field(default=None, metadata={"optional": True})
    """The names that go with `share`, if all the logs agree on them."""


def answers(fitter: Fitter) -> Iterator[Answers]:
    """For each group that was fitted, each question's answers by level."""
    columns = fitter.trials.rows.columns
    prefixes = {name: f"{name}_" for name in further_questions(columns)}
    if "rating" in columns and (fitter.trials.rows["task"] == "rating").any():
        prefixes["rating"] = ""
    if not prefixes:
        return
    wording = _alternatives(fitter.trials)
    for group in fitter.groups():
        rows = group.rows
        levels = rows[group.level].astype(float)
        if SIGNAL in rows:
            levels = levels.mask(rows[SIGNAL] == 0)
        for name, prefix in prefixes.items():
            answered = rows[rows[f"{prefix}response"].notna()]
            for level, own in answered.groupby(levels, dropna=False):
                where = None if pd.isna(level) else float(str(level))
                found = _at_level(Answers(group.labels, name, where, len(own)), own, prefix)
                yield replace(found, alternatives=wording.get(name)) if found.share else found


def _alternatives(trials: Trials) -> dict[str, tuple[str, ...]]:
    """By the column's name, for each question that every log words alike."""
    seen: dict[str, set[tuple[str, ...]]] = {}
    for log in trials.logs if trials.from_logs else ():
        for question in log.header.asked:
            seen.setdefault(free_name(question.name), set()).add(question.alternatives)
    return {name: wordings.pop() for name, wordings in seen.items() if len(wordings) == 1}


def _at_level(blank: Answers, rows: pd.DataFrame, prefix: str) -> Answers:
    ratings, right = (rows.get(prefix + ending) for ending in ("rating", "correct"))
    if ratings is not None and ratings.notna().all():
        mean, count = float(ratings.mean()), len(ratings)
        reach = float(stdtrit(count - 1, 0.975) * ratings.std() / np.sqrt(count))
        interval = (mean - reach, mean + reach) if count > 1 else (None, None)
        found = replace(blank, mean_rating=mean, mean_rating_interval=interval)
        if not prefix:  # The task's own rating is neither right nor wrong.
            return found
        means = ratings.groupby(rows["n_correct"]).mean().to_dict()
        return replace(
            found, mean_rating_when_right=means.get(1), mean_rating_when_wrong=means.get(0)
        )
    if right is not None and right.notna().all():
        return replace(blank, proportion_correct=float(right.mean()))
    shares = rows[f"{prefix}response"].value_counts(normalize=True).sort_index()
    return replace(blank, share={f"{choice:g}": share for choice, share in shares.items()})
