import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image
from support.images import batch, dense_weights, picture, windows
from support.manual import command, run_page

import metamerlab as ml
from metamerlab.stimuli.models.extended import Extended

SMALL = {"scaling": 0.7, "ppd": 8}


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "luminance", **SMALL},
        {"model": "energy", "scales": 2, "color": True, **SMALL},
        {"model": "texture", "scales": 2, "eccentricity": 2, **SMALL},
        {"model": "c1", "scales": 1, **SMALL},
        {"model": "pixels"},
    ],
    ids=lambda settings: settings["model"],
)
def test_the_map_finds_a_changed_patch_and_adds_up_to_the_band_error(settings):
    target = picture("gravel", (64, 80))
    image = target.copy()
    image[42:52, 54:64] = 0.9
    found = ml.diff(target, image, sweep=[0.7] if "scaling" in settings else None, **settings)
    assert not found.within_tolerance
    assert np.sqrt(np.mean(found.error_map**2)) == pytest.approx(found.band_error, rel=1e-3)
    assert np.square(found.error_map[32:, 40:]).sum() > 0.8 * np.square(found.error_map).sum()
    table = found.table()
    assert table["error_share"].sum() == pytest.approx(1, abs=1e-3)
    assert not table.duplicated(["name", "window"]).any()


def test_an_image_is_its_own_metamer_and_a_near_copy():
    found = ml.diff(picture(), picture(), model="energy", scales=2, **SMALL)
    assert found.within_tolerance and found.likeness.near_copy and not found.error_map.any()
    assert found.by_scaling == dict.fromkeys([0.35, 0.49, 0.7, 0.98, 1.4], 0)


def test_the_command_agrees_with_synth_and_draws(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", picture("gravel", (40, 48)))
    model = "--model energy --scales 2 --scaling 1 --ppd 8 --luminance-range 0.1 0.9"
    made = command(f"synth a.npy {model} --out m.npy --json")
    found = command(f"diff a.npy m.npy {model} --sweep 0.5 --sweep 2 --figure d.png --json")
    assert found["within_tolerance"] and made["converged"]
    assert found["band_error"] == pytest.approx(made["band_error"], rel=1e-3)
    assert found["outer_likeness"] == made["outer_likeness"]
    smaller, own, larger = (row["band_error"] for row in found["by_scaling"])
    assert smaller > 5 * own > 5 * larger
    assert Image.open("d.png").width > 1000
    np.save("other.npy", picture())
    for rest, message in {
        "other.npy": r"other\.npy: has 64 × 64 pixels, and the target 48 × 40",
        "m.npy --sweep 4": "--sweep takes scalings",
        "d.png --figure d.png": "one of the two images",
    }.items():
        with pytest.raises(ml.InputError, match=message):
            command(f"diff a.npy {rest} {model}")


def test_each_value_is_the_mean_under_the_window_at_its_place():
    image = picture(shape=(64, 80))
    table = ml.statistics(image, ml.LuminanceModel(windows((64, 80), 0.7, "cosine")))
    weights = dense_weights(np.arange(64), np.arange(80), (31.5, 39.5), 4, 0.7, "cosine", 9)
    for row in table[table["eccentricity_deg"].between(1.5, 3)].itertuples():
        window = weights.reshape(-1, 64, 80)[row.window]
        assert window[round(row.y_px), round(row.x_px)] > 0.8
        assert row.value == pytest.approx(np.average(image, weights=window), rel=1e-4)
        place = 8 * row.eccentricity_deg * np.exp(1j * np.radians(row.angle_deg))
        assert place == pytest.approx(row.x_px - 39.5 + 1j * (31.5 - row.y_px))


@pytest.mark.parametrize(
    ("model", "name"), [("energy", "energy 45°"), ("texture", "mean of magnitude 45°")]
)
def test_a_grating_is_found_under_its_own_name(model, name):
    y, x = np.mgrid[:64, :64]
    # Stripes that rise to the right, with a period of 7.5 pixels.
    table = ml.statistics(0.5 + 0.2 * np.sin(2 * np.pi * 6 * (x + y) / 64), model, **SMALL)
    means = table[table["orientation_deg"].notna()].groupby("name", observed=True)["value"].mean()
    assert means.idxmax() == f"{name}, scale 1"


def test_a_models_own_maps_have_their_names_and_places():
    model = Extended(ml.LuminanceModel(windows()), lambda image: {"square": image**2})
    table = ml.statistics(picture(), model)
    assert set(table["name"]) == {"mean luminance", "square 0"} and table["x_px"].notna().all()
    assert table["value"].to_numpy() == pytest.approx(model(batch(picture()))[0, 0].numpy())


@pytest.mark.manual
def test_the_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray((255 * picture("gravel") ** (1 / 2.2)).astype("u1")).save("photo.png")
    assert "within tolerance" in run_page("diff.md")[1].stdout
    plt.close("all")
