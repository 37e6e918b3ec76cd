"""A session in a real window of Windows, with its own key and mouse events."""

import csv
import json
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import numpy as np
import pytest
from support import desktop
from support.rigs import Recorder, design_counts, write_experiment

from metamerlab.formats.session import read_session
from metamerlab.rig.design.schedule import session_trials
from metamerlab.rig.devices import Scene
from metamerlab.rig.experiment import open_experiment
from metamerlab.rig.session.logbook import default_seed
from metamerlab.rig.trial.painter import Painter

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="`make test-windows` runs these")

SCREEN = {
    "width_px": 1280,
    "height_px": 1024,
    "width_cm": 128.0,
    "height_cm": 102.4,
    "refresh_hz": 20.0,
    "full_screen": True,
}
TIMING = {"gaps_ms": [50, 50], "intertrial_ms": 0}
OBSERVER = "Zoë"


class Run:
    """`metamerlab run` in a process of its own."""

    def __init__(self, process, protocol, frame):
        self.process, self.protocol, self.screen = process, protocol, frame[::-1]
        with open_experiment(protocol) as experiment:
            settings, self.expected = experiment.protocol, Recorder(experiment.profile.screen)
            seed = default_seed(OBSERVER, settings)
            trials = session_trials(settings, experiment.selection.outline, seed, 1)
            Painter(experiment, self.expected).load(trials[0])
            self.picture("image0", "image1")  # Reads them while the set is open.

    def picture(self, *sprites):
        return self.expected.capture(Scene("", sprites), (slice(0, 1024), slice(0, 1280)))

    def until(self, condition, seconds=45):
        deadline = time.monotonic() + seconds
        ended = False
        while not condition():
            assert not ended and time.monotonic() < deadline
            time.sleep(0.03)
            ended = self.process.poll() is not None

    def shows(self, *sprites):
        """Wait until every pixel of the frame is as it should be."""
        picture = self.picture(*sprites)
        self.until(lambda: np.array_equal(self.screen, picture))

    def logged(self):
        return sum(log.stat().st_size for log in self.protocol.parent.glob("pilot/*.jsonl"))

    def status(self):
        output, _ = self.process.communicate(timeout=60)
        assert self.process.returncode == 0
        return json.loads(output)


def arguments(protocol, *options):
    return ["run", str(protocol), "--observer", OBSERVER, "--pilot", "--json", *options]


@contextmanager
def running(protocol, environment, *options):
    """Yield a run whose window is open and whose log has begun."""
    path = protocol.with_name(f"{uuid.uuid4()}.frame")
    frame = desktop.frame_file(path, "w+")
    command = [sys.executable, "-P", desktop.__file__, path, *arguments(protocol, *options)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            run = Run(process, protocol, frame)
            before = run.logged()
            run.until(lambda: run.logged() > before, seconds=300)
            yield run
        finally:
            process.kill()


def test_real_keys_exact_pixels_and_a_fixation_break(odd_folder, any_screen):
    protocol = write_experiment(
        odd_folder,
        {"screen": SCREEN, "photodiode": {}},
        {"color": True},
        timing=TIMING,
        conditions=[{"name": "long", "stimulus_ms": 1200}],
        fixation={"acquire_limit_ms": 60_000},
    )
    with running(protocol, any_screen, "--tracker", "mouse") as run:
        desktop.point_at(100, 100)
        desktop.tap("space")
        run.shows("mark", "diode_off")
        desktop.point_at(639, 511)
        run.shows("image0", "mark", "diode_on")
        desktop.hold("1")  # Too early, and held into the time to answer.
        run.shows("image1", "mark", "diode_on")
        run.shows("ask", "diode_off")
        desktop.hold("1")  # As Windows repeats it.
        desktop.release("1")
        desktop.tap("num_2")
        run.shows("mark", "diode_off")
        run.until(lambda: run.screen[-1, -1, 0] == 255)
        desktop.point_at(700, 511)
        run.shows("diode_off")
        run.shows("mark", "diode_off")
        desktop.tap("escape")
        status = run.status()
    assert (status["done"], status["aborts"]) == (1, {"fixation_break": 1, "interrupted": 1})
    session = read_session(status["log"])
    answered = session.attempts[0]
    assert (answered.response, answered.early_presses) == (1, 1)
    assert not any("pixel for pixel" in warning for warning in session.header.warnings)


def test_a_second_run_a_kill_a_closed_window_and_an_export(odd_folder, any_screen, cli):
    protocol = write_experiment(
        odd_folder,
        {"screen": SCREEN, "photodiode": {}},
        timing=TIMING,
        conditions=[{"name": "brief", "stimulus_ms": 50}],
        fixation={"acquire_limit_ms": 60_000},
    )
    mouse = "--tracker", "mouse"

    def answer(run, trials):
        asking = run.picture("ask", "diode_off")
        desktop.point_at(639, 511)
        desktop.tap("space")
        for _ in range(trials):
            run.shows("ask", "diode_off")
            before = run.logged()
            desktop.tap("end")  # The keypad's 1, without Num Lock.
            run.until(lambda before=before: run.logged() > before)
            run.until(lambda: not np.array_equal(run.screen, asking))

    with running(protocol, any_screen, *mouse) as run:
        answer(run, 3)
        run.shows("ask", "diode_off")
        assert "another process" in cli(*arguments(protocol, *mouse), status=2).stderr
        run.process.kill()
    (log,) = odd_folder.glob("pilot/*.jsonl")
    first = read_session(log).attempts
    assert sum(design_counts(first).values()) == 3

    with running(protocol, any_screen, *mouse) as run:
        answer(run, 2)
        run.shows("ask", "diode_off")
        desktop.close_window("metamerlab")
        assert run.status()["done"] == 5

    with running(protocol, any_screen, *mouse) as run:
        answer(run, 7)
        run.until(lambda: desktop.tap("space") or run.process.poll() is not None)
        assert run.status()["complete"]
    attempts = read_session(log).attempts
    assert attempts[: len(first)] == first
    assert {attempt.response for attempt in attempts if attempt.outcome == "completed"} == {0}
    assert list(design_counts(attempts).values()) == [1] * 12

    cli("export", log, "--gaze", "--out", odd_folder / "für Δ")
    with (odd_folder / "für Δ" / "trials.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["observer"] for row in csv.DictReader(file)} == {OBSERVER}
