"""A set under construction.

HDF5 does not survive being killed in mid-write. So each job's images go to a shard of their own,
which appears whole or not at all, and the set is replaced only by a finished merge.
"""

import glob
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock
import numpy as np
import torch
from pydantic import JsonValue
from torch import Tensor

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing
from metamerlab.formats.stimulus_set import Image, SetHeader, Stimulus, StimulusSet, write_set


@dataclass(frozen=True)
class FileCheckpoint:
    """A solver's state, as plain arrays that any device can take up."""

    path: Path
    interval_s: float

    def exists(self) -> bool:
        return self.path.exists()

    def load(self) -> Mapping[str, Tensor]:
        with np.load(self.path, allow_pickle=False) as arrays:
            return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def save(self, state: Mapping[str, Tensor]) -> None:
        with replacing(self.path) as temporary:
            arrays = {name: value.cpu().numpy() for name, value in state.items()}
            np.savez(temporary, **arrays)  # type: ignore[arg-type]


def shard_folder(path: Path) -> Path:
    """Where the shards and checkpoints of a set wait to be merged."""
    return path.with_name(f"{path.name}.shards")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Keep other processes from changing a set."""
    try:
        with filelock.FileLock(path.with_name(f".{path.name}.lock"), blocking=False):
            yield
    except filelock.Timeout:
        raise InputError(f"{path}: another build is writing it. Wait for that one.") from None


class Store:
    """Everything built so far, in the set and in its shards. Newer images replace older ones."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, shard_folder(path)
        self.stimuli: dict[str, Stimulus] = {}
        self.files: dict[str, Path] = {}
        self.headers: dict[Path, SetHeader] = {}
        self.notes: dict[str, JsonValue] = {}
        self.shards = sorted(self.folder.glob("[!.]*.h5"), key=lambda p: (p.stat().st_mtime_ns, p))
        for file in [path] * path.exists() + self.shards:
            with StimulusSet(file) as stored:
                self.headers[file] = stored.header
                self.stimuli |= stored.stimuli
                self.files |= dict.fromkeys(stored.stimuli, file)
                self.notes |= stored.notes()
        self._open: StimulusSet | None = None

    def pixels(self, stimulus: Stimulus) -> Image:
        """One image, from whichever file has it."""
        if self._open is None or self._open.path != self.files[stimulus.id]:
            self.close()
            self._open = StimulusSet(self.files[stimulus.id])
        return self._open.image(stimulus.id)

    def close(self) -> None:
        """Release the file last read."""
        if self._open:
            self._open.close()
        self._open = None

    def merge(self, header: SetHeader, notes: Mapping[str, JsonValue]) -> None:
        """Replace the set by one that holds everything, and remove the shards."""
        order = sorted(self.stimuli.values(), key=lambda s: (s.model or "", s.scaling or 0, s.id))
        for stale in self.path.parent.glob(f".{glob.escape(self.path.stem)}.*.partial*"):
            stale.unlink()
        with replacing(self.path) as temporary:
            write_set(temporary, header, order, self.pixels, self.notes | dict(notes))
            self.close()  # Windows cannot replace an open file.
        for shard in self.shards:
            shard.unlink()

    def tidy(self) -> None:
        """Remove the shards' folder, with any checkpoints and cluster logs."""
        shutil.rmtree(self.folder, ignore_errors=True)
