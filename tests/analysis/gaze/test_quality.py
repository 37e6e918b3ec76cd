import json

import numpy as np
import pytest
from support.asc import asc_block
from support.rigs import QUICK, write_experiment

from metamerlab.analysis.gaze.quality import gaze_quality
from metamerlab.analysis.gaze.read import read_recording
from metamerlab.errors import InputError
from metamerlab.formats.gaze_samples import gaze_path, read_gaze_samples
from metamerlab.formats.session import read_session
from metamerlab.rig.observers import Parametric
from metamerlab.rig.simulate import simulate


def test_known_noise_blinks_and_gaps_are_recovered(tmp_path):
    samples = np.random.default_rng(0).normal(500, 2, (15_000, 3))  # 0.05° on each axis.
    samples[np.arange(15_000) // 330 % 2 == 0, 0] += 200  # Saccades must not count as noise.
    for start, stop in [(1000, 1040), (3000, 3060), (5000, 5002), (9000, 9500)]:
        samples[start:stop] = np.nan
    lines = asc_block(0, {"RIGHT": samples}, 500).splitlines()
    del lines[100:107]
    (tmp_path / "a.asc").write_text("\n".join(lines))
    quality = gaze_quality(read_recording(tmp_path / "a.asc"))
    eye = quality.eyes["right"]
    assert (eye.blinks, eye.median_blink_ms, eye.long_losses) == (2, 100, 1)
    assert (eye.lost_share, quality.skipped_samples) == (602 / 14_993, 7)
    assert eye.blinks_per_minute == pytest.approx(4, rel=1e-3)
    assert eye.precision_sd_deg == pytest.approx(0.05 * 2**0.5, rel=0.03)
    assert eye.precision_rms_deg == pytest.approx(0.1, rel=0.03)


@pytest.fixture
def log(tmp_path):
    protocol = write_experiment(tmp_path, timing=QUICK)
    return simulate(protocol, Parametric(0.4, 3), tmp_path / "sessions")[0]


def rewrite(log, samples):
    head = gaze_path(log).read_bytes().partition(b"\n")[0]
    gaze_path(log).write_bytes(head + b"\n" + samples.tobytes())


def test_a_sessions_drift_is_recovered(log, cli):
    session, samples = read_session(log), read_gaze_samples(log).samples.copy()
    (x, y), ppd = session.header.fixation_px, session.header.profile.screen.pixels_per_degree
    samples["right_x_px"], samples["right_y_px"] = x + 0.5 * ppd * samples["time_s"] / 60, y
    rewrite(log, samples)
    found = json.loads(cli("gaze", log, "--json").stdout)
    assert (found["samples"], found["rate_hz"], found["simulated"]) == (len(samples), 250, True)
    assert found["eyes"]["right"]["drift_deg_per_minute"] == pytest.approx(0.5, rel=0.01)
    logged = [e.data["offset_deg"] for e in session.events if e.kind == "drift_check"]
    assert [check["error_deg"] for check in found["checks"]] == logged != []


def test_a_session_at_2000_hz_keeps_its_rate_if_each_stamp_comes_twice(log):
    samples = read_gaze_samples(log).samples.copy()
    samples["tracker_ms"] = np.arange(len(samples)) // 2
    rewrite(log, samples)
    quality = gaze_quality(read_recording(log))
    assert (quality.recording.rate_hz, quality.recording.time_ms.size) == (2000, len(samples))
    assert quality.skipped_samples <= len(quality.recording.blocks)  # One may start on a second.


def test_a_change_of_eye_is_not_lost_signal(log):
    before = gaze_quality(read_recording(log)).eyes["right"]
    samples, half = (
        read_gaze_samples(log).samples.copy(),
        read_session(log).attempts[9].gaze_rows[0],
    )
    for part in ("x_px", "y_px"):
        samples[f"left_{part}"][half:] = samples[f"right_{part}"][half:]
        samples[f"right_{part}"][half:] = np.nan
    rewrite(log, samples)
    after = gaze_quality(read_recording(log)).eyes
    assert (after["right"].samples, after["left"].samples) == (half, len(samples) - half)
    assert after["left"].blinks + after["right"].blinks == before.blinks


def test_samples_that_do_not_belong_to_the_log_are_refused(log):
    data, session_id = gaze_path(log).read_bytes(), read_session(log).header.session_id
    for changed, message in [
        (data[:-400], "missing"),
        (data.replace(session_id.encode(), b"other"), "another session"),
    ]:
        gaze_path(log).write_bytes(changed)
        with pytest.raises(InputError, match=message):
            read_recording(log)
