"""Measuring metamers again as a display shows them, and as an eye that has strayed sees them."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.formats.as_shown import (
    GAZE_OFFSETS_DEG,
    AsShown,
    ShownErrors,
    note_name,
    stored_errors,
)
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol_stimuli import ModelSettings, StimulusSettings
from metamerlab.formats.selection import Family, select
from metamerlab.formats.stimulus_set import Stimulus, StimulusSet
from metamerlab.formats.store import Store, sole_writer
from metamerlab.geometry import offset_px
from metamerlab.stimuli.from_settings import make_model
from metamerlab.stimuli.tensors import choose_device, to_tensor

Group = tuple[Stimulus, list[Stimulus]]
"""An original and some of its metamers."""


@torch.no_grad()
def _measure(
    groups: list[Group],
    model: ModelSettings,
    scaling: float,
    offset_deg: float,
    settings: StimulusSettings,
    stored: StimulusSet,
    table: DisplayTable,
    trusted: Path | None,
) -> dict[str, ShownErrors]:
    # Gaze moves along a diagonal, which favors neither of the image's axes.
    geometry, device = stored.header.geometry, choose_device()
    step = offset_px(offset_deg, geometry.pixels_per_degree) / math.sqrt(2)
    gaze = geometry.fixation[0] + step, geometry.fixation[1] + step
    geometry = replace(geometry, fixation_px=gaze)
    pooler = make_model(model, geometry, scaling, settings.fovea_deg, settings.color, trusted)
    pooler.to(device)

    def shown(stimulus: Stimulus) -> dict[str, torch.Tensor]:
        image = table.shown(stored.image(stimulus.id))
        return pooler.statistics(to_tensor(image)[None].to(device))

    measured = {}
    for original, metamers in groups:
        criterion = pooler.criterion(shown(original))
        for metamer in metamers:
            errors = criterion.errors(shown(metamer))
            measured[metamer.id] = ShownErrors(
                pixel_sha256=metamer.pixel_sha256,
                band_error=float(errors.band),
                log_error=float(errors.log),
                group_errors=dict(zip(criterion.groups, errors.groups[0].tolist(), strict=True)),
            )
    return measured


def measure_as_shown(
    settings: StimulusSettings,
    path: Path,
    profile: RigProfile,
    progress: Callable[[int, int], None] | None = None,
    trusted: Path | None = None,
) -> None:
    """Measure the metamers not yet measured for this display, and store the result in the set.

    Read it with `formats.as_shown.summarize`, which needs no torch.
    """
    table = DisplayTable.from_profile(profile)
    with sole_writer(path):
        with StimulusSet(path) as stored:
            errors, selection = stored_errors(stored, profile), select(settings, stored)
            header = stored.header
            steps = [(model, scaling) for model in settings.models for scaling in model.scalings]
            for done, (model, scaling) in enumerate(steps):
                if progress:
                    progress(done, len(steps))
                groups = []
                for image, original in selection.originals.items():
                    seeds = selection.metamers[Family(image, model.name, scaling)]
                    if new := [s for s in seeds if s.id not in errors]:
                        groups.append((original, new))
                if not groups:
                    continue
                errors |= _measure(groups, model, scaling, 0, settings, stored, table, trusted)
                firsts = [(original, new[:1]) for original, new in groups if new[0].seed == 0]
                for offset_deg in GAZE_OFFSETS_DEG if firsts else ():
                    moved = _measure(
                        firsts, model, scaling, offset_deg, settings, stored, table, trusted
                    )
                    for key, measured in moved.items():
                        curve = (*errors[key].off_fixation, measured.band_error)
                        errors[key] = errors[key].model_copy(update={"off_fixation": curve})
        Store(path).merge(
            header, {note_name(profile): AsShown(errors=errors).model_dump(mode="json")}
        )
    if progress:
        progress(len(steps), len(steps))
