import math
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.rigs import CONFIDENCE, SCREEN, STIMULI

from metamerlab.experiment.layout import Layout
from metamerlab.experiment.selection import metamer_outline
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol import Protocol
from metamerlab.geometry import Geometry, offset_px
from metamerlab.rig.design.schedule import session_trials
from metamerlab.rig.devices import KeyPress
from metamerlab.rig.devices.fixation import FixationWindow, as_array
from metamerlab.rig.trial import Observation, State, step
from metamerlab.rig.trial.phases import plan_trial

NAN = math.nan
PROFILE = RigProfile(screen=SCREEN)
WINDOW = FixationWindow.on(Layout(Geometry(100, 100, 10), PROFILE.screen), 1.5)
X, Y = WINDOW.fixation_px
HOLD, LAST_OFFSET = 18, 18 + 12 + 30 + 12 + 60 + 12


def sample(time_s, x=X, y=Y, left=(NAN, NAN)):
    return (time_s, 1000 * time_s, *left, 900, x, y, 900)


def make_plan(hz=60, profile=PROFILE, **sections):
    protocol = Protocol(name="test", stimuli=STIMULI, **sections)
    return plan_trial(
        protocol,
        profile,
        session_trials(protocol, metamer_outline(protocol.stimuli, "a"), 0, 1)[0],
        WINDOW,
        hz,
    )


def play(plan, gaze=lambda frame, t: [sample(t)], presses=None, late=()):
    """Returns the scenes and the result. Without `presses`, the answer comes at once."""
    state, scene, scenes, time_s = State(), plan.phases[0].scene, [], 0
    while scene:
        frame = len(scenes)
        time_s += plan.frame_s * (1 + (frame in late))
        names = plan.answer_keys[:1] * (scene.phase == "response")
        keys = [KeyPress(k, time_s) for k in (names if presses is None else presses.get(frame, ()))]
        scenes.append(scene)
        state, scene, _ = step(plan, state, Observation(time_s, gaze(frame, time_s), keys))
    return scenes, state.result


def runs(scenes):
    return [(phase, len(list(group))) for phase, group in groupby(s.phase for s in scenes)]


@pytest.mark.parametrize(
    ("hz", "ms", "frames", "gaps"),
    [(60, 200, 12, (30, 60)), (60, 400, 24, (30, 60)), (144, 200, 29, (72, 144))],
)
def test_abx_is_counted_in_frames(hz, ms, frames, gaps):
    scenes, result = play(make_plan(hz, conditions=[{"name": "a", "stimulus_ms": ms}]))
    stimulus = ("stimulus", frames)
    assert runs(scenes)[1:6] == [stimulus, ("gap", gaps[0]), stimulus, ("gap", gaps[1]), stimulus]
    assert result.outcome == "completed"


FAULTS = {
    "away": {"x": X + 16},
    "nan": {"x": NAN, "y": NAN},
    "link's missing": {"x": -32768, "y": -32768},
    "file's missing": {"x": 1e8, "y": 1e8},
    "other eye away": {"left": (X, Y + 30)},
}


@given(st.integers(HOLD, LAST_OFFSET), st.sampled_from(list(FAULTS)), st.integers(0, 2))
def test_one_bad_sample_anywhere_blanks_the_next_frame(at, fault, position):
    def gaze(frame, t):
        return [
            sample(t, **(FAULTS[fault] if (frame, k) == (at, position) else {})) for k in range(3)
        ]

    scenes, result = play(make_plan(), gaze)
    assert result.outcome == "fixation_break"
    assert scenes[at].phase != "aborted"
    assert all(scene.sprites == () for scene in scenes[at + 1 :])


def test_gaze_is_free_once_the_last_stimulus_is_gone():
    def gaze(frame, t):
        return [sample(t), sample(t + 1e-3, NAN, NAN)] if frame >= LAST_OFFSET else [sample(t)]

    assert play(make_plan(), gaze, {LAST_OFFSET + 9: ["1"]})[1].outcome == "completed"


