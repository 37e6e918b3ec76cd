"""The screens that wait for somebody. From each, the operator can pause, recalibrate and quit."""

from collections.abc import Callable

from metamerlab.formats.profile.devices import KeySettings
from metamerlab.rig.devices import Devices, Interrupted, KeyPress, LogFacts, Scene
from metamerlab.rig.trial.phases import commands


class Quit(Exception):
    """The operator asked to stop, or the window was closed."""


class Waits:
    """Prompts, the tracker's set-up and drift check, and the wait for a scanner.

    Parameters
    ----------
    prompt_scene
        Makes the scene that shows a text, and says which key goes on.
    pause_text
        Is called at each pause, with its reason if nobody asked for it.
    event
        Logs one.
    """

    def __init__(
        self,
        devices: Devices,
        keys: KeySettings,
        prompt_scene: Callable[[str], Scene],
        pause_text: Callable[[str], str],
        event: Callable[[str, LogFacts], None],
    ) -> None:
        self._devices = devices
        self._proceed = keys.proceed
        self._commands = commands(keys)
        self._prompt_scene = prompt_scene
        self._pause_text = pause_text
        self._event = event

    def prompt(self, text: str) -> None:
        """Show `text` until the key that goes on."""
        while self._wants_setup(text):
            self.calibrate()

    def obey(self, command: str | None, reason: str = "") -> None:
        """Do what the operator asked, if anything."""
        if command and self._wants_setup_after(command, reason):
            self.calibrate()

    def obey_keys(self, scene: Scene) -> None:
        """Do what the operator has asked since the keys were last read."""
        self.obey(self._read(scene)[0])

    def calibrate(self) -> None:
        """The tracker's set-up. After a pause, it opens again."""
        while True:
            try:
                if report := self._devices.tracker.calibrate():
                    self._event("calibration", report)
                return
            except Interrupted as stop:
                self._wants_setup_after(stop.command, stop.reason)

    def check_drift(self) -> None:
        """Repeat the drift check until one is accepted."""
        while True:
            try:
                for kind, report in self._devices.tracker.check_drift():
                    self._event(kind, report)
                return
            except Interrupted as stop:
                self.obey(stop.command, stop.reason)

    def for_key(self, name: str, scene: Scene) -> float:
        """Wait for a key that is pressed from now on, and return its time."""
        while True:
            self._devices.display.show(scene)
            command = self._read(scene)[0]  # Whatever else this holds came too soon.
            while not command:
                self._devices.display.show(scene)
                command, presses = self._read(scene)
                if not command and (found := [key for key in presses if key.name == name]):
                    return found[0].time_s
            self.obey(command)

    def _wants_setup_after(self, command: str, reason: str) -> bool:
        if command == "quit" or self._devices.display.closed:
            raise Quit
        if command == "recalibrate":
            return True
        if reason:
            self._event("tracker_fault", {"reason": reason})
        self._event("pause", {})
        return self._wants_setup(self._pause_text(reason))

    def _wants_setup(self, text: str) -> bool:
        """Wait at a prompt. False if it was left with the key that goes on."""
        scene = self._prompt_scene(text)
        while True:
            self._devices.display.show(scene)
            command, presses = self._read(scene)
            if command == "recalibrate":
                return True
            if any(key.name == self._proceed for key in presses):
                return False

    def _read(self, scene: Scene) -> tuple[str | None, list[KeyPress]]:
        """The operator's last command, and every press."""
        presses = list(self._devices.responder.keys(scene))
        asked = [self._commands[key.name] for key in presses if key.name in self._commands]
        if "quit" in asked or self._devices.display.closed:
            raise Quit
        return (asked[-1] if asked else None), presses
