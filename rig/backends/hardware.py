"""The lab's own code and the trigger port that a rig profile names."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol.triggers import TriggerCodes
from metamerlab.rig.backends.own import load
from metamerlab.rig.backends.ports import open_port
from metamerlab.rig.devices.triggers import Triggers


class Hardware:
    """Make this before the window opens: it loads the lab's own code, or refuses to."""

    def __init__(self, profile: RigProfile, *, tracked: bool, allow_code: bool) -> None:
        self._profile = profile
        self.own_tracker = self._hook = None
        if tracked and profile.tracker.kind == "own" and profile.tracker.source:
            self.own_tracker = load(profile, "tracker.source", profile.tracker.source, allow_code)
        if profile.triggers.hook:
            self._hook = load(profile, "triggers.hook", profile.triggers.hook, allow_code)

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
