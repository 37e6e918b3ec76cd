"""Stimuli out to other programs, and in from them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w
from PIL import Image
from support import manual
from support.manual import command, run_page
from support.rigs import QUICK, SCREEN, write_experiment

import metamerlab as ml
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.design.schedule import session_trials
from metamerlab.rig.devices.virtual import VirtualDisplay
from metamerlab.rig.experiment import open_experiment
from metamerlab.rig.trial.painter import Painter
from metamerlab.stimuli.image_files import read_image

pytestmark = pytest.mark.filterwarnings("ignore:The rig profile has no measured calibration")
READTABLE = """function table = readtable(path, ~, delimiter)
  file = fopen(path);
  names = strsplit(fgetl(file), delimiter);
  columns = textscan(file, repmat('%s', 1, numel(names)), 'Delimiter', delimiter);
  for k = 1:numel(names)
    assert(isvarname(names{k}));
    numbers = str2double(columns{k});
    if all(isfinite(numbers)), table.(names{k}) = numbers; else table.(names{k}) = columns{k}; end
  end
end"""
GAMMA_2 = {"date": "2026-01-01", "luminance_cd_m2": (1 + np.linspace(0, 10, 256) ** 2).tolist()}


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The folder in which the manual's commands have run."""
    folder = tmp_path_factory.mktemp("page")
    write_experiment(folder / "study", timing=QUICK, blocks={"repeats": 4, "practice_trials": 2})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_page("exchange.md")
    return folder


def images(path):
    with StimulusSet(path) as stored:
        found = {(s.source, s.scaling, s.seed): stored.image(k) for k, s in stored.stimuli.items()}
        return stored.header.geometry, found


@pytest.mark.manual
def test_a_set_goes_out_and_comes_back(page):
    (geometry, ours), (same, theirs) = (
        images(page / "study" / f"{x}.h5") for x in ("stimuli", "theirs")
    )
    assert geometry == same and ours.keys() == theirs.keys()
    assert max(np.abs(ours[key] - theirs[key]).max() for key in ours) < 1 / 65535
    file = page / "images" / "brick_energy_s0.5_seed2.png"
    assert np.abs(np.array(Image.open(file)) / 65535 - ours["brick", 0.5, 2]).max() < 1 / 65535
    assert read_image(file).image == pytest.approx(ours["brick", 0.5, 2], abs=1e-4)
    checked = ml.check(page / "study" / "theirs.toml")
    assert {row.synthesis for row in checked.likeness} == {"imported"}
    assert ml.build(page / "study" / "theirs.toml").made == 0


@pytest.mark.manual
def test_psychopy_reads_a_balanced_list(page):
    code = "import json; from psychopy.data import importConditions as read; "
    code += "print(json.dumps([dict(r) for r in read('shown/trials.csv')], default=int))"
    env = os.environ | {"HOME": str(page)}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=page, env=env, text=True)
    (page / "read.json").write_text(printed.splitlines()[-1])
    trials = pd.read_json(page / "read.json").query("practice == 0")
    assert set(trials.groupby(["image_name", "scaling", "answer"]).size()) == {2}
    assert len(trials) == 24
    for trial in trials.itertuples():
        assert trial.file1 != trial.file2 and (page / "shown" / trial.file3).is_file()
        assert trial.file3 == {"first": trial.file1, "second": trial.file2}[trial.answer]


@pytest.mark.skipif(
    not shutil.which("octave-cli") and not (os.environ.get("CI") and sys.platform == "linux"),
    reason="Octave is not installed",
)
@pytest.mark.manual
def test_octave_runs_the_manuals_lines(page):
    lines = re.search(r"```matlab\n(.*?)```", manual.page("exchange.md"), re.S)[1]
    (page / "readtable.m").write_text(READTABLE)
    lines += "printf('%d %d %g %d', k, sum(first(:)), seconds, background)"
    printed = subprocess.check_output(
        ["octave-cli", "--norc", "--eval", lines], cwd=page, text=True
    )
    last = np.array(
        Image.open(page / "shown" / pd.read_csv(page / "shown/trials.csv")["file1"][25])
    )
    gray = Image.open(page / "shown" / "background.png").getpixel((0, 0))
    assert printed.split() == ["26", str(last.sum()), "0.2", str(gray)]
    assert gray in (187, 188)  # Half of white, as the noise is on average.


class Keeper(VirtualDisplay):
    def load(self, name, draw):
        self.__dict__.setdefault("drawn", {})[name] = draw


SIDES = [{"name": n, "center_deg": [x, 0], "radius_deg": 3} for n, x in (("l", -6), ("r", 6))]
PATCH = {"width_deg": 7, "height_deg": 7, "fixation_deg": [6, 0], "projection": "linear"}


@pytest.mark.parametrize(
    "sections",
    [
        {"task": {"aperture": "circle"}, "conditions": [{"name": "a", "cue": "invalid"}]},
        {"task": {"kind": "split-screen"}, "stimuli": {"color": True}},
        {"task": {"kind": "oddity"}, "stimuli": PATCH, "places": SIDES},
    ],
    ids=["aperture", "split", "places"],
)
def test_the_files_of_each_trial_are_what_the_rig_would_draw(tmp_path, sections):
    profile = {"luminance": GAMMA_2, "screen": {"dither": True}}
    protocol = write_experiment(tmp_path, profile, **sections)
    ml.export(protocol, tmp_path / "out", aperture=True, seed=3)
    rows = pd.read_csv(tmp_path / "out" / "trials.csv").to_dict("records")
    with open_experiment(protocol) as experiment:
        display = Keeper(experiment.profile.screen)
        painter = Painter(experiment, display)
        trials = session_trials(experiment.protocol, experiment.selection.outline, 3, 1)
        for trial, row in zip(trials, rows, strict=True):
            assert painter.load(trial) == row.get("cue_direction_deg")
            for k, which in enumerate(experiment.protocol.task.form.order(trial.answer), 1):
                sprite = display.drawn[f"image{which}"]()
                levels = np.array(Image.open(tmp_path / "out" / row[f"file{k}"]))
                np.testing.assert_array_equal(levels, sprite.levels)
                assert 160 + row["x_px"] - levels.shape[1] / 2 == sprite.left
                assert 120 - row["y_px"] - levels.shape[0] / 2 == sprite.top


