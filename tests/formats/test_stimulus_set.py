import json

import h5py
import numpy as np
import pytest
from support.rigs import write_experiment

from metamerlab.errors import InputError
from metamerlab.formats.inspection import inspect
from metamerlab.formats.stimulus_set import StimulusSet


@pytest.fixture
def path(tmp_path):
    small = {"width_deg": 2, "height_deg": 2, "seeds": 1}
    return write_experiment(tmp_path, stimuli=small).with_name("stimuli.h5")


def test_a_newer_set_is_named_as_such_whatever_its_layout_and_is_not_left_open(path):
    with h5py.File(path, "w") as file:
        file["header"] = json.dumps({"format": "metamerlab-stimuli", "version": 2})
    with pytest.raises(InputError, match=r"version 2.*Upgrade") as kept:
        StimulusSet(path)
    h5py.File(path, "w").close()  # HDF5 refuses this for an open file.
    assert kept.value


def test_a_set_that_the_user_holds_open_is_not_called_damaged(path):
    with h5py.File(path), pytest.raises(InputError, match="open already"):
        StimulusSet(path)
    with h5py.File(path, locking=False), StimulusSet(path) as stored:
        assert len(stored.stimuli) == 8


@pytest.mark.parametrize("part", ["header", "index", "images", "notes"])
@pytest.mark.parametrize("stand_in", [None, "[1]", np.zeros(3)], ids=["gone", "list", "numbers"])
def test_a_set_with_a_wrong_part_is_refused(path, part, stand_in):
    with h5py.File(path, "r+") as file:
        del file[part]
        if stand_in is not None:
            file[part] = stand_in
    with pytest.raises(InputError, match="damaged"):
        inspect(path)
