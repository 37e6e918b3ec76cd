import datetime
from importlib.resources import files

import pytest

from metamerlab.errors import InputError
from metamerlab.formats.profile import read_profile, update_profile

EXAMPLE = files("metamerlab.protocols").joinpath("rig.toml").read_text(encoding="utf-8")
TABLE = {"date": datetime.date(2026, 1, 1), "luminance_cd_m2": [k / 2 for k in range(256)]}


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig.toml").write_text(EXAMPLE, encoding="utf-8")
    return tmp_path / "rig.toml"


def test_the_example_is_uncalibrated_and_has_no_tracker_address(rig):
    profile = read_profile(rig)
    assert (profile.luminance, profile.tracker.address) == (None, None)


def test_an_update_keeps_the_labs_keys_and_comments(rig):
    text = EXAMPLE.replace("[screen]", "[Screen]  # Room 2").replace("distance_cm", "Distance_CM")
    rig.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    update_profile(rig, {"luminance": TABLE})
    update_profile(
        rig, {"luminance": TABLE | {"source": 'a "b".csv'}, "screen": {"distance_cm": 60.0}}
    )
    assert rig.read_text(encoding="utf-8").startswith(text.replace("57.0", "60.0"))
    assert read_profile(rig).luminance.luminance_cd_m2 == tuple(TABLE["luminance_cd_m2"])
    assert update_profile(rig, {"luminance": None}).luminance is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"screen": {"height_px": 1200}}, r"not square.*33\.2 cm high"),
        ({"screen": {"distance_cm": 0.57}}, "distance_cm"),
        ({"screen": {"widht_cm": 50}}, "Did you mean 'width_cm'"),
        ({"luminance": TABLE | {"luminance_cd_m2": [1.0] * 256}}, "never fall"),
        ({"luminance": TABLE | {"luminance_cd_m2": [*range(255), 200]}}, "never fall"),
        ({"luminance": TABLE | {"luminance_cd_m2": [0.0, 1.0]}}, "256"),
    ],
)
def test_a_bad_update_is_refused_and_changes_nothing(rig, change, message):
    with pytest.raises(InputError, match=message):
        update_profile(rig, change)
    assert rig.read_text(encoding="utf-8") == EXAMPLE


def test_verifying_makes_an_old_calibration_current(rig):
    june = datetime.date(2026, 6, 1)
    assert update_profile(rig, {"luminance": TABLE}).luminance.is_old(june)
    assert not update_profile(rig, {"luminance": {"verified": june}}).luminance.is_old(june)
