"""A set under construction.

HDF5 does not survive being killed in mid-write. So each job's images go to a shard of their own,
which appears whole or not at all, and the set is replaced only by a finished merge.
"""

import glob
import hashlib
import math
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.files import locked, replacing
from metamerlab.formats.stimulus_set import (
    PAIRS_NOTE,
    Image,
    SetHeader,
    Stimulus,
    StimulusSet,
    write_set,
)
from metamerlab.geometry import Geometry


def shard_folder(path: Path) -> Path:
    """Where the shards and checkpoints of a set wait to be merged."""
    return path.with_name(f"{path.name}.shards")


def earlier_sets(path: Path) -> set[Path]:
    """The copies of a set that were kept when a build changed what a protocol shows."""
    return set(path.parent.glob(f"{glob.escape(path.stem)}.earlier-*{glob.escape(path.suffix)}"))


def sole_writer(path: Path) -> AbstractContextManager[None]:
    """Keep other processes from changing a set."""
    return locked(path, f"{path}: another build is writing it. Wait for that one.")


def _shards(path: Path) -> list[Path]:
    return sorted(shard_folder(path).glob("[!.]*.h5"), key=lambda p: (p.stat().st_mtime_ns, p))


def discard_damaged_shards(path: Path) -> None:
    """Remove unmerged work that cannot be read whole, so that it is done again."""
    for shard in _shards(path):
        try:
            with StimulusSet(shard) as stored:
                stored.notes()
                for key in stored.stimuli:
                    stored.image(key)
        except InputError:
            shard.unlink()


