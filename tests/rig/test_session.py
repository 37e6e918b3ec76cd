import errno
import gc
import io
import os
import shutil
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.crashes import kill_until_complete
from support.rigs import CONFIDENCE, QUICK, Recorder, bench, design_counts, write_experiment

from metamerlab.errors import InputError
from metamerlab.formats.gaze_samples import gaze_path, read_gaze_samples
from metamerlab.formats.session import is_finished, read_session
from metamerlab.rig.backends.simulated_eye import Eye, SimulatedTracker
from metamerlab.rig.devices import KeyPress
from metamerlab.rig.devices.virtual import VirtualDisplay
from metamerlab.rig.session.log_writer import LogWriter
from metamerlab.rig.session.logbook import observer_id


@pytest.fixture
def file(tmp_path):
    return write_experiment(tmp_path, timing=QUICK)


def assert_complete(session):
    assert is_finished(session.events)
    assert list(design_counts(session.attempts).values()) == [1] * 12


def kinds(session):
    return [event.kind for event in session.events]


def press_in(parts, presses):
    """Add the operator's key to the nth frame of a phase, for each {(phase, n): key}."""
    keys, seen = parts.responder.keys, {}

    def with_operator(scene):
        seen[scene.phase] = seen.get(scene.phase, 0) + 1
        name = presses.get((scene.phase, seen[scene.phase]))
        return [KeyPress(name, parts.display.now_s())] if name else keys(scene)

    parts.responder.keys = with_operator


def test_aborts_are_labelled_explained_and_made_up(tmp_path):
    with bench(write_experiment(tmp_path, blocks={"repeats": 2, "max_attempts": 50})) as parts:
        eye, rng = Eye(blinks_per_s=0.25, breaks_per_s=0.25), np.random.default_rng(1)
        layout = parts.experiment.layout
        parts.tracker = SimulatedTracker(layout, parts.display.now_s, rng, 1000, eye)
        session = parts.run()
    assert_complete(session)
    assert set(parts.status.aborts) == {"blink", "fixation_break"}
    texts, samples = "".join(parts.display.texts()), read_gaze_samples(session.path).samples
    assert texts.count("You blinked") == parts.status.aborts["blink"]
    assert texts.count("left the mark") == parts.status.aborts["fixation_break"]
    assert "attempts failed" in texts
    for attempt in session.attempts:
        own = samples[slice(*attempt.gaze_rows)]
        assert np.diff(own["tracker_ms"]) == pytest.approx(1)
        degrees = np.hypot(own["right_x_px"] - 159, own["right_y_px"] - 119) / 9.948
        start, end = attempt.enforced_s
        bad_s = own["time_s"][~(degrees <= 1.5) & (own["time_s"] > start) & (own["time_s"] < end)]
        if attempt.outcome == "completed":
            assert len(bad_s) == 0 and attempt.shown_ms == (200, 200, 200)
        else:
            # The first flip after the bad sample is already drawn. The one after that is blank.
            assert sum(bad_s[0] < flip - 1e-6 < end - 1e-5 for flip in attempt.flips_s) <= 1
            assert attempt.gaze.lost_samples or attempt.gaze.max_deviation_deg > 1.5


def test_a_dropped_stimulus_frame_voids_and_requeues(file):
    with bench(file, lambda screen: Recorder(screen, late={30})) as parts:
        session = parts.run()
    first = session.attempts[0]
    assert (first.outcome, first.dropped_frames, first.correct) == ("dropped_frame", 1, None)
    assert [a.attempt for a in session.attempts if a.trial == 1] == [1, 2]
    trial_frames = [
        s for s, _ in parts.display.shown if s.phase not in ("rest", "prompt", "message")
    ]
    assert sum(len(a.flips_s) for a in session.attempts) == len(trial_frames)
    assert_complete(session)


def test_instructions_practice_breaks_and_drift_checks(tmp_path):
    blocks = {"repeats": 2, "practice_trials": 2, "trials_per_block": 6}
    task = {"instructions": "Regardez {ici} <b>"}
    file = write_experiment(
        tmp_path, timing=QUICK, blocks=blocks, task=task, fixation={"drift_check_every": 4}
    )
    with bench(file) as parts:
        session = parts.run()
    starts = ["Regardez {ici} <b>", "Practice", "Block 1 of 2", "Block 2 of 2", "Thank you"]
    assert all(t.startswith(s) for t, s in zip(parts.display.texts(), starts, strict=True))
    assert [a.phases[-1][0] for a in session.attempts] == ["feedback"] * 2 + ["end"] * 12
    block = ["block", "drift_check", "drift_check"]
    assert kinds(session) == ["calibration", *block[:2], *block, *block, "end"]


