"""Training through the command, from files as labs have them, and what is stored."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage import data
from support.manual import command

from metamerlab.calibration.standards import colour_science
from metamerlab.errors import InputError
from metamerlab.stimuli.discrimination.colors import to_uv, to_xy, uv_by_xy
from metamerlab.stimuli.discrimination.models import METHODS, load
from metamerlab.stimuli.discrimination.predictions import parabola
from metamerlab.stimuli.discrimination.samples import Reading, read_samples

RELEASED = Path(__file__).parents[2] / "formats" / "released" / "0.2.0"
SAMPLES = parabola(600, np.random.default_rng(0)).round(6)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("samples.npy", SAMPLES)


def nll(arguments):
    return command(f"learn density {arguments} --method ppa --json")["nll_nats"]


def test_the_command_scores_held_out_samples_with_the_core_install(cli, monkeypatch):
    rng = np.random.default_rng(1)
    np.save("train.npy", parabola(5000, rng))
    np.save("test.npy", parabola(20_000, rng))
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = cli(*"learn density train.npy --method rbig --test test.npy --json".split())
    assert json.loads(done.stdout)["nll_nats"] == pytest.approx(1.228, abs=0.1)
    assert json.loads(done.stdout)["gaussian_nll_nats"] == pytest.approx(2.53, abs=0.05)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in loaded and not loaded & {"torch", "numba", "skimage", "colour", "pandas"}


def test_tables_as_people_save_them_give_the_arrays_result():
    frame = pd.DataFrame(SAMPLES, columns=["Left eye", "right"])
    frame.to_csv("plain.csv", index=False)
    frame.to_excel("book.xlsx", index=False)
    german = frame.to_csv(index=False, sep=";", decimal=",", float_format="%.6f")
    Path("german.csv").write_text("My samples\n\n" + german, encoding="utf-8-sig")
    np.savetxt("bare.txt", SAMPLES)
    frame.rename(columns=str.upper).iloc[:, ::-1].to_csv("swapped.csv", index=False)
    frame.assign(who="AB").to_csv("more.csv")
    expected = nll("samples.npy --test samples.npy")
    for name in ("plain.csv", "book.xlsx", "german.csv", "bare.txt"):
        assert nll(f"{name} --test samples.npy") == pytest.approx(expected), name
    assert nll("plain.csv --test swapped.csv") == pytest.approx(expected)
    assert nll("more.csv --test more.csv --column left_eye --column right") == pytest.approx(
        expected
    )
    with pytest.raises(InputError, match=r"column 'who'.*--column"):
        nll("more.csv")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.where(SAMPLES[7, 1] == SAMPLES, np.nan, SAMPLES), "Row 8, column 2 is nan"),
        (SAMPLES.T, "one sample in each row"),
        (SAMPLES * [1, 0], "Column 2 never varies"),
        (SAMPLES @ [[1, 0, 1], [0, 1, 2]], "Columns 1, 2, 3 follow from one another"),
        (SAMPLES[:20], "20 samples are too few"),
        (SAMPLES + 0j, "real numbers"),
        (np.array([{}]), "not an array of numbers"),
        (np.ones((40, 40, 3), np.uint8), "finite linear floats"),
        (np.full((40, 40, 3), 0.5), "is gray"),
    ],
)
def test_bad_samples_are_refused_by_cause(array, cause):
    np.save("bad.npy", array)
    with pytest.raises(InputError, match=f"bad.npy.*{cause}"):
        nll("bad.npy")


def test_other_mistakes_are_refused_and_nothing_is_lost():
    np.save("wide.npy", np.hstack([SAMPLES, SAMPLES]))
    np.lib.format.open_memmap("huge.npy", "w+", "u1", (6_000_000, 1))
    Path("mine.h5").write_text("data")
    np.savetxt("faulty.csv", SAMPLES, delimiter=",", header="a,b\n#DIV/0!,0.5", comments="")
    for arguments, cause in {
        "samples.npy --test wide.npy": "wide.npy: has 4 columns",
        "samples.npy --test skimage:coffee": "only one holds colors",
        "samples.npy wide.npy": "one table or array",
        "samples.npy --color xy": "is not the xy of any light",
        "samples.npy --out mine.h5": "not a trained model",
        "faulty.csv": "#DIV/0!",
        "huge.npy": "over the limit",
    }.items():
        with pytest.raises(InputError, match=cause):
            nll(arguments)
    assert Path("mine.h5").read_text() == "data"


def test_color_formulas_agree_with_colour_science():
    colour, rgb = colour_science(), np.random.default_rng(0).random((50, 3))
    xy = colour.XYZ_to_xy(colour.sRGB_to_XYZ(rgb, apply_cctf_decoding=False))
    assert to_uv(rgb, "rgb") == pytest.approx(colour.xy_to_Luv_uv(xy))
    assert to_xy(to_uv(xy, "xy")) == pytest.approx(xy)
    change = colour.xy_to_Luv_uv(xy + np.array([1e-7, -2e-7])) - colour.xy_to_Luv_uv(xy)
    assert uv_by_xy(xy) @ [1e-7, -2e-7] == pytest.approx(change, rel=1e-4)


def test_a_photograph_its_calibrated_xyz_and_a_table_give_the_same_colors():
    photograph = data.chelsea()[::2, ::2].clip(30, 250)
    Path("photos").mkdir()
    Image.fromarray(photograph).save("photos/CAT.PNG")
    np.save("xyz.npy", xyz := 80 * colour_science().sRGB_to_XYZ(photograph / 255))
    xy = colour_science().XYZ_to_xy(xyz.reshape(-1, 3)[::5])
    pd.DataFrame({"id": 1, "Y": xy[:, 1], "X": xy[:, 0]}).to_csv("xy.csv", index=False)
    expected = np.quantile(colour_science().xy_to_Luv_uv(xy), [0.1, 0.5, 0.9], axis=0)
    for source, color in {"photos": None, "xyz.npy": "xyz", "xy.csv": "xy"}.items():
        found = read_samples([source], np.random.default_rng(0), Reading(color=color)).values
        assert np.quantile(found, [0.1, 0.5, 0.9], axis=0) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_predicts_as_it_did_and_flags_points_outside_its_data(method):
    line = f"learn density samples.npy --method {method} --test samples.npy --out m.h5 --json"
    assert command(line)["nll_nats"] == pytest.approx(
        -load("m.h5").code.log_density(SAMPLES).mean()
    )
    middle, gap = command("learn thresholds m.h5 --at 0,0 --at -0.1,2 --json")["points"]
    assert middle["inside"] and not gap["inside"]
    assert middle["radii"][0] > middle["radii"][1] and middle["directions"][0][0] > 0.9
    with pytest.raises(InputError, match="takes 2 numbers"):
        command("learn thresholds m.h5 --at 0;0")


@pytest.mark.parametrize("method", METHODS)
def test_released_models_open_and_predict_the_same(method):
    stored = json.loads((RELEASED / "density.json").read_text())
    model = load(RELEASED / f"density-{method}.h5")
    for name, expected in stored[method].items():
        found = getattr(model.code, name)(stored["points"])
        assert found == pytest.approx(np.array(expected), rel=1e-6), name


def test_a_missing_extra_is_found_before_any_training(monkeypatch):
    monkeypatch.setitem(sys.modules, "colour", None)
    with pytest.raises(ModuleNotFoundError):
        command("learn discrimination missing.csv --out figures")
