"""The tutorial, the notebook and the how-tos of an experiment, run as a reader would, but small.

The pages on other stimuli and models are run beside the tests of those.
"""

import json
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import submitit
from PIL import Image
from skimage import data
from support import manual
from support.asc import asc_block
from support.hardware import READY, fake_hardware
from support.manual import DOCS, command, page, run_page
from support.rigs import QUICK, write_experiment
from typer.testing import CliRunner

import metamerlab as ml
from metamerlab.cli.app import app
from metamerlab.formats.profile import read_profile, update_profile
from metamerlab.formats.protocol import read_protocol

pytestmark = pytest.mark.manual
CONDITIONS = [{"name": "200 ms", "stimulus_ms": 50}, {"name": "400 ms", "stimulus_ms": 100}]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def edit_protocol(lines):
    """Put each ``key = value`` in the place of the line that begins with that key."""
    text = Path("study/protocol.toml").read_text(encoding="utf-8")
    for line in lines:
        text, count = re.subn(rf"^{line.split()[0]} = .*", line, text, flags=re.MULTILINE)
        assert count == 1, line
    Path("study/protocol.toml").write_text(text, encoding="utf-8")


def test_the_tutorial(monkeypatch):
    def as_the_reader(line):
        done = command(line + " --workers 1" * line.startswith("build"))
        if line.startswith("init"):
            Image.fromarray(data.coffee()).save("study/photographs/IMG 0001.JPG")
            edits = re.search(r"```toml\n(.*?)```", page("first-experiment.md"), re.S)[1]
            edit_protocol(edits.splitlines())
        return done

    monkeypatch.setattr(manual, "command", as_the_reader)
    run_page("first-experiment.md")
    assert command("check study/protocol.toml --json")["trials"] == 288
    (fit,) = command("fit study/simulated --pool condition --json")["fits"]
    low, high = fit["critical_scaling_interval"]
    assert low < 0.26 < high
    assert command("build study/protocol.toml --json")["unconverged"] == []
    for name in ("report.html", "stimuli-browse/index.html", "tables/trials.csv"):
        assert Path("study", name).stat().st_size > 1000


def test_the_notebook():
    shutil.copy(DOCS / "tutorial" / "notebook.ipynb", ".")
    line = [sys.executable, "-m", "jupyter", "execute", "--inplace", "notebook.ipynb"]
    subprocess.run(line, check=True)
    assert "image/png" in json.dumps(json.loads(Path("notebook.ipynb").read_bytes())["cells"][3])
    (fit,) = command("fit notebook-study/sessions --json")["fits"]
    low, high = fit["critical_scaling_interval"]
    assert 0.15 < low < 0.3 < high < 0.5


def test_the_readme_makes_a_metamer():
    Image.fromarray(data.gravel()[:64, :64]).save("photo.jpg")
    readme, variables = (DOCS.parent / "README.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", readme, re.S)[1], variables)
    assert variables["m"].converged


def test_installing_and_the_models():
    assert ml.__version__ in run_page("installing.md")[0].stdout
    assert "metamer.npy: converged" in run_page("models.md")[0].stdout


def test_writing_a_protocol_and_a_trial():
    run_page("protocol.md")
    assert command("check study/protocol.toml --json")["trials"] == 5 * 2 * 12
    run_page("trials.md")
    assert len(read_protocol("patch/protocol.toml").places) == 2


def test_planning(monkeypatch):
    def as_the_reader(line):
        return command(line + " --simulations 20" * line.startswith("plan"))

    monkeypatch.setattr(manual, "command", as_the_reader)
    _, precision, power = run_page("planning.md")
    assert "repeats" in precision.stdout and "in general" in power.stdout.lower()


def test_building_here_and_on_a_cluster(monkeypatch):
    """submitit's local executor stands in for Slurm."""

    def as_the_reader(line):
        if "slurm" in line:
            Path("study/stimuli.h5").unlink()
        done = command(line.replace("cuda", "cpu"))
        if line.startswith("init"):
            edit_protocol(['photographs = ["skimage:gravel"]', "scalings = [1.0]"])
            edit_protocol(["width_deg = 3", "height_deg = 3"])
        return done

    local = partial(submitit.AutoExecutor, cluster="local")
    monkeypatch.setattr(submitit, "AutoExecutor", lambda folder, cluster: local(folder))
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(manual, "command", as_the_reader)
    assert "3 images, 2 new" in run_page("building.md")[-1].stdout
    run_page("browsing.md")
    assert Path("study/stimuli-browse/index.html").is_file()