@pytest.mark.parametrize("stale", [lambda t: [], lambda t: [sample(20 / 60)]])
def test_silence_and_repeated_samples_are_not_fixation(stale):
    scenes, result = play(make_plan(), lambda frame, t: stale(t) if frame >= 20 else [sample(t)])
    assert result.outcome == "fixation_break"
    assert sum(scene.phase == "stimulus" for scene in scenes) <= 2 + 4


def test_a_trial_waits_for_an_unbroken_hold():
    def gaze(frame, t):
        return [sample(t, NAN if frame in (10, 25) else X)]

    assert runs(play(make_plan(), gaze)[0])[0] == ("fixation", 26 + HOLD)
    scenes, result = play(make_plan(), lambda frame, t: [])
    assert (runs(scenes)[0], result.outcome) == (("fixation", 300), "no_fixation")


@pytest.mark.parametrize(
    ("late", "outcome"),
    [
        (HOLD, "completed"),
        (HOLD + 1, "dropped_frame"),
        (HOLD + 12, "dropped_frame"),
        (HOLD + 13, "completed"),
        (LAST_OFFSET, "dropped_frame"),
        (LAST_OFFSET + 1, "completed"),
    ],
)
def test_only_a_flip_that_lengthens_a_stimulus_voids_the_trial(late, outcome):
    assert play(make_plan(), late={late})[1].outcome == outcome


def test_early_presses_other_keys_and_second_thoughts_do_not_count():
    presses = {30: ["1"], LAST_OFFSET - 1: ["1"], LAST_OFFSET + 3: ["3", "x"]}
    presses |= {LAST_OFFSET + 6: ["2", "1"], LAST_OFFSET + 7: ["1"]}
    result = play(make_plan(), presses=presses)[1]
    assert result.responses == ((1, pytest.approx(0.1)),) and result.early_presses == 2


def test_an_answer_can_be_too_late():
    scenes, result = play(make_plan(timing={"response_limit_ms": 1200}), presses={})
    assert (runs(scenes)[-2], result.outcome) == (("response", 72), "timeout")


def test_the_operator_interrupts_a_trial_but_does_not_undo_an_answer():
    result = play(make_plan(), presses={20: ["escape"]})[1]
    assert (result.outcome, result.command) == ("interrupted", "quit")
    result = play(make_plan(), presses={LAST_OFFSET: ["1"], LAST_OFFSET + 2: ["p"]})[1]
    assert (result.outcome, result.command) == ("completed", "pause")


def test_feedback_follows_the_answer():
    plan = make_plan(task={"feedback": True})
    for response, key in enumerate(plan.answer_keys):
        mark = "right" if response == plan.answer else "wrong"
        assert play(plan, presses={LAST_OFFSET: [key]})[0][-1].sprites == (mark,)


def test_the_photodiode_patch_is_lit_on_exactly_the_stimulus_frames():
    scenes, _ = play(make_plan(profile=RigProfile(screen=SCREEN, photodiode={})))
    for scene in scenes:
        image = any(name.startswith("image") for name in scene.sprites)
        assert scene.sprites[-1] == ("diode_on" if image else "diode_off")


@given(st.floats(-25, 25), st.floats(-25, 25), st.floats(0, 2 * math.pi), st.floats(0.8, 1.2))
def test_the_window_is_a_true_angle_anywhere_on_the_screen(right, down, direction, reach):
    eye_px = offset_px(45, 40)
    fixation = np.array([offset_px(right, 40), offset_px(down, 40)])
    point = fixation + 66 * reach * np.array([math.cos(direction), math.sin(direction)])
    a, b = (np.array([*p, eye_px]) / math.hypot(*p, eye_px) for p in (fixation, point))
    window = FixationWindow(tuple(fixation + 500), (500, 500), 40, 1.5)
    assert window.holds([sample(0, *point + 500)]) == (math.degrees(math.acos(a @ b)) <= 1.5)


