"""`run` outside pilot mode, with a virtual display in the window's place and the fake EyeLink."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.hardware import READY, fake_hardware
from support.rigs import (
    QUICK,
    Recorder,
    design_counts,
    flip_a_bit,
    repaint,
    write_experiment,
)
from support.sets import GOOD

from metamerlab.errors import InputError
from metamerlab.formats.profile import update_profile
from metamerlab.formats.session import read_session
from metamerlab.rig.acceptance import acceptance
from metamerlab.rig.observers import Parametric
from metamerlab.rig.run import run
from metamerlab.rig.simulate import simulate


@pytest.fixture
def hardware(tmp_path, monkeypatch):
    return fake_hardware(tmp_path, monkeypatch)


def test_an_observer_goes_through_every_session_on_a_ready_rig(tmp_path, hardware):
    file = write_experiment(tmp_path, READY, timing=QUICK, blocks={"repeats": 2, "sessions": 2})
    statuses = [run(file, "007", max_trials=limit) for limit in (2, None, None)]
    assert [(s.session, s.done) for s in statuses] == [(1, 2), (1, 6), (2, 6)]
    sessions = [read_session(status.log) for status in statuses[1:]]
    for header in (session.header for session in sessions):
        assert (header.observer, header.pilot, header.simulated) == ("007", False, False)
        assert header.warnings == () and header.refresh_hz == pytest.approx(60)
    assert list(design_counts(a for s in sessions for a in s.attempts).values()) == [1] * 12
    assert len(list(tmp_path.glob("sessions/*.edf"))) == 3 and not hardware.connected
    with pytest.raises(InputError, match="has finished every session"):
        run(file, "007")


def test_a_real_observer_s_logs_are_seen_from_any_folder_and_others_are_not(tmp_path, hardware):
    file = write_experiment(tmp_path, READY, timing=QUICK, blocks={"repeats": 2, "sessions": 2})
    simulate(file, Parametric(0.4, 4), tmp_path / "simulated", name="AB")
    run(file, "AB", pilot=True, max_trials=1)
    assert run(file, "AB", out=tmp_path / "monday").session == 1
    status = run(file, "AB")
    assert (status.session, status.log.parent.name) == (2, "sessions")
    with pytest.raises(InputError, match="has finished every session"):
        run(file, "AB", out=tmp_path / "again")


def test_two_experiments_of_one_name_go_on_in_their_own_folders(tmp_path, hardware):
    brief = write_experiment(tmp_path / "study", READY, timing=QUICK)
    slow = write_experiment(tmp_path / "apart", READY, timing=QUICK | {"gaps_ms": [100, 100]})
    for file in (brief, slow):
        run(file, "AB", max_trials=1)
    slow = slow.rename(brief.with_name("slow.toml"))
    out = (tmp_path / "apart/sessions").rename(brief.with_name("slow"))
    assert run(brief, "AB", max_trials=1).done == run(slow, "AB", out=out, max_trials=1).done == 2


@pytest.mark.parametrize("pilot", [False, True])
def test_damage_and_identical_pairs_stop_a_run_before_its_window_opens(tmp_path, hardware, pilot):
    file = write_experiment(tmp_path, READY, timing=QUICK)
    repaint(tmp_path / "stimuli.h5", lambda _, image: 0 * image)
    with pytest.raises(InputError, match="identical as shown"):
        run(file, "AB", pilot=pilot)
    flip_a_bit(tmp_path / "stimuli.h5", -1)
    with pytest.raises(InputError, match="damaged"):
        run(file, "AB", pilot=pilot)
    assert hardware.display is None and not list(tmp_path.glob("*/sub-*"))


MISSED = GOOD.model_copy(update={"band_error": 0.04})


def recalibrate(file):
    table = READY["luminance"] | {"luminance_cd_m2": [level**1.01 for level in range(256)]}
    update_profile(file.with_name("rig.toml"), {"luminance": table})


@pytest.mark.parametrize("pilot", [False, True])
def test_metamers_that_the_display_spoils_are_refused(tmp_path, hardware, pilot):
    file = write_experiment(tmp_path, READY, built={"shown": MISSED}, timing=QUICK)
    with pytest.raises(InputError, match=r"as this display shows them: 18.*metamerlab build"):
        run(file, "AB", pilot=pilot)
    assert hardware.display is None


def test_a_recalibration_does_not_turn_a_miss_into_a_pass(tmp_path, hardware):
    file = write_experiment(tmp_path, READY, built={"shown": MISSED}, timing=QUICK)
    recalibrate(file)
    with pytest.raises(InputError, match="not been measured on this calibration"):
        run(file, "AB")
    assert not list(tmp_path.glob("sessions/sub-*"))


def test_an_observer_under_way_goes_on_after_a_recalibration_and_the_log_says_so(
    tmp_path, hardware
):
    file = write_experiment(tmp_path, READY, timing=QUICK, blocks={"repeats": 2, "sessions": 2})
    run(file, "AB")
    recalibrate(file)
    (warning,) = read_session(run(file, "AB").log).header.warnings
    assert "not been measured" in warning and "goes on with the same pixels" in warning
    with pytest.raises(InputError, match="not been measured"):
        run(file, "CD")


def test_a_study_that_0_2_0_began_takes_new_observers_on_the_same_pixels(tmp_path, hardware):
    log = run(file := write_experiment(tmp_path, READY, timing=QUICK), "AB").log
    header, *lines = log.read_bytes().splitlines(keepends=True)
    as_then = {key: value for key, value in json.loads(header).items() if key != "written_to"}
    log.write_bytes(json.dumps(as_then).encode() + b"\n" + b"".join(lines))
    write_experiment(tmp_path, READY, built={"shown": MISSED}, timing=QUICK)
    (warning,) = read_session(run(file, "CD", max_trials=1).log).header.warnings
    assert "miss their tolerance" in warning


def test_another_refresh_rate_stops_the_session_before_trial_1_but_not_a_pilot(tmp_path, hardware):
    file = write_experiment(tmp_path, READY | {"screen": {"refresh_hz": 120.0}}, timing=QUICK)
    with pytest.raises(InputError, match=r"refreshes at 60\.0 Hz"):
        run(file, "AB")
    assert not list(tmp_path.glob("sessions/sub-*")) and not hardware.messages
    session = read_session(run(file, "AB", pilot=True, max_trials=1).log)
    assert session.header.pilot and session.path.parent.name == "pilot"
    assert session.attempts[0].shown_ms == (200, 200, 200)


def test_priority_is_raised_for_each_attempt_and_only_then(tmp_path, hardware, monkeypatch):
    spans = []

    @contextmanager
    def hurried(display):
        first = len(display.shown)
        yield True
        spans.append([flip_s for _, flip_s in display.shown[first:]])

    monkeypatch.setattr(Recorder, "hurried", hurried)
    status = run(write_experiment(tmp_path, READY, timing=QUICK), "AB", max_trials=2)
    assert spans == [pytest.approx(a.flips_s) for a in read_session(status.log).attempts]


def test_a_protocol_without_fixation_control_leaves_the_tracker_alone(tmp_path, hardware):
    file = write_experiment(tmp_path, READY, timing=QUICK, fixation={"tracked": False})
    status = run(file, "AB")
    assert status.complete and not hardware.messages
    assert [path.suffix for path in tmp_path.glob("sessions/sub-*")] == [".jsonl"]


def test_the_acceptance_run_fails_an_eye_that_never_moves_and_leaves_one_file(tmp_path, hardware):
    hardware.gaze = lambda _: (None, (159.0625, 119, 987.25))
    found = acceptance(write_experiment(tmp_path, READY))
    passed = {finding.name for finding in found.findings if finding.passed}
    assert passed == {"profile", "display", "keys", "settings", "gaze center", "link", "recording"}
    assert list(tmp_path.glob("acceptance/*")) == [found.file] and not found.passed
    text = found.file.read_text("utf-8")
    assert "159.06" not in text and "987.25" not in text and tmp_path.name not in text
    report = json.loads(text)
    assert len(report["findings"]) == 13 and report["timing"]["rate_hz"] == pytest.approx(60)
    assert report["versions"].keys() >= {"metamerlab", "python", "sr-research-pylink"}
    calls = {row["call"]: (row["outcome"], row["times"]) for row in report["calls"]}
    assert calls["pylink.startRecording(1, 1, 1, 1)"] == ("0", hardware.recordings)
    assert calls["pylink.getFloatData()"] == ("Sample", len(hardware.delivered))


@pytest.mark.parametrize(
    ("error", "told"),
    [
        (RuntimeError("No disk"), "No disk"),
        (KeyboardInterrupt(), "quit"),
        (OSError(f"{Path.home() / 'a.dll'} is missing"), "It crashed"),
    ],
)
def test_an_acceptance_run_that_breaks_off_leaves_its_file_too(tmp_path, hardware, error, told):
    def fail(name):
        raise error

    hardware.openDataFile = fail
    found = acceptance(write_experiment(tmp_path, READY))
    report = json.loads(found.file.read_text("utf-8"))
    assert not found.passed and told in report["findings"][-1]["detail"]
    (call,) = (row for row in report["calls"] if row["call"].startswith("pylink.openDataFile"))
    assert call["outcome"].startswith(f"raised {type(error).__name__}")
    assert ("traceback" in report) == ("~" in call["outcome"]) == (told == "It crashed")