class Store:
    """Everything built so far, in the set and in its shards. Newer images replace older ones."""

    def __init__(self, path: Path, *, afresh: bool = False) -> None:
        """With `afresh`, what the set holds is left out, and a merge drops it."""
        self.path, self.folder = path, shard_folder(path)
        self.stimuli: dict[str, Stimulus] = {}
        self.files: dict[str, Path] = {}
        self.headers: dict[Path, SetHeader] = {}
        self.notes: dict[str, JsonValue] = {}
        self._whole: set[str] = set()
        """Those of the set's images that have been read, and found undamaged."""
        self.shards: list[Path] = []
        self._open: dict[bool, StimulusSet] = {}
        """Under True the set, whose index is slow to read, and under False the last shard."""
        if path.exists() and not afresh:
            self._read(path)
        self._merged = dict(self.stimuli)
        self.read_new_shards()

    def read_new_shards(self) -> None:
        """Take in what workers have saved."""
        known = set(self.shards)
        for shard in _shards(self.path):
            if shard not in known:
                self._read(shard)
                self.shards.append(shard)

    def _read(self, file: Path) -> None:
        with StimulusSet(file) as stored:
            self.headers[file] = stored.header
            self.stimuli |= stored.stimuli
            self.files |= dict.fromkeys(stored.stimuli, file)
            self.notes |= stored.notes()

    def pixels(self, stimulus: Stimulus) -> Image:
        """One image, from whichever file has it."""
        file = self.files[stimulus.id]
        is_set = file == self.path
        if is_set in self._open and self._open[is_set].path != file:
            self._open.pop(is_set).close()
        if is_set not in self._open:
            self._open[is_set] = StimulusSet(file)
        return self._open[is_set].image(stimulus.id)

    def holds(self, key: str, made_from: Iterable[str] = ()) -> bool:
        """Whether an image is here undamaged, and those that it was made from are as they were."""
        if self.files.get(key) != self.path:
            return key in self.files
        for other in made_from:
            before = self._merged.get(other)
            if before and before.pixel_sha256 != self.stimuli[other].pixel_sha256:
                return False
        if key not in self._whole:
            with suppress(InputError):
                self.pixels(self.stimuli[key])
                self._whole.add(key)
        return key in self._whole

    def add(self, header: SetHeader, stimulus: Stimulus, image: Image) -> None:
        """Save one image as a shard."""
        shard = self.folder / f"{hashlib.sha256(stimulus.id.encode()).hexdigest()[:20]}.h5"
        write_set(shard, header, [stimulus], lambda _: image)
        self.stimuli[stimulus.id], self.files[stimulus.id] = stimulus, shard
        self.shards.append(shard)

    def header_for(self, wanted: SetHeader, at: Callable[[float], Geometry]) -> SetHeader:
        """`wanted`, with the set's own geometry as long as the rig would still show that.

        `at` gives the geometry that is wanted on a display with so many pixels per degree.
        """
        geometry, listed = wanted.geometry, wanted.photographs
        for file, stored in self.headers.items():
            built = stored.geometry
            near = math.isclose(built.pixels_per_degree, geometry.pixels_per_degree, rel_tol=0.015)
            if not near or built != at(built.pixels_per_degree):
                raise InputError(
                    f"{file}: built for another geometry ({_describe(built)}), and this protocol "
                    f"and rig need {_describe(geometry)}. Move it away, or name a new set with "
                    "--stimuli."
                )
            if stored.color != wanted.color:
                raise InputError(
                    f"{file}: a set is all gray or all color, and stimuli.color has changed. "
                    "Move it away, or name a new set with --stimuli."
                )
            geometry, listed = built, stored.photographs | listed
        return wanted.model_copy(update={"geometry": geometry, "photographs": listed})

    def close(self) -> None:
        """Release the files that were read."""
        while self._open:
            self._open.popitem()[1].close()

    def update(self, header: SetHeader, notes: Mapping[str, JsonValue]) -> None:
        """End a build: merge if anything is new, and tidy."""
        stored = self.headers.get(self.path)
        same_photographs = stored and stored.photographs == header.photographs
        if self.shards or not (same_photographs and notes.items() <= self.notes.items()):
            self.merge(header, notes)
        self.tidy()

    def merge(self, header: SetHeader, notes: Mapping[str, JsonValue]) -> None:
        """Replace the set by one that holds everything, and remove the shards.

        If a protocol would then show other images, observers may have seen the old ones. So the
        set is kept as it was too.
        """
        order = sorted(
            self.stimuli.values(), key=lambda s: (s.model or "", s.scaling or s.level or 0, s.id)
        )
        for stale in self.path.parent.glob(f".{glob.escape(self.path.stem)}.*.partial*"):
            stale.unlink()
        shape = (*header.geometry.shape, 3) if header.color else header.geometry.shape

        def pixels(stimulus: Stimulus) -> Image:
            try:
                return self.pixels(stimulus)
            except InputError:
                if self.files[stimulus.id] != self.path:
                    raise
                # It still fails its hash, until the protocol that shows it is built.
                return np.zeros(shape, np.float32)

        with replacing(self.path) as temporary:
            write_set(temporary, header, order, pixels, self.notes | dict(notes))
            self.close()  # Windows cannot replace an open file.
            if self._changes_what_is_shown(header, notes):
                with self.path.open("rb") as file:
                    mark = hashlib.file_digest(file, "sha256").hexdigest()[:8]
                self.path.replace(self.path.with_stem(f"{self.path.stem}.earlier-{mark}"))
        for shard in self.shards:
            shard.unlink()

    def _changes_what_is_shown(self, header: SetHeader, notes: Mapping[str, JsonValue]) -> bool:
        if self.path not in self.headers:
            return False
        with StimulusSet(self.path) as stored:
            remade = any(
                before.pixel_sha256 != self.stimuli[key].pixel_sha256 or stored.is_damaged(key)
                for key, before in self._merged.items()
                if self.files[key] != self.path
            )
        same_photographs = self.headers[self.path].photographs.items() <= header.photographs.items()
        same_pairs = all(
            self.notes.get(name, note) == note
            for name, note in notes.items()
            if name.startswith(PAIRS_NOTE)
        )
        return remade or not same_photographs or not same_pairs

    def tidy(self) -> None:
        """Remove the shards' folder, with any checkpoints and cluster logs."""
        shutil.rmtree(self.folder, ignore_errors=True)


def _describe(geometry: Geometry) -> str:
    row, column = geometry.fixation
    return (
        f"{geometry.width_px} × {geometry.height_px} pixels at {geometry.pixels_per_degree:.4g} "
        f"per degree, {geometry.projection} projection, fixation at column {column:.1f}, row "
        f"{row:.1f}"
    )
