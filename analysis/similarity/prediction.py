"""Predicting each unit's responses to held-out stimuli from a model's, by ridge regression."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.similarity.data import Responses
from metamerlab.analysis.similarity.ranking import BOOTSTRAPS, Ceiling, Ranking, ranked
from metamerlab.errors import InputError

PENALTIES = np.logspace(-6, 4, 21)
"""In units of the mean squared length of a stimulus's centered features."""
FOLDS, MIN_STIMULI = 10, 10
FEW_GAPS = 0.2
"""A unit that lacks no more than this share of its subject's stimuli is fitted with the others."""


def _alike(columns: NDArray[np.bool_]) -> list[list[int]]:
    groups: dict[bytes, list[int]] = {}
    for k, column in enumerate(columns.T):
        groups.setdefault(column.tobytes(), []).append(k)
    return list(groups.values())


def _filled(axes: Array, spreads: Array, responses: Array, penalties: Array) -> tuple[Array, Array]:
    """Responses whose gaps hold their own predictions, and each unit's penalty.

    Such a value does not move the fit, so this is exactly the fit without those stimuli. With
    P = (K + λI)⁻¹, a gap's Py is zero, and the rest have leave-one-out errors of Py over the
    diagonal of P's Schur complement.
    """
    gaps, offset = np.isnan(responses), np.nanmean(responses, 0)
    filled, lacked = np.nan_to_num(responses - offset), np.flatnonzero(gaps.any(1))
    rotated, squares = axes.T @ filled, axes**2
    groups = [(units, np.flatnonzero(gaps[lacked, units[0]])) for units in _alike(gaps)]
    least, chosen = np.full(len(offset), np.inf), np.empty(len(offset))
    for penalty in penalties:
        shrink = 1 / (spreads + penalty)
        rows, diagonal = axes[lacked] * shrink @ axes.T, squares @ shrink
        weights = axes @ (rotated * shrink[:, None])
        for units, places in groups:
            gap, block = lacked[places], rows[places]
            inverse, own = np.linalg.inv(block[:, gap]), weights[:, units]
            values = -inverse @ own[gap]
            left = diagonal - np.einsum("gs,gs->s", inverse @ block, block)
            left[gap] = np.inf
            errors = left**-2 @ np.square(own + block.T @ values)
            better = errors < least[units]
            won = np.compress(better, units)
            least[won], chosen[won] = errors[better], penalty
            filled[gap[:, None], won] = values[:, better]
    return filled + offset, chosen


def _penalties(axes: Array, spreads: Array, responses: Array, penalties: Array) -> Array:
    # Single precision is enough to choose, which is most of the work.
    rotated, squares = axes.T @ (responses - responses.mean(0)), axes**2
    errors, single = [], axes.astype(np.float32)
    unit = (rotated / (np.linalg.norm(rotated, axis=0) + 1e-300)).astype(np.float32)
    for penalty in penalties:
        shrink = 1 / (spreads + penalty)
        residuals = single @ (unit * shrink.astype(np.float32)[:, None])
        errors.append((squares @ shrink).astype(np.float32) ** -2 @ np.square(residuals))
    return np.asarray(penalties[np.argmin(errors, 0)])


def ridge(
    products: Array,
    responses: Array,
    known: NDArray[np.intp],
    unseen: NDArray[np.intp],
    penalties: Array = PENALTIES,
) -> Array:
    """Predictions for `unseen` stimuli, from the features' inner products, with a free intercept.

    Each unit takes the penalty with its least leave-one-out error among the `known` stimuli,
    less those at which it has NaN.
    """
    inner, across = products[np.ix_(known, known)], products[np.ix_(unseen, known)]
    means, responses = inner.mean(0), responses[known]
    inner = inner - means - means[:, None] + means.mean()
    across = across - means - across.mean(1, keepdims=True) + means.mean()
    # The intercept's direction gets an eigenvalue far above the rest, and is then left out.
    scale = np.trace(inner) / len(known) or 1
    spreads, axes = np.linalg.eigh(inner / scale + 2)
    spreads, axes = spreads[:-1].clip(0), axes[:, :-1]
    whole, chosen = np.isfinite(responses).all(0), np.empty(responses.shape[1])
    chosen[whole] = _penalties(axes, spreads, responses[:, whole], penalties)
    if not whole.all():
        responses[:, ~whole], chosen[~whole] = _filled(
            axes, spreads, responses[:, ~whole], penalties
        )
    offset = responses.mean(0)
    rotated = axes.T @ (responses - offset)
    return np.asarray(across / scale @ axes @ (rotated / (spreads[:, None] + chosen)) + offset)


def _fitted_on(means: Array) -> NDArray[np.bool_]:
    """For each of a subject's units, the subject's stimuli or, if it lacks many, its own."""
    there = np.isfinite(means)
    shown = there.any(1, keepdims=True)
    return np.where(there.sum(0) >= (1 - FEW_GAPS) * shown.sum(), shown, there)


def _explained(
    products: Array, means: Array, fitted_on: NDArray[np.bool_], fold: NDArray[np.intp]
) -> Array:
    """Each unit's share of variance. Those that are fitted on the same stimuli share the work."""
    explained = np.empty(means.shape[1])
    for units in _alike(fitted_on):
        responses, seen = means[:, units], np.flatnonzero(fitted_on[:, units[0]])
        there = np.isfinite(responses)
        errors = np.zeros(len(units))
        for held in np.unique(fold[seen]):
            known, unseen = seen[fold[seen] != held], seen[fold[seen] == held]
            if there[known].sum(0).min() < 2:
                raise InputError("A unit's stimuli nearly all fall in one fold. Raise --folds.")
            misses = ridge(products, responses, known, unseen) - responses[unseen]
            errors += np.square(misses).sum(0, where=there[unseen])
        explained[units] = 1 - errors / (there.sum(0) * np.nanvar(responses, 0))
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
    names = [f"{who}: {u}" if several else u for who, x in subjects.items() for u in x.units]
    usable = np.isfinite(means).sum(0) >= MIN_STIMULI
    usable &= np.nanmax(means, 0) > np.nanmin(means, 0)
    if not usable.any():
        raise InputError(
            f"No unit {area and f'of {area} '}varies over {MIN_STIMULI} stimuli or more."
        )
    means, noise, names = means[:, usable], noise[usable], np.array(names)[usable].tolist()
    shown = np.flatnonzero(np.isfinite(means).any(1))
    fold = np.zeros(len(means), np.intp)
    fold[shown] = rng.permutation(len(shown)) % min(folds, len(shown))
    fitted_on = np.hstack([_fitted_on(found.means) for found in subjects.values()])[:, usable]
    explained = {name: _explained(x, means, fitted_on, fold) for name, x in models.items()}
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
