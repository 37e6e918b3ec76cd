"""From a protocol's milliseconds to a trial's phases, counted in frames."""

import math
from collections import Counter
from typing import NamedTuple

from metamerlab.experiment.description import TimedStep, pose, steps_of
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.profile.devices import KeySettings
from metamerlab.formats.protocol import Protocol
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


def durations(protocol: Protocol, refresh_hz: float) -> tuple[ShownDuration, ...]:
    """Every stimulus, gap, mask and cue of the protocol. Of a jittered one, both its limits."""
    asked: dict[tuple[str, float], None] = {}
    for condition in protocol.conditions:
        count: Counter[str] = Counter()
        for step in steps_of(protocol, condition):
            count[step.phase] += 1
            name = {
                "stimulus": f"stimulus ({condition.name})",
                "before_cue": "gap before the cue",
                "cue": "cue",
                "cue_gap": "gap after the cue",
            }.get(step.phase, f"{step.phase} {count[step.phase]}")
            if condition.steps and step.phase != "stimulus":
                name += f" ({condition.name})"
            if step.least_ms == step.most_ms:
                asked[name, step.least_ms] = None
            else:
                asked[f"shortest {name}", step.least_ms] = None
                asked[f"longest {name}", step.most_ms] = None
    return tuple(
        ShownDuration(name, ms, frames(ms, refresh_hz), 1000 * frames(ms, refresh_hz) / refresh_hz)
        for name, ms in sorted(asked, key=lambda named: "stimulus (" not in named[0])
    )


def scene(profile: RigProfile, phase: str, *sprites: str, text: str = "") -> Scene:
    """A scene with the photodiode's patch, if the rig has one."""
    if profile.photodiode:
        sprites = (*sprites, "diode_on" if phase == "stimulus" else "diode_off")
    return Scene(phase, sprites, text)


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

    def phase(name: str, ms: float, *sprites: str) -> Phase:
        return Phase(scene(profile, name, *sprites), frames(ms, refresh_hz))

    phases = [phase("fixation", fixation.hold_ms, "mark")]
    steps = steps_of(protocol, trial.condition)
    planned_ms = _draw_durations(steps, trial, refresh_hz)
    for k, sprites in enumerate(_sprites(protocol, trial, steps)):
        shown = phase(steps[k].phase, planned_ms[k], *sprites, "mark")
        # The blank before a mask decides how well it masks.
        masked = [step.phase for step in steps[k + 1 : k + 2]] == ["mask"]
        exact = steps[k].phase in ("stimulus", "mask") or masked
        phases.append(shown._replace(enforced=True, exact=exact))
    questions = pose(protocol, trial.images, profile.keys)
    for k, question in enumerate(questions):
        text = [f"question{k}"] if question.text or len(questions) > 1 else []
        waiting = phase("response", question.limit_ms or UNTIMED_LIMIT_MS, *text, "ask")
        phases.append(waiting._replace(keys=question.keys))
    own = next(k for k, question in enumerate(questions) if question.asked.own)
    if questions[own].about and (protocol.task.feedback or trial.block == 0):
        phases += [
            phase("feedback", max(timing.feedback_ms, TAIL_MS), m) for m in ("right", "wrong")
        ]
    else:
        phases += [phase("end", TAIL_MS, "mark")] * 2
    phases.append(phase("aborted", ABORTED_MS))
    listed = bool(trial.condition.steps or protocol.task.steps)
    return TrialPlan(
        phases=tuple(phases),
        answer_keys=tuple(dict.fromkeys(key for question in questions for key in question.keys)),
        answer=trial.right_answer(protocol, questions[own].about),
        commands=commands(profile.keys),
        window=window,
        acquire_frames=frames(fixation.acquire_limit_ms, refresh_hz),
        stale_s=fixation.stale_ms / 1000,
        frame_s=1 / refresh_hz,
        void_late_frames=void_late_frames,
        own=own,
        further=tuple(
            (question.asked.name, trial.right_answer(protocol, question.about))
            for question in questions
            if not question.asked.own
        ),
        planned_ms=tuple(zip([s.phase for s in steps], planned_ms, strict=True)) if listed else (),
    )


def _draw_durations(steps: tuple[TimedStep, ...], trial: Trial, refresh_hz: float) -> list[float]:
    """For a jittered step, every whole number of frames in its range is equally likely."""
    durations_ms = []
    for k, step in enumerate(steps):
        if step.least_ms == step.most_ms:
            durations_ms.append(step.least_ms)
            continue
        counts = range(frames(step.least_ms, refresh_hz), frames(step.most_ms, refresh_hz) + 1)
        count = counts[int(trial.generator("jitter", k).random() * len(counts))]
        durations_ms.append(round(1000 * count / refresh_hz, 3))
    return durations_ms


def _sprites(protocol: Protocol, trial: Trial, steps: tuple[TimedStep, ...]) -> list[list[str]]:
    """What each step shows under the mark."""
    images = iter(protocol.task.form.order(trial.answer))
    shown = []
    masks = 0
    for step in steps:
        if step.phase == "stimulus":
            shown.append([f"image{next(images)}"])
        elif step.phase == "mask":
            shown.append([f"mask{masks}"])
            masks += 1
        elif step.phase == "cue" and trial.condition.cue != "uncued":
            shown.append(["cue"])
        else:
            shown.append([])
    return shown
