"""A five-minute run with someone in the chair, which shows whether a rig's hardware works."""

import datetime
import json
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.errors import InputError
from metamerlab.experiment.layout import Layout, lay_out
from metamerlab.formats.files import replacing
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import Protocol, profile_path, read_protocol
from metamerlab.geometry import extent_px
from metamerlab.rig.backends.keyboard import Keyboard
from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.checks import preflight
from metamerlab.rig.devices import Devices, Scene, Tracker, TrackerError
from metamerlab.rig.devices.fixation import FixationWindow, as_array
from metamerlab.rig.run import open_tracker
from metamerlab.rig.trial import Phase, TrialPlan
from metamerlab.rig.trial.attempt import Trace, measure, show_attempt
from metamerlab.rig.trial.painter import MARKS, bullseye
from metamerlab.rig.trial.phases import ABORTED_MS, answer_keys, frames

PATIENCE_S = 30
QUIT = "The acceptance run was quit. Start it again to get its findings."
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


def acceptance(
    protocol: Path | str, rig: Path | str | None = None, out: Path | str | None = None
) -> tuple[Finding, ...]:
    """Check the display, keys and tracker. It needs no stimulus set.

    The findings and the tracker's recording are also left in `out`, which is ``acceptance`` beside
    the protocol if None.
    """
    settings = read_protocol(protocol)
    profile = read_profile(profile_path(protocol, rig))
    layout = lay_out(settings.stimuli, profile.screen)
    folder = Path(out) if out else Path(protocol).with_name("acceptance")
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / f"{datetime.datetime.now():%Y-%m-%d-%H%M%S}.json"
    findings: list[Finding] = []
    with ExitStack() as stack:
        display = stack.enter_context(closing(WindowDisplay(profile.screen)))
        devices = Devices(display, Tracker(), Keyboard(display, profile.keys))
        findings += AcceptanceChecks(settings, profile, layout, devices).display_and_keys()
        try:
            if profile.tracker.kind != "none":
                tracker = open_tracker(
                    profile, layout, display, devices.responder, np.random.default_rng(0)
                )
                devices = replace(devices, tracker=stack.enter_context(closing(tracker)))
                for finding in AcceptanceChecks(settings, profile, layout, devices).tracker(record):
                    findings.append(finding)  # One by one, to keep those before a failure.
        except TrackerError as error:
            findings.append(Finding("tracker", False, str(error)))
    with replacing(record) as temporary:
        stored = {"format": "metamerlab-acceptance", "version": 1, "rig": profile.name}
        temporary.write_text(json.dumps(stored | {"findings": [f._asdict() for f in findings]}))
    return tuple(findings)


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
        self._window = FixationWindow.on(layout, protocol.fixation.window_deg)
        devices.display.set_background(np.resize(DisplayTable.from_profile(profile).encode(0.3), 3))

    def display_and_keys(self) -> Iterator[Finding]:
        """The preflight, and each answer key."""
        display, screen = self._devices.display, self._profile.screen
        faults = preflight.profile_faults(self._protocol, self._profile, self._layout)
        yield _finding("profile", faults, "calibrated, and fit for this protocol")
        refresh = preflight.measure_refresh(display, flips=600)
        if not refresh.synchronized:
            display.pace(screen.refresh_hz)
        detail = f"{refresh.rate_hz:.2f} Hz, {refresh.late_share:.1%} late, exact pixels and ramp"
        yield _finding("display", preflight.display_faults(display, refresh, self._layout), detail)

        wanted = answer_keys(self._protocol, self._profile.keys)
        missed = [key for key in wanted if not self._ask("Keyboard check.", key)]
        faults = [f"Nothing came from {key}. Check [keys] in the rig profile." for key in missed]
        yield _finding("keys", faults, f"{', '.join(wanted)} arrived")

    def tracker(self, record: Path) -> Iterator[Finding]:
        """Gaze at five points, a glance away, a blink, and the transfer of the recording."""
        tracker = self._devices.tracker
        session_id = uuid.uuid4().hex
        if name := tracker.new_recording():
            tracker.open_recording(name, session_id)
        tracker.calibrate()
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
            to = record.with_suffix(".edf")
            report = tracker.fetch_recording(name, to, session_id, self._attempts)
            yield Finding("recording", not report["problem"], str(report["problem"] or to))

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
        age_ms = 1000 * max(ages_s)
        seconds = sum(t.samples[-1][0] - t.samples[0][0] for t in traces if t.samples)
        rate_hz = sum(len(t.samples) for t in traces) / max(seconds, 1)
        expected_hz = self._profile.tracker.rate_hz or rate_hz
        passed = age_ms <= self._protocol.fixation.stale_ms and abs(rate_hz - expected_hz) <= 20
        detail = f"{rate_hz:.0f} samples a second; the newest was at most {age_ms:.1f} ms old"
        yield Finding("link", passed, detail)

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
        plan = TrialPlan(phases, (), 0, {}, window, 10 * second, stale_s, 1 / refresh_hz, False)
        self._attempts += 1
        tracker.begin_trial(f"{self._attempts}.1", "Acceptance run")
        if self._attempts == 1:
            tracker.check_drift()
        trace = show_attempt(plan, self._devices)
        if self._devices.display.closed:
            raise InputError(QUIT)
        if trace.fault:
            raise trace.fault
        tracker.end_trial({})
        return plan, trace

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
                raise InputError(QUIT)
            if key in pressed:
                return True
        return False
