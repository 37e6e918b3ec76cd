"""Marking each phase's first flip in another device's record, such as an EEG's."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from metamerlab.errors import InputError
from metamerlab.formats.protocol.triggers import TriggerCodes


class Trigger(NamedTuple):
    """The onset of a phase, as a hook gets it."""

    phase: str
    """Also "scanner", for the key that began a block."""
    code: int | None
    """None if the protocol gives the phase no code."""
    time_s: float
    """Of the flip, on the log's clock."""
    trial: Mapping[str, object]
    """What the log knows of the attempt beforehand, such as `trial`, `block` and `condition`."""


class Sent(NamedTuple):
    """A trigger, as the log has it."""

    phase: str
    code: int | None
    flip_s: float
    sent_s: float
    """When the port had taken it."""


Hook = Callable[[Trigger], object]


class Triggers:
    """Sends the codes, and keeps what it sent. With no port and no hook, it does nothing.

    Parameters
    ----------
    write
        Puts one byte on a port.
    pulse_s
        If given, the port goes back to 0 at the first flip that is this long after a code.
    """

    def __init__(
        self,
        codes: TriggerCodes | None = None,
        clock: Callable[[], float] = float,
        write: Callable[[int], object] | None = None,
        hook: Hook | None = None,
        pulse_s: float | None = None,
    ) -> None:
        self._codes = codes or TriggerCodes()
        self._clock = clock
        self._write = write
        self._hook = hook
        self._pulse_s = pulse_s
        self._raised_s: float | None = None
        self._trial: Mapping[str, object] = {}
        self._seen: Counter[str] = Counter()
        self.sent: list[Sent] = []
        """Since `begin`."""
        self.fault: InputError | None = None
        """The first failure. It is kept for after the attempt, which must be saved first."""

    def begin(self, trial: Mapping[str, object]) -> None:
        """Announce an attempt."""
        self._trial = trial
        self._seen.clear()
        self.sent = []

    def flipped(self, onset: str | None, flip_s: float) -> None:
        """Call this straight after each flip, with the name of any phase that began at it."""
        if self.fault or not (self._write or self._hook):
            return
        code = None
        if onset:
            self._seen[onset] += 1
            code = self._codes.code(onset, self._seen[onset], str(self._trial.get("condition")))
        if code:
            self._put(code)
        elif self._raised_s is not None and flip_s - self._raised_s >= (self._pulse_s or 0):
            self._put(0)
        if onset and (code or self._hook) and not self.fault:
            self.sent.append(Sent(onset, code, round(flip_s, 6), round(self._clock(), 6)))
            self._call(Trigger(onset, code, flip_s, self._trial))

    def end(self) -> None:
        """Leave the port at 0."""
        if self._raised_s is not None and not self.fault:
            self._put(0)

    def _put(self, code: int) -> None:
        if self._write is None:
            return
        try:
            self._write(code)
        except OSError as error:
            self.fault = InputError(f"The trigger port failed: {error}. Check its cable.")
        self._raised_s = self._clock() if code and self._pulse_s else None

    def _call(self, trigger: Trigger) -> None:
        if self._hook is None:
            return
        try:
            self._hook(trigger)
        except Exception as error:  # It is the lab's own code.
            self.fault = InputError(f"The hook failed at {trigger.phase}: {error!r}. Correct it.")
