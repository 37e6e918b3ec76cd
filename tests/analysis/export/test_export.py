import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.asc import asc_block
from support.rigs import QUICK, write_experiment

from metamerlab.analysis.export import bids
from metamerlab.analysis.export.rows import in_tenths, new_folder
from metamerlab.analysis.export.tidy import _as_text, export_csv
from metamerlab.analysis.fitting import fit
from metamerlab.errors import InputError
from metamerlab.formats.gaze_samples import read_gaze_samples
from metamerlab.formats.session import read_session
from metamerlab.formats.tables import read_table, write_table
from metamerlab.rig.observers import Parametric
from metamerlab.rig.simulate import simulate

OBSERVERS = ("007", "Zoe", "Zoë")


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiment")
    blocks = {"repeats": 8, "sessions": 2, "practice_trials": 2}
    protocol = write_experiment(folder, timing=QUICK, blocks=blocks, conditions=[{"name": "=1+1"}])
    for seed, name in enumerate(OBSERVERS):
        simulate(protocol, Parametric(0.3, 3), folder / "sessions", seed=seed, name=name)
    return folder / "sessions"


def first_log(sessions):
    return read_session(min(sessions.glob("*007*.jsonl")))


def test_the_tables_hold_every_attempt_and_sample_and_give_the_same_fit(sessions, verb, tmp_path):
    verb("export", sessions, "--gaze", "--out", tmp_path)
    logs = [read_session(path) for path in sessions.glob("*.jsonl")]
    attempts = read_table(tmp_path / "attempts.csv", ["observer"])
    assert len(attempts) == sum(len(log.attempts) for log in logs)
    assert set(attempts.text("observer")) == set(OBSERVERS)
    assert set(pd.read_csv(tmp_path / "trials.csv")["condition"]) == {"'=1+1"}
    for direct, exported in zip(fit(sessions), fit(tmp_path / "trials.csv"), strict=True):
        assert exported.n_trials == direct.n_trials < len(attempts)
        assert (exported.deviance, exported.gain) == pytest.approx((direct.deviance, direct.gain))

    log, overview = first_log(sessions), pd.read_csv(tmp_path / "sessions.csv")
    assert overview["complete"].tolist() == overview["simulated"].tolist() == [True] * 6
    gaze, attempt = pd.read_csv(tmp_path / overview["gaze_file"][0]), log.attempts[-1]
    rows = gaze[(gaze["trial"] == attempt.trial) & (gaze["attempt"] == attempt.attempt)]
    rows = rows[rows["eye"] == "right"]
    stored = read_gaze_samples(log.path).samples[slice(*attempt.gaze_rows)]
    np.testing.assert_allclose(rows["y_px"], stored["right_y_px"], atol=0.0501)
    np.testing.assert_allclose(rows["time_ms"], 1000 * stored["time_s"], atol=0.0501)


def test_bids_passes_the_validator(sessions, cli, tmp_path):
    cli("export", sessions, "--format", "bids", "--out", out := tmp_path / "bids")
    validator = shutil.which("bids-validator-deno", path=Path(sys.executable).parent)
    done = subprocess.run(
        [validator, out, "--format", "json", "--max-rows", "-1"], capture_output=True
    )
    issues = json.loads(done.stdout)["issues"]["issues"]
    assert [issue for issue in issues if issue["severity"] == "error"] == []
    assert done.returncode == 0
    assert {issue["code"] for issue in issues} <= {
        "JSON_KEY_RECOMMENDED",
        "SIDECAR_KEY_RECOMMENDED",
        "NO_AUTHORS",
        "TOO_FEW_AUTHORS",
    }
    people = pd.read_csv(out / "participants.tsv", sep="\t", dtype=str)
    assert people["participant_id"].tolist() == ["sub-007", "sub-Zoe", "sub-Zoex2"]
    assert tuple(people["observer"]) == OBSERVERS


