"""Predicting each unit's responses to held-out stimuli from a model's, by ridge regression."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from metamerlab.analysis.neural.common import Array
from metamerlab.analysis.similarity.data import Responses
from metamerlab.analysis.similarity.ranking import BOOTSTRAPS, Ceiling, Ranking, ranked
from metamerlab.errors import InputError

PENALTIES = np.logspace(-6, 4, 21)
"""In units of the mean squared length of a stimulus's centered features."""
FOLDS, MIN_STIMULI = 10, 10


def ridge(
    products: Array,
    responses: Array,
    known: NDArray[np.intp],
    unseen: NDArray[np.intp],
    penalties: Array = PENALTIES,
) -> Array:
    """Predictions for `unseen` stimuli, from the features' inner products, with a free intercept.

    Each unit takes the penalty with its least leave-one-out error among the `known` stimuli.
    """
    inner, across = products[np.ix_(known, known)], products[np.ix_(unseen, known)]
    means, offset = inner.mean(0), responses[known].mean(0)
    inner = inner - means - means[:, None] + means.mean()
    across = across - means - across.mean(1, keepdims=True) + means.mean()
    # The intercept's direction gets an eigenvalue far above the rest, and is then left out.
    scale = np.trace(inner) / len(known) or 1
    spreads, axes = np.linalg.eigh(inner / scale + 2)
    spreads, axes = spreads[:-1].clip(0), axes[:, :-1]
    rotated, squares = axes.T @ (responses[known] - offset), axes**2
    # Single precision is enough to choose, which is most of the work.
    errors, single = [], axes.astype(np.float32)
    unit = (rotated / (np.linalg.norm(rotated, axis=0) + 1e-300)).astype(np.float32)
    for penalty in penalties:
        shrink = 1 / (spreads + penalty)
        residuals = single @ (unit * shrink.astype(np.float32)[:, None])
        errors.append((squares @ shrink).astype(np.float32) ** -2 @ np.square(residuals))
    chosen = penalties[np.argmin(errors, 0)]
    return np.asarray(across / scale @ axes @ (rotated / (spreads[:, None] + chosen)) + offset)


def _explained(products: Array, means: Array, fold: NDArray[np.intp]) -> Array:
    """Each unit's share of variance. Units that saw the same stimuli are fitted together."""
    explained, alike = np.empty(means.shape[1]), dict[bytes, list[int]]()
    for unit, there in enumerate(np.isfinite(means).T):
        alike.setdefault(there.tobytes(), []).append(unit)
    for units in alike.values():
        responses, seen = means[:, units], np.flatnonzero(np.isfinite(means[:, units[0]]))
        errors = np.zeros(len(units))
        for held in np.unique(fold[seen]):
            known, unseen = seen[fold[seen] != held], seen[fold[seen] == held]
            if len(known) < 2:
                raise InputError("A unit's stimuli nearly all fall in one fold. Raise --folds.")
            errors += np.square(ridge(products, responses, known, unseen) - responses[unseen]).sum(
                0
            )
        explained[units] = 1 - errors / (len(seen) * responses[seen].var(0))
    return explained


def predict(
    subjects: Mapping[str, Responses],
    models: Mapping[str, Array],
    *,
    folds: int = FOLDS,
    area: str = "",
    rng: np.random.Generator | None = None,
) -> Ranking:
    """The median over units of cross-validated R², from each model's `inner_products`.

    Intervals resample units. The ceiling is the median share of variance that repeats show to be
    reliable. Units that do not vary, or have under ten stimuli, are left out.
    """
    rng = rng or np.random.default_rng(0)
    means = np.hstack([found.means for found in subjects.values()])
    noise = np.concatenate([found.noise for found in subjects.values()])
    several = len(subjects) > 1
    names = [f"{who}: " * several + unit for who, x in subjects.items() for unit in x.units]
    usable = np.isfinite(means).sum(0) >= MIN_STIMULI
    usable &= np.nanmax(means, 0) > np.nanmin(means, 0)
    if not usable.any():
        raise InputError(
            f"No unit {area and f'of {area} '}varies over {MIN_STIMULI} stimuli or more."
        )
    means, noise, names = means[:, usable], noise[usable], np.array(names)[usable].tolist()
    shown = np.flatnonzero(np.isfinite(means).any(1))
    fold = np.zeros(len(means), np.intp)
    fold[shown] = rng.permutation(len(shown)) % folds
    explained = {name: _explained(products, means, fold) for name, products in models.items()}
    scores = np.array(list(explained.values()))
    draws = [np.median(scores, 1)]
    for _ in range(BOOTSTRAPS if len(names) >= 5 else 0):
        draws.append(np.median(scores[:, rng.integers(len(names), size=len(names))], 1))
    ceiling = None
    if np.isfinite(noise).any():
        reliable = float(np.nanmedian(1 - noise / np.nanvar(means, 0, ddof=1)).clip(0))
        ceiling = Ceiling(reliable, reliable, "repeats")
    each = {name: dict(zip(names, x.tolist(), strict=True)) for name, x in explained.items()}
    order = ranked(dict(zip(models, np.transpose(draws), strict=True)), each)
    return Ranking(area, "median R²", order, ceiling, len(shown), len(subjects), len(names))
