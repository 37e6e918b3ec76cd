import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2
from support.behavior import counts_table, observers

from metamerlab.analysis.comparison import SCALING_SHIFT, compare, solve_pair
from metamerlab.analysis.fitting import fit
from metamerlab.analysis.hierarchical import fit_hierarchical
from metamerlab.errors import InputError


def test_a_change_of_gain_passes_for_a_shift_at_the_nominal_rate_and_a_real_one_is_found():
    rng, critical = np.random.default_rng(0), np.full(300, 0.35)
    first = observers(rng, critical, 3, 0.02, "abx", 200)

    def found(ratio, count):
        second = observers(rng, ratio * critical[:count], 4.5, 0.02, "abx", 200)
        pair = solve_pair(first.take(slice(count)), second, "abx", None)
        return np.mean(pair.p_value(SCALING_SHIFT) < 0.05)

    assert 0.02 <= found(1, 300) <= 0.08
    assert found(1.3, 100) >= 0.9


def test_with_a_fixed_lapse_the_joint_fit_is_the_separate_fits():
    rng = np.random.default_rng(1)
    table = pd.concat([counts_table(rng, 0.3, 3, ms=200), counts_table(rng, 0.36, 4, ms=400)])
    (both,) = compare(table, "ms", lapse=0.02)
    first, second = fit(table, by="ms", lapse=0.02)
    ratio = second.critical_scaling / first.critical_scaling
    assert both.critical_scaling.ratio == pytest.approx(ratio, rel=1e-3)
    assert both.gain.ratio == pytest.approx(second.gain / first.gain, rel=1e-3)
    saved = both.aic["shared gain"] - both.aic["separate"] + 2
    assert both.gain.p == pytest.approx(chi2.sf(saved, 1))
    (reverse,) = compare(table, "ms", reference="400", lapse=0.02)
    ends = [1 / end for end in reversed(reverse.critical_scaling.interval)]
    assert ends == pytest.approx(both.critical_scaling.interval, rel=2e-3)


def test_the_command_answers_the_2011_question(cli, tmp_path):
    rng = np.random.default_rng(0)
    truths = {"base": (0.35, 2.5), "cued": (0.35, 4), "moved": (0.455, 2.5), "none": (0.35, 0)}
    parts = [counts_table(rng, *truth, trials=1000, condition=c) for c, truth in truths.items()]
    pd.concat(parts).to_csv(tmp_path / "data.csv", index=False)
    done = cli("fit", tmp_path / "data.csv", "--compare", "condition", "--json")
    cued, moved, guessing = json.loads(done.stdout)["comparisons"]
    assert cued["conclusion"] == "No shift in critical scaling was found; the gain is higher."
    assert cued["aic"]["shared critical scaling"] < 2 < cued["aic"]["shared gain"]
    assert moved["conclusion"] == "The critical scaling is higher; no change in gain was found."
    low, high = moved["critical_scaling"]["interval"]
    assert 1.1 < low < 1.3 < high < 1.5
    assert guessing["critical_scaling"]["ratio"] is None


@pytest.mark.parametrize("analyze", [compare, partial(fit_hierarchical, compare="condition")])
def test_one_condition_is_no_comparison(analyze):
    with pytest.raises(InputError, match="no group has two values"):
        analyze(counts_table(np.random.default_rng(0), condition="only"))
