"""Synthesis converges where it is hard, notices where it cannot, and holds once it is rounded."""

import json

import numpy as np
import PIL.Image
import PIL.ImageDraw
import pytest
import skimage.data
import skimage.transform
import tomli_w
import torch
from support.images import batch, dense_weights, picture, windows
from support.rigs import SCREEN

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.experiment.flaws import unconverged
from metamerlab.formats.profile import update_profile
from metamerlab.formats.stimulus_set import StimulusSet, write_set
from metamerlab.formats.stimulus_set.store import earlier_sets
from metamerlab.geometry import Geometry
from metamerlab.stimuli.build import build
from metamerlab.stimuli.models import EnergyModel, LuminanceModel
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.pyramid import Grid, from_scale
from metamerlab.stimuli.synthesis import Tolerance, synthesize
from metamerlab.stimuli.windows import FoveatedWindows
from metamerlab.workflows.check import check

SHAPE = 64, 64


def band_error(model, image, target):
    """By the definition, with no part of the solver."""
    got, want = (model.statistics(batch(x)) for x in (image, target))
    bands = torch.cat([(got[k] - want[k]).norm(dim=-1) / want[k].norm(dim=-1) for k in got], 1)
    return bands.square().mean().sqrt().item()


def on_display(image, gamma):
    """As the rig paints it on a power-law display."""
    return DisplayTable(np.linspace(0, 1, 256) ** gamma).shown(image)


def test_a_window_s_support_is_the_area_that_it_depends_on():
    layout = windows(SHAPE, 0.9, "cosine")
    pooling, at = Pooling(layout, Grid.of_pixels(SHAPE)), np.arange(64.0)
    weights = dense_weights(at, at, (31.5, 31.5), 4, 0.9, "cosine", layout.counts[0])
    weights = weights.reshape(-1, 64 * 64)[pooling.index]
    effective = weights.sum(1) ** 2 / np.square(weights).sum(1)
    slivers = weights.max(1) < 0.5
    assert slivers.any()
    assert pooling.support[slivers] == pytest.approx(effective[slivers] * 49 / 64, rel=1e-3)
    assert (pooling.support[slivers] > 1.5 * pooling.area[slivers]).all()


@pytest.mark.parametrize("scaling", [0.457, 1.09])
@pytest.mark.parametrize("name", ["camera", "moon"])
def test_cosine_windows_converge_without_headroom(name, scaling):
    target = (picture(name, (96, 96)) - 0.05) / 0.9
    model = EnergyModel(windows((96, 96), scaling, "cosine"))
    made = synthesize(target.clip(0, 1), model)
    assert made.converged and made.evaluations < 600
    assert band_error(model, made.image, target) <= 0.01


def test_the_start_takes_nothing_of_the_photograph_where_windows_are_large():
    target, layout = batch(picture("gravel", (128, 128))), windows((128, 128), 1.0, "cosine")
    noise = torch.rand(target.shape, generator=torch.Generator().manual_seed(0))
    start = EnergyModel(layout).settled(noise, target)
    # A window holds 12 samples of the coarsest scale at 41 pixels, and of the finest at 5.
    radius_px = torch.from_numpy(layout.eccentricity_deg * 8)
    assert torch.equal(start[..., radius_px > 42], noise[..., radius_px > 42])
    ring = (radius_px > 14) & (radius_px < 42)
    fine = [(from_scale(x, 0) - from_scale(x, 1))[0, 0, ring] for x in (start, target)]
    assert abs(torch.corrcoef(torch.stack(fine))[0, 1]) < 0.1


def test_black_crosses_on_white_converge_and_are_scrambled(cli, tmp_path):
    image = np.full((128, 128), 255, np.uint8)
    for row, column in np.ndindex(4, 4):
        y, x = 16 + 32 * row, 16 + 32 * column
        image[y - 1 : y + 1, x - 7 : x + 7] = image[y - 7 : y + 7, x - 1 : x + 1] = 0
    PIL.Image.fromarray(image).save(tmp_path / "crosses.png")
    options = "--model energy --scaling 0.7 --ppd 10 --fixation -100 64 --json --out".split()
    report = json.loads(cli("synth", tmp_path / "crosses.png", *options, tmp_path / "m.npy").stdout)
    made, target = np.load(tmp_path / "m.npy"), image.astype("f4") / 255
    model = EnergyModel(FoveatedWindows(Geometry(128, 128, 10, (64, -100)), 0.7))
    assert report["converged"] and band_error(model, made, target) <= 0.01
    assert np.corrcoef(made.ravel(), target.ravel())[0, 1] < 0.5


def test_a_stall_is_noticed_early_and_other_starts_are_tried_and_recorded():
    model, never = LuminanceModel(windows(SHAPE, 1.0)), Tolerance(1e-12, max_evaluations=30_000)
    made = synthesize(picture(), model, tolerance=never)
    assert not made.converged and made.evaluations < 4000
    assert made.starts == 5


def write(folder, image, model=None, gamma=2.2, **stimuli):
    folder.mkdir(exist_ok=True)
    np.save(folder / "photo.npy", image.astype("f4"))
    energy = {"model": "energy", "window": "cosine", "scales": 3, "scalings": [0.8]}
    settings = {"photographs": ["photo.npy"], "width_deg": 6.4, "height_deg": 6.4, "seeds": 1}
    settings |= {"projection": "linear", "models": [energy | (model or {})]} | stimuli
    protocol = {"name": "test", "stimuli": settings, "task": {"comparisons": ["original_vs_synth"]}}
    (folder / "protocol.toml").write_text(tomli_w.dumps(protocol))
    (folder / "rig.toml").write_text(tomli_w.dumps({"screen": SCREEN}))
    calibrate(folder, gamma)
    return folder / "protocol.toml"


