"""A PsychoPy window that copies drive levels to the screen and never touches the gamma ramp."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from metamerlab.errors import InputError
from metamerlab.formats.profile import ScreenSettings
from metamerlab.rig.devices import Levels, Scene, Sprite

X11_DESTROY_NOTIFY = 17
WINDOWS_KEY_MESSAGES = (0x100, 0x101)
"""Down and up."""
WINDOWS_EXTENDED_KEY = 1 << 24
"""Set for the arrows and the block above them, and clear for their twins on the keypad."""
WINDOWS_KEYPAD = {
    0x2D: 0x60, 0x23: 0x61, 0x28: 0x62, 0x22: 0x63, 0x25: 0x64, 0x0C: 0x65,
    0x27: 0x66, 0x24: 0x67, 0x26: 0x68, 0x21: 0x69, 0x2E: 0x6E,
}  # fmt: skip
"""Virtual keys: what the keypad's 0 to 9 and point send without Num Lock, and with it."""


def open_window(screen: ScreenSettings) -> Any:
    """A `psychopy.visual.Window` in pixel units. Full screen, it may not have the size asked."""
    try:
        import pyglet
        from psychopy import logging

        logging.console.setLevel(logging.ERROR)  # It writes to standard output.
        screens = pyglet.canvas.get_display().get_screens()
        from psychopy import visual
    except ModuleNotFoundError:
        raise
    except Exception as error:  # pyglet's errors share no base, and differ between systems.
        raise InputError(
            f"No window can be opened: {error}. Run this at the rig's own screen, with OpenGL "
            "installed. `metamerlab simulate` needs no screen."
        ) from None
    if screen.number >= len(screens):
        raise InputError(
            f"screen.number is {screen.number}, and this computer's screens are numbered 0 to "
            f"{len(screens) - 1}. Connect the display, or correct the rig profile."
        )
    window = visual.Window(
        size=(screen.width_px, screen.height_px),
        fullscr=screen.full_screen,
        screen=screen.number,
        winType="pyglet",
        units="pix",
        gamma=None,
        allowGUI=False,
        checkTiming=False,
        autoLog=False,
        title="metamerlab",
    )
    window.mouseVisible = False
    return window


def with_num_lock(handler: Callable[[int, int, int], object]) -> Callable[[int, int, int], object]:
    """pyglet's handler of keys on Windows, to which the keypad's 1 is End unless Num Lock is on."""

    def handle(message: int, key: int, flags: int) -> object:
        if not flags & WINDOWS_EXTENDED_KEY:
            key = WINDOWS_KEYPAD.get(key, key)
        return handler(message, key, flags)

    return handle


def gamma_ramp(window: Any) -> NDArray[np.float64] | None:
    """The graphics card's table as (3, n) in 0..1, or None if it cannot be read."""
    try:
        ramp = window.backend.getGammaRamp()
    except OSError:
        return None
    if ramp is None:
        return None
    if sys.platform == "win32":
        # PsychoPy swaps each entry's bytes and divides by 255, which suits only 8-bit entries.
        ramp = np.rint(ramp * 255).astype(np.uint16).byteswap() / 65535
    return np.asarray(ramp, dtype=float)


