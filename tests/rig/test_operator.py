"""Every screen lets the operator pause, recalibrate and quit, and no key or fault loses data."""

import numpy as np
import pytest
from support.fake_eyelink import INVALID_MODE, LOST_DATA, pylink
from support.rigs import QUICK, bench, design_counts, write_experiment

from metamerlab.formats.gaze_samples import read_gaze_samples
from metamerlab.formats.session import is_finished, read_session
from metamerlab.rig.devices import KeyPress, TrackerError

SCREENS = ["set-up", "drift check", "prompt", "scanner", "fixation", "stimulus", "response"]
KEYS = ["space", "return", "escape", "p", "c", "v", "o", "1", "2", "3", "5", "f2", "lshift"]
STEADY = None, (159, 119, 900)


@pytest.fixture
def file(tmp_path):
    return write_experiment(
        tmp_path,
        timing=QUICK,
        conditions=[{"name": "brief", "stimulus_ms": 50}],
        blocks={"repeats": 2, "trials_per_block": 6, "max_attempts": 100},
        fixation={"drift_check_every": 3, "hold_ms": 50, "acquire_limit_ms": 500},
        triggers={"wait_for_scanner": True},
    )


def screen_of(scene, fake):
    if scene.phase == "setup":
        return "drift check" if fake.mode & pylink.IN_DRIFTCORR_MODE else "set-up"
    return scene.phase


def add_keys(parts, more):
    """The simulated observer, a scanner with a volume each 0.1 s, and whatever `more` presses."""
    answer = parts.responder.keys
    volumes = set()

    def keys(scene):
        now_s = parts.display.now_s()
        assert now_s < 3600, "the session hangs"
        names = [*more(scene), *([] if now_s // 0.1 in volumes else ["5"])]
        volumes.add(now_s // 0.1)
        return [*(KeyPress(name, now_s) for name in names), *answer(scene)]

    parts.responder.keys = keys


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("wish", ["pause and quit", "recalibrate", "close"])
def test_each_screen_lets_the_operator_out(file, monkeypatch, screen, wish):
    script = {"pause and quit": ["p", "escape"], "recalibrate": ["c"], "close": ["close"]}[wish]
    if screen == "prompt":  # That is a pause already.
        script = script[-1:]
    places = [screen, "prompt"]

    def operator(scene):
        if not script or screen_of(scene, fake) != places[0]:
            return []
        places.pop(0)
        parts.display.closed = script[0] == "close"
        return [script.pop(0)]

    with bench(file) as parts:
        fake = parts.eyelink(monkeypatch.setattr)
        add_keys(parts, operator)
        session = parts.run(1)
    kinds = [event.kind for event in session.events]
    assert not script and kinds[-2:] == ["transfer", "end"]
    assert session.events[-2].data["problem"] is None
    assert parts.status.done == (wish == "recalibrate")
    assert ("pause" in kinds) == (wish == "pause and quit" and screen != "prompt")
    if wish == "recalibrate":
        assert kinds.count("calibration") == (1 if screen == "set-up" else 2)


def test_escape_at_a_drift_check_opens_the_set_up_and_the_check_is_repeated(file, monkeypatch):
    script = [[], ["escape"]]

    def operator(scene):
        return script.pop(0) if script and screen_of(scene, fake) == "drift check" else []

    with bench(file) as parts:
        fake = parts.eyelink(monkeypatch.setattr)
        add_keys(parts, operator)
        kinds = [event.kind for event in parts.run(1).events]
    assert kinds[2:7] == ["calibration", "block", "calibration", "drift_check", "scanner"]
    assert parts.status.done == 1


def stormy_run(file, monkeypatch, rng):
    """One run under random keys and faults. Returns its log, and how many attempts began."""

    def storm(scene):
        waiting = scene.phase in ("setup", "prompt", "scanner")
        chance = rng.random() / (10 if waiting else 1)
        if chance < 0.0004:
            parts.display.closed = True
        elif chance < 0.0008:
            fake.restart()
        elif chance < 0.0012:
            fake.connected = False
        elif chance < 0.004:
            fake.abort_at = fake.recordings, 0
        elif chance < 0.006:
            fake.drift_results = [27] if chance < 0.005 else [INVALID_MODE] * rng.integers(1, 5)
        elif chance < 0.008:
            fake.failed_starts = rng.integers(1, 4)
        elif chance < 0.01:
            parts.display.wait(rng.choice([0.03, 3]))  # The computer stalls.
        return rng.choice(KEYS, 2).tolist() if rng.random() < (0.2 if waiting else 0.01) else []

    with bench(file) as parts:
        fake = parts.eyelink(
            monkeypatch.setattr, lambda _: LOST_DATA if rng.random() < 0.001 else STEADY
        )
        fake.host_operator = rng.random() < 0.5
        add_keys(parts, storm)
        try:
            parts.run()
        except TrackerError as error:
            assert "Run the same command" in str(error)
    return parts.log, fake.recordings


@pytest.mark.parametrize("seed", range(2))
def test_random_keys_and_tracker_faults_lose_nothing(file, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    shown = 0
    for _ in range(300):
        log, recordings = stormy_run(file, monkeypatch, rng)
        shown += recordings
        session = read_session(log)
        assert len(session.attempts) == shown
        if is_finished(session.events):
            break
    assert is_finished(session.events)
    assert list(design_counts(session.attempts).values()) == [1] * 12
    assert session.attempts[-1].gaze_rows[1] == len(read_gaze_samples(log).samples)
    fetched = [e.data for e in session.events if e.kind == "transfer" and "file" in e.data]
    assert len(fetched) == len(list(file.parent.glob("host/*")))
    assert not any("attempts" in (report["problem"] or "") for report in fetched)
