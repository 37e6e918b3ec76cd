import datetime
import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from support.rigs import write_experiment

from metamerlab.calibration.fit import fit_display, save_fit
from metamerlab.calibration.luminance import DisplayTable
from metamerlab.calibration.measure import Bench, measure, verify
from metamerlab.calibration.photometers import NoReading, Photometer, simulated_luminance
from metamerlab.calibration.readings import read_readings
from metamerlab.calibration.screens import Patches, SimulatedDisplay, ruler
from metamerlab.errors import InputError
from metamerlab.experiment.as_shown import note_name
from metamerlab.experiment.layout import lay_out
from metamerlab.formats.profile import read_profile
from metamerlab.formats.protocol import read_protocol
from metamerlab.rig.checks.preflight import profile_faults
from metamerlab.workflows.calibrate import calibrate

# One trial's image, drawn by the session's own painter in a real window and read back.
SHOW_TRIAL = """
import sys
import numpy as np
from metamerlab.rig.backends.window import WindowDisplay
from metamerlab.rig.design.schedule import session_trials
from metamerlab.rig.devices import Scene
from metamerlab.rig.experiment import open_experiment
from metamerlab.rig.trial.painter import Painter
with open_experiment("protocol.toml") as experiment:
    display = WindowDisplay(experiment.profile.screen)
    trial = session_trials(experiment.protocol, experiment.selection.outline, 0, 1)[0]
    pair = trial.pair(experiment.selection)
    Painter(experiment, display).load(trial)
    drawn = display.capture(Scene("stimulus", ("image0",)), experiment.layout.box)
    np.savez("shown", drawn=drawn, intended=experiment.stored.image(pair[0].id))
"""


def bench(rig, luminance=simulated_luminance, name="simulated"):
    display = SimulatedDisplay()
    meter = Photometer(name, lambda: float(luminance(display.shown()[120, 160])))
    return Bench(Patches(display, read_profile(rig).screen), meter, 0, 0)


def calibrated(rig, name="simulated"):
    out = rig.with_name(f"{name}.csv")
    measure(bench(rig, name=name), out, np.random.default_rng(0), repeats=1)
    return save_fit(fit_display(read_readings(out)), rig)


def test_measure_fit_verify_then_the_real_window_shows_the_intended_luminances(
    cli, verb, x_screen, tmp_path
):
    write_experiment(tmp_path, task={"aperture": "none"})
    here = {"cwd": tmp_path, "env": x_screen}
    simulated = ("--photometer", "simulated", "--window", "--seed", 1, "--json")
    assert json.loads(cli("calibrate", "measure", *simulated, **here).stdout)["readings"] == 99
    fit = json.loads(
        verb("calibrate", "fit", "readings.csv", "--rig", "rig.toml", "--json", cwd=tmp_path).stdout
    )
    assert fit["power_law_error"] > 0.04
    assert json.loads(cli("calibrate", "verify", *simulated, **here).stdout)["passed"]
    profile = read_profile(tmp_path / "rig.toml")
    assert profile.luminance.simulated
    assert profile.luminance.verified == profile.luminance.date

    subprocess.run([sys.executable, "-c", SHOW_TRIAL], check=True, **here)
    shown = np.load(tmp_path / "shown.npz")
    black, white = simulated_luminance([[0] * 3, [255] * 3])

    def error(levels):
        rgb = np.atleast_3d(levels) * np.ones(3)
        return np.abs(
            (simulated_luminance(rgb) - black) / (white - black) - shown["intended"]
        ).max()

    assert error(shown["drawn"]) < 0.01
    twice = DisplayTable.from_profile(profile).encode(shown["drawn"] / 255)
    assert min(error(twice), error(np.rint(shown["intended"] * 255))) > 0.2


