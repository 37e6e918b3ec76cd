import math
import re
import shutil

import numpy as np
import pytest
from support.fake_eyelink import (
    ADDRESS,
    INVALID_MODE,
    LOST_DATA,
    MISSING,
    pylink,
    real_gaze,
    steady_gaze,
)
from support.rigs import QUICK, Recorder, bench, design_counts, write_experiment

from metamerlab.analysis.gaze.read import read_recording
from metamerlab.formats.gaze_samples import read_gaze_samples
from metamerlab.formats.profile.devices import TrackerSettings
from metamerlab.formats.session import is_finished, read_session
from metamerlab.rig.backends import eyelink
from metamerlab.rig.checks.live import AcceptanceChecks
from metamerlab.rig.devices import Devices, KeyPress, TrackerError
from metamerlab.rig.devices.needs import device_faults

CENTER, PPD = (159, 119), 9.948
STEADY = (*CENTER, 900)
RECORDINGS = ["bino1000", "binoRemote250", "mono2000", "mono250", "monoRemote500"]


@pytest.fixture
def file(tmp_path):
    return write_experiment(tmp_path, timing=QUICK)


def events(session, kind):
    return [event.data for event in session.events if event.kind == kind]


def link_eyes(degrees):
    """A recorded sample, around our fixation point, as the link would give it."""
    eyes = [
        (MISSING, MISSING, 0)
        if math.isnan(x)
        else (CENTER[0] + PPD * x, CENTER[1] + PPD * y, pupil)
        for x, y, pupil in degrees.tolist()
    ]
    return eyes if len(eyes) == 2 else [None, *eyes]


def test_a_session_follows_the_documented_order_and_its_edf_is_verified(tmp_path, monkeypatch):
    name = "7 Zoë's\n" + "x" * 50
    file = write_experiment(tmp_path, timing=QUICK, conditions=[{"name": name}])
    with bench(file) as parts:
        fake = parts.eyelink(monkeypatch.setattr, lambda _: (STEADY, STEADY), 2000)
        fake.drift_results = [27, 0]
        session = parts.run()
    assert fake.settings["screen_pixel_coords"] == "0 0 319 239"
    assert fake.settings["screen_phys_coords"] == "-160.0 120.0 160.0 -120.0"
    assert fake.settings["screen_distance"] == "570"
    assert fake.settings["link_sample_data"].endswith("HTARGET")
    assert (fake.drift_checks, len(events(session, "calibration"))) == (2, 2)
    (transfer,) = events(session, "transfer")
    assert (transfer["problem"], transfer["attempts"]) == (None, 12)
    assert "ERROR 0.31 avg." in transfer["checks"][0]
    assert session.path.with_name(transfer["file"]).stat().st_size == transfer["bytes"]
    texts = [text for _, text in fake.messages]
    assert {"TRIALID 12.1", f"!V TRIAL_VAR condition 7 Zo__s_{'x' * 50}"} <= set(texts)
    onsets = [
        a.flips_s[k] for a in session.attempts for phase, k in a.phases if phase == "stimulus"
    ]
    assert [t for t, text in fake.messages if text == "PHASE stimulus"] == pytest.approx(onsets)
    samples = read_gaze_samples(session.path).samples
    assert len(samples) == len(fake.delivered) > 20_000
    assert (samples["left_x_px"] == 159).all() and (samples["right_y_px"] == 119).all()
    assert samples["tracker_ms"] - 1000 * samples["time_s"] == pytest.approx(7_000_000)


@pytest.mark.parametrize(
    ("bad", "outcome"),
    [
        ((None, (MISSING, MISSING, 0)), "signal_lost"),
        ((None, (1e8, 1e8, 900)), "signal_lost"),
        ((None, (math.nan, math.nan, 900)), "signal_lost"),
        ((None, (*CENTER, 0)), "signal_lost"),
        (None, "signal_lost"),
        (LOST_DATA, "signal_lost"),
        (((159, 150, 900), STEADY), "fixation_break"),
        (((MISSING, MISSING, 0), STEADY), "completed"),
    ],
)
def test_track_loss_never_passes_for_gaze(file, monkeypatch, bad, outcome):
    with bench(file) as parts:
        good = (None, STEADY)
        fake = parts.eyelink(
            monkeypatch.setattr, lambda t: bad if t > 0.5 and fake.recordings == 1 else good
        )
        assert parts.run(1).attempts[0].outcome == outcome


