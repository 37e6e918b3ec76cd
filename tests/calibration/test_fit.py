import datetime
import json
import os
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat
from support.damage import damaged

from metamerlab.calibration.curve import fit_curve
from metamerlab.calibration.fit import fit_display, save_fit
from metamerlab.calibration.luminance import DRIVE
from metamerlab.calibration.readings import read_readings
from metamerlab.errors import InputError
from metamerlab.formats.profile import read_profile

LEVELS = np.rint(np.linspace(0, 255, 33))


def bent(drive):
    return 0.3 + 100 * (drive**2.3 + 0.03 * drive * np.sin(2 * np.pi * drive))


def table(folder, **columns):
    pd.DataFrame(columns).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


@pytest.mark.parametrize(
    "name", ["viewpixx", "OLED-Sony", "LCD-Dell:0", "LCD-Dell:1", "LCD-Dell:2"]
)
def test_33_levels_linearize_a_real_display_on_the_levels_withheld(shared_data, tmp_path, name):
    if name == "viewpixx":
        _, drive, luminance = np.loadtxt(
            shared_data / "displays/lum_hrl_viewpixx.csv", skiprows=1
        ).T
    else:
        name, _, gun = name.partition(":")
        gamma = loadmat(shared_data / f"displays/display_{name}.mat", simplify_cells=True)["d"][
            "gamma"
        ]
        luminance = gamma[:, int(gun)] if gun else gamma
        drive = np.linspace(0, 1, len(luminance))
    used = np.rint(np.linspace(0, len(drive) - 1, 33)).astype(int)
    fit = fit_display(read_readings(table(tmp_path, level=drive[used], luminance=luminance[used])))
    shown = (np.interp(fit.lookup, drive, luminance) - luminance[0]) / np.ptp(luminance)
    assert np.abs(shown - DRIVE).max() < 0.01
    assert fit.rejected.empty
    assert not fit.warnings


def test_a_raw_table_loads_as_it_is_and_its_faults_are_named(shared_data, cli, tmp_path):
    path = shared_data / "displays/lum_hrl_max7full.csv"
    found = json.loads(cli("calibrate", "fit", path, "--json", cwd=tmp_path).stdout)
    raw = np.loadtxt(path, skiprows=1)
    fitted = np.interp(raw[:, :1], found["lookup"], DRIVE) * found["max_cd_m2"]
    assert np.nanmedian(np.abs(raw[:, 1:] - fitted)) < 0.01 * found["max_cd_m2"]
    assert (found["rejected"][0]["row"], round(found["rejected"][0]["luminance_cd_m2"])) == (
        95,
        617,
    )
    assert max(reading["row"] for reading in found["rejected"]) == 97
    assert "up to row 97 they are 6% higher" in found["warnings"][0]
    assert found["missing"] == 34
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(10))
def test_gross_errors_are_rejected_and_the_curve_is_recovered(seed):
    rng = np.random.default_rng(seed)
    drive = np.repeat(LEVELS / 255, 3)
    readings = bent(drive) * rng.normal(1, 0.003, len(drive))
    spoiled = rng.choice(np.flatnonzero(drive > 0.3), 5, replace=False)
    readings[spoiled] = [-1, 0, *readings[spoiled[2:]] * [0.7, 1.3, 10]]
    fit = fit_curve(drive, readings)
    assert fit.rejected[spoiled].all()
    assert fit.rejected.sum() <= 6
    assert np.abs(fit.luminance_cd_m2 - bent(DRIVE)).max() < 0.7


def test_a_display_that_crushes_black_and_clips_white_is_followed():
    def clipping(drive):
        return 0.5 + 100 * ((drive - 0.06) / 0.84).clip(0, 1) ** 2.2

    fit = fit_curve(LEVELS / 255, clipping(LEVELS / 255))
    assert not fit.rejected.any()
    assert np.abs(fit.luminance_cd_m2 - clipping(DRIVE)).max() < 1


