"""The record of how well metamers hold on one display. It is kept in the set's notes."""

import hashlib

from metamerlab.experiment.selection import Selection, select, within_tolerance
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.schema import Record, validate
from metamerlab.formats.stimulus_set import Mismatch, Stimulus, StimulusSet

GAZE_OFFSETS_DEG = (0.25, 0.5, 1.0, 1.5, 2.0)


class ShownErrors(Mismatch):
    """One metamer against its original, after both have passed through the display's levels."""

    pixel_sha256: str
    off_fixation: tuple[float, ...] = ()
    """For seed 0, the band error with gaze off by each of `GAZE_OFFSETS_DEG`."""
    blank: bool = False
    """Whether the whole original falls on one level, so that matching it means nothing."""

    def holds(self, model: ModelSettings) -> bool:
        """Whether the metamer is still one."""
        return within_tolerance(self, model) and not self.blank


class AsShown(Record):
    """The errors of a set's metamers on one display, by id."""

    errors: dict[str, ShownErrors] = {}


class ShownSummary(Record):
    """The errors of one model at one scaling."""

    model: str
    scaling: float
    metamers: int
    outside_tolerance: int
    worst_band_error: float
    worst_log_error: float
    mean_band_error_off_fixation: dict[float, float]
    """By offset in degrees."""


def note_name(profile: RigProfile) -> str:
    """A name that changes with anything that changes the levels shown."""
    if table := profile.luminance:  # `calibrate verify` changes no level.
        profile = profile.model_copy(
            update={"luminance": table.model_copy(update={"verified": None})}
        )
    curves = profile.model_dump_json(
        include={"luminance", "channels"}, exclude={"luminance": {"failed"}}
    )
    return (
        "as_shown_" + hashlib.sha256(f"{curves}{profile.screen.dither}".encode()).hexdigest()[:16]
    )


def stored_errors(stored: StimulusSet, profile: RigProfile) -> dict[str, ShownErrors]:
    """What has been measured for this display, without metamers that were rebuilt since."""
    errors = validate(AsShown, stored.notes().get(note_name(profile), {}), stored.path).errors
    return {k: e for k, e in errors.items() if stored.stimuli[k].pixel_sha256 == e.pixel_sha256}


def spoiled(
    settings: StimulusSettings, selection: Selection, stored: StimulusSet, profile: RigProfile
) -> list[Stimulus]:
    """The converged metamers that were measured on a display, and do not hold on it."""
    errors = stored_errors(stored, profile)
    judged = errors.keys() - {metamer.id for metamer in selection.unconverged}
    return [
        metamer
        for model in settings.models
        for scaling in model.scalings
        for _, metamer in selection.by_level[model.name, scaling]
        if metamer.id in judged and not errors[metamer.id].holds(model)
    ]


def summarize(
    settings: StimulusSettings, stored: StimulusSet, profile: RigProfile
) -> tuple[ShownSummary, ...] | None:
    """A row for each model and scaling, or None if any metamer has not been measured.

    Imported metamers have no model here to be measured by, and so no rows.
    """
    errors = stored_errors(stored, profile)
    selection = select(settings, stored)
    rows = []
    for model in (model for model in settings.models if not model.imported):
        for scaling in model.scalings:
            ids = [metamer.id for _, metamer in selection.by_level[model.name, scaling]]
            if not errors.keys() >= set(ids):
                return None
            shown = [errors[key] for key in ids]
            moved = zip(*(e.off_fixation for e in shown if e.off_fixation), strict=True)
            means = [sum(values) / len(values) for values in moved]
            summary = ShownSummary(
                model=model.name,
                scaling=scaling,
                metamers=len(shown),
                outside_tolerance=sum(not e.holds(model) for e in shown),
                worst_band_error=max(e.band_error for e in shown),
                worst_log_error=max(e.log_error for e in shown),
                mean_band_error_off_fixation=dict(zip(GAZE_OFFSETS_DEG, means, strict=False)),
            )
            rows.append(summary)
    return tuple(rows)