def test_the_operator_can_pause_recalibrate_and_quit(file):
    with bench(file) as parts:
        press_in(parts, {("stimulus", 5): "p", ("stimulus", 50): "c", ("stimulus", 130): "escape"})
        session = parts.run()
    assert kinds(session)[3:] == ["pause", "calibration", "end"]
    assert parts.status.aborts == {"interrupted": 3} and not parts.status.complete
    assert parts.status.seconds_left > 0
    with bench(file) as parts:
        session = parts.run()
    assert_complete(session)
    assert (np.diff([flip for a in session.attempts for flip in a.flips_s]) > 0).all()


@pytest.mark.parametrize(
    "phase", ["setup", "prompt", "rest", "fixation", "stimulus", "gap", "response", "end"]
)
def test_closing_the_window_on_any_screen_saves_and_stops(file, phase, monkeypatch):
    class Closing(Recorder):
        def show(self, scene):
            self.closed = self.closed or scene.phase == phase
            return super().show(scene)

    with bench(file, Closing) as parts:
        parts.eyelink(monkeypatch.setattr)
        session = parts.run()
    outcomes = {"setup": [], "prompt": [], "rest": [], "end": ["completed"]}
    assert [a.outcome for a in session.attempts] == outcomes.get(phase, ["interrupted"])
    assert kinds(session)[-2:] == ["transfer", "end"] and not is_finished(session.events)
    with bench(file) as parts:
        assert_complete(parts.run())


@pytest.mark.parametrize("raises", [False, True])
def test_closing_the_window_ends_a_drift_check(file, monkeypatch, raises):
    import pylink

    with bench(file) as parts:
        fake = parts.eyelink(monkeypatch.setattr)

        def cut_short(*_):
            assert not parts.display.closed
            parts.display.closed = True
            if raises:
                raise RuntimeError("Escape key pressed")
            return pylink.ESC_KEY

        fake.doDriftCorrect = cut_short
        session = parts.run()
    assert not session.attempts and kinds(session)[-3:] == ["block", "transfer", "end"]


def test_a_gamma_ramp_that_changes_stops_the_session_at_the_next_block(tmp_path):
    with bench(write_experiment(tmp_path, blocks={"repeats": 2, "trials_per_block": 6})) as parts:
        ramps = iter([np.linspace(0, 1, 256), np.linspace(0, 0.8, 256)])
        parts.display.gamma_ramp = lambda: next(ramps)
        with pytest.raises(InputError, match=r"gamma ramp.*last block"):
            parts.run()
    assert len(read_session(parts.log).attempts) == 6


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_sigkill_at_any_moment_loses_no_finished_trial(tmp_path):
    rng = np.random.default_rng(0)
    kills = kill_until_complete(tmp_path / "one question", rng)
    kills += kill_until_complete(tmp_path / "two", rng, task={"questions": [CONFIDENCE]})
    assert kills >= 10


@pytest.mark.parametrize("cut", [1, 2, 300])
def test_a_write_that_was_cut_short_is_mended(file, cut):
    with bench(file) as parts:
        parts.run(5)
    *lines, _ = parts.log.read_bytes().splitlines(keepends=True)
    parts.log.write_bytes(b"".join(lines)[:-cut])
    with gaze_path(parts.log).open("ab") as gaze:
        gaze.write(b"torn")
    assert len(read_session(parts.log).attempts) == (5 if cut == 1 else 4)
    with bench(file) as parts:
        session = parts.run()
    assert_complete(session)
    last = session.attempts[-1]
    time_s = read_gaze_samples(parts.log).samples["time_s"][slice(*last.gaze_rows)]
    assert time_s[[0, -1]] == pytest.approx([last.flips_s[0], last.flips_s[-1]], abs=0.02)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 4000)])
def test_a_session_resumes_only_with_its_gaze_whole(file, damage):
    with bench(file) as parts:
        parts.run(2)
    log, gaze = parts.log.read_bytes(), gaze_path(parts.log).read_bytes()
    damage(gaze_path(parts.log))
    with pytest.raises(InputError, match="Copy the whole file back"), bench(file):
        pass
    assert parts.log.read_bytes() == log
    gaze_path(parts.log).write_bytes(gaze)
    with bench(file) as parts:
        assert_complete(parts.run())


