"""The windows' aspect, overlap and places, and the acuity blur."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from support.images import batch, picture

import metamerlab as ml
from metamerlab.geometry import Geometry
from metamerlab.stimuli.from_settings import ModelChoice
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.pyramid import Grid
from metamerlab.stimuli.windows import FoveatedWindows, UniformWindows


def half_maximum(layout, pooling, row, column):
    """Where the window nearest to a pixel is above half of its peak."""
    first, second = np.round(layout.coordinates(np.array(row), np.array(column))).astype(int)
    image = torch.zeros(1, *layout.shape, requires_grad=True)
    pooling(image)[0, pooling.index == first * layout.counts[1] + second].sum().backward()
    return (image.grad[0] >= image.grad.max() / 2).numpy()


@pytest.mark.parametrize("profile", ["cosine", "gaussian"])
@pytest.mark.parametrize("overlap", [0, 0.3, 0.6])
def test_uniform_windows_keep_their_width_and_overlap_as_asked(profile, overlap):
    layout = UniformWindows((161, 161), 40, profile, overlap)
    pooling = Pooling(layout, Grid.of_pixels(layout.shape))
    here, there = (half_maximum(layout, pooling, 81, 81 + k * 40 * (1 - overlap)) for k in (0, 1))
    assert here.sum(1).max() == pytest.approx(40, abs=1.5)
    assert (here & there).sum(1).max() == pytest.approx(40 * overlap, abs=1.5)
    assert float(pooling.area.max()) == pytest.approx((40 * (1 - overlap)) ** 2, rel=0.005)


@pytest.mark.parametrize("profile", ["cosine", "gaussian"])
@pytest.mark.parametrize(("aspect", "overlap"), [(1, None), (3, None), (2, 0.5)])
def test_foveated_windows_keep_their_scaling_and_have_the_aspect_asked_for(
    profile, aspect, overlap
):
    layout = FoveatedWindows(Geometry(200, 260, 8, (100, -60)), 0.4, profile, 0.5, aspect, overlap)
    half = half_maximum(layout, Pooling(layout, Grid.of_pixels(layout.shape)), 100, 110)
    eccentricity, angle = (x[half] for x in layout.geometry.polar_grid())
    assert np.ptp(np.log(eccentricity)) == pytest.approx(0.4, rel=0.05)
    assert np.ptp(angle) == pytest.approx(0.4 / aspect, rel=0.05)


@given(st.floats(-80, 200), st.floats(-80, 200), st.sampled_from(["linear", "exact"]))
def test_places_are_the_inverse_of_coordinates(row, column, projection):
    rows, columns = np.array([3.0, 50, 90]), np.array([70.0, 1, 33])
    foveated = FoveatedWindows(Geometry(96, 80, 4, (row, column), projection), 0.7)
    for layout in (foveated, UniformWindows((96, 80), 9, "cosine", 0.4)):
        back = layout.pixels(*layout.coordinates(rows, columns))
        np.testing.assert_allclose(back, [rows, columns], atol=1e-6)


def test_windows_are_outlined_at_half_maximum():
    ax = UniformWindows((64, 64), 20, "cosine", 0.5).plot(picture(), Figure().subplots())
    outlines = np.array(ax.collections[0].get_segments())
    assert np.ptp(outlines, axis=1) == pytest.approx(20) and ax.get_xlim() == (-0.5, 63.5)


def test_the_acuity_blur_has_the_published_width_at_each_eccentricity():
    geometry = Geometry(41, 400, 40, (20, -800))
    model = ModelChoice("luminance", 1, options={"acuity": True}).make(geometry, False)
    for column in (20, 380):
        point = torch.zeros(1, 1, 41, 400)
        point[..., 20, column] = 1
        spread = model.blur(point)[0, 0].numpy()
        sigma_px = 40 * (0.003833 * (800 + column) / 40 + 0.01167) / 3
        assert spread.sum(1) @ (np.arange(41) - 20) ** 2 == pytest.approx(sigma_px**2, rel=0.01)
        assert spread.sum(0) @ (np.arange(400) - column) ** 2 == pytest.approx(
            sigma_px**2, rel=0.01
        )
    assert model(batch(np.full((41, 400), 0.3, "f4"))).numpy() == pytest.approx(0.3, abs=1e-5)


def test_a_metamer_holds_under_its_own_settings_and_not_under_the_defaults():
    common = {"model": "energy", "scaling": 1.0, "ppd": 8, "scales": 2, "window": "cosine"}
    own = {"aspect": 1, "overlap": 0.3, "acuity": True, "max_band_error": 0.05}
    target = picture("gravel", (40, 48))
    made = ml.metamer(target, **common, **own)
    same, usual = (ml.diff(target, made.image, sweep=[1], **common, **x) for x in (own, {}))
    assert made.converged and same.band_error == pytest.approx(made.band_error, rel=1e-3)
    assert usual.band_error > 2 * same.band_error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overlap": 0.9}, "overlap: must be less than or equal to 0.75"),
        ({"aspect": 1, "eccentricity": 3}, "uniform windows are square"),
        ({"overlap": 0.2, "model": "c1"}, "always overlap by half"),
        ({"acuity": True, "model": "pixels", "scaling": None}, "is for models with a --scaling"),
    ],
)
def test_settings_that_cannot_apply_are_refused(options, message):
    with pytest.raises(ml.InputError, match=message):
        ml.metamer(picture(), **{"model": "energy", "scaling": 1, "ppd": 8} | options)
