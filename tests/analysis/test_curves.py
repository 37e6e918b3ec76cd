import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import logistic, norm

from metamerlab.analysis.curves import fit_curves
from metamerlab.analysis.results import analyze
from metamerlab.errors import InputError

LEVELS = np.geomspace(2, 40, 9)


def table(p, trials=100_000):
    drawn = np.random.default_rng(0).binomial(trials, np.broadcast_to(p, LEVELS.shape))
    return pd.DataFrame({"contrast": LEVELS, "n_correct": drawn, "n_trials": trials})


def test_singhs_published_thresholds(verb, shared_data):
    data = shared_data / "behaviour" / "singh2022_lightness.csv"
    by = [f"--by={name}" for name in ("observer", "covariance", "run", "published_threshold")]
    fits = json.loads(verb("fit", data, "--level", "level", *by, "--json").stdout)["fits"]
    assert len(fits) == 72
    assert sum(abs(f["threshold"] - f["published_threshold"]) < 1e-4 for f in fits) >= 71


@pytest.mark.parametrize(
    ("shape", "rise", "spread", "slope"),
    [
        ("normal", lambda x: norm.cdf(x, 12, 4), 4, norm.pdf(0) / 4),
        ("normal", lambda x: norm.sf(x, 12, 4), 4, -norm.pdf(0) / 4),
        ("logistic", lambda x: logistic.cdf(x, 12, 3), 3, 1 / 12),
        ("weibull", lambda x: 1 - 0.5 ** ((x / 12) ** 2.5), 0.4, 0.5 * np.log(2) * 2.5 / 12),
    ],
)
def test_recovers_threshold_and_slope(shape, rise, spread, slope):
    (found,) = fit_curves(
        table(1 / 3 + 2 / 3 * rise(LEVELS)), "contrast", task="oddity", shape=shape
    )
    assert found.criterion == pytest.approx(2 / 3)
    assert found.threshold == pytest.approx(12, rel=0.005)
    assert found.threshold_interval[0] < found.threshold < found.threshold_interval[1]
    assert (found.spread, found.slope) == pytest.approx((spread, 2 / 3 * slope), rel=0.02)


def test_the_threshold_is_where_observed_accuracy_meets_the_criterion():
    p = 0.25 + 0.75 * 0.92 * norm.cdf(LEVELS, 12, 4)
    (found,) = fit_curves(table(p), "contrast", chance=0.25, criterion=0.8)
    assert found.threshold == pytest.approx(norm.ppf(0.55 / 0.69, 12, 4), rel=0.005)
    assert found.lapse == pytest.approx(0.08, abs=0.005)


@pytest.mark.parametrize("p", [0.5, 0.75, 1.0])
def test_a_flat_curve_has_no_threshold(p):
    (found,) = fit_curves(table(p, 100), "contrast", task="2afc")
    assert found.threshold is None
    assert "do not bracket" in found.notes[0]


def test_choices_that_a_step_fits_give_only_a_bound():
    steep = {"offset": [-8, -4, -2, -1, 1, 2, 4, 8], "n_chosen": [0, 0, 0, 2, 20, 20, 20, 20]}
    (found,) = fit_curves(pd.DataFrame(steep).assign(n_trials=20), "offset")
    assert found.threshold is None
    assert found.threshold_interval == (None, pytest.approx(0.562, abs=0.002))


def test_the_seed_reaches_the_goodness_of_fit():
    counts = table(0.5 + 0.49 * norm.cdf(LEVELS, 12, 4), 100)
    rngs = map(np.random.default_rng, (1, 1, 2))
    p = [analyze(counts, level="contrast", rng=rng).fits[0].goodness_p for rng in rngs]
    assert p[0] == p[1] != p[2]


def test_a_criterion_below_chance_is_refused():
    with pytest.raises(InputError, match="must lie between chance"):
        fit_curves(table(0.7), "contrast", criterion=0.4)
