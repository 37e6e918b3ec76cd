"""Every release opens the files of every earlier one, and finds in them what was stored."""

import csv
import json
import re
import runpy
import shutil
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pytest

from metamerlab import __version__
from metamerlab.analysis.trials import read_trials
from metamerlab.calibration.fit import fit_display
from metamerlab.calibration.readings import read_readings
from metamerlab.experiment.as_shown import summarize
from metamerlab.formats.gaze_samples import read_gaze_samples
from metamerlab.formats.inspection import inspect
from metamerlab.formats.learned import is_learned, read_learned
from metamerlab.formats.profile import read_profile
from metamerlab.formats.session import as_line, read_session
from metamerlab.formats.stimulus_set import StimulusSet, digest
from metamerlab.rig.experiment import open_experiment
from metamerlab.rig.observers import Parametric
from metamerlab.rig.simulate import simulate
from metamerlab.stimuli.build import build

RELEASED = Path(__file__).with_name("released")


def each(pattern, learned=False):
    paths = sorted(path for path in RELEASED.glob(pattern) if is_learned(path) == learned)
    assert paths
    names = [path.relative_to(RELEASED).as_posix() for path in paths]
    return pytest.mark.parametrize("path", paths, ids=names)


def assert_holds(read, stored):
    """Everything stored was read. A later release may add keys."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(read[key], value)
    elif isinstance(stored, list):
        for pair in zip(read, stored, strict=True):
            assert_holds(*pair)
    else:
        assert read == (stored.isoformat() if hasattr(stored, "isoformat") else stored)


def test_this_release_has_its_files():
    assert (RELEASED / __version__).is_dir(), "run tests/formats/released/write.py"
    assert (RELEASED / "under-way" / __version__).is_dir(), "run released/under_way.py"


@each("[0-9]*/*.toml")
def test_protocols_and_profiles(path):
    assert_holds(inspect(path), tomllib.loads(path.read_text(encoding="utf-8")))


@each("[0-9]*/*.h5")
def test_stimulus_sets(path):
    with h5py.File(path, locking=False) as raw, StimulusSet(path) as stored:
        assert_holds(stored.header.model_dump(mode="json"), json.loads(raw["header"][()]))
        for row, pixels in zip(map(json.loads, raw["index"]), raw["images"], strict=True):
            assert_holds(stored.stimuli[row["id"]].model_dump(mode="json"), row)
            assert np.array_equal(stored.image(row["id"]), pixels)
        assert stored.notes().keys() == raw["notes"].keys() != set()


@each("[0-9]*/*.h5", learned=True)
def test_trained_models(path):
    """Each system's own tests check what its models predict."""
    model = read_learned(path)
    with h5py.File(path, locking=False) as raw:
        assert_holds(model.header.model_dump(mode="json"), json.loads(raw["header"][()]))
        np.testing.assert_equal(model.arrays, {k: x[()] for k, x in raw["arrays"].items()})


@each("[0-9]*/sessions/*.jsonl")
def test_logs(path):
    header, *lines = map(json.loads, path.read_bytes().splitlines())
    session = read_session(path)
    assert session.header.simulated
    assert_holds(session.header.model_dump(mode="json"), header)
    for kind, records in (("attempt", session.attempts), ("event", session.events)):
        stored = [line for line in lines if line["record"] == kind]
        assert_holds([json.loads(as_line(record)) for record in records], stored)
    answers = [line["correct"] for line in lines if line.get("outcome") == "completed"]
    assert read_trials(path).rows["n_correct"].tolist() == answers != []


@each("[0-9]*/sessions/*.jsonl")
def test_a_protocol_still_finds_the_stimuli_that_its_log_showed(path):
    header, folder = read_session(path).header, path.parents[1]
    protocol = folder / ("pairs.toml" if header.level else "protocol.toml")
    with open_experiment(protocol) as opened:
        assert opened.protocol == header.protocol and opened.profile == header.profile
        assert digest(opened.selection.stimuli) == header.stimulus_hash
        assert header.level or summarize(opened.protocol.stimuli, opened.stored, opened.profile)


