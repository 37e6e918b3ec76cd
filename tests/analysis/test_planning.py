import json

import numpy as np
import pandas as pd
import pytest
from support.behavior import PROTOCOL, experiment

from metamerlab.analysis.fitting import fit
from metamerlab.analysis.planning import plan
from metamerlab.errors import InputError
from metamerlab.psychometric import proportion_correct, sensitivity


def test_the_recommended_design_gives_its_precision_in_new_experiments(cli, tmp_path):
    options = "--critical-scaling", 0.35, "--precision", 0.05, "--simulations", 100, "--json"
    found = json.loads(cli("plan", experiment(tmp_path), *options).stdout)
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


def test_scalings_that_miss_the_critical_one_are_replaced(tmp_path):
    (tmp_path / "protocol.toml").write_text(PROTOCOL)
    found = plan(tmp_path / "protocol.toml", critical_scaling=0.017, precision=0.1, simulations=40)
    (curve,) = found.plans
    assert curve.planned.located_share < 0.2
    assert curve.with_these_scalings is None
    assert 0.013 < curve.with_best_scalings.scalings[0] < 0.022
    assert "miss the target" in found.notes[-1]


@pytest.mark.parametrize("options", [{"gain": 0}, {"power": 0.8}, {"precision": 10}])
def test_impossible_requests_are_refused(tmp_path, options):
    with pytest.raises(InputError):
        plan(experiment(tmp_path), **options)
