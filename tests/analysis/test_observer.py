"""The search, against brute force and against known parameters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import binom
from support.behavior import SCALINGS, observers

from metamerlab.analysis.likelihood import Counts, observer
from metamerlab.psychometric import proportion_correct, sensitivity

GAINS = np.geomspace(*observer.GAINS, 90)[:, None, None]
LAPSES = np.linspace(0, observer.MAX_LAPSE, 6)[:, None]


def direct_deviance(counts, link, critical, gain, lapse):
    scalings, k, n = (array[0] for array in counts)
    p = proportion_correct(sensitivity(scalings, critical, gain), link, lapse).clip(0, 1 - 1e-12)
    return 2 * (binom.logpmf(k, n, k / n) - binom.logpmf(k, n, p)).sum(-1)


@given(
    seed=st.integers(0, 10**6),
    link=st.sampled_from(["abx", "abx-differencing", "2afc", "oddity"]),
    critical=st.floats(0.05, 1.2),
    gain=st.floats(0.5, 12),
    trials=st.sampled_from([8, 50, 2000]),
)
def test_no_point_of_a_dense_grid_fits_better(seed, link, critical, gain, trials):
    counts = observers(np.random.default_rng(seed), [critical], gain, 0.03, link, trials)
    best = observer.ScalingModel(link).solve(counts).best
    grid = np.union1d(np.geomspace(0.01, 1.4, 60), SCALINGS)[:, None, None, None]
    assert best.deviance[0, 0] < direct_deviance(counts, link, grid, GAINS, LAPSES).min() + 0.01
    log_critical, log_gain, lapse = best.parameters[0, 0]
    direct = direct_deviance(counts, link, np.exp(log_critical), np.exp(log_gain), lapse)
    assert best.deviance[0, 0] == pytest.approx(direct, abs=1e-4)


@pytest.mark.parametrize(("link", "trials"), [("abx", 150), ("2afc", 400), ("oddity", 200_000)])
def test_an_interval_ends_where_the_profile_has_risen_by_3_84(link, trials):
    counts = observers(np.random.default_rng(1), [0.33], 3, 0.02, link, trials)
    solution = observer.ScalingModel(link).solve(counts)
    for end in np.exp(solution.interval()[0]):
        profile = minimize(
            lambda x, end=end: direct_deviance(counts, link, end, *x),
            [3, 0.02],
            method="Nelder-Mead",
            bounds=[(1, 100), (0, observer.MAX_LAPSE)],
        )
        assert profile.fun - solution.best.deviance[0, 0] == pytest.approx(3.841, abs=0.03)


@pytest.mark.parametrize("link", ["abx", "oddity"])
def test_intervals_cover_the_truth_and_guessers_get_no_number(link):
    rng = np.random.default_rng(0)
    critical = rng.uniform(0.25, 0.55, 500)
    counts = observers(rng, critical, rng.uniform(2, 6, 500), rng.uniform(0, 0.05, 500), link, 120)
    low, high = np.exp(observer.ScalingModel(link).solve(counts).interval()).T
    assert 0.93 <= np.mean((low <= critical) & (critical <= high)) <= 0.97
    guessers = observer.ScalingModel(link).solve(observers(rng, critical, 0, 0, link, 120))
    assert np.isfinite(guessers.interval()).all(1).mean() <= 0.05


def test_finds_a_critical_scaling_below_every_tested_one():
    counts = observers(np.random.default_rng(0), [0.15], 3, 0, "abx", 20_000)
    found = np.exp(observer.ScalingModel("abx", 0).solve(counts).best.parameters[0, 0, 0])
    assert found == pytest.approx(0.15, rel=0.02)


def test_a_flat_top_gives_its_middle():
    counts = Counts(*np.array([[[0.2, 0.4, 0.8]], [[100, 100, 170]], [[200, 200, 200]]], float))
    found = np.exp(observer.ScalingModel("abx").solve(counts).best.parameters[0, 0, 0])
    assert 0.52 < found < 0.6