@pytest.mark.parametrize("fault", ["table twice", "no table", "dimmed"])
def test_verify_fails_a_display_that_has_changed(rig, fault):
    profile = calibrated(rig)
    table = DisplayTable.from_profile(profile)
    luminance = {
        "table twice": lambda levels: simulated_luminance(table.encode(levels / 255)),
        "no table": lambda levels: simulated_luminance(table.decode(levels) * 255),
        "dimmed": lambda levels: 0.9 * simulated_luminance(levels),
    }[fault]
    assert verify(bench(rig), profile, np.random.default_rng(0)).passed
    assert not verify(bench(rig, luminance), profile, np.random.default_rng(0)).passed


def test_a_failed_verification_exits_1_and_an_uncalibrated_profile_exits_2(rig, verb):
    command = ("calibrate", "verify", "--rig", rig, "--photometer", "simulated")
    assert "not calibrated" in verb(*command, status=2).stderr
    readings = rig.with_name("t.csv")
    readings.write_text("level,luminance\n" + "".join(f"{k / 8},{k**2 * 2.3}\n" for k in range(9)))
    before = save_fit(fit_display(read_readings(readings)), rig)
    assert "FAILED (simulated)" in verb(*command, status=1).stdout
    assert read_profile(rig) == before


def test_a_display_that_failed_is_refused_until_it_passes(rig, verb):
    protocol, name = (
        read_protocol(write_experiment(rig.parent / "study")),
        note_name(calibrated(rig)),
    )
    command = "calibrate", "verify", "--rig", rig, "--photometer", "simulated", "--seed", 0
    for tolerance, failed in ((0, True), (0.02, False)):
        verb(*command, "--tolerance", tolerance, status=failed)
        profile = read_profile(rig)
        faults = profile_faults(protocol, profile, lay_out(protocol.stimuli, profile.screen))
        assert ("failed its verification" in str(faults)) == failed
        assert note_name(profile) == name


def test_a_run_is_shuffled_survives_a_silent_instrument_and_resumes(rig):
    out, calls = rig.with_name("r.csv"), iter(range(1000))

    def failing(levels):
        if (call := next(calls)) == 5 or call > 40:
            raise NoReading("no answer")
        return simulated_luminance(levels)

    with pytest.raises(InputError, match=r"no reading in 3 tries.*holds 40 of 72 readings"):
        measure(bench(rig, failing), out, np.random.default_rng(0), levels=9, repeats=2, color=True)
    first = pd.read_csv(out)
    assert measure(bench(rig), out, np.random.default_rng(1), levels=9, repeats=2, color=True) == 32
    rows = pd.read_csv(out)
    assert rows.head(40).equals(first)
    assert rows.value_counts(["channel", "level"]).tolist() == [2] * 36
    assert abs(np.corrcoef(rows.index, rows["level"])[0, 1]) < 0.4
    green = rows[rows["channel"] == "green"]
    expected = simulated_luminance(np.outer(green["level"], [0, 1, 0]))
    assert green["luminance_cd_m2"].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_readings_are_never_mixed_or_overwritten(rig):
    out, rng = rig.with_name("r.csv"), np.random.default_rng(0)
    measure(bench(rig), out, rng, levels=9, repeats=1)
    with pytest.raises(InputError, match="complete"):
        measure(bench(rig), out, rng, levels=9, repeats=1)
    with pytest.raises(InputError, match="not from a ls100 run"):
        measure(bench(rig, name="ls100"), out, rng)
    for text, message in [
        (out.read_text().replace(f"{datetime.date.today().year}-", "2001-"), "too old"),
        ("level,luminance\n0,1\n", "this file exists"),
    ]:
        out.write_text(text)
        with pytest.raises(InputError, match=message):
            measure(bench(rig), out, rng)
        assert out.read_text() == text


def test_simulated_readings_cannot_replace_a_real_calibration(rig):
    real = calibrated(rig, "ls100")
    with pytest.raises(InputError, match="holds a real calibration"):
        calibrated(rig)
    assert read_profile(rig) == real


