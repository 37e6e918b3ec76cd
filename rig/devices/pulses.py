"""A scanner's pulses, which arrive as presses of one key."""

from collections.abc import Sequence

from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.devices import KeyPress, Responder, Scene


class Pulses:
    """A `Responder` that passes on all of another's keys, and notes the times of one of them."""

    def __init__(self, responder: Responder, key: str) -> None:
        self._responder = responder
        self._key = key
        self.times_s: list[float] = []

    def prepare(self, trial: Trial) -> None:
        self._responder.prepare(trial)

    def keys(self, scene: Scene) -> Sequence[KeyPress]:
        presses = self._responder.keys(scene)
        self.times_s += [round(press.time_s, 6) for press in presses if press.name == self._key]
        return presses
