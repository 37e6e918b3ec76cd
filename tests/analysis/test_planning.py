from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import binomtest
from support.attention import ATTENTION
from support.behavior import PROTOCOL, experiment
from support.manual import command

from metamerlab.analysis.comparison import compare
from metamerlab.analysis.comparison.averages import summarize_comparisons
from metamerlab.analysis.fitting import fit
from metamerlab.analysis.planning import plan
from metamerlab.errors import InputError
from metamerlab.psychometric import proportion_correct, sensitivity


@pytest.fixture(scope="module")
def attention(tmp_path_factory):
    return experiment(tmp_path_factory.mktemp("attention"), ATTENTION)


def test_the_recommended_design_gives_its_precision_in_new_experiments(tmp_path):
    options = "--critical-scaling 0.35 --precision 0.05 --simulations 100 --json"
    found = command(f"plan '{experiment(tmp_path)}' {options}")
    assert (found["n_trials"], found["photographs"]) == (1080, 3)
    (curve,) = found["plans"]
    planned, same, best = (
        curve[k] for k in ("planned", "with_these_scalings", "with_best_scalings")
    )
    assert planned["n_trials"] == 540 < best["n_trials"] < same["n_trials"]
    assert planned["precision"] > 0.05 >= max(same["precision"], best["precision"])
    rng, trials = np.random.default_rng(5), 3 * best["repeats"]
    p = proportion_correct(sensitivity(best["scalings"], 0.35, 4), "abx", 0.02)
    table = pd.concat(
        pd.DataFrame({"scaling": best["scalings"], "n_correct": rng.binomial(trials, p), "run": k})
        for k in range(25)
    )
    fits = fit(table.assign(n_trials=trials), by="run")
    low, high = np.array([f.critical_scaling_interval for f in fits]).T
    assert np.median(np.sqrt(high / low)) - 1 == pytest.approx(0.05, rel=0.2)


def test_power_rises_with_the_shift(tmp_path):
    protocol = experiment(tmp_path)
    powers = [
        plan(protocol, critical_scaling=0.3, shift=shift, simulations=60).plans[0].planned.power
        for shift in (0, 0.2, 0.8)
    ]
    assert powers[0] < 0.15 < powers[1] < 0.9 < powers[2]


def test_a_study_of_gain_goes_from_plan_through_simulate_to_a_report(attention, monkeypatch):
    monkeypatch.chdir(attention.parent)
    truth = "--critical-scaling 0.3 --gain 2 --gain cued=6"
    uncued, cued = command(f"plan protocol.toml {truth} --simulations 20 --json")["plans"]
    assert (uncued["against"], cued["against"]) == (None, "energy: uncued, synth vs synth")
    (two,) = (power for power in cued["powers"] if power["observers"] == 2)
    assert (two["parameter"], two["ratio"]) == ("gain", 3) and two["tested"] > 0.95
    for seed in (1, 2):
        command(f"simulate protocol.toml {truth} --seed {seed} --name S{seed} --out simulated")
    command("report simulated --out report.html")
    assert "the gain is higher" in (attention.parent / "report.html").read_text(encoding="utf-8")


def test_the_planned_power_is_that_of_compare_on_new_experiments(attention):
    found = plan(attention, critical_scaling=0.3, gain={"": 2, "cued": 3.2}, simulations=100)
    planned = {power.observers: power.tested for power in found.plans[1].powers}
    rng, scalings, tables = np.random.default_rng(1), found.plans[1].planned.scalings, []
    for observer, (condition, gain) in product(range(60), {"a": 2, "b": 3.2}.items()):
        p = proportion_correct(sensitivity(scalings, 0.3, gain), "abx", 0.02)
        counts = {"scaling": scalings, "n_correct": rng.binomial(24, p), "n_trials": 24}
        tables.append(pd.DataFrame(counts).assign(observer=f"S{observer}", condition=condition))
    fits = compare(pd.concat(tables), lapse=0.02)
    singly = sum(one.gain.p < 0.05 for one in fits)
    groups = [summarize_comparisons({}, fits[k : k + 3]) for k in range(0, 60, 3)]
    by_threes = sum(group.gain_p_tested < 0.05 for group in groups)
    assert 0.2 < planned[1] < 0.6 < planned[3] < planned[8]
    assert binomtest(singly, 60, planned[1]).pvalue > 0.01
    assert binomtest(by_threes, 20, planned[3]).pvalue > 0.01


def test_a_spread_among_observers_costs_power_in_general_and_the_table_and_plot_agree(attention):
    options = {"critical_scaling": 0.3, "gain": 2, "gain_change": 0.6, "simulations": 20}
    alike, varied = (plan(attention, **options, observers=5, spread=x) for x in (0, 0.6))
    table = alike.table().set_index("observers")
    assert table.power[5] == alike.plans[0].planned.power >= table.power_in_general[5]
    assert varied.table().set_index("observers").power_in_general[8] < table.power_in_general[8]
    ax = Figure().subplots()
    assert alike.plot(ax=ax) is ax
    assert ax.lines[0].get_xydata().tolist() == [[*row] for row in table.power.items()]


def test_scalings_that_miss_the_critical_one_are_replaced(tmp_path):
    (tmp_path / "protocol.toml").write_text(PROTOCOL)
    found = plan(tmp_path / "protocol.toml", critical_scaling=0.017, precision=0.1, simulations=40)
    (curve,) = found.plans
    assert curve.planned.located_share < 0.2
    assert curve.with_these_scalings is None
    assert 0.013 < curve.with_best_scalings.scalings[0] < 0.022
    assert "miss the target" in found.notes[-1]


@pytest.mark.parametrize(
    "options",
    [
        {"gain": 0},
        {"gain": {"": 4, "typo": 5}},
        {"power": 0.8},
        {"observers": 4},
        {"precision": 10},
    ],
)
def test_impossible_requests_are_refused(tmp_path, options):
    with pytest.raises(InputError):
        plan(experiment(tmp_path), **options)
