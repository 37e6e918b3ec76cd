"""Nothing is pooled unasked, and a summary speaks for observers in general."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.behavior import counts_table, observers

from metamerlab.analysis.comparison.averages import mean_of
from metamerlab.analysis.likelihood.model import Estimate
from metamerlab.analysis.likelihood.observer import ScalingModel
from metamerlab.analysis.results import analyze
from metamerlab.errors import InputError

TRUTHS = {"a": 0.27, "b": 0.30, "c": 0.33}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def study(rng, shift=1.0):
    return pd.concat(
        counts_table(rng, critical * ratio, gain, trials=5000, observer=name, condition=condition)
        for name, critical in TRUTHS.items()
        for condition, ratio, gain in (("cued", 1, 4), ("uncued", shift, 2))
    )


def test_each_condition_is_summarized_over_its_observers_own_fits(verb, tmp_path, rng):
    study(rng).to_csv(tmp_path / "data.csv", index=False)
    found = json.loads(verb("fit", tmp_path / "data.csv", "--json").stdout)
    fits = pd.DataFrame(found["fits"])
    assert fits["critical_scaling"].tolist() == pytest.approx([*TRUTHS.values()] * 2, rel=0.06)
    assert [mean["condition"] for mean in found["summaries"]] == ["cued", "uncued"]
    for mean, (_, own) in zip(found["summaries"], fits.groupby("condition"), strict=True):
        interval = stats.ttest_1samp(np.log(own["critical_scaling"]), 0).confidence_interval()
        assert mean["critical_scaling"] == pytest.approx(stats.gmean(own["critical_scaling"]))
        low, high = np.log(mean["critical_scaling_interval"])
        assert 0 < interval.low - low < 0.001
        assert 0 < high - interval.high < 0.001


@pytest.mark.parametrize(("count", "spread"), [(3, 0.15), (24, 0.0)])
def test_the_interval_covers_the_populations_value(rng, count, spread):
    critical = 0.35 * np.exp(rng.normal(0, spread, 720))
    solution = ScalingModel("abx").solve(observers(rng, critical, 4, 0.02, "abx", 100))
    values = np.exp(solution.best.parameters[:, 0, 0])
    measured = [
        Estimate(None if reason else value, interval)
        for value, (interval, reason) in zip(values, solution.locate(), strict=True)
    ]
    means = [
        mean_of({str(j): measured[j] for j in range(k, k + count)})
        for k in range(0, len(measured), count)
    ]
    covered = [(m.interval[0] or 0) < 0.35 < (m.interval[1] or np.inf) for m in means]
    assert np.mean(covered) >= 0.92
    assert np.mean([m.value is not None for m in means]) > 0.95


def test_a_guesser_is_left_out_and_a_keen_observer_opens_the_interval(rng):
    cued = study(rng).query("condition == 'cued'")

    def with_one_more(**truth):
        extra = counts_table(rng, observer="d", condition="cued", **truth)
        return analyze(pd.concat([cued, extra])).summaries[0]

    guesser, keen = with_one_more(gain=0), with_one_more(critical=0.01, gain=3)
    assert guesser.critical_scaling == pytest.approx(analyze(cued).summaries[0].critical_scaling)
    assert "leaves out d" in guesser.notes[0]
    assert keen.critical_scaling is keen.critical_scaling_interval[0] is None
    assert "For d only a bound" in keen.reason


def test_conditions_are_compared_within_observers_or_else_between_them(rng):
    table = study(rng, shift=1.5)
    within = analyze(table, compare="condition", by="condition")
    assert [c.labels["observer"] for c in within.comparisons] == list(TRUTHS)
    between = analyze(table.assign(observer=table.observer + table.condition), compare="condition")
    assert between.comparisons == ()
    (narrow,), (wide,) = (r.comparison_summaries for r in (within, between))
    for mean in (narrow, wide):
        assert mean.critical_scaling_ratio == pytest.approx(1.5, rel=0.03)
    low, high = narrow.critical_scaling_interval
    assert wide.critical_scaling_interval[0] < low < 1.5 < high < wide.critical_scaling_interval[1]


def test_a_gain_that_is_open_for_one_observer_bounds_the_mean(rng):
    gains = {"a": 3, "b": 3.5, "c": 60}
    table = pd.concat(counts_table(rng, gain=g, observer=name) for name, g in gains.items())
    (mean,) = analyze(table, lapse=0.02).summaries
    assert mean.gain is mean.gain_interval[1] is None
    assert 0 < mean.gain_interval[0] < 3


def test_thresholds_are_summarized_too(rng):
    table = study(rng).rename(columns={"scaling": "contrast"})
    found = analyze(table, level="contrast", shape="weibull")
    assert (len(found.fits), len(found.summaries)) == (6, 2)
    expected = stats.gmean([curve.threshold for curve in found.fits[:3]])
    assert found.summaries[0].threshold == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "task"}, "cannot describe several"),
        ({"pool": "observer", "by": "observer"}, "both --by and --pool"),
        ({"pool": "condition", "compare": "condition"}, "both --compare and --pool"),
        ({"pool": "observers"}, "no column named 'observers'"),
        ({"compare": "condition", "reference": "cue"}, "no condition is 'cue'"),
    ],
)
def test_options_that_contradict_are_refused(rng, options, message):
    with pytest.raises(InputError, match=message):
        analyze(study(rng).assign(task="abx"), **options)