@pytest.mark.parametrize(
    ("header", "scale", "options"),
    [
        ("level,luminance", 1, {}),
        ("Grey Level,Luminance (cd/m²)", 255, {}),
        ("DAC,reading 1", 1023, {}),
        (
            "percent,Y",
            100,
            {"level_column": "Percent", "luminance_columns": ["y"], "max_level": 100},
        ),
    ],
)
def test_levels_may_be_on_any_scale(tmp_path, header, scale, options):
    level, luminance = header.split(",")
    path = table(
        tmp_path, **{level: LEVELS / 255 * scale, luminance: 1 + 99 * (LEVELS / 255) ** 2.4}
    )
    fit = fit_display(read_readings(path, **options))
    assert fit.gray.gamma == pytest.approx(2.4, abs=1e-3)
    assert fit.lookup == pytest.approx(DRIVE ** (1 / 2.4), abs=1e-3)


@pytest.mark.parametrize(
    ("level", "luminance", "message"),
    [
        (LEVELS[::8], bent(LEVELS[::8] / 255), "too few levels"),
        (LEVELS[:20] / 255, bent(LEVELS[:20] / 255), "no reading between 151 and 255"),
        (LEVELS[:20], bent(LEVELS[:20] / 255), "--max-level"),
        (LEVELS, np.full(33, 50), "flat"),
        (LEVELS, np.zeros(33), "flat"),
        (LEVELS, np.full(33, -1), "too few levels"),
        (LEVELS, 50 + np.sin(LEVELS), "flat"),
        (LEVELS, bent(LEVELS / 255)[::-1], "falling"),
        (LEVELS, bent(LEVELS / 255) * (1 + 0.6 * np.sin(LEVELS**2)), "scatter"),
        (LEVELS, bent(0.8 - abs(LEVELS / 255 - 0.8)), "inconsistent|scatter|fall"),
    ],
)
def test_unusable_readings_are_refused(tmp_path, level, luminance, message):
    with pytest.raises(InputError, match=message):
        fit_display(read_readings(table(tmp_path, level=level, luminance=luminance)))


def test_a_column_that_numbers_the_readings_is_not_one_of_them(tmp_path):
    path = table(tmp_path, Reading=np.arange(33), level=LEVELS, luminance=bent(LEVELS / 255))
    assert set(read_readings(path).table["column"]) == {"luminance"}


def test_the_command_writes_a_dated_profile_and_a_refusal_leaves_it_intact(verb, tmp_path):
    rig = tmp_path / "new" / "rig.toml"
    path = table(tmp_path, level=LEVELS, luminance=bent(LEVELS / 255))
    said = verb("calibrate", "fit", path, "--rig", rig, "--date", "2026-03-04").stdout
    assert "Equivalent gamma" in said
    assert "Edit [screen]" in said
    assert read_profile(rig).luminance.date == datetime.date(2026, 3, 4)
    assert rig.with_name("rig-luminance.png").read_bytes().startswith(b"\x89PNG")
    before = rig.read_bytes()
    table(tmp_path, level=LEVELS, luminance=bent(LEVELS / 255)[::-1])
    assert "falling" in verb("calibrate", "fit", path, "--rig", rig, status=2).stderr
    assert rig.read_bytes() == before


def test_channels_in_columns_get_their_own_tables(tmp_path, rig):
    guns = {
        c: 0.2 + w * (LEVELS / 255) ** g
        for c, w, g in [("red", 20, 2), ("green", 70, 2.2), ("blue", 9, 2.5)]
    }
    path = table(tmp_path, level=LEVELS, luminance=sum(guns.values()) - 0.4, **guns)
    fit = fit_display(read_readings(path))
    assert not fit.warnings
    assert save_fit(fit, rig).channels.blue_cd_m2 == pytest.approx(0.2 + 9 * DRIVE**2.5, abs=0.01)
    table(tmp_path, level=LEVELS, luminance=sum(guns.values()) * 1.3, **guns)
    assert "add up to 77% of white" in fit_display(read_readings(path)).warnings[0]