def calibrate(folder, gamma):
    table = (100 * np.linspace(0, 1, 256) ** gamma).tolist()
    update_profile(
        folder / "rig.toml", {"luminance": {"date": "2026-01-01", "luminance_cd_m2": table}}
    )


def test_the_advice_for_a_true_stall_works(tmp_path):
    drawing = PIL.Image.new("L", SHAPE)
    for ends in np.random.default_rng(0).integers(0, 64, (4, 4)).tolist():
        PIL.ImageDraw.Draw(drawing).line(ends, 255)
    lines, large = np.asarray(drawing) / 255, {"scalings": [1.448]}
    (advice,) = unconverged(build(write(tmp_path, lines, large)).selection)
    assert "It stalled" in advice and "luminance_range, to [0.05, 0.95]" in advice
    cured = build(write(tmp_path, lines, large, luminance_range=[0.05, 0.95]))
    assert not cured.selection.unconverged


def shown_error(built, gamma):
    with StimulusSet(built.path) as stored:
        layout = FoveatedWindows(stored.header.geometry, 0.8, "cosine")
        original, metamer = (on_display(stored.image(s.id), gamma) for s in built.selection.stimuli)
    return band_error(EnergyModel(layout, scales=3), metamer, original)


def test_build_mends_for_the_display_and_again_after_a_recalibration(cli, tmp_path):
    protocol = write(tmp_path, 0.12 * picture())
    built = build(protocol)
    assert built.selection.stimuli[1].quality.mended and not built.spoiled
    assert shown_error(built, 2.2) <= 0.01
    assert check(protocol).as_shown[0].worst_band_error == pytest.approx(
        shown_error(built, 2.2), rel=1e-3
    )
    assert build(protocol).made == 0 and not earlier_sets(built.path)

    calibrate(tmp_path, 2.0)
    assert shown_error(built, 2.0) > 0.01
    refusal = cli("run", protocol, "--observer", "AB", "--pilot", status=2).stderr
    assert "miss their tolerance as this display shows them" in refusal
    again = build(protocol)
    assert again.made == 1 and shown_error(again, 2.0) <= 0.01
    assert len(earlier_sets(built.path)) == 1


@pytest.mark.parametrize("exposure", [1e-3, 1e-7])
def test_a_photograph_too_dark_for_the_display_is_named_and_the_cure_works(tmp_path, exposure):
    built = build(write(tmp_path, exposure * picture(), gamma=1.5))
    # So small an image is also named as a near-copy.
    (warning,) = (text for text in built.warnings if "near-cop" not in text.lower())
    assert "photo.npy is too dark" in warning and "Brighten" in warning
    assert any("as this display" in x for x in check(tmp_path / "protocol.toml").overview.faults)
    assert build(tmp_path / "protocol.toml").spoiled and not earlier_sets(built.path)
    cured = build(write(tmp_path, picture(), gamma=1.5))
    (notice,) = (text for text in cured.warnings if "near-cop" not in text.lower())
    assert "the set as it was is kept" in notice
    assert not cured.spoiled and shown_error(cured, 1.5) <= 0.01


def test_a_png_is_mended_for_its_eight_bits(cli, tmp_path):
    np.save(tmp_path / "dark.npy", 0.1 * picture())
    options = "--model energy --scaling 0.8 --ppd 8 --scales 3 --window cosine --json --out".split()
    report = json.loads(cli("synth", tmp_path / "dark.npy", *options, tmp_path / "m.png").stdout)
    assert report["mended"] and report["converged"] and report["band_error"] <= 0.01


def test_an_unconverged_metamer_of_an_earlier_release_is_tried_again(tmp_path):
    built = build(write(tmp_path, picture(), {"max_evaluations": 3}))
    assert "Raise the model's max_evaluations" in unconverged(built.selection)[0]
    assert build(tmp_path / "protocol.toml").made == 0
    original, metamer = built.selection.stimuli
    old = metamer.model_copy(update={"quality": metamer.quality.model_copy(update={"starts": 0})})
    with StimulusSet(built.path) as stored:
        header, images = stored.header, {key: stored.image(key) for key in stored.stimuli}
    write_set(built.path, header, [original, old], lambda s: images[s.id])
    assert build(tmp_path / "protocol.toml").made == 1


def test_only_untagged_16_bit_photographs_follow_auto_linear(tmp_path):
    levels = skimage.transform.resize(skimage.data.camera(), SHAPE)
    eight, sixteen = (levels * 255).astype("u1"), (levels * 65535).astype("u2")
    quick, photographs = {"max_evaluations": 1}, ["eight.png", "sixteen.png"]
    protocol = write(tmp_path, levels, quick, photographs=photographs, encoding="auto-linear")
    for name, values in zip(photographs, (eight, sixteen), strict=True):
        PIL.Image.fromarray(values).save(tmp_path / name)
    originals = build(protocol).selection.originals
    assert [originals[name].encoding for name in photographs] == ["srgb", "linear"]
    assert originals["sixteen.png"].mean_luminance == pytest.approx(sixteen.mean() / 65535)
