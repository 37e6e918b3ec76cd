"""Working out what a set lacks, having it made, and merging it in."""

import errno
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.experiment.as_shown import spoiled
from metamerlab.experiment.cue import check_aperture_and_cue, cue_notes
from metamerlab.experiment.selection import (
    Selection,
    select,
    select_from,
    stimulus_id,
    within_tolerance,
)
from metamerlab.formats.pair_sets import draw_into
from metamerlab.formats.pairs import note_name
from metamerlab.formats.photographs import Photograph, find_all
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import Protocol, profile_path, read_protocol, set_path
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.schema import software_versions
from metamerlab.formats.stimulus_set import SetHeader, Stimulus, StimulusSet, pixel_hash
from metamerlab.formats.stimulus_set.store import Store, discard_damaged_shards, sole_writer
from metamerlab.geometry import Geometry
from metamerlab.progress import Progress
from metamerlab.stimuli.build import costs
from metamerlab.stimuli.build.cluster import Cluster
from metamerlab.stimuli.build.gauge import Gauge, by_scaling
from metamerlab.stimuli.build.jobs import Item, Job, start_name
from metamerlab.stimuli.build.local import Local
from metamerlab.stimuli.buildable import (
    check_buildable,
    find_start,
    identical_copies,
    metamer_count,
)
from metamerlab.stimuli.catalog import code_folder, source_hash
from metamerlab.stimuli.framing import prepare
from metamerlab.stimuli.makers import plan

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Built:
    """What a build did."""

    path: Path
    made: int
    """Images that this call made or mended, besides originals. The others were already there."""
    selection: Selection
    """All of the protocol's stimuli, with their errors."""
    warnings: tuple[str, ...] = ()
    spoiled: tuple[Stimulus, ...] = ()
    """Metamers that do not hold on the profile's display, and could not be mended."""


def build(
    protocol: Path | str,
    *,
    rig: Path | str | None = None,
    stimuli: Path | str | None = None,
    device: str | None = None,
    workers: int | None = None,
    cluster: Cluster | None = None,
    checkpoint_s: float = 120,
    allow_code: bool = False,
    progress: Progress | None = None,
) -> Built:
    """Make the stimuli of a protocol that its set lacks, or that are damaged in it.

    Metamers are measured as the profile's display shows them, and mended if its levels spoil them.
    Nothing is lost: if that changes what a protocol shows, the set as it was is kept beside it.

    Parameters
    ----------
    protocol
        The protocol's file. Photographs are found relative to it.
    rig, stimuli
        The rig profile, which gives the geometry, and the set. By default, beside the protocol.
    device
        By default every CUDA device, or else the CPU.
    workers
        Syntheses at once on this machine. By default, as many as cores and memory allow.
    cluster
        Submit the work instead of doing it here.
    checkpoint_s
        Unfinished images are saved this often. A build that is killed goes on from there.
    allow_code
        Import the user's own models that the protocol names. Without it they are refused.
    progress
        Called with the metamers made so far and the number to make.
    """
    design, folder = read_protocol(protocol), Path(protocol).resolve().parent
    settings, path = design.stimuli, set_path(protocol, stimuli)
    profile = read_profile(profile_path(protocol, rig))
    trusted = folder if allow_code else None
    if settings.paired:
        if cluster or workers:
            raise InputError("Only metamers are built by a cluster or workers. Leave that out.")
        return _build_pairs(design, folder, profile, path, device, trusted, progress)
    geometry = settings.geometry(profile.screen.pixels_per_degree)
    found = find_all(settings, folder)
    photographs = [photograph for listed in found.values() for photograph in listed]
    for model in settings.models:
        if model.source:
            code_folder(model.source, trusted)
    with _writing(path) as store:
        header = _header(settings, geometry, found, store)
        unread = [p for p in photographs if not store.holds(_original_id(p, settings))]
        check_buildable(design, Path(protocol), header.geometry, len(photographs), unread, trusted)
        _add_originals(store, header, settings, unread)
        count = metamer_count(settings, len(photographs))
        largest = max(costs.memory_bytes(m, geometry, settings.color) for m in settings.models)
        runner = cluster or Local.plan(device, workers, count, largest)
        here = "cpu" if cluster else device  # A cluster's login node may have no GPU.
        gauge = Gauge(settings, header.geometry, profile, store, trusted, here)
        jobs = []
        for model in settings.models:
            each = costs.memory_bytes(model, geometry, settings.color)
            template = Job(
                settings=settings,
                model=model,
                scaling=model.scalings[0],
                start=find_start(model, settings, folder),
                items=(),
                header=header,
                profile=profile,
                folder=store.folder,
                checkpoint_s=checkpoint_s,
                trusted=trusted,
                code_sha256=source_hash(model.source, trusted),
            )
            jobs += _jobs(template, photographs, store, gauge, runner.batch(geometry.shape, each))
        made, failures = _run(runner, jobs, progress)
        store.close()
        with closing(Store(store.path)) as finished:
            selection = _merge(finished, design, header, gauge, failures)
    pictures = {name: original.pixel_sha256 for name, original in selection.originals.items()}
    missed = tuple(spoiled(settings, selection, gauge.errors))
    return Built(path, made, selection, (*identical_copies(pictures), *_too_dark(missed)), missed)


