"""What the EyeLink shows on our screen during set-up: targets, the camera image and alerts."""

import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import pylink
from PIL import Image, ImageDraw

from metamerlab.experiment.layout import Layout
from metamerlab.formats.profile.devices import KeySettings
from metamerlab.geometry import extent_px
from metamerlab.rig.devices import Display, Interrupted, Responder, Scene, Sprite
from metamerlab.rig.trial.marks import MARKS, bullseye
from metamerlab.rig.trial.phases import commands

TARGET_DEG = 0.6
MENU = (
    "Tracker set-up\n\nENTER shows the camera.   C calibrates.   V validates.   O goes on.\n\n"
    "{pause} pauses.   CTRL+C saves and quits."
)
DRIFT_KEYS = ("space", "return", "escape")
SETUP_KEYS = (*DRIFT_KEYS, "c", "v", "o")
"""These are the host's, whatever job the rig profile gives them elsewhere."""
BLANK = Scene("setup")
KEYS = {
    "return": pylink.ENTER_KEY,
    "escape": pylink.ESC_KEY,
    "up": pylink.CURS_UP,
    "down": pylink.CURS_DOWN,
    "left": pylink.CURS_LEFT,
    "right": pylink.CURS_RIGHT,
    "pageup": pylink.PAGE_UP,
    "pagedown": pylink.PAGE_DOWN,
    "space": ord(" "),
    "tab": ord("\t"),
    "minus": ord("-"),
    "subtract": ord("-"),
    "equal": ord("+"),
    "plus": ord("+"),
    "add": ord("+"),
} | {f"f{n}": getattr(pylink, f"F{n}_KEY") for n in range(1, 11)}
COLORS = {
    pylink.PUPIL_BOX_COLOR: "lime",
    pylink.SEARCH_LIMIT_BOX_COLOR: "red",
    pylink.MOUSE_CURSOR_COLOR: "red",
}
TONES_HZ = {
    pylink.CAL_ERR_BEEP: 250,
    pylink.DC_ERR_BEEP: 250,
    pylink.CAL_TARG_BEEP: 700,
    pylink.DC_TARG_BEEP: 700,
}
OVERLAY_WIDTH = 192
"""Cross hairs come on a grid this wide, even when the camera sends a wider image."""


