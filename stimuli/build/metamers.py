"""Making metamers: which stored ones still serve, and the synthesis of the others."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product

from pydantic import JsonValue

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.experiment.as_shown import note_name
from metamerlab.experiment.cue import cue_notes
from metamerlab.experiment.selection import select_from, stimulus_id, within_tolerance
from metamerlab.experiment.synthesis import cannot_be_repeated
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.models import LATER_KEYS, ModelSettings
from metamerlab.formats.stimulus_set import Quality, SetHeader, Stimulus, StoredImage, pixel_facts
from metamerlab.formats.stimulus_set.store import Store
from metamerlab.stimuli.build.checkpoint import FileCheckpoint
from metamerlab.stimuli.build.gauge import Gauge
from metamerlab.stimuli.build.likeness import likeness_notes
from metamerlab.stimuli.buildable import MetamerOrder, Piece, refuse_mixing, start_label
from metamerlab.stimuli.catalog import source_hash
from metamerlab.stimuli.framing import prepare
from metamerlab.stimuli.from_settings import make_model, make_tolerance
from metamerlab.stimuli.makers import Request
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.synthesis import Metamer, synthesize_batch
from metamerlab.stimuli.synthesis.metamers import as_rounded

COLOR_COST = 4
"""The memory and time that a color metamer takes, over those of a gray one."""


class MetamerSynthesis(MetamerOrder):
    """Metamers are made in batches, then measured on the display's levels, and mended for them."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        assert request.profile
        self._profile = request.profile
        self._models = {model.name: model for model in request.settings.models}
        self._code = {m.name: source_hash(m.source, request.trusted) for m in self._models.values()}
        self._last_model: dict[tuple[str, float], PoolingModel] = {}
        """Kept so that its windows are made once."""

    def costs(self) -> dict[str, tuple[int, float]]:
        pixels = math.prod(self.request.geometry.shape) * (COLOR_COST if self.request.color else 1)
        kinds = {name: model.kind for name, model in self._models.items()}
        return {
            name: (kind.bytes_per_pixel * pixels, kind.core_seconds_per_megapixel * pixels / 1e6)
            for name, kind in kinds.items()
        }

    def begin(self, store: Store, header: SetHeader) -> SetHeader:
        request, settings = self.request, self.request.settings
        header = header.model_copy(update={"photographs": header.photographs | request.hashes})
        self._gauge = Gauge(request, store)
        self._originals = {}
        for name, photograph in request.photographs.items():
            key = self._originals[name] = stimulus_id(
                name, photograph.sha256, settings.recipe(None)
            )
            if store.holds(key):
                continue
            decoded = prepare(photograph.path, settings, request.geometry.shape)
            original = Stimulus(
                id=key,
                source=name,
                source_sha256=photograph.sha256,
                encoding=decoded.encoding,
                recipe=settings.recipe(None),
                settings=settings.model_dump(mode="json", include={"framing", "luminance_range"}),
                **pixel_facts(decoded.image),
            )
            store.add(header, original, decoded.image)
        return header

    def _recorded(self, model: ModelSettings) -> dict[str, JsonValue]:
        """How the index records the settings."""
        settings = model.model_dump(
            mode="json", exclude={"scalings", "name", "source", *LATER_KEYS}
        )
        settings |= model.later_settings()
        if model.source:
            settings |= {"source": model.source, "code_sha256": self._code[model.name]}
        return settings | {"fovea_deg": self.request.settings.fovea_deg}

    def due(self, store: Store) -> list[Piece]:
        due = []
        for model in self._models.values():
            pieces = [piece for x in model.scalings for piece in self._due_at(store, model, x)]
            # In one set a model's metamers are of one kind, whichever protocols select from it.
            recipe = self.request.settings.recipe(model)
            stored = (s for s in store.stimuli.values() if s.recipe == recipe)
            if any(map(cannot_be_repeated, stored)):
                refuse_mixing(store, model.name, [p.id for p in pieces if p.id not in p.needs])
            due += pieces
        return due

    def _due_at(self, store: Store, model: ModelSettings, scaling: float) -> list[Piece]:
        """Those that have converged and that the display's levels spoil, and then those to make."""
        recipe = self.request.settings.recipe(model)
        settings = self._recorded(model)
        start = start_label(model, self.start(model))
        variant = repr((start, settings))

        def serves(stored: Stimulus) -> bool:
            """It does unless it began otherwise, or misses a tolerance it was not built to."""
            if not stored.quality or stored.start != start:
                return False
            if stored.settings.get("code_sha256", "") != self._code[model.name]:
                return False
            if cannot_be_repeated(stored):
                return True  # If it misses its tolerance, a warning gives the choice.
            same_effort = stored.settings == settings and stored.quality.starts > 0
            failed_already = same_effort and not stored.quality.converged
            return failed_already or within_tolerance(stored.quality, model)

        made, missing = [], []
        for name, seed in product(self._originals, range(self.request.seeds)):
            key = stimulus_id(name, self.request.photographs[name].sha256, recipe, scaling, seed)
            piece = Piece(key, (self._originals[name],), variant, model.name, scaling, seed)
            if store.holds(key, piece.needs) and serves(store.stimuli[key]):
                made.append(piece)
            else:
                missing.append(piece._replace(batched=True))
        pairs = [(store.stimuli[piece.needs[0]], store.stimuli[piece.id]) for piece in made]
        self._gauge.measure(model, scaling, pairs)
        for_display = variant + note_name(self._profile)
        spoiled = [
            piece._replace(needs=(*piece.needs, piece.id), variant=for_display)
            for piece, (_, metamer) in zip(made, pairs, strict=True)
            if metamer.quality
            and within_tolerance(metamer.quality, model)
            and not within_tolerance(self._gauge.errors[metamer.id], model)
        ]
        return spoiled + missing if self.mends else missing

    def _pooler(self, model: ModelSettings, scaling: float) -> PoolingModel:
        request = self.request
        key = (model.name, scaling)
        if key not in self._last_model:
            self._last_model.clear()
            fovea_deg = request.settings.fovea_deg
            self._last_model[key] = make_model(
                model, request.geometry, scaling, fovea_deg, request.color, request.trusted
            )
        return self._last_model[key].to(request.device)

    def make(
        self,
        pieces: Sequence[Piece],
        needed: Mapping[str, StoredImage],
        checkpoint: FileCheckpoint,
        heed: Callable[..., None] | None,
    ) -> list[StoredImage]:
        settings, shape = self.request.settings, self.request.geometry.shape
        model = self._models[pieces[0].model]
        pooler = self._pooler(model, pieces[0].scaling)
        tolerance = make_tolerance(model, pooler)
        start = self.start(model)
        if pieces[0].id in needed:
            metamers = [_as_metamer(needed[piece.id]) for piece in pieces]
        else:
            metamers = synthesize_batch(
                [needed[piece.needs[0]].image for piece in pieces],
                pooler,
                [piece.seed for piece in pieces],
                start=prepare(start.path, settings, shape).image if start else None,
                apart=model.apart,
                tolerance=tolerance,
                device=self.request.device,
                progress=heed,
                checkpoint=checkpoint,
            )
        rounding = DisplayTable.from_profile(self._profile).shown
        made = []
        for piece, metamer in zip(pieces, metamers, strict=True):
            original, target = needed[piece.needs[0]]
            shown = as_rounded(pooler, metamer, target, tolerance, rounding, heed)
            # One that cannot be mended may yet hold on another display.
            kept = shown if shown.mended and shown.converged else metamer
            stimulus = Stimulus(
                id=piece.id,
                source=original.source,
                source_sha256=original.source_sha256,
                encoding=original.encoding,
                recipe=settings.recipe(model),
                model=model.model,
                scaling=piece.scaling,
                seed=piece.seed,
                start=start_label(model, start),
                quality=Quality.model_validate(kept.summary() | {"synthesis": metamer.synthesis}),
                settings=self._recorded(model),
                **pixel_facts(kept.image),
            )
            made.append(StoredImage(stimulus, kept.image))
        return made

    def finish(self, design: Protocol, store: Store) -> dict[str, JsonValue]:
        selection = select_from(design.stimuli, self.listed, store.stimuli)
        notes = cue_notes(design, selection, self.request.geometry, store.pixels)
        # Another protocol may have stored cues for other pairs under the same name.
        for name, note in notes.items():
            if isinstance(note, dict) and isinstance(earlier := store.notes.get(name), dict):
                notes[name] = earlier | note
        for model in self._models.values():
            for scaling in model.scalings:
                self._gauge.measure(model, scaling, selection.by_level[model.name, scaling])
        notes |= likeness_notes(design.stimuli, selection, self.request.geometry, store)
        return notes | self._gauge.notes()


def _as_metamer(stored: StoredImage) -> Metamer:
    assert stored.stimulus.quality
    return replace(Metamer(image=stored.image, **dict(stored.stimulus.quality)), converged=True)
