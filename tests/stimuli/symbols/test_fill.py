from types import SimpleNamespace

import numpy as np
import PIL.Image
import PIL.ImageCms
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data
from support.manual import command

from metamerlab.errors import InputError
from metamerlab.stimuli.image_files import read_image
from metamerlab.stimuli.symbols.fill import METHODS, fill
from metamerlab.stimuli.symbols.holes import Hole, hole_mask
from metamerlab.stimuli.symbols.training import load_model

Y, X = np.indices((96, 96)) - 48
HOLE = np.hypot(X, Y) <= 14


def across(angle_deg):
    return X * np.cos(np.radians(angle_deg)) + Y * np.sin(np.radians(angle_deg))


def correlation(image, **options):
    return np.corrcoef(fill(image, HOLE, **options)[HOLE].ravel(), image[HOLE].ravel())[0, 1]


@settings(max_examples=15)
@given(
    st.floats(0, 180), st.floats(-6, 6), st.sampled_from([-0.45, -0.01, 0.2, 0.5]), st.booleans()
)
def test_a_contour_continues_and_the_rest_stays_flat(angle_deg, offset, step, edge):
    distance = across(angle_deg) - offset
    image = 0.5 + step * (distance + 0.5 if edge else 2 - np.abs(distance)).clip(0, 1)
    filled = fill(image, HOLE)
    assert np.corrcoef(filled[HOLE], image[HOLE])[0, 1] > 0.9
    assert np.abs(filled - image)[np.abs(distance) > 5].max() < 0.03 * abs(step)


def test_it_is_the_links_that_continue_a_line():
    model, image = load_model(), 0.2 + 0.6 * (np.abs(across(33)) < 1.2)
    assert correlation(image) > 0.85
    for control in model.with_shuffled_links(np.random.default_rng(0)), model.without_links():
        assert correlation(image, model=control) < 0.65


def test_a_line_of_hue_alone_continues():
    line = (2 - np.abs(across(70))).clip(0, 1)
    image = 0.4 + line[..., None] * [0.4, -0.4 * 0.2126 / 0.7152, 0]
    assert np.corrcoef(fill(image, HOLE)[HOLE, 0], line[HOLE])[0, 1] > 0.9


def test_photographs_keep_their_detail_with_no_seam_or_ripples(shared_data):
    image, rng = read_image(shared_data / "photos" / "stream.png").image, np.random.default_rng(0)
    rim, ratios = ndimage.binary_dilation(HOLE) & ~ndimage.binary_erosion(HOLE), []

    def measures(picture):
        down, right = np.gradient(picture ** (1 / 2.2))
        slope = right + 1j * down
        oriented = np.abs(ndimage.gaussian_filter(slope**2, 3))[HOLE].sum()
        oriented /= ndimage.gaussian_filter(np.abs(slope) ** 2, 3)[HOLE].sum()
        return np.abs(slope)[HOLE].mean(), np.abs(slope)[rim].mean(), oriented

    for y, x in rng.integers(1900, size=(12, 2)):
        truth = image[y : y + 96, x : x + 96]
        ratios.append(np.divide(measures(fill(truth, HOLE)), measures(truth)))
    detail, seam, oriented = np.median(ratios, 0)
    assert 0.75 < detail < 1.2 and seam < 1.1 and oriented < 1.3


def test_the_smooth_fill_solves_laplaces_equation():
    saddle = 0.5 + (X**2 - Y**2 + X * Y) / 8000
    assert np.abs(fill(saddle, HOLE, "smooth") - saddle).max() < 1e-6


