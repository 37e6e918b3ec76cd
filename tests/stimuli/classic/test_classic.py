"""Each classic stimulus against its defining property, measured on the pixels."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from metamerlab.errors import InputError
from metamerlab.formats.pairs import pair_lists
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.geometry import Geometry, screen_pixels_per_degree
from metamerlab.stimuli.classic.anstis import anstis_chart
from metamerlab.stimuli.classic.blur import foveate
from metamerlab.stimuli.classic.camouflage import embed
from metamerlab.stimuli.classic.files import write_stimuli
from metamerlab.stimuli.classic.julesz import julesz
from metamerlab.stimuli.classic.letters import Typeface
from metamerlab.stimuli.classic.logpolar import LogPolarField, standard_classes
from metamerlab.stimuli.classic.naturalistic import scramble

FACE = Typeface()


def made(folder, maker, geometry, options=None, **keys):
    """Each pair of a maker's set, with its reference and test images."""
    write_stimuli(maker, folder / "set.h5", geometry, options, **keys)
    with StimulusSet(folder / "set.h5") as stored:
        pairs = pair_lists(stored)["pairs"].pairs
        return [(p, stored.image(p.reference), stored.image(p.test)) for p in pairs]


def letters_in(image):
    """Each letter's row and column, and the ink in its darkest column, from left to right."""
    ink, found = 1 - 2 * image, []
    for rows, columns in ndimage.find_objects(ndimage.label(ink > 0.5, np.ones((3, 3)))[0]):
        stem = ink[rows.start - 1 : rows.stop + 1, columns].sum(0).max()
        found.append(
            ((rows.start + rows.stop - 1) / 2, (columns.start + columns.stop - 1) / 2, stem)
        )
    return sorted(found, key=lambda letter: letter[1])


def blocks(image):
    s = 2 * image - 1
    return s[1:, 1:] * s[1:, :-1] * s[:-1, 1:] * s[:-1, :-1]


@given(st.sampled_from(["even", "odd"]), st.integers(9, 60), st.integers(1, 4), st.integers(0, 99))
def test_every_julesz_block_has_its_parity(kind, size, check, seed):
    image = julesz((size, size + 3), kind, check, np.random.default_rng(seed))
    checks = image[::check, ::check]
    assert (blocks(checks) == (1 if kind == "even" else -1)).all()
    assert np.array_equal(np.kron(checks, np.ones((check, check)))[:size, : size + 3], image)


@pytest.mark.parametrize("kind", ["even", "odd"])
def test_julesz_moments_vanish_to_third_order_and_the_level_is_the_fourth(kind):
    rng = np.random.default_rng(0)
    signs = np.array([2 * julesz((3, 3), kind, 1, rng).ravel() - 1 for _ in range(4000)])
    places = [c for order in (1, 2, 3) for c in itertools.combinations(range(9), order)]
    assert max(abs(signs[:, c].prod(1).mean()) for c in places) < 4 / math.sqrt(4000)
    for level in (0, 0.3, 0.7):
        mean = blocks(julesz((400, 400), kind, 1, rng, level)).mean()
        assert mean == pytest.approx(level if kind == "even" else -level, abs=0.015)


def test_every_log_polar_class_has_its_local_frequency_and_no_aliased_pixel():
    field, (y, x) = LogPolarField(Geometry(200, 200, 1)), np.mgrid[99.5:-100:-1, -99.5:100]
    radius = np.hypot(x, y)
    assert len(set(standard_classes())) == 48
    for radial, angular in standard_classes():
        cosine, minus_sine = (2 * field.grating(radial, angular, phase) - 1 for phase in (0, 90))
        wave = cosine - 1j * minus_sine
        down, across = (np.angle(np.roll(wave, -1, k) / np.roll(wave + 1e-9, 1, k)) for k in (0, 1))
        expected = math.hypot(radial, angular) / (2 * np.pi * radius)
        clear = (expected < 0.24) & (radius > 20) & (radius < 98)
        assert abs(np.hypot(down, across) / (4 * np.pi) / expected - 1)[clear].max() < 0.02
        assert not cosine[expected >= 0.5].any()
        formula = np.cos(radial * np.log(radius) + angular * np.arctan2(y, x))
        assert abs(cosine - formula)[clear].max() < 1e-3


