"""Working out what a set lacks, having it made, and merging it in."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.formats.cue import cue_notes
from metamerlab.formats.pair_sets import draw_into
from metamerlab.formats.pairs import note_name
from metamerlab.formats.photographs import Photograph, find, find_all
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import Protocol, profile_path, read_protocol, set_path
from metamerlab.formats.protocol_stimuli import ModelSettings, StimulusSettings
from metamerlab.formats.schema import software_versions
from metamerlab.formats.selection import (
    Selection,
    select,
    select_from,
    stimulus_id,
    within_tolerance,
)
from metamerlab.formats.stimulus_set import SetHeader, Stimulus, StimulusSet, pixel_hash
from metamerlab.formats.store import Store, sole_writer
from metamerlab.geometry import Geometry
from metamerlab.stimuli.build import costs
from metamerlab.stimuli.build.cluster import Cluster
from metamerlab.stimuli.build.jobs import Item, Job, start_name
from metamerlab.stimuli.build.local import Local
from metamerlab.stimuli.catalog import source_hash
from metamerlab.stimuli.framing import prepare
from metamerlab.stimuli.from_settings import make_model, make_windows
from metamerlab.stimuli.makers import plan
from metamerlab.stimuli.pyramid import check_scales

MAX_STIMULI = 100_000


@dataclass(frozen=True)
class Built:
    """What a build did."""

    path: Path
    made: int
    """Metamers, or a maker's images, that this call made. The others were already there."""
    selection: Selection
    """All of the protocol's stimuli, with their errors."""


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
    progress: Callable[[int, int], None] | None = None,
) -> Built:
    """Make the stimuli of a protocol that its set lacks.

    Nothing is lost: if an image must be made anew, the set as it was is kept beside the new one.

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
        return _build_pairs(settings, folder, profile, path, device, trusted, progress)
    geometry = settings.geometry(profile.screen.pixels_per_degree)
    found = find_all(settings, folder)
    photographs = [photograph for listed in found.values() for photograph in listed]
    count = len(photographs) * settings.seeds * sum(len(m.scalings) for m in settings.models)
    if count > MAX_STIMULI:
        raise InputError(f"{protocol}: asks for {count:,} metamers. The limit is {MAX_STIMULI:,}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with sole_writer(path):
        store = Store(path.absolute())
        header = _header(settings, geometry, found, store)
        _check_models(settings, header.geometry, protocol, trusted)
        store = _add_originals(store, header, settings, photographs)
        largest = max(costs.memory_bytes(m, geometry, settings.color) for m in settings.models)
        runner = cluster or Local.plan(device, workers, count, largest)
        jobs = []
        for model in settings.models:
            each = costs.memory_bytes(model, geometry, settings.color)
            template = Job(
                settings=settings,
                model=model,
                scaling=model.scalings[0],
                start=_start(model, settings, folder, header.geometry),
                items=(),
                header=header,
                folder=store.folder,
                checkpoint_s=checkpoint_s,
                trusted=trusted,
                code_sha256=source_hash(model.source, trusted),
            )
            jobs += _jobs(template, photographs, store, runner.batch(geometry.shape, each))
        made, failures = _run(runner, jobs, progress)
        selection = _merge(Store(store.path), design, header, failures)
    return Built(path, made, selection)


def _header(
    settings: StimulusSettings, geometry: Geometry, found: dict[str, list[Photograph]], store: Store
) -> SetHeader:
    listed = {entry: {p.name: p.sha256 for p in group} for entry, group in found.items()}
    software = software_versions("torch", "numpy", "scipy", "pillow")
    new = SetHeader(geometry=geometry, color=settings.color, photographs=listed, software=software)
    return store.header_for(new, settings.geometry)


def _build_pairs(
    settings: StimulusSettings,
    folder: Path,
    profile: RigProfile,
    path: Path,
    device: str | None,
    trusted: Path | None,
    progress: Callable[[int, int], None] | None,
) -> Built:
    """Have the maker draw what the set lacks. A ready set is only looked at."""
    made = 0
    if settings.maker:
        geometry = settings.geometry(profile.screen.pixels_per_degree)
        path.parent.mkdir(parents=True, exist_ok=True)
        with sole_writer(path), closing(Store(path.absolute())) as store:
            header = _header(settings, geometry, {}, store)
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
    with StimulusSet(path) as stored:
        return Built(path, made, select(settings, stored))


def _check_models(
    settings: StimulusSettings, geometry: Geometry, protocol: Path | str, trusted: Path | None
) -> None:
    for number, model in enumerate(settings.models, 1):
        try:
            make_windows(model, geometry, min(model.scalings), settings.fovea_deg)
            if model.source or model.model == "c1":
                scaling = max(model.scalings)
                make_model(model, geometry, scaling, settings.fovea_deg, settings.color, trusted)
            elif model.model != "luminance":
                check_scales(geometry.shape, model.scales)
        except InputError as error:
            raise InputError(f"{protocol}: stimuli.models[{number}]: {error}") from None


def _original_id(photograph: Photograph, settings: StimulusSettings) -> str:
    return stimulus_id(photograph.name, photograph.sha256, settings.recipe(None), None, None)


def _add_originals(
    store: Store, header: SetHeader, settings: StimulusSettings, photographs: Iterable[Photograph]
) -> Store:
    """Decode every photograph first, so that a bad one stops the build before any synthesis."""
    for photograph in photographs:
        if (key := _original_id(photograph, settings)) in store.stimuli:
            continue
        decoded = prepare(photograph.path, settings, header.geometry.shape)
        original = Stimulus(
            id=key,
            source=photograph.name,
            source_sha256=photograph.sha256,
            encoding=decoded.encoding,
            pixel_sha256=pixel_hash(decoded.image),
            mean_luminance=float(decoded.image.mean(dtype=float)),
            recipe=settings.recipe(None),
            settings=settings.model_dump(mode="json", include={"framing", "luminance_range"}),
        )
        store.add(header, original, decoded.image)
    return Store(store.path)


def _start(
    model: ModelSettings, settings: StimulusSettings, folder: Path, geometry: Geometry
) -> Photograph | None:
    if model.start == "noise":
        return None
    if settings.seeds > 1:
        raise InputError(
            f"stimuli.models: '{model.name}' starts from {model.start}, so all its seeds would "
            "give one image. Set stimuli.seeds = 1, and compare it with the original."
        )
    start, *others = find(model.start, folder)
    if others:
        raise InputError(f"{model.start}: a start is one image, not a folder. Name the file.")
    prepare(start.path, settings, geometry.shape)
    return start


def _serves(stimulus: Stimulus | None, job: Job) -> bool:
    """A stored metamer serves unless it misses a tolerance that it was not built to."""
    if not (stimulus and stimulus.quality) or stimulus.start != start_name(job.model, job.start):
        return False
    if stimulus.settings.get("code_sha256", "") != job.code_sha256:
        return False
    same_effort = stimulus.settings == job.stored_settings
    return same_effort or within_tolerance(stimulus.quality, job.model)


def _jobs(template: Job, photographs: list[Photograph], store: Store, batch: int) -> list[Job]:
    originals = [_original_id(photograph, template.settings) for photograph in photographs]
    items = [
        Item(original=store.stimuli[key], file=store.files[key], seed=seed)
        for key in originals
        for seed in range(template.settings.seeds)
    ]
    jobs = []
    for scaling in template.model.scalings:
        job = template.model_copy(update={"scaling": scaling})
        missing = tuple(x for x in items if not _serves(store.stimuli.get(job.id_of(x)), job))
        for first in range(0, len(missing), batch):
            jobs.append(job.model_copy(update={"items": missing[first : first + batch]}))
    return jobs


def _run(
    runner: Local | Cluster, jobs: list[Job], progress: Callable[[int, int], None] | None
) -> tuple[int, list[str]]:
    made, total, failures = 0, sum(len(job.items) for job in jobs), []

    def finished(job: Job, error: BaseException | None) -> None:
        nonlocal made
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


def _merge(store: Store, design: Protocol, header: SetHeader, failures: list[str]) -> Selection:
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
    stored = store.headers.get(store.path)
    same = (
        stored and stored.photographs == header.photographs and notes.items() <= store.notes.items()
    )
    if store.shards or not same:
        store.merge(header, notes)
    store.close()
    store.tidy()
    return selection
