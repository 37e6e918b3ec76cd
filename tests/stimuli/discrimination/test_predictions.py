"""The manual's examples, the findings that it reports, and the colors that a session shows."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.manual import command, run_page

from metamerlab.calibration.standards import colour_science
from metamerlab.errors import InputError
from metamerlab.formats.profile import read_profile, update_profile
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.observers import Perceiving
from metamerlab.rig.simulate import simulate
from metamerlab.stimuli.discrimination import ellipses, predictions
from metamerlab.stimuli.discrimination.models import load

PROTOCOL = "study/protocol.toml"


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("manual")), pytest.MonkeyPatch.context() as patch:
        patch.setattr(predictions, "PARABOLA_SAMPLES", 2000)  # These are only drawn.
        run_page("discrimination.md")
    return folder


@pytest.fixture(scope="module")
def found(manual):
    return pd.read_json(manual / "discrimination" / "discrimination.json", typ="series")


@pytest.fixture
def study(manual, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(manual / "study", "study")


def edit(**values):
    text = Path(PROTOCOL).read_text(encoding="utf-8")
    for key, value in values.items():
        text = re.sub(rf"^(# )?{key} = .*", f"{key} = {value}", text, flags=re.M)
    Path(PROTOCOL).write_text(text, encoding="utf-8")


def calibrate(shared_data):
    """A CRT's spectra, with a raised black and another gamma in each channel."""
    drive, dated = np.linspace(0, 1, 256), {"date": "2026-01-01"}
    guns = {"red": (22, 2.0), "green": (68, 2.3), "blue": (10, 2.6)}
    curves = {f"{k}_cd_m2": 1 + peak * drive**gamma for k, (peak, gamma) in guns.items()}
    gray = {"luminance_cd_m2": (sum(curves.values()) - 2).tolist()}
    channels = {name: curve.tolist() for name, curve in curves.items()}
    update_profile("study/rig.toml", {"luminance": dated | gray, "channels": dated | channels})
    command(f"calibrate spectra {shared_data}/displays/spectra_crt_colour.csv --rig study/rig.toml")


@pytest.mark.manual
def test_masking_is_tuned_and_needs_the_dependence(found):
    for criterion in ("infomax", "errormin"):
        raised = {m["mask"]: m["elevations"] for m in found.masking if m["criterion"] == criterion}
        assert raised["similar"][-1] > 1.3 * raised["distant"][-1] > 1.3
        assert np.diff(raised["similar"]).min() > 0
        assert raised["shuffled"] == pytest.approx([1] * 4, abs=0.1)


@pytest.mark.manual
def test_adapting_to_red_turns_the_neutral_bluish_and_moves_the_steepest_response(found):
    effect, colour = found.aftereffect, colour_science()
    assert 470 < colour.dominant_wavelength(effect["appearance_xy"], effect["white_xy"])[0] < 510
    assert effect["steepest_u"][1] > effect["steepest_u"][0]
    assert found.opponents["turn_deg"] > 30 and found.opponents["error"] < 0.5


@pytest.mark.manual
def test_the_baseline_and_the_flags_are_reported(found):
    measured = ellipses.macadam()
    areas = pd.Series(colour_science().DATA_MACADAM_1942_ELLIPSES[:, 5:7].prod(axis=1))
    # The area in xy of a small circle in u′v′ goes as the cube of the projection's denominator.
    direct = areas.corr(pd.Series(measured.centers @ [-2, 12]), "spearman")
    assert found.ellipses["plain u'v'"]["everywhere"]["area_correlation"] == pytest.approx(direct)
    inside = {(c["x"], c["y"]): c["inside"] for c in found.macadam_centers}
    assert inside[0.305, 0.323] and not inside[0.15, 0.68]
    assert measured.axes[1][0] == pytest.approx(62.3)


def test_the_comparison_would_recognize_macadams_own_ellipses():
    measured = ellipses.macadam()
    tripled = ellipses.Ellipses(measured.centers, 3 * measured.shapes)
    scale, score = ellipses.agreement(tripled, np.ones(25, bool))
    assert (scale, score.area_correlation, score.radius_factor) == pytest.approx((1 / 3, 1, 1))
    assert score.angle_error_deg < 1e-6


