from collections import Counter

import numpy as np
import pytest
from support.rigs import QUICK, Recorder, bench, write_experiment

from metamerlab.calibration.luminance import SRGB
from metamerlab.experiment.cue import Sectors, cue_notes
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.geometry import Geometry
from metamerlab.rig.design.schedule import session_trials
from metamerlab.rig.devices import Scene
from metamerlab.rig.experiment import open_experiment
from metamerlab.rig.observers import Perceiving
from metamerlab.rig.trial.painter import Painter

CUES = [{"name": cue, "cue": cue} for cue in ("uncued", "cued", "invalid")]
SCREEN_BOX = slice(0, 240), slice(0, 320)


def painted(experiment):
    """Each trial, once it is loaded, with the display and the cue's direction."""
    display = Recorder(experiment.profile.screen)
    painter = Painter(experiment, display)
    for trial in session_trials(experiment.protocol, experiment.selection.outline, 0, 1):
        yield trial, display, painter.load(trial)


def nearest_levels(image):
    return abs(np.asarray(image)[..., None] - SRGB).argmin(axis=-1)


def background(experiment):
    """Half of white is level 187 or 188, where a mean of levels would give about 176."""
    return nearest_levels(np.mean([s.mean_luminance for s in experiment.selection.stimuli]))


@pytest.mark.parametrize("color", [False, True])
def test_stored_pixels_go_through_the_table_once_on_the_mean_background(tmp_path, color):
    with open_experiment(write_experiment(tmp_path, stimuli={"color": color})) as experiment:
        trial, display, _ = next(painted(experiment))
        image = experiment.stored.image(trial.pair(experiment.selection)[1].id)
        screen = display.capture(Scene("", ("image1",)), SCREEN_BOX)
    assert image.shape[:2] == (99, 121)
    error = screen[70:169, 99:220] - np.atleast_3d(nearest_levels(image))
    assert abs(error).max() <= 1 and (error != 0).mean() < 0.005  # Ties between two levels.
    screen[70:169, 99:220] = background(experiment)
    assert (screen == background(experiment)).all()


@pytest.mark.parametrize("dither", [False, True])
def test_an_annulus_blends_into_the_background_in_linear_light(tmp_path, dither):
    task = {"aperture": "circle", "aperture_hole_deg": 1, "aperture_edge_deg": 1}
    file = write_experiment(tmp_path, {"screen": {"dither": dither}}, task=task)
    with open_experiment(file) as experiment:
        trial, display, _ = next(painted(experiment))
        image = experiment.stored.image(trial.pair(experiment.selection)[0].id)
        levels = display.capture(Scene("", ("image0",)), experiment.layout.box)[..., 0]
    degrees = np.degrees(np.arctan(np.hypot(*np.mgrid[-49:50, -60:61]) / 570))
    assert (levels[(degrees < 1) | (degrees > 4.97)] == background(experiment)).all()
    for ring, weight in ((abs(degrees - 3) < 0.9, 1), (abs(degrees - 4.46) < 0.01, 0.5)):
        expected = weight * image[ring] + (1 - weight) * SRGB[background(experiment)]
        assert SRGB[levels[ring]] == pytest.approx(expected, abs=0.015)


def test_a_split_screen_changes_only_the_half_that_is_the_answer(tmp_path):
    with open_experiment(write_experiment(tmp_path, task={"kind": "split-screen"})) as experiment:
        for trial, display, _ in painted(experiment):
            a, b = (display.capture(Scene("", (f"image{k}",)), SCREEN_BOX) for k in (0, 1))
            columns = np.flatnonzero((a != b).any(axis=(0, 2)))
            assert (columns.min(), columns.max()) == [(99, 149), (169, 219)][trial.answer]
            assert (a[:, 150:169] == background(experiment)).all()


