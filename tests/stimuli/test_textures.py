import json
from functools import cache

import numpy as np
import PIL.Image
import pytest
import skimage.data
import torch
from support.images import batch

from metamerlab.errors import InputError
from metamerlab.stimuli.models import TextureModel
from metamerlab.stimuli.models.texture.whitening import gram_matrix
from metamerlab.stimuli.synthesis import Tolerance, synthesize_texture
from metamerlab.stimuli.windows import WholeImage

GRAVEL = (skimage.data.gravel()[:96, :96] / 255).astype(np.float32)
STAINED = (skimage.data.immunohistochemistry()[128:192, :64] / 255).astype(np.float32)
ELSEWHERE = (skimage.data.gravel()[200:296, 200:296] / 255).astype(np.float32)
SQUARE = np.pad(np.ones((56, 56), bool), 20)
MASKS = {"in-painting": ~SQUARE, "extrapolation": SQUARE}


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def moments(image):
    """Some of what the model matches, without the model."""
    z = (image - image.mean()) / image.std()
    steps = [np.std(z - np.roll(z, 1, axis)) for axis in (0, 1)]
    return [image.mean(), image.std(), np.mean(z**4), *steps]


@cache
def filled(task, seed):
    return synthesize_texture(GRAVEL, start=ELSEWHERE, keep=MASKS[task], scales=2, seed=seed)


def test_another_size_has_the_samples_statistics_and_range():
    result = synthesize_texture(GRAVEL, (75, 130), scales=3)
    assert result.image.shape == (75, 130)
    assert result.converged
    assert result.band_error < 0.01
    assert np.allclose(moments(result.image), moments(GRAVEL), rtol=0.03)
    assert GRAVEL.min() <= result.image.min() < result.image.max() <= GRAVEL.max()


def test_a_starting_image_sets_the_size_and_the_layout():
    start = skimage.data.grass()[:64, :80] / 255
    result = synthesize_texture(GRAVEL, start=start, scales=2)
    assert result.converged
    assert np.allclose(moments(result.image), moments(GRAVEL), rtol=0.03)
    assert correlation(result.image, start) > 0.5


@pytest.mark.parametrize("task", MASKS)
def test_kept_pixels_stay_and_no_seam_shows(task):
    keep, result = MASKS[task], filled(task, 0)
    assert result.converged
    assert np.array_equal(result.image[keep], ELSEWHERE[keep])
    # The mean step across each square, from the mask's edge to well inside the new texture.
    steps = np.abs([np.diff(result.image, axis=1), np.diff(result.image.T, axis=1)])
    interior = steps[:, ~keep[:, 1:] & ~keep[:, :-1]].mean()
    for depth in range(9):
        edge = 20 + (depth if task == "in-painting" else -depth)
        assert steps[:, edge:-edge, [edge - 1, -edge]].mean() <= 1.3 * interior


@pytest.mark.parametrize("task", MASKS)
def test_seeds_fill_differently(task):
    assert abs(correlation(*(filled(task, seed).image[~MASKS[task]] for seed in (0, 1)))) < 0.3


@pytest.mark.parametrize("task", MASKS)
def test_what_the_start_holds_in_the_hole_is_ignored(task):
    keep, brief = MASKS[task], Tolerance(max_evaluations=4)
    first, second = (
        synthesize_texture(GRAVEL, start=start, keep=keep, scales=2, tolerance=brief).image
        for start in (ELSEWHERE, np.where(keep, ELSEWHERE, 1))
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": SQUARE}, "needs a starting image"),
        ({"start": GRAVEL, "keep": SQUARE[1:]}, "mask of shape"),
        ({"start": GRAVEL, "keep": np.ones_like(SQUARE)}, "keeps every pixel"),
    ],
)
def test_useless_masks_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        synthesize_texture(GRAVEL, scales=2, **options)


def test_colors_keep_their_means_and_covariance():
    result = synthesize_texture(STAINED, scales=2)
    assert result.converged
    got, want = result.image.reshape(-1, 3), STAINED.reshape(-1, 3)
    assert np.allclose(got.mean(0), want.mean(0), atol=0.003)
    assert np.allclose(np.cov(got.T), np.cov(want.T), rtol=0.03)
    assert abs(correlation(got[:, 0], want[:, 0])) < 0.5


def test_a_group_that_is_off_is_left_free():
    sample = skimage.data.brick()[:64, :64] / 255
    result = synthesize_texture(sample, scales=2, groups_off=["phase"])
    assert result.converged
    assert "phase" not in result.group_errors
    model = TextureModel(WholeImage((64, 64)), scales=2, border="wrap")
    criterion = model.criterion(model.statistics(batch(sample).float()))
    errors = criterion.errors(model.statistics(batch(result.image)))
    assert errors.groups[0, criterion.groups.index("phase")] > 0.2


def test_a_grating_is_found_although_most_bands_are_empty():
    grating = np.tile(0.5 + 0.3 * np.sin(np.arange(32) * np.pi / 4), (32, 1))
    image = synthesize_texture(grating, scales=2, tolerance=Tolerance(max_evaluations=80)).image
    power = np.abs(np.fft.rfft2(image - image.mean())) ** 2
    assert power[:, 4].sum() > 0.9 * power.sum()
    assert image.std() == pytest.approx(grating.std(), rel=0.2)


@pytest.mark.parametrize("sample", [GRAVEL[:16, :20], STAINED[:16, :20]], ids=["gray", "color"])
def test_the_gram_matrix_agrees_with_autograd(sample):
    model = TextureModel(WholeImage((16, 20)), scales=2, border="wrap", color=sample.ndim == 3)
    image = batch(sample).requires_grad_()
    rows = [row for level in model.levels.values() for row in level.rows]
    finest = len(model.levels["level0"].rows)
    chosen = list(range(0, finest, 5 * model.channels))
    chosen += [k for k in range(finest) if rows[k].group == "cross_color"][::8]
    values = model(image).flatten()
    slopes = [torch.autograd.grad(values[k], image, retain_graph=True)[0].flatten() for k in chosen]
    expected = 16 * 20 * torch.stack(slopes) @ torch.stack(slopes).T
    got, size = gram_matrix(model, image.detach())[chosen][:, chosen], expected.diag().sqrt()
    assert ((got - expected) / size / size[:, None]).abs().max() < 1e-3


def test_the_command_extends_a_patch(cli, tmp_path):
    start = np.pad(GRAVEL[:32, :32], ((16, 16), (24, 24)))
    keep = start > 0
    for name, image in {"sample": GRAVEL, "start": start, "keep": keep}.items():
        PIL.Image.fromarray((255.0 * image).round().astype(np.uint8)).save(tmp_path / f"{name}.png")
    options = "--start start.png --keep keep.png --scales 2 --encoding linear --json --out new.npy"
    done = cli("stim", "texture", "sample.png", *options.split(), cwd=tmp_path)
    assert json.loads(done.stdout)["converged"]
    image = np.load(tmp_path / "new.npy")
    assert np.allclose(image[keep], start[keep], atol=1e-6)
    assert np.allclose(moments(image), moments(GRAVEL), rtol=0.03)