def test_other_pictures_are_not_replaced(tmp_path):
    (tmp_path / "masking.png").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        command(f"learn discrimination --out {tmp_path}")


@pytest.mark.manual
def test_the_fit_finds_the_simulated_threshold(study):
    fits = command("fit study/simulated --json")["fits"]
    assert len(fits) == 6
    assert np.mean(np.log([fit["threshold"] for fit in fits])) == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize("dither", [False, True])
@pytest.mark.manual
def test_the_frames_of_a_session_hold_the_predicted_steps(study, shared_data, dither):
    calibrate(shared_data)
    update_profile("study/rig.toml", {"screen": {"dither": dither}})
    edit(repeats=1, practice_trials=0, levels=[0.25, 2.5], directions=4, centers_xy=[[0.47, 0.385]])
    command(f"build {PROTOCOL}")
    colour, spectra, steps = colour_science(), read_profile("study/rig.toml").spectra, []
    observer = colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"][list(spectra.wavelength_nm)]
    guns = np.array([spectra.red, spectra.green, spectra.blue]) @ observer
    black = guns.sum(axis=0) / 103
    center = colour.xy_to_Luv_uv([0.47, 0.385])

    # Within the spot's edge, and around the fixation mark.
    ring = abs(np.hypot(*np.mgrid[:144, :144] - 71.5) - 18) < 10

    def perceive(frames, _):
        xyz = np.array([f[ring].mean(0, float) @ (guns - black) for f in frames])
        uv = colour.xy_to_Luv_uv(colour.XYZ_to_xy(xyz + black))
        assert uv[2] == pytest.approx(center, abs=2e-4)
        assert xyz[:, 1] == pytest.approx(xyz[2, 1], rel=1e-3)
        steps.append(uv[0] + uv[1] - 2 * uv[2])
        return np.linalg.norm(uv[:, None] - uv, axis=2)

    simulate(PROTOCOL, Perceiving(perceive), "seen")
    predicted = load().thresholds([center])
    on_circle = np.array(steps) @ predicted.directions[0].T / predicted.radii[0] / 0.003
    angles = np.radians([0, 90, 45, 135])
    for level in (0.25, 2.5):
        for wanted in level * np.column_stack([np.cos(angles), np.sin(angles)]):
            assert np.linalg.norm(on_circle - wanted, axis=1).min() < 0.05 * level


@pytest.mark.manual
def test_a_new_calibration_or_model_is_never_passed_over(study, shared_data):
    def faults():
        return " ".join(command(f"check {PROTOCOL} --json")["faults"])

    assert "calibrate spectra" in faults()
    calibrate(shared_data)
    assert "another calibration" in faults()
    edit(model='"own.h5"', levels=[1], centers_xy=[[0.385, 0.375]])
    for seed in (0, 1):
        command(f"learn density --method ppa --pixels 2000 --seed {seed} --out study/own.h5")
        assert command(f"build {PROTOCOL} --json")["made"] == 3
        with StimulusSet("study/stimuli.h5") as stored:
            hashes = {s.settings["model_sha256"] for s in stored.stimuli.values()}
        assert load("study/own.h5").sha256 in hashes
    assert not faults() and command(f"build {PROTOCOL} --json")["made"] == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"centers_xy": [[0.3, 0.5]]}, "outside the colors that the model was trained on"),
        ({"centers_xy": [[0.7, 0.29]]}, "outside the display's gamut"),
        ({"luminance": 0.9}, "gamut.*lower stimuli.options.luminance"),
        ({"levels": [1, 100]}, "100 for x 0.313 y 0.329 major is outside the display's gamut"),
        ({"levels": [0.001, 1]}, "would miss this step"),
        ({"color": "false"}, "stimuli.color"),
        ({"model": '"absent.h5"'}, "no such model"),
    ],
)
@pytest.mark.manual
def test_colors_that_cannot_be_right_are_refused(study, change, cause):
    Path("study/stimuli.h5").unlink()
    edit(**change)
    with pytest.raises(InputError, match=cause):
        command(f"build {PROTOCOL}")
