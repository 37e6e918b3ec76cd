import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from metamerlab.calibration.luminance import DRIVE, SRGB, DisplayTable
from metamerlab.errors import InputError
from metamerlab.formats.profile import read_profile


def test_an_uncalibrated_profile_is_srgb(rig):
    import colour

    table = DisplayTable.from_profile(read_profile(rig))
    assert table.decode(np.arange(256)) == pytest.approx(colour.models.eotf_sRGB(DRIVE), abs=1e-6)


@given(st.floats(0.5, 3), st.integers(0, 30), st.integers(225, 255), st.booleans())
def test_each_pixel_gets_the_level_nearest_in_luminance(gamma, crushed, clipped, color):
    curves = [0.3 + 90 * np.arange(256).clip(crushed, clipped) ** (gamma + k / 9) for k in range(4)]
    table = DisplayTable(curves[0], curves[1:])
    image = np.random.default_rng(0).random((70, 9, 3) if color else (70, 9)) * 1.2 - 0.1
    levels = np.atleast_3d(table.encode(image))
    for k, curve in enumerate(curves[1:] if color else curves[:1]):
        relative, wanted = (
            (curve - curve[0]) / np.ptp(curve),
            np.atleast_3d(image)[..., k].clip(0, 1),
        )
        best = np.abs(relative - wanted[..., None]).min(axis=-1)
        slack = 2e-5 + np.diff(relative).max() / 256
        assert (np.abs(relative[levels[..., k]] - wanted) <= best + slack).all()
        assert np.atleast_3d(table.decode(table.encode(image)))[..., k] == pytest.approx(
            relative[levels[..., k]], abs=1e-6
        )


def test_dithering_shows_a_grating_that_is_fainter_than_one_level():
    grating = SRGB[188] + 0.002 * np.sin(np.arange(256) * np.pi / 16) * np.ones((130, 1))
    plain, dithered = DisplayTable(SRGB), DisplayTable(SRGB, dither=True)
    assert np.ptp(plain.encode(grating)) == 0
    levels = dithered.encode(grating)
    assert np.ptp(levels) == 2
    assert np.array_equal(levels, dithered.encode(grating))
    error = dithered.decode(levels) - grating
    assert abs(error.mean()) < 2e-5
    # Blurring would leave 14% of white noise.
    assert gaussian_filter(error, 2).std() < 0.07 * error.std()


def test_a_background_color_gets_the_nearest_levels_even_if_images_are_dithered():
    pixel = np.interp([[[100.4, 100.6, 100.9]]], np.arange(256), SRGB)
    assert DisplayTable(SRGB, dither=True).encode(pixel).tolist() == [[[100, 101, 101]]]


def test_nan_is_never_shown():
    with pytest.raises(InputError, match="NaN"):
        DisplayTable(SRGB).encode([[0.5, np.nan]])
