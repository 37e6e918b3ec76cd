"""Probes as experiments: pairs of images at levels, in the display's units."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import Field, JsonValue

from metamerlab.calibration.luminance import MAX_DIFFERENCE_ERROR, SRGB, DisplayTable
from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol.models import Positive
from metamerlab.stimuli.catalog import source_hash
from metamerlab.stimuli.from_settings import ModelChoice
from metamerlab.stimuli.makers import Maker, Request
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.probes.eigen import ITERATIONS, Eigendistortion, eigendistortions
from metamerlab.stimuli.probes.mad import distance_from
from metamerlab.stimuli.tensors import Image, to_tensor

Facts = dict[str, JsonValue]
EXTREMES = {"most": "most visible", "least": "least visible"}
LEVEL, QUESTION = "rms amplitude", "Which image was distorted?"
MAX_CLIPPED = 0.1
"""The share of a distortion, by its RMS, that may fall outside the display's range."""
MIN_FIDELITY = 0.5


class Rendering(DisplayTable):
    """What a screen does to an image, and how bright it is."""

    span_cd_m2: float | None = None
    """From black to white. None for a display that is not calibrated, and is taken to be sRGB."""

    @classmethod
    def of(cls, profile: RigProfile | None) -> Self:
        """That of a rig, or else a standard one."""
        display = cls.from_profile(profile) if profile else cls(SRGB)
        if profile and profile.luminance:
            curve = profile.luminance.luminance_cd_m2
            display.span_cd_m2 = curve[-1] - curve[0]
        return display


def _rms(values: Image) -> float:
    return math.sqrt(np.mean(np.square(values), dtype=float))


def distort(
    reference: Image, pattern: Image, level: float, display: Rendering
) -> tuple[Image, dict[str, float]]:
    """A distortion of RMS amplitude `level`, and what is left of it on the display.

    ``clipped`` is the share that lies outside 0..1. ``fidelity`` is the cosine between the pattern
    and the difference that the display's 256 levels really give.
    """
    wanted = reference + np.float32(level) * pattern
    test = wanted.clip(0, 1)
    change = display.shown(test) - display.shown(reference)
    facts = {
        "rms_contrast": level / max(float(reference.mean()), 1e-6),
        "clipped": _rms(wanted - test) / level,
        "fidelity": float(np.mean(change * pattern, dtype=float)) / max(_rms(change), 1e-30),
    }
    return test, facts | ({"rms_cd_m2": level * display.span_cd_m2} if display.span_cd_m2 else {})


@torch.no_grad()
def shown_distance(model: PoolingModel, reference: Image, test: Image, display: Rendering) -> float:
    """The model's distance between two images as shown, with its nonlinearity and the rounding."""
    both = torch.stack([to_tensor(display.shown(x)) for x in (reference, test)])
    both = both.to(model.opponent.device)
    return float(distance_from(both[:1], model)(both[1:]))


def fitting_levels(reference: Image, pattern: Image, display: Rendering) -> list[float]:
    """Up to twelve amplitudes, half an octave apart, that the display can show faithfully."""
    ladder = (float(f"{0.2 * 2 ** (-k / 2):.2g}") for k in range(40))
    levels: list[float] = []
    for level in ladder:
        test, facts = distort(reference, pattern, level, display)
        if facts["clipped"] <= MAX_CLIPPED / 10:
            error = display.difference_error(reference, test)
            if error > MAX_DIFFERENCE_ERROR or len(levels) == 12:
                break
            levels.append(level)
    if len(levels) < 2:
        raise InputError(
            "The image leaves no room for a distortion within the display's range. Give --range "
            "0.1 0.9 or a narrower one, or set screen.dither in the rig profile."
        )
    return levels[::-1]


def describe(found: Eigendistortion) -> Facts:
    """Everything but the pattern."""
    return {k: v for k, v in vars(found).items() if k != "pattern"} | {"gain": found.gain}


