"""The tracker and triggers that a rig profile names."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from metamerlab.experiment.layout import Layout
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol.triggers import TriggerCodes
from metamerlab.rig.backends.mouse import MouseTracker
from metamerlab.rig.backends.own import OwnTracker, Rig, load
from metamerlab.rig.backends.ports import open_port
from metamerlab.rig.backends.simulated_eye import SimulatedTracker
from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.devices import Responder, Tracker
from metamerlab.rig.devices.triggers import Triggers


class Hardware:
    """Make this before the window opens: it loads the lab's own code, or refuses to."""

    def __init__(self, profile: RigProfile, *, tracked: bool, allow_code: bool) -> None:
        self._profile = profile
        self._kind = profile.tracker.kind if tracked else "none"
        self._make_tracker = self._hook = None
        if self._kind == "own" and profile.tracker.source:
            self._make_tracker = load(profile, "tracker.source", profile.tracker.source, allow_code)
        if profile.triggers.hook:
            self._hook = load(profile, "triggers.hook", profile.triggers.hook, allow_code)

    def open_tracker(
        self,
        layout: Layout,
        display: WindowDisplay,
        keyboard: Responder,
        rng: np.random.Generator,
        watch: Callable[[Any], Any] = lambda link: link,
    ) -> Tracker:
        """Connect. `watch` is put around an EyeLink's connection."""
        profile = self._profile
        if self._make_tracker:
            return OwnTracker(self._make_tracker, Rig(profile, layout, display, keyboard))
        if self._kind == "eyelink":
            from metamerlab.rig.backends.eyelink import EyeLinkTracker

            return EyeLinkTracker(profile.tracker, layout, display, keyboard, profile.keys, watch)
        if self._kind == "simulated":
            return SimulatedTracker(layout, display.now_s, rng, profile.tracker.rate_hz)
        return MouseTracker(display) if self._kind == "mouse" else Tracker()

    @contextmanager
    def open_triggers(self, codes: TriggerCodes, clock: Callable[[], float]) -> Iterator[Triggers]:
        """The port is left alone unless there are codes to send."""
        settings = self._profile.triggers
        with ExitStack() as stack:
            write = None
            if codes.phases and settings.kind != "none":
                write = stack.enter_context(open_port(settings))
            triggers = Triggers(codes, clock, write, self._hook, settings.pulse_ms / 1000)
            stack.callback(triggers.end)
            yield triggers
