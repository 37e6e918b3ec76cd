"""A study's archive gives its results anywhere, or says that it cannot be trusted."""

import hashlib
import shutil
import zipfile

import numpy as np
import pytest
from support.behavior import PROTOCOL, experiment, write_log

import metamerlab as ml
from metamerlab.analysis.pages.gallery import shelves
from metamerlab.errors import InputError


@pytest.fixture(scope="module")
def archived(tmp_path_factory):
    """An archive, and the fits of the study that it was made from, which is gone."""
    folder = tmp_path_factory.mktemp("archive")
    text = PROTOCOL.replace("repeats = 30", "repeats = 4")
    protocol = experiment(folder / "study", text)
    log = write_log(protocol, "a", np.random.default_rng(0))
    log.with_name("a_abcdefgh.edf").write_bytes(b"the tracker's own")
    protocol.write_text(text + "[analysis]\nlapse = 0.03\n")
    fits = ml.fit(log).table()
    (archive,) = ml.export(log.parent, folder / "study.zip", format="archive")
    shutil.rmtree(folder / "study")
    return archive, fits


def test_it_holds_the_study_and_gives_the_same_fits(archived):
    archive, fits = archived
    with zipfile.ZipFile(archive) as zipped:
        sums = dict(
            line.split("  ")[::-1] for line in zipped.read("SHA256SUMS").decode().splitlines()[1:]
        )
        assert sums == {name: hashlib.sha256(zipped.read(name)).hexdigest() for name in sums}
    logs = {"sessions/a.jsonl", "sessions/a_abcdefgh.edf"}
    assert set(sums) == {"protocol.toml", "rig.toml", "stimuli.h5", *logs}
    results = ml.fit(archive)
    assert results.table().equals(fits)
    (shelf,), cautions = shelves(results.trials, None)
    assert (len(shelf.shown), cautions) == (36, [])
    with pytest.raises(InputError, match="never replaced"):
        ml.export(archive, archive, format="archive")


@pytest.mark.parametrize("fault", ["has changed", "is missing", "was added"])
def test_an_altered_one_is_named_zipped_or_not(archived, tmp_path, fault):
    shutil.unpack_archive(archived[0], folder := tmp_path / "study")
    log = folder / "sessions" / "a.jsonl"
    if fault == "has changed":
        log.write_bytes(log.read_bytes().replace(b'"correct":false', b'"correct":true', 1))
    elif fault == "is missing":
        (folder / "protocol.toml").unlink()
    else:
        shutil.copy(log, log.with_stem("b"))
    again = shutil.make_archive(tmp_path / "again", "zip", tmp_path, "study")
    for data in (log.parent, tmp_path, again):
        with pytest.raises(InputError, match=f"damaged or was altered: .* {fault}"):
            ml.trials(data)


def test_a_damaged_one_is_named(archived, tmp_path):
    whole = archived[0].read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for name, content in (("cut.zip", whole[:middle]), ("flipped.zip", flipped)):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=f"{name}: this archive is damaged"):
            ml.trials(tmp_path / name)
