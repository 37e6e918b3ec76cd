"""A new maker, or a new task, is one file and one line in its registry."""

import os

import numpy as np
import pytest
import tomli_w
from support.images import picture
from support.rigs import SCREEN

from metamerlab.analysis.results import analyze
from metamerlab.errors import InputError
from metamerlab.formats.session import read_session
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.observers import Perceiving, Weibull
from metamerlab.rig.simulate import simulate
from metamerlab.stimuli.build import Cluster, build
from metamerlab.stimuli.makers import MAKERS
from metamerlab.tasks import TASKS
from metamerlab.workflows.check import check

MAKER = """
from functools import partial
from typing import ClassVar

import numpy as np

from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.stimuli.makers import Maker


class Brighter(Maker):
    default_levels: ClassVar = (0.04, 0.08, 0.12, 0.2, 0.4)
    gray: float = 0.5
    broken: float | None = None

    def brighten(self, level, image):
        if level == self.broken:
            raise RuntimeError("a bad node")
        return image * (1 + level)

    def design(self, request):
        plain = Picture("plain", partial(np.full, request.geometry.shape, self.gray))
        tests = {x: Picture(f"up-{x}", partial(self.brighten, x), (plain,)) for x in request.levels}
        pairs = [Pair("up", "patch", level, plain, test) for level, test in tests.items()]
        return Design("contrast", "Which was brighter?", pairs)
"""
TASK = """
from metamerlab.tasks.form import TaskForm

SAMPLE_FIRST = TaskForm(
    orders=((0, 0, 1), (0, 1, 0)),
    gaps_ms=(50, 100),
    alternatives=("second", "third"),
    instructions="Which of the last two images was the same as the first?",
    decide=lambda distance: int(distance[0, 2] < distance[0, 1]),
    link="abx",
    phrase="a match-to-sample task",
)
"""


@pytest.fixture
def brighter(tmp_path, monkeypatch):
    (tmp_path / "new_maker.py").write_text(MAKER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(MAKERS, "brighter", "new_maker:Brighter")
    return {"maker": "brighter"}


def write(folder, stimuli, task="2afc", repeats=1):
    folder.mkdir(exist_ok=True)
    protocol = {
        "name": "new",
        "stimuli": {"width_deg": 4.8, "height_deg": 4} | stimuli,
        "task": {"kind": task},
        "timing": {"intertrial_ms": 0, "response_limit_ms": 200},
        "fixation": {"tracked": False, "hold_ms": 17},
        "conditions": [{"name": "brief", "stimulus_ms": 50}],
        "blocks": {"repeats": repeats},
    }
    (folder / "protocol.toml").write_text(tomli_w.dumps(protocol))
    (folder / "rig.toml").write_text(tomli_w.dumps({"screen": SCREEN}))
    return folder / "protocol.toml"


def test_a_new_maker_builds_with_workers_and_gives_back_a_threshold(tmp_path, brighter):
    protocol = write(tmp_path, brighter | {"options": {"gray": 0.4}}, repeats=80)
    built = build(protocol, workers=2)
    means = [stimulus.mean_luminance for stimulus in built.selection.stimuli]
    assert means == pytest.approx(0.4 * np.array([1, 1.04, 1.08, 1.12, 1.2, 1.4]))
    assert repr(built) == f"{built.path}: 6 images, 6 new."
    assert repr(check(protocol)).startswith("Images:   6, 48 × 40 pixels, 4.8° × 4.0°, built\n")
    logs = simulate(protocol, Weibull(0.1, 2.5), tmp_path / "sessions")
    assert list(analyze(logs).table()["threshold"]) == pytest.approx([0.1], rel=0.15)


def test_a_picture_that_fails_loses_no_other(tmp_path, brighter):
    protocol = write(tmp_path, brighter | {"options": {"broken": 0.08}})
    with pytest.raises(InputError, match=r"1 jobs failed, the first being up-0\.08.*a bad node"):
        build(protocol)
    with StimulusSet(tmp_path / "stimuli.h5") as stored:
        assert len(stored.stimuli) == 5


def test_a_new_task_is_shown_scored_and_fitted(tmp_path, monkeypatch, brighter):
    with pytest.raises(InputError, match=r"task\.kind: must be 'abx', .* not 'XAB'"):
        check(write(tmp_path, brighter, "XAB"))
    (tmp_path / "new_task.py").write_text(TASK)
    monkeypatch.setitem(TASKS, "xab", __import__("new_task").SAMPLE_FIRST)
    protocol = write(tmp_path, brighter, "XAB", repeats=80)
    build(protocol)
    logs = simulate(protocol, Weibull(0.1, 2.5), tmp_path / "sessions")
    assert list(analyze(logs).table()["threshold"]) == pytest.approx([0.1], rel=0.15)

    def perceive(frames, _):
        means = np.array([frame[:5].mean() for frame in frames])
        return abs(means[:, None] - means)

    (log,) = simulate(write(tmp_path, brighter, "xab", 2), Perceiving(perceive), tmp_path / "seen")
    attempts = read_session(log).attempts
    assert len(attempts) == 10 and all(attempt.correct for attempt in attempts)
    assert all(a.stimuli[0] == a.stimuli[1 + a.answer] != a.stimuli[2 - a.answer] for a in attempts)


@pytest.mark.skipif(os.name != "posix", reason="submitit needs POSIX signals")
def test_a_maker_gives_the_same_pixels_alone_with_workers_and_through_submitit(tmp_path):
    np.save(tmp_path / "camera.npy", picture("camera", (40, 48)))
    blur = {"maker": "foveated-blur", "photographs": ["../camera.npy"], "levels": [4, 8]}
    alone = build(write(tmp_path / "alone", blur))
    shared = build(write(tmp_path / "shared", blur), workers=3)
    sent = build(write(tmp_path / "sent", blur), cluster=Cluster("local", cpus=1, poll_s=0.2))
    assert alone.made == shared.made == sent.made == len(alone.selection.stimuli)
    assert alone.selection == shared.selection == sent.selection


def test_stimuli_that_do_not_fit_the_screen_are_not_built(tmp_path, brighter):
    with pytest.raises(InputError, match="Seat the observer at"):
        build(write(tmp_path, brighter | {"width_deg": 60}))
    assert not list(tmp_path.glob("*.h5*"))