@pytest.mark.parametrize("gap_s", [300, 0])
def test_bids_gaze_and_events_share_one_clock(sessions, tmp_path, monkeypatch, gap_s):
    """The validator checks neither the timing nor the screen's size."""
    monkeypatch.setattr(bids, "RUN_GAP_S", gap_s)
    log = first_log(sessions)
    bids.export_bids([log.path], tmp_path)
    run = 1 if gap_s else len(log.attempts)
    stem = f"{tmp_path}/sub-007/ses-1/beh/sub-007_ses-1_task-test_run-{run}_"
    event = pd.read_csv(stem + "events.tsv", sep="\t").iloc[-1]
    screen = json.loads(Path(stem + "events.json").read_text())["StimulusPresentation"]
    assert (screen["ScreenSize"], screen["ScreenDistance"]) == ([0.32, 0.24], 0.57)
    sidecar = json.loads(Path(stem + "recording-eye1_physio.json").read_text())
    physio = pd.read_csv(stem + "recording-eye1_physio.tsv.gz", sep="\t", names=sidecar["Columns"])
    assert np.diff(physio["timestamp"]) == pytest.approx(1000 / sidecar["SamplingFrequency"])

    attempt = log.attempts[-1]
    onset_s = attempt.flips_s[next(flip for phase, flip in attempt.phases if phase == "stimulus")]
    stored = read_gaze_samples(log.path).samples[slice(*attempt.gaze_rows)]
    expected = stored[f"{sidecar['RecordedEye']}_x_px"][stored["time_s"] >= onset_s - 1e-6]
    row = int(
        np.ceil((event["onset_1"] - sidecar["StartTime"]) * sidecar["SamplingFrequency"] - 1e-3)
    )
    np.testing.assert_allclose(physio["x_coordinate"][row:], expected, atol=0.0501)


def test_a_recording_exports_its_samples_and_messages(shared_data, tmp_path):
    messages, samples = export_csv([shared_data / "gaze/bino1000.asc.gz"], tmp_path)
    rows = pd.read_csv(samples)
    assert rows["eye"].value_counts().to_dict() == {"left": 3467, "right": 3467}
    assert rows.iloc[0].tolist() == [1, "left", 7427362, 502.3, 411.1, 1103]
    assert "DISPLAY_COORDS 0 0 1023 767" in pd.read_csv(messages)["message"].tolist()