def test_texforms_and_mongrels(monkeypatch):
    Image.fromarray(data.camera()[100:164, 200:264]).save("object.png")
    Image.fromarray(data.coffee()[100:164, 200:264]).save("scene.jpg")

    def as_the_reader(line):
        return command(line.replace("946 320", "95 32") + " --scales 2")

    monkeypatch.setattr(manual, "command", as_the_reader)
    texform, mongrel = run_page("texforms.md")
    assert "texform.png: converged" in texform.stdout and "mongrel.png: converged" in mongrel.stdout


def test_calibrating(x_screen, monkeypatch):
    def as_the_reader(line):
        if line != "calibrate ruler":
            return command(line.replace("ls100 --port COM3", "simulated"))
        with subprocess.Popen(
            [sys.executable, "-m", "metamerlab", *line.split()], env=x_screen
        ) as run:
            while run.poll() is None:
                subprocess.run(["xdotool", "key", "Escape", "sleep", "0.5"], env=x_screen)
        assert run.returncode == 0
        return run

    ml.init(".", "demo")
    update_profile(
        "rig.toml", {"screen": {"width_px": 1280, "height_px": 720, "full_screen": False}}
    )
    nm = np.arange(380, 781, 5)
    peaks = {"red": 620, "green": 535, "blue": 450}
    spectra = {name: np.exp(-(((nm - peak) / 25) ** 2)) for name, peak in peaks.items()}
    pd.DataFrame({"nm": nm} | spectra).to_csv("primaries.csv", index=False)
    monkeypatch.setattr(manual, "command", as_the_reader)
    run_page("calibration.md")
    assert read_profile("rig.toml").luminance.verified and Path("colors.h5").is_file()


def test_the_acceptance_run(tmp_path, monkeypatch):
    """The fake's eye never leaves the center, so the run must end and find that fault."""
    write_experiment(tmp_path, READY)
    fake_hardware(tmp_path, monkeypatch)
    monkeypatch.setattr(manual, "command", lambda line: CliRunner().invoke(app, line))
    (done,) = run_page("eyelink.md")
    (file,) = Path("acceptance").glob("*.json")
    passed = [finding["passed"] for finding in json.loads(file.read_bytes())["findings"]]
    assert done.exit_code == 1 and True in passed and False in passed


def small_study(folder, **blocks):
    return write_experiment(folder, READY, timing=QUICK, conditions=CONDITIONS, blocks=blocks)


def test_running_and_amending(tmp_path, monkeypatch):
    """The fake EyeLink stands in for the mouse too."""
    protocol = small_study(tmp_path / "study", repeats=4, sessions=2)
    fake_hardware(tmp_path, monkeypatch)
    monkeypatch.setattr(
        manual, "command", lambda line: command(line.replace("--tracker mouse", ""))
    )
    run_page("running.md")
    assert len(ml.trials("study/pilot")) == 10 and len(ml.trials("study/sessions")) == 24
    with protocol.open("a", encoding="utf-8") as file:
        file.write('[words]\nfixate = "Look at the dot."\n')
    run_page("study.md")
    observers = command("status study/protocol.toml --json")["observers"]
    assert [each["trials_left"] for each in observers if each["observer"] == "AB"] == [0]


def test_fitting_reporting_and_exporting(tmp_path, monkeypatch):
    protocol = small_study(tmp_path / "study", repeats=40, sessions=2)
    ml.simulate(protocol, critical_scaling=0.3, gain=4, seed=1, out="study/simulated")
    trials = ml.trials("study/simulated")[["scaling", "correct"]]
    trials.rename(columns={"correct": "key_resp.corr"}).to_csv("builder.csv", index=False)
    samples = np.tile([100.0, 200, 900], (500, 1))
    Path("s01.asc").write_text(asc_block(1000, {"LEFT": samples}), encoding="utf-8")

    def as_the_reader(line):
        return command(line + " --draws 100" * ("--hierarchical" in line))

    monkeypatch.setattr(manual, "command", as_the_reader)
    for name in ("analysis.md", "reports.md", "gaze.md"):
        run_page(name)
    fits = pd.read_csv("fits.csv")
    assert fits["condition"].tolist() == ["200 ms", "400 ms"]
    assert all(fits["critical_scaling_low"] < 0.3) and all(fits["critical_scaling_high"] > 0.3)
    assert command("fit study.zip --json")["fits"] == command("fit study/simulated --json")["fits"]
    for name in ("report.html", "s01-gaze.png", "tables/trials.csv", "bids/participants.tsv"):
        assert Path(name).stat().st_size > 0
