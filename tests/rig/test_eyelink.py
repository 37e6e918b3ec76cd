import inspect
import math
import re
import subprocess
import sys

import numpy as np
import pytest
from support.fake_eyelink import MISSING, FakeEyeLink, pylink, real_gaze, steady_gaze
from support.rigs import QUICK, Recorder, bench, design_counts, write_experiment

from metamerlab.analysis.gaze.read import read_recording
from metamerlab.formats.gaze_samples import read_gaze_samples
from metamerlab.formats.profile.devices import TrackerSettings
from metamerlab.formats.session import is_finished, read_session
from metamerlab.rig.acceptance import AcceptanceChecks
from metamerlab.rig.backends import eyelink
from metamerlab.rig.devices import Devices, KeyPress, TrackerError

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
        (pylink.LOSTDATAEVENT, "signal_lost"),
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


def test_the_fake_has_the_real_modules_signatures():
    used = set(re.findall(r"link\.(\w+)\(", inspect.getsource(eyelink).replace("pylink.", "")))
    assert len(used) > 18
    for name in used:
        real = getattr(pylink.EyeLink, name)
        ours = list(inspect.signature(getattr(FakeEyeLink, name)).parameters)[1:]
        if inspect.isfunction(real):
            inspect.signature(real).bind(None, **dict.fromkeys(ours))
        else:  # Written in C, with the signature in its docstring.
            listed = re.search(rf"{name}\((.*?)\)", real.__doc__)[1].lower().split(",")
            assert ours == [word.strip() for word in listed if word and "=" not in word]


DUMMY = """
import sys, pylink
from pathlib import Path
from support.rigs import bench
from metamerlab.formats.profile.devices import TrackerSettings
from metamerlab.rig.backends.eyelink import EyeLinkTracker

dummy = pylink.EyeLink(None)
pylink.EyeLink = lambda address: dummy
dummy.isRecording = lambda: 0  # Dummy mode records nothing. No key ends its set-up.
with bench(Path(sys.argv[1])) as parts:
    settings = TrackerSettings(kind="eyelink", address="127.0.0.1", rate_hz=1000)
    tracker = EyeLinkTracker(settings, parts.experiment.layout, parts.display, parts.responder)
    tracker.open_recording(name := tracker.new_recording(), "0" * 32)
    tracker.begin_trial("1.1", "0 of 1 done")
    tracker.start()
    tracker.mark("stimulus")
    assert tracker.drain() == []
    tracker.stop()
    tracker.end_trial({"scaling": 0.5, "stimuli": ("a", "b"), "correct": None})
    assert set(tracker._last_result()) == {"message", "result"}
    assert tracker.fetch_recording(name, parts.log.with_suffix(".edf"), "0" * 32, 1)["problem"]
    for leave in (tracker.calibrate, tracker.check_drift):
        parts.display.closed = False
        parts.display.show = lambda scene: setattr(parts.display, "closed", True)
        assert not leave() and parts.display.closed
    tracker.close()
print("accepted")
"""


def test_the_real_module_accepts_our_calls_in_dummy_mode(file, pytestconfig):
    command = [sys.executable, "-c", DUMMY, str(file)]
    done = subprocess.run(
        command, cwd=pytestconfig.rootpath / "tests", capture_output=True, text=True, timeout=60
    )
    assert "accepted" in done.stdout, done.stderr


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
    findings = [*checks.display_and_keys(), *checks.tracker(file.with_name("record.json"))]
    corners = {f"gaze {row} {side}" for row in ("top", "bottom") for side in ("left", "right")}
    assert len(findings) == 12
    assert {f.name for f in findings if not f.passed} == {"profile"} | (
        corners if flipped else set()
    )
