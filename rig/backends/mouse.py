"""The mouse in place of an eye, for piloting."""

import math
from collections.abc import Sequence

from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.devices import Sample, Tracker


class MouseTracker(Tracker):
    """One sample for each frame, as a right eye."""

    def __init__(self, display: WindowDisplay) -> None:
        self._display = display
        display.window.mouseVisible = True

    def drain(self) -> Sequence[Sample]:
        time_s, (x, y) = self._display.now_s(), self._display.pointer_px()
        return [(time_s, 1000 * time_s, math.nan, math.nan, math.nan, x, y, math.nan)]
