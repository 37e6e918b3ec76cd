"""Thresholds are compared, modeled and planned as critical scalings are."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm
from support.behavior import PROFILE, experiment

import metamerlab as ml
from metamerlab.analysis.comparison import compare
from metamerlab.analysis.comparison.pairs import solve_pair
from metamerlab.analysis.curves import fit_curves
from metamerlab.analysis.likelihood import Counts
from metamerlab.analysis.likelihood.model import LOCATION
from metamerlab.analysis.likelihood.sigmoid import Sigmoid
from metamerlab.errors import InputError

LEVELS = np.array([0.15, 0.22, 0.3, 0.45, 0.6, 1.0])
PROTOCOL = f"""
name = "textures"
[stimuli]
maker = "texture-noise"
photographs = ["skimage:brick", "skimage:grass"]
levels = {LEVELS.tolist()}
width_deg = 4
height_deg = 4
[task]
kind = "2afc"
[[conditions]]
name = "200 ms"
[blocks]
repeats = 60
"""


def weibull(levels, threshold, beta, lapse=0.02):
    """The observer of `simulate`, as its page gives it."""
    k = -np.log1p(-0.5 / (1 - lapse))
    return 0.5 + 0.5 * (1 - lapse) * -np.expm1(-k * (levels / threshold) ** beta)


def table(rng, threshold, beta=3, trials=200, levels=LEVELS, **labels):
    """Without `rng`, the counts are those expected, which holds no test to luck."""
    p = weibull(np.array(levels), threshold, beta)
    right = rng.binomial(trials, p) if rng else np.round(trials * p)
    counts = {"level": levels, "n_correct": right, "n_trials": trials}
    return pd.DataFrame(labels | counts).assign(level_name="coherence", task="2afc")


def study(rng, trials):
    """Six observers about a threshold of 0.3, which the second condition raises by 40%."""
    return pd.concat(
        table(rng, own * ratio, trials=trials, observer=f"o{k}", condition=name)
        for k, own in enumerate(np.geomspace(0.24, 0.375, 6))
        for name, ratio in (("a", 1), ("b", 1.4))
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_command_finds_the_ratio_of_thresholds(verb, tmp_path, rng):
    study(rng, 1000).to_csv(tmp_path / "data.csv", index=False)
    found = json.loads(
        verb("fit", tmp_path / "data.csv", "--compare", "condition", "--json").stdout
    )
    ratios = [own["threshold"]["ratio"] for own in found["comparisons"]]
    assert ratios == pytest.approx([1.4] * 6, rel=0.07)
    (mean,) = found["comparison_summaries"]
    low, high = mean["threshold_interval"]
    assert 1.3 < low < 1.4 < high < 1.5
    assert mean["threshold_ratio"] == pytest.approx(1.4, rel=0.03)
    assert mean["conclusion"] == "The threshold is higher; no change in beta was found."


def test_both_ratios_intervals_match_a_grid_search(rng):
    parts = [table(rng, 0.3, 2, condition="a"), table(rng, 0.4, 3, condition="b")]
    (found,) = compare(pd.concat(parts), lapse=0.02)
    grids = np.geomspace(0.2, 0.6, 400), np.geomspace(1, 8, 400)
    p = weibull(LEVELS, grids[0][:, None, None], grids[1][:, None])
    misfit = [-2 * binom.logpmf(part["n_correct"], 200, p).sum(-1) for part in parts]
    for axis, change in enumerate([found.threshold, found.beta]):
        joint = np.add.outer(*(one.min(1 - axis) for one in misfit))
        a, b = (grids[axis][kept] for kept in np.nonzero(joint < joint.min() + 3.841))
        assert change.interval == pytest.approx((min(b / a), max(b / a)), rel=0.01)


def test_a_step_or_a_guesser_gives_no_ratio():
    truths = {"a": (0.3, 2), "guesses": (100, 3), "step": (0.3, 90)}
    parts = [table(None, *truth, trials=60, condition=name) for name, truth in truths.items()]
    guesses, step = compare(pd.concat(parts))
    assert guesses.threshold.ratio is None
    assert "cannot be compared" in guesses.conclusion
    assert step.beta.ratio is step.beta.interval[1] is None


def test_equal_thresholds_pass_for_a_shift_at_the_nominal_rate(rng):
    model, levels = Sigmoid.over(LEVELS, "weibull", 0.5, None), np.tile(LEVELS, (200, 1))
    drawn = (rng.binomial(100, weibull(levels, 0.33, beta)).astype(float) for beta in (2.5, 3.5))
    pair = solve_pair(*(model.solve(Counts(levels, k, np.full(k.shape, 100.0))) for k in drawn))
    assert 0.015 <= np.mean(pair.p_value(LOCATION) < 0.05) <= 0.09


def choices(rng, pse, width, **labels):
    offsets = np.linspace(-60, 60, 9)
    chosen = rng.binomial(400, norm.sf(offsets, pse, width))
    return pd.DataFrame(labels | {"offset": offsets, "n_chosen": chosen, "n_trials": 400})


def test_on_a_linear_axis_a_shift_is_a_difference(tmp_path, rng):
    data = pd.concat(
        choices(rng, pse + own, width, observer=f"o{own}", condition=name)
        for own in (-4, -1, 1, 4)
        for name, pse, width in (("a", -10, 15), ("b", 5, 22.5))
    )
    options = {"level": "offset", "compare": "condition", "hierarchical": True, "draws": 100}
    results = ml.report(data, tmp_path / "report.html", **options).results
    (mean,), (sampled,) = results.comparison_summaries, results.sampled
    assert mean.pse_difference == pytest.approx(15, abs=1.5)
    assert mean.threshold_ratio == pytest.approx(1.5, rel=0.1)
    assert [c.pse.value for c in sampled.conditions] == pytest.approx([-10, 5], abs=1.5)
    assert sampled.contrasts[0].pse.value == pytest.approx(15, abs=1.5)
    assert sampled.contrasts[0].threshold.value == pytest.approx(1.5, rel=0.1)


def test_the_hierarchical_model_finds_the_population(verb, tmp_path):
    study(None, 200).to_csv(tmp_path / "data.csv", index=False)
    (found,) = json.loads(verb("fit", tmp_path / "data.csv", "--hierarchical", "--json").stdout)[
        "fits"
    ]
    assert found["converged"]
    for condition, truth in zip(found["conditions"], (0.3, 0.42), strict=True):
        low, high = condition["threshold"]["interval"]
        assert truth / 1.35 < low < truth < high < truth * 1.35
        assert condition["threshold"]["value"] == pytest.approx(truth, rel=0.05)
    assert found["beta_interval"][0] < 3 < found["beta_interval"][1]
    low, high = found["contrasts"][0]["threshold"]["interval"]
    assert 1.2 < low < 1.4 < high < 1.6
    low, high = found["spreads"][0]["threshold"]["interval"]
    assert low < np.log(np.geomspace(0.24, 0.375, 6)).std(ddof=1) < high


@pytest.fixture
def unbuilt(tmp_path):
    (tmp_path / "rig.toml").write_text(PROFILE)
    (tmp_path / "protocol.toml").write_text(PROTOCOL.replace(', "skimage:grass"', ""))
    return tmp_path / "protocol.toml"


def test_the_planned_precision_is_that_of_new_experiments(verb, unbuilt, rng):
    options = "--threshold", 0.35, "--slope", 2.5, "--precision", 0.08, "--simulations", 60
    (curve,) = json.loads(verb("plan", unbuilt, *options, "--json").stdout)["plans"]
    assert curve["planned"]["n_trials"] == 360 < curve["with_best_scalings"]["n_trials"]
    for design in (curve["planned"], curve["with_best_scalings"]):
        runs = [
            table(rng, 0.35, 2.5, design["repeats"], design["scalings"], run=k) for k in range(20)
        ]
        low, high = np.array(
            [f.threshold_interval for f in fit_curves(pd.concat(runs), by="run")]
        ).T
        assert np.median(np.sqrt(high / low)) - 1 == pytest.approx(design["precision"], rel=0.15)
    assert design["precision"] <= 0.08


def test_power_rises_with_the_shift_in_threshold(unbuilt):
    none, large = (ml.plan(unbuilt, shift=x, simulations=40).plans[0].planned for x in (0, 0.7))
    assert none.power < 0.15 < 0.9 < large.power


def test_each_kind_of_protocol_takes_its_own_words(unbuilt, tmp_path):
    with pytest.raises(InputError, match="Give --threshold and --slope"):
        ml.plan(unbuilt, critical_scaling=0.3)
    with pytest.raises(InputError, match="nothing in this protocol is named"):
        ml.plan(unbuilt, threshold={"moss": 0.3})
    with pytest.raises(InputError, match="take --critical-scaling"):
        ml.plan(experiment(tmp_path / "metamers"), threshold=0.3)