MAKE_MONITORS = """
import numpy as np
from psychopy import monitors
monitors.calibTools.monitorFolder = "."
levels = monitors.DACrange(17)
measured = monitors.Monitor("measured", width=40, distance=65)
measured.setSizePix([1600, 1200])
measured.setCalibDate(1.75e9)
measured.setLevelsPre(levels)
measured.setLumsPre(np.array([0.5 + top * (levels / 255) ** 2.3 for top in (90, 20, 60, 10)]))
nm = np.arange(380, 781, 4)
measured.setSpectra(nm, np.array([np.exp(-(((nm - peak) / 30) ** 2)) for peak in (610, 540, 450)]))
measured.save()
for method in (1, 2, 4):
    typed = monitors.Monitor(f"method{method}")
    typed.setGammaGrid(np.array([[1, 80, 2.1, 0.9, 0.33, 7.7]] * 4))
    typed.setLineariseMethod(method)
    typed.save()
    curve = monitors.gammaFun(np.arange(256), 1, 80, 2.1, eq=method, a=0.9, b=0.33, k=7.7)
    np.save(f"method{method}", curve)
monitors.Monitor("gamma", gamma=2.2).save()
"""


@pytest.fixture(scope="module")
def monitors(tmp_path_factory):
    """Files that PsychoPy itself saved."""
    folder = tmp_path_factory.mktemp("monitors")
    env = os.environ | {"HOME": str(folder)}
    subprocess.run([sys.executable, "-c", MAKE_MONITORS], cwd=folder, env=env, check=True)
    return folder


def test_a_monitor_center_calibration_is_imported(monitors, verb, tmp_path):
    verb("calibrate", "fit", monitors / "measured.json", "--rig", tmp_path / "rig.toml")
    profile = read_profile(tmp_path / "rig.toml")
    assert profile.luminance.luminance_cd_m2 == pytest.approx(0.5 + 90 * DRIVE**2.3, abs=0.02)
    assert profile.channels.green_cd_m2[-1] == pytest.approx(60.5)
    assert (profile.luminance.date.year, profile.luminance.date.month) == (2025, 6)
    assert (profile.screen.height_cm, profile.screen.distance_cm) == (30, 65)
    assert len(profile.spectra.red) == 101


@pytest.mark.parametrize("method", [1, 2, 4])
def test_a_gamma_grid_gives_psychopys_own_curve(monitors, method):
    fit = fit_display(read_readings(monitors / f"method{method}.json"))
    assert fit.gray.luminance_cd_m2 == pytest.approx(
        np.load(monitors / f"method{method}.npy"), abs=0.05
    )
    assert "no readings" in fit.warnings[0]


def test_a_gamma_alone_is_no_calibration(monitors):
    with pytest.raises(InputError, match="gamma alone"):
        read_readings(monitors / "gamma.json")


@pytest.mark.filterwarnings("error")
def test_damaged_readings_give_a_rising_curve_or_a_message(monitors, tmp_path):
    rng, fitted = random.Random(0), 0
    clean = table(tmp_path, level=LEVELS, luminance=bent(LEVELS / 255).round(2))
    for source in [clean, monitors / "measured.json", monitors / "method4.json"] * 100:
        path = tmp_path / f"damaged{source.suffix}"
        path.write_bytes(damaged(source.read_bytes(), rng))
        try:
            lookup = fit_display(read_readings(path)).lookup
        except InputError:
            continue
        assert (np.diff(lookup) > 0).all()
        fitted += 1
    assert fitted > 30


def test_readings_of_several_colors_are_not_taken_for_repeats():
    drive = np.linspace(0, 1, 17)
    luminance = np.concatenate([0.3 + peak * drive**2.2 for peak in (150, 32, 107, 11)])
    with pytest.raises(InputError, match="several colors"):
        fit_curve(np.tile(drive, 4), luminance)