class CalibrationGraphics(pylink.EyeLinkCustomDisplay):  # type: ignore[misc]
    """Draws on the session's own background, so that the pupil is as large as in the trials."""

    def __init__(
        self,
        layout: Layout,
        display: Display,
        responder: Responder,
        keys: KeySettings,
        link: Any,
    ) -> None:
        """`link` is pylink's connection."""
        super().__init__()
        self._link = link
        self._commands = commands(keys)
        self._menu = Scene("setup", text=MENU.format(pause=keys.pause.upper()))
        self._shown = BLANK
        self._listening: Mapping[str, str] | None = None
        self._stop: BaseException | None = None
        self._terminating = False
        self._screen, self._display, self._responder = layout.screen, display, responder
        self._palette = np.zeros((1, 3), np.uint8)
        self._lines: list[Sequence[int]] = []
        self._picture = Image.new("RGB", (1, 1))
        self._scale = 1.0
        self._title = ""

    @contextmanager
    def listening(self, host_keys: Sequence[str]) -> Iterator[None]:
        """Around a call of pylink's that waits for the operator. Raises whatever cut it short.

        An exception in `get_input_key` would crash pylink, so Ctrl+C in the terminal is held too.
        """
        self._stop = None
        self._listening = {key: job for key, job in self._commands.items() if key not in host_keys}
        gets_signals = threading.current_thread() is threading.main_thread()
        before = signal.signal(signal.SIGINT, self._on_interrupt) if gets_signals else None
        try:
            yield
        except RuntimeError:
            if self._stop is None:
                raise
        finally:
            self._listening = None
            if gets_signals:
                signal.signal(signal.SIGINT, before)
        if self._stop:
            raise self._stop

    def _on_interrupt(self, *_: object) -> None:
        self._stop = KeyboardInterrupt()

    def _show(self, scene: Scene) -> None:
        self._shown = scene
        self._display.show(scene)

    def _clear(self) -> None:
        self._show(BLANK)

    # pylink calls setup_cal_display before each run of targets too, so the menu is not drawn there.
    setup_cal_display = exit_cal_display = clear_cal_display = erase_cal_target = _clear
    exit_image_display = record_abort_hide = _clear

    def alert_printf(self, msg: str) -> None:
        self._show(Scene("setup", text=msg))

    def draw_cal_target(self, x: float, y: float) -> None:
        size_px = extent_px(TARGET_DEG, self._screen.pixels_per_degree)
        self._display.load("target", partial(bullseye, (x, y), size_px, *MARKS["mark"]))
        self._show(Scene("setup", ("target",)))

    def play_beep(self, beepid: int) -> None:
        phase = np.linspace(0, 0.1, 4410) * 2 * np.pi * TONES_HZ.get(beepid, 1100)
        with suppress(Exception):  # A rig without sound must still calibrate.
            import sounddevice  # type: ignore[import-untyped,unused-ignore]

            sounddevice.play(0.3 * np.sin(phase) * np.hanning(len(phase)), 44100)

    def get_input_key(self) -> list[Any]:
        if self._listening is None:  # The keys are the trial's.
            return []
        codes = []
        try:
            codes = self._poll(self._listening)
        except BaseException as error:
            self._stop = self._stop or error
        if self._stop:
            # pylink begins by throwing keys away until none comes, so one at every call would hang.
            self._terminating = not self._terminating
            codes = [pylink.TERMINATE_KEY] if self._terminating else []
        return [pylink.KeyInput(code) for code in codes]

    def _poll(self, jobs: Mapping[str, str]) -> list[int]:
        """The keys for the host. This also shows the menu while the host waits at its own."""
        names = [key.name for key in self._responder.keys(self._shown)]
        if self._display.closed:
            raise Interrupted("quit")
        if asked := [jobs[name] for name in names if name in jobs]:
            raise Interrupted("quit" if "quit" in asked else asked[-1])
        if self._shown == BLANK and self._at_menu():
            self._show(self._menu)
        return [ord(name) if len(name) == 1 else KEYS.get(name, pylink.JUNK_KEY) for name in names]

    def _at_menu(self) -> bool:
        busy = pylink.IN_TARGET_MODE | pylink.IN_DRIFTCORR_MODE | pylink.IN_IMAGE_MODE
        mode = self._link.getCurrentMode()
        return bool(mode & pylink.IN_SETUP_MODE and not mode & busy)

    def get_mouse_state(self) -> tuple[tuple[int, int], int]:
        return (0, 0), 0  # The pupil is selected with the host's own mouse.

    def setup_image_display(self, width: int, height: int) -> int:
        self._lines = []
        return 1

    def image_title(self, title: str) -> None:
        self._title = title

    def set_image_palette(
        self, red: Sequence[int], green: Sequence[int], blue: Sequence[int]
    ) -> None:
        self._palette = np.array([red, green, blue], np.uint8).T

    def draw_image_line(self, width: int, line: int, totlines: int, buff: Sequence[int]) -> None:
        self._lines[line - 1 :] = [list(buff[:width])]
        if line < totlines:
            return
        camera = Image.fromarray(self._palette.take(self._lines, axis=0, mode="clip"))
        zoom = max(1, self._screen.height_px // (2 * camera.height))
        self._picture = camera.resize((zoom * camera.width, zoom * camera.height))
        self._scale = zoom * max(1, width / OVERLAY_WIDTH)
        self.draw_cross_hair()  # It calls draw_line and draw_lozenge.
        ImageDraw.Draw(self._picture).text((4, 4), self._title, "yellow", font_size=8 + 4 * zoom)
        left = (self._screen.width_px - self._picture.width) // 2
        top = (self._screen.height_px - self._picture.height) // 2
        self._display.load("camera", partial(Sprite, np.asarray(self._picture), left, top))
        self._show(Scene("setup", ("camera",)))

    def draw_line(self, x1: int, y1: int, x2: int, y2: int, colorindex: int) -> None:
        ends = [self._scale * value for value in (x1, y1, x2, y2)]
        ImageDraw.Draw(self._picture).line(ends, COLORS.get(colorindex, "white"))

    def draw_lozenge(self, x: int, y: int, width: int, height: int, colorindex: int) -> None:
        if min(width, height) > 0:
            box = [self._scale * value for value in (x, y, x + width, y + height)]
            radius = self._scale * min(width, height) / 2
            color = COLORS.get(colorindex, "white")
            ImageDraw.Draw(self._picture).rounded_rectangle(box, radius, outline=color)
