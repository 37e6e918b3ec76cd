"""The levels, against direct formulas, and a stored model."""

import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metamerlab.errors import InputError
from metamerlab.formats.learned import read_learned, write_learned
from metamerlab.stimuli.symbols import gabor, training
from metamerlab.stimuli.symbols.confabulation import SymbolField
from metamerlab.stimuli.symbols.links import OCTANT, Tally
from metamerlab.stimuli.symbols.model import read_model
from metamerlab.stimuli.symbols.vocabulary import MOVES, expand, quantize, renamings, unit

RELEASED = Path(__file__).parents[2] / "formats" / "released" / "0.2.0"


@given(st.integers(1, 70), st.integers(1, 70))
def test_the_gabor_level_inverts_at_any_size(rows, columns):
    image = np.random.default_rng(0).random((rows, columns), np.float32)
    assert np.abs(gabor.invert(gabor.analyze(image)) - image).max() < 5e-6


def test_a_jet_is_a_product_with_a_gabor_function():
    image = np.random.default_rng(0).random((128, 128), np.float32) - 0.5
    y, x = np.indices(image.shape) - 64
    expected = []
    for angle in gabor.ANGLES:
        across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        window = np.exp(-2 * (np.pi / 8) ** 2 * ((0.3 * across) ** 2 + (0.22 * along) ** 2))
        expected.append((image * window * np.exp(-2j * np.pi * across / 8)).sum() / window.sum())
    found = gabor.jet_planes(image)[1][16, 16].view(np.complex64)
    assert np.abs(found - expected).max() < 0.03 * np.abs(expected).max()


@pytest.mark.parametrize("move", range(16))
def test_moving_an_image_renames_its_symbols(move):
    rng = np.random.default_rng(0)
    image, vocabulary = rng.random((64, 64), "f"), expand(unit(rng.standard_normal((4, 16), "f")))
    source = np.einsum("ji,jab->iab", MOVES[move % 8], np.indices(image.shape)) % 64
    changed = image[tuple(source)] * (1 if move < 8 else -1)
    before, after = (quantize(gabor.jet_planes(i)[0], vocabulary) for i in (image, changed))
    assert (renamings(64)[move][before[tuple(source[:, ::2, ::2] // 2)]] == after).all()


@pytest.mark.parametrize(("step", "size"), [(1, 16), (2, 16), (1, 256)])
def test_links_are_the_pairs_counted_one_by_one(step, size):
    rng = np.random.default_rng(0)
    second = np.tile(rng.integers(-1, size, (3, 3), np.int16), (5, 7))
    first, tally = second[::step, ::step], Tally(size, step)
    tally.add(first, second)
    links = tally.links(*np.ones((2, size), bool))
    for index in (2, 9, len(OCTANT) - 1):
        pairs = Counter()
        for move, renamed in enumerate(renamings(size)):
            for site, symbol in np.ndenumerate(first):
                there = step * np.array(site) + MOVES[move % 8].T @ OCTANT[index]
                if (there >= 0).all() and (there < second.shape).all():
                    other = second[tuple(there)]
                    pairs[renamed[symbol], renamed[other]] += min(symbol, other) >= 0
        dense = np.zeros((size, size))
        dense[tuple(np.transpose(list(pairs)))] = list(pairs.values())
        chance = np.outer(dense.sum(1), dense.sum(0)) / dense.sum()
        kept = dense * (dense > chance + 3 * np.sqrt(chance + 1))
        assert kept.any()
        assert (links.counts[index * size : (index + 1) * size].toarray() == kept).all()


def simulated(seed, side=128):
    """Straight edges that overlap."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((side, side)) - side / 2
    image = np.full((side, side), 0.5)
    for angle, offset, step in rng.uniform((0, -50, -0.1), (np.pi, 50, 0.1), (8, 3)):
        image += step * (x * np.cos(angle) + y * np.sin(angle) - offset).clip(0, 1)
    return image.clip(0, 1).astype(np.float32)


def predictions(model):
    image = simulated(99, 64)
    field, sites = SymbolField(model, image, np.full_like(image, -99)), np.array([[3, 9], [8, 8]])
    return field.excitation(1, field.votes(1, sites), len(sites))


def test_a_model_survives_its_file_and_drops_rare_symbols(tmp_path):
    images = [lambda k=k: simulated(k) for k in range(3)]
    model = training.train(images, np.random.default_rng(0), symbols=32, turns=1)
    model.save(tmp_path / "model.h5")
    again = read_model(tmp_path / "model.h5")
    assert (predictions(again) == predictions(model)).all()
    assert all(
        (a.counts == b.counts).all() for a, b in zip(again.level2, model.level2, strict=True)
    )
    kept = np.array([vocabulary.any(1) for vocabulary in again.vocabularies])
    assert (kept == (again.seen >= 200)).all() and kept[0].all() and not kept[-1].any()


def test_tiles_see_what_the_whole_image_does(monkeypatch):
    image = simulated(0, 256)
    (whole,) = training._tiles(image, 0)
    monkeypatch.setattr(training, "TILE_PX", 128)
    tiles = [planes[1] for planes in training._tiles(image, 0)]
    joined = np.concatenate([np.concatenate(tiles[k : k + 2], 1) for k in (0, 2)])
    assert np.abs(joined - whole[1]).max() < 0.01 * np.abs(whole[1]).max()


def test_the_released_model_predicts_what_it_did():
    stored = json.loads((RELEASED / "symbols.json").read_text())
    found = predictions(read_model(RELEASED / "symbols.h5"))
    assert np.ptp(found) > 10 and np.allclose(found, stored["excitation"], rtol=1e-4)


def test_a_model_whose_arrays_do_not_fit_is_refused(tmp_path):
    stored = read_learned(RELEASED / "symbols.h5")
    for change in {"link_columns": stored.arrays["link_columns"] + 99}, {"seen": np.ones(3)}:
        arrays = stored.arrays | change
        write_learned(tmp_path / "odd.h5", "symbols", stored.header.settings, {}, arrays)
        with pytest.raises(InputError, match="do not fit together"):
            read_model(tmp_path / "odd.h5")


def test_flat_images_teach_nothing():
    with pytest.raises(InputError, match="too few, small or flat"):
        training.train([lambda: np.full((40, 40), 0.5, "f")], np.random.default_rng(0), symbols=16)


def test_a_count_that_might_not_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10**8))
    with pytest.raises(InputError, match="Lower --symbols"):
        training.train([lambda: simulated(0, 256)], np.random.default_rng(0), symbols=8192)
