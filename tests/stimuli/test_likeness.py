"""Likeness by octave, and what a set records of it and of its synthesis."""

import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
import scipy.ndimage
import tomli_w
import torch
from PIL import Image
from support.images import picture, windows
from support.manual import command
from support.rigs import SCREEN

import metamerlab as ml
from metamerlab.errors import InputError
from metamerlab.experiment.synthesis import unrecorded_kind
from metamerlab.formats.protocol.models import LATER_KEYS, ModelSettings
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.registry import POOLED
from metamerlab.stimuli.synthesis.likeness import measure_likeness
from metamerlab.stimuli.windows import UniformWindows

ENERGY = {"model": "energy", "scalings": [2], "scales": 2}
ENERGY |= {"max_band_error": 0.08, "max_log_error": 0.3}


def alike(a, b, layout=None):
    tensors = (torch.tensor(x, dtype=torch.float32)[None] for x in (a, b))
    return measure_likeness(*tensors, layout or windows(a.shape))


def filtered(image, gain):
    cycles = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij"))
    return np.fft.ifft2(np.fft.fft2(image) * gain(cycles)).real


def test_a_known_correlation_is_found_in_every_octave():
    a, b = np.random.default_rng(0).normal(size=(2, 301, 420))
    found = alike(a, 0.6 * a + 0.8 * b, UniformWindows(a.shape, 30))
    assert found.outer == pytest.approx(dict.fromkeys((4, 8, 16, 32), 0.6), abs=0.06)


def test_rings_tell_the_middle_from_the_periphery():
    a, b = np.random.default_rng(0).normal(size=(2, 256, 256))
    found = alike(a, np.where(windows(a.shape).eccentricity_deg < 8, a, -a))
    assert [at for at, _ in found.finest] == pytest.approx(np.arange(1, 16, 2), rel=0.01)
    assert [r for _, r in found.by_ring[8]] == pytest.approx([1] * 4 + [-1] * 4, abs=0.15)
    # Two ramps have nothing in common but the step where they wrap.
    ramp = np.linspace(0, 5, 256)[:, None]
    assert abs(alike(a + ramp, b + ramp).outer[16]) < 0.1


def test_reduced_sizes_agree_with_the_plain_formula_on_published_metamers(shared_data):
    folder = shared_data / "reference" / "fs_matlab" / "crowd"
    pair = [
        np.array(Image.open(folder / f"{x}.png").convert("L")) for x in ("original", "s0.5_synth1")
    ]
    outer = np.abs(windows((512, 512)).eccentricity_deg * 8 - 192) < 64
    bands = [
        filtered(x, lambda f: np.cos(np.pi / 2 * np.log2((16 * f).clip(0.5, 2))) ** 2) for x in pair
    ]
    expected = np.corrcoef(bands[0][outer], bands[1][outer])[0, 1]
    assert alike(*pair).outer[16] == pytest.approx(expected, abs=0.02)


def test_a_near_copy_is_judged_on_more_than_the_finest_octave():
    a, b = np.random.default_rng(0).normal(size=(2, 128, 128))
    fine = filtered(b - a, lambda f: f > 0.19)
    grainy_copy, only_the_grain = alike(a, a + fine), alike(a, b - fine)
    assert grainy_copy.outer[4] < 0.2 and grainy_copy.near_copy
    assert only_the_grain.outer[4] > 0.8 and not only_the_grain.near_copy
    assert not alike(a, scipy.ndimage.shift(a, 40, order=0, mode="wrap")).near_copy


def write(folder, *models, **stimuli):
    np.save(folder / "gravel.npy", picture("gravel", (40, 48)))
    settings = {"photographs": ["gravel.npy"], "width_deg": 4.8, "height_deg": 4, "seeds": 2}
    protocol = {"name": "test", "stimuli": settings | {"models": models} | stimuli}
    (folder / "protocol.toml").write_text(tomli_w.dumps(protocol))
    (folder / "rig.toml").write_text(tomli_w.dumps({"screen": SCREEN}))
    return folder / "protocol.toml"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    ml.build(write(folder, ENERGY, ENERGY | {"name": "far", "apart": True}), workers=1)
    return folder


