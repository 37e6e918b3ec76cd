import json

import h5py
import numpy as np
import pytest
from support.manual import command

from metamerlab.errors import InputError
from metamerlab.formats.learned import cached, read_learned, write_learned

ARRAYS = {"weights": np.arange(600.0).reshape(20, 30).T, "count": np.array(3), "none": np.zeros(0)}


@pytest.fixture
def model(tmp_path):
    write_learned(tmp_path / "model.h5", "toy", {"gain": 0.1}, {"simulated": True}, ARRAYS)
    return tmp_path / "model.h5"


def test_a_model_comes_back_whole(model):
    read = read_learned(model, "toy")
    np.testing.assert_equal(read.arrays, ARRAYS)
    shown = command(f"inspect '{model}' --json")
    assert (shown["settings"], shown["arrays"]["weights"]) == ({"gain": 0.1}, [30, 20])


def test_another_kind_or_a_newer_version_is_refused_by_name(model):
    with pytest.raises(InputError, match="a model of toy, where one of symbols is needed"):
        read_learned(model, "symbols")
    with h5py.File(model, "r+") as file:
        file["header"][()] = json.dumps({"format": "metamerlab-learned", "version": 2})
    with pytest.raises(InputError, match="version 2"):
        read_learned(model)


def test_a_changed_number_or_a_cut_file_is_noticed(model):
    whole = model.read_bytes()
    with h5py.File(model, "r+") as file:
        file["arrays/weights"][0, 0] = 1
    for content in (model.read_bytes(), whole[: len(whole) // 2], b""):
        model.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            read_learned(model)


def test_a_model_replaces_only_a_model_of_its_kind(model):
    with pytest.raises(InputError, match="holds a model of toy"):
        write_learned(model, "symbols", {}, {}, ARRAYS)
    write_learned(model, "toy", {"gain": 2}, {}, ARRAYS)
    assert read_learned(model).header.settings == {"gain": 2}
    with h5py.File(model, "w") as file:
        file["recordings"] = [1, 2]
    with pytest.raises(InputError, match="is not a trained model"):
        write_learned(model, "toy", {}, {}, ARRAYS)


def test_a_default_is_trained_once_and_again_if_its_file_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("METAMERLAB_CACHE", str(tmp_path))
    trained = []

    def train(path):
        trained.append(path)
        write_learned(path, "toy", {}, {}, ARRAYS)

    assert cached("toy", train) == cached("toy", train) == tmp_path / "toy.h5"
    assert len(trained) == 1
    trained[0].write_bytes(b"cut short")
    np.testing.assert_equal(read_learned(cached("toy", train)).arrays, ARRAYS)