@pytest.mark.parametrize(
    ("xs", "cause"),
    [
        ([X, X + 40] + [X + 40] * 30, "fixation_break"),
        ([X, X + 40] + [X + 40] * 20 + [NAN] * 5 + [X], "fixation_break"),
        ([X, X + 40, X + 50] + [NAN] * 9 + [X] * 9, "blink"),
        ([X] + [NAN] * 9 + [X] * 9, "blink"),
        ([X] + [NAN] * 40, "signal_lost"),
        ([X, X], "signal_lost"),
    ],
)
def test_the_cause_is_named_from_what_followed(xs, cause):
    samples = as_array([sample(k / 100, x) for k, x in enumerate(xs)])
    assert WINDOW.cause(samples, slice(0, 2)) == cause


MASKED = {
    "kind": "same-different",
    "feedback": True,
    "steps": [
        {"show": "stimulus", "duration_ms": 50},
        {"show": "blank", "duration_ms": 100},
        {"show": "stimulus"},
        {"show": "blank", "duration_ms": 50},
        {"show": "noise", "duration_ms": 100},
    ],
    "questions": [CONFIDENCE | {"limit_ms": 500}, {"keys": ["s", "d"]}],
}
ASKED = HOLD + 3 + 6 + 12 + 3 + 6


def test_described_steps_and_two_questions_are_counted_in_frames():
    plan = make_plan(task=MASKED)
    right = "sd"[plan.answer]
    # The second key of one frame, and a key of the other question, answer nothing.
    presses = {ASKED + 2: [right], ASKED + 6: ["3", right], ASKED + 10: [right]}
    scenes, result = play(plan, presses=presses)
    assert runs(scenes)[1:7] == [
        ("stimulus", 3), ("gap", 6), ("stimulus", 12), ("gap", 3), ("mask", 6), ("response", 11)
    ]  # fmt: skip
    assert result.responses == ((2, pytest.approx(0.1)), (plan.answer, pytest.approx(0.05)))
    assert (result.outcome, result.early_presses) == ("completed", 2)
    assert scenes[ASKED + 7].sprites == ("question1", "ask") and scenes[-1].sprites == ("right",)


def test_each_question_has_its_own_limit():
    scenes, result = play(make_plan(task=MASKED), presses={})
    assert (runs(scenes)[-2], result.outcome) == (("response", 30), "timeout")
    assert play(make_plan(task=MASKED), presses={ASKED + 29: ["1"], 200: ["s"]})[1].responses[1]


@pytest.mark.parametrize(
    ("late", "outcome"),
    [(HOLD + 6, "completed"), (ASKED - 7, "dropped_frame"), (ASKED - 2, "dropped_frame")],
)
def test_a_late_frame_voids_a_mask_and_the_blank_before_it(late, outcome):
    presses = {ASKED + 1: ["1"], ASKED + 3: ["s"]}
    assert play(make_plan(task=MASKED), presses=presses, late={late})[1].outcome == outcome


def test_jitter_is_uniform_over_whole_frames_and_follows_from_the_seed():
    steps = [{"show": "blank", "duration_ms": [100, 150]}, {"show": "stimulus"}]
    task = {"kind": "yes-no", "steps": steps, "instructions": "Was it?"}
    design = Protocol(name="test", stimuli=STIMULI, task=task, blocks={"repeats": 200})

    def waits(seed):
        trials = session_trials(design, metamer_outline(design.stimuli, "a"), seed, 1)
        return [plan_trial(design, PROFILE, trial, None, 60).phases[1].frames for trial in trials]

    drawn = waits(1)
    assert np.bincount(drawn)[6:] == pytest.approx([150] * 4, abs=3 * math.sqrt(150))
    assert min(drawn) == 6 and waits(1) == drawn != waits(2)