def _too_dark(missed: tuple[Stimulus, ...]) -> list[str]:
    return [
        f"The photograph {name} is too dark or too faint for this display: {count} of its metamers "
        "do not hold on the display's 256 levels, and `run` will refuse them. Brighten it or raise "
        "its contrast in an image editor, or leave it out, and build again."
        for name, count in Counter(metamer.source for metamer in missed).items()
    ]


@contextmanager
def _writing(path: Path) -> Iterator[Store]:
    """What is built so far, for this process alone to add to."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with sole_writer(path):
            discard_damaged_shards(path)
            with closing(Store(path.absolute())) as store:
                yield store
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise InputError(
            f"{path}: the disk is full ({error.strerror}). Every image that was saved is kept. "
            "Make room for two copies of the set, and run `metamerlab build` again."
        ) from None


def _header(
    settings: StimulusSettings, geometry: Geometry, found: dict[str, list[Photograph]], store: Store
) -> SetHeader:
    listed = {entry: {p.name: p.sha256 for p in group} for entry, group in found.items()}
    software = software_versions("torch", "numpy", "scipy", "pillow")
    new = SetHeader(geometry=geometry, color=settings.color, photographs=listed, software=software)
    return store.header_for(new, settings.geometry)


def _build_pairs(
    design: Protocol,
    folder: Path,
    profile: RigProfile,
    path: Path,
    device: str | None,
    trusted: Path | None,
    progress: Progress | None,
) -> Built:
    """Have the maker draw what the set lacks. A ready set is only read through."""
    settings, made = design.stimuli, 0
    files: dict[str, str] = {}
    if settings.maker:
        geometry = settings.geometry(profile.screen.pixels_per_degree)
        with _writing(path) as store:
            header = _header(settings, geometry, {}, store)
            check_aperture_and_cue(design, header.geometry)
            wanted = plan(
                settings, header.geometry, folder, profile=profile, device=device, trusted=trusted
            )
            wanted.listed.part(settings.series, ())
            made = draw_into(store, header, wanted, progress)
            name = note_name(settings.maker_recipe())
            notes = {**wanted.notes, name: wanted.listed.model_dump(mode="json")}
            if store.shards or not notes.items() <= store.notes.items():
                store.merge(header, notes)
            store.tidy()
        files = {p.name: p.sha256 for group in find_all(settings, folder).values() for p in group}
    with StimulusSet(path) as stored:
        selection = select(settings, stored)
        if not settings.maker:
            for stimulus in selection.stimuli:
                stored.image(stimulus.id)
    return Built(path, made, selection, tuple(identical_copies(files)))


def _original_id(photograph: Photograph, settings: StimulusSettings) -> str:
    return stimulus_id(photograph.name, photograph.sha256, settings.recipe(None), None, None)


def _add_originals(
    store: Store, header: SetHeader, settings: StimulusSettings, photographs: Iterable[Photograph]
) -> None:
    for photograph in photographs:
        decoded = prepare(photograph.path, settings, header.geometry.shape)
        original = Stimulus(
            id=_original_id(photograph, settings),
            source=photograph.name,
            source_sha256=photograph.sha256,
            encoding=decoded.encoding,
            pixel_sha256=pixel_hash(decoded.image),
            mean_luminance=float(decoded.image.mean(dtype=float)),
            recipe=settings.recipe(None),
            settings=settings.model_dump(mode="json", include={"framing", "luminance_range"}),
        )
        store.add(header, original, decoded.image)


def _serves(store: Store, job: Job, item: Item) -> bool:
    """A stored metamer serves unless it is damaged, or misses a tolerance it was not built to."""
    if not store.holds(job.id_of(item), [item.original.id]):
        return False
    stimulus = store.stimuli[job.id_of(item)]
    if not stimulus.quality or stimulus.start != start_name(job.model, job.start):
        return False
    if stimulus.settings.get("code_sha256", "") != job.code_sha256:
        return False
    same_effort = stimulus.settings == job.stored_settings and stimulus.quality.starts > 0
    failed_already = same_effort and not stimulus.quality.converged
    return failed_already or within_tolerance(stimulus.quality, job.model)


def _to_mend(store: Store, job: Job, made: list[Item], gauge: Gauge) -> list[Item]:
    """Those of the stored metamers that have converged, and that the display's levels spoil."""
    metamers = [store.stimuli[job.id_of(item)] for item in made]
    originals = [item.original for item in made]
    gauge.measure(store, job.model, job.scaling, zip(originals, metamers, strict=True))
    return [
        item.model_copy(update={"spoiled_in": store.files[metamer.id]})
        for item, metamer in zip(made, metamers, strict=True)
        if metamer.quality
        and within_tolerance(metamer.quality, job.model)
        and not within_tolerance(gauge.errors[metamer.id], job.model)
    ]


