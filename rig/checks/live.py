"""The checks of an acceptance run, which need the real devices and someone in the chair."""

import uuid
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.experiment.description import pose
from metamerlab.experiment.layout import Layout
from metamerlab.formats.files import staging
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.profile.devices import KeySettings
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.triggers import TriggerCodes
from metamerlab.geometry import extent_px
from metamerlab.rig.checks import preflight
from metamerlab.rig.devices import Devices, Scene
from metamerlab.rig.devices.fixation import FixationWindow, as_array
from metamerlab.rig.devices.triggers import Triggers
from metamerlab.rig.trial import Phase, TrialPlan
from metamerlab.rig.trial.attempt import Trace, measure, show_attempt
from metamerlab.rig.trial.marks import MARKS, bullseye
from metamerlab.rig.trial.phases import ABORTED_MS, commands, frames
from metamerlab.rig.trial.waits import Quit, Waits

PATIENCE_S = 30
MAX_TRIGGER_MS = 2
"""From a flip until the port has the code and the hook has returned."""
ONE_LINE_EACH = TriggerCodes(phases={f"test_{line + 1}": 2**line for line in range(8)})
TARGETS = {
    "center": (0, 0),
    "top left": (-1, -1),
    "top right": (1, -1),
    "bottom right": (1, 1),
    "bottom left": (-1, 1),
}


class Finding(NamedTuple):
    """The result of one check."""

    name: str
    passed: bool
    detail: str


def _answer_keys(protocol: Protocol, keys: KeySettings) -> list[str]:
    """Each key once. Those that only the stimulus set's names would give are left out."""
    found: list[str] = []
    for question in protocol.task.questions:
        about = protocol.task.form.about if question.asks == "task" else question.asks
        if about == "image":
            found += question.keys or ()
        else:
            alone = protocol.task.model_copy(update={"questions": (question,)})
            found += pose(protocol.model_copy(update={"task": alone}), (), keys)[0].keys
    return list(dict.fromkeys(found)) or [keys.proceed]


def _finding(name: str, faults: list[str], otherwise: str) -> Finding:
    return Finding(name, not faults, " ".join(faults) or otherwise)


