"""A trained model: a header and named arrays in HDF5. Opening one runs no code."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import filelock
import h5py
import numpy as np
import platformdirs
from numpy.typing import NDArray
from pydantic import JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.hdf5 import writing_hdf5
from metamerlab.formats.schema import Record, check_format, software_versions, validate

FORMAT, VERSION = "metamerlab-learned", 1
MAX_BYTES = 2**33


class LearnedHeader(Record):
    """What a trained model says of itself."""

    format: Literal["metamerlab-learned"] = "metamerlab-learned"
    """Says what kind of file this is."""
    version: Literal[1] = 1
    """Of the file's format."""
    kind: str
    """Which system reads it."""
    settings: dict[str, JsonValue]
    """What it was trained with."""
    training: dict[str, JsonValue]
    """What it was trained on."""
    sha256: str
    """Of the settings and the arrays, so it identifies the model wherever the file lies."""
    software: dict[str, str]
    """The versions in use."""


@dataclass(frozen=True)
class Learned:
    """A trained model as it is stored."""

    header: LearnedHeader
    arrays: dict[str, NDArray[Any]]


def _digest(settings: Mapping[str, JsonValue], arrays: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256(json.dumps(dict(settings), sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def is_learned(path: Path) -> bool:
    """Whether a file says that it is a trained model."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return str(file.attrs.get("format")) == FORMAT
    except OSError:
        return False


def check_destination(path: Path, kind: str) -> None:
    """Refuse, before any training, a name that would replace anything but a model of this kind."""
    if path.suffix.lower() not in (".h5", ".hdf5"):
        raise InputError(f"{path}: a trained model's name must end in .h5.")
    if path.exists() and not is_learned(path):
        raise InputError(f"{path}: this exists and is not a trained model. Give another name.")
    if path.exists() and (found := read_learned(path).header.kind) != kind:
        raise InputError(f"{path}: this holds a model of {found}. Give another name.")


def write_learned(
    path: Path | str,
    kind: str,
    settings: Mapping[str, JsonValue],
    training: Mapping[str, JsonValue],
    arrays: Mapping[str, NDArray[Any]],
) -> None:
    """Store a model. Its arrays are numeric, and their names hold no slash."""
    check_destination(Path(path), kind)
    header = LearnedHeader(
        kind=kind,
        settings=dict(settings),
        training=dict(training),
        sha256=_digest(settings, arrays),
        software=software_versions("numpy"),
    )
    with writing_hdf5(Path(path)) as (file, raise_any_error):
        file.attrs.update(format=FORMAT, version=VERSION)
        file["header"] = header.model_dump_json()
        group = file.create_group("arrays")
        for name, array in arrays.items():
            group[name] = array
            raise_any_error()


def read_learned(path: Path | str, kind: str | None = None) -> Learned:
    """A stored model, checked against its hash, and of this `kind` if one is given."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such model. Train it with `metamerlab learn`.")
    try:
        with h5py.File(path, "r", locking=False) as file:
            stated = dict(json.loads(file["header"][()]))
            check_format(stated, FORMAT, VERSION, path)
            header = validate(LearnedHeader, stated, path)
            if kind not in (None, header.kind):
                raise InputError(
                    f"{path}: a model of {header.kind}, where one of {kind} is needed."
                )
            if sum(stored.nbytes for stored in file["arrays"].values()) > MAX_BYTES:
                raise InputError(f"{path}: over the limit of {MAX_BYTES >> 30} GiB for a model.")
            arrays = {name: np.asarray(stored[()]) for name, stored in file["arrays"].items()}
        whole = _digest(header.settings, arrays) == header.sha256
    except (InputError, PermissionError):
        raise
    except (OSError, LookupError, AttributeError, ValueError, TypeError, RuntimeError):
        whole = False
    if not whole:
        raise InputError(f"{path}: not a trained model, or a damaged one. Copy or train it again.")
    return Learned(header, arrays)


def cached(name: str, train: Callable[[Path], object]) -> Path:
    """The file of an embedded default, which ``train(path)`` writes the first time it is needed.

    `name` must change whenever the training does. ``METAMERLAB_CACHE`` moves the folder.
    """
    folder = os.environ.get("METAMERLAB_CACHE") or platformdirs.user_cache_dir("metamerlab", False)
    path = Path(folder) / f"{name}.h5"
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):  # A build's workers all ask at once.
        if not is_learned(path):
            path.unlink(missing_ok=True)
            train(path)
    return path
