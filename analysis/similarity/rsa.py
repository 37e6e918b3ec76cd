"""Representational similarity: does a model set apart the stimuli that the data set apart?"""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform
from scipy.stats import rankdata

from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.similarity.data import Responses
from metamerlab.analysis.similarity.ranking import (
    Ceiling,
    Features,
    Ranking,
    inner_products,
    ranked,
    resamples,
)
from metamerlab.errors import InputError

Distance = Literal["correlation", "euclidean"]
Method = Literal["spearman", "pearson", "rho-a"]


def dissimilarities(patterns: Features, distance: Distance = "correlation") -> Array:
    """1 − correlation, or the mean squared difference, over the columns that both rows have."""
    with np.errstate(invalid="ignore", divide="ignore"):
        if np.isfinite(patterns.sum(dtype=float)):
            products = inner_products(patterns, distance == "correlation")
            squares, counts = products.diagonal()[:, None], np.array(patterns.shape[1], float)
        else:
            present, values = np.isfinite(patterns).astype(float), np.nan_to_num(patterns)
            products, squares, counts = (
                values @ values.T,
                values**2 @ present.T,
                present @ present.T,
            )
            if distance == "correlation":
                sums = values @ present.T
                products, squares = products - sums * sums.T / counts, squares - sums**2 / counts
        if distance == "euclidean":
            return np.asarray((squares + squares.T - 2 * products) / counts)
        return np.where(counts > 2, 1 - products / np.sqrt(squares * squares.T), np.nan)


def _pairs(matrix: Array) -> Array:
    pairs = squareform(matrix, checks=False)
    return np.where(np.isfinite(pairs), pairs, np.nan)


def _standard(values: Array, method: Method) -> Array:
    """Values whose mean product with others is the comparison. With rho-a, ties lower it."""
    values = values if method == "pearson" else rankdata(values)
    spread = np.sqrt((len(values) ** 2 - 1) / 12) if method == "rho-a" else values.std()
    return np.asarray((values - values.mean()) / (spread or 1))


def _compare(a: Array, b: Array, method: Method) -> float:
    both = np.isfinite(a + b)
    if both.sum() < 3:
        return np.nan
    return float(np.mean(_standard(a[both], method) * _standard(b[both], method)))


def noise_ceiling(subjects: Sequence[Array], method: Method) -> Ceiling | None:
    """Each subject's pairs against the mean of the others', and against that of all."""
    present = np.isfinite(subjects)
    scaled = np.zeros(present.shape)
    for row, pairs, there in zip(scaled, subjects, present, strict=True):
        row[there] = _standard(pairs[there], "pearson" if method == "pearson" else "rho-a")
    total, count, bounds = scaled.sum(0), present.sum(0), []
    with np.errstate(invalid="ignore", divide="ignore"):
        for row, pairs, there in zip(scaled, subjects, present, strict=True):
            # Rounding keeps the ties that exact arithmetic would.
            means = ((total - row) / (count - there)).round(11), (total / count).round(11)
            bounds.append([_compare(pairs, mean, method) for mean in means])
    lower, upper = np.mean(bounds, 0)
    return Ceiling(float(lower), float(upper), "subjects") if np.isfinite(lower) else None


def _ceiling_of_repeats(found: Responses, distance: Distance, method: Method) -> Ceiling | None:
    odd, even = (_pairs(dissimilarities(half, distance)) for half in found.halves)
    # A few stimuli that were repeated do not tell how reliable the rest are.
    few = np.isfinite(found.halves[1]).sum() < 0.9 * np.isfinite(found.means).sum()
    if few or not np.isfinite(halves := _compare(odd, even, method)):
        return None
    reliability = 2 * max(halves, 0) / (1 + max(halves, 0))
    return Ceiling(reliability, reliability**0.5, "repeats")


def _resampled(pairs: Array, models: Mapping[str, Array], taken: Array, method: Method) -> Array:
    """One subject's scores, of shape (models, resamples). A resample keeps the whole's ranks."""
    there, size = np.isfinite(pairs), taken.shape[1]
    # One of a crowd rates few of the pairs, and so should cost little.
    if few := there.mean() < 0.03:
        used, ends = np.unique(np.array(np.triu_indices(size, 1))[:, there], return_inverse=True)
        ends, often = ends.reshape(2, -1), np.ascontiguousarray(taken.T[used])

    def sums(values: Array) -> Array:
        if few:
            sparse = csr_array((values, (ends[0], ends[1])), (len(used), len(used)))
            return np.asarray(2 * np.einsum("sb,sb->b", sparse @ often, often))
        full = np.zeros(len(pairs))
        full[there] = values
        return np.asarray(((taken @ squareform(full)) * taken).sum(1))

    x, count, scores = _standard(pairs[there], method), sums(np.ones(there.sum())), []
    with np.errstate(invalid="ignore", divide="ignore"):
        x_sum = sums(x)
        x_spread = sums(x * x) - x_sum**2 / count
        for model in models.values():
            y = _standard(model[there], method)
            y_sum = sums(y)
            spreads = x_spread * (sums(y * y) - y_sum**2 / count)
            correlation = (sums(x * y) - x_sum * y_sum / count) / np.sqrt(spreads)
            correlation[spreads < 1e-9 * count**2] = np.nan
            scores.append(correlation * x.std() * y.std() if y.any() else np.zeros(len(taken)))
    return np.array(scores)


def rsa(
    subjects: Mapping[str, Responses | Array],
    models: Mapping[str, Array],
    *,
    distance: Distance = "correlation",
    method: Method = "spearman",
    area: str = "",
    rng: np.random.Generator | None = None,
) -> Ranking:
    """Compare each model's matrix of dissimilarities with each subject's, and average.

    Intervals resample stimuli and subjects. The ceiling comes from several subjects, or else from
    one subject's repeats. NaN marks a pair that a subject lacks.
    """
    rng = rng or np.random.default_rng(0)
    pairs = {}
    units = [len(x.units) for x in subjects.values() if isinstance(x, Responses)]
    for name, found in subjects.items():
        matrix = dissimilarities(found.means, distance) if isinstance(found, Responses) else found
        pairs[name] = _pairs(matrix)
        if len(known := pairs[name][np.isfinite(pairs[name])]) < 3 or not np.ptp(known):
            cure = "With under three units, use --distance euclidean" if units else "Leave it out"
            raise InputError(f"{name} {area}".strip() + f": no pairs differ from others. {cure}.")
    predicted = {name: _pairs(matrix) for name, matrix in models.items()}
    if flat := [name for name, x in predicted.items() if np.isnan(x).any()]:
        raise InputError(
            f"Model {flat[0]}: its responses to some image are all alike, so they have no "
            "correlation. Use --distance euclidean."
        )
    taken, weights = resamples(len(matrix), rng), resamples(len(pairs), rng)
    scores = np.array([_resampled(x, predicted, taken, method) for x in pairs.values()])
    means = np.einsum("smb,bs->mb", scores, weights) / len(pairs)
    each = {
        model: dict(zip(pairs, scores[:, k, 0].tolist(), strict=True))
        for k, model in enumerate(models)
    }
    ceiling = noise_ceiling(list(pairs.values()), method) if len(pairs) > 1 else None
    if len(pairs) == 1 and isinstance(found, Responses):
        ceiling = _ceiling_of_repeats(found, distance, method)
    order = ranked(dict(zip(models, means, strict=True)), each)
    shown = np.count_nonzero(squareform(np.isfinite(list(pairs.values())).sum(0)).sum(0))
    return Ranking(area, method, order, ceiling, int(shown), len(pairs), sum(units) or None)
