import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, chi2
from support.behavior import SCALINGS, counts_table, observers

from metamerlab.analysis.comparison import compare
from metamerlab.analysis.comparison.pairs import solve_pair
from metamerlab.analysis.fitting import fit
from metamerlab.analysis.hierarchical import fit_hierarchical
from metamerlab.analysis.likelihood.model import LOCATION
from metamerlab.analysis.likelihood.observer import ScalingModel
from metamerlab.errors import InputError
from metamerlab.psychometric import proportion_correct, sensitivity


def test_a_change_of_gain_passes_for_a_shift_at_the_nominal_rate_and_a_real_one_is_found():
    rng, critical = np.random.default_rng(0), np.full(300, 0.35)
    first = observers(rng, critical, 3, 0.02, "abx", 200)

    def found(ratio, count):
        second = observers(rng, ratio * critical[:count], 4.5, 0.02, "abx", 200)
        pair = solve_pair(*map(ScalingModel("abx").solve, (first.take(slice(count)), second)))
        return np.mean(pair.p_value(LOCATION) < 0.05)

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


def test_the_command_answers_the_2011_question(verb, tmp_path):
    rng = np.random.default_rng(0)
    truths = {"base": (0.35, 2.5), "cued": (0.35, 4), "moved": (0.455, 2.5), "none": (0.35, 0)}
    parts = [counts_table(rng, *truth, trials=1000, condition=c) for c, truth in truths.items()]
    pd.concat(parts).to_csv(tmp_path / "data.csv", index=False)
    done = verb("fit", tmp_path / "data.csv", "--compare", "condition", "--json")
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


def test_intervals_match_a_grid_search_whichever_is_the_reference():
    """A step fits as well at any higher gain, so the limit of the search closes no interval."""
    rng = np.random.default_rng(1)
    truths = [((0.35, 30), (0.35, 2)), ((0.19, 3), (0.35, 2)), ((0.19, 30), (0.5, 4))]
    tables = [
        counts_table(rng, *truth, trials=60, pair=k, condition=name)
        for k, pair in enumerate(truths)
        for name, truth in zip("ab", pair, strict=True)
    ]
    forward, backward = (
        compare(pd.concat(tables), by="pair", reference=name, lapse=0.02) for name in "ab"
    )
    steps = np.outer(SCALINGS, 1 - np.geomspace(0.001, 0.1, 25))
    grids = np.union1d(np.geomspace(0.05, 1.4, 300), steps), np.geomspace(0.5, 100, 200)
    d_prime = sensitivity(SCALINGS, grids[0][:, None, None], grids[1][:, None])
    p = proportion_correct(d_prime, "abx", 0.02)
    misfit = [-2 * binom.logpmf(table["n_correct"], 60, p).sum(-1) for table in tables]
    for k, axis in np.ndindex(3, 2):
        joint = np.add.outer(*(one.min(1 - axis) for one in misfit[2 * k : 2 * k + 2]))
        a, b = (grids[axis][kept] for kept in np.nonzero(joint < joint.min() + 3.841))
        expected = [None if a.max() == 100 else min(b / a), None if b.max() == 100 else max(b / a)]
        one, other = ((c.critical_scaling, c.gain)[axis] for c in (forward[k], backward[k]))
        np.testing.assert_allclose(np.array(one.interval, float), np.array(expected, float), 0.04)
        assert one.interval == pytest.approx([end and 1 / end for end in other.interval[::-1]])
        assert one.p == pytest.approx(other.p)
    assert forward[0].gain.ratio is None


def test_the_default_reference_is_the_smallest_number():
    rng = np.random.default_rng(0)
    table = pd.concat(counts_table(rng, condition=name) for name in ("200 ms", "50 ms"))
    assert compare(table, lapse=0)[0].reference == "50 ms"