def test_nothing_is_overwritten_counted_twice_or_left_half_written(sessions, tmp_path):
    copy = shutil.copy(first_log(sessions).path, tmp_path)
    with pytest.raises(InputError, match="not an empty folder"):
        export_csv([sessions], tmp_path)
    with pytest.raises(InputError, match="copies of one session"):
        export_csv([sessions, copy], tmp_path / "out")
    with pytest.raises(InputError, match="copy it beside its log"):
        bids.export_bids([copy], tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


@given(st.lists(st.integers(-(10**6), 10**6) | st.integers(-20, 20) | st.none(), min_size=1))
def test_gaze_is_written_as_python_writes_it(tenths):
    values = np.array(tenths, float) / 10
    table = in_tenths(1e9 + values, np.tile(values[:, None] - 0.01, 3).astype(np.float32))
    expected = [f"{1e9 + v:.1f},{v:.1f},{v:.1f},{v:.1f}".replace("nan", "n/a") for v in values]
    assert table.write_csv(null_value="n/a").splitlines()[1:] == expected


def test_cells_are_defused_and_quoted_as_in_every_other_table(tmp_path):
    texts = ["=1", "+a", "-a", "@a", "\ta", "a=1", "a,b", 'a"b', "a\n=b", "$0", "Zoë", "", None]
    columns = {"text": texts, "number": [-0.5] * len(texts), "flag": [True] * len(texts)}
    write_table(tmp_path / "a.csv", pd.DataFrame({"key": "=x", "none": None} | columns))
    ours = _as_text({"key": "=x", "none": None}, columns).write_csv()
    assert ours.encode() == (tmp_path / "a.csv").read_bytes()


@pytest.fixture
def cut_recording(tmp_path):
    text = "MSG\t1010 8 image_onset\n" + asc_block(1010, {"LEFT": np.ones((5, 3))})
    (tmp_path / "a.asc").write_text(text[: text.index("END")])
    return tmp_path / "a.asc"


def test_messages_are_exported_at_the_time_they_tell_of(cut_recording, tmp_path):
    warnings = []
    messages, _ = export_csv([cut_recording], tmp_path / "out", warn=warnings.append)
    assert pd.read_csv(messages).to_numpy().tolist() == [[1002, "image_onset", 8]]
    assert ["cut short" in warning for warning in warnings] == [True]


KILLED = """
import os, sys
from pathlib import Path
from metamerlab.analysis.export.rows import new_folder
rename = Path.rename
Path.rename = lambda *paths: (rename(*paths), os._exit(9))
with new_folder(Path(sys.argv[1])) as folder:
    (folder / "one.csv").touch()
    (folder / "two.csv").touch()
    if sys.argv[2] == "writing":
        os._exit(9)
"""


@pytest.mark.parametrize("when", ["writing", "moving"])
def test_a_killed_export_goes_on_and_spares_what_is_not_its_own(cut_recording, tmp_path, when):
    out = tmp_path / "out"
    assert subprocess.run([sys.executable, "-c", KILLED, out, when]).returncode == 9
    (out / "mine.txt").touch()
    with pytest.raises(InputError, match=r"it holds mine\.txt"):
        export_csv([cut_recording], out)
    (out / "mine.txt").rename(out / ".mine")
    assert [path.name for path in export_csv([cut_recording], out)] == ["a-messages.csv", "a.csv"]
    assert sorted(path.name for path in out.iterdir()) == [".mine", "gaze"]


def test_a_second_export_leaves_a_running_one_alone(cut_recording, tmp_path):
    with new_folder(tmp_path / "out") as folder:
        (folder / "one.csv").touch()
        with pytest.raises(InputError, match="another export"):
            export_csv([cut_recording], tmp_path / "out")
    assert (tmp_path / "out/one.csv").exists()


def test_where_chooses_whole_sessions(sessions, verb, tmp_path):
    where = ("--where", "observer != Zoe", "--where", "session>=2")
    assert "observer != Zoe and" in verb("export", sessions, *where, "--out", tmp_path / "a").stdout
    rows = pd.read_csv(tmp_path / "a/sessions.csv", dtype=str)
    assert rows[["observer", "session"]].to_numpy().tolist() == [["007", "2"], ["Zoë", "2"]]
    bids.export_bids([sessions], tmp_path / "b", where="observer=007")
    assert [path.name for path in (tmp_path / "b").glob("sub-*")] == ["sub-007"]
    with pytest.raises(InputError, match="exported whole"):
        export_csv([sessions], tmp_path / "c", where="scaling>0.3")


def test_logs_are_checked_and_analyzed_as_for_a_fit(sessions, tmp_path):
    study = shutil.copytree(sessions.parent, tmp_path / "study")
    with (study / "protocol.toml").open("a") as file:
        file.write("\n[analysis]\nlapse = 0.03\n")
    log, warnings = first_log(study / "sessions"), []
    lines = log.path.read_bytes().splitlines(keepends=True)
    log.path.write_bytes(b"".join(lines[:9]))
    export_csv([log.path], tmp_path / "a", warn=warnings.append)
    assert "unfinished" in warnings[0]
    assert set(pd.read_csv(tmp_path / "a/trials.csv")["protocol_lapse"]) == {0.03}
    rerun = b"".join(lines).replace(log.header.session_id.encode(), b"0" * 32)
    log.path.with_name("again.jsonl").write_bytes(rerun)
    with pytest.raises(InputError, match="both session 1 of observer 007"):
        export_csv([log.path.parent], tmp_path / "b")
    log.path.write_bytes(b"".join(lines[:9] + lines[5:]))
    with pytest.raises(InputError, match="is repeated"):
        bids.export_bids([log.path], tmp_path / "b")