def test_readings_are_typed_into_the_window(rig, x_screen):
    if not shutil.which("xdotool"):
        pytest.skip("xdotool is not installed")
    out = rig.with_name("readings.csv")
    command = [sys.executable, "-m", "metamerlab", "calibrate", "measure", "--rig", rig]
    keys = ["1", "9", "BackSpace", "KP_2", "comma", "x", "5", "Return"]
    with subprocess.Popen([*command, "--settle", "0"], env=x_screen, stderr=subprocess.PIPE) as run:
        find = ["xdotool", "search", "--sync", "--onlyvisible", "--name", "metamerlab"]
        subprocess.run([*find, "windowfocus", "--sync"], env=x_screen, check=True)
        while not out.exists() and run.poll() is None:  # Until the window has begun to listen.
            typed = ["space", *["BackSpace"] * 5, *keys]
            subprocess.run(["xdotool", "key", "space", "sleep", "0.6", "key", *typed], env=x_screen)
            time.sleep(0.4)
        while run.poll() is None:
            subprocess.run(["xdotool", "key", "Escape", "sleep", "0.2"], env=x_screen)
        assert b"the same command resumes" in run.stderr.read()
    assert pd.read_csv(out)["luminance_cd_m2"].iloc[-1] == 12.5


def test_the_rulers_ticks_and_rings_lie_where_the_geometry_says(rig):
    frame = ruler(read_profile(rig).screen)[..., 0]  # 10 pixels per cm, from 57 cm.
    assert np.flatnonzero(frame[122] == 0).tolist() == list(range(0, 320, 10))
    assert set(np.flatnonzero(frame[100:, 157] == 0)) == set(range(0, 140, 10))
    rings = np.flatnonzero(frame[119, 160:] == 120)
    assert rings == pytest.approx(570 * np.tan(np.radians([5, 10, 15])), abs=1)


def dimmed(levels):
    return 0.8 * simulated_luminance(levels)


@pytest.mark.parametrize("given", [read_profile, str])
def test_a_verdict_from_python_is_recorded_and_outlasts_a_refit(rig, given):
    calibrated(rig, "ls100")
    rng = np.random.default_rng(0)
    assert not verify(bench(rig, dimmed, "ls100"), given(rig), rng).passed
    assert read_profile(rig).luminance.failed == datetime.date.today()
    assert verify(bench(rig), given(rig), rng).passed  # Simulated, so it does not count.
    again = calibrate(rig.with_name("ls100.csv"), rig)
    assert again.profile.luminance.failed
    assert "failed verification" in again.warnings[-1]
    assert verify(bench(rig, name="ls100"), given(rig), rng).passed
    assert read_profile(rig).luminance.failed is None


def test_a_verdict_on_an_earlier_table_is_not_recorded(rig):
    earlier, rng = calibrated(rig), np.random.default_rng(0)
    assert not verify(bench(rig, dimmed), earlier, rng).passed
    measure(bench(rig, dimmed), rig.with_name("dim.csv"), rng, repeats=1)
    later = save_fit(fit_display(read_readings(rig.with_name("dim.csv"))), rig)
    assert later.luminance.failed is None
    assert not verify(bench(rig, dimmed), earlier, rng).passed
    assert read_profile(rig) == later == read_profile(shutil.copy(rig, rig.with_name("b.toml")))


def test_a_second_measurement_into_one_file_is_refused(rig, cli):
    out, rng = rig.with_name("readings.csv"), np.random.default_rng(0)

    def intrude(done, _):
        if done == 3:
            # A manual photometer would need a window, so this is refused before one opens.
            assert "another" in cli("calibrate", "measure", "--rig", rig, status=2).stderr
            with pytest.raises(InputError, match="another `calibrate measure`"):
                measure(bench(rig), out, rng)

    measure(bench(rig), out, rng, levels=9, repeats=1, progress=intrude)
    assert len(pd.read_csv(out)) == 9
