"""The window that calibration draws in: the same one that shows the stimuli."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from metamerlab.errors import InputError
from metamerlab.formats.profile import ScreenSettings
from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.checks.preflight import gamma_faults, resolution_faults
from metamerlab.rig.devices import Levels, Scene, Sprite

_SCENE = Scene("calibration", ("frame",))


class FrameWindow:
    """A `metamerlab.calibration.screens.PatchDisplay` on the real screen."""

    def __init__(self, display: WindowDisplay) -> None:
        self._display = display

    def show(self, frame: Levels) -> None:
        self._display.load("frame", lambda: Sprite(frame, 0, 0))
        self._display.show(_SCENE)
        self._refuse_if_closed()

    def shown(self) -> Levels:
        return self._display.capture(_SCENE, (slice(None), slice(None)))

    def pressed(self) -> list[str]:
        from psychopy import event

        keys = list(event.getKeys())
        self._refuse_if_closed()
        return keys

    def _refuse_if_closed(self) -> None:
        """A photometer would otherwise go on to measure the desktop."""
        if self._display.closed:
            raise InputError("The window was closed. Run the same command again.")


@contextmanager
def open_frame_window(screen: ScreenSettings) -> Iterator[FrameWindow]:
    """Open the window, unless what is measured in it would not hold during a session."""
    with closing(WindowDisplay(screen)) as display:
        faults = resolution_faults(display.size_px, screen)
        if (ramp := display.gamma_ramp()) is not None:
            faults += gamma_faults(ramp)
        if faults:
            raise InputError(" ".join(faults))
        yield FrameWindow(display)