def test_no_trial_starts_on_a_nearly_full_disk(file, monkeypatch):
    free = iter([2**30] * 4 + [2**20])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free, 2**30)))
    with bench(file) as parts, pytest.raises(InputError, match=r"is full.*Run the same command"):
        parts.run()
    assert len(read_session(parts.log).attempts) == 4
    with bench(file) as parts:
        assert_complete(parts.run())


@pytest.mark.parametrize("refusals", [3, 1000])
@pytest.mark.parametrize("suffix", [".gaze", ".jsonl"])
def test_a_trial_is_held_while_the_disk_refuses_it(file, monkeypatch, suffix, refusals):
    left, real_open = [0], Path.open

    class Full(io.FileIO):
        def write(self, data):
            super().write(data[:50])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def opening(path, mode="r", *arguments, **options):
        if left[0] and mode == "rb+" and path.suffix == suffix:
            left[0] -= 1
            return Full(path, mode)
        return real_open(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", opening)
    with bench(file) as parts:
        parts.progress = lambda status: left.__setitem__(0, refusals * (status.done == 4))
        if refusals == 3:
            assert len(parts.run().attempts) == 12 and len(parts.warnings) == 3
        else:
            with pytest.raises(InputError, match="No space left"):
                parts.run()
    if refusals > 3:
        left[0] = 0
        assert len(read_session(parts.log).attempts) == 4
        with bench(file) as parts:
            parts.run()
    assert_complete(read_session(parts.log))


def test_nothing_slow_happens_inside_a_trial(file, monkeypatch):
    inside, faults = [False], []

    def watch(what):
        faults.extend([what] * inside[0])

    class Watching(VirtualDisplay):
        def show(self, scene):
            inside[0] = scene.phase not in ("rest", "prompt", "message", "end")
            self.litter = [[] for _ in range(300)], getattr(self, "litter", None)
            return super().show(scene)

        def load(self, name, sprite):
            watch("upload")
            sprite()

    def collected(phase, info):
        watch("garbage collection")

    append = LogWriter._append
    monkeypatch.setattr(LogWriter, "_append", lambda *args: (watch("write"), append(*args)))
    sys.addaudithook(lambda event, _: watch(event) if event == "open" else None)
    gc.callbacks.append(collected)
    try:
        with bench(file, Watching) as parts:
            parts.run(3)
    finally:
        gc.callbacks.remove(collected)
        inside[0] = False
    assert parts.status.done == 3 and faults == [] and gc.isenabled()


def test_memory_is_flat_over_many_trials(tmp_path):
    class Loading(VirtualDisplay):
        def load(self, name, sprite):
            self._sprites[name] = sprite()

    used = {}
    with bench(write_experiment(tmp_path, timing=QUICK, blocks={"repeats": 12}), Loading) as parts:
        parts.progress = lambda s: used.update({s.done: tracemalloc.get_traced_memory()[0]})
        tracemalloc.start()
        try:
            parts.run()
        finally:
            tracemalloc.stop()
    assert (used[72] - used[22]) / 50 < 1000  # One trial's images alone take 24,000 bytes.


def test_two_runs_cannot_share_a_log(file, cli):
    with bench(file):
        done = cli("run", file, "--observer", "ab", status=2)
    assert "being run by another process" in done.stderr


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"conditions": [{"name": "200 ms", "stimulus_ms": 400}]}, r"protocol \(conditions\)"),
        ({"stimuli": {"seeds": 2}}, "other stimuli"),
        ({"profile": {"screen": {"width_px": 330, "width_cm": 33.0}}}, "screen resolution"),
    ],
)
def test_a_session_does_not_resume_under_other_conditions(file, change, named):
    with bench(file) as parts:
        parts.run(2)
    before = parts.log.read_bytes()
    write_experiment(file.parent, timing=QUICK, **change)
    with pytest.raises(InputError, match=named), bench(file):
        pass
    assert parts.log.read_bytes() == before


def test_a_log_with_a_line_taken_out_does_not_resume(file):
    with bench(file) as parts:
        parts.run(3)
    lines = parts.log.read_text().splitlines(keepends=True)
    parts.log.write_text("".join(line for line in lines if '"trial":2,' not in line))
    with pytest.raises(InputError, match="edited"), bench(file):
        pass


def test_observer_ids_stay_text_and_stay_in_their_folder():
    assert [observer_id(text) for text in ("007", "NA", "Zoe\u0308")] == ["007", "NA", "Zoë"]
    for text in ("", "../x", "a/b", "a\\b", "C:x", "=1+1", "-x", "<b>", "a\n", "a'b", "x" * 41):
        with pytest.raises(InputError, match="an id is"):
            observer_id(text)
