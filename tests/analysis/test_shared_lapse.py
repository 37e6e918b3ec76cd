"""An observer's conditions have one lapse rate."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import ndtr
from scipy.stats import binom
from support.behavior import counts_table

import metamerlab as ml
from metamerlab.analysis.fitting import UNEQUAL_LAPSES

GAINS = {"a": 3, "b": 4.5, "c": 7}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pd.concat(
        counts_table(rng, gain=gain, lapse=0.05, trials=300, condition=name)
        for name, gain in GAINS.items()
    )


def joint_deviance(table, start, constrain=lambda x: x):
    """By Nelder-Mead, over three ln critical scalings, three ln gains and one lapse rate."""
    curve = pd.factorize(table["condition"])[0]
    scaling, right, trials = (table[x].to_numpy() for x in ("scaling", "n_correct", "n_trials"))

    def deviance(x):
        x = constrain(x.copy())
        d = np.exp(x[3 + curve]) * (1 - (np.exp(x[curve]) / scaling) ** 2).clip(0)
        p = ndtr(d / np.sqrt(2)) * ndtr(d / 2) + ndtr(-d / np.sqrt(2)) * ndtr(-d / 2)
        return -2 * binom._logpmf(right, trials, p + x[6] * (0.5 - p)).sum()

    options = {"adaptive": True, "xatol": 1e-4, "fatol": 1e-5, "maxfev": 5000}
    return minimize(deviance, start, method="Nelder-Mead", options=options)


def test_fits_intervals_and_tests_are_those_of_the_joint_likelihood(table):
    found = ml.fit(table, task="abx", compare="condition")
    best = joint_deviance(table, np.array([*np.log([0.3] * 3 + [*GAINS.values()]), 0.05]))
    assert [f.critical_scaling for f in found.fits] == pytest.approx(np.exp(best.x[:3]), rel=2e-3)
    assert [f.gain for f in found.fits] == pytest.approx(np.exp(best.x[3:6]), rel=5e-3)
    (lapse,) = {f.lapse for f in found.fits}
    assert lapse == pytest.approx(best.x[6], abs=5e-4)

    def excess(index, value):
        def constrain(x):
            x[index] = value(x)
            return x

        return joint_deviance(table, best.x, constrain).fun - best.fun

    first, second, _ = found.fits
    change = found.comparisons[0].gain
    assert change.ratio == pytest.approx(second.gain / first.gain, rel=1e-3)
    assert excess(4, lambda x: np.log(second.gain_interval[1])) == pytest.approx(3.84, abs=0.1)
    assert excess(4, lambda x: x[3] + np.log(change.interval[0])) == pytest.approx(3.84, abs=0.1)
    z = np.sqrt(excess(4, lambda x: x[3]))
    assert np.log(change.p) == pytest.approx(np.log(2 * ndtr(-z)), abs=0.05)


def test_a_comparison_changes_no_fit_and_by_keeps_conditions_wholly_apart(table):
    plain = ml.fit(table, task="abx").fits
    assert plain == ml.fit(table, task="abx", compare="condition").fits
    assert all(fit.lapse_shared and UNEQUAL_LAPSES not in fit.notes for fit in plain)
    apart = ml.fit(table, task="abx", by="condition").fits[1]
    (alone,) = ml.fit(table, task="abx", where="condition=b").fits
    assert not apart.lapse_shared
    assert (apart.gain, apart.lapse) == (alone.gain, alone.lapse)


def test_unequal_lapse_rates_are_named_and_the_advice_works():
    rng = np.random.default_rng(0)
    table = pd.concat(
        counts_table(rng, gain=8, lapse=lapse, trials=2000, condition=name)
        for name, lapse in (("a", 0), ("b", 0.09))
    )
    shared = ml.fit(table, compare="condition")
    assert all(UNEQUAL_LAPSES in found.notes for found in (*shared.fits, *shared.comparisons))
    found = ml.fit(table, by="condition", compare="condition")
    first, second = found.fits
    assert (first.lapse, second.lapse) == pytest.approx((0, 0.09), abs=0.015)
    assert found.comparisons[0].gain.p > 0.05


def test_thresholds_share_a_rate_and_their_ratio_is_that_of_the_fits():
    levels = np.geomspace(0.3, 6, 7)
    parts = []
    for name, threshold in (("a", 1), ("b", 1.5)):
        right = 0.5 + 0.5 * 0.96 * -np.expm1(-((levels / threshold) ** 3))
        counts = {"level": levels, "n_correct": np.round(1000 * right), "n_trials": 1000}
        parts.append(pd.DataFrame(counts).assign(condition=name))
    found = ml.fit(pd.concat(parts), level="level", shape="weibull", compare="condition")
    first, second = found.fits
    assert first.lapse == second.lapse == pytest.approx(0.04, abs=0.002)
    ratio = found.comparisons[0].threshold.ratio
    assert ratio == pytest.approx(second.threshold / first.threshold, rel=1e-3)
    assert ratio == pytest.approx(1.5, rel=0.01)