class AcceptanceChecks:
    """The checks themselves, on any devices."""

    def __init__(
        self, protocol: Protocol, profile: RigProfile, layout: Layout, devices: Devices
    ) -> None:
        self._protocol, self._profile, self._layout = protocol, profile, layout
        self._devices = devices
        self._attempts = 0
        self.timing: dict[str, object] = {}
        """Figures for the bug report."""
        self._waits = Waits(
            devices,
            profile.keys,
            lambda text: Scene("prompt", text=f"{text}\n\nPress {profile.keys.proceed.upper()}."),
            lambda reason: f"Paused. {reason}",
            lambda kind, data: None,
        )
        self._window = FixationWindow.on(layout, protocol.fixation.window_deg)
        devices.display.set_background(np.resize(DisplayTable.from_profile(profile).encode(0.3), 3))

    def display_and_keys(self) -> Iterator[Finding]:
        """The preflight, and each answer key."""
        display, screen = self._devices.display, self._profile.screen
        faults = preflight.profile_faults(self._protocol, self._profile, self._layout)
        yield _finding("profile", faults, "calibrated, and fit for this protocol")
        with display.hurried() as allowed:
            refresh = preflight.measure_refresh(display, flips=600)
        self.timing |= asdict(refresh) | {"priority_raised": allowed}
        if not refresh.synchronized:
            display.pace(screen.refresh_hz)
        detail = f"{refresh.rate_hz:.2f} Hz, {refresh.late_share:.1%} late, exact pixels and ramp"
        yield _finding("display", preflight.display_faults(display, refresh, self._layout), detail)

        wanted = _answer_keys(self._protocol, self._profile.keys)
        missed = [key for key in wanted if not self._ask("Keyboard check.", key)]
        faults = [f"Nothing came from {key}. Check [keys] in the rig profile." for key in missed]
        yield _finding("keys", faults, f"{', '.join(wanted)} arrived")

    def triggers(self, triggers: Triggers) -> Finding:
        """Send a code on each of the port's eight lines, a quarter of a second apart."""
        display = self._devices.display
        self._ask("Triggers 1, 2, 4 and so on to 128 will be sent. Watch for them in the recorder.")
        delays_s = []
        with display.hurried():
            for _ in ONE_LINE_EACH.phases:
                for frame in range(frames(250, self._profile.screen.refresh_hz)):
                    flip_s = display.show(Scene("rest"))
                    triggers.flipped(None if frame else "test", flip_s)
                    delays_s.append(display.now_s() - flip_s)
        delay_ms = 1000 * max(delays_s)
        faults = [str(triggers.fault)] if triggers.fault else []
        if delay_ms > MAX_TRIGGER_MS:
            faults.append(f"One took {delay_ms:.1f} ms. Close other programs, or shorten the hook.")
        return _finding("triggers", faults, f"eight went out within {delay_ms:.2f} ms of a flip")

    def scanner(self) -> Finding:
        """Whether the scanner's key arrives."""
        key = self._profile.triggers.scanner_key
        if self._ask("Start the scanner, or stand in for it.", key):
            return Finding("scanner", True, f"{key} arrived")
        return Finding("scanner", False, f"Nothing came from {key}. Check triggers.scanner_key.")

    def tracker(self, folder: Path) -> Iterator[Finding]:
        """Gaze at five points, a glance away, a blink, and the transfer of the recording."""
        tracker = self._devices.tracker
        session_id = uuid.uuid4().hex
        if name := tracker.new_recording():
            refused = (tracker.open_recording(name, session_id) or {}).get("refused")
            yield _finding("settings", [f"It refused {refused}."] if refused else [], "accepted")
        self._waits.calibrate()
        self._waits.check_drift()
        yield from self._accuracy()

        x, y = self._window.fixation_px
        away_px = extent_px(3 * self._window.radius_deg, self._window.pixels_per_degree)
        self._ask("Look at the mark, and follow it when it jumps.")
        self._target("away", (x + away_px, y))
        yield self._abort("glance", Scene("gap", ("away",)), "fixation_break")
        self._ask("Look at the mark, and blink once when it turns green.")
        self._target("green", (x, y), "right")
        yield self._abort("blink", Scene("gap", ("green",)), "blink")
        if name:
            with staging(folder) as staged:  # It is somebody's gaze, so it is not kept.
                report = tracker.fetch_recording(name, staged / name, session_id, self._attempts)
            problem = report["problem"]
            yield Finding("recording", not problem, str(problem or "fetched and verified"))

    def _accuracy(self) -> Iterator[Finding]:
        (x, y), area = self._window.screen_center_px, self._profile.tracker.calibration_area
        self._ask("Look steadily at each of five marks, without blinking.")
        traces = []
        for name, (right, down) in TARGETS.items():
            point = x * (1 + 0.8 * area * right), y * (1 + 0.8 * area * down)
            self._target("mark", point)
            traces.append(trace := self._show(Scene("stimulus", ("mark",)), None)[1])
            settled = as_array(trace.samples[len(trace.samples) // 3 :])
            error_deg = replace(self._window, fixation_px=point).deviation_deg(settled)
            seen = error_deg[~np.isnan(error_deg)]
            median_deg, lost = np.median(seen) if len(seen) else np.inf, len(error_deg) - len(seen)
            passed = median_deg <= 2 / 3 * self._window.radius_deg and lost <= 0.2 * len(error_deg)
            yield Finding(
                f"gaze {name}", bool(passed), f"{median_deg:.2f}° off, {lost} samples lost"
            )

        ages_s = [
            flip_s - trace.samples[count - 1][0] if count else np.inf
            for trace in traces
            for flip_s, count in zip(trace.flips_s[1:], trace.drained[1:], strict=True)
        ]
        age_ms = 1000 * max(0, *ages_s)
        seconds = sum(t.samples[-1][0] - t.samples[0][0] for t in traces if t.samples)
        rate_hz = sum(len(t.samples) for t in traces) / max(seconds, 1)
        expected_hz = self._profile.tracker.rate_hz or rate_hz
        passed = age_ms <= self._protocol.fixation.stale_ms and abs(rate_hz - expected_hz) <= 20
        detail = f"{rate_hz:.0f} samples a second; the newest was at most {age_ms:.1f} ms old"
        gaps_ms = 1000 * np.concatenate([np.diff(trace.flips_s) for trace in traces])
        self.timing |= {
            "frames": len(gaps_ms),
            "median_frame_ms": round(float(np.median(gaps_ms)), 3),
            "longest_frames_ms": np.sort(gaps_ms)[-10:].round(3).tolist(),
        }
        yield Finding("link", bool(passed), detail)

    def _abort(self, name: str, scene: Scene, expected: str) -> Finding:
        self._target("mark", self._window.fixation_px)
        outcome = measure(*self._show(scene, self._window))[0]["outcome"]
        detail = "it did not abort the trial" if outcome == "timeout" else f"logged as {outcome}"
        return Finding(name, outcome == expected, detail)

    def _show(self, scene: Scene, window: FixationWindow | None) -> tuple[TrialPlan, Trace]:
        """A second on the mark and two of `scene`, through the real trial machine."""
        refresh_hz, tracker = self._profile.screen.refresh_hz, self._devices.tracker
        second, ending = frames(1000, refresh_hz), frames(ABORTED_MS, refresh_hz)
        phases = (
            Phase(Scene("fixation", ("mark",)), second),
            Phase(scene, 2 * second, enforced=True),
            Phase(Scene("response", ("mark",)), 1),
            *[Phase(Scene("aborted", ("mark",)), ending)] * 3,
        )
        stale_s = self._protocol.fixation.stale_ms / 1000
        jobs = commands(self._profile.keys)
        plan = TrialPlan(phases, (), 0, jobs, window, 10 * second, stale_s, 1 / refresh_hz, False)
        while True:
            self._attempts += 1
            tracker.begin_trial(f"{self._attempts}.1", "Acceptance run")
            with self._devices.display.hurried():
                trace = show_attempt(plan, self._devices)
            if trace.fault:
                raise trace.fault
            tracker.end_trial({})
            if not trace.result.command:
                return plan, trace
            self._waits.obey(trace.result.command)

    def _target(self, name: str, point: tuple[float, float], mark: str = "mark") -> None:
        size_px = extent_px(self._protocol.fixation.mark_deg, self._window.pixels_per_degree)
        self._devices.display.load(name, partial(bullseye, point, size_px, *MARKS[mark]))

    def _ask(self, text: str, key: str | None = None) -> bool:
        key = key or self._profile.keys.proceed
        display = self._devices.display
        scene = Scene("prompt", text=f"{text}\n\nPress {key.upper()}.")
        until_s = display.now_s() + PATIENCE_S
        while display.show(scene) < until_s:
            pressed = [press.name for press in self._devices.responder.keys(scene)]
            if self._profile.keys.quit in pressed or display.closed:
                raise Quit
            if key in pressed:
                return True
            for command in map(commands(self._profile.keys).get, pressed):
                self._waits.obey(command)
                until_s = display.now_s() + PATIENCE_S
        return False
