"""Working out what a set lacks, having it made, and merging it in."""

import errno
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.experiment import flaws
from metamerlab.experiment.as_shown import spoiled
from metamerlab.experiment.cue import check_aperture_and_cue
from metamerlab.experiment.found_logs import begun_unmeasured
from metamerlab.experiment.layout import lay_out
from metamerlab.experiment.selection import Selection, select
from metamerlab.formats.pairs import PairList
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import Protocol, profile_path, read_protocol, set_path
from metamerlab.formats.schema import software_versions
from metamerlab.formats.stimulus_set import SetHeader, Stimulus, StimulusSet
from metamerlab.formats.stimulus_set.store import (
    Store,
    discard_damaged_shards,
    earlier_sets,
    sole_writer,
)
from metamerlab.progress import Progress
from metamerlab.stimuli.build.cluster import Cluster
from metamerlab.stimuli.build.jobs import Job, order_for
from metamerlab.stimuli.build.local import Local
from metamerlab.stimuli.buildable import Order, Piece, identical_copies
from metamerlab.stimuli.makers import Request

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

    def __repr__(self) -> str:
        counts = f"{self.path}: {len(self.selection.stimuli)} images, {self.made} new."
        return "\n".join([counts, *(f"Warning: {warning}" for warning in self.warnings)])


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
    vet: Callable[[Protocol, RigProfile, PairList, Path], None] | None = None,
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
        Jobs at once on this machine. By default, as many syntheses of metamers as cores and memory
        allow, or one picture of a maker.
    cluster
        Submit the work instead of doing it here.
    checkpoint_s
        Unfinished images are saved this often. A build that is killed goes on from there.
    allow_code
        Import the user's own models that the protocol names. Without it they are refused.
    progress
        Called with the images made so far and the number to make.
    vet
        Called before any image is made, with the pairs and the protocol's folder. It may refuse.
    """
    design = read_protocol(protocol)
    profile = read_profile(profile_path(protocol, rig))
    settings = design.stimuli
    path = set_path(protocol, stimuli)
    # Nobody should wait hours for stimuli that do not fit the screen.
    geometry = lay_out(settings, profile.screen).geometry
    folder = Path(protocol).resolve().parent
    here = "cpu" if cluster else device  # A cluster's login node may have no GPU.
    request = Request(settings, geometry, folder, profile, here, folder if allow_code else None)
    kept_before = earlier_sets(path)
    under_way = next(iter(begun_unmeasured(folder, design.name)), None)
    made = 0
    warnings = []
    if not settings.ready:
        request = request.with_photographs()
        software = software_versions("torch", "numpy", "scipy", "pillow")
        header = SetHeader(geometry=geometry, color=settings.color, software=software)
        with _writing(path) as store:
            header = store.header_for(header, settings.geometry)
            order = order_for(replace(request, geometry=header.geometry))
            order.mends = not under_way
            check_aperture_and_cue(design, header.geometry, protocol)
            order.check(Path(protocol), store)
            if vet and not store.stimuli.keys() >= set(order.listed.ids):
                vet(design, profile, order.listed, folder)
            header = order.begin(store, header)
            largest = max(memory_bytes for memory_bytes, _ in order.costs().values())
            workers = workers or order.default_workers
            runner = cluster or Local.plan(device, workers, len(order.listed.pairs), largest)
            template = Job(
                request=order.request, header=header, folder=store.folder, checkpoint_s=checkpoint_s
            )
            made = _make_due(order, store, template, runner, progress)
            store.update(header, order.finish(design, store))
            warnings += order.doubts(store)
    with StimulusSet(path) as stored:
        selection = select(settings, stored)
        missed = spoiled(settings, selection, stored, profile)
        if settings.ready:  # Nothing can be made again, so it is only read through.
            for stimulus in selection.stimuli:
                stored.image(stimulus.id)
    warnings += [
        f"This replaced or dropped some images, so the set as it was is kept as {kept}. If "
        "nobody has been shown it, you may delete it."
        for kept in earlier_sets(path) - kept_before
    ]
    warnings += flaws.unconverged(selection) + flaws.near_copies(selection)
    warnings += identical_copies(request, selection)
    if missed and under_way:
        warnings.append(
            f"{len(missed)} metamers miss their tolerance as this display shows them. They are "
            f"left as they are, since a study that an earlier release began has shown them "
            f"({under_way}). Its report gives their errors. For a new study, build again in a "
            "folder without those logs."
        )
    else:
        warnings += _too_dark(missed)
    return Built(path, made, selection, tuple(warnings), tuple(missed))


def _too_dark(missed: Iterable[Stimulus]) -> list[str]:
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


def _make_due(
    order: Order, store: Store, template: Job, runner: Local | Cluster, progress: Progress | None
) -> int:
    """Make images in rounds, each once those that it is made from are there. Gives their number."""
    made: list[str] = []
    failures: dict[str, str] = {}
    report = progress or (lambda *_: None)

    def finished(job: Job, error: BaseException | None) -> None:
        if error is None:
            made.extend(piece.id for piece in job.pieces)
        elif isinstance(error, order.refusals) or getattr(error, "errno", None) in NO_ROOM:
            raise error  # The other jobs would work in vain.
        else:
            failures[job.pieces[0].id] = str(error)
        report(len(made), total)

    tried: set[str] = set()
    while True:
        due = order.due(store)
        unsettled = {piece.id for piece in due}.difference(made)
        left = [piece for piece in due if piece.id not in tried]
        ready = [piece for piece in left if not unsettled & (set(piece.needs) - {piece.id})]
        total = len(made) + len(left)
        if tried or ready:
            report(len(made), total)
        if not ready:
            break
        tried.update(piece.id for piece in ready)
        runner.run(list(_jobs(ready, order, store, template, runner)), finished)
        store.read_new_shards()
    if failures:
        store.merge(template.header, {})
        first = ": ".join(next(iter(failures.items())))
        raise InputError(
            f"{store.path}: {len(failures)} jobs failed, the first being {first}\n"
            "Everything else is saved. Run `metamerlab build` again to retry them."
        )
    return len(made)


def _jobs(
    pieces: list[Piece], order: Order, store: Store, template: Job, runner: Local | Cluster
) -> Iterator[Job]:
    for (model, _, batched), group in groupby(pieces, lambda p: (p.model, p.scaling, p.batched)):
        alike = tuple(group)
        memory_bytes, core_seconds = order.costs()[model]
        costs = {"memory_bytes": memory_bytes, "core_seconds": core_seconds}
        size = runner.batch(template.header.geometry.shape, memory_bytes) if batched else 1
        for first in range(0, len(alike), size):
            batch = alike[first : first + size]
            files = {key: store.files[key] for piece in batch for key in piece.needs}
            yield template.model_copy(update={"pieces": batch, "files": files, **costs})