@pytest.mark.parametrize("distance_cm", [30, 57])
def test_anstis_heights_and_places_hold_within_a_pixel_on_a_flat_screen(distance_cm):
    geometry = Geometry(200, 1900, screen_pixels_per_degree(1920, 53, distance_cm), None, "exact")
    rings, distance_px = (5, 8, 13, 20), distance_cm * 1920 / 53
    found = letters_in(anstis_chart(geometry, dict.fromkeys(rings, "H"), 0.15, FACE))
    for eccentricity, (row, column, height) in zip(np.radians(rings), found, strict=True):
        assert (row, column) == pytest.approx(
            (99.5, 949.5 + distance_px * np.tan(eccentricity)), abs=1
        )
        reach_px = distance_px / np.cos(eccentricity)
        assert height == pytest.approx(2 * reach_px * np.tan(0.15 * eccentricity / 2), abs=0.5)


def test_an_anstis_test_differs_from_its_reference_in_one_letter_of_its_ring(tmp_path):
    geometry = Geometry(220, 220, 12)
    for pair, reference, test in made(tmp_path, "anstis", geometry, levels=[0.25], seeds=1):
        changed = geometry.polar_grid()[0][reference != test]
        assert abs(changed / float(pair.series[:-1]) - 1).max() < 0.2


@pytest.mark.parametrize("eccentricity_deg", [1.5, 4, 10])
def test_foveated_blur_halves_a_grating_at_the_cut_off_and_spares_the_fovea(eccentricity_deg):
    geometry, column = Geometry(96, 480, 40, (47.5, 10)), round(10 + 40 * eccentricity_deg)
    expected, gains = 12 * 2.3 / (eccentricity_deg + 2.3), []
    frequencies = expected * np.array([0.8, 0.95, 1.05, 1.2])
    for cpd in frequencies:
        wave = np.cos(2 * np.pi * cpd / 40 * (np.arange(96) - 48))[:, None] * np.ones(480)
        image = (0.5 + 0.4 * wave).astype(np.float32)
        blurred, fovea = foveate(image, geometry, 12), geometry.polar_grid()[0] <= 0.5
        assert np.array_equal(blurred[fovea], image[fovea])
        gains.append((blurred[48, column] - 0.5) / 0.4)
    assert np.interp(-0.5, -np.array(gains), frequencies) == pytest.approx(expected, rel=0.05)


def test_added_noise_is_what_the_blur_removes_and_grows_outward(tmp_path):
    np.save(tmp_path / "gray.npy", np.full((128, 128), 0.5))
    geometry, keys = Geometry(128, 128, 16), {"photographs": [str(tmp_path / "gray.npy")]}
    options, eccentricity = {"variants": ["noise"]}, geometry.polar_grid()[0]
    _, gray, noisy = made(tmp_path, "foveated-blur", geometry, options, levels=[4], **keys)[0]
    noise = noisy - gray
    assert not noise[eccentricity < 0.5].any()
    assert 0 < noise[abs(eccentricity - 1.2) < 0.2].std() < 0.8 * noise[eccentricity > 4].std()
    assert ndimage.gaussian_filter(noise, 3).std() < 0.02 * noise.std()


@given(st.integers(15, 34), st.integers(15, 34), st.floats(0, 1))
def test_scrambling_keeps_every_amplitude_at_any_size(height, width, coherence):
    rng = np.random.default_rng(0)
    image = rng.uniform(0.4, 0.6, (height, width)).astype(np.float32)
    before, after = (
        abs(np.fft.fft2(x.astype(float))) for x in (image, scramble(image, coherence, rng))
    )
    assert abs(after - before).max() < 1e-6 * before.max()


def test_noise_that_would_clip_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="Lower the contrast"):
        scramble(julesz((32, 32), "even", 1, rng), 0, rng)


def test_textures_share_a_spectrum_with_their_noise_and_lose_structure_with_the_level(tmp_path):
    keys = {"photographs": ["skimage:brick"], "framing": "crop", "seeds": 2, "levels": [0.5, 1]}
    pairs = made(tmp_path, "texture-noise", Geometry(64, 64, 16), {"scales": 3}, **keys)
    for _, noise, test in pairs:
        one, other = (abs(np.fft.fft2(x - np.float64(0.5))) for x in (noise, test))
        assert np.linalg.norm(one - other) < 1e-6 * np.linalg.norm(one)
        assert (test.mean(), test.std()) == pytest.approx((0.5, 0.1), abs=0.005)
    (_, noise, half), (_, _, texture), _, (_, _, second) = pairs
    alike = [np.corrcoef(texture.ravel(), x.ravel())[0, 1] for x in (noise, half, second)]
    assert alike == pytest.approx([0, 2 / np.pi, 0], abs=0.3)


def test_flankers_stand_at_the_logged_spacing_and_only_the_middle_letter_changes(tmp_path):
    geometry = Geometry(40, 280, 24, (19.5, 0))
    for pair, reference, test in made(tmp_path, "crowding", geometry, levels=[0.2, 0.6], seeds=1):
        at, columns = float(pair.series[:-1]), [column for _, column, _ in letters_in(test)]
        assert columns == pytest.approx(24 * (at + pair.level * np.array([-1, 0, 1])), abs=1)
        assert abs(np.nonzero(reference != test)[1] / 24 - at).max() < 0.09 * at


