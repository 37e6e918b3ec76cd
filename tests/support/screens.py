"""A session in the real window, with a picture of the X screen for each scene that it shows."""

import os
import sys
from pathlib import Path

from PIL import ImageGrab

from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.checks import preflight
from metamerlab.rig.observers import Weibull
from metamerlab.rig.run import run


def photograph_sessions(trials, protocols):
    """Leave screens/NUMBER-PHASE-SPRITES.png and a pilot's log beside each protocol."""
    show = WindowDisplay.show
    shown = []

    def show_and_photograph(display, scene):
        flip_s = show(display, scene)
        if scene.sprites and scene not in shown[-1:]:
            shown.append(scene)
            name = "-".join([f"{len(shown):03d}", scene.phase, *scene.sprites])
            picture = ImageGrab.grab(xdisplay=os.environ["DISPLAY"])
            picture.save(folder / f"{name}.png", compress_level=1)
        return flip_s

    WindowDisplay.show = show_and_photograph
    # A virtual screen has no vertical sync, which takes seconds to find out.
    preflight.measure_refresh = lambda display: preflight.Refresh(60.0, False, 0.0)
    for protocol in protocols:
        folder = Path(protocol).with_name("screens")
        folder.mkdir()
        observer = Weibull(0.5, 3)
        run(protocol, "AB", pilot=True, simulated_observer=observer, max_trials=trials)


if __name__ == "__main__":
    photograph_sessions(int(sys.argv[1]), sys.argv[2:])
