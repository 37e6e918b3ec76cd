import json
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import correlate2d
from sklearn.metrics import roc_auc_score

from metamerlab.errors import InputError
from metamerlab.geometry import Geometry
from metamerlab.stimuli.from_settings import ModelChoice
from metamerlab.stimuli.invariance.c1 import C1Model
from metamerlab.stimuli.invariance.heads import ANGLES_DEG, Head
from metamerlab.stimuli.invariance.hmax import DARK, S1, gabors
from metamerlab.stimuli.invariance.orbits import Trained, oja_components, signatures
from metamerlab.stimuli.invariance.recognition import area_under_roc, same_or_different
from metamerlab.stimuli.invariance.samples import translation_signatures
from metamerlab.stimuli.invariance.signature import Signature, SignatureModel
from metamerlab.stimuli.invariance.training import train
from metamerlab.stimuli.synthesis import Tolerance, synthesize
from metamerlab.stimuli.synthesis.solver import solve
from metamerlab.stimuli.windows import FoveatedWindows

RELEASED = Path(__file__).parents[2] / "formats" / "released" / "0.2.0" / "invariance.h5"
WINDOWS = FoveatedWindows(Geometry(40, 47, 8.0), 1.0, "cosine")


def noise(*shape):
    return np.random.default_rng(0).uniform(0.1, 0.9, shape).astype(np.float32)


@pytest.fixture(scope="module")
def trained():
    return train(4, rng=np.random.default_rng(0), size_px=32, bands=2).model