def test_check_reports_the_likeness_and_kind_that_the_set_records(built):
    near, far = command(f"check '{built / 'protocol.toml'}' --json")["likeness"]
    assert (near["synthesis"], far["synthesis"]) == ("sampled", "apart")
    assert far["to_photograph"]["outer"]["8"] < near["to_photograph"]["outer"]["8"]
    with StimulusSet(built / "stimuli.h5") as stored:
        rows = [s for s in stored.stimuli.values() if s.quality and "apart" not in s.settings]
        seeds = [stored.image(row.id) for row in rows]
        layout = ml.FoveatedWindows(stored.header.geometry, 1.2)
    assert near["between_seeds"]["outer"]["8"] == pytest.approx(alike(*seeds, layout).outer[8])
    expected = np.mean([alike(x, picture("gravel", (40, 48)), layout).outer[8] for x in seeds])
    assert near["to_photograph"]["outer"]["8"] == pytest.approx(expected, abs=0.02)
    assert rows[0].made_with["torch"] == torch.__version__
    assert rows[0].made_with["threads"] == str(torch.get_num_threads())


def as_of_an_earlier_release(path):
    with h5py.File(path, "r+", locking=False) as file:
        del file["notes/likeness"]
        for k, row in enumerate(map(json.loads, file["index"][()])):
            for key in ("synthesis", "octave_likeness", "outer_likeness"):
                (row["quality"] or {}).pop(key, None)
            file["index"][k] = json.dumps(row)


def test_an_earlier_kind_is_measured_and_kept_but_never_added_to(built, tmp_path, monkeypatch):
    # It stands in for the texture model, whose metamers take ten times as long.
    monkeypatch.setitem(POOLED, "energy", replace(POOLED["energy"], has_earlier_kind=True))
    path = shutil.copy(built / "stimuli.h5", tmp_path / "stimuli.h5")
    as_of_an_earlier_release(path)
    old = path.read_bytes()
    assert ml.check(write(tmp_path, ENERGY)).likeness is None and path.read_bytes() == old
    (row,) = ml.check(write(tmp_path, ENERGY), rig=tmp_path / "rig.toml").likeness
    assert row.synthesis == "earlier" and row.between_seeds
    assert ml.build(write(tmp_path, ENERGY)).made == 0
    before = (tmp_path / "stimuli.h5").read_bytes()
    for change in ({"scalings": [2, 3]}, {"scalings": [3]}):
        with pytest.raises(InputError, match=r'(?s)cannot share a curve.*set = "new-stimuli.h5"'):
            ml.build(write(tmp_path, ENERGY | change))
    stricter = ml.build(write(tmp_path, ENERGY | {"max_band_error": 0.001}))
    assert "An earlier release made them" in stricter.warnings[0]
    assert (tmp_path / "stimuli.h5").read_bytes() == before
    anew = write(tmp_path, ENERGY | {"scalings": [3]}, set="new-stimuli.h5")
    assert ml.build(anew, workers=1).made == 2


def test_luminance_metamers_of_an_earlier_release_can_be_added_to(tmp_path):
    ml.build(write(tmp_path, {"model": "luminance", "scalings": [1]}), workers=1)
    as_of_an_earlier_release(tmp_path / "stimuli.h5")
    assert (
        ml.build(write(tmp_path, {"model": "luminance", "scalings": [1, 2]}), workers=1).made == 2
    )


def test_an_earlier_log_has_the_default_tolerances_and_the_earlier_kind():
    texture = ModelSettings(model="texture", scalings=[1])
    logged = ModelSettings(**texture.model_dump(exclude=LATER_KEYS))
    assert logged.limits() == texture.limits() and unrecorded_kind(logged) == "earlier"


def test_build_says_when_an_eigendistortion_did_not_converge(tmp_path):
    options = {"model": "luminance", "scaling": 1, "iterations": 1, "least_levels": [0.03]}
    protocol = write(tmp_path, maker="eigendistortions", options=options, levels=[0.02])
    assert any("did not converge, such as gravel.npy-" in w for w in ml.build(protocol).warnings)


def test_an_unconverged_metamer_is_named_with_its_model(tmp_path):
    rushed = {"model": "energy", "name": "V1", "scalings": [1], "scales": 1, "max_evaluations": 1}
    assert "Unconverged V1 metamers" in ml.build(write(tmp_path, rushed), workers=1).warnings[0]