@pytest.mark.parametrize("name", RECORDINGS)
def test_replayed_gaze_never_gets_a_stimulus_frame_after_leaving(
    file, shared_data, monkeypatch, name
):
    rate_hz, samples, fixations = real_gaze(shared_data / "gaze" / f"{name}.asc.gz")
    # The six stretches of 0.3 s, from the start of a fixation, in which gaze goes farthest.
    ahead = round(0.3 * rate_hz)
    reach = {
        f.start: np.nanmax(abs(samples[f.start :][:ahead] - samples[f.start])[..., :2])
        for f in fixations
    }
    starts = sorted(reach, key=reach.get)[-6:]

    def gaze(time_s):
        """Hold the start of a real fixation, then replay it and the saccades that followed."""
        if fake.recordings > len(starts):
            return None, STEADY
        first = starts[fake.recordings - 1]
        row = min(first + max(0, round((time_s - 0.45) * rate_hz)), len(samples) - 1)
        return link_eyes(samples[row] - samples[first] * [1, 1, 0])

    class Strict(Recorder):
        def show(self, scene):
            if scene.phase == "stimulus":
                eyes = [eye for pair in fake.delivered for eye in pair if eye]
                assert all(math.dist(eye[:2], CENTER) <= 1.501 * PPD for eye in eyes)
            if scene.phase not in ("gap", "stimulus"):
                fake.delivered.clear()
            return super().show(scene)

    with bench(file, Strict) as parts:
        fake = parts.eyelink(monkeypatch.setattr, gaze, rate_hz)
        attempts = parts.run(7).attempts
    left = any(a.outcome == "fixation_break" and a.shown_ms for a in attempts)
    assert left == (max(reach.values()) > 1.5) == (name != "binoRemote250")


def test_steady_fixation_with_real_noise_and_offsets_seldom_aborts(
    tmp_path, shared_data, monkeypatch
):
    rng, aborts, trials = np.random.default_rng(0), 0, 0
    for name in RECORDINGS:
        rate_hz, steady = steady_gaze(shared_data / "gaze" / f"{name}.asc.gz")
        # Every trial has the median offset that the public recordings show at a drift check.
        offsets = [[0.39 * math.cos(a), 0.39 * math.sin(a), 0] for a in rng.uniform(0, 7, 99)]
        starts = rng.integers(len(steady), size=99)

        def gaze(time_s, steady=steady, offsets=offsets, starts=starts, rate_hz=rate_hz):
            k = fake.recordings  # noqa: B023
            return link_eyes(
                steady[(starts[k] + round(time_s * rate_hz)) % len(steady)] + offsets[k]
            )

        with bench(write_experiment(tmp_path / name, blocks={"repeats": 4})) as parts:
            fake = parts.eyelink(monkeypatch.setattr, gaze, rate_hz)
            attempts = parts.run().attempts
        aborts, trials = aborts + len(attempts) - 24, trials + 24
        assert max(a.gaze.max_deviation_deg for a in attempts) > 0.5
    assert aborts / trials < 0.01


