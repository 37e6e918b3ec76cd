"""What a protocol orders from its maker: all that `check` and `build` ask of a kind of stimulus.

It can be imported on a rig PC, which has no torch and may have no photographs.
"""

import importlib.util
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pydantic import JsonValue

from metamerlab.errors import InputError
from metamerlab.experiment.selection import Selection, metamer_pairs, stimulus_id
from metamerlab.formats.pair_sets import PictureList, refuse_twins
from metamerlab.formats.pairs import PairList, note_name
from metamerlab.formats.photographs import Photograph, find, locate, photograph_names
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.stimulus_set import SetHeader, StoredImage
from metamerlab.formats.stimulus_set.store import Store
from metamerlab.stimuli.makers import Request, plan

MAX_METAMERS = 100_000
BYTES_PER_VALUE = 1500
CORE_SECONDS_PER_VALUE = 700e-6
"""A maker states no costs, and may synthesize. So these two are those of the dearest models."""


class Piece(NamedTuple):
    """One image to make, as plain data."""

    id: str
    needs: tuple[str, ...]
    """The ids of the images that it is made from. Its own is among them if it is only mended."""
    variant: str = ""
    """Stands for whatever shapes its pixels and is no part of its id."""
    model: str = ""
    scaling: float = 0
    seed: int = 0
    batched: bool = False
    """Whether it can be made at once with others of its model and scaling."""


class Order:
    """The pictures that a protocol asks of a `Maker`. A worker has its own, of the same request."""

    default_workers: ClassVar[int | None] = 1
    """None for as many as fit. With one, `build` gives the pixels that `stim` does."""
    refusals: ClassVar[tuple[type[Exception], ...]] = (InputError,)
    """The errors that end a build. After any other, the remaining images are still made."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.mends = True
        """Whether a stored image that the display's levels spoil is due."""

    @cached_property
    def _wanted(self) -> PictureList:
        return plan(self.request)

    @cached_property
    def listed(self) -> PairList:
        """The pairs that the protocol shows."""
        return self._wanted.listed.part(self.request.settings.series, ())

    def check(self, file: Path, store: Store | None) -> None:
        """Refuse, before any image is made, what would stop the build of the protocol in `file`.

        Without the synthesis extra, neither models nor images are tried. Nor is what `store` holds.
        """
        if self.listed and can_synthesize() and (store is None or self.due(store)):
            self._wanted.check()

    def foresee(self, file: Path) -> tuple[PairList, list[str]]:
        """`check` where no build follows, and the photographs are not yet found. Gives warnings."""
        self.request = self.request.with_photographs()
        self.check(file, None)
        return self.listed, []

    def changes(self, header: SetHeader, selection: Selection) -> list[str]:
        """What has changed since these were built, as far as the files on this machine tell."""
        if not (self.request.settings.maker and self.request.settings.photographs):
            return []
        try:
            now = Order(self.request.with_photographs()).listed
        except (InputError, ModuleNotFoundError):
            return []  # A rig PC may lack the photographs, a model's file or the synthesis extra.
        images = {pair.image for pair in set(now.pairs) ^ set(selection.listed.pairs)}
        return [f"the pictures of {image} would now differ" for image in sorted(images)]

    def costs(self) -> dict[str, tuple[int, float]]:
        """The bytes and core-seconds that one image takes, by `Piece.model`."""
        values = math.prod(self.request.geometry.shape) * (3 if self.request.color else 1)
        return {"": (BYTES_PER_VALUE * values, CORE_SECONDS_PER_VALUE * values)}

    def begin(self, store: Store, header: SetHeader) -> SetHeader:
        """Store what is too quick to be worth a job, and complete the set's header."""
        return header

    def due(self, store: Store) -> list[Piece]:
        """The images that are missing, damaged or out of date."""
        lacking = self._wanted.lacking(store)
        pictures = self._wanted.pictures
        metamers = [key for key in pictures if pictures[key][0].name.endswith("-metamer")]
        stored = (store.stimuli[key].quality for key in metamers if key in store.stimuli)
        if any(quality and quality.synthesis == "earlier" for quality in stored):
            refuse_mixing(store, "texture", [key for key in metamers if key in lacking])
        return [Piece(key, needs) for key, needs in lacking.items()]

    def doubts(self, store: Store) -> list[str]:
        """A warning if a search behind a picture, such as an eigendistortion, did not converge."""
        made = (store.stimuli[key] for key in self._wanted.pictures)
        missed = [picture.id for picture in made if picture.settings.get("converged") is False]
        if not missed:
            return []
        return [
            f"The search behind {len(missed)} pictures did not converge, such as {missed[0]}. They "
            "are stored as it left them. Look at them with `metamerlab browse` before you use them."
        ]

    def make(
        self,
        pieces: Sequence[Piece],
        needed: Mapping[str, StoredImage],
        checkpoint: Any,
        heed: Callable[..., None] | None,
    ) -> list[StoredImage]:
        """A worker's job. A solver saves to `checkpoint`, and calls `heed`, which may stop it."""
        (piece,) = pieces
        if piece.id not in self._wanted.pictures:
            raise InputError("A file that the maker reads has changed meanwhile. Build again.")
        needs = [needed[key] for key in piece.needs]
        return [self._wanted.draw(piece.id, needs, self.request.geometry, self.request.color)]

    def finish(self, design: Protocol, store: Store) -> dict[str, JsonValue]:
        """The notes to keep with the images, once `store` has them all."""
        refuse_twins(self._wanted.listed, store.stimuli)
        name = note_name(self.request.settings.maker_recipe())
        return {**self._wanted.notes, name: self._wanted.listed.model_dump(mode="json")}


