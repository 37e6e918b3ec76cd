import json

import numpy as np
import pytest
import tomli_w
from scipy.stats import norm
from support.images import picture, windows
from support.rigs import QUICK, SCREEN

from metamerlab.formats.session import read_session
from metamerlab.stimuli.build import build
from metamerlab.stimuli.models import LuminanceModel
from metamerlab.stimuli.observer import NoisyModel


def test_noise_displaces_each_frame_by_its_standard_deviation():
    a, observer = picture(), NoisyModel(LuminanceModel(windows()), noise=0.01)
    assert observer.distances([a, 1.1 * a])[0, 1] == pytest.approx(0.1 / 1.05, rel=1e-4)
    rng = np.random.default_rng(0)
    same = [observer([a, a], rng)[0, 1] for _ in range(2000)]
    assert np.median(same) == pytest.approx(0.01 * np.sqrt(2) * norm.ppf(0.75), rel=0.08)


def test_it_is_at_chance_up_to_its_scaling_and_above_chance_beyond(tmp_path, cli):
    model = {"model": "energy", "scalings": [0.6, 2.0], "scales": 2}
    stimuli = {"photographs": ["skimage:camera"], "width_deg": 6, "height_deg": 6, "seeds": 2}
    protocol = {
        "name": "test",
        "stimuli": stimuli | {"models": [model]},
        "timing": QUICK,
        "fixation": {"tracked": False},
        "blocks": {"repeats": 200},
    }
    (tmp_path / "protocol.toml").write_text(tomli_w.dumps(protocol))
    (tmp_path / "rig.toml").write_text(tomli_w.dumps({"screen": SCREEN}))
    build(tmp_path / "protocol.toml")
    options = "--observer", "model", "--observer-scaling", 0.6, "--out", tmp_path / "logs", "--json"
    (log,) = json.loads(cli("simulate", tmp_path / "protocol.toml", *options).stdout)["logs"]
    attempts = read_session(log).attempts
    below, beyond = (
        np.mean([a.correct for a in attempts if a.scaling == s]) for s in model["scalings"]
    )
    assert abs(below - 0.5) < 3 * 0.5 / np.sqrt(200)
    assert beyond > 0.7
