"""The examples of the pages on classic stimuli and thresholds, through the real command line."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.manual import DOCS, command, page

from metamerlab.errors import InputError
from metamerlab.formats.profile import read_profile, update_profile


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def examples(name):
    text = page(name)
    return re.findall(r"^\$ metamerlab (.*)", text, re.MULTILINE), text


@pytest.mark.manual
@pytest.mark.parametrize("line", examples("stimuli.md")[0], ids=lambda line: line.split()[-1])
def test_each_example_draws_the_picture_beside_it(line):
    command(line)
    name = line.split()[-1]
    drawn, shown = (np.asarray(Image.open(path), float) for path in (name, DOCS / "images" / name))
    assert drawn.shape == shown.shape
    if "texture-noise" in line:  # A synthesis takes another path on another processor.
        assert (drawn.mean(), drawn.std()) == pytest.approx((shown.mean(), shown.std()), rel=0.1)
    else:
        assert abs(drawn - shown).mean() < 1


@pytest.mark.manual
def test_texture_against_noise_goes_from_the_shipped_protocol_to_a_fit():
    (start, *lines), text = examples("levels.md")
    command(start)
    protocol = Path("study/protocol.toml")
    protocol.write_text(protocol.read_text("utf-8").replace("seeds = 5", "seeds = 1"), "utf-8")
    for line in lines:
        command(line)
    fits = command("fit study/simulated --json")["fits"]
    assert [fit["model"] for fit in fits] == ["brick", "grass", "gravel"]
    assert [fit["threshold"] for fit in fits] == pytest.approx([0.45] * 3, rel=0.25)
    report = Path("study/report.html").read_text("utf-8")
    assert "3-down, 1-up staircase" in report and "critical scaling" not in report.lower()
    html = Path("study/stimuli-browse/index.html").read_text("utf-8")
    listed = json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])["stimuli"]
    references = [listed[s["target"]] for s in listed if s["level"]]
    assert [s["settings"]["kind"] for s in references] == ["noise"] * 18

    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], {})
    assert command("check study/patches.toml --json")["trials"] == 160


def test_single_images_are_linear_and_need_no_rig():
    command("stim logpolar --radial 0 --angular 4 --size 65 --out wheel.npy")
    assert np.load("wheel.npy")[[32, 32, 0], [32, 64, 64]] == pytest.approx([0.5, 1, 0], abs=1e-6)
    with pytest.raises(InputError, match="Add --rig or --ppd"):
        command("stim anstis --out chart.png")
    with pytest.raises(InputError, match="one image has one level"):
        command("stim julesz --level 0.5 --level 1 --out two.png")


def test_a_color_set_is_shown_by_the_protocol_beside_it(shared_data):
    command("init . --from demo")
    command(f"calibrate spectra '{shared_data / 'displays/spectra_crt_colour.csv'}'")
    command("stim color-match --out colors.h5")
    protocol = Path("colors.toml")
    protocol.write_text(protocol.read_text("utf-8").replace("repeats = 40", "repeats = 2"), "utf-8")
    command("simulate colors.toml --threshold 0.02 --slope 2 --out simulated")
    fits = command("fit simulated --json")["fits"]
    assert [(fit["model"], fit["n_trials"]) for fit in fits] == [(f"{c} cones", 10) for c in "LMS"]
    assert "other primary spectra" not in str(command("check colors.toml --json")["faults"])
    rig = Path("rig.toml")
    update_profile(rig, {"spectra": {"red": [2 * x for x in read_profile(rig).spectra.red]}})
    assert "other primary spectra" in str(command("check colors.toml --json")["faults"])
    with pytest.raises(InputError, match="other primary spectra"):
        command("run colors.toml --observer AB")