class WindowDisplay:
    """The real display. If the screen is not the profile's size, their centers coincide."""

    def __init__(self, screen: ScreenSettings) -> None:
        self.window = open_window(screen)
        from psychopy import core, visual

        self._visual, self._clock, self._rush = visual, core.getTime, core.rush
        width, height = map(int, self.window.size)
        physical = self.window.winHandle.screen
        # On a Retina screen pyglet counts in points, and PsychoPy would draw in them too.
        self._px_per_point = 2 if self.window.useRetina else 1
        self.window.useRetina = False
        self.size_px = (width, height)
        if not screen.full_screen:
            self.size_px = (
                min(width, physical.width * self._px_per_point),
                min(height, physical.height * self._px_per_point),
            )
        self._margin = (width - screen.width_px) // 2, (height - screen.height_px) // 2
        self._origin_s = self._pace_s = self._flip_s = 0.0
        self._stims: dict[str, Any] = {}
        self._text = visual.TextStim(
            self.window, "", height=max(height // 36, 12), wrapWidth=0.7 * width, autoLog=False
        )
        self.closed = False
        self.frame_s = 1 / screen.refresh_hz
        self.window.winHandle.push_handlers(on_close=self._on_close)
        if sys.platform == "win32":
            handlers = self.window.winHandle._event_handlers
            for message in WINDOWS_KEY_MESSAGES:
                handlers[message] = with_num_lock(handlers[message])
        if sys.platform == "linux":  # pyglet has no event for a window that is destroyed.
            self.window.winHandle._event_handlers[X11_DESTROY_NOTIFY] = self._on_close

    def _on_close(self, *_: object) -> bool:
        self.closed = True
        return True

    def close(self) -> None:
        """Close the window."""
        self._stims.clear()
        with self._drawing():
            self.window.close()

    @contextmanager
    def _drawing(self) -> Iterator[None]:
        """OpenGL may fail on a destroyed window before the news of it has been read."""
        from pyglet.gl import GLException

        try:
            yield
        except GLException:
            if not self.closed:
                self.window.winHandle.dispatch_events()
            if not self.closed:
                raise

    def now_s(self) -> float:
        return float(self._clock()) - self._origin_s

    def set_clock(self, time_s: float) -> None:
        self._origin_s = self._clock() - time_s

    def wait(self, seconds: float) -> None:
        time.sleep(max(seconds, 0))

    def pace(self, rate_hz: float) -> None:
        self._pace_s = 1 / rate_hz

    @contextmanager
    def hurried(self) -> Iterator[bool]:
        allowed = bool(self._rush(True))
        try:
            yield allowed
        finally:
            if allowed:
                self._rush(False)

    def gamma_ramp(self) -> NDArray[np.float64] | None:
        return gamma_ramp(self.window)

    def set_background(self, rgb: Levels) -> None:
        with self._drawing():
            self.window.color = (rgb / 127.5 - 1).tolist()
            self._text.color = "black" if rgb[1] > 110 else "white"
            self.window.clearBuffer()  # Or the old color would show for one more flip.

    def load(self, name: str, sprite: Callable[[], Sprite]) -> None:
        levels, left, top = sprite()
        height, width = levels.shape[:2]
        # Only 8-bit RGB(A) PIL images pass through PsychoPy unchanged.
        picture = Image.fromarray(levels)
        picture = picture.convert("RGB") if levels.ndim == 2 else picture
        with self._drawing():
            if name not in self._stims:  # A discarded one would hold its texture until collected.
                self._stims[name] = self._visual.ImageStim(
                    self.window, units="pix", interpolate=False, autoLog=False
                )
            stim = self._stims[name]
            stim.image, stim.size = picture, (width, height)
            x, y = left + self._margin[0] + width / 2, top + self._margin[1] + height / 2
            stim.pos = x - self.window.size[0] / 2, self.window.size[1] / 2 - y
            stim.draw()  # Drivers put off the upload until the first draw.
            self.window.clearBuffer()

    def show(self, scene: Scene) -> float:
        if self.closed:
            self.wait(self.frame_s)
            return self.now_s()
        with self._drawing():
            self._draw(scene)
            if self._pace_s:
                self.wait(self._flip_s + self._pace_s - self._clock())
                self._flip_s = self._clock()
            self.window.flip()
        return self.now_s()

    def capture(self, scene: Scene, box: tuple[slice, slice]) -> Levels:
        frame = np.zeros((*self.window.size[::-1], 3), np.uint8)  # All that a closed one shows.
        with self._drawing():
            self._draw(scene)
            frame = np.asarray(self.window.getMovieFrame(buffer="back"))
            self.window.movieFrames.clear()
            self.window.clearBuffer()
        return np.roll(frame, [-margin for margin in self._margin], axis=(1, 0))[box]

    def describe(self) -> dict[str, object]:
        """The graphics driver and the screens, for a bug report."""
        from pyglet.gl import gl_info

        screens = self.window.winHandle.display.get_screens()
        ramp = self.gamma_ramp()
        return {
            "opengl": [gl_info.get_vendor(), gl_info.get_renderer(), gl_info.get_version()],
            "screens_px": [[screen.width, screen.height] for screen in screens],
            "window_px": self.size_px,
            "pixels_per_point": self._px_per_point,
            "gamma_ramp_entries": None if ramp is None else ramp.shape[-1],
        }

    def pointer_px(self) -> tuple[float, float]:
        """Where the mouse is."""
        handle = self.window.winHandle
        x = handle._mouse_x * self._px_per_point
        y = int(self.window.size[1]) - 1 - handle._mouse_y * self._px_per_point
        return x - self._margin[0], y - self._margin[1]

    def _draw(self, scene: Scene) -> None:
        if self.closed:
            return
        for name in scene.sprites:
            self._stims[name].draw()
        if scene.text and "words" not in scene.sprites:
            if self._text.text != scene.text:
                self._text.text = scene.text
            self._text.draw()
