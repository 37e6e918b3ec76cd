"""One lapse rate for several curves, as an observer has for all conditions.

A higher gain looks much like fewer lapses, so with a rate for each curve most changes of gain would
be missed. Given the rate, the curves are independent. So each is fitted alone, with the others'
deviance at each rate as a penalty, which gives the estimates and intervals of the joint fit.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from metamerlab.analysis.likelihood import Array, Counts, Points, batches, stack
from metamerlab.analysis.likelihood.model import LAPSE, MAX_LAPSE, STEEPNESS, CurveModel, Solution
from metamerlab.analysis.likelihood.penalty import Penalty

RATES = MAX_LAPSE * np.linspace(0, 1, 21) ** 2
"""Closest near 0, where a few errors at the ceiling change the deviance fastest."""
_TIE = 1e-5


@dataclass(frozen=True, eq=False)
class SharedLapse:
    """One curve's part in a rate that it shares."""

    family: Hashable
    """Equal for the curves that share it."""
    rate: float
    p: float
    """Of the likelihood-ratio test against a rate for each curve."""
    own: Array
    """The least deviance at each of `RATES`, as is `others`."""
    others: Array


def share_lapses(
    families: Sequence[Hashable], models: Sequence[CurveModel], counts: Sequence[Counts]
) -> list[SharedLapse | None]:
    """Fit one rate to the curves of each family. None for a lone curve, or a fixed rate."""
    free = [k for k, model in enumerate(models) if model.lapse is None]
    sizes = Counter(families[k] for k in free)
    sharing = [k for k in free if sizes[families[k]] > 1]
    profiles: dict[Hashable, dict[int, Array]] = {}
    for batch in batches([models[k] for k in sharing], [counts[k].levels.size for k in sharing]):
        numbers = [sharing[k] for k in batch]
        solution = models[numbers[0]].solve(stack([counts[k] for k in numbers]))
        for k, profile in zip(numbers, _profiles(solution), strict=True):
            profiles.setdefault(families[k], {})[k] = profile
    found: list[SharedLapse | None] = [None] * len(models)
    tried = np.linspace(0, MAX_LAPSE, 10_001)
    for family, own in profiles.items():
        total = np.sum(list(own.values()), axis=0)
        smooth = lapse_penalty([total]).at(np.zeros(1, np.intp), tried)[0]
        conflict = total.min() - sum(profile.min() for profile in own.values())
        p = float(chdtrc(len(own) - 1, max(conflict, 0)))
        for k, profile in own.items():
            found[k] = SharedLapse(family, tried[smooth.argmin()], p, profile, total - profile)
    return found


def _profiles(solution: Solution) -> Array:
    """(data sets, `RATES`). No search leaves a step, so shallower curves are among the starts."""
    problem, ridge = solution.problem, solution.ridge.join(solution.best)
    slopes = np.linspace(problem.low[:, STEEPNESS], problem.high[:, STEEPNESS], 15, axis=1)
    pool = ridge.join(problem.profile(STEEPNESS, slopes, ridge.parameters))
    rates = np.tile(RATES, (len(slopes), 1))
    return problem.profile(LAPSE, rates, pool.parameters, tries=4).deviance


def lapse_penalty(deviances: Sequence[Array]) -> Penalty:
    """From each data set's penalty at `RATES`."""
    return Penalty.through(LAPSE, RATES, np.array(deviances))


def solve_sharing(
    model: CurveModel, counts: Counts, shares: Sequence[SharedLapse | None]
) -> Solution:
    """`CurveModel.solve`, for data sets of which some share their lapse rate with others."""
    if not any(shares):
        return model.solve(counts)
    others = [share.others if share else np.zeros(len(RATES)) for share in shares]
    solution = model.solve(counts, (lapse_penalty(others),))
    problem, best = solution.problem, solution.best
    # Each search has found nearly the family's rate. All must end on the very same one.
    rates = best.parameters[..., LAPSE].copy()
    for row, share in enumerate(shares):
        if share:
            rates[row] = share.rate
    near = problem.profile(LAPSE, rates, best.parameters)
    far = problem.profile(LAPSE, rates, solution.ridge.parameters, tries=4)
    stays = near.deviance < far.deviance + _TIE
    parameters = np.where(stays[..., None], near.parameters, far.parameters)
    return replace(solution, best=Points(parameters, np.where(stays, near.deviance, far.deviance)))
