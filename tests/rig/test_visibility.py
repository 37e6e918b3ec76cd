"""No trial runs whose images are damaged, or identical as shown."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from support.rigs import QUICK, SCREEN, STIMULI, flip_a_bit, repaint, write_experiment

from metamerlab.errors import InputError
from metamerlab.experiment.selection import metamer_pairs
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.checks.overview import overview
from metamerlab.rig.checks.visibility import identical_pairs
from metamerlab.rig.design.schedule import session_trials
from metamerlab.rig.devices import Scene
from metamerlab.rig.devices.virtual import VirtualDisplay
from metamerlab.rig.experiment import open_experiment
from metamerlab.rig.observers import Parametric
from metamerlab.rig.simulate import simulate
from metamerlab.rig.trial.painter import Painter

CIRCLE, SPLIT = {"aperture": "circle"}, {"kind": "split-screen"}
CENTER, CORNER = np.s_[47:52, 58:63], np.s_[:8, :8]
"""Of images of 121 × 99 pixels, at 10 a degree."""


def differing_in(folder, where, amplitude=0.5, **sections):
    """An experiment whose images at scaling 0.5 are gray but for noise in one part."""

    def paint(stimulus, noise):
        if stimulus.scaling != 0.5:
            return noise
        image = np.full_like(noise, 0.5029)  # Level 188 of sRGB, whose neighbors are 0.006 away.
        image[where] += amplitude * (noise[where] - 0.5)
        return image

    file = write_experiment(folder, **sections)
    repaint(folder / "stimuli.h5", paint)
    return file


def faults(file, window_px=None):
    with open_experiment(file) as experiment:
        return identical_pairs(experiment, window_px)


@pytest.mark.parametrize("color", [False, True])
@pytest.mark.parametrize(
    ("where", "hiding", "cured", "cause"),
    [
        (CORNER, {"task": CIRCLE}, {"task": CIRCLE | {"aperture_radius_deg": 9}}, "aperture"),
        (CENTER, {"task": CIRCLE | {"aperture_hole_deg": 1}}, {"task": CIRCLE}, "its hole"),
        (CENTER, {"task": SPLIT}, {"task": SPLIT | {"divider_deg": 0.1}}, "bar"),
        (CENTER, {"fixation": {"mark_deg": 2}}, {}, "fixation mark"),
        (np.s_[-5:, -5:], {"profile": {"photodiode": {"size_px": 120}}}, {}, "photodiode"),
    ],
)
def test_a_hidden_difference_is_found_and_its_cure_works(
    tmp_path, where, hiding, cured, cause, color
):
    (fault,) = faults(differing_in(tmp_path, where, stimuli={"color": color}, **hiding))
    assert "6 of 18 pairs" in fault and "energy at 0.5" in fault and cause in fault
    assert faults(differing_in(tmp_path, where, stimuli={"color": color}, **cured)) == []


def test_each_half_of_a_split_screen_must_change(tmp_path):
    (fault,) = faults(differing_in(tmp_path, CORNER, task=SPLIT))
    assert "in the right half" in fault


def test_a_window_that_crops_the_difference_away(tmp_path):
    file = differing_in(tmp_path, CORNER)
    assert faults(file, (120, 90)) == [] and "off the screen" in faults(file, (100, 240))[0]


def test_a_difference_that_rounding_removes_needs_dither(tmp_path):
    (fault,) = faults(differing_in(tmp_path, np.s_[:], 0.002))
    assert "Rounding" in fault and "screen.dither" in fault
    profile = {"screen": {"dither": True}}
    assert faults(differing_in(tmp_path, np.s_[:], 0.002, profile=profile)) == []


@pytest.mark.parametrize("dither", [False, True])
def test_the_verdict_is_that_of_the_frames_that_are_drawn(tmp_path, dither):
    rng, verdicts = np.random.default_rng(0), set()
    for amplitude in np.geomspace(0.001, 0.1, 12):
        top, left = rng.integers(95, size=2)
        where, profile = np.s_[top : top + 2, left : left + 2], {"screen": {"dither": dither}}
        file = differing_in(tmp_path, where, amplitude, task=CIRCLE, profile=profile)
        with open_experiment(file) as experiment:
            display = VirtualDisplay(experiment.profile.screen)
            painter, same = Painter(experiment, display), 0
            trial = session_trials(experiment.protocol, experiment.selection.outline, 0, 1)[0]
            for image, draw in product(("camera", "brick"), range(3)):
                painter.load(replace(trial, image=image, level=0.5, draw=draw))
                scenes = [Scene("stimulus", (name, "mark")) for name in ("image0", "image1")]
                same += np.array_equal(*(display.capture(s, experiment.layout.box) for s in scenes))
        assert sum(int(fault.split()[0]) for fault in faults(file)) == same
        verdicts.add(same)
    assert {0, 6} <= verdicts


def test_only_pairs_that_are_shown_count(tmp_path):
    assert "same pixels" in faults(differing_in(tmp_path, np.s_[:], 0))[0]
    for sections in (
        {"conditions": [{"name": "some", "scalings": [0.25, 1.0]}]},
        {"task": {"comparisons": ["original_vs_synth"]}},
    ):
        assert faults(differing_in(tmp_path, np.s_[:], 0, **sections)) == []


def test_each_image_is_read_once(tmp_path, monkeypatch):
    file, read, image = write_experiment(tmp_path), [], StimulusSet.image
    monkeypatch.setattr(StimulusSet, "image", lambda *args: read.append(args[1]) or image(*args))
    assert faults(file) == [] and len(read) == len(set(read)) == 20


def test_simulate_and_check_find_both_faults_before_any_trial(tmp_path, verb):
    file = differing_in(tmp_path, CORNER, task=CIRCLE, timing=QUICK)
    assert "identical as shown" in verb("check", file).stdout
    with pytest.raises(InputError, match="identical as shown"):
        simulate(file, Parametric(0.4, 4), tmp_path / "out")
    damaged = flip_a_bit(tmp_path / "stimuli.h5", -1)
    assert damaged in verb("check", file, status=2).stderr
    with pytest.raises(InputError, match="damaged"):
        simulate(file, Parametric(0.4, 4), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("stimuli", "sections", "message"),
    [
        ({"fixation_deg": [-10, 0]}, {"task": CIRCLE | {"aperture_radius_deg": 3}}, "whole image"),
        ({}, {"cue": {"outer_deg": 9}, "conditions": [{"name": "a", "cue": "cued"}]}, "cue: the"),
    ],
)
def test_an_aperture_or_cue_that_misses_the_image_needs_no_build(stimuli, sections, message):
    protocol = Protocol(name="a", stimuli=STIMULI | stimuli, **sections)
    with pytest.raises(InputError, match=message):
        overview(protocol, RigProfile(screen=SCREEN), metamer_pairs(protocol.stimuli, {"a": ""}))