@pytest.mark.parametrize("method", METHODS)
def test_hidden_pixels_are_never_read_and_the_rest_never_changed(method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = (data.grass()[:40, :47] / 255) ** 2.2
    hidden = np.hypot(*(np.indices(image.shape) - np.array([[[30]], [[3]]]))) <= 9
    for name, inside in ("a", image), ("b", np.nan):
        np.save(f"{name}.npy", np.where(hidden, inside, image))
        command(f"stim fill {name}.npy --hole 3,30,9 --method {method} --out {name}-out.npy")
    filled = np.load("a-out.npy")
    assert (filled == np.load("b-out.npy")).all()
    assert ((filled == image) == ~hidden).all()
    assert method == "smooth" or 0.5 < filled[hidden].std() / image[~hidden].std() < 1.5
    assert (fill(np.full((40, 47, 3), 0.3), hidden, method) == 0.3).all()


@settings(max_examples=12)
@given(st.integers(1, 30), st.integers(2, 30), st.booleans(), st.sampled_from([0.005, 0.9]))
def test_any_shape_of_image_and_of_holes(rows, columns, color, share):
    rng = np.random.default_rng(rows)
    image, hidden = rng.random((rows, columns, *[3] * color)), rng.random((rows, columns)) < share
    hidden[0, :2] = True, False
    filled, other = fill(image, hidden), image.copy()
    other[hidden] = 7
    assert (filled == fill(other, hidden)).all() and (filled[~hidden] == image[~hidden]).all()
    assert 0 <= filled.min() <= filled.max() <= 1


def test_only_the_neighborhood_counts_and_a_png_keeps_its_other_pixels(cli, tmp_path):
    pixels, hidden = data.coffee(), hole_mask((400, 600), [Hole(400, 200, 8)])
    PIL.Image.fromarray(pixels).save(tmp_path / "Café 1.PNG")
    done = cli("stim", "fill", "Café 1.PNG", "--hole", "400,200,8", "--out", "o.png", cwd=tmp_path)
    assert (np.asarray(PIL.Image.open(tmp_path / "o.png")) == pixels)[~hidden].all()
    assert "Warning" not in done.stderr
    image, near = pixels / 255, np.s_[60:340, 260:540]
    assert (fill(image, hidden)[near] == fill(image[near], hidden[near])).all()


@pytest.mark.parametrize(("row", "rounded"), [(5, True), (30, False)])
def test_rounding_any_pixel_outside_the_hole_is_reported(row, rounded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = np.zeros((40, 40))
    image[row, 30] = 0.3
    np.save("dot.npy", image)
    done = command("stim fill dot.npy --hole 30,30,4 --method smooth --out o.png")
    assert ("rounded" in done.stderr) == rounded


def test_an_embedded_srgb_profile_is_not_rounding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    profile = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()
    PIL.Image.fromarray(data.coffee()).save("a.png", icc_profile=profile)
    assert not command("stim fill a.png --hole 9,9,4 --method smooth --out o.png --json")["rounded"]


@pytest.mark.parametrize(("radius", "angle_deg"), [(12, 77), (12, 2), (24, 115), (24, 29)])
def test_the_worst_aliased_lines_still_continue(radius, angle_deg):
    half_width = np.abs([np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))]).max() / 2
    line = np.abs(across(angle_deg) - angle_deg % 3 * radius / 4 - 0.01) < half_width
    image, hole = np.where(line, 0.05, 0.8), np.hypot(X, Y) <= radius
    blurred = [ndimage.gaussian_filter(each, 1.5)[hole] for each in (fill(image, hole), image)]
    assert np.corrcoef(blurred)[0, 1] > 0.85


def test_degrees_are_from_the_center_and_round_to_the_eye():
    rows, columns = np.nonzero(hole_mask((101, 201), [Hole(3, 2, 1)], 10))
    assert (rows.mean(), columns.mean(), np.ptp(rows)) == (30, 130, 20)
    columns, distance = np.nonzero(hole_mask((1, 801), [Hole(-25, 0, 3)], 10, "exact"))[1], 572.96
    ends = 400 - distance * np.tan(np.radians([28, 22]))
    assert np.abs(columns[[0, -1]] - ends).max() < 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.npy --hole 5,5", "three numbers"),
        ("a.npy --hole 5,5,0", "radius above 0"),
        ("a.npy --hole 5,nan,1", "finite"),
        ("a.npy --hole 50,5,2", "covers no pixel of an image of 20 × 10"),
        ("a.npy --hole 5,5,99", "whole image"),
        ("a.npy --hole 100,100,20 --ppd 30", "in pixels"),
        ("a.npy --hole 5,5,2 --method texture", "16 pixels a side"),
        ("a.npy --hole 5,5,2 --method smooth --model m.h5", "uses no model"),
        ("a.npy --hole 5,5,2 --model a.npy", "not a trained model"),
        ("bright.npy --hole 5,5,2", "bright.npy: values run from"),
        ("large.npy --hole 550,550,700", "over the limit"),
        ("out.npy --hole 5,5,2", "one of the inputs"),
    ],
)
def test_bad_input(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.zeros((10, 20)))
    np.save("bright.npy", np.full((10, 20), 255))
    np.save("large.npy", np.zeros((1100, 1100), bool))
    with pytest.raises(InputError, match=cause):
        command(f"stim fill {arguments} --out out.npy")
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize("converged", [True, False])
def test_a_texture_that_does_not_converge_is_named(converged, monkeypatch):
    def synthesize(sample, *, start, **_):
        return SimpleNamespace(image=start, converged=converged)

    monkeypatch.setattr("metamerlab.stimuli.symbols.texture.synthesize_texture", synthesize)
    heard = []
    fill(np.random.default_rng(0).random(HOLE.shape), HOLE, "texture", warn=heard.append)
    assert heard == ([] if converged else ["the texture at pixel 48,48 did not converge."])