def test_a_tracker_that_drops_out_loses_nothing_and_its_edf_is_fetched_on_resuming(
    file, monkeypatch
):
    with bench(file) as parts, pytest.raises(TrackerError, match="Run the same command"):
        parts.eyelink(monkeypatch.setattr).drop_out_at = (5, 0.5)
        parts.run()
    assert [a.outcome for a in read_session(parts.log).attempts] == ["completed"] * 4 + [
        "interrupted"
    ]
    assert not list(file.parent.glob("sessions/*.edf"))
    with bench(file) as parts:
        parts.eyelink(monkeypatch.setattr)
        session = parts.run()
    assert list(design_counts(session.attempts).values()) == [1] * 12
    fetched = [(t["attempts"], t["problem"]) for t in events(session, "transfer") if "file" in t]
    assert fetched == [(5, None), (8, None)]
    assert len(list(file.parent.glob("sessions/*.edf"))) == 2


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda data: data + b"SESSION " + b"0" * 32, "this session alone"),
        (lambda data: data.replace(b"TRIALID 3.1", b""), "holds 11 attempts"),
        (None, "bytes arrived"),
    ],
)
def test_a_bad_transfer_is_reported(file, monkeypatch, damage, named):
    with bench(file) as parts, pytest.raises(TrackerError, match=named):
        fake = parts.eyelink(monkeypatch.setattr)
        receive = fake.receiveDataFile

        def faulty(src, dest):
            if damage:
                (fake.host / src).write_bytes(damage((fake.host / src).read_bytes()))
            return receive(src, dest) + (damage is None)

        fake.receiveDataFile = faulty
        parts.run()
    with bench(file) as parts:
        parts.eyelink(monkeypatch.setattr)
        assert is_finished(parts.run().events)
    assert len(list(file.parent.glob("sessions/*.edf"))) == 1


def test_a_host_that_restarts_gets_its_settings_and_a_new_clock_on_resuming(file, monkeypatch):
    with bench(file) as parts, pytest.raises(TrackerError, match="Run the same command"):
        fake = parts.eyelink(monkeypatch.setattr)
        parts.progress = lambda status: status.done == 3 and fake.restart()
        parts.run()
    shutil.rmtree(fake.host)  # It has lost the open file too.
    with bench(file) as parts:
        parts.eyelink(monkeypatch.setattr).epoch_ms = 0
        session = parts.run()
    assert "could not be fetched" in parts.warnings[0] and is_finished(session.events)
    assert [a.outcome for a in session.attempts] == ["completed"] * 12
    samples = read_gaze_samples(session.path).samples
    assert (np.diff(samples["time_s"]) > 0).all() and (np.diff(samples["tracker_ms"]) < 0).any()


def test_passing_faults_are_retried_and_lasting_ones_pause_the_session(file, monkeypatch):
    with bench(file) as parts:
        fake = parts.eyelink(monkeypatch.setattr)
        fake.drift_results = [INVALID_MODE] * 5
        fake.failed_starts, fake.abort_at = 2, (3, 0.5)
        session = parts.run()
    drift, stopped = (fault["reason"] for fault in events(session, "tracker_fault"))
    assert INVALID_MODE in drift and "stopped at the host" in stopped
    assert parts.warnings == [drift, stopped] and "cable" not in drift + stopped
    assert [a.outcome for a in session.attempts[1:4]] == ["completed", "interrupted", "completed"]
    assert list(design_counts(session.attempts).values()) == [1] * 12
    assert events(session, "transfer")[0]["problem"] is None


def test_an_overflow_counts_as_lost_gaze_but_not_in_the_next_recording(file, monkeypatch):
    with bench(file) as parts:
        parts.eyelink(monkeypatch.setattr)
        tracker = parts.tracker
    tracker.open_recording("A.EDF", "0" * 32)
    tracker.calibrate()
    tracker.begin_trial("1.1", "a")
    tracker.start()
    parts.display.wait(5)
    samples = np.array(tracker.drain())
    assert np.flatnonzero(np.isnan(samples[:, 5])).tolist() == [0]
    assert (np.diff(samples[:, 0]) > 0).all()
    parts.display.wait(5)
    tracker.stop()
    parts.display.wait(3600)
    tracker.start()
    samples = np.array(tracker.drain())
    assert not np.isnan(samples[:, 5]).any() and samples[0, 0] > 3600


