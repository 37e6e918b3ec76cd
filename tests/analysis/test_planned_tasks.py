"""`plan`, for tasks with a criterion and for identification."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from support.rigs import write_experiment

import metamerlab as ml


def test_a_yes_no_plan_gives_the_precision_of_fitted_observers(tmp_path):
    task = {"kind": "yes-no", "comparisons": ["original_vs_synth"], "instructions": "Well?"}
    scalings = np.array([0.25, 0.4, 0.6, 1.2])
    stimuli = {"models": [{"model": "energy", "scalings": scalings.tolist()}]}
    file = write_experiment(tmp_path, stimuli=stimuli, task=task, blocks={"repeats": 200})
    (curve,) = ml.plan(file, critical_scaling=0.3, gain=3, lapse=0, simulations=40).plans

    d_prime = 3 * (1 - 0.09 / scalings**2).clip(0)
    right = np.concatenate([norm.cdf(d_prime + norm.ppf(0.2)), [0.8] * 4])
    expected = {"scaling": np.tile(scalings, 2), "answer": [1] * 4 + [0] * 4, "n_trials": 200}
    table = pd.DataFrame(expected).assign(n_correct=np.round(200 * right))
    (fit,) = ml.fit(table, task="yes-no").fits
    low, high = fit.critical_scaling_interval
    assert curve.planned.n_trials == fit.n_trials
    assert curve.planned.precision == pytest.approx(np.sqrt(high / low) - 1, rel=0.15)


def test_more_alternatives_give_a_more_precise_threshold(tmp_path):
    file = ml.init(tmp_path, "letter-crowding").protocol
    text = file.read_text(encoding="utf-8").replace("seeds = 4", "seeds = 1")

    def planned(letters, repeats):
        changed = text.replace("height_deg = 1\n", f'height_deg = 1\nletters = "{letters}"\n')
        file.write_text(changed.replace("repeats = 4", f"repeats = {repeats}"), encoding="utf-8")
        return ml.plan(file, threshold=1.7, slope=4, simulations=20).plans[0].planned

    few, many = planned("ABC", 32), planned("ABCDEFGHIJKL", 8)
    assert few.n_trials == many.n_trials
    assert many.precision < 0.9 * few.precision
