"""Showing one attempt, frame by frame, and turning what happened into a record."""

import gc
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from metamerlab.rig.devices import Devices, KeyPress, Sample, Scene, TrackerError
from metamerlab.rig.devices.fixation import SampleRows, as_array
from metamerlab.rig.trial import Observation, State, TrialPlan, TrialResult, off_beat, step


@dataclass
class Trace:
    """All that was observed during an attempt."""

    result: TrialResult = field(default_factory=TrialResult)
    flips_s: list[float] = field(default_factory=list)
    onsets: list[tuple[str, int]] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    drained: list[int] = field(default_factory=list)
    """How many samples had come in by the step after each flip."""
    fault: TrackerError | None = None


def show_attempt(plan: TrialPlan, devices: Devices) -> Trace:
    """Record and show one attempt. Nothing in here reads a file, uploads or collects garbage."""
    display, tracker, responder = devices.display, devices.tracker, devices.responder
    trace = Trace()
    state = State()
    scene: Scene | None = plan.phases[0].scene
    tracker.start()
    collecting = gc.isenabled()
    gc.disable()
    try:
        while scene is not None:
            flip_s = display.show(scene)
            devices.triggers.flipped(None if state.shown else scene.phase, flip_s)
            keys = responder.keys(scene)
            if display.closed:
                keys = [
                    KeyPress(name, flip_s) for name, job in plan.commands.items() if job == "quit"
                ]
            samples = tracker.drain()  # Last, so that it is as near the next draw as can be.
            state, scene, onsets = step(plan, state, Observation(flip_s, samples, keys))
            for name in onsets:
                tracker.mark(name)
                trace.onsets.append((name, len(trace.flips_s)))
            trace.flips_s.append(flip_s)
            trace.samples += samples
            trace.drained.append(len(trace.samples))
    finally:
        if collecting:
            gc.enable()
    try:
        tracker.stop()
    except TrackerError as fault:
        trace.fault = fault
    trace.samples += tracker.drain()
    trace.result = state.result
    return trace


def measure(plan: TrialPlan, trace: Trace) -> tuple[dict[str, Any], SampleRows]:
    """The fields of an `Attempt` that were observed, and its gaze samples."""
    result = trace.result
    flips_s = trace.flips_s
    samples = as_array(trace.samples)
    ends = [first for _, first in trace.onsets[1:]]
    spans = [(name, first, end) for (name, first), end in zip(trace.onsets, ends, strict=False)]
    stimuli = [(first, end) for name, first, end in spans if name == "stimulus"]
    enforced = [(first, end) for name, first, end in spans[1:] if name != "response"]
    lit = [(first, end) for name, first, end in spans if name in ("stimulus", "mask")]
    lit_s = flips_s[lit[0][0] : lit[-1][1] + 1] if lit else []
    outcome = result.outcome
    fields: dict[str, Any] = _answers(plan, result) | {
        "planned_ms": plan.planned_ms,
        "early_presses": result.early_presses,
        "flips_s": np.round(flips_s, 6).tolist(),
        "phases": trace.onsets,
        "dropped_frames": sum(off_beat(gap, plan.frame_s) for gap in np.diff(lit_s).tolist()),
        "shown_ms": [round(1000 * (flips_s[end] - flips_s[first]), 3) for first, end in stimuli],
        "gaze": None,
    }
    if plan.window and enforced:
        first, end = enforced[0][0], enforced[-1][1]
        start, stop = trace.drained[first - 1], trace.drained[end]
        rows = slice(start, start + int((samples[start:stop, 0] <= flips_s[end]).sum()))
        fields["gaze"] = plan.window.summary(samples[rows])
        fields["enforced_s"] = fields["flips_s"][first], fields["flips_s"][end]
        if outcome == "fixation_break":
            outcome = plan.window.cause(samples, rows)
    if trace.fault and outcome != "completed":
        outcome = "interrupted"
    return fields | {"outcome": outcome}, samples


def _answers(plan: TrialPlan, result: TrialResult) -> dict[str, Any]:
    """An attempt that was not completed keeps what was pressed, but is not scored."""
    answers: list[dict[str, Any]] = [
        {"response": response, "response_time_ms": round(1000 * seconds, 2)}
        for response, seconds in result.responses
    ]
    unanswered = 1 + len(plan.further) - len(answers)
    answers += [{"response": None, "response_time_ms": None}] * unanswered
    own = answers.pop(plan.own)
    scored = result.outcome == "completed" and plan.answer is not None
    replies = [
        {"question": name, "answer": right, **reply}
        for (name, right), reply in zip(plan.further, answers, strict=True)
    ]
    return own | {"correct": own["response"] == plan.answer if scored else None, "replies": replies}
