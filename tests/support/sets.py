"""A stimulus set of noise images with a made-up index, for tests that need no synthesis."""

import zlib

import numpy as np

from metamerlab.experiment.as_shown import note_name
from metamerlab.experiment.selection import stimulus_id
from metamerlab.formats.profile import read_profile
from metamerlab.formats.protocol import profile_path, read_protocol, set_path
from metamerlab.formats.stimulus_set import Quality, SetHeader, Stimulus, pixel_hash, write_set

GOOD = Quality(
    converged=True,
    band_error=0.005,
    log_error=0.05,
    group_errors={"energy": 0.005},
    near_copy=False,
    likeness=((1.0, 0.5), (4.0, 0.1)),
    statistics_per_pixel=0.2,
    evaluations=50,
    seconds=0.1,
    starts=1,
    synthesis="sampled",
)


def noise_set(protocol_file, quality=GOOD, notes=None, shown=GOOD):
    """Write stimuli.h5 beside the protocol, with one photograph for each entry of its list.

    `notes(protocol, stimuli, pixels)` may return the notes to store. `shown` has the errors on
    the profile's display, or is None if they were never measured.
    """
    protocol = read_protocol(protocol_file)
    settings = protocol.stimuli
    profile = read_profile(profile_path(protocol_file))
    geometry = settings.geometry(profile.screen.pixels_per_degree)
    shape = (*geometry.shape, 3) if settings.color else geometry.shape

    def pixels(key):
        return np.random.default_rng(zlib.crc32(key.encode())).random(shape, dtype=np.float32)

    def describe(name, model=None, scaling=None, seed=None):
        recipe = settings.recipe(model)
        key = stimulus_id(name, "0" * 64, recipe, scaling, seed)
        image = pixels(key)
        return Stimulus(
            id=key,
            source=name,
            source_sha256="0" * 64,
            pixel_sha256=pixel_hash(image),
            mean_luminance=float(image.mean()),
            recipe=recipe,
            model=model and model.model,
            scaling=scaling,
            seed=seed,
            quality=model and quality,
            settings=model.model_dump(mode="json", exclude={"scalings"}) if model else {},
        )

    names = {entry: entry.rpartition(":")[2] for entry in settings.photographs}
    stimuli = [describe(name) for name in names.values()] + [
        describe(name, model, scaling, seed)
        for name in names.values()
        for model in settings.models
        for scaling in model.scalings
        for seed in range(settings.seeds)
    ]
    header = SetHeader(
        geometry=geometry,
        color=settings.color,
        photographs={entry: {name: "0" * 64} for entry, name in names.items()},
        software={},
    )
    stored = notes(protocol, stimuli, lambda s: pixels(s.id)) if notes else {}
    if shown:
        errors = shown.model_dump(include={"band_error", "log_error", "group_errors"})
        made = {s.id: errors | {"pixel_sha256": s.pixel_sha256} for s in stimuli if s.model}
        stored = {note_name(profile): {"errors": made}} | stored
    write_set(set_path(protocol_file), header, stimuli, lambda s: pixels(s.id), stored)
    return set_path(protocol_file)
