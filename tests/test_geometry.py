import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metamerlab.geometry import Geometry, extent_deg, extent_px, separation_deg
from metamerlab.psychometric import proportion_correct, sensitivity

offsets = st.floats(-900, 900)


@given(offsets, offsets, offsets, offsets)
def test_exact_eccentricity_is_the_angle_between_two_rays(x0, y0, x, y):
    distance = 30 * 180 / math.pi
    a, b = np.array([x0, y0, distance]), np.array([x, y, distance])
    expected = math.degrees(math.atan2(np.linalg.norm(np.cross(a, b)), a @ b))
    geometry = Geometry(101, 201, 30, (50 + y0, 100 + x0), "exact")
    assert geometry.polar(50 + y, 100 + x)[0] == pytest.approx(expected, abs=1e-9)
    assert separation_deg(x, y, (x0, y0), 30) == pytest.approx(expected, abs=1e-9)


def test_a_screen_as_wide_as_it_is_far_subtends_53_degrees():
    assert extent_deg(1000, math.radians(1000)) == pytest.approx(53.130, abs=1e-3)
    assert extent_px(53.130, math.radians(1000)) == pytest.approx(1000, abs=0.01)


def test_the_links_give_their_tabulated_values():
    assert np.allclose(proportion_correct([1, 2, 4], "abx"), [0.5997, 0.7877, 0.9750], atol=6e-5)
    differencing = proportion_correct([1, 2, 4], "abx-differencing")
    assert np.allclose(differencing, [0.5825, 0.7468, 0.9467], atol=6e-5)
    assert proportion_correct(99, "oddity", lapse=0.3) == pytest.approx(0.8)
    assert sensitivity([0.1, 0.2, 0.4], 0.2, 4).tolist() == [0, 0, 3]
