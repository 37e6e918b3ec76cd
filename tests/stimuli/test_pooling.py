from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.images import dense_weights, picture, windows

from metamerlab.geometry import Geometry
from metamerlab.stimuli.pooling import Pooling, sums
from metamerlab.stimuli.pooling.covariance import PooledCovariance, Term
from metamerlab.stimuli.pooling.pointwise import polar
from metamerlab.stimuli.pooling.pyramid import Grid, SteerablePyramid
from metamerlab.stimuli.windows import FoveatedWindows, UniformWindows

profiles = st.sampled_from(["gaussian", "cosine"])


def dense_means(layout, grid, pooling, image):
    geometry = layout.geometry
    weights = dense_weights(
        grid.rows, grid.columns, geometry.fixation, 0.5 * geometry.pixels_per_degree,
        layout.scaling, layout.profile, layout.counts[0],
    ).reshape(-1, image.size)[pooling.index]  # fmt: skip
    return weights @ image.ravel() / weights.sum(1)


@pytest.mark.parametrize(("profile", "tolerance"), [("cosine", 1e-5), ("gaussian", 5e-3)])
@pytest.mark.parametrize("fixation", [None, (10.0, 70.5), (-20.0, 30.0)])
@pytest.mark.parametrize("level", [0, 3])
def test_means_agree_with_the_formulas(profile, tolerance, fixation, level):
    layout = windows((75, 96), 0.5, profile, fixation_px=fixation)
    grid = SteerablePyramid((75, 96), 3).grids[level]
    image, pooling = picture(shape=grid.shape), Pooling(layout, grid)
    got, expected = pooling(torch.tensor(image)[None])[0], dense_means(layout, grid, pooling, image)
    assert np.linalg.norm(got.numpy() - expected) < tolerance * np.linalg.norm(expected)


def test_cosine_windows_are_the_released_ones(shared_data):
    released = np.load(shared_data / "reference" / "fs_camera256_s050.npz")["windows"]
    layout = FoveatedWindows(Geometry(256, 256, 32.0), 0.5, "cosine")
    pooling = Pooling(layout, Grid.of_pixels((256, 256)))
    ours = pooling.spread.each(torch.eye(len(pooling.index))).numpy()
    released = released.reshape(len(released), -1)
    # The released code treats the corners otherwise.
    inside = layout.eccentricity_deg.ravel() * 32 < 128
    ours, released = ours[:, inside], released[:, inside]
    released = released[released.any(1)]
    nearest = (2 * released @ ours.T - (ours**2).sum(1)).argmax(1)
    assert len(set(nearest)) == len(released) == 4 * 25
    assert np.abs(released - ours[nearest]).max() < 0.0024


@given(st.integers(20, 60), st.integers(20, 60), st.floats(0.1, 3), profiles, st.floats(-9, 70))
def test_every_pixel_beyond_the_fovea_is_pooled(height, width, scaling, profile, column):
    layout = windows((height, width), scaling, profile, fixation_px=(11.0, column))
    pooling = Pooling(layout, Grid.of_pixels((height, width)))
    flat = torch.full((1, height, width), 0.3, requires_grad=True)
    means = pooling(flat)
    assert torch.allclose(means, torch.tensor(0.3))
    (means * pooling.area).sum().backward()
    cover = flat.grad[0][torch.from_numpy(~layout.fovea())]
    assert cover.min() > 0.25
    assert cover.max() < 1.01


@pytest.mark.parametrize("profile", ["gaussian", "cosine"])
def test_uniform_windows_have_the_width_asked_for(profile):
    pooling = Pooling(UniformWindows((200, 200), 24, profile), Grid.of_pixels((200, 200)))
    image = torch.zeros(1, 200, 200, requires_grad=True)
    pooling(image)[0, pooling.area.argmax()].backward()
    half = image.grad[0] >= image.grad.max() / 2
    assert abs(int(half.sum(0).max()) - 24) <= 1
    assert abs(int(half.sum(1).max()) - 24) <= 1


@pytest.mark.parametrize(("threads", "channels"), [(1, 1), (3, 3)])
@pytest.mark.parametrize("profile", ["gaussian", "cosine"])
def test_the_kernels_equal_their_torch_forms(profile, threads, channels, monkeypatch, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    monkeypatch.setattr(sums, "LARGE", 0)
    layout = windows((45, 59), 0.8, profile, fixation_px=(8.0, 30.5))
    pooling = Pooling(layout, SteerablePyramid((45, 59), 2, "mirror").grids[0])
    terms = [Term(0, 0), Term(1, 1), Term(0, 3), Term(1, 1, 3, -3), Term(0, 2, 1, 2)]
    terms += [Term(1, 1, 0, 1), Term(1, 1, 2, 2), Term(1, 6), Term(1, 9), Term(1, 13, -1, 0)]
    covariance = PooledCovariance(pooling, terms)
    shape = 2, channels, 4, *pooling.grid.shape
    bands = torch.randn(shape, dtype=torch.complex64, generator=torch.Generator())

    def values_and_gradient(z):
        z = z.clone().requires_grad_()
        parts = [pooling.energies(z), pooling.energies(z.real), pooling(z.imag[:, 0])]
        parts += [pooling.powers(z.real[:, 0]).flatten(1, 2)]
        parts += covariance([*polar(z[:, 0], False), *polar(z[:, -1], True)])
        values = torch.cat(parts, 1)
        values.sin().sum().backward()
        return values.detach(), z.grad

    # Double precision takes the torch forms.
    for got, expected in zip(*map(values_and_gradient, (bands, bands.cdouble())), strict=True):
        assert (got - expected).abs().max() < 1e-5 * expected.abs().max()


def test_covariances_agree_with_the_formula():
    layout, grid = windows((40, 52), 1.0, "cosine"), Grid.of_pixels((40, 52))
    pooling = Pooling(layout, grid)
    a, b = np.random.default_rng(0).random((2, 40, 52))
    covariance = PooledCovariance(pooling, [Term(0, 0), Term(0, 1, 2, -3)])
    got = covariance([torch.tensor(np.stack([a, b])[None]).float()])[0][0, 1]
    shifted = np.roll(b, (-2, 3), (0, 1))
    product, left, right = (
        dense_means(layout, grid, pooling, x) for x in (a * shifted, a, shifted)
    )
    assert np.allclose(got, product - left * right, atol=1e-5)