def test_the_slowest_link_is_never_stale_at_the_least_limit_that_is_allowed(tmp_path, monkeypatch):
    profile = {"tracker": {"kind": "eyelink", "address": ADDRESS, "rate_hz": 250}}
    outcomes = {}
    for stale_ms in (10, 18):
        fixation = {"stale_ms": stale_ms, "acquire_limit_ms": 400}
        file = write_experiment(tmp_path / str(stale_ms), profile, timing=QUICK, fixation=fixation)
        with bench(file) as parts:
            parts.eyelink(monkeypatch.setattr).filter_level = 2
            parts.progress = lambda status, parts=parts: setattr(
                parts.display, "closed", bool(status.aborts)
            )
            seen = {attempt.outcome for attempt in parts.run(4).attempts}
        refused = bool(device_faults(parts.experiment.protocol, parts.experiment.profile))
        outcomes[stale_ms] = seen, refused
    assert outcomes == {10: ({"no_fixation"}, True), 18: ({"completed"}, False)}


def test_the_eye_may_change_between_blocks(tmp_path, monkeypatch):
    file = write_experiment(tmp_path, timing=QUICK, blocks={"repeats": 2, "trials_per_block": 4})
    eyes = [(STEADY, None), (None, STEADY), (STEADY, STEADY)]
    with bench(file) as parts:
        fake = parts.eyelink(monkeypatch.setattr, lambda _: eyes[(fake.recordings - 1) // 4])
        session = parts.run()
    samples = read_gaze_samples(session.path).samples
    for attempt in session.attempts:
        own = samples[slice(*attempt.gaze_rows)]
        lost = [np.isnan(own[f"{eye}_x_px"]).mean() for eye in ("left", "right")]
        assert attempt.outcome == "completed"
        assert lost == [eye is None for eye in eyes[attempt.block - 1]]


def test_a_portable_duo_that_refuses_a_rate_is_reported(file, monkeypatch):
    with bench(file) as parts:
        fake = parts.eyelink(monkeypatch.setattr)
        fake.version, fake.rates_hz = "EYELINK CL 6.12", (500, 1000)
        settings = TrackerSettings(kind="eyelink", address=ADDRESS, rate_hz=2000)
        rest = parts.experiment.layout, parts.display, parts.responder
        parts.tracker = eyelink.EyeLinkTracker(settings, *rest)
        session = parts.run(1)
    assert events(session, "tracker") == [{"host": fake.version, "refused": "sample_rate = 2000"}]
    assert "sample_rate = 2000" in parts.warnings[0]
    assert fake.settings["link_sample_data"].endswith("HTARGET")


def test_the_menu_is_shown_only_while_the_host_waits_at_its_own(file, monkeypatch):
    class Watching(Recorder):
        def show(self, scene):
            if "Tracker set-up" in scene.text:
                modes.add(fake.mode)
            return super().show(scene)

    modes = set()
    with bench(file, Watching) as parts:
        fake = parts.eyelink(monkeypatch.setattr)
        parts.run(1)
    assert modes == {pylink.IN_SETUP_MODE} and fake.drift_checks == 1


def test_gaze_reports_the_trackers_own_validation(file, monkeypatch):
    with bench(file) as parts:
        parts.eyelink(monkeypatch.setattr)
        log = parts.run(max_trials=2).path
    assert read_recording(log).checks == [("validation", None, "right", 0.31)]


def test_a_real_edf_can_be_verified_and_overwrites_nothing(file, shared_data, monkeypatch):
    with bench(file) as parts:
        fake = parts.eyelink(monkeypatch.setattr)
    real = (shared_data / "gaze" / "test_raw.edf").read_bytes()
    (fake.host / "REAL.EDF").write_bytes(real + b"SESSION " + b"a" * 32)
    (taken := file.with_name("real.edf")).write_bytes(b"other data")
    report = parts.tracker.fetch_recording("REAL.EDF", taken, "a" * 32, 20)
    assert (report["problem"], report["file"]) == (None, "real-2.edf")
    assert taken.read_bytes() == b"other data"
    assert any(re.match(r"!CAL VALIDATION .*ERROR [\d.]+ avg", line) for line in report["checks"])


def test_a_missing_tracker_or_address_is_an_error(file, monkeypatch):
    def nobody(address):
        raise RuntimeError("Could not connect")

    monkeypatch.setattr(pylink, "EyeLink", nobody)
    with bench(file) as parts:
        rest = parts.experiment.layout, parts.display, parts.responder
    with pytest.raises(TrackerError, match=r"No EyeLink answers at 127\.0\.0\.1"):
        eyelink.EyeLinkTracker(TrackerSettings(kind="eyelink", address="127.0.0.1"), *rest)
    with pytest.raises(TrackerError, match=r"no tracker\.address"):
        eyelink.EyeLinkTracker(TrackerSettings(), *rest)
    with pytest.raises(ValueError, match="needs `address`"):
        TrackerSettings(kind="eyelink")


def test_the_calibration_display_draws_targets_and_the_camera_and_passes_keys(file, monkeypatch):
    with bench(file) as parts:
        graphics = parts.eyelink(monkeypatch.setattr).graphics
    hooks = {n for n in vars(pylink.EyeLinkCustomDisplay) if n[0] != "_"} - {"draw_cross_hair"}
    assert hooks <= vars(type(graphics)).keys()

    def screen():
        return parts.display.capture(parts.display.shown[-1][0], (slice(0, 240), slice(0, 320)))

    for x, y in [(160, 120), (4, 4), (315, 235)]:
        graphics.draw_cal_target(x, y)
        assert np.mean(np.nonzero(screen()[..., 0] == 255), axis=1) == pytest.approx([y, x])
    graphics.draw_cross_hair = lambda: (
        graphics.draw_line(0, 100, 191, 100, pylink.PUPIL_BOX_COLOR),
        graphics.draw_lozenge(50, 110, 40, 20, pylink.SEARCH_LIMIT_BOX_COLOR),
    )
    graphics.setup_image_display(192, 160)
    graphics.image_title("LEFT")
    graphics.set_image_palette(range(256), [7] * 256, range(255, -1, -1))
    for line in [*range(1, 161)] * 2:
        graphics.draw_image_line(192, line, 160, [line] * 192)
    assert screen()[[40 + 59, 40 + 100, 40 + 110], 64 + 70].tolist() == [
        [60, 7, 195],
        [0, 255, 0],
        [255, 0, 0],
    ]
    parts.responder.keys = lambda _: [KeyPress(name, 0) for name in ("c", "return", "f2", "lshift")]
    assert graphics.get_input_key() == []
    with graphics.listening("c"):
        assert [key.__key__ for key in graphics.get_input_key()] == [99, 13, 0x3C00, 1]


@pytest.mark.parametrize("flipped", [False, True])
def test_the_acceptance_run_passes_a_good_rig_and_catches_other_coordinates(
    file, monkeypatch, flipped
):
    def look(_):
        """Someone who does as the screen says, 0.2 s after it changes."""
        (earlier, _), (scene, now_s) = parts.display.shown[-12], parts.display.shown[-1]
        if scene.phase == earlier.phase == "gap":
            acted.append((scene.sprites, now_s))
        if acted and acted[-1][0] == ("green",) and now_s - acted[-1][1] < 0.1:
            return None, (MISSING, MISSING, 0)
        away = acted and acted[-1][0] == ("away",) and now_s - acted[-1][1] < 0.4
        levels, left, top = parts.display.sprite("away" if away else "mark")
        y, x = np.mean(np.nonzero(levels[..., 3]), axis=1) + np.array([top, left])
        return None, (x, 239 - y if flipped else y, 900)

    acted = []
    with bench(file) as parts:
        parts.eyelink(monkeypatch.setattr, look)
    parts.responder.keys = lambda scene: (
        [KeyPress(scene.text.split()[-1][:-1].lower(), 0)] if scene.text else []
    )
    e, devices = parts.experiment, Devices(parts.display, parts.tracker, parts.responder)
    checks = AcceptanceChecks(e.protocol, e.profile, e.layout, devices)
    findings = [*checks.display_and_keys(), *checks.tracker(file.parent)]
    corners = {f"gaze {row} {side}" for row in ("top", "bottom") for side in ("left", "right")}
    assert len(findings) == 13
    assert {f.name for f in findings if not f.passed} == {"profile"} | (
        corners if flipped else set()
    )
