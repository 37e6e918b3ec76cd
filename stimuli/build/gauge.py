"""Measuring metamers again as a display shows them, and as an eye that has strayed sees them."""

import math
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import torch
from pydantic import JsonValue

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.experiment.as_shown import GAZE_OFFSETS_DEG, AsShown, ShownErrors, note_name
from metamerlab.experiment.selection import Pairs, built_metamers, select_from
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.schema import validate
from metamerlab.formats.stimulus_set import Stimulus
from metamerlab.formats.stimulus_set.store import Store, sole_writer
from metamerlab.geometry import offset_px
from metamerlab.progress import Progress
from metamerlab.stimuli.build.likeness import likeness_notes
from metamerlab.stimuli.from_settings import make_model
from metamerlab.stimuli.makers import Request
from metamerlab.stimuli.tensors import choose_device, to_tensor


class Gauge:
    """Measures metamers on one display. It begins with what their set has on record."""

    def __init__(self, request: Request, store: Store) -> None:
        assert request.profile
        self._request = request
        self._store = store
        self._table = DisplayTable.from_profile(request.profile)
        self._note = note_name(request.profile)
        self._device = choose_device(request.device)
        self.errors = dict(validate(AsShown, store.notes.get(self._note, {}), store.path).errors)

    def notes(self) -> dict[str, JsonValue]:
        """The record to store in the set."""
        return {self._note: AsShown(errors=self.errors).model_dump(mode="json")}

    def measure(self, model: ModelSettings, scaling: float, pairs: Pairs) -> None:
        """Add to `errors` those metamers of one model and scaling that are new or have changed."""
        new = [
            (original, metamer)
            for original, metamer in pairs
            if metamer.id not in self.errors
            or self.errors[metamer.id].pixel_sha256 != metamer.pixel_sha256
        ]
        self.errors |= self._at(0, model, scaling, new)

    def measure_off_fixation(self, model: ModelSettings, scaling: float, pairs: Pairs) -> None:
        """Add the first seed's band error as gaze strays, after `measure`."""
        firsts = [(o, m) for o, m in pairs if m.seed == 0 and not self.errors[m.id].off_fixation]
        for offset_deg in GAZE_OFFSETS_DEG:
            for key, moved in self._at(offset_deg, model, scaling, firsts).items():
                curve = (*self.errors[key].off_fixation, moved.band_error)
                self.errors[key] = self.errors[key].model_copy(update={"off_fixation": curve})

    @torch.no_grad()
    def _at(
        self, offset_deg: float, model: ModelSettings, scaling: float, pairs: Pairs
    ) -> dict[str, ShownErrors]:
        if not pairs:
            return {}
        # Gaze moves along a diagonal, which favors neither of the image's axes.
        request = self._request
        row, column = request.geometry.fixation
        step = offset_px(offset_deg, request.geometry.pixels_per_degree) / math.sqrt(2)
        geometry = replace(request.geometry, fixation_px=(row + step, column + step))
        fovea_deg = request.settings.fovea_deg
        pooler = make_model(model, geometry, scaling, fovea_deg, request.color, request.trusted)
        pooler.to(self._device)

        def shown(stimulus: Stimulus) -> torch.Tensor:
            image = self._table.shown(self._store.pixels(stimulus))
            return to_tensor(image)[None].to(self._device)

        measured = {}
        for original, group in groupby(pairs, key=lambda pair: pair[0]):
            target = shown(original)
            criterion = pooler.criterion(pooler.statistics(target))
            for _, metamer in group:
                image = shown(metamer)
                errors = criterion.errors(pooler.statistics(image))
                groups = zip(criterion.groups, errors.groups[0].tolist(), strict=True)
                measured[metamer.id] = ShownErrors(
                    pixel_sha256=metamer.pixel_sha256,
                    band_error=float(errors.band),
                    log_error=float(errors.log),
                    group_errors=dict(groups),
                    blank=bool(target.amin() == target.amax()),
                )
        return measured


def measure_as_shown(
    settings: StimulusSettings,
    path: Path,
    profile: RigProfile,
    progress: Progress | None = None,
    trusted: Path | None = None,
    off_fixation: bool = True,
) -> None:
    """Measure the metamers not yet measured for this display, and store the result in the set.

    Read it with `experiment.as_shown.summarize`, which needs no torch. Any likeness that the set
    lacks is measured too.
    """
    with sole_writer(path), closing(Store(path)) as store:
        header = store.headers[path]
        listed = built_metamers(settings, header, store.stimuli, path)
        selection = select_from(settings, listed, store.stimuli)
        gauge = Gauge(
            Request(settings, header.geometry, path.parent, profile, None, trusted), store
        )
        known = [model for model in settings.models if not model.imported]
        steps = [(model, scaling) for model in known for scaling in model.scalings]
        for done, (model, scaling) in enumerate(steps):
            if progress:
                progress(done, len(steps))
            gauge.measure(model, scaling, selection.by_level[model.name, scaling])
            if off_fixation:
                gauge.measure_off_fixation(model, scaling, selection.by_level[model.name, scaling])
        notes = gauge.notes() | likeness_notes(settings, selection, header.geometry, store)
        if not notes.items() <= store.notes.items():
            store.merge(header, notes)
    if progress and steps:
        progress(len(steps), len(steps))