@pytest.mark.parametrize("kind", ["abx", "oddity", "split-screen"])
def test_an_observer_who_sees_every_pixel_is_always_right(tmp_path, kind):
    def perceive(frames, rng):
        assert frames[0].shape == (99, 121) and frames[0].mean() == pytest.approx(0.5, abs=0.02)
        return np.array([[abs(a - b).sum() for a in frames] for b in frames])

    task = {"kind": kind, "comparisons": ["synth_vs_synth", "original_vs_synth"]}
    with bench(write_experiment(tmp_path, task=task), observer=Perceiving(perceive)) as parts:
        attempts = parts.run().attempts
    assert [a.correct for a in attempts] == [True] * 24
    for attempt in attempts:
        originals = sum("original" in name for name in set(attempt.stimuli))
        assert (len(set(attempt.stimuli)), originals) == (2, attempt.comparison != "synth_vs_synth")


@pytest.mark.parametrize(
    ("row", "column", "direction"), [(50, 85, 0), (25, 75, 45), (15, 50, 90), (75, 25, 225)]
)
def test_the_cue_finds_the_largest_difference_inside_the_annulus(tmp_path, row, column, direction):
    with open_experiment(write_experiment(tmp_path, conditions=CUES)) as experiment:
        sectors = Sectors(experiment.protocol, Geometry(101, 101, 10))
    first, second = np.random.default_rng(0).uniform(0.4, 0.6, (2, 101, 101))
    second[row - 4 : row + 5, column - 4 : column + 5] = 1
    second[45:56, 38:49] = second[:10, :10] = 9  # Too near the fovea, and outside the circle.
    assert sectors.direction_deg(first, second) == sectors.direction_deg(second, first) == direction


def test_the_pointer_is_drawn_as_stored_and_reversed_when_invalid(tmp_path, monkeypatch):
    file = write_experiment(tmp_path, conditions=CUES, cue={"length_deg": 3})
    with open_experiment(file) as e:
        notes = cue_notes(
            e.protocol, e.selection, e.layout.geometry, lambda s: e.stored.image(s.id)
        )
        sectors = Sectors(e.protocol, e.layout.geometry)
        computed = [direction for _, _, direction in painted(e)]
        truth = [
            sectors.direction_deg(*(e.stored.image(s.id) for s in trial.pair(e.selection)))
            for trial, _, _ in painted(e)
        ]
        monkeypatch.setattr(StimulusSet, "notes", lambda _: notes)
        monkeypatch.delattr(Sectors, "direction_deg")
        for (trial, display, direction), before, toward in zip(
            painted(e), computed, truth, strict=True
        ):
            expected = {"uncued": None, "cued": toward, "invalid": (toward + 180) % 360}
            assert direction == before == expected[trial.condition.cue]
            if direction is not None:
                rows, columns = np.nonzero(
                    display.capture(Scene("", ("cue",)), SCREEN_BOX)[..., 0] == 255
                )
                drawn = complex(columns.mean() - 159, 119 - rows.mean())
                assert drawn == pytest.approx(15 * np.exp(1j * np.radians(direction)), abs=1)


@pytest.mark.parametrize("kind", ["abx", "oddity"])
def test_neither_cue_nor_timing_gives_away_the_answer(tmp_path, kind):
    class Counting(Recorder):
        loads = 0

        def load(self, name, sprite):
            self.loads += name.startswith("image")
            super().load(name, sprite)

    file = write_experiment(
        tmp_path, task={"kind": kind}, conditions=CUES, timing=QUICK, blocks={"repeats": 12}
    )
    with bench(file, Counting) as parts:
        attempts = parts.run().attempts
    assert parts.display.loads == 2 * len(attempts)
    assert len({a.phases[:-1] for a in attempts}) == 1
    directions = {(a.cue, frozenset(a.stimuli), a.cue_direction_deg) for a in attempts}
    assert set(Counter(entry[:2] for entry in directions).values()) == {1}
    assert len({entry[2] for entry in directions}) > 4