def test_c1_is_the_maximum_of_normalized_dot_products():
    image = noise(40, 50)
    maps = []
    for size in (11, 13):
        patches = sliding_window_view(np.pad(image, size // 2, "reflect"), (size, size))
        disc = gabors(size)[0] != 0
        norms = np.sqrt(((patches**2 + DARK**2) * disc).sum((2, 3)))
        maps.append(abs(np.einsum("ijyx,oyx->oij", patches, gabors(size))) / norms)
    expected = torch.max_pool2d(torch.tensor(np.max(maps, 0)), 10, 5).flatten(1)
    got = C1Model(image.shape, scales=2).statistics(torch.tensor(image)[None, None])["scale1"]
    np.testing.assert_allclose(got[0], expected, atol=1e-5)


@pytest.mark.parametrize(("size", "wavelength"), [(11, 5.6), (21, 11.5), (37, 22.8)])
def test_the_filters_have_the_wavelengths_of_hmax(size, wavelength):
    peak = abs(np.fft.rfft(gabors(size)[0].sum(0), 4096)).argmax()
    assert 4096 / peak == pytest.approx(wavelength, rel=0.08)


def test_pooled_maxima_cover_regions_as_large_as_the_windows():
    image = torch.tensor(noise(1, 1, 40, 47))
    maps = S1((40, 47), 1)(image)[0][0].numpy()
    ring, wedge = (x.ravel() for x in WINDOWS.coordinates(*np.indices((40, 47), float)))
    got = C1Model(WINDOWS, scales=1).statistics(image)["scale0"][0].numpy()
    for near, turn in [(0.5, 0), (0.5, 3.5), (1, 7), (0.5, WINDOWS.counts[1] - 0.5)]:
        inside = (near <= ring) & (ring < near + 1) & ((wedge - turn) % WINDOWS.counts[1] < 1)
        assert maps[:, inside].max(1).tolist() in got.T.tolist()


def test_signatures_follow_their_formulas(trained):
    images = Head.random(np.random.default_rng(9)).views((-40, 10), 32)
    c1 = C1Model((32, 32), scales=2).statistics(torch.tensor(images)[:, None])
    codes = np.hstack([c1[name].flatten(1) for name in ("scale0", "scale1")])
    codes /= np.linalg.norm(codes, axis=1, keepdims=True)
    orbits = np.array(trained.templates["views"], float)
    leading = np.linalg.svd(orbits, full_matrices=False)[2]
    for variant, count, templates in [("views", None, orbits), ("pca", 4, leading[:, :4])]:
        got = Signature(trained, variant, count)(torch.tensor(images)[:, None])[:, 0]
        np.testing.assert_allclose(got, ((templates @ codes.T) ** 2).sum(1).T, rtol=1e-4)


@pytest.mark.parametrize("seed", range(2))
def test_ojas_rule_finds_the_principal_subspace(trained, seed):
    orbits = [orbit[: 39 - 10 * (k % 2)] for k, orbit in enumerate(trained.templates["views"])]
    learned = oja_components(orbits, 8, np.random.default_rng(seed))
    for orbit, weights in zip(orbits, learned, strict=True):
        overlaps = weights @ np.linalg.svd(orbit, full_matrices=False)[2][:8].T
        assert abs(overlaps[0, 0]) > 0.999 and (overlaps**2).sum() > 0.97 * 8


def test_gradients_are_those_of_the_responses(trained):
    for model in (C1Model((40, 47), scales=2), Signature(trained)):
        image = torch.tensor(noise(1, 1, 40, 47)).double().requires_grad_()
        assert torch.autograd.gradcheck(model, image, eps=1e-7, fast_mode=True)


def test_the_models_follow_their_images_to_a_device(trained):
    """The meta device holds no values, and refuses to mix with the CPU."""
    images = torch.empty(2, 3, 40, 47, device="meta")
    assert Signature(trained).to("meta")(images).device.type == "meta"
    model = C1Model((40, 47), scales=1, color=True).to("meta")
    for stage in (model, model.coarser):
        criterion = stage.criterion(stage.statistics(images))
        solved, _ = solve(
            stage, criterion, images, torch.ones(40, 47), Tolerance(max_evaluations=1)
        )
        assert solved.device.type == "meta"


@pytest.mark.parametrize("color", [False, True])
def test_pooled_metamers_match_and_differ(color):
    target = Head.random(np.random.default_rng(0)).views((30,), 48)[0]
    target = target[..., None] * np.float32([1, 0.8, 0.6]) if color else target
    choice = ModelChoice("c1", 0.5, options={"scales": 2})
    model = choice.make(Geometry(48, 48, 12.0, (24, -30)), color)
    made = synthesize(target, model, tolerance=choice.tolerance(model))
    assert made.converged and not made.near_copy
    np.testing.assert_allclose(made.image.mean((0, 1)), target.mean((0, 1)), rtol=0.02)


@pytest.mark.parametrize("seed", range(2))
def test_a_signatures_metamer_of_a_larger_image_converges_without_saturating(trained, seed):
    target = Head.random(np.random.default_rng(5)).views((30,), 128)[0]
    model = SignatureModel(Signature(trained, "oja"), target.shape)
    made = synthesize(target, model, seed=seed, tolerance=Tolerance(0.05, max_evaluations=600))
    assert made.converged and made.image.mean() == pytest.approx(target.mean(), rel=0.2)


def test_auc_agrees_with_scikit_learn():
    same, different = np.random.default_rng(0).normal([[1], [0]], 1, (2, 200)).round(1)
    expected = roc_auc_score(np.repeat([1, 0], 200), np.r_[same, different])
    assert area_under_roc(same, different) == pytest.approx(expected)


def test_a_code_that_knows_only_the_angle_is_at_chance():
    orbits, angles = [noise(3, 20)] * 6, [np.array([-30.0, 0, 30])] * 6
    areas = same_or_different(
        {"views": orbits, "pca": orbits}, angles, [30], np.random.default_rng(0)
    )
    assert areas["c1"].mean() == pytest.approx(0.5, abs=0.02)


def test_the_translation_code_sums_over_every_shift():
    image = noise(40, 40).astype(float)
    expected = (correlate2d(image, gabors(9)[1], "same", "wrap") ** 2).sum()
    assert translation_signatures(image[None])[0, 5] == pytest.approx(expected)


def test_a_heads_nose_points_where_it_turns():
    left, front, right = Head((0.0,) * 24).views((-90, 0, 90))
    assert len(ANGLES_DEG) == 39 and np.array_equal(left, right[:, ::-1])
    columns = [np.flatnonzero(abs(x[36] - x[0, 0]) > 0.01) for x in (front, right)]
    assert columns[0].mean() == 31.5 < columns[1].mean() - 2


def test_the_released_model_gives_what_it_gave():
    stored = json.loads(RELEASED.with_suffix(".json").read_text(encoding="utf-8"))
    image = torch.tensor(np.indices((40, 30)).prod(0) % 17 / 17).float()[None, None]
    for name, expected in stored.items():
        model = ModelChoice(name, folder=RELEASED.parent).make(Geometry(40, 30, 1.0), False)
        np.testing.assert_allclose(model(image)[0, 0], expected, rtol=1e-4)
    views = Trained.read(RELEASED).templates
    np.testing.assert_allclose(signatures(views["views"][1], views["pca"])[:, 1], 1, rtol=1e-4)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (lambda: ModelChoice("pca", 0.5), "no windows"),
        (lambda: ModelChoice("c1", None, ("a",)), "no layers"),
        (lambda: ModelChoice("c1", 0.5, options={"window": "gaussian"}), "only cosine"),
        (lambda: ModelChoice("c1", options={"scales": 8}), "needs 37 pixels"),
        (lambda: ModelChoice("pca:absent.h5"), "no such model"),
        (lambda: ModelChoice(f"pca:{RELEASED}:9"), "from 1 to 3 components"),
        (lambda: ModelChoice(f"views:{RELEASED}:2"), "no components"),
        (lambda: ModelChoice(str(RELEASED)), "pca:FILE.h5"),
    ],
)
def test_bad_choices_are_refused_with_the_cause(choice, message):
    with pytest.raises(InputError, match=message):
        choice().make(Geometry(32, 32, 8.0), False)
