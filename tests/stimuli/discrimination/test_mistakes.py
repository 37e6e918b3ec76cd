"""Plausible input that could give a wrong number without a word."""

import io
import tracemalloc
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.manual import command

from metamerlab.errors import InputError
from metamerlab.stimuli.discrimination import figures, masking
from metamerlab.stimuli.discrimination.colors import to_uv
from metamerlab.stimuli.discrimination.predictions import parabola
from metamerlab.stimuli.discrimination.samples import Reading, read_samples

FRAME = pd.DataFrame(parabola(300, np.random.default_rng(0)), columns=["a", "b"])


@pytest.fixture
def rng(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.random.default_rng(0)


def learn(arguments):
    return command(f"learn density {arguments} --method ppa --json")


def test_row_numbers_are_not_modeled_even_when_shuffled_and_thinned(rng):
    FRAME.reset_index().sample(200, random_state=0).to_csv("split.csv", index=False)
    np.save("counted.npy", FRAME.assign(trial=range(1, 301)))
    for name, column in {"split.csv": 1, "counted.npy": 3}.items():
        with pytest.raises(InputError, match=f"{name}.*Column {column} only numbers the rows"):
            learn(name)
    assert learn("split.csv --column a --column b")["dimensions"] == 2
    np.save("whole.npy", (FRAME * [3, 1e6]).astype(int))
    assert learn("whole.npy")["dimensions"] == 2


def test_no_column_or_header_is_passed_over(rng):
    FRAME.to_csv("named.csv", index=False)
    FRAME.to_csv("bare.csv", header=False, index=False)
    FRAME.to_csv("indexed.csv", header=False)
    FRAME.to_csv("nm.csv", header=[450, 550], index=False)
    FRAME[["b", "a"]].to_csv("mn.csv", header=[550, 450], index=False)
    FRAME.assign(c=0.5).to_csv("gap.csv", header=["a", "", "c"], index=False)
    for arguments, cause in {
        "bare.csv --test indexed.csv": "indexed.csv: has 3 columns",
        "nm.csv --test mn.csv": "450, 550 could be names",
        "gap.csv": "column 2 has no name",
    }.items():
        with pytest.raises(InputError, match=cause):
            learn(arguments)
    expected = learn("named.csv --test bare.csv")["nll_nats"]
    assert learn("nm.csv --test mn.csv --column 450 --column 550")["nll_nats"] == expected


def test_a_photometers_table_gives_the_same_colors_by_any_of_its_columns(rng):
    xyz = rng.uniform(0.2, 0.4, (100, 3))
    uv, xy = to_uv(xyz, "xyz"), xyz[:, :2] / xyz.sum(axis=1, keepdims=True)
    table = pd.DataFrame(np.hstack([xyz, xy, uv / [1, 1.5], uv]), columns=[*"XYZxyuv", "u'", "v'"])
    table.to_csv("all.csv", index=False)
    for color in ("xy", "uv", "xyz"):
        found = read_samples(["all.csv"], rng, Reading(color=color))
        assert found.values == pytest.approx(uv, abs=1e-4), color
    table[[*"XYZ"]].to_csv("xyz.csv", index=False)
    with pytest.raises(InputError, match="--color xyz"):
        learn("xyz.csv --color xy")


def test_gamma_encoded_numbers_are_not_taken_for_linear(rng):
    levels = rng.integers(50, 200, (40, 40, 3))
    np.save("image.npy", levels.astype(float))
    np.save("rows.npy", levels.reshape(-1, 3))
    for source in ("image.npy --pixels 1000", "rows.npy --color rgb"):
        with pytest.raises(InputError, match="usually gamma-encoded"):
            learn(source)
        with pytest.raises(InputError, match="decodes only photographs"):
            learn(f"{source} --encoding srgb")
        assert learn(f"{source} --encoding linear")["dimensions"] == 2


def test_the_lattice_of_rounded_colors_is_not_learned(rng):
    xy = rng.normal([0.33, 0.34], 0.015, (4000, 2))
    rgb = rng.normal([24, 20, 16], 1.2, (100, 100, 3))
    np.save("xy.npy", xy.round(2))
    np.save("exact_xy.npy", xy)
    Image.fromarray(rgb.round().astype(np.uint8)).save("rgb.png")
    np.save("exact_rgb.npy", rgb)
    for arguments in (
        "xy.npy --test exact_xy.npy --color xy",
        "rgb.png --test exact_rgb.npy --encoding linear --pixels 8000",
    ):
        found = command(f"learn density {arguments} --json")
        assert found["nll_nats"] == pytest.approx(found["gaussian_nll_nats"], abs=0.05), arguments


def test_a_masked_threshold_can_lie_past_the_common_contrasts(rng):
    def strongest_mask(gain_spread, noise):
        gain = np.exp(rng.normal(0, gain_spread, (2000, 1)))
        contrasts = gain * rng.normal(1, noise, (2000, 3))
        similar = masking.predict_masking(contrasts, rng)[0]
        return similar.elevations[-1] * np.median(abs(contrasts[:, 0])) / similar.contrasts[-1]

    assert 1.1 < strongest_mask(1, 0.4) < 10
    assert strongest_mask(2, 0.3) == np.inf


def test_a_few_held_out_colors_are_scored_where_they_are(rng):
    np.save("few.npy", xy := [[0.31, 0.33], [0.31, 0.38], [0.45, 0.38]])
    assert (read_samples(["few.npy"], rng, Reading(color="xy")).values == to_uv(xy, "xy")).all()


def test_patches_are_not_all_held_at_once(rng):
    np.save("image.npy", rng.uniform(0.1, 0.9, (64, 64, 3)))
    tracemalloc.start()
    masking.patch_contrasts(["image.npy"], rng, Reading(pixels=100_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * masking.PATCH_PX**2


def test_a_files_name_stays_text_in_a_title():
    with mpl.rc_context(figures.STYLE):
        figure, _ = figures._panels(1, 1, "Learned from a$_$b.png")
        figure.savefig(io.BytesIO())
    assert figure.get_suptitle() == "Learned from a$_$b.png"


def test_a_labs_own_results_are_not_replaced(rng):
    Path("discrimination.json").write_text('{"mine": 1}')
    with pytest.raises(InputError, match=r"discrimination\.json: already exists"):
        command("learn discrimination --out .")