def test_only_two_letters_of_the_underlined_word_change_places(tmp_path):
    options = {"text": "a  bench\nin town", "eccentricities_deg": [2]}
    for _, reference, test in made(
        tmp_path, "reading", Geometry(90, 240, 20), options, levels=[0.7]
    ):
        rows, columns = np.nonzero(reference != test)
        assert (
            abs(rows - 44.5).max() < 14 and abs(columns - 159.5).max() < 22 and np.ptp(columns) < 28
        )
        assert reference.sum() == pytest.approx(test.sum(), rel=1e-3)


def test_a_camouflaged_disk_keeps_the_mean_and_touches_nothing_else(tmp_path):
    geometry, keys = Geometry(128, 128, 12), {"photographs": ["skimage:grass"], "levels": [0.5, 1]}
    pairs = made(tmp_path, "camouflage", geometry, {"patterns": ["skimage:brick", "scene"]}, **keys)
    for (_, scene, half), (_, _, whole) in zip(pairs[::2], pairs[1::2], strict=True):
        assert abs(geometry.polar_grid()[0][whole != scene] - 4).max() < 0.75
        assert whole.sum() == pytest.approx(scene.sum(), abs=0.01)
        assert half - scene == pytest.approx((whole - scene) / 2, abs=1e-6)


def test_a_gray_disk_on_green_keeps_the_luminance():
    scene, shares = np.full((20, 20, 3), [0.1, 0.5, 0.1], np.float32), [0.2126, 0.7152, 0.0722]
    covered = embed(scene, np.ones_like(scene), (10, 10), (6, 6))
    assert np.ptp(covered[10, 10]) < 1e-6
    assert covered @ shares == pytest.approx(scene @ shares, abs=1e-6)


def test_letters_near_fixation_survive_the_texture_model(tmp_path):
    geometry, options = Geometry(32, 64, 16, (15.5, 0)), {"eccentricities_deg": [2], "height": 0.3}
    images = []
    for name, extra in (("plain", {}), ("metamer", {"metamer_scaling": 0.5, "scales": 2})):
        write_stimuli("crowding", tmp_path / f"{name}.npy", geometry, options | extra, levels=[0.5])
        images.append(np.load(tmp_path / f"{name}.npy").ravel())
    assert 0.9 < np.corrcoef(images)[0, 1] < 1


@pytest.mark.parametrize(
    ("maker", "options", "keys", "named"),
    [
        ("julez", {}, {}, "there is no 'julez'"),
        ("julesz", {"check_pix": 3}, {}, "Did you mean 'check_px'"),
        ("julesz", {}, {"levels": [1.5]}, "at most 1"),
        ("julesz", {"check_px": 400}, {}, "below 200"),
        ("julesz", {}, {"photographs": ["skimage:brick"]}, "uses none"),
        ("texture-noise", {}, {}, "needs some"),
        ("logpolar", {"classes": [[0, 2.5]]}, {}, "whole number"),
        ("logpolar", {"classes": [[900, 0]]}, {}, "aliased all over"),
        ("logpolar", {"phases_deg": [*range(360)]}, {"seeds": 100}, "Shorten its lists"),
        ("anstis", {}, {"levels": [0.6]}, "overlap"),
        ("anstis", {"eccentricities_deg": [2]}, {"levels": [0.05]}, "pixels high"),
        ("crowding", {}, {}, "would leave the image"),
        ("crowding", {"font": "none.ttf"}, {}, "as a font"),
        ("reading", {"text": "read 漢字"}, {}, "has no '字'"),
        ("reading", {"text": "a is"}, {}, "four to six letters"),
    ],
)
def test_what_cannot_be_drawn_is_refused_and_leaves_no_set(tmp_path, maker, options, keys, named):
    with pytest.raises(InputError, match=named):
        write_stimuli(maker, tmp_path / "set.h5", Geometry(200, 200, 16), options, **keys)
    assert not (tmp_path / "set.h5").exists()


def test_through_the_model_no_camouflage_image_is_seen_more_often_than_another(tmp_path):
    options = {"metamer_scaling": 1, "scales": 1, "max_evaluations": 2, "patterns": ["plain"]}
    keys = {"photographs": ["skimage:grass"], "levels": [0.5, 1], "seeds": 1}
    pairs = made(tmp_path, "camouflage", Geometry(64, 64, 5), options, **keys)
    assert len({image.tobytes() for _, *images in pairs for image in images}) == 4
