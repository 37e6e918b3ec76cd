import json

import numpy as np
import pandas as pd
import pytest
from support.behavior import broderick_counts, counts_table

from metamerlab.analysis.hierarchical import fit_hierarchical
from metamerlab.errors import InputError


def test_recovers_brodericks_parameters(shared_data):
    published = shared_data / "behaviour" / "broderick_posterior_parameters.csv"
    table, (critical, gain) = broderick_counts(published, "energy", np.random.default_rng(0))
    (found,) = fit_hierarchical(table, draws=500)
    assert found.converged
    assert found.r_hat < 1.01
    assert found.divergences <= 5
    for truth, wide, narrow in (
        (critical, found.critical_scaling_interval, found.tested.critical_scaling.interval),
        (gain, found.gain_interval, found.tested.gain.interval),
    ):
        assert wide[0] < narrow[0] < truth < narrow[1] < wide[1]
    draws = found.posterior["critical_scaling"]
    assert draws.shape == (4, 500)
    assert np.median(draws) == pytest.approx(found.critical_scaling)
    people = pd.read_csv(published).query("model == 'energy' and parameter == 'critical_scaling'")
    truths = people.set_index("name")["estimate"]
    estimates = [level.critical_scaling.value for level in found.observers]
    assert estimates == pytest.approx(truths[[o.name for o in found.observers]].tolist(), rel=0.1)
    assert min(found.images, key=lambda level: level.gain.value).name == "llama"


def test_condition_effects_and_a_short_run_through_the_report(verb, tmp_path):
    rng, parts = np.random.default_rng(0), []
    for person, critical in enumerate(np.geomspace(0.27, 0.42, 6)):
        for condition, shift, gain in (("a", 1, 3), ("b", 1, 4.5), ("c", 1.3, 3)):
            labels = {"observer": f"o{person}", "condition": condition}
            parts.append(counts_table(rng, critical * shift, gain, trials=300, **labels))
    pd.concat(parts).to_csv(tmp_path / "data.csv", index=False)
    verb("report", tmp_path / "data.csv", "--hierarchical", "--draws", 60, "--export", tmp_path)
    gain_only, shifted = pd.read_csv(tmp_path / "contrasts.csv").itertuples()
    assert gain_only.critical_scaling_low < 1 < gain_only.critical_scaling_high
    assert 1 < gain_only.gain_low < 1.5 < gain_only.gain_high
    assert 1 < shifted.critical_scaling_low < 1.3 < shifted.critical_scaling_high
    # 240 draws cannot hold 400 effective samples.
    assert "NOT CONVERGED" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_condition_at_chance_does_not_move_the_others():
    rng = np.random.default_rng(0)
    cued, invalid = (
        pd.concat(counts_table(rng, gain=gain, observer=who, condition=name) for who in "ab")
        for name, gain in (("cued", 4), ("invalid", 0))
    )
    (alone,), (both,) = (fit_hierarchical(t, draws=20) for t in (cued, pd.concat([cued, invalid])))
    assert both.critical_scaling_interval == alone.critical_scaling_interval
    assert [c.critical_scaling.value for c in both.conditions] == [alone.critical_scaling, None]
    assert both.contrasts[0].critical_scaling.value is None
    assert "'invalid' is left out" in " ".join(both.notes)


def test_the_prior_does_not_turn_guessing_into_a_number(cli, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.concat(counts_table(rng, gain=0, observer=name) for name in "abc")
    table.to_csv(tmp_path / "data.csv", index=False)
    (found,) = json.loads(cli("fit", tmp_path / "data.csv", "--hierarchical", "--json").stdout)[
        "fits"
    ]
    assert found["critical_scaling"] is None
    assert "chance" in found["reason"]


@pytest.mark.parametrize(
    "prior", ["gain=4", "gain=4,0", "slope=1,1", "lapse=a,b", {"effects": None}]
)
def test_a_prior_that_cannot_be_read_is_refused(prior):
    with pytest.raises(InputError, match="--prior"):
        fit_hierarchical(counts_table(np.random.default_rng(0)), prior=prior)
