"""A described trial, where it meets the log, the scanner, the words and `build`."""

import numpy as np
import pytest
from support.rigs import QUICK, bench, write_experiment

import metamerlab as ml
from metamerlab.rig.devices import Interrupted, KeyPress

BRIEF = {"intertrial_ms": 0}


def test_tables_give_the_duration_of_the_steps(tmp_path):
    def condition(name, duration_ms):
        return {"name": name, "steps": [{"show": "stimulus", "duration_ms": duration_ms}] * 3}

    conditions = [condition("brief", 50), condition("jittered", [100, 200])]
    file = write_experiment(tmp_path, timing=BRIEF, conditions=conditions)
    with bench(file) as parts:
        parts.run(max_trials=8)
    trials = ml.trials(parts.log)
    found = set(zip(trials["condition"], trials["stimulus_ms"], strict=True))
    assert found == {("brief", 50), ("jittered", 150)}


def test_every_pulse_of_the_scanner_is_logged_and_timed_between_trials_too(tmp_path):
    timing = QUICK | {"intertrial_ms": 500}
    file = write_experiment(tmp_path, timing=timing, triggers={"wait_for_scanner": True})
    due_s = list(np.arange(0.3, 100, 0.7))
    waiting = []
    with bench(file) as parts:
        show, answer = parts.display.show, parts.responder.keys

        def flip(scene):  # As on a real window, a key is timed when the next flip collects it.
            now_s = show(scene)
            while due_s[0] <= now_s:
                waiting.append(KeyPress("5", now_s))
                due_s.pop(0)
            return now_s

        def keys(scene):
            presses = [*waiting, *answer(scene)]
            waiting.clear()
            return presses

        parts.display.show, parts.responder.keys = flip, keys
        session = parts.run(max_trials=4)
    logged = [
        t for event in session.events if event.kind == "pulses" for t in event.data["times_s"]
    ]
    assert logged == pytest.approx(np.arange(0.3, session.attempts[-1].flips_s[-1], 0.7), abs=0.02)


def test_a_protocol_words_a_trackers_fault_for_the_observer(tmp_path):
    file = write_experiment(tmp_path, timing=QUICK, words={"fault": "Bitte warten."})
    faults = [Interrupted(reason="The recording stopped.")]

    def stop():
        if faults:
            raise faults.pop()

    with bench(file) as parts:
        parts.tracker.stop = stop
        parts.run(max_trials=2)
    shown = " ".join(parts.display.texts())
    assert "Bitte warten." in shown and "recording" not in shown
    assert parts.warnings == ["The recording stopped."]


@pytest.mark.parametrize(
    ("sections", "told"),
    [
        ({"stimuli": {"seeds": 2}, "task": {"steps": [{"show": "stimulus"}] * 3
            + [{"show": "metamer", "duration_ms": 100}]}}, "one more metamer"),
        ({"task": {"questions": [{"keys": ["a", "b", "c"]}]}}, "needs 2 `keys`"),
        ({"words": {"paused": "暂停"}}, "has no '停'"),
        ({"task": {"questions": [{"keys": ["4", "5"]}]}, "triggers": {"wait_for_scanner": True}},
            "another job"),
    ],
)  # fmt: skip
def test_check_and_build_refuse_an_impossible_trial_before_any_synthesis(tmp_path, sections, told):
    file = write_experiment(tmp_path, **sections)
    (tmp_path / "stimuli.h5").unlink()
    for verb in (ml.check, ml.build):
        with pytest.raises(ml.InputError, match=told):
            verb(file)
    assert not list(tmp_path.rglob("*.h5"))
