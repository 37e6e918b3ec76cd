"""Key presses in the real window."""

import difflib
import math
from collections.abc import Sequence

from metamerlab.errors import InputError
from metamerlab.formats.profile.devices import KeySettings, key_name
from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.devices import KeyPress, Scene

REPEAT_S = 0.03
"""X11 repeats a held key as a release and a press at once. No finger is this quick."""


class Keyboard:
    """Each press counts once, however short or long, and is timed to within a frame.

    It listens to the window itself, since `psychopy.event` counts a held key many times.
    Ctrl+C does what closing the window does, so that it stops a session from any screen.
    """

    def __init__(self, display: WindowDisplay, settings: KeySettings) -> None:
        from pyglet.window import key

        self._clock, self._handle = display.now_s, display.window.winHandle
        self._display = display
        self._key = key
        self._repeat_s = max(REPEAT_S, 1.5 * display.frame_s)  # A frame may fall between the two.
        _check_known(settings, {self._name(v) for v in vars(key).values() if isinstance(v, int)})
        self._presses: list[KeyPress] = []
        self._released_s: dict[int, float] = {}
        self._handle.push_handlers(on_key_press=self._press, on_key_release=self._release)

    def prepare(self, trial: Trial) -> None:
        pass

    def keys(self, scene: Scene) -> Sequence[KeyPress]:
        self._handle.dispatch_events()
        presses, self._presses = self._presses, []
        return presses

    def _name(self, symbol: int) -> str:
        return key_name(self._key.symbol_string(symbol).lstrip("_"))

    def _press(self, symbol: int, modifiers: int) -> bool:
        if symbol == self._key.C and modifiers & self._key.MOD_CTRL:
            self._display.closed = True
        elif abs(self._clock() - self._released_s.get(symbol, math.inf)) > self._repeat_s:
            self._presses.append(KeyPress(self._name(symbol), self._clock()))
        return True  # Handled, so that PsychoPy keeps no growing list of its own.

    def _release(self, symbol: int, modifiers: int) -> None:
        self._released_s[symbol] = self._clock()


def _check_known(settings: KeySettings, known: set[str]) -> None:
    """A full-screen window could not be left, or a trial answered, by a key that never comes."""
    for job, names in settings:
        for name in [names] if isinstance(names, str) else names:
            if name not in known and not name.isdigit():  # A key without a name has its number.
                close = difflib.get_close_matches(name, sorted(known), n=1)
                cure = f"Did you mean '{close[0]}'?" if close else "Use PsychoPy's name for it."
                raise InputError(f"keys.{job} in the rig profile: no key is named '{name}'. {cure}")