@each("[0-9]*/sessions/*_metamers_*.jsonl")
def test_an_unfinished_session_resumes(path, tmp_path):
    folder = shutil.copytree(path.parents[1], tmp_path / "copy")
    lines = path.read_bytes().splitlines(keepends=True)
    (folder / "sessions" / path.name).write_bytes(b"".join(lines[:-3]))
    (log,) = simulate(folder / "protocol.toml", Parametric(0.5, 4), folder / "sessions", name="sim")
    assert "resume" in [event.kind for event in read_session(log).events]
    shown = [read_trials(file).rows[["scaling", "answer"]].to_numpy() for file in (log, path)]
    assert sorted(map(tuple, shown[0])) == sorted(map(tuple, shown[1]))


def assert_goes_on_as_its_release_would(folder):
    go_on = runpy.run_path(str(RELEASED / "under_way.py"))["go_on"]
    assert go_on(folder) == json.loads((folder / "next.json").read_bytes())


@each("under-way/*/")
def test_a_study_under_way_keeps_its_pixels_and_schedule(path, tmp_path):
    assert_goes_on_as_its_release_would(shutil.copytree(path, tmp_path / "copy"))


@each("under-way/*/")
def test_a_study_under_way_keeps_them_when_its_analysis_is_edited(path, tmp_path):
    folder = shutil.copytree(path, tmp_path / "copy")
    file = folder / "adaptive.toml"
    file.write_text(file.read_text().partition("[analysis]")[0])
    assert_goes_on_as_its_release_would(folder)
    (log, _) = simulate(file, Parametric(0.5, 4), folder / "sessions", name="newcomer")
    # Only up to 0.2.0 did the schedule follow the link in [analysis].
    assert read_session(log).header.schedule_link == ("oddity" if path.name == "0.2.0" else "abx")


@each("under-way/*/")
def test_a_study_under_way_keeps_them_after_a_photograph_is_replaced(path, tmp_path, cli):
    folder = shutil.copytree(path, tmp_path / "copy")
    np.save(folder / "clouds.npy", np.load(folder / "clouds.npy").T)
    cli("build", folder / "constant.toml", "--workers", 1, "--device", "cpu")
    assert_goes_on_as_its_release_would(folder)


@each("under-way/*/")
def test_a_study_under_way_keeps_them_after_another_build(path, tmp_path, cli):
    folder = shutil.copytree(path, tmp_path / "copy")
    cli("build", folder / "constant.toml", "--workers", 1, "--device", "cpu")
    assert_goes_on_as_its_release_would(folder)


def test_a_study_of_0_2_0_is_not_mended_until_its_logs_are_gone(tmp_path):
    folder = shutil.copytree(RELEASED / "0.2.0", tmp_path / "copy")
    with StimulusSet(folder / "stimuli.h5") as stored:
        before = digest(stored.stimuli.values())
    kept = build(folder / "protocol.toml", workers=1)
    assert kept.spoiled and digest(kept.selection.stimuli) == before
    assert any("left as they are" in warning for warning in kept.warnings)
    shutil.rmtree(folder / "sessions")
    mended = build(folder / "protocol.toml", workers=1)
    assert mended.made == len(kept.spoiled) and not mended.spoiled


@each("[0-9]*/sessions/*.gaze")
def test_gaze_samples(path):
    first, _, rows = path.read_bytes().partition(b"\n")
    stored = np.frombuffer(rows, list(map(tuple, json.loads(first)["columns"])))
    samples = read_gaze_samples(path).samples
    for name in stored.dtype.names:
        np.testing.assert_array_equal(samples[name], stored[name])
    assert len(stored) == read_session(path.with_suffix(".jsonl")).attempts[-1].gaze_rows[1]


@each("[0-9]*/study.zip")
def test_archives(path):
    archived, loose = (read_trials(data).rows for data in (path, path.with_name("sessions")))
    assert sorted(archived["n_correct"]) == sorted(loose["n_correct"]) != []


@each("[0-9]*/readings.csv")
def test_readings(path):
    readings = read_readings(path)
    stored = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    assert sorted(readings.table["luminance_cd_m2"]) == sorted(
        float(row["luminance_cd_m2"]) for row in stored
    )
    then = read_profile(path.with_name("rig.toml")).luminance.luminance_cd_m2
    now = fit_display(readings).curves["gray"].luminance_cd_m2
    assert now == pytest.approx(then, abs=0.01 * then[-1])


@each("[!_]*/")
def test_no_file_names_the_machine_that_wrote_it(path):
    for file in (file for file in path.rglob("*") if file.is_file()):
        assert not re.search(rb"""["' ,](/\w{3,}/\w{3,}|[A-Z]:\\+\w{3,})""", file.read_bytes()), (
            file
        )
