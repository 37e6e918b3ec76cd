"""A job: a few metamers of one model and scaling, synthesized together and saved as one shard."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from pydantic import JsonValue

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.experiment.as_shown import note_name
from metamerlab.experiment.selection import stimulus_id
from metamerlab.formats.photographs import Photograph
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.schema import Record
from metamerlab.formats.stimulus_set import (
    Quality,
    SetHeader,
    Stimulus,
    StimulusSet,
    pixel_hash,
    write_set,
)
from metamerlab.stimuli.build.checkpoint import FileCheckpoint
from metamerlab.stimuli.buildable import start_label
from metamerlab.stimuli.framing import prepare
from metamerlab.stimuli.from_settings import make_model, make_tolerance
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.synthesis import Metamer, synthesize_batch
from metamerlab.stimuli.synthesis.metamers import as_rounded
from metamerlab.stimuli.synthesis.solver import SolverProgress
from metamerlab.stimuli.tensors import Image


class Item(Record):
    """One metamer to make."""

    original: Stimulus
    file: Path
    """The set or shard that holds the original."""
    seed: int
    spoiled_in: Path | None = None
    """The file that holds this metamer, if it is made and only needs mending for the display."""


class Job(Record):
    """All that a worker needs, as data that can be sent to another machine."""

    settings: StimulusSettings
    model: ModelSettings
    scaling: float
    start: Photograph | None
    items: tuple[Item, ...]
    header: SetHeader
    profile: RigProfile
    folder: Path
    checkpoint_s: float
    trusted: Path | None = None
    """The folder of an own model, if the user has allowed its code."""
    code_sha256: str = ""

    def id_of(self, item: Item) -> str:
        """The id that an item will have in the set."""
        source, recipe = item.original, self.settings.recipe(self.model)
        return stimulus_id(source.source, source.source_sha256, recipe, self.scaling, item.seed)

    @property
    def shard(self) -> Path:
        """Its result. The name follows from what is made, so that a rerun finds its checkpoint."""
        made = [*map(self.id_of, self.items), start_name(self.model, self.start)]
        if any(item.spoiled_in for item in self.items):
            made.append(note_name(self.profile))
        text = repr((made, self.stored_settings, self.header.geometry))
        return self.folder / f"{hashlib.sha256(text.encode()).hexdigest()[:20]}.h5"

    @property
    def stored_settings(self) -> dict[str, JsonValue]:
        """How the index records the settings."""
        model = self.model.model_dump(mode="json", exclude={"scalings", "name", "source"})
        if self.model.source:
            model |= {"source": self.model.source, "code_sha256": self.code_sha256}
        return model | {"fovea_deg": self.settings.fovea_deg}

    def halves(self) -> list["Job"]:
        """Two jobs that make what this one does."""
        half = len(self.items) // 2
        return [
            self.model_copy(update={"items": x}) for x in (self.items[:half], self.items[half:])
        ]

    def is_done(self) -> bool:
        """Whether its images are saved, together or in parts."""
        return self.shard.exists() or (len(self.items) > 1 and all(map(Job.is_done, self.halves())))


def start_name(model: ModelSettings, start: Photograph | None) -> str:
    """How the index records the starting image."""
    if start:
        return start_label(start)
    return model.kind.start_label


class Worker:
    """Runs jobs on one device, keeping the last model so that its windows are made once."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._models: dict[tuple[ModelSettings, float], PoolingModel] = {}

    def _model(self, job: Job) -> PoolingModel:
        key, settings = (job.model, job.scaling), job.settings
        if key not in self._models:
            self._models.clear()
            geometry = job.header.geometry
            self._models[key] = make_model(
                job.model, geometry, job.scaling, settings.fovea_deg, settings.color, job.trusted
            )
        return self._models[key]

    def run(self, job: Job, progress: SolverProgress | None = None) -> None:
        """Write the job's shard. A batch too large for the device is done in halves."""
        if job.is_done():
            return None
        try:
            return self._run(job, progress)
        except torch.OutOfMemoryError:
            if len(job.items) == 1:
                raise
        # Outside the handler, whose traceback holds the tensors that filled the device.
        torch.cuda.empty_cache()
        for half in job.halves():
            self.run(half, progress)
        return None

    def _run(self, job: Job, progress: SolverProgress | None) -> None:
        targets: dict[str, Image] = {}
        for item in job.items:
            if item.original.id not in targets:
                with StimulusSet(item.file) as stored:
                    targets[item.original.id] = stored.image(item.original.id)
        wanted = [targets[item.original.id] for item in job.items]
        # The number in the name changes with the solver's state, which older files would lack.
        checkpoint = FileCheckpoint(job.shard.with_suffix(".2.npz"), job.checkpoint_s)
        model = self._model(job).to(self.device)
        tolerance = make_tolerance(job.model, model)
        if all(item.spoiled_in for item in job.items):
            metamers = [_stored(job, item) for item in job.items]
        else:
            shape = job.header.geometry.shape
            metamers = synthesize_batch(
                wanted,
                model,
                [item.seed for item in job.items],
                start=prepare(job.start.path, job.settings, shape).image if job.start else None,
                tolerance=tolerance,
                device=self.device,
                progress=progress,
                checkpoint=checkpoint,
            )
        rounding = DisplayTable.from_profile(job.profile).shown
        for k, target in enumerate(wanted):
            shown = as_rounded(model, metamers[k], target, tolerance, rounding, progress)
            if shown.mended and shown.converged:  # If not, it may yet hold on another display.
                metamers[k] = shown
        records = [_describe(job, *pair) for pair in zip(job.items, metamers, strict=True)]
        images = {record.id: made.image for record, made in zip(records, metamers, strict=True)}
        write_set(job.shard, job.header, records, lambda record: images[record.id])
        checkpoint.path.unlink(missing_ok=True)


def _stored(job: Job, item: Item) -> Metamer:
    assert item.spoiled_in
    with StimulusSet(item.spoiled_in) as stored:
        quality, image = stored.stimuli[job.id_of(item)].quality, stored.image(job.id_of(item))
    assert quality
    return replace(Metamer(image=image, **dict(quality)), converged=True)


def _describe(job: Job, item: Item, metamer: Metamer) -> Stimulus:
    return Stimulus(
        id=job.id_of(item),
        source=item.original.source,
        source_sha256=item.original.source_sha256,
        encoding=item.original.encoding,
        pixel_sha256=pixel_hash(metamer.image),
        mean_luminance=float(metamer.image.mean(dtype=float)),
        recipe=job.settings.recipe(job.model),
        model=job.model.model,
        scaling=job.scaling,
        seed=item.seed,
        start=start_name(job.model, job.start),
        quality=Quality.model_validate(metamer.summary()),
        settings=job.stored_settings,
    )


Finished = Callable[[Job, BaseException | None], None]
"""Told of each job's end, with the error if it failed."""
