import datetime
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support.rigs import SCREEN, STIMULI, write_experiment
from support.sets import GOOD

from metamerlab.errors import InputError
from metamerlab.experiment.layout import Layout
from metamerlab.experiment.selection import metamer_pairs
from metamerlab.formats.profile import RigProfile, ScreenSettings, update_profile
from metamerlab.formats.protocol import Protocol
from metamerlab.geometry import Geometry
from metamerlab.rig.backends.window import gamma_ramp
from metamerlab.rig.checks import preflight
from metamerlab.rig.checks.overview import overview
from metamerlab.rig.devices.virtual import VirtualDisplay
from metamerlab.rig.experiment import open_experiment
from metamerlab.rig.run import run

AT_60 = ScreenSettings(**SCREEN)
LAYOUT = Layout(Geometry(99, 121, 10), AT_60)
TABLE = {"date": datetime.date.today(), "luminance_cd_m2": list(range(256))}


def faults_of(display):
    return " ".join(preflight.display_faults(display, preflight.measure_refresh(display), LAYOUT))


@pytest.mark.parametrize(
    ("hz", "fault"), [(60, ""), (59.94, ""), (144, "144.0 Hz"), (61, "61.0 Hz")]
)
def test_a_rate_that_differs_from_the_profile_is_a_fault(hz, fault):
    found = faults_of(VirtualDisplay(ScreenSettings(**SCREEN | {"refresh_hz": hz}), late={50}))
    assert fault in found and bool(fault) == bool(found)


def test_flips_that_merely_take_a_frames_time_are_not_vertical_sync():
    class Unsynchronized(VirtualDisplay):
        def show(self, scene):
            self.wait(1 / 60)
            return self.now_s()

    assert "no vertical sync" in faults_of(Unsynchronized(AT_60))
    assert "dropped 10%" in faults_of(VirtualDisplay(AT_60, late=range(0, 999, 10)))


def test_a_window_that_flips_its_images_is_a_fault():
    class Mirrored(VirtualDisplay):
        def capture(self, scene, box):
            return super().capture(scene, box)[::-1]

    assert "pixel for pixel" in faults_of(Mirrored(AT_60))


@pytest.mark.parametrize("size", [256, 1024, 1025, 4096])
def test_a_ramp_of_any_size_is_verified_or_refused(size):
    identity = np.tile(np.linspace(0, 1, size), (3, 1))
    assert not preflight.gamma_faults(identity)
    assert not preflight.gamma_faults(np.tile(np.arange(size) / size, (3, 1)))
    for ramp in (identity ** (1 / 2.2), identity * [[1], [1], [0.97]], identity[:, :0], None):
        assert "gamma ramp" in preflight.gamma_faults(ramp)[0]


@pytest.mark.parametrize("step", [256, 257])
def test_psychopys_windows_ramp_is_decoded(monkeypatch, step):
    as_psychopy_gives_it = (np.arange(256, dtype=np.uint16) * step).byteswap() / 255.0
    window = SimpleNamespace(backend=SimpleNamespace(getGammaRamp=lambda: as_psychopy_gives_it))
    monkeypatch.setattr(sys, "platform", "win32")
    assert not preflight.gamma_faults(gamma_ramp(window))


def test_a_duration_that_the_rate_cannot_give_is_a_fault():
    protocol = Protocol(
        name="a", stimuli=STIMULI, conditions=[{"name": "brief", "stimulus_ms": 25}]
    )
    assert "would last 33.3 ms, not 25" in preflight.duration_faults(protocol, 60)[0]
    assert not preflight.duration_faults(protocol, 120)


@pytest.mark.parametrize(
    ("profile", "named"),
    [
        ({}, "uncalibrated"),
        ({"luminance": TABLE | {"simulated": True}}, "simulated calibration"),
        ({"luminance": TABLE}, 'tracker is "simulated"'),
        ({"luminance": TABLE, "tracker": {"kind": "none"}}, 'tracker is "none"'),
        ({"luminance": TABLE, "photodiode": {"size_px": 101}}, "covers part of the image"),
    ],
)
def test_run_refuses_a_profile_that_is_not_ready(tmp_path, profile, named):
    with pytest.raises(InputError, match=named):
        run(write_experiment(tmp_path, profile), "AB")


