"""Running a study: who ran a session, amendments, and who has done what."""

import json
import tomllib

import pytest
import tomli_w
from support.hardware import READY, fake_hardware
from support.rigs import CONFIDENCE, QUICK, bench, design_counts, write_experiment

from metamerlab.analysis.fitting import fit
from metamerlab.errors import InputError
from metamerlab.formats.session import read_session
from metamerlab.rig.run import run
from metamerlab.rig.session.amendments import Amendment
from metamerlab.workflows.status import status

BLOCKS = {"repeats": 4, "sessions": 2, "practice_trials": 1, "catch_trials": 1}


@pytest.fixture
def file(tmp_path):
    return write_experiment(tmp_path, timing=QUICK, blocks=BLOCKS, task={"questions": [CONFIDENCE]})


def edit(file, **sections):
    file.write_text(tomli_w.dumps(tomllib.loads(file.read_text()) | sections))


def sit(file, trials=None, reason=None, **about):
    with bench(file, amendment=Amendment(reason), **about) as parts:
        return parts.run(trials)


def test_an_amendment_in_mid_session_adds_sessions_and_leaves_one_balanced_observer(file, cli):
    with bench(file, folder="unamended") as parts:
        planned = [(a.trial, a.stimuli) for a in parts.run().attempts]
    sit(file, 5, experimenter="Zoë", notes="tired")
    reworded = {"questions": [CONFIDENCE | {"text": "Certain?"}]}
    edit(file, blocks=BLOCKS | {"repeats": 6, "sessions": 3}, task=reworded)
    with pytest.raises(InputError, match=r"blocks\.sessions, blocks\.repeats, task.*--amend"):
        sit(file)
    sessions = [sit(file, reason="too few trials", experimenter="Al"), sit(file), sit(file)]
    assert [(a.trial, a.stimuli) for a in sessions[0].attempts] == planned
    assert list(design_counts([a for s in sessions for a in s.attempts]).values()) == [3] * 12
    (logged,) = (e.data for s in sessions for e in s.events if e.kind == "amendment")
    assert "task.questions[2].text from 'Sure?' to 'Certain?'" in logged["changes"]
    (one,) = fit(file.with_name("sessions"))
    assert one.n_trials == 36

    whole, other = json.loads(cli("status", file, "--json").stdout)["observers"]
    assert (whole["observer"], whole["trials_done"], whole["trials_left"]) == ("AB", 36, 0)
    assert (whole["experimenters"], whole["notes"]) == (["Zoë", "Al"], ["tired"])
    assert whole["amendments"] == ["too few trials"]
    assert (other["sessions_done"], other["trials_done"], other["trials_left"]) == (1, 12, 24)


def test_an_observer_who_had_finished_goes_on_through_two_amendments(file):
    assert not status(file).observers
    sessions = [sit(file), sit(file)]
    for count in (3, 4):
        edit(file, blocks=BLOCKS | {"repeats": 2 * count, "sessions": count})
        assert status(file).observers[0].trials_left == 12
        sessions.append(sit(file, reason="more"))
    assert list(design_counts([a for s in sessions for a in s.attempts]).values()) == [4] * 12
    assert [a.stimuli for a in sessions[2].attempts] != [a.stimuli for a in sessions[3].attempts]
    assert "4 of 4 sessions, 48 trials done, 0 left" in repr(status(file))


@pytest.mark.parametrize(
    ("sections", "named"),
    [
        ({"blocks": BLOCKS | {"sessions": 3}}, "raise both: .* to 3 and 6"),
        ({"blocks": BLOCKS | {"sessions": 1, "repeats": 2}}, "of 2 sessions and 4 repeats"),
        ({"timing": QUICK | {"gaps_ms": [50, 50]}}, r"another protocol \(timing\)"),
        ({"task": {"questions": [CONFIDENCE | {"alternatives": ["a", "b"]}]}}, r"\(task\)"),
    ],
)
def test_no_amendment_changes_the_trials(file, sections, named):
    sit(file, 1)
    edit(file, **sections)
    with pytest.raises(InputError, match=named):
        sit(file, reason="please")


def test_only_the_named_checks_are_excused_for_one_run_and_with_a_reason(tmp_path, monkeypatch):
    fake_hardware(tmp_path, monkeypatch)
    uncalibrated = {key: value for key, value in READY.items() if key != "luminance"}
    brief = [{"name": "a", "stimulus_ms": 25}]
    file = write_experiment(tmp_path, uncalibrated, timing=QUICK, conditions=brief)
    with pytest.raises(InputError, match=r'why: --excuse durations --amend "REASON"'):
        run(file, "AB", amend="no meter", excuse=["calibration"])
    log = run(file, "AB", amend="no meter", excuse=["calibration", "durations"], max_trials=1).log
    session = read_session(log)
    assert not session.header.pilot and "uncalibrated" in session.header.warnings[0]
    assert session.events[0].data["excused"] == ["calibration", "durations"]
    with pytest.raises(InputError, match="uncalibrated"):
        run(file, "AB")
    with pytest.raises(InputError, match="needs its reason"):
        Amendment(None, ("durations",))
    with pytest.raises(InputError, match=r"takes calibration, .* not 'disk'"):
        Amendment("why", ("disk",))
