"""A ready rig, with a virtual display in the window's place and the fake EyeLink."""

import datetime

from metamerlab.rig import acceptance as acceptance_module
from metamerlab.rig import run as run_module
from metamerlab.rig.devices import KeyPress
from support.fake_eyelink import ADDRESS, FakeEyeLink
from support.rigs import Recorder

READY = {
    "luminance": {"date": datetime.date.today(), "luminance_cd_m2": list(range(256))},
    "tracker": {"kind": "eyelink", "address": ADDRESS},
}


def fake_hardware(tmp_path, monkeypatch):
    """A 60 Hz screen, an eye on its center, and someone who keeps pressing space, 1 and 2."""
    fake = FakeEyeLink(tmp_path / "host", None, lambda _: (None, (159, 119, 900)), 250)
    fake.install(monkeypatch.setattr)

    class Window(Recorder):
        def __init__(self, screen):
            super().__init__(screen.model_copy(update={"refresh_hz": 60}))
            fake.display = self

        def describe(self):
            return {"window_px": self.size_px}

        def close(self):
            pass

    class Keyboard:
        def __init__(self, display, settings):
            self.prepare = lambda trial: None
            self.keys = lambda scene: [
                KeyPress(name, display.now_s())
                for name in ("space", "1", "2")
                if scene.phase != "setup"
            ]

    for module in (run_module, acceptance_module):
        monkeypatch.setattr(module, "WindowDisplay", Window)
        monkeypatch.setattr(module, "Keyboard", Keyboard)
    return fake
