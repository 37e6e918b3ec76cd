"""Measuring the likeness that a set lacks: between seeds, and of older or imported metamers."""

from pydantic import JsonValue

from metamerlab.experiment.selection import Selection
from metamerlab.experiment.synthesis import (
    LIKENESS_NOTE,
    Likeness,
    LikenessNote,
    likeness_key,
    likeness_of,
    noted_likeness,
    seed_pairs,
)
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.stimulus_set.store import Store
from metamerlab.geometry import Geometry
from metamerlab.stimuli.from_settings import make_windows
from metamerlab.stimuli.synthesis.likeness import measure_likeness
from metamerlab.stimuli.tensors import to_tensor


def likeness_notes(
    settings: StimulusSettings, selection: Selection, geometry: Geometry, store: Store
) -> dict[str, JsonValue]:
    """The note that `experiment.synthesis.summarize_likeness` reads, with all that it had."""
    noted = noted_likeness(store.notes, store.path)
    for model in settings.models:
        # Only their eccentricities count, which are the same at every scaling.
        windows = make_windows(model, geometry, max(model.scalings), settings.fovea_deg)
        for scaling in model.scalings:
            pairs = selection.by_level[model.name, scaling]
            for pair in pairs + seed_pairs(selection, model.name, scaling):
                if likeness_of(*pair, noted) is None:
                    first, second = (to_tensor(store.pixels(stimulus)) for stimulus in pair)
                    alike = measure_likeness(first, second, windows)
                    noted[likeness_key(*pair)] = Likeness(**alike._asdict())
    return {LIKENESS_NOTE: LikenessNote(pairs=noted).model_dump(mode="json")}