class MetamerOrder(Order):
    """Each photograph against its metamers. `build.metamers` adds the part that needs torch."""

    default_workers = None
    refusals = ()

    @cached_property
    def listed(self) -> PairList:
        hashes = {name: found.sha256 for name, found in self.request.photographs.items()}
        return metamer_pairs(self.request.settings, hashes)

    def check(self, file: Path, store: Store | None) -> None:
        request, settings = self.request, self.request.settings
        self._check_count(file, len(request.photographs))
        if not can_synthesize():
            return
        from metamerlab.stimuli.framing import prepare
        from metamerlab.stimuli.from_settings import check_model

        for number, model in enumerate(settings.models, 1):
            try:
                check_model(model, request.geometry, settings, request.trusted)
                if start := self.start(model):
                    prepare(start.path, settings, request.geometry.shape)
            except InputError as error:
                raise InputError(f"{file}: stimuli.models[{number}]: {error}") from None
        for name, photograph in request.photographs.items():
            if not (
                store and store.holds(stimulus_id(name, photograph.sha256, settings.recipe(None)))
            ):
                request.photograph(name)

    def doubts(self, store: Store) -> list[str]:
        return []  # A metamer is judged by its `Quality`.

    def _check_count(self, file: Path, photographs: int) -> None:
        settings = self.request.settings
        count = photographs * settings.seeds * sum(len(m.scalings) for m in settings.models)
        if count > MAX_METAMERS:
            raise InputError(
                f"{file}: asks for {count:,} metamers, and the limit is {MAX_METAMERS:,}. Use "
                "fewer photographs, scalings or seeds."
            )

    def foresee(self, file: Path) -> tuple[PairList, list[str]]:
        settings = self.request.settings
        warnings = []
        try:
            names = photograph_names(settings, file.parent)
        except InputError as error:
            own = [entry for entry in settings.photographs if not entry.startswith("skimage:")]
            if at_hand(own, file.parent).keys() == set(own):
                raise
            names = ["photograph"]
            warnings.append(f"{error} The counts are for one photograph.")
        self._check_count(file, len(names))
        if can_synthesize() and not warnings:
            self.request = self.request.with_photographs()
        self.check(file, None)
        return metamer_pairs(settings, dict.fromkeys(names, "")), warnings

    def changes(self, header: SetHeader, selection: Selection) -> list[str]:
        changes = []
        for entry, now in self.request.hashes.items():
            then = header.photographs.get(entry, now)
            changes += [f"{name} was added" for name in now if name not in then]
            changes += [f"{name} was removed" for name in then if name not in now]
            changes += [f"{n} was replaced" for n in now if n in then and now[n] != then[n]]
        for model in self.request.settings.models:
            if model.start == "noise" or not (found := at_hand([model.start], self.request.folder)):
                continue
            used = {m.start for s in model.scalings for _, m in selection.by_level[model.name, s]}
            if used != {start_label(model, start) for start in found[model.start]}:
                changes.append(f"the starting image {model.start} was replaced")
        return changes

    def start(self, model: ModelSettings) -> Photograph | None:
        """The image that a model's syntheses start from, or None for noise."""
        if model.start == "noise":
            return None
        if self.request.seeds > 1:
            raise InputError(
                f"'{model.name}' starts from {model.start}, so all its seeds would give one image. "
                "Set stimuli.seeds = 1, and compare it with the original."
            )
        start, *others = find(model.start, self.request.folder)
        if others:
            raise InputError(f"{model.start}: a start is one image, not a folder. Name the file.")
        return start


def refuse_mixing(store: Store, model: str, new: Sequence[str]) -> None:
    """Explain the choice, if the ids in `new` would join metamers of the earlier kind."""
    if new:
        raise InputError(
            f"{store.path}: an earlier release made its '{model}' metamers, and {len(new)} would "
            f"have to be added or made again, such as {new[0]}. Today's keep less of the "
            "photograph, so the two kinds cannot share a curve. Nothing was added.\n"
            "- To go on with the study, put the protocol and photographs back as they were, and "
            "restore a damaged set from a copy.\n"
            "- To begin anew, copy the protocol, give the copy another `name`, add "
            'set = "new-stimuli.h5" under its [stimuli], and build that.'
        )


def can_synthesize() -> bool:
    """Whether the synthesis extra is installed."""
    return importlib.util.find_spec("torch") is not None


def start_label(model: ModelSettings, start: Photograph | None) -> str:
    """How a set's index records what a synthesis started from."""
    return f"{start.name} (SHA-256 {start.sha256})" if start else model.kind.start_label


def at_hand(entries: Iterable[str], folder: Path) -> dict[str, list[Photograph]]:
    """The lab's own photographs, for each entry that this machine has. Embedded ones stay alike."""
    found = {}
    for entry in entries:
        if entry.startswith("skimage:"):
            continue
        path = locate(entry, folder)
        if path.is_file() or any(path.glob("[!.]*")):
            found[entry] = find(entry, folder)
    return found


def identical_copies(request: Request, selection: Selection | None) -> list[str]:
    """A warning for each picture that is listed under several names, by its pixels if built."""
    hashes = {name: photograph.sha256 for name, photograph in request.photographs.items()}
    if selection:
        hashes |= {name: original.pixel_sha256 for name, original in selection.originals.items()}
    names: dict[str, list[str]] = {}
    for name, content in hashes.items():
        names.setdefault(content, []).append(name)
    return [
        f"The photographs {' and '.join(group)} are the same picture, which is then shown "
        f"{len(group)} times as often as the others. Keep only one."
        for group in names.values()
        if len(group) > 1
    ]
