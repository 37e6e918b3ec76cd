"""Key presses in the real window."""

import math
from collections.abc import Sequence

from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.devices import Key, Scene
from metamerlab.rig.schedule import Trial

REPEAT_S = 0.03
"""X11 repeats a held key as a release and a press at once. No finger is this quick."""
# The keypad's digits go by other names when Num Lock is off.
ALIASES = {
    "num_end": "1",
    "num_down": "2",
    "num_next": "3",
    "num_page_down": "3",
    "enter": "return",
}


class Keyboard:
    """Each press counts once, however short or long, and is timed to within a frame.

    It listens to the window itself, since `psychopy.event` counts a held key many times.
    """

    def __init__(self, display: WindowDisplay) -> None:
        from pyglet.window.key import symbol_string

        self._clock, self._handle, self._name = (
            display.now_s,
            display.window.winHandle,
            symbol_string,
        )
        self._presses: list[Key] = []
        self._released_s: dict[int, float] = {}
        self._handle.push_handlers(on_key_press=self._press, on_key_release=self._release)

    def prepare(self, trial: Trial) -> None:
        pass

    def keys(self, scene: Scene) -> Sequence[Key]:
        self._handle.dispatch_events()
        presses, self._presses = self._presses, []
        return presses

    def _press(self, symbol: int, modifiers: int) -> bool:
        if abs(self._clock() - self._released_s.get(symbol, math.inf)) > REPEAT_S:
            name = self._name(symbol).lower().lstrip("_")
            self._presses.append(Key(ALIASES.get(name, name.removeprefix("num_")), self._clock()))
        return True  # Handled, so that PsychoPy keeps no growing list of its own.

    def _release(self, symbol: int, modifiers: int) -> None:
        self._released_s[symbol] = self._clock()
