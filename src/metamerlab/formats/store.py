"""A set under construction.

HDF5 does not survive being killed in mid-write. So each job's images go to a shard of their own,
which appears whole or not at all, and the set is replaced only by a finished merge.
"""

import glob
import hashlib
import math
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import filelock
from pydantic import JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing
from metamerlab.formats.stimulus_set import (
    Image,
    SetHeader,
    Stimulus,
    StimulusSet,
    digest,
    write_set,
)
from metamerlab.geometry import Geometry


def shard_folder(path: Path) -> Path:
    """Where the shards and checkpoints of a set wait to be merged."""
    return path.with_name(f"{path.name}.shards")


def earlier_sets(path: Path) -> set[Path]:
    """The copies of a set that were kept when images in it were made anew."""
    return set(path.parent.glob(f"{glob.escape(path.stem)}.earlier-*{glob.escape(path.suffix)}"))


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

    def __init__(self, path: Path, *, afresh: bool = False) -> None:
        """With `afresh`, what the set holds is left out, and a merge drops it."""
        self.path, self.folder = path, shard_folder(path)
        self.stimuli: dict[str, Stimulus] = {}
        self.files: dict[str, Path] = {}
        self.headers: dict[Path, SetHeader] = {}
        self.notes: dict[str, JsonValue] = {}
        self._merged: dict[str, Stimulus] = {}
        self.shards = sorted(self.folder.glob("[!.]*.h5"), key=lambda p: (p.stat().st_mtime_ns, p))
        for file in [path] * (path.exists() and not afresh) + self.shards:
            with StimulusSet(file) as stored:
                self.headers[file] = stored.header
                self.stimuli |= stored.stimuli
                self.files |= dict.fromkeys(stored.stimuli, file)
                self.notes |= stored.notes()
                if file == path:
                    self._merged = stored.stimuli
        self._open: StimulusSet | None = None

    def pixels(self, stimulus: Stimulus) -> Image:
        """One image, from whichever file has it."""
        if self._open is None or self._open.path != self.files[stimulus.id]:
            self.close()
            self._open = StimulusSet(self.files[stimulus.id])
        return self._open.image(stimulus.id)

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
        """Release the file last read."""
        if self._open:
            self._open.close()
        self._open = None

    def merge(self, header: SetHeader, notes: Mapping[str, JsonValue]) -> None:
        """Replace the set by one that holds everything, and remove the shards.

        Observers may have seen an image that this replaces, so the set is then kept as it was too.
        """
        order = sorted(
            self.stimuli.values(), key=lambda s: (s.model or "", s.scaling or s.level or 0, s.id)
        )
        for stale in self.path.parent.glob(f".{glob.escape(self.path.stem)}.*.partial*"):
            stale.unlink()
        with replacing(self.path) as temporary:
            write_set(temporary, header, order, self.pixels, self.notes | dict(notes))
            self.close()  # Windows cannot replace an open file.
            if any(s.pixel_sha256 != self.stimuli[k].pixel_sha256 for k, s in self._merged.items()):
                mark = digest(self._merged.values())[:8]
                self.path.replace(self.path.with_stem(f"{self.path.stem}.earlier-{mark}"))
        for shard in self.shards:
            shard.unlink()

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
