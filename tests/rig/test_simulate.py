import json
import tomllib
from importlib.resources import files
from math import erf

import numpy as np
import pytest
from support.rigs import QUICK, design_counts, write_experiment

from metamerlab.errors import InputError
from metamerlab.experiment.design import trial_count
from metamerlab.experiment.layout import fitting_distance_cm
from metamerlab.experiment.selection import metamer_pairs
from metamerlab.formats.profile import RigProfile, update_profile
from metamerlab.formats.protocol import read_protocol
from metamerlab.formats.session import read_session
from metamerlab.rig.checks.overview import overview, session_seconds
from metamerlab.rig.observers import Parametric
from metamerlab.rig.simulate import simulate

PUBLISHED = {
    "freeman-2011-texture": (19.7, (512, 512)),
    "freeman-2011-energy": (19.7, (512, 512)),
    "freeman-2011-attention": (19.7, (512, 512)),
    "wallis-2019": (20, (512, 512)),
    "broderick-luminance": (48.5, (2048, 2600)),
    "broderick-energy": (48.5, (2048, 2600)),
}


def test_the_command_simulates_an_observer_with_the_stated_curve(tmp_path, cli):
    file = write_experiment(tmp_path, timing=QUICK, blocks={"repeats": 200, "sessions": 2})
    options = ["--critical-scaling", 0.4, "--gain", 3, "--seed", 1, "--out", tmp_path / "a"]
    logs = json.loads(cli("simulate", file, *options, "--json").stdout)["logs"]
    sessions = [read_session(log) for log in logs]
    assert all(s.header.simulated and s.header.simulated_observer["gain"] == 3 for s in sessions)
    attempts = [a for session in sessions for a in session.attempts]
    assert set(design_counts(attempts).values()) == {100}
    assert 0.005 < np.mean([a.outcome != "completed" for a in attempts]) < 0.1
    for scaling, d in ((0.25, 0), (0.5, 1.08), (1, 2.52)):
        expected = (1 + erf(d / 2) * erf(d / 8**0.5)) / 2
        correct = [a.correct for a in attempts if a.scaling == scaling and a.correct is not None]
        assert np.mean(correct) == pytest.approx(
            expected, abs=3 * np.sqrt(expected * (1 - expected) / 400)
        )


def test_a_seed_repeats_exactly_and_nothing_is_overwritten(tmp_path):
    file, observer = write_experiment(tmp_path, timing=QUICK), Parametric(0.4, 4)
    (a,), (b,) = (simulate(file, observer, tmp_path / out, seed=3, name="x") for out in "ab")
    assert read_session(a).attempts == read_session(b).attempts
    before = a.read_bytes()
    simulate(file, observer, a.parent, seed=3, name="x")
    with pytest.raises(InputError, match="another source"):
        simulate(file, Parametric(0.5, 4), a.parent, seed=3, name="x")
    assert a.read_bytes() == before


def test_bad_options_and_another_geometry_each_give_one_message(tmp_path, cli):
    command = ["simulate", write_experiment(tmp_path), "--out", tmp_path / "a", "--gain", 4]
    assert "--critical-scaling and --gain" in cli(*command, status=2).stderr
    assert "above 0" in cli(*command, "--critical-scaling", "nan", status=2).stderr
    update_profile(tmp_path / "rig.toml", {"screen": {"distance_cm": 70.0}})
    message = cli(*command, "--critical-scaling", 0.4, status=2).stderr
    assert "another geometry" in message and "57.0 cm" in message and message.count("\n") == 1


@pytest.mark.parametrize("name", PUBLISHED)
def test_each_published_protocol_has_its_geometry_and_runs(tmp_path, name):
    shipped = files("metamerlab.protocols") / f"{name}.toml"
    protocol, (ppd, shape) = read_protocol(shipped), PUBLISHED[name]
    assert protocol.stimuli.geometry(ppd).shape == pytest.approx(shape, abs=1)
    assert protocol.stimuli.projection == "linear"
    screen = {
        "width_px": 160,
        "height_px": 120,
        "width_cm": 32.0,
        "height_cm": 24.0,
        "refresh_hz": 60,
    }
    screen["distance_cm"] = fitting_distance_cm(
        protocol.stimuli, RigProfile(screen=screen | {"distance_cm": 57}).screen
    )
    photographs = dict.fromkeys(map(str, range(4 if "freeman" in name else 20)), "")
    planned = metamer_pairs(protocol.stimuli, photographs)
    summary = overview(protocol, RigProfile(screen=screen), planned)
    assert all(d.shown_ms == pytest.approx(d.asked_ms) for d in summary.durations)
    assert 20 < summary.session_minutes < 100

    sections = tomllib.loads(shipped.read_text(encoding="utf-8"))
    sections["blocks"] |= {"repeats": 2, "sessions": 1, "practice_trials": 2}
    file = write_experiment(tmp_path, {"screen": screen}, **sections)
    session = read_session(*simulate(file, Parametric(0.3, 4), tmp_path / "out"))
    trials = trial_count(session.header.protocol, 1)
    assert sum(design_counts(session.attempts).values()) == trials
    setup_s = 300 * protocol.fixation.tracked
    estimate_s = session_seconds(session.header.protocol, trials) - setup_s
    assert session.events[-1].time_s == pytest.approx(estimate_s, rel=0.25)


def test_the_command_offers_a_model_observer_who_tells_noise_images_apart(tmp_path, cli):
    file = write_experiment(tmp_path, timing=QUICK)
    options = ["--observer", "model", "--observer-scaling", 0.3, "--noise", 1e-4, "--json"]
    (log,) = json.loads(cli("simulate", file, "--out", tmp_path, *options).stdout)["logs"]
    session = read_session(log)
    assert session.header.simulated_observer["scaling"] == 0.3
    assert [a.correct for a in session.attempts if a.outcome == "completed"] == [True] * 12
