"""Everything that the observer sees, as drive levels. The display only copies them."""

import math
from functools import cache, cached_property, partial

import numpy as np
from numpy.typing import NDArray

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.experiment.aperture import contrast
from metamerlab.experiment.cue import Sectors, pair_key
from metamerlab.experiment.description import steps_of
from metamerlab.experiment.layout import Spot
from metamerlab.formats.protocol.trial import Place
from metamerlab.formats.stimulus_set import Image, Stimulus
from metamerlab.geometry import extent_px
from metamerlab.rig.design.schedule import Trial
from metamerlab.rig.devices import Display, Levels, Scene, Sprite
from metamerlab.rig.experiment import Experiment
from metamerlab.rig.trial import marks, wording
from metamerlab.rig.trial.lettering import Lettering
from metamerlab.rig.trial.phases import scene

DARK_TEXT_ABOVE = 110
"""The background's green level from which black text is the more legible."""


class Painter:
    """Loads an experiment's sprites into a display."""

    def __init__(self, experiment: Experiment, display: Display) -> None:
        self._experiment, self._display = experiment, display
        self._table = DisplayTable.from_profile(experiment.profile)
        self._aperture = cache(self._make_aperture)
        protocol, layout = experiment.protocol, experiment.layout
        # One pixel, of the same kind as the set's images.
        pixel = np.full((1, 1, 3) if protocol.stimuli.color else (), experiment.background)
        self._background = self._table.encode(pixel)
        self._luminance = self._table.decode(self._background)
        display.set_background(np.resize(self._background, 3))
        self._mark_px = extent_px(protocol.fixation.mark_deg, layout.screen.pixels_per_degree)
        square = protocol.fixation.mark == "square"
        for name, (outer, inner) in marks.MARKS.items():
            look = self._mark_px, outer, inner, square
            display.load(name, partial(marks.bullseye, layout.fixation_px, *look))
        for k, question in enumerate(experiment.questions):
            text = wording.question_text(protocol.words, question)
            display.load(f"question{k}", partial(self._text, text, beside_mark=True))
        if diode := experiment.profile.photodiode:
            size = diode.size_px
            left = layout.screen.width_px - size if diode.corner.endswith("right") else 0
            top = layout.screen.height_px - size if diode.corner.startswith("bottom") else 0
            for name, level in (("diode_on", 255), ("diode_off", 0)):
                display.load(name, partial(Sprite, np.full((size, size), level, "u1"), left, top))
        if protocol.cued and not protocol.places:
            self._sectors = Sectors(protocol, layout.geometry)
            stored = experiment.stored.notes().get(self._sectors.note_name)
            self._directions = stored if isinstance(stored, dict) else {}

    def message(self, phase: str, text: str, mark: bool = False) -> Scene:
        """A scene with this text, and perhaps the mark. It holds until the next message."""
        self._display.load("words", partial(self._text, text, beside_mark=mark))
        sprites = ("words", "mark") if mark else ("words",)
        return scene(self._experiment.profile, phase, *sprites, text=text)

    @cached_property
    def _lettering(self) -> Lettering:
        experiment = self._experiment
        return Lettering(experiment.protocol.words, experiment.folder, experiment.profile.screen)

    def _text(self, text: str, beside_mark: bool) -> Sprite:
        """At the screen's center, or clear of the mark on the side that has more room."""
        screen = self._experiment.profile.screen
        ink = self._lettering.ink(text)[..., None]
        height, width = ink.shape[:2]
        left, top = (screen.width_px - width) // 2, (screen.height_px - height) // 2
        if beside_mark:
            x, y = self._experiment.layout.fixation_px
            left = min(max(round(x - width / 2), 0), screen.width_px - width)
            below = y <= screen.height_px / 2
            top = round(y + self._mark_px if below else y - self._mark_px - height)
        background = np.resize(self._background, 3).astype(float)
        color = 0 if background[1] > DARK_TEXT_ABOVE else 255
        levels = np.dstack([background + ink * (color - background), 255 * (ink > 0)])
        return Sprite(levels.round().astype(np.uint8), left, top)

    def load(self, trial: Trial) -> float | None:
        """Load a trial's sprites, as slowly for any answer. Returns the cue's direction."""
        experiment = self._experiment
        first, second = trial.pair(experiment.selection)
        spot = experiment.layout.spot(trial.place)
        kept = cache(partial(self.levels, first, spot.place))

        def other() -> Levels:
            levels = self.levels(second, spot.place)
            if experiment.protocol.task.form.split:
                unchanged = split_columns(experiment)[1 - trial.answer]
                levels[:, unchanged] = kept()[:, unchanged]
            return levels

        self._display.load("image0", lambda: _at(spot, kept()))
        self._display.load("image1", lambda: _at(spot, other()))
        steps = [s for s in steps_of(experiment.protocol, trial.condition) if s.phase == "mask"]
        for k, mask in enumerate(trial.masks(experiment.protocol, experiment.selection)):
            self._display.load(f"mask{k}", partial(self._mask, trial, k, mask, steps[k].contrast))
        return None if trial.condition.cue == "uncued" else self._load_cue(trial, first, second)

    def _mask(self, trial: Trial, k: int, metamer: Stimulus | None, rms_contrast: float) -> Sprite:
        layout = self._experiment.layout
        spot = layout.spot(trial.place)
        if metamer:
            return _at(spot, self.levels(metamer, spot.place))
        noise = rms_contrast * pink_noise(layout.geometry.shape, trial.generator("noise", k))
        if self._experiment.protocol.stimuli.color:
            noise = noise[..., None]
        image = (self._luminance * (1 + noise)).clip(0, 1).astype(np.float32)
        return _at(spot, self._encode(image, spot.place))

    def _load_cue(self, trial: Trial, first: Stimulus, second: Stimulus) -> float:
        protocol, layout = self._experiment.protocol, self._experiment.layout
        ppd = layout.screen.pixels_per_degree
        spot = layout.spot(trial.cue_place(protocol))
        if spot.place:
            right, up = spot.place.center_deg
            direction = math.degrees(math.atan2(up, right)) % 360
        else:
            direction = self._direction(first, second)
            if trial.condition.cue == "invalid":
                direction = (direction + 180) % 360
        if spot.place and protocol.cue.shape == "ring":
            y, x = ((span.start + span.stop - 1) / 2 for span in spot.box)
            radius_px = math.hypot(*layout.geometry.shape) / 2
            if spot.place.radius_deg:
                radius_px = spot.place.radius_deg * ppd
            self._display.load("cue", partial(marks.ring, (x, y), radius_px))
        else:
            length_px = extent_px(protocol.cue.length_deg, ppd)
            line = partial(marks.pointer, layout.fixation_px, length_px, direction)
            self._display.load("cue", line)
        return direction

    def _direction(self, first: Stimulus, second: Stimulus) -> float:
        """As `build` stored it, or computed alike if the cue's settings have changed since."""
        stored = self._directions.get(key := pair_key(first, second))
        if not isinstance(stored, float):
            read = self._experiment.stored.image
            stored = self._sectors.direction_deg(read(first.id), read(second.id))
            self._directions[key] = stored
        return stored

    def _make_aperture(self, place: Place | None) -> tuple[Image, Image, NDArray[np.bool_]] | None:
        """The image's weight, the background's light, and where only the background shows."""
        protocol = self._experiment.protocol
        weight = contrast(protocol.task, self._experiment.layout.geometry, place)
        weight = weight[..., None] if protocol.stimuli.color else weight
        return None if weight.min() == 1 else (weight, (1 - weight) * self._luminance, weight == 0)

    def levels(self, stimulus: Stimulus, place: Place | None = None) -> Levels:
        """One image through the apertures and the luminance table, before any mirroring."""
        return self._encode(self._experiment.stored.image(stimulus.id), place)

    def _encode(self, image: Image, place: Place | None) -> Levels:
        if (aperture := self._aperture(place)) is None:
            return self._table.encode(image)
        weight, background, hidden = aperture
        image *= weight
        image += background
        levels = self._table.encode(image)
        np.copyto(levels, self._background, where=hidden)  # Dither must not outline the image.
        return levels


def _at(spot: Spot, levels: Levels) -> Sprite:
    rows, columns = spot.box
    return Sprite(np.ascontiguousarray(np.flip(levels, spot.mirrored)), columns.start, rows.start)


def pink_noise(shape: tuple[int, int], rng: np.random.Generator) -> NDArray[np.float64]:
    """Mean 0 and variance 1, with amplitude falling as 1/f, as that of photographs does."""
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    frequency[0, 0] = np.inf
    phases = np.exp(2j * np.pi * rng.random(frequency.shape))
    noise = np.fft.irfft2(phases / frequency, shape)
    return noise / (noise.std() or 1)


def split_columns(experiment: Experiment) -> tuple[slice, slice]:
    """The image's columns left and right of the fixation point."""
    middle = math.ceil(experiment.layout.geometry.fixation[1])
    return slice(0, middle), slice(middle, None)
