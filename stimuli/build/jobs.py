"""A job: a few images of any kind, made together and saved as one shard."""

import platform
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

import torch

from metamerlab.formats.protocol.stimuli import short_digest
from metamerlab.formats.schema import Record, software_versions
from metamerlab.formats.stimulus_set import SetHeader, StimulusSet, StoredImage, write_set
from metamerlab.stimuli.build.checkpoint import FileCheckpoint
from metamerlab.stimuli.build.metamers import MetamerSynthesis
from metamerlab.stimuli.buildable import Order, Piece
from metamerlab.stimuli.makers import Request


def order_for(request: Request) -> Order:
    """What makes these stimuli."""
    return MetamerSynthesis(request) if request.settings.models else Order(request)


class Job(Record):
    """All that a worker needs, as data that can be sent to another machine."""

    request: Request
    header: SetHeader
    folder: Path
    checkpoint_s: float
    pieces: tuple[Piece, ...] = ()
    files: dict[str, Path] = {}
    """The set or shard that holds each image that they need."""
    memory_bytes: int = 0
    """An estimate for one image, as is `core_seconds`."""
    core_seconds: float = 0

    @property
    def shard(self) -> Path:
        """Its result. The name follows from what is made, so that a rerun finds its checkpoint."""
        made = [(piece.id, piece.variant) for piece in self.pieces]
        return self.folder / f"{short_digest([made, repr(self.header.geometry)])}.h5"

    def halves(self) -> list["Job"]:
        """Two jobs that make what this one does."""
        half = len(self.pieces) // 2
        parts = self.pieces[:half], self.pieces[half:]
        return [self.model_copy(update={"pieces": part}) for part in parts]

    def is_done(self) -> bool:
        """Whether its images are saved, together or in parts."""
        if self.shard.exists():
            return True
        return len(self.pieces) > 1 and all(map(Job.is_done, self.halves()))


class Worker:
    """Runs one build's jobs on one device. It shares no model with another worker."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._order: Order | None = None
        # Jobs in a row often need the same image, and a large set is slow to open.
        self._read = lru_cache(4)(_read)

    def run(self, job: Job, heed: Callable[..., None] | None = None) -> None:
        """Write the job's shard. A batch too large for the device is done in halves."""
        if job.is_done():
            return None
        try:
            return self._run(job, heed)
        except torch.OutOfMemoryError:
            if len(job.pieces) == 1:
                raise
        # Outside the handler, whose traceback holds the tensors that filled the device.
        torch.cuda.empty_cache()
        for half in job.halves():
            self.run(half, heed)
        return None

    def _run(self, job: Job, heed: Callable[..., None] | None) -> None:
        self._order = self._order or order_for(replace(job.request, device=str(self.device)))
        needed = {key: self._read(file, key) for key, file in job.files.items()}
        # The number in the name changes with the solver's state, which older files would lack.
        checkpoint = FileCheckpoint(job.shard.with_suffix(".3.npz"), job.checkpoint_s)
        made = self._order.make(job.pieces, needed, checkpoint, heed)
        images = {stimulus.id: image for stimulus, image in made}
        made_with = self._setup | {"threads": str(torch.get_num_threads()), "batch": str(len(made))}
        rows = [row.model_copy(update={"made_with": made_with}) for row, _ in made]
        write_set(job.shard, job.header, rows, lambda row: images[row.id])
        checkpoint.path.unlink(missing_ok=True)

    @cached_property
    def _setup(self) -> dict[str, str]:
        """What decides the last digits of a sum here, and with them a solver's path."""
        if self.device.type == "cuda":
            device = torch.cuda.get_device_name(self.device)
        else:
            device = f"cpu {platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
        versions = software_versions("torch", "numpy", "scipy")
        return versions | {"system": platform.system(), "device": device}


def _read(file: Path, key: str) -> StoredImage:
    with StimulusSet(file) as stored:
        return StoredImage(stored.stimuli[key], stored.image(key))


Finished = Callable[[Job, BaseException | None], None]
"""Told of each job's end, with the error if it failed."""
