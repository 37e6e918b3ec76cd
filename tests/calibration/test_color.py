import datetime
import json

import colour
import numpy as np
import pandas as pd
import pytest

from metamerlab.calibration.color import WAVELENGTH_NM, ColorDisplay, chart_under_daylight
from metamerlab.calibration.color_match import match_colors, read_lights, write_color_set
from metamerlab.calibration.luminance import DRIVE
from metamerlab.calibration.readings import read_spectra
from metamerlab.errors import InputError
from metamerlab.formats.pairs import pair_lists
from metamerlab.formats.profile import read_profile, update_profile
from metamerlab.formats.stimulus_set import StimulusSet

TODAY = datetime.date(2026, 1, 1)


def excitations(spectrum, field=2):
    """By colour-science's own integration."""
    cones = colour.MSDS_CMFS[f"Stockman & Sharpe {field} Degree Cone Fundamentals"]
    cones = cones.copy().trim(colour.SpectralShape(390, 780, 1))
    return np.asarray(spectrum) @ cones.values


@pytest.fixture
def crt(rig, shared_data):
    spectra = read_spectra(shared_data / "displays/spectra_crt_colour.csv", TODAY)
    luminance = {"date": TODAY, "luminance_cd_m2": (0.5 + 80 * DRIVE**2.2).tolist()}
    return update_profile(rig, {"spectra": spectra.model_dump(), "luminance": luminance})


def test_matches_excite_the_cones_alike_with_other_spectra_and_break_for_10_degrees(crt):
    result = match_colors(crt, chart_under_daylight(), np.random.default_rng(0))
    for match in result.matches:
        light = result.spectra[match.name]
        for kind in ("display", "null space"):
            other = result.spectra[f"{match.name} ({kind})"]
            assert np.abs(excitations(other) / excitations(light) - 1).max() < 1e-10
            assert np.linalg.norm(other - light) > 0.3 * np.linalg.norm(light)
        assert other.min() > -1e-12
        wide = excitations(result.spectra[f"{match.name} (display)"], 10) / excitations(light, 10)
        assert match.other_observer_error == pytest.approx(np.abs(wide - 1).max())
        assert match.other_observer_error > 0.005
    assert "cyan" in [match.name for match in result.matches if not match.in_gamut]


def test_the_displays_black_is_counted_once(crt):
    display = ColorDisplay.from_profile(crt)
    assert display.cones([0, 0, 0]) / display.cones([1, 1, 1]) == pytest.approx([0.5 / 80.5] * 3)
    red = np.interp(WAVELENGTH_NM, crt.spectra.wavelength_nm, crt.spectra.red)
    assert display.spectrum([1, 0, 0]) == pytest.approx(red)


def test_stored_pairs_isolate_one_class_of_cones(crt, tmp_path):
    rng, lights = np.random.default_rng(0), {"flat": np.ones(len(WAVELENGTH_NM))}
    result = match_colors(crt, lights, rng, contrast=0.15)
    write_color_set(result, crt, tmp_path / "colors.h5")
    display = ColorDisplay.from_profile(crt)
    with StimulusSet(tmp_path / "colors.h5") as stored:
        for k, cone in enumerate("LMS"):
            (pair,) = pair_lists(stored)["pairs"].part([f"{cone} cones"], [0.15]).pairs
            images = [stored.image(key) for key in (pair.test, pair.reference)]
            middle = len(images[0]) // 2
            high, low = (excitations(display.spectrum(image[middle, middle])) for image in images)
            assert (high - low) / (high + low) == pytest.approx(0.15 * np.eye(3)[k], abs=1e-6)
            assert images[0][0, 0].tolist() == [0.5] * 3
    limit = result.pairs[0].max_contrast
    assert match_colors(crt, lights, rng, contrast=0.99 * limit).pairs[0].in_gamut
    beyond = match_colors(crt, lights, rng, contrast=1.01 * limit).pairs[0]
    assert not beyond.in_gamut
    assert np.max(beyond.rgb) > 1


def test_dithering_makes_the_isolation_purer(crt):
    def leak(profile):
        pairs = match_colors(profile, chart_under_daylight(), np.random.default_rng(0)).pairs
        return np.abs([pair.shown_contrast for pair in pairs] - 0.1 * np.eye(3)).max()

    dithered = crt.model_copy(update={"screen": crt.screen.model_copy(update={"dither": True})})
    assert leak(dithered) < 1e-4 < leak(crt)


def test_the_commands_report_what_is_out_of_gamut_and_leave_it_out(verb, rig, shared_data):
    here = {"cwd": rig.parent}
    assert "calibrate spectra" in verb("stim", "color-match", status=2, **here).stderr
    verb("calibrate", "spectra", shared_data / "displays/spectra_crt_colour.csv", **here)
    nm = np.arange(780, 379, -5)
    pd.DataFrame({"Wavelength (nm)": nm, "flat": 1, "laser": 9 * (nm == 500)}).to_csv(
        rig.with_name("l.csv"), index=False
    )
    found = json.loads(verb("stim", "color-match", "--lights", "l.csv", "--json", **here).stdout)
    assert [(m["name"], m["in_gamut"]) for m in found["matches"]] == [
        ("flat", True),
        ("laser", False),
    ]
    with StimulusSet(rig.with_name("color-match.h5")) as stored:
        assert stored.header.color
        assert [s.source for s in stored.stimuli.values() if s.model == "matches"] == ["flat"]
    before = rig.with_name("color-match.h5").read_bytes()
    assert "--replace" in verb("stim", "color-match", status=2, **here).stderr
    assert rig.with_name("color-match.h5").read_bytes() == before


def test_bad_spectra_are_refused(rig, tmp_path):
    path, nm = tmp_path / "s.csv", np.arange(380, 781, 5)
    pd.DataFrame({"nm": nm / 1000, "red": 1, "green": 1, "blue": 1}).to_csv(path, index=False)
    with pytest.raises(InputError, match="cover 400 to 700 nm"):
        read_spectra(path, TODAY)
    with pytest.raises(InputError, match="no power"):
        read_lights(path)
    pd.DataFrame({"nm": nm, "red": 1, "green": 2, "blue": 1}).to_csv(path, index=False)
    same = read_profile(rig).model_copy(update={"spectra": read_spectra(path, TODAY)})
    with pytest.raises(InputError, match="not three different colors"):
        ColorDisplay.from_profile(same)
