"""Metamers keep no more of their photograph than the model needs."""

import platform

import numpy as np
import PIL.Image
import psutil
import pytest
import scipy.optimize
import torch
from support.images import picture, windows

from metamerlab.stimuli.build.checkpoint import FileCheckpoint
from metamerlab.stimuli.models import EnergyModel, LuminanceModel, TextureModel
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.pyramid import Grid
from metamerlab.stimuli.synthesis import synthesize, synthesize_batch
from metamerlab.stimuli.synthesis.gamut import Gamut
from metamerlab.stimuli.synthesis.lbfgs import BoundedLbfgs
from metamerlab.stimuli.synthesis.memory import reusing_memory


def correlation(a, b, period_px):
    """In one octave, over the outer half of the field."""
    size = len(a)
    frequency = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))
    gain = np.cos(np.pi / 2 * np.log2((frequency * period_px).clip(0.5, 2))) ** 2
    radius = np.hypot(*(np.indices(a.shape) - (size - 1) / 2))
    ring = (radius > size / 4) & (radius < size / 2)
    return np.corrcoef([np.fft.irfft2(np.fft.rfft2(x) * gain)[ring] for x in (a, b)])[0, 1]


def test_a_texture_metamer_is_about_as_scrambled_as_those_of_the_2011_code(shared_data):
    """At half the size, to save time. benchmarks/likeness.py does it at 512², for more images."""
    folder = shared_data / "reference" / "fs_matlab" / "trafalgar"
    target, *theirs = (
        np.asarray(PIL.Image.open(path).convert("F").reduce(2)) / 255
        for path in [folder / "original.png", *folder.glob("s0.7_*")]
    )
    made = synthesize(target, TextureModel(windows((256, 256), 0.7, "cosine"), scales=3))
    assert made.converged
    published = np.mean([correlation(target, image, 8) for image in theirs])
    assert correlation(target, made.image, 8) < published + 0.1


def test_apart_leaves_what_is_free_uncorrelated_and_does_not_invert_it():
    target, model = picture("gravel"), LuminanceModel(windows(scaling=1.5))
    start = 0.7 * target + 0.3 * target[::-1]
    near, far = (synthesize(target, model, start=start, apart=apart) for apart in (False, True))
    assert far.converged
    assert correlation(target, near.image, 4) > 0.8
    assert abs(correlation(target, far.image, 4)) < 0.25


def test_apart_resumes_exactly_and_is_the_same_in_a_batch(tmp_path):
    target, model = picture("gravel", (32, 40)), EnergyModel(windows((32, 40), 2.0), scales=2)
    whole = synthesize(target, model, seed=1, apart=True)
    assert whole.converged

    def interrupt(evaluations, _):
        if evaluations == 25:
            raise KeyboardInterrupt

    options = {"apart": True, "checkpoint": FileCheckpoint(tmp_path / "state.npz", 0)}
    with pytest.raises(KeyboardInterrupt):
        synthesize_batch([target] * 2, model, [0, 1], progress=interrupt, **options)
    options["checkpoint"] = FileCheckpoint(tmp_path / "state.npz", 1000)
    resumed = synthesize_batch([target] * 2, model, [0, 1], **options)
    assert np.array_equal(resumed[1].image, whole.image)


def test_a_tilt_that_changes_ends_at_the_minimum_of_the_last():
    rng = np.random.default_rng(0)
    a, b, tilt = rng.normal(size=(40, 25)) / 6, rng.normal(size=40), rng.normal(size=25)
    solver = BoundedLbfgs(torch.full((1, 25), 0.5, dtype=torch.float64), (0, 1))
    for step in range(200):
        residual = solver.trial @ torch.tensor(a.T) - torch.tensor(b)
        slope = torch.tensor(tilt)[None] * max(0.3, 3 * 0.9**step)
        solver.update(residual.square().sum(1) / 2, residual @ torch.tensor(a), slope)
    # A linear term is a shift of the target.
    shifted = b - a @ np.linalg.solve(a.T @ a, 0.3 * tilt)
    expected = scipy.optimize.lsq_linear(a, shifted, (0, 1), "bvls").x
    assert np.allclose(solver.point[0], expected, atol=1e-5)


@pytest.mark.parametrize("profile", ["gaussian", "cosine"])
def test_laying_values_under_their_windows_is_the_adjoint_of_pooling(profile):
    pooling = Pooling(windows((37, 50), 0.7, profile), Grid.of_pixels((37, 50)))
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(2, 37, 50, generator=generator)
    values = torch.randn(2, len(pooling.index), generator=generator)
    expected = float((pooling(image) * pooling.area * values).sum())
    assert float((pooling.as_map(values) * image).sum()) == pytest.approx(expected, rel=1e-3)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc's allocator is changed")
def test_freed_memory_is_kept_until_the_outermost_block_ends():
    def held_mib():
        return psutil.Process().memory_info().rss / 2**20

    with reusing_memory():
        pass
    before = held_mib()
    with reusing_memory():
        with reusing_memory():
            torch.ones(2**25)
        assert held_mib() > before + 100
    assert held_mib() < before + 30


def reddish_scene():
    """Lit and shaded red, with a rare blue patch in one corner."""
    light = picture("camera", (64, 64)) ** 2
    scene = np.stack([0.9 * light, 0.3 * picture("gravel", (64, 64)) * light, 0.05 * light], -1)
    scene[:4, :4] = 0.05, 0.1, 0.8
    return (scene + 0.02).astype(np.float32)


def test_a_color_texture_metamer_has_far_less_of_a_hue_that_its_photograph_lacks(monkeypatch):
    target = reddish_scene()
    model = TextureModel(windows((64, 64), 1.5, "cosine"), scales=2, color=True)

    def greenness(image):
        return (image[16:, :, 1] - image[16:, :, 0]).clip(min=0).sum()

    held = synthesize(target, model)
    monkeypatch.setattr(model, "keeps_hues", False)
    assert held.converged and greenness(target) == 0
    assert greenness(held.image) < greenness(synthesize(target, model).image) / 2


def test_a_rare_color_is_allowed_only_near_where_the_photograph_has_it():
    flat = torch.tensor([0.6, 0.2, 0.1]).view(1, 3, 1, 1).repeat(1, 1, 128, 128)
    target, moved = flat.clone(), flat.clone()
    target[0, 2, :4, :4] = moved[0, 2, -4:, -4:] = 0.9
    gamut = Gamut(target)
    assert gamut.loss(target) < 1e-9 and gamut.loss(target.roll(6, 3)) < 1e-9
    assert gamut.loss(moved) > 1
