"""Everything that the observer sees, as drive levels. The display only copies them."""

import math
from functools import cache, cached_property, partial

import numpy as np
from numpy.typing import NDArray

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.experiment.aperture import contrast
from metamerlab.experiment.cue import Sectors, pair_key
from metamerlab.formats.stimulus_set import Image, Stimulus
from metamerlab.geometry import extent_px
from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.devices import Display, Levels, Sprite
from metamerlab.rig.experiment import Experiment
from metamerlab.rig.trial.phases import is_cued

BLACK, WHITE, GREEN, RED = (0, 0, 0), (255, 255, 255), (0, 220, 0), (150, 0, 0)
Rgb = tuple[int, int, int]
MARKS: dict[str, tuple[Rgb, Rgb]] = {
    "mark": (BLACK, WHITE),
    "ask": (WHITE, BLACK),
    "right": (GREEN, GREEN),
    "wrong": (RED, BLACK),
}
"""Outer and inner color. Right and wrong differ in lightness too, for color-blind observers."""


def _canvas(
    center_px: tuple[float, float], reach_px: float
) -> tuple[Sprite, NDArray[np.float64], NDArray[np.float64]]:
    """A clear square, and each of its pixels' distance right of and below `center_px`."""
    (left, top), size = (math.floor(c - reach_px) for c in center_px), math.ceil(2 * reach_px) + 2
    y, x = np.mgrid[top : top + size, left : left + size]
    sprite = Sprite(np.zeros((size, size, 4), np.uint8), left, top)
    return sprite, x - center_px[0], y - center_px[1]


def bullseye(center_px: tuple[float, float], size_px: float, outer: Rgb, inner: Rgb) -> Sprite:
    """A disk with a dot in it, which shows on any background."""
    radius = max(size_px / 2, 2)
    sprite, x, y = _canvas(center_px, radius)
    sprite.levels[np.hypot(x, y) <= radius] = (*outer, 255)
    sprite.levels[np.hypot(x, y) <= radius * 0.4] = (*inner, 255)
    return sprite


def pointer(center_px: tuple[float, float], length_px: float, direction_deg: float) -> Sprite:
    """A white line with a black rim, from `center_px` outward."""
    half_width = max(length_px / 20, 0.75)
    sprite, x, y = _canvas(center_px, length_px + half_width + 1)
    turned = (x - 1j * y) * np.exp(-1j * math.radians(direction_deg))
    distance = abs(turned - turned.real.clip(0, length_px))
    sprite.levels[distance <= half_width + 1] = (*BLACK, 255)
    sprite.levels[distance <= half_width] = (*WHITE, 255)
    return sprite


class Painter:
    """Loads an experiment's sprites into a display."""

    def __init__(self, experiment: Experiment, display: Display) -> None:
        self._experiment, self._display = experiment, display
        self._table = DisplayTable.from_profile(experiment.profile)
        protocol, layout = experiment.protocol, experiment.layout
        mean = experiment.selection.listed.background
        if mean is None:
            mean = float(np.mean([s.mean_luminance for s in experiment.selection.stimuli]))
        # One pixel, of the same kind as the set's images.
        pixel = np.full((1, 1, 3) if protocol.stimuli.color else (), mean)
        self._background = self._table.encode(pixel)
        self._luminance = self._table.decode(self._background)
        display.set_background(np.resize(self._background, 3))
        size_px = extent_px(protocol.fixation.mark_deg, layout.screen.pixels_per_degree)
        for name, colors in MARKS.items():
            display.load(name, partial(bullseye, layout.fixation_px, size_px, *colors))
        if diode := experiment.profile.photodiode:
            size = diode.size_px
            left = layout.screen.width_px - size if diode.corner.endswith("right") else 0
            top = layout.screen.height_px - size if diode.corner.startswith("bottom") else 0
            for name, level in (("diode_on", 255), ("diode_off", 0)):
                display.load(name, partial(Sprite, np.full((size, size), level, "u1"), left, top))
        if is_cued(protocol):
            self._sectors = Sectors(protocol, layout.geometry)
            stored = experiment.stored.notes().get(self._sectors.note_name)
            self._directions = stored if isinstance(stored, dict) else {}

    def load(self, trial: Trial) -> float | None:
        """Load a trial's sprites, as slowly for any answer. Returns the cue's direction."""
        experiment, layout = self._experiment, self._experiment.layout
        first, second = trial.pair(experiment.selection)
        rows, columns = layout.box
        kept = cache(partial(self.levels, first))

        def other() -> Levels:
            levels = self.levels(second)
            if experiment.protocol.task.form.split:
                unchanged = split_columns(experiment)[1 - trial.answer]
                levels[:, unchanged] = kept()[:, unchanged]
            return levels

        self._display.load("image0", lambda: Sprite(kept(), columns.start, rows.start))
        self._display.load("image1", lambda: Sprite(other(), columns.start, rows.start))
        if trial.condition.cue == "uncued":
            return None
        direction = self._direction(first, second)
        if trial.condition.cue == "invalid":
            direction = (direction + 180) % 360
        length_px = extent_px(experiment.protocol.cue.length_deg, layout.screen.pixels_per_degree)
        self._display.load("cue", partial(pointer, layout.fixation_px, length_px, direction))
        return direction

    def _direction(self, first: Stimulus, second: Stimulus) -> float:
        """As `build` stored it, or computed alike if the cue's settings have changed since."""
        stored = self._directions.get(key := pair_key(first, second))
        if not isinstance(stored, float):
            read = self._experiment.stored.image
            stored = self._sectors.direction_deg(read(first.id), read(second.id))
            self._directions[key] = stored
        return stored

    @cached_property
    def _mask(self) -> tuple[Image, Image, NDArray[np.bool_]] | None:
        """The image's weight, the background's light, and where only the background shows."""
        protocol = self._experiment.protocol
        weight = contrast(protocol.task, self._experiment.layout.geometry)
        weight = weight[..., None] if protocol.stimuli.color else weight
        return None if weight.min() == 1 else (weight, (1 - weight) * self._luminance, weight == 0)

    def levels(self, stimulus: Stimulus) -> Levels:
        """One image as it goes to the screen, through the aperture and the luminance table."""
        image = self._experiment.stored.image(stimulus.id)
        if self._mask is None:
            return self._table.encode(image)
        weight, background, hidden = self._mask
        image *= weight
        image += background
        levels = self._table.encode(image)
        np.copyto(levels, self._background, where=hidden)  # Dither must not outline the image.
        return levels


def split_columns(experiment: Experiment) -> tuple[slice, slice]:
    """The image's columns left and right of the fixation point."""
    middle = math.ceil(experiment.layout.geometry.fixation[1])
    return slice(0, middle), slice(middle, None)
