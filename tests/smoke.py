"""One pass through each extra's commands, for other versions of Python and of the packages.

`make test` leaves this file out. `make test-lowest` and `make test-windows` name it.
"""

import json
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from PIL import Image
from support.manual import command
from support.rigs import QUICK, bench, write_experiment

from metamerlab.cli.app import VERBS
from metamerlab.formats.profile import read_profile
from metamerlab.formats.session import read_session
from metamerlab.rig.preview import preview

RELEASED = Path(__file__).parent / "formats" / "released" / "0.2.0"
LOG = "sessions/sub-sim_metamers_ses-01.jsonl"


@pytest.fixture(autouse=True)
def study(odd_folder, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, odd_folder, dirs_exist_ok=True))


def test_base_help(cli):
    assert "Usage" in cli("--help").stdout
    for verb in VERBS:
        assert "Usage" in command(f"{verb} --help").stdout


def test_base_calibration_from_a_workbook():
    book = openpyxl.Workbook()
    book.active.append(["level", "luminance"])
    for level in range(0, 256, 15):
        book.active.append([level, 0.5 + 100 * (level / 255) ** 2.2])
    book.save("new readings.xlsx")
    command("init new --from demo")
    command("calibrate fit 'new readings.xlsx' --rig new/rig.toml")
    table = read_profile(Path("new/rig.toml")).luminance.luminance_cd_m2
    assert table[128] == pytest.approx(0.5 + 100 * (128 / 255) ** 2.2, rel=0.01)


def test_base_simulation_fit_and_export():
    assert command("check protocol.toml --json")["built"]
    command("simulate protocol.toml --critical-scaling 0.5 --gain 4 --out new")
    assert command("fit new --json")["fits"][0]["n_trials"] == 4
    command("export new --gaze --out tables")
    assert len(pd.read_csv("tables/trials.csv")) == 4


def test_rig_with_the_fake_eyelink(odd_folder, monkeypatch):
    with bench(write_experiment(odd_folder / "new", timing=QUICK)) as parts:
        parts.eyelink(monkeypatch.setattr)
        session = parts.run()
    assert parts.status.complete and not parts.warnings
    assert list(session.path.parent.glob("*.edf"))


def test_rig_window(odd_folder, any_screen, monkeypatch):
    protocol = write_experiment(odd_folder / "new", timing=QUICK)
    monkeypatch.setattr("os.environ", any_screen)
    session = read_session(preview(protocol, odd_folder / "pilot", trials=2))
    assert sum(attempt.outcome == "completed" for attempt in session.attempts) == 2
    assert not any("pixel for pixel" in warning for warning in session.header.warnings)


def test_analysis(cli, odd_folder):
    command(f"report {LOG} --out report.html")
    assert "data:image/" in Path("report.html").read_text(encoding="utf-8")
    command(f"gaze {LOG}")
    command("browse stimuli.h5")
    cli("export", odd_folder / "sessions", "--format", "bids", "--out", odd_folder / "bids")
    assert list(odd_folder.glob("bids/sub-*/**/*_physio.tsv.gz"))


def test_synthesis(cli, odd_folder):
    from skimage import data

    Image.fromarray(data.camera()[100:164, 200:264]).save(odd_folder / "Łódź 1.tif")
    options = "--model energy --scales 2 --scaling 1 --ppd 10 --json".split()
    made = cli("synth", odd_folder / "Łódź 1.tif", "--out", odd_folder / "Łódź 2.png", *options)
    assert json.loads(made.stdout)["converged"]

    more = Path("protocol.toml").read_text(encoding="utf-8").replace("seeds = 2", "seeds = 3")
    Path("protocol.toml").write_text(more, encoding="utf-8")
    built = json.loads(cli("build", odd_folder / "protocol.toml", "--workers", 2, "--json").stdout)
    assert (built["images"], built["made"], built["unconverged"]) == (7, 2, [])
