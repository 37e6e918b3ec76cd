"""What the display shows during calibration, and the little that it must be able to do."""

import math
import time
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from metamerlab.errors import InputError
from metamerlab.formats.profile import ScreenSettings
from metamerlab.geometry import extent_deg, offset_px

Frame = NDArray[np.uint8]
"""Drive levels for the whole screen, as (height, width, 3)."""
RgbLevels = tuple[int, int, int]

# About half of white on most displays. A surround like the experiment's keeps the load on the
# display the same, which matters on CRTs and OLEDs.
SURROUND = 186
PATCH_SHARE = 0.4
"""The patch's side, as a share of the screen's shorter one."""


class PatchDisplay(Protocol):
    """A screen that shows drive levels untouched, and its keyboard."""

    def show(self, frame: Frame) -> None:
        """Put this on the screen, pixel for pixel."""

    def shown(self) -> Frame:
        """What the last `show` drew, read back."""

    def pressed(self) -> list[str]:
        """PsychoPy's names of the keys pressed since the last call."""


class SimulatedDisplay:
    """A display with no window."""

    def __init__(self) -> None:
        self._frame: Frame = np.zeros((1, 1, 3), np.uint8)

    def show(self, frame: Frame) -> None:
        """Keep the frame."""
        self._frame = frame

    def shown(self) -> Frame:
        """The last frame."""
        return self._frame

    def pressed(self) -> list[str]:
        """Nobody is there."""
        return []


class Patches:
    """Shows a square patch at the screen's center, with a caption far from it."""

    def __init__(self, display: PatchDisplay, screen: ScreenSettings) -> None:
        self.display = display
        self._size = (screen.width_px, screen.height_px)
        self._levels: RgbLevels = (255, 255, 255)
        self.caption = ""
        self._font = ImageFont.load_default(max(10, min(self._size) // 45))

    def show(self, caption: str, levels: RgbLevels | None = None) -> None:
        """Change the caption, and the patch too if `levels` are given."""
        self.caption, self._levels = caption, levels or self._levels
        picture = Image.new("RGB", self._size, (SURROUND,) * 3)
        x, y = self._size[0] // 2, self._size[1] // 2
        half = int(min(self._size) * PATCH_SHARE / 2)
        draw = ImageDraw.Draw(picture)
        draw.rectangle((x - half, y - half, x + half, y + half), self._levels)
        draw.text((10, self._size[1] - 10), caption, "black", self._font, anchor="ld")
        self.display.show(np.asarray(picture))

    def pressed(self) -> list[str]:
        """Keys pressed since the last call. Escape ends the run."""
        keys = self.display.pressed()
        if "escape" in keys:
            raise InputError("Stopped with Escape.")
        return keys

    def ask(self, request: str) -> None:
        """Wait until the operator has done something and pressed Space."""
        self.show(f"{request}, then press Space.")
        while "space" not in self.pressed():
            time.sleep(0.02)

    def warm_up(self, minutes: float) -> None:
        """Show white, to aim the photometer at, until the time is up or Space is pressed."""
        end = time.monotonic() + 60 * minutes
        while (left := end - time.monotonic()) > 0 and "space" not in self.pressed():
            clock = "{}:{:02}".format(*divmod(math.ceil(left), 60))
            caption = f"Aim the photometer at the patch. Warming up for {clock}. Space skips this."
            self.show(caption, (255, 255, 255))
            time.sleep(min(left, 0.25))


def ruler(screen: ScreenSettings) -> Frame:
    """Centimeter scales along both axes, and rings at whole degrees from the center."""
    width, height = screen.width_px, screen.height_px
    picture = Image.new("RGB", (width, height), (SURROUND,) * 3)
    draw = ImageDraw.Draw(picture)
    unit = max(10, min(width, height) // 60)
    font = ImageFont.load_default(unit)
    ppd = screen.pixels_per_degree
    x0, y0 = width // 2, height // 2
    reach_deg = extent_deg(width, ppd) / 2
    step = 1 if reach_deg < 8 else 5
    for degrees in range(step, int(reach_deg) + 1, step):
        r = offset_px(degrees, ppd)
        draw.ellipse((x0 - r, y0 - r, x0 + r, y0 + r), outline=(120,) * 3)
        draw.text((x0 + 0.92 * r, y0 - 0.39 * r), f" {degrees}°", (70,) * 3, font, anchor="ld")
    # Both scales use the horizontal pitch, as stimuli do, so a stretched picture shows up.
    px_per_cm = width / screen.width_cm
    label_every = next(n for n in (1, 5, 10, 50, math.inf) if n * px_per_cm > 2.2 * unit)
    draw.line((0, y0, width, y0), "black")
    draw.line((x0, 0, x0, height), "black")
    reach_cm = min(int(max(width, height) / px_per_cm / 2), 2000)
    for cm in range(-reach_cm, reach_cm + 1):
        x, y = x0 + round(cm * px_per_cm), y0 + round(cm * px_per_cm)
        tick = unit if cm % 5 == 0 else unit // 2
        draw.line((x, y0, x, y0 + tick), "black")
        draw.line((x0 - tick, y, x0, y), "black")
        if cm and cm % label_every == 0:
            draw.text((x, y0 + unit), str(abs(cm)), "black", font, anchor="ma")
            draw.text((x0 + unit // 2, y), str(abs(cm)), "black", font, anchor="lm")
    caption = (
        "Both scales should match a ruler in cm.\nIf not, correct [screen] in the profile.\n"
        f"The rings are true from {screen.distance_cm:g} cm.\nSpace or Escape closes this."
    )
    draw.text((10, 10), caption, "black", font)
    return np.asarray(picture)


def show_ruler(display: PatchDisplay, screen: ScreenSettings) -> None:
    """Show `ruler` until Space or Escape is pressed."""
    display.show(ruler(screen))
    while not {"space", "escape"}.intersection(display.pressed()):
        time.sleep(0.05)
