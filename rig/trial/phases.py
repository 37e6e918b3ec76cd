"""From a protocol's milliseconds to a trial's phases, counted in frames."""

import math
from typing import NamedTuple

from metamerlab.formats.profile import RigProfile
from metamerlab.formats.profile.devices import KeySettings
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.session import gaps_ms
from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.devices import Scene
from metamerlab.rig.devices.fixation import FixationWindow
from metamerlab.rig.trial import Phase, TrialPlan

UNTIMED_LIMIT_MS = 120_000
"""An untimed answer is given up after this long, since the observer has probably left."""
ABORTED_MS = 400
"""Long enough to see a blink through to its end."""
TAIL_MS = 100
"""The least that is recorded after the answer, as SR Research advises."""


class ShownDuration(NamedTuple):
    """A duration that must be exact, and what the display makes of it."""

    name: str
    asked_ms: float
    frames: int
    shown_ms: float


def frames(duration_ms: float, refresh_hz: float) -> int:
    """The nearest whole number of frames, and at least one.

    >>> frames(200, 60), frames(200, 144)
    (12, 29)
    """
    return max(1, math.floor(duration_ms * refresh_hz / 1000 + 0.5))


def is_cued(protocol: Protocol) -> bool:
    """If any condition has a cue, every trial has its interval, so that all are timed alike."""
    return any(condition.cue != "uncued" for condition in protocol.conditions)


def durations(protocol: Protocol, refresh_hz: float) -> tuple[ShownDuration, ...]:
    """Every stimulus, gap and cue of the protocol."""
    asked = {f"stimulus ({c.name})": c.stimulus_ms for c in protocol.conditions}
    asked |= {f"gap {k}": ms for k, ms in enumerate(gaps_ms(protocol.task, protocol.timing), 1)}
    if is_cued(protocol):
        asked |= {"cue": protocol.cue.duration_ms, "gap after the cue": protocol.cue.gap_ms}
    counts = {name: frames(ms, refresh_hz) for name, ms in asked.items()}
    return tuple(ShownDuration(k, asked[k], n, 1000 * n / refresh_hz) for k, n in counts.items())


def scene(profile: RigProfile, phase: str, *sprites: str, text: str = "") -> Scene:
    """A scene with the photodiode's patch, if the rig has one."""
    if profile.photodiode:
        sprites = (*sprites, "diode_on" if phase == "stimulus" else "diode_off")
    return Scene(phase, sprites, text)


def answer_keys(protocol: Protocol, keys: KeySettings) -> tuple[str, ...]:
    """The key for each of the task's alternatives."""
    form = protocol.task.form
    return keys.sides if form.split else keys.intervals[: len(form.alternatives)]


def commands(keys: KeySettings) -> dict[str, str]:
    """What each of the operator's keys asks for."""
    return {keys.pause: "pause", keys.recalibrate: "recalibrate", keys.quit: "quit"}


def plan_trial(
    protocol: Protocol,
    profile: RigProfile,
    trial: Trial,
    window: FixationWindow | None,
    refresh_hz: float,
    void_late_frames: bool = True,
) -> TrialPlan:
    """One trial's plan. Its scenes name the sprites of `rig.trial.painter`."""
    timing, fixation = protocol.timing, protocol.fixation

    def phase(name: str, ms: float, *sprites: str, enforced: bool = False) -> Phase:
        return Phase(scene(profile, name, *sprites), frames(ms, refresh_hz), enforced)

    phases = [phase("fixation", fixation.hold_ms, "mark")]
    if is_cued(protocol):
        pointer = () if trial.condition.cue == "uncued" else ("cue",)
        phases.append(phase("cue", protocol.cue.duration_ms, *pointer, "mark", enforced=True))
        phases.append(phase("cue_gap", protocol.cue.gap_ms, "mark", enforced=True))
    stimulus_ms = trial.condition.stimulus_ms
    gaps = (*gaps_ms(protocol.task, timing), None)
    for image, gap_ms in zip(protocol.task.form.orders[trial.answer], gaps, strict=True):
        phases.append(phase("stimulus", stimulus_ms, f"image{image}", "mark", enforced=True))
        if gap_ms:
            phases.append(phase("gap", gap_ms, "mark", enforced=True))
    phases.append(phase("response", timing.response_limit_ms or UNTIMED_LIMIT_MS, "ask"))
    if protocol.task.feedback or trial.block == 0:
        phases += [
            phase("feedback", max(timing.feedback_ms, TAIL_MS), m) for m in ("right", "wrong")
        ]
    else:
        phases += [phase("end", TAIL_MS, "mark")] * 2
    phases.append(phase("aborted", ABORTED_MS))
    return TrialPlan(
        phases=tuple(phases),
        answer_keys=answer_keys(protocol, profile.keys),
        answer=trial.answer,
        commands=commands(profile.keys),
        window=window,
        acquire_frames=frames(fixation.acquire_limit_ms, refresh_hz),
        stale_s=fixation.stale_ms / 1000,
        frame_s=1 / refresh_hz,
        void_late_frames=void_late_frames,
    )
