"""Triggers, a scanner, a hook and a lab's own tracker, through `run` and the acceptance run."""

import json
import os
import re
import sys
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
from support.hardware import READY, fake_hardware
from support.manual import page
from support.rigs import QUICK, Recorder, bench, write_experiment

from metamerlab.errors import InputError
from metamerlab.formats.gaze_samples import read_gaze_samples
from metamerlab.formats.profile.devices import TriggerSettings
from metamerlab.formats.protocol.triggers import TriggerCodes
from metamerlab.formats.session import read_session
from metamerlab.rig.acceptance import acceptance
from metamerlab.rig.backends.ports import open_port
from metamerlab.rig.devices import KeyPress
from metamerlab.rig.observers import Parametric
from metamerlab.rig.run import run
from metamerlab.rig.simulate import simulate

CONDITIONS = [{"name": "200 ms"}, {"name": "400 ms", "stimulus_ms": 400}]


@pytest.fixture
def hardware(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return fake_hardware(tmp_path, monkeypatch)


@pytest.fixture
def manual():
    """The examples in the manual."""
    text = page("devices.md")
    codes, _, tracker = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", text, re.S))
    hook, adapter = re.findall(r"```python\n(.*?)```", text, re.S)
    return SimpleNamespace(codes=codes, tracker=tracker, hook=hook, adapter=adapter)


@pytest.fixture
def terminal():
    """A pseudo-terminal: its profile section, and what has arrived at its far end."""
    far, near = pytest.importorskip("pty", reason="Windows has none").openpty()
    os.set_blocking(far, False)
    with os.fdopen(far, "rb", buffering=0) as end, os.fdopen(near, "rb"):
        section = {"triggers": {"kind": "serial", "port": os.ttyname(near)}}
        yield SimpleNamespace(section=section, read=lambda: list(end.read() or b""), end=end)


def events(session, kind):
    return [event.data for event in session.events if event.kind == kind]


def test_codes_reach_a_serial_port_at_their_flips_and_the_log_and_the_hook_agree(
    tmp_path, hardware, terminal, manual, monkeypatch
):
    (tmp_path / "markers.py").write_text(manual.hook)
    profile = READY | {"triggers": terminal.section["triggers"] | {"hook": "markers.py:mark"}}
    file = write_experiment(tmp_path, profile, timing=QUICK, conditions=CONDITIONS, **manual.codes)
    with pytest.raises(InputError, match=r"triggers\.hook.*--allow-code"):
        run(file, "AB")
    assert "metamerlab_rig_markers" not in sys.modules and hardware.display is None

    arrived = []  # Each byte, with the last flip before it came.
    show = Recorder.show

    def read_and_show(display, scene):
        arrived.extend((byte, display.shown[-1][1]) for byte in terminal.read() if display.shown)
        return show(display, scene)

    monkeypatch.setattr(Recorder, "show", read_and_show)
    session = read_session(run(file, "AB", max_trials=6, allow_code=True).log)
    expected = []
    for attempt in session.attempts:
        onsets = [attempt.flips_s[k] for name, k in attempt.phases if name not in ("gap", "end")]
        offset = {"200 ms": 10, "400 ms": 20}[attempt.condition]
        expected += zip([offset + code for code in (1, 2, 2, 3, 4)], onsets, strict=True)
    assert {attempt.condition for attempt in session.attempts} == {"200 ms", "400 ms"}
    assert [byte for byte, _ in arrived] == [0] + [b for code, _ in expected for b in (code, 0)]
    assert np.array(arrived[1::2]) == pytest.approx(np.array(expected), abs=1e-6)
    logged = [sent for event in events(session, "triggers") for sent in event["sent"]]
    assert [(sent["code"], sent["flip_s"]) for sent in logged if sent["code"]] == expected
    hooked = sys.modules.pop("metamerlab_rig_markers").onsets
    assert [(round(t, 6), phase, code) for t, phase, code, _ in hooked] == [
        (sent["flip_s"], sent["phase"], sent["code"]) for sent in logged
    ]
    assert [row[1] for row in hooked] == [name for a in session.attempts for name, _ in a.phases]


def test_a_port_that_is_unplugged_stops_the_session_with_its_trial_saved(
    tmp_path, hardware, terminal, manual
):
    file = write_experiment(
        tmp_path, READY | terminal.section, timing=QUICK, conditions=CONDITIONS, **manual.codes
    )
    steady = hardware.gaze
    hardware.gaze = lambda t: (hardware.recordings == 2 and terminal.end.close()) or steady(t)
    with pytest.raises(InputError, match=r"trigger port failed.*Run the same command"):
        run(file, "AB")
    session = read_session(next(tmp_path.glob("sessions/*.jsonl")))
    assert len(session.attempts) == 2 and events(session, "transfer")[0]["problem"] is None
    assert [bool(event["problem"]) for event in events(session, "triggers")] == [False, True]


def test_a_hook_that_fails_stops_the_session_with_its_trial_saved(tmp_path, hardware):
    (tmp_path / "broken.py").write_text("def mark(trigger):\n    return trigger.cod\n")
    file = write_experiment(
        tmp_path, READY | {"triggers": {"hook": "broken.py:mark"}}, timing=QUICK
    )
    with pytest.raises(InputError, match=r"hook failed at fixation.*'cod'.*Run the same command"):
        run(file, "AB", allow_code=True)
    (attempt,) = read_session(next(tmp_path.glob("sessions/*.jsonl"))).attempts
    assert attempt.outcome == "completed"


def test_codes_need_a_port_that_opens_but_a_simulation_needs_none(tmp_path, hardware):
    codes = {"phases": {"stimulus": 1}, "wait_for_scanner": True}
    file = write_experiment(tmp_path, READY, timing=QUICK, triggers=codes)
    with pytest.raises(InputError, match="nowhere to send them"):
        run(file, "AB")
    write_experiment(tmp_path, READY, triggers={"phases": {"stimulus_3": 1, "stimulus_4": 2}})
    with pytest.raises(InputError, match=r"\n- triggers\.phases\.stimulus_4: no trial") as refusal:
        run(file, "AB")
    assert "stimulus_3" not in str(refusal.value)
    port = {"triggers": {"kind": "serial", "port": str(tmp_path / "absent")}}
    write_experiment(tmp_path, READY | port, timing=QUICK, triggers=codes)
    with pytest.raises(InputError, match=r"absent cannot be opened.*triggers\.port"):
        run(file, "AB")
    assert not list(tmp_path.glob("sessions/sub-*"))
    (log,) = simulate(file, Parametric(0.4, 4), tmp_path / "simulated")
    assert not events(read_session(log), "triggers")


def test_a_scanner_key_that_has_another_job_is_refused(tmp_path, hardware):
    profile = READY | {"triggers": {"scanner_key": "2"}}
    file = write_experiment(tmp_path, profile, triggers={"wait_for_scanner": True})
    with pytest.raises(InputError, match=r"scanner_key.*another job"):
        run(file, "AB", pilot=True)


@pytest.mark.parametrize(
    ("codes", "told"),
    [
        ({"phases": {"stimuls": 1}}, "no phase is named 'stimuls'"),
        ({"phases": {"stimulus_0": 1}}, "no phase is named"),
        ({"phases": {"gap": 1}, "conditions": {"c": 1}}, "no condition is named 'c'"),
        ({"phases": {"gap": 200}, "conditions": {"a": 100}}, "comes to 300"),
        ({"phases": {"gap": 1, "cue": 2}, "conditions": {"a": 1}}, "another phase"),
        ({"conditions": {"a": 1}}, "would never be sent"),
    ],
)
def test_codes_that_would_mislead_are_refused(codes, told):
    with pytest.raises(ValueError, match=told):
        TriggerCodes(**codes).check(["a", "b"])


def test_a_parallel_port_is_driven_through_psychopy(monkeypatch):
    written = []
    port = SimpleNamespace(setData=written.append)
    parallel = SimpleNamespace(ParallelPort={"0x0378": port}.__getitem__)
    monkeypatch.setitem(sys.modules, "psychopy", SimpleNamespace(parallel=parallel))
    with open_port(TriggerSettings(kind="parallel", port="0x0378")) as write:
        write(200)
    assert written == [0, 200]


def test_each_block_begins_at_a_fresh_key_from_the_scanner(tmp_path):
    blocks = {"repeats": 2, "trials_per_block": 6}
    file = write_experiment(
        tmp_path, timing=QUICK, blocks=blocks, triggers={"wait_for_scanner": True}
    )
    volumes_s = list(np.arange(0, 200, 2.5))
    with bench(file) as parts:
        answer = parts.responder.keys

        def keys(scene):
            presses = list(answer(scene))
            while volumes_s[0] <= parts.display.now_s():
                presses.append(KeyPress("5", volumes_s.pop(0)))
            return presses

        parts.responder.keys = keys
        parts.tracker.check_drift = lambda: parts.display.wait(3) or []  # A volume passes unread.
        session = parts.run()
    opened_s = [event.time_s for event in session.events if event.kind == "block"]
    for block, event in enumerate(events(session, "scanner")):
        assert event["key_s"] == 2.5 * np.ceil((opened_s[block] + 3) / 2.5)
        assert 0 < session.attempts[6 * block].start_s - event["key_s"] < 0.1
    assert block == 1 and {a.outcome for a in session.attempts} == {"completed"}


@pytest.fixture
def own(tmp_path, hardware, manual, monkeypatch):
    """The manual's adapter, over a 600 Hz device with a clock of its own."""

    class Device:
        x_px, given = 159, 0

        def time_s(self):
            return hardware.display.now_s() + 1234

        def read_all(self):
            first, self.given = self.given, int(600 * self.time_s())
            first = max(first, self.given - 600)
            return [(k / 600, self.x_px, 119, 3.5) for k in range(first + 1, self.given + 1)]

    device = Device()
    monkeypatch.setitem(sys.modules, "acme", SimpleNamespace(connect={"A-123": device}.get))
    (tmp_path / "our_tracker.py").write_text(manual.adapter)
    device.file = write_experiment(tmp_path, READY | manual.tracker, timing=QUICK)
    return device


def test_an_own_tracker_runs_only_if_allowed_and_counts_as_real(own, hardware):
    for verb in (lambda: run(own.file, "AB"), lambda: acceptance(own.file)):
        with pytest.raises(InputError, match=r"rig\.toml: tracker\.source.*--allow-code"):
            verb()
    simulate(own.file, Parametric(0.4, 4), own.file.with_name("simulated"))
    assert hardware.display is None and not own.given
    session = read_session(run(own.file, "AB", allow_code=True).log)
    gaze = read_gaze_samples(session.path)
    assert not (session.header.pilot or session.header.simulated or gaze.header.simulated)
    assert [a.outcome for a in session.attempts] == ["completed"] * 12
    assert np.median(np.diff(gaze.samples["time_s"])) == pytest.approx(1 / 600)


def test_the_acceptance_run_checks_an_own_tracker_and_the_triggers(own, terminal, manual):
    write_experiment(own.file.parent, READY | manual.tracker | terminal.section)
    found = acceptance(own.file, allow_code=True)
    passed = {finding.name for finding in found.findings if finding.passed}
    assert passed == {"profile", "display", "keys", "triggers", "gaze center", "link"}
    assert [code for code in terminal.read() if code] == [1, 2, 4, 8, 16, 32, 64, 128]
    text = found.file.read_text("utf-8")
    assert "A-123" not in text
    assert "tracker.start()" in [row["call"] for row in json.loads(text)["calls"]]


@pytest.mark.parametrize(
    ("old", "new", "told", "attempts"),
    [
        ("time_s + self.offset_s", "time_s", "on the clock of display.now_s", 1),
        ("nan, nan, nan, ", "", "8 numbers, not 5", 1),
        ("1000 * time_s", "1 / 0", r"ZeroDivisionError.*our_tracker\.py, line \d", 1),
        ("(Tracker)", "", "subclass of", 0),
        ("import acme", "import acne", "cannot be imported.*acne", 0),
        ("class OurTracker", "class Ours", "no class or function 'OurTracker'", 0),
    ],
)
def test_a_faulty_own_tracker_gets_one_clear_message(own, manual, old, new, told, attempts):
    own.file.with_name("our_tracker.py").write_text(manual.adapter.replace(old, new))
    with pytest.raises(InputError, match=told):
        run(own.file, "AB", allow_code=True)
    logs = own.file.parent.glob("sessions/*.jsonl")
    assert [a.outcome for log in logs for a in read_session(log).attempts] == [
        "interrupted"
    ] * attempts


def test_an_own_tracker_may_come_from_a_package(own, manual):
    package = own.file.with_name("our_lab_package")
    package.mkdir()
    own.file.with_name("our_tracker.py").rename(package / "eyes.py")
    tracker = manual.tracker["tracker"] | {"source": "our_lab_package.eyes:OurTracker"}
    write_experiment(own.file.parent, READY | {"tracker": tracker}, timing=QUICK)
    assert run(own.file, "AB", max_trials=1, allow_code=True).done == 1
