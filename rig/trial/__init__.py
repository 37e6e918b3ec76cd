"""The trial as a pure function. It has no clock, no input or output, and no randomness."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from metamerlab.formats.session import Outcome
from metamerlab.rig.devices import KeyPress, Sample, Scene
from metamerlab.rig.devices.fixation import FixationWindow


class Phase(NamedTuple):
    """A scene and how long it stays. For "fixation" that is the hold, for "response" the limit."""

    scene: Scene
    frames: int
    enforced: bool = False
    exact: bool = False
    """Whether a late flip, during it or at its end, voids the attempt."""
    keys: tuple[str, ...] = ()
    """For "response", the key of each alternative."""


@dataclass(frozen=True)
class TrialPlan:
    """Everything that is fixed before an attempt."""

    phases: tuple[Phase, ...]
    """From "fixation" to each question's "response", then the endings: right, wrong, aborted."""
    answer_keys: tuple[str, ...]
    """Those of every question."""
    answer: int | None
    """To the task's own question."""
    commands: Mapping[str, str]
    """The operator's keys, and what each asks for."""
    window: FixationWindow | None
    acquire_frames: int
    stale_s: float
    frame_s: float
    void_late_frames: bool = True
    own: int = 0
    """Which of the questions is the task's own."""
    further: tuple[tuple[str, int | None], ...] = ()
    """The name and the right answer of each other question."""
    planned_ms: tuple[tuple[str, float], ...] = ()
    """For the log."""


RIGHT, WRONG, ABORTED = -3, -2, -1


class Observation(NamedTuple):
    """The last flip, and what has come in since the previous step."""

    flip_s: float
    samples: Sequence[Sample] = ()
    keys: Sequence[KeyPress] = ()


class TrialResult(NamedTuple):
    """What the attempt has come to so far."""

    outcome: Outcome | None = None
    """Any fault of gaze is "fixation_break" here. `FixationWindow.cause` refines it afterward."""
    responses: tuple[tuple[int, float], ...] = ()
    """For each question that was answered, the alternative and the seconds that it took."""
    early_presses: int = 0
    command: str | None = None


class State(NamedTuple):
    """The machine between two steps."""

    phase: int = 0
    """Of the scene that was last returned."""
    shown: int = 0
    """Earlier flips of that phase."""
    held: int = 0
    """Frames in a row of good gaze."""
    onset_s: float = math.nan
    flip_s: float = math.nan
    flipped: int = 0
    """The phase that was shown at `flip_s`."""
    sample_s: float = -math.inf
    result: TrialResult = TrialResult()


def step(
    plan: TrialPlan, state: State, observation: Observation
) -> tuple[State, Scene | None, tuple[str, ...]]:
    """Decide the next frame, after one was shown. The first is the scene of ``plan.phases[0]``.

    Returns the new state, the next scene (None at the end), and the names of any phases that began
    with the observed flip.
    """
    index, shown, held, onset_s, previous_s, flipped, sample_s, result = state
    flip_s, samples, keys = observation
    phase, previous = plan.phases[index], plan.phases[flipped]
    name = phase.scene.phase
    onsets = () if shown else (name,)
    onset_s = onset_s if shown else flip_s
    shown += 1
    if samples:
        sample_s = min(samples[-1][0], flip_s)

    failure: Outcome | None = None
    if result.outcome is None:
        if index == 0:
            held = held + 1 if _gaze_holds(plan, samples, flip_s - sample_s) else 0
            if held < phase.frames and shown >= plan.acquire_frames:
                failure = "no_fixation"
        elif phase.enforced or previous.enforced:
            # The last stimulus stays lit until the flip that replaces it.
            judged = samples if phase.enforced else [s for s in samples if s[0] <= flip_s]
            if not _gaze_holds(plan, judged, flip_s - sample_s):
                failure = "fixation_break"
            elif previous.exact and off_beat(flip_s - previous_s, plan.frame_s):
                failure = "dropped_frame" if plan.void_late_frames else None
        if failure:
            result = result._replace(outcome=failure)
    answered = False
    for key in keys:
        before = len(result.responses)
        result = _press(plan, result, key, () if answered else phase.keys, onset_s)
        answered = answered or len(result.responses) > before
    if name == "response" and result.outcome is None and not answered and shown >= phase.frames:
        result = result._replace(outcome="timeout")

    following = index
    if index < 0:
        if shown >= phase.frames:
            return state._replace(result=result), None, onsets
    elif result.outcome == "completed":
        following = RIGHT if result.responses[plan.own][0] == plan.answer else WRONG
    elif result.outcome:
        following = ABORTED
    elif answered or (shown if index else held) >= phase.frames:
        following = index + 1
    shown = shown if following == index else 0
    state = State(following, shown, held, onset_s, flip_s, index, sample_s, result)
    return state, plan.phases[following].scene, onsets


def off_beat(interval_s: float, frame_s: float) -> bool:
    """Whether two flips were anything other than one refresh apart."""
    return not 0.5 * frame_s < interval_s < 1.5 * frame_s


def _gaze_holds(plan: TrialPlan, samples: Sequence[Sample], age_s: float) -> bool:
    return plan.window is None or (age_s <= plan.stale_s and plan.window.holds(samples))


def _press(
    plan: TrialPlan, result: TrialResult, key: KeyPress, awaited: tuple[str, ...], onset_s: float
) -> TrialResult:
    if key.name in plan.commands:
        outcome = result.outcome or "interrupted"
        return result._replace(outcome=outcome, command=plan.commands[key.name])
    if key.name not in plan.answer_keys or result.outcome:
        return result
    if key.name not in awaited or key.time_s < onset_s:
        return result._replace(early_presses=result.early_presses + 1)
    responses = (*result.responses, (awaited.index(key.name), key.time_s - onset_s))
    last = len(responses) > len(plan.further)
    return result._replace(outcome="completed" if last else None, responses=responses)
