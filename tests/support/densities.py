"""Distributions whose density is known. Each gives samples and their log density."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from metamerlab.stimuli.discrimination import predictions


def parabola(count, rng):
    x, y = (samples := predictions.parabola(count, rng)).T
    return samples, stats.norm.logpdf(x) + stats.norm.logpdf(y, x * x / 2, 0.2)


def student(count, rng, df=2, width=2):
    known = stats.multivariate_t(np.zeros(width), np.eye(width) + 0.7, df)
    samples = known.rvs(count, random_state=rng)
    return samples, known.logpdf(samples)


def modes(count, rng):
    centers = np.array([[-3, 0], [3, 1], [0, 5], [30, -4]])
    samples = centers[rng.integers(4, size=count)] + rng.normal(0, 0.5, (count, 2))
    each = stats.norm.logpdf(samples[:, None], centers, 0.5).sum(axis=2)
    return samples, logsumexp(each, axis=1) - np.log(4)


def mixed_laplace(count, rng, width=6):
    mixing, sources = np.eye(width) + np.tri(width), rng.laplace(size=(count, width))
    return sources @ mixing, stats.laplace.logpdf(sources).sum(axis=1) - width * np.log(2)


def skewed(count, rng):
    z = rng.normal(size=(count, 3))
    mixing = np.array([[1, 0.8, 0.5], [0, 0.6, 0.3], [0, 0, 0.4]])
    logs = z @ mixing
    return np.exp(logs), (stats.norm.logpdf(z) - logs).sum(axis=1) - np.log(0.24)


def counts(count, rng):
    """Whole numbers, whose probability is a density for cells of one unit."""
    first, extra = rng.poisson(8, count), rng.poisson(3, count)
    known = stats.poisson.logpmf(first, 8) + stats.poisson.logpmf(extra, 3)
    return np.column_stack([first, first + extra]), known


def unequal_units(count, rng):
    samples, known = parabola(count, rng)
    return samples * [1e-6, 1e6] + [0, 1e9], known


KNOWN = {
    "parabola": parabola,
    "Student, 2 df": student,
    "Cauchy, 3-D": lambda count, rng: student(count, rng, 1, 3),
    "four modes": modes,
    "mixed Laplace, 6-D": mixed_laplace,
    "log-normal, 3-D": skewed,
    "counts": counts,
    "units 1e12 apart": unequal_units,
}