def eigen_pairs(
    reference: Picture,
    model: Callable[[], PoolingModel],
    find: Callable[[Image], Mapping[str, Eigendistortion]],
    levels: Mapping[str, Sequence[float]],
    display: Rendering,
    facts: Facts,
) -> list[Pair]:
    """One image against itself with each eigendistortion added, at that one's `levels`."""
    found: dict[str, Eigendistortion] = {}

    def draw_pattern(extreme: str, image: Image) -> tuple[Image, Facts]:
        found.update(found or find(image))
        pattern = found[extreme].pattern
        return 0.5 + pattern / (2 * np.abs(pattern).max()), describe(found[extreme])

    def draw_test(extreme: str, level: float, image: Image, picture: Image) -> tuple[Image, object]:
        pattern = (picture - 0.5) / np.float32(_rms(picture - 0.5))
        test, measured = distort(image, pattern, level, display)
        where = f"{reference.name}: at {level:g}, the {EXTREMES[extreme]} distortion"
        if measured["clipped"] > MAX_CLIPPED:
            raise InputError(
                f"{where} loses {measured['clipped']:.0%} to the display's range. Lower its "
                "levels, or narrow the luminance range."
            )
        if measured["fidelity"] < MIN_FIDELITY and not display.dither:
            raise InputError(
                f"{where} is lost in the display's rounding. Raise its levels, or set "
                "screen.dither in the rig profile."
            )
        measured["distance"] = shown_distance(model(), image, test, display)
        return test, {name: float(f"{value:.4g}") for name, value in measured.items()}

    pairs = []
    for extreme, series in EXTREMES.items():
        name = f"{reference.name}-{extreme}"
        pattern = Picture(f"{name}-pattern", partial(draw_pattern, extreme), (reference,), facts)
        for level in levels[extreme]:
            draw = partial(draw_test, extreme, level)
            test = Picture(f"{name}-{level}", draw, (reference, pattern), facts)
            pairs.append(Pair(series, reference.name, level, reference, test))
    return pairs


class Eigendistortions(Maker):
    """Each photograph's most and least visible distortions. The levels are those of the first.

    The set stores each pattern with its eigenvalue, residual, gain and whether it `converged`, and
    each test with its distance on the calibration that it was built for.
    """

    default_levels: ClassVar = (0.0005, 0.0008, 0.0014, 0.0024, 0.004)
    takes_photographs: ClassVar = True

    model: str = Field(default="on-off", min_length=1, max_length=500)
    """A name as `synth` takes it. A model of your own needs ``--allow-code``."""
    scaling: float | None = None
    """For a model that pools."""
    layers: tuple[str, ...] = ()
    """For a network."""
    least_levels: tuple[Positive, ...] = Field(default=(), max_length=200)
    """Those of the least visible distortion. By default eight times the others."""
    iterations: int = Field(default=ITERATIONS, ge=1)
    """Unless it is stated, a search that has not converged goes on for ten times as many."""

    def _choice(self, request: Request) -> ModelChoice:
        return ModelChoice(
            self.model, self.scaling, self.layers, trusted=request.trusted, folder=request.folder
        )

    def check(self, request: Request) -> None:
        super().check(request)
        self._choice(request).make(request.geometry, request.color, request.settings.fovea_deg)

    def design(self, request: Request) -> Design:
        choice = self._choice(request)
        facts: Facts = {"model": choice.label}
        if code := source_hash(self.model, request.trusted):
            facts["code_sha256"] = code
        model = cache(
            lambda: choice.make(request.geometry, request.color, request.settings.fovea_deg)
        )

        # The field's default is part of every stored picture's id, so it cannot be raised itself.
        iterations = self.iterations if "iterations" in self.model_fields_set else 10 * ITERATIONS

        def find(image: Image) -> dict[str, Eigendistortion]:
            return eigendistortions(image, model(), iterations=iterations, device=request.device)

        least = sorted({*self.least_levels}) or [8 * level for level in request.levels]
        levels = {"most": request.levels, "least": least}
        display = Rendering.of(request.profile)
        pairs = []
        for name in request.photographs:
            reference = Picture(name, partial(request.photograph, name))
            pairs += eigen_pairs(reference, model, find, levels, display, facts)
        return Design(LEVEL, QUESTION, pairs)
