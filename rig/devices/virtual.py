"""A display with no screen, on a clock that moves only when it flips or waits."""

from collections.abc import Callable, Container
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from numpy.typing import NDArray

from metamerlab.formats.profile import ScreenSettings
from metamerlab.rig.devices import Levels, Scene, Sprite


class VirtualDisplay:
    """Flips on a perfect beat, but for those whose numbers, from 1, are in `late`."""

    def __init__(self, screen: ScreenSettings, late: Container[int] = ()) -> None:
        self.size_px = screen.width_px, screen.height_px
        self.flips = 0
        self.closed = False
        self._frame_s = 1 / screen.refresh_hz
        self._late = late
        self._now_s = self._flip_s = 0.0
        self._background: Levels = np.zeros(3, np.uint8)
        self._sprites: dict[str, Sprite | Callable[[], Sprite]] = {}

    def now_s(self) -> float:
        return self._now_s

    def set_clock(self, time_s: float) -> None:
        self._now_s = self._flip_s = time_s

    def wait(self, seconds: float) -> None:
        self._now_s += max(seconds, 0)

    def pace(self, rate_hz: float) -> None:
        self._frame_s = 1 / rate_hz

    def hurried(self) -> AbstractContextManager[bool]:
        return nullcontext(True)

    def gamma_ramp(self) -> NDArray[np.float64] | None:
        return np.tile(np.linspace(0, 1, 256), (3, 1))

    def set_background(self, rgb: Levels) -> None:
        self._background = rgb

    def load(self, name: str, sprite: Callable[[], Sprite]) -> None:
        self._sprites[name] = sprite

    def sprite(self, name: str) -> Sprite:
        """A loaded sprite, computed when it is first looked at."""
        loaded = self._sprites[name]
        sprite = self._sprites[name] = loaded() if callable(loaded) else loaded
        return sprite

    def show(self, scene: Scene) -> float:
        self.flips += 1
        beats = (self._now_s - self._flip_s) // self._frame_s + 1 + (self.flips in self._late)
        self._now_s = self._flip_s = self._flip_s + beats * self._frame_s
        return self._now_s

    def capture(self, scene: Scene, box: tuple[slice, slice]) -> Levels:
        (top, bottom), (left, right) = ((span.start, span.stop) for span in box)
        frame = np.tile(self._background, (bottom - top, right - left, 1))
        for name in scene.sprites:
            levels, x, y = self.sprite(name)
            levels = np.atleast_3d(levels)[max(top - y, 0) :, max(left - x, 0) :]
            under = frame[max(y - top, 0) :, max(x - left, 0) :]
            height, width = np.minimum(levels.shape[:2], under.shape[:2])
            levels = levels[:height, :width]
            opaque = levels[..., 3:] > 0 if levels.shape[2] == 4 else True
            np.copyto(under[:height, :width], levels[..., :3], where=opaque)
        return frame