def _jobs(
    template: Job, photographs: list[Photograph], store: Store, gauge: Gauge, batch: int
) -> list[Job]:
    originals = [_original_id(photograph, template.settings) for photograph in photographs]
    items = [
        Item(original=store.stimuli[key], file=store.files[key], seed=seed)
        for key in originals
        for seed in range(template.settings.seeds)
    ]
    jobs = []
    for scaling in template.model.scalings:
        job = template.model_copy(update={"scaling": scaling})
        serves = [_serves(store, job, item) for item in items]
        for item in _to_mend(store, job, list(compress(items, serves)), gauge):
            jobs.append(job.model_copy(update={"items": (item,)}))
        missing = tuple(item for item, served in zip(items, serves, strict=True) if not served)
        for first in range(0, len(missing), batch):
            jobs.append(job.model_copy(update={"items": missing[first : first + batch]}))
    return jobs


def _run(
    runner: Local | Cluster, jobs: list[Job], progress: Progress | None
) -> tuple[int, list[str]]:
    made, total, failures = 0, sum(len(job.items) for job in jobs), []

    def finished(job: Job, error: BaseException | None) -> None:
        nonlocal made
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise error  # The other jobs would work in vain.
        if error:
            failures.append(f"{job.id_of(job.items[0])}: {error}")
        else:
            made += len(job.items)
        if progress:
            progress(made, total)

    if progress and jobs:
        progress(0, total)
    runner.run(jobs, finished)
    return made, failures


def _merge(
    store: Store, design: Protocol, header: SetHeader, gauge: Gauge, failures: list[str]
) -> Selection:
    if failures:
        store.merge(header, {})
        raise InputError(
            f"{store.path}: {len(failures)} jobs failed, the first being {failures[0]}\n"
            "Everything else is saved. Run `metamerlab build` again to retry them."
        )
    selection = select_from(design.stimuli, header, store.stimuli, store.path)
    notes = cue_notes(design, selection, header.geometry, store.pixels)
    # Another protocol may have stored cues for other pairs under the same name.
    for name, note in notes.items():
        if isinstance(note, dict) and isinstance(earlier := store.notes.get(name), dict):
            notes[name] = earlier | note
    for step in by_scaling(design.stimuli, selection):
        gauge.measure(store, *step)
    notes |= gauge.notes()
    stored = store.headers.get(store.path)
    same = (
        stored and stored.photographs == header.photographs and notes.items() <= store.notes.items()
    )
    if store.shards or not same:
        store.merge(header, notes)
    store.tidy()
    return selection