def test_even_a_pilot_needs_a_tracker_and_converged_stimuli(tmp_path):
    with pytest.raises(InputError, match="--tracker mouse"):
        run(write_experiment(tmp_path, {"tracker": {}}), "AB", pilot=True)
    built = {"quality": GOOD.model_copy(update={"band_error": 0.02})}
    with pytest.raises(InputError, match=r"Unconverged.*: 18, such as"):
        run(write_experiment(tmp_path, built=built), "AB", pilot=True)
    looser = {"models": [STIMULI["models"][0] | {"max_band_error": 0.03}]}
    with pytest.raises(InputError, match="uncalibrated"):
        run(write_experiment(tmp_path, stimuli=looser, built=built), "AB")


def test_the_viewing_distance_that_is_named_cures_a_wrong_size(tmp_path):
    file = write_experiment(tmp_path)
    update_profile(tmp_path / "rig.toml", {"screen": {"width_cm": 32.5}})
    with open_experiment(file) as experiment:
        assert experiment.layout.size_deg[0] == pytest.approx(12.3, abs=0.01)
    update_profile(tmp_path / "rig.toml", {"screen": {"width_cm": 40.0, "height_cm": 30.0}})
    with (
        pytest.raises(InputError, match=r"would be 15.1° .* at 71\.[23] cm"),
        open_experiment(file),
    ):
        pass
    update_profile(tmp_path / "rig.toml", {"screen": {"distance_cm": 71.3}})
    with open_experiment(file) as experiment:
        assert experiment.layout.size_deg == pytest.approx((12.1, 9.9), abs=0.03)


@pytest.mark.parametrize(
    ("stimuli", "named"),
    [
        ({"projection": "linear"}, "projection is exact"),
        ({"fixation_deg": [1, 0]}, "fixation point"),
        ({"width_deg": 14}, "made for 12.1°"),
    ],
)
def test_a_set_for_another_geometry_is_refused(tmp_path, stimuli, named):
    write_experiment(tmp_path / "old")
    file = write_experiment(tmp_path, stimuli=stimuli)
    message = rf"stimuli.h5: built for another geometry.*{named}.*metamerlab build"
    with (
        pytest.raises(InputError, match=message),
        open_experiment(file, stimuli=tmp_path / "old/stimuli.h5"),
    ):
        pass


@pytest.mark.parametrize(
    ("sections", "named"),
    [
        ({"stimuli": STIMULI | {"height_deg": 30}}, "Seat the observer at 44.7 cm"),
        ({"stimuli": STIMULI | {"fixation_deg": [30, 0]}}, "off the screen"),
        ({"stimuli": STIMULI | {"seeds": 1}}, "needs two metamers"),
        ({"task": {"kind": "2afc"}}, "both are"),
        ({"task": {"aperture": "circle", "aperture_hole_deg": 5}}, "leaves nothing"),
        ({"task": {"kind": "split-screen", "divider_deg": 13}}, "no image is left"),
        ({"cue": {"outer_deg": 6}, "conditions": [{"name": "a", "cue": "cued"}]}, "fully visible"),
        ({"blocks": {"repeats": 10**9}}, "over the limit"),
        ({"blocks": {"repeats": 1, "sessions": 7}}, "leave a session empty"),
    ],
)
def test_a_design_that_cannot_be_shown_is_refused_before_it_is_built(sections, named):
    protocol = Protocol(**{"name": "a", "stimuli": STIMULI} | sections)
    with pytest.raises(InputError, match=named):
        overview(protocol, RigProfile(screen=SCREEN), metamer_pairs(protocol.stimuli, {"a": ""}))


@pytest.mark.parametrize(
    ("sections", "named"),
    [
        (
            {"task": {"kind": "split-screen"}, "conditions": [{"name": "a", "cue": "invalid"}]},
            "give away the answer",
        ),
        ({"timing": {"gaps_ms": [500]}}, "has 2 gaps"),
        ({"conditions": [{"name": "a"}, {"name": "a"}]}, "its own name"),
        ({"conditions": [{"name": "a", "scalings": [0.3]}]}, "no model has 0.3"),
        ({"fixation": {"hold_ms": 6000}}, "no trial could start"),
        ({"task": {"aperture_radius_deg": 3}}, 'Set it to "circle"'),
    ],
)
def test_sections_that_contradict_each_other_are_refused(sections, named):
    with pytest.raises(ValueError, match=named):
        Protocol(name="a", stimuli=STIMULI, **sections)
