import json
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import scipy.optimize
import torch
from support.images import batch, picture, windows

from metamerlab.stimuli.models import EnergyModel, LuminanceModel, TextureModel
from metamerlab.stimuli.synthesis import Tolerance, synthesize, synthesize_batch
from metamerlab.stimuli.synthesis.lbfgs import BoundedLbfgs
from metamerlab.stimuli.windows import UniformWindows


def errors(model, image, target):
    return model.criterion(model.statistics(batch(target))).errors(model.statistics(batch(image)))


def test_the_solver_finds_a_bounded_least_squares_solution():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(40, 25)) / 6, rng.normal(size=(2, 40))
    solver = BoundedLbfgs(torch.full((2, 25), 0.5, dtype=torch.float64), (0, 1))
    for _ in range(150):
        residual = solver.trial @ torch.tensor(a.T) - torch.tensor(b)
        solver.update(residual.square().sum(1) / 2, residual @ torch.tensor(a))
    expected = [scipy.optimize.lsq_linear(a, row, (0, 1), "bvls").x for row in b]
    assert np.allclose(solver.point, expected, atol=1e-5)


@pytest.mark.parametrize("profile", ["gaussian", "cosine"])
@pytest.mark.parametrize("kind", [LuminanceModel, EnergyModel])
def test_a_metamer_matches_differs_and_repeats(kind, profile):
    target, layout = picture(shape=(67, 90)), windows((67, 90), 0.8, profile, fixation_px=(20, 30))
    model = kind(layout)
    first, again, other = (synthesize(target, model, seed=seed) for seed in (1, 1, 2))
    assert first.converged
    assert not first.near_copy
    assert first.band_error <= 0.01
    assert first.log_error <= 0.1
    # The reported error is the final image's, by the definition.
    got, want = (model.statistics(batch(x)) for x in (first.image, target))
    bands = torch.cat([(got[k] - want[k]).norm(dim=-1) / want[k].norm(dim=-1) for k in got], 1)
    assert first.band_error == pytest.approx(bands.square().mean().sqrt().item(), rel=1e-4)
    assert 0 <= first.image.min() <= first.image.max() <= 1
    assert np.array_equal(first.image[layout.fovea()], target[layout.fovea()])
    assert np.array_equal(first.image, again.image)
    assert np.std(first.image - other.image) > 0.02


def test_a_metamer_is_one_at_every_larger_scaling_and_no_smaller_one():
    target = picture(shape=(96, 96))
    image = synthesize(target, EnergyModel(windows((96, 96), 0.4))).image
    at = {s: errors(EnergyModel(windows((96, 96), s)), image, target).band for s in (0.1, 0.8, 1.5)}
    assert at[0.1] > 0.05
    assert max(at[0.8], at[1.5]) < 0.01


def test_the_high_pass_residual_is_matched_unless_switched_off():
    target, judge = picture(), EnergyModel(windows(), scales=3)
    free, matched = (
        synthesize(target, EnergyModel(windows(), scales=3, highpass=on)).image
        for on in (False, True)
    )
    assert errors(judge, free, target).groups[0, 1] > 1
    assert errors(judge, matched, target).groups[0, 1] < 0.04


def test_what_the_model_ignores_stays_as_it_began():
    target, start = picture(), picture("gravel")
    image = synthesize(target, LuminanceModel(windows(scaling=1.0)), start=start).image
    assert np.corrcoef(np.diff(image).ravel(), np.diff(start).ravel())[0, 1] > 0.7


def test_the_verdicts():
    target, model = picture(), EnergyModel(windows(), scales=3)
    short = synthesize(target, model, tolerance=Tolerance(max_evaluations=5))
    assert (short.converged, short.evaluations) == (False, 5)
    copy = synthesize(target, model, start=target)
    assert (copy.converged, copy.near_copy, copy.evaluations) == (True, True, 1)


@pytest.mark.parametrize("level", [0.0, 0.5])
@pytest.mark.parametrize("kind", [EnergyModel, TextureModel])
def test_a_flat_image_gives_finite_errors(kind, level):
    model = kind(windows((32, 32), 1.0), scales=2)
    result = synthesize(np.full((32, 32), level), model, tolerance=Tolerance(max_evaluations=40))
    assert np.isfinite([result.band_error, result.log_error]).all()
    assert np.abs(result.image - level).max() < 0.1


