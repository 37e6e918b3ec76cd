"""Whether each trial's two images are whole, and differ where the observer can see them."""

import hashlib
from functools import cache, partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.errors import InputError
from metamerlab.experiment.aperture import contrast
from metamerlab.experiment.design import curves, shown_pairs
from metamerlab.experiment.layout import Spot
from metamerlab.rig.devices import Levels, Sprite
from metamerlab.rig.devices.virtual import VirtualDisplay
from metamerlab.rig.experiment import Experiment
from metamerlab.rig.trial.painter import Painter, split_columns
from metamerlab.rig.trial.phases import scene

SAMPLE_PIXELS = 256
"""These tell nearly every pair apart, and encoding whole images would take five times as long."""


def refuse_identical_pairs(
    experiment: Experiment, window_px: tuple[int, int] | None = None
) -> None:
    """Stop at a damaged image, or at a trial that could have no right answer."""
    if faults := identical_pairs(experiment, window_px):
        raise InputError(f"{experiment.stored.path}: {faults[0]}")


def identical_pairs(experiment: Experiment, window_px: tuple[int, int] | None = None) -> list[str]:
    """A fault if the two images of any trial would put the same levels on the screen.

    Every image is read, and it is an error if one is damaged. `window_px` is the window's
    (width, height), if that is not the profile's.
    """
    for spot in experiment.layout.spots:
        if faults := _identical_at(spot, experiment, window_px):
            return faults
    return []


def _identical_at(
    spot: Spot, experiment: Experiment, window_px: tuple[int, int] | None
) -> list[str]:
    protocol = experiment.protocol
    shown = curves(protocol, experiment.selection.outline)
    if spot.place:
        shown = tuple(c for c in shown if spot.place.name in protocol.places_of(c.condition))
    display = VirtualDisplay(experiment.profile.screen)
    painter = Painter(experiment, display)
    covered = _covered(experiment, spot, display, window_px or display.size_px)
    weight = contrast(protocol.task, experiment.layout.geometry, spot.place)
    parts = {"": slice(None)}
    if experiment.protocol.task.form.split:  # Either half may be the one that changes.
        left, right = split_columns(experiment)
        parts = {" in the left half": left, " in the right half": right}

    @cache
    def fingerprint(stimulus_id: str) -> dict[str, bytes]:
        levels = painter.levels(experiment.stored.stimuli[stimulus_id], spot.place)
        levels[covered] = 0
        return {
            part: hashlib.sha256(levels[:, columns].tobytes()).digest()
            for part, columns in parts.items()
        }

    pairs = {(a.id, b.id): family for family, a, b in shown_pairs(shown, experiment.selection)}
    samples = _sample_levels(experiment, np.where(covered, 0, weight), parts)
    # A sample is not dithered as the whole image is, which can account for one level.
    doubt = 1 if experiment.profile.screen.dither else 0
    same = {}
    for (first, second), part in product(pairs, parts):
        if (abs(samples[first][part].astype(int) - samples[second][part]) > doubt).any():
            continue
        if fingerprint(first)[part] == fingerprint(second)[part]:
            same[first, second] = part
    if not same:
        return []
    first, second = worst = max(same, key=lambda pair: pairs[pair].level)
    family, part = pairs[worst], same[worst]
    cause = _cause(experiment, first, second, weight > 0, covered, parts[part])
    if spot.place:
        part = f" at the place '{spot.place.name}'"
    return [
        f"{len(same)} of {len(pairs)} pairs of images are identical as shown, so their trials have "
        f"no right answer. The highest is {family.model} at {family.level:g}{part}: {first} and "
        f"{second}. {cause}"
    ]


def _sample_levels(
    experiment: Experiment, weight: NDArray[np.floating], parts: dict[str, slice]
) -> dict[str, dict[str, Levels]]:
    """For each image and part, the levels of some pixels that are shown at full contrast."""
    table = DisplayTable.from_profile(experiment.profile)
    places = {}
    for part, columns in parts.items():
        rows, offsets = np.nonzero(weight[:, columns] == 1)
        step = len(rows) // SAMPLE_PIXELS + 1
        places[part] = rows[::step], offsets[::step]
    samples = {}
    for stimulus in experiment.selection.stimuli:
        image = experiment.stored.image(stimulus.id)
        samples[stimulus.id] = {
            part: table.encode(image[:, columns][places[part]][np.newaxis])
            for part, columns in parts.items()
        }
    return samples


def _covered(
    experiment: Experiment, spot: Spot, display: VirtualDisplay, window_px: tuple[int, int]
) -> NDArray[np.bool_]:
    """The image's pixels that lie under the mark or the photodiode's patch, or off the window."""
    layout, screen = experiment.layout, experiment.profile.screen
    rows, columns = spot.box
    shown = scene(experiment.profile, "stimulus", "image0", "mark")
    frames = []
    for level in (0, 255):
        plain = np.full(layout.geometry.shape, level, np.uint8)
        display.load("image0", partial(Sprite, plain, columns.start, rows.start))
        frames.append(display.capture(shown, spot.box)[..., 0])
    covered: NDArray[np.bool_] = frames[0] == frames[1]
    width, height = window_px
    x = np.arange(columns.start, columns.stop) + (width - screen.width_px) // 2
    y = np.arange(rows.start, rows.stop) + (height - screen.height_px) // 2
    covered[:, (x < 0) | (x >= width)] = True
    covered[(y < 0) | (y >= height)] = True
    return np.flip(covered, spot.mirrored)


def _cause(
    experiment: Experiment,
    first: str,
    second: str,
    inside: NDArray[np.bool_],
    covered: NDArray[np.bool_],
    columns: slice,
) -> str:
    """Why two images look the same in these columns, and the cure."""
    protocol, read = experiment.protocol, experiment.stored.image
    differs = np.atleast_3d(read(first) != read(second))[:, columns].any(axis=2)
    in_aperture = differs & inside[:, columns]
    key = "stimuli.levels" if protocol.stimuli.paired else "the model's scalings"
    if not differs.any():
        return f"The set holds the same pixels for both. Leave that value out of {key}."
    if not in_aperture.any() and protocol.places:
        return "They differ only outside the aperture. Enlarge the place's radius_deg."
    if not in_aperture.any():
        return (
            "They differ only where the aperture, its hole or the split screen's bar hides them. "
            "Enlarge task.aperture_radius_deg, or shrink aperture_hole_deg or divider_deg."
        )
    if not (in_aperture & ~covered[:, columns]).any():
        return (
            "They differ only under the fixation mark or the photodiode's patch, or off the "
            "screen. Shrink fixation.mark_deg or the patch, or move stimuli.fixation_deg."
        )
    dither = "" if experiment.profile.screen.dither else ", or set screen.dither in the rig profile"
    return f"Rounding to this display's levels removes their difference. Raise {key}{dither}."
