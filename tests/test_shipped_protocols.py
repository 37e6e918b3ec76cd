"""The shipped protocols, on the rig profile that `init` gives them."""

import numpy as np
import pytest
from support.images import picture
from support.manual import command

from metamerlab.formats.profile import read_profile
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.workflows.check import check
from metamerlab.workflows.init import init


def test_only_a_new_profile_for_faint_stimuli_gets_dither(tmp_path):
    assert read_profile(init(tmp_path / "faint", "eigendistortions").rig).screen.dither
    started = init(tmp_path / "lab", "c1-metamers")
    started.protocol.unlink()
    assert not read_profile(init(tmp_path / "lab", "eigendistortions").rig).screen.dither


def test_the_shipped_eigendistortions_survive_the_display(tmp_path):
    protocol = init(tmp_path, "eigendistortions").protocol
    text = protocol.read_text(encoding="utf-8").replace("_deg = 3", "_deg = 1")
    protocol.write_text(text.replace("least_levels", "iterations = 20\nleast_levels"), "utf-8")
    command(f"build {protocol}")
    assert not check(protocol).overview.warnings


@pytest.mark.parametrize("name", ["c1-metamers", "eigendistortions"])
def test_the_levels_that_a_probe_chooses_survive_the_display(tmp_path, name):
    init(tmp_path, name)
    np.save(tmp_path / "in.npy", 0.2 + 0.6 * picture(shape=(32, 32)))
    command(f"probe eigen {tmp_path}/in.npy --model ln --iterations 20 --out {tmp_path}/e.h5")
    assert not check(tmp_path / "e.toml").overview.warnings


def test_a_build_gives_a_slow_search_more_iterations_than_a_probe_does(tmp_path, monkeypatch):
    monkeypatch.setattr("metamerlab.stimuli.probes.eigen_pairs.ITERATIONS", 3)
    protocol = init(tmp_path, "eigendistortions").protocol
    protocol.write_text(protocol.read_text("utf-8").replace("_deg = 3", "_deg = 1"), "utf-8")
    command(f"build {protocol}")
    with StimulusSet(tmp_path / "stimuli.h5") as stored:
        assert max(s.settings.get("iterations", 0) for s in stored.stimuli.values()) == 30
