"""What the EyeLink shows on our screen during set-up: targets, the camera image and alerts."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pylink
from PIL import Image, ImageDraw

from metamerlab.experiment.layout import Layout
from metamerlab.geometry import extent_px
from metamerlab.rig.devices import Display, Responder, Scene, Sprite
from metamerlab.rig.trial.painter import MARKS, bullseye

TARGET_DEG = 0.6
MENU = "Tracker set-up\n\nENTER shows the camera.   C calibrates.   V validates.   O goes on."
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
        self, layout: Layout, display: Display, responder: Responder, leave: Callable[[], None]
    ) -> None:
        """`leave` ends a set-up or drift check at once, whatever the host is doing."""
        super().__init__()
        self._leave = leave
        self._screen, self._display, self._responder = layout.screen, display, responder
        self._palette = np.zeros((1, 3), np.uint8)
        self._lines: list[Sequence[int]] = []
        self._picture = Image.new("RGB", (1, 1))
        self._scale = 1.0
        self._title = ""

    def _clear(self) -> None:
        self._display.show(Scene("setup"))

    exit_cal_display = clear_cal_display = erase_cal_target = record_abort_hide = _clear

    def setup_cal_display(self) -> None:
        self._display.show(Scene("setup", text=MENU))

    exit_image_display = setup_cal_display

    def alert_printf(self, msg: str) -> None:
        self._display.show(Scene("setup", text=msg))

    def draw_cal_target(self, x: float, y: float) -> None:
        size_px = extent_px(TARGET_DEG, self._screen.pixels_per_degree)
        self._display.load("target", partial(bullseye, (x, y), size_px, *MARKS["mark"]))
        self._display.show(Scene("setup", ("target",)))

    def play_beep(self, beepid: int) -> None:
        phase = np.linspace(0, 0.1, 4410) * 2 * np.pi * TONES_HZ.get(beepid, 1100)
        with suppress(Exception):  # A rig without sound must still calibrate.
            import sounddevice  # type: ignore[import-untyped,unused-ignore]

            sounddevice.play(0.3 * np.sin(phase) * np.hanning(len(phase)), 44100)

    def get_input_key(self) -> list[Any]:
        names = [key.name for key in self._responder.keys(Scene("setup"))]
        if self._display.closed:
            self._leave()
        codes = [ord(n) if len(n) == 1 else KEYS.get(n, pylink.JUNK_KEY) for n in names]
        return [pylink.KeyInput(code) for code in codes]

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
        self._display.show(Scene("setup", ("camera",)))

    def draw_line(self, x1: int, y1: int, x2: int, y2: int, colorindex: int) -> None:
        ends = [self._scale * value for value in (x1, y1, x2, y2)]
        ImageDraw.Draw(self._picture).line(ends, COLORS.get(colorindex, "white"))

    def draw_lozenge(self, x: int, y: int, width: int, height: int, colorindex: int) -> None:
        if min(width, height) > 0:
            box = [self._scale * value for value in (x, y, x + width, y + height)]
            radius = self._scale * min(width, height) / 2
            color = COLORS.get(colorindex, "white")
            ImageDraw.Draw(self._picture).rounded_rectangle(box, radius, outline=color)