def test_a_batch_matches_each_image_to_its_own_target():
    camera, moon, model = picture(), picture("moon"), EnergyModel(windows(), scales=3)
    made = synthesize_batch([camera, moon, camera], model, [0, 0, 1])
    for result, target in zip(made, [camera, moon, camera], strict=True):
        assert errors(model, result.image, target).band <= 0.01
    assert len({result.evaluations for result in made}) > 1


@pytest.mark.parametrize(
    "layout",
    [windows((70, 83), 2.0, "cosine"), windows((70, 83), 3.0), UniformWindows((70, 83), 60)],
    ids=["cosine", "gaussian", "uniform"],
)
def test_texture_metamers_converge_and_differ(layout):
    target, model = (
        picture("gravel", (70, 83)),
        TextureModel(layout, scales=2 if layout.profile == "cosine" else 1),
    )
    first = synthesize(target, model)
    assert first.converged
    assert first.band_error <= 0.05
    assert max(first.group_errors.values()) <= 0.1
    assert np.array_equal(first.image[layout.fovea()], target[layout.fovea()])
    assert np.std(first.image - target) > 0.5 * np.std(target)


@pytest.mark.parametrize("kind", [LuminanceModel, EnergyModel, TextureModel])
def test_colors_neither_wash_out_nor_fringe(kind):
    target = picture("chelsea", (48, 48))
    layout = windows((48, 48), 2.0, "cosine")
    model = kind(layout, color=True, **({} if kind is LuminanceModel else {"scales": 2}))
    result = synthesize(target, model)
    assert result.converged
    warmth = [x[..., 0] - x[..., 2] for x in (result.image, target)]
    assert warmth[0].mean() == pytest.approx(warmth[1].mean(), rel=0.03)
    # Fringes would show as edges that the channels do not share.
    edges = [np.corrcoef(np.diff(x, axis=1).reshape(-1, 3).T) for x in (result.image, target)]
    assert (edges[0] > edges[1] - 0.03).all()


def test_the_core_needs_only_torch_numpy_and_scipy():
    code = """
import sys
for name in "numba pydantic h5py PIL pandas typer imagecodecs".split():
    sys.modules[name] = None
import numpy as np
from metamerlab.geometry import Geometry
from metamerlab.stimuli.models import TextureModel
from metamerlab.stimuli.synthesis import Tolerance, synthesize
from metamerlab.stimuli.windows import FoveatedWindows
model = TextureModel(FoveatedWindows(Geometry(32, 32, 8.0), 1.5, "cosine"), scales=2)
print(synthesize(np.eye(32), model, tolerance=Tolerance(max_evaluations=3)).evaluations)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "3\n"


def test_the_command(cli, tmp_path):
    target, out = picture(), tmp_path / "out.npy"
    np.save(tmp_path / "in.npy", target)
    options = "--model energy --scaling 0.6 --ppd 8 --scales 3 --seed 4 --json --out".split()
    report = json.loads(cli("synth", tmp_path / "in.npy", *options, out).stdout)
    model = EnergyModel(windows(), scales=3)
    expected = synthesize(target, model, seed=4)
    assert np.array_equal(np.load(out), expected.image)
    assert (report["converged"], report["evaluations"]) == (True, expected.evaluations)
    assert report["seconds"] > 0

    # A PNG's errors are those of the file, against the target rounded alike.
    report = json.loads(cli("synth", tmp_path / "in.npy", *options, tmp_path / "out.png").stdout)
    encoded = np.where(target > 0.0031308, 1.055 * target ** (1 / 2.4) - 0.055, 12.92 * target)
    levels = np.asarray(PIL.Image.open(tmp_path / "out.png")), np.rint(255 * encoded)
    shown = [(((x / 255 + 0.055) / 1.055) ** 2.4).astype("f4") for x in levels]
    assert report["band_error"] == pytest.approx(errors(model, *shown).band.item(), rel=0.01)


@pytest.mark.parametrize(
    ("image", "scaling", "message"),
    [
        ("absent.npy", 0.5, "absent.npy: no such image"),
        ("nan.npy", 0.5, "row 3, column 5 is NaN"),
        ("nan.npy", 0, "--scaling must be above 0"),
    ],
)
def test_bad_input_gets_one_message(cli, tmp_path, image, scaling, message):
    broken = picture()
    broken[3, 5] = np.nan
    np.save(tmp_path / "nan.npy", broken)
    options = "--model", "energy", "--scaling", scaling, "--ppd", 8, "--out", tmp_path / "out.npy"
    done = cli("synth", tmp_path / image, *options, status=2)
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "out.npy").exists()
