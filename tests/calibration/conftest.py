import pytest
import tomli_w
from support.rigs import SCREEN


@pytest.fixture
def rig(tmp_path):
    """An uncalibrated profile with a small screen."""
    (tmp_path / "rig.toml").write_text(tomli_w.dumps({"screen": SCREEN}), encoding="utf-8")
    return tmp_path / "rig.toml"
