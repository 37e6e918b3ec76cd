import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.behavior import SCALINGS, counts_table

from metamerlab.analysis.fitting import fit
from metamerlab.analysis.results.summary import records
from metamerlab.psychometric import proportion_correct, sensitivity


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_published_luminance_counts(cli, shared_data):
    counts = shared_data / "behaviour" / "broderick_luminance_counts.csv"
    done = cli("fit", counts, "--task", "abx", "--lapse", 0, "--json")
    (found,) = json.loads(done.stdout)["fits"]
    assert (found["model"], found["n_trials"], found["lapse"]) == ("luminance", 34560, 0)
    assert found["critical_scaling"] == pytest.approx(0.01541, abs=5e-6)
    assert found["gain"] == pytest.approx(3.515, abs=5e-4)
    assert found["deviance"] == pytest.approx(53.71, abs=5e-3)
    assert found["goodness_p"] < 0.01


@pytest.mark.parametrize(
    ("task", "link"), [("abx", "abx"), ("split-screen", "abx"), ("2afc",) * 2, ("oddity",) * 2]
)
def test_every_task_recovers_all_three_parameters_from_noiseless_counts(task, link):
    k = np.rint(1e6 * proportion_correct(sensitivity(SCALINGS, 0.3, 7), link, 0.04))
    (found,) = fit(pd.DataFrame({"scaling": SCALINGS, "n_correct": k, "n_trials": 1e6}), task=task)
    assert found.link == link
    assert (found.critical_scaling, found.gain, found.lapse) == pytest.approx((0.3, 7, 0.04), 1e-3)
    assert found.gain_interval[0] < found.gain < found.gain_interval[1]
    assert found.lapse_interval[0] < found.lapse < found.lapse_interval[1]


@pytest.mark.parametrize(
    ("share", "side", "reason"),
    [(0.5, 1, "not reliably above chance"), (1.0, 0, "does not reliably fall"), (0.8, 0, "below")],
)
def test_a_flat_curve_gets_a_bound_and_a_reason(share, side, reason):
    (found,) = fit(pd.DataFrame({"scaling": SCALINGS, "n_correct": 200 * share, "n_trials": 200}))
    assert found.critical_scaling is None
    assert found.critical_scaling_interval[side] is None
    assert reason in found.reason
    bound = found.critical_scaling_interval[1 - side]
    assert bound > 0.3 if side else bound < SCALINGS[0]


@pytest.mark.parametrize(("k", "n"), [(0, 1), (1, 1), (0, 50), (45, 50)])
def test_one_scaling_gives_no_number(k, n):
    (found,) = fit(pd.DataFrame({"scaling": [0.5], "n_correct": k, "n_trials": n}), task="abx")
    assert found.critical_scaling is None
    assert found.reason


@given(
    st.lists(
        st.tuples(
            st.sampled_from([1e-4, 0.2, 0.5, 0.51, 300]),
            st.sampled_from([1, 3, 50, 10**8]),
            st.sampled_from([0, 0.5, 0.8, 1]),
        ),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(["abx", "oddity", "2afc"]),
)
def test_any_counts_give_valid_json_and_a_number_or_a_reason(rows, task):
    table = pd.DataFrame(rows, columns=["scaling", "n_trials", "share"])
    (found,) = fit(table.assign(n_correct=(table["n_trials"] * table["share"]).round()), task=task)
    json.dumps(records([found]), allow_nan=False)
    low, high = found.critical_scaling_interval
    assert None in (low, high) if found.reason else low <= found.critical_scaling <= high


def test_a_staircase_with_a_new_scaling_on_every_trial(rng):
    scaling = np.exp(rng.uniform(np.log(0.2), np.log(1.4), 30_000))
    correct = rng.random(len(scaling)) < proportion_correct(sensitivity(scaling, 0.4, 4), "abx")
    (found,) = fit(pd.DataFrame({"scaling": scaling, "correct": correct}))
    assert found.critical_scaling == pytest.approx(0.4, rel=0.03)
    assert found.n_trials == 30_000


def test_dispersion_tells_unlike_observers_from_like_ones(rng):
    def pooled(criticals):
        tables = [counts_table(rng, c, observer=f"o{k}") for k, c in enumerate(criticals)]
        return fit(pd.concat(tables), pool="observer")[0]

    alike, unlike = pooled([0.35] * 8), pooled(np.geomspace(0.25, 0.5, 8))
    assert 0.6 < alike.dispersion < 1.5
    assert unlike.dispersion > 3
    assert ["--hierarchical" in " ".join(f.notes) for f in (alike, unlike)] == [False, True]


def test_goodness_of_fit_is_calibrated(rng):
    table = pd.concat([counts_table(rng, observer=k) for k in range(40)])
    p = np.array([found.goodness_p for found in fit(table, by="observer")])
    assert 0.38 < p.mean() < 0.62
    assert np.sum(p < 0.05) <= 5


def test_the_command_prints_and_writes_a_table(verb, tmp_path, rng):
    parts = [counts_table(rng, 0.2, 3, trials=2000, who="=a"), counts_table(rng, gain=0, who="b")]
    pd.concat(parts).to_csv(data := tmp_path / "counts.csv", index=False)
    printed = verb("fit", data, "--by", "who", "--csv", tmp_path / "fits.csv").stdout
    assert "consistent with V1" in printed
    assert "not located" in printed
    assert "ABX was assumed" in printed
    written = pd.read_csv(tmp_path / "fits.csv")
    assert written["who"].tolist() == ["'=a", "b"]
    assert written["critical_scaling"].isna().tolist() == [False, True]
    assert "holds the data" in verb("fit", data, "--csv", data, status=2).stderr
