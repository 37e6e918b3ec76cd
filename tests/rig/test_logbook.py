"""An observer goes on where they stopped, whatever has been moved, renamed, edited or rebuilt."""

import shutil
from contextlib import suppress

import numpy as np
import pytest
from support.rigs import QUICK, STIMULI, flip_a_bit, repaint, write_experiment

from metamerlab.errors import InputError
from metamerlab.formats.session import read_session
from metamerlab.rig.observers import Parametric, Perceiving
from metamerlab.rig.session.status import Operator
from metamerlab.rig.simulate import simulate

TWO_DAYS = {"timing": QUICK, "blocks": {"repeats": 2, "sessions": 2}}
UNTRACKED = TWO_DAYS | {"fixation": {"tracked": False}}


class Stop(Exception):
    pass


def sit(file, until=None, name="AB", observer=None):
    """Simulate up to (session, trials done), or else to the end."""

    def progress(status):
        if (status.session, status.done) == until:
            if not status.done:
                status.log.unlink()
            raise Stop

    with suppress(Stop):
        observer, out = observer or Parametric(0.4, 4), file.with_name("sessions")
        return simulate(file, observer, out, name=name, operator=Operator(progress))


def logs_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.jsonl"))


@pytest.mark.parametrize("until", [(1, 3), (2, 0)])
@pytest.mark.parametrize("to", ["sessions/done/a.jsonl", "sessions/AB day 1.jsonl", "kept/a.jsonl"])
def test_a_moved_log_is_not_repeated(tmp_path, to, until):
    file = write_experiment(tmp_path, **UNTRACKED)
    sit(file, until)
    (tmp_path / to).parent.mkdir(exist_ok=True)
    (tmp_path / "sessions/sub-ab_test_ses-01.jsonl").rename(tmp_path / to)
    (tmp_path / "notes.jsonl").write_bytes(b"\xff not a log\n")
    logs = sit(file)
    assert logs == [tmp_path / to, tmp_path / "sessions/sub-ab_test_ses-02.jsonl"]
    assert len(logs_in(tmp_path)) == 3
    assert [len(read_session(log).attempts) for log in logs] == [6, 6]


def test_of_a_log_and_its_backup_the_longer_goes_on(tmp_path):
    file = write_experiment(tmp_path, **TWO_DAYS)
    sit(file, (1, 2))
    backup = shutil.copytree(tmp_path / "sessions", tmp_path / "backup")
    before = {path: path.read_bytes() for path in backup.iterdir()}
    sit(file, (1, 4))
    (tmp_path / "sessions").rename(tmp_path / "moved")
    assert sit(file)[0].parent.name == "moved"
    assert before == {path: path.read_bytes() for path in backup.iterdir()}


def test_a_session_that_was_done_twice_is_named(tmp_path):
    for copy in "ab":
        sit(write_experiment(tmp_path / copy, **UNTRACKED), (2, 0))
    other = (tmp_path / "b/sessions").rename(tmp_path / "a/sessions/other")
    with pytest.raises(InputError, match=r"other.*did session 1 twice"):
        sit(tmp_path / "a/protocol.toml")
    other.rename(tmp_path / "outside")
    assert len(sit(tmp_path / "a/protocol.toml")) == 2


def test_a_log_under_the_next_session_s_name_is_not_added_to(tmp_path):
    file = write_experiment(tmp_path, **UNTRACKED)
    sit(file, (2, 0))
    first = tmp_path / "sessions/sub-ab_test_ses-01.jsonl"
    first.rename(first.with_name("sub-ab_test_ses-02.jsonl"))
    with pytest.raises(InputError, match="holds session 1"):
        sit(file)


@pytest.mark.parametrize("name", ["Experiment 1", "TEST"])
def test_a_new_name_is_refused_and_a_new_file_name_changes_nothing(tmp_path, name):
    sit(write_experiment(tmp_path, **UNTRACKED), (2, 0))
    with pytest.raises(InputError, match=r"under the name 'test'.*Put that name back"):
        sit(write_experiment(tmp_path, **UNTRACKED, name=name))
    sit(write_experiment(tmp_path, **UNTRACKED).rename(tmp_path / "final.toml"))
    assert logs_in(tmp_path) == [f"sessions/sub-ab_test_ses-0{k}.jsonl" for k in (1, 2)]


@pytest.mark.parametrize(
    "change",
    [
        {"task": {"kind": "oddity"}},
        {"stimuli": {"photographs": ["skimage:brick"]}},
        {"stimuli": {"seeds": 2}},
    ],
)
def test_another_protocol_of_the_study_starts_at_session_1(tmp_path, change):
    sit(write_experiment(tmp_path, **UNTRACKED), (2, 0))
    whole_set = (tmp_path / "stimuli.h5").read_bytes()
    file = write_experiment(tmp_path, **UNTRACKED, **change, name="other")
    (tmp_path / "stimuli.h5").write_bytes(whole_set)
    assert [log.name for log in sit(file)] == [f"sub-ab_other_ses-0{k}.jsonl" for k in (1, 2)]


def test_the_analysis_does_not_steer_an_adaptive_schedule(tmp_path):
    def guess(frames, rng):
        return np.array([[abs(a - b).mean() + rng.random() for a in frames] for b in frames])

    shown = []
    for k, analysis in enumerate([{}, {"link": "oddity", "lapse": 0.2}]):
        sections = UNTRACKED | {"blocks": {"repeats": 8, "schedule": "adaptive"}}
        file = write_experiment(tmp_path / str(k), **sections, analysis=analysis)
        (log,) = sit(file, observer=Perceiving(guess))
        shown.append([attempt.scaling for attempt in read_session(log).attempts])
    assert shown[0] == shown[1] and len(set(shown[0])) > 1


def hashes(logs):
    return [read_session(log).header.stimulus_hash for log in logs]


@pytest.mark.parametrize("until", [(1, 3), (2, 0)])
@pytest.mark.parametrize("added", [[], ["skimage:grass"]])
def test_an_observer_keeps_the_earlier_set_and_a_newcomer_gets_the_new(tmp_path, until, added):
    file = write_experiment(tmp_path, **UNTRACKED)
    sit(file, until)
    (tmp_path / "stimuli.h5").rename(tmp_path / "stimuli.earlier-1.h5")
    write_experiment(tmp_path, stimuli={"photographs": STIMULI["photographs"] + added}, **UNTRACKED)
    repaint(tmp_path / "stimuli.h5", lambda _, image: 1 - image)
    logs = sit(file)
    header = read_session(logs[1]).header
    assert header.stimulus_set == "../stimuli.earlier-1.h5" and "earlier-1" in header.warnings[0]
    first, second = hashes(logs)
    assert first == second != hashes(sit(file, name="CD"))[0]


@pytest.mark.parametrize("until", [(1, 3), (2, 0)])
def test_an_observer_goes_on_after_a_damaged_image_is_made_anew(tmp_path, until):
    file = write_experiment(tmp_path, **UNTRACKED | {"blocks": {"repeats": 3, "sessions": 3}})
    sit(file, until)
    damaged = flip_a_bit(shutil.copy(tmp_path / "stimuli.h5", tmp_path / "stimuli.earlier-1.h5"), 5)
    repaint(tmp_path / "stimuli.h5", lambda s, image: 1 - image if s.id == damaged else image)
    sit(file, (3, 0))
    logs = sit(file)
    first, second, third = hashes(logs)
    assert first != second == third
    assert "built anew" in read_session(logs[1]).header.warnings[0]