def test_names_that_would_clash_or_escape_get_files_of_their_own(tmp_path):
    protocol = write_experiment(tmp_path, stimuli={"photographs": ["../=A.png", "a.jpg", "nul.x"]})
    files = ml.export(protocol.with_name("stimuli.h5"), tmp_path / "out", pixels="srgb")
    assert len({file.name.lower() for file in files}) == 31
    assert all(re.fullmatch(r"\w[\w-]*(_s[\d.]+_seed\d)?(_2)?\.(png|csv)", f.name) for f in files)


def test_the_published_metamers_give_back_a_simulated_critical_scaling(shared_data, tmp_path):
    rows = []
    for file in sorted((shared_data / "reference" / "fs_matlab" / "trafalgar").iterdir()):
        made = re.match(r"s(.*)_synth(\d)", file.stem)
        rows.append([file, "trafalgar", *(["matlab", *made.groups()] if made else [""] * 3)])
    table = pd.DataFrame(rows, columns=["File", "Image", "Model", "Scaling", "Seed"])
    table.to_csv(tmp_path / "list.csv", sep=";", index=False, encoding="utf-8-sig")
    screen = SCREEN | {"width_px": 800, "height_px": 600, "width_cm": 40.4, "height_cm": 30.3}
    (tmp_path / "rig.toml").write_text(tomli_w.dumps({"screen": screen}))
    done = ml.import_stimuli(tmp_path / "list.csv", tmp_path / "fs.h5", ppd=19.7, encoding="linear")
    text = done.protocol.read_text() + "\n" + tomli_w.dumps({"timing": QUICK})
    done.protocol.write_text(text)
    ml.simulate(done.protocol, critical_scaling=0.4, gain=6, seed=1, out=tmp_path / "logs")
    (fit,) = command(f"fit '{tmp_path / 'logs'}' --json")["fits"]
    low, high = fit["critical_scaling_interval"]
    assert fit["model"] == "matlab" and 0.1 < low < 0.4 < high < 0.5


@pytest.fixture
def listing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in "abcde":
        np.save(f"{name}.npy", rng.random((20, 24), "f4"))
    np.save("small.npy", rng.random((8, 8), "f4"))
    np.save("color.npy", rng.random((20, 24, 3), "f4"))

    def imported(*rows, columns="scaling,seed", **options):
        Path("t.csv").write_text("\n".join([f"file,image,model,{columns}", *rows]))
        return ml.import_stimuli("t.csv", "set.h5", **{"ppd": 10} | options)

    return imported


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x.npy,one,m,1,1", "row 4, column 'file': 'x.npy' is no file"),
        ("c.npy,two,m,1,1", "row 4, column 'image': 'two' has no original"),
        ("c.npy,one,,,", "has a second original"),
        ("c.npy,one,m,,", "row 4, column 'scaling': an empty cell is no scaling"),
        ("c.npy,one,,1,1", "is no model"),
        ("c.npy,one,m,50,1", "at most 3"),
        ("c.npy,one,m,1,0", "is there twice"),
        ("a.npy,one,m,2,0", "is the same image as a.npy"),
        ("small.npy,one,m,2,0", "small.npy: has 8 × 8 pixels"),
        ("color.npy,one,m,2,0", "Give --color or --gray"),
    ],
)
def test_a_faulty_table_is_refused_and_nothing_is_written(listing, row, message):
    with pytest.raises(ml.InputError, match=message):
        listing("a.npy,one,,,", "b.npy,one,m,1,0", row)
    assert not list(Path().glob("set.*"))


def test_uneven_metamers_give_a_balanced_protocol_and_a_set_is_not_overwritten(listing):
    rows = "a.npy,one,,,", "b.npy,one,m,1,", "c.npy,one,m,2,", "d.npy,two,,,", "e.npy,two,m,1,"
    with pytest.raises(ml.InputError, match="Add --ppd or --rig"):
        listing(*rows, ppd=None)
    done = listing(*rows)
    assert ml.inspect(done.protocol)["stimuli"]["models"][0]["scalings"] == [1]
    assert "holds 1 more" in done.warnings[0]
    with pytest.raises(ml.InputError, match="give --replace"):
        listing(*rows)
    assert listing(*rows[:2], replace=True).images == 2


def test_pairs_at_levels_go_in_and_out(listing):
    listing("a.npy,one,,", "b.npy,one,blur,5", "c.npy,one,blur,10", columns="level")
    ml.export("set.h5", "out")
    ml.import_stimuli("out/stimuli.csv", "again.h5")
    with StimulusSet("again.h5") as stored:
        pair = stored.notes()["pairs"]["pairs"][1]
        assert (pair["series"], pair["level"]) == ("blur", 10)
        assert stored.image(pair["test"]) == pytest.approx(np.load("c.npy"), abs=1e-5)
        assert stored.image(pair["reference"]) == pytest.approx(np.load("a.npy"), abs=1e-5)
