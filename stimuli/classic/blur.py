"""Blur that grows with eccentricity, and noise of just the frequencies that it removes."""

import math
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy import fft

from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.protocol.models import Positive
from metamerlab.formats.stimulus_set import Image
from metamerlab.geometry import Geometry
from metamerlab.stimuli.classic.base import Classic, Share
from metamerlab.stimuli.makers import Request

STEPS_PER_OCTAVE = 2
Variant = Literal["blur", "noise"]


def foveate(
    image: Image, geometry: Geometry, cutoff_cpd: float, e2_deg: float = 2.3, fovea_deg: float = 0.5
) -> Image:
    """Gaussian blur that halves the amplitude at `cutoff_cpd` · e₂/(e + e₂) cycles per degree.

    Pixels within `fovea_deg` are unchanged, and the blur is whole from twice that eccentricity.
    """
    eccentricity = geometry.polar_grid()[0].astype(np.float32)
    # Degrees shrink toward a flat screen's edge. The slope is undefined at the fixation point.
    degrees_per_px = np.hypot(*np.gradient(eccentricity)).clip(0.01 / geometry.pixels_per_degree)
    cutoff = cutoff_cpd * e2_deg / (eccentricity + e2_deg) * degrees_per_px
    # Step 0 is the image itself, and step k has its cut-off at 2^(1 − k/2) cycles a pixel.
    step = (STEPS_PER_OCTAVE * (1 - np.log2(cutoff))).clip(0, 16 * STEPS_PER_OCTAVE)
    step *= (eccentricity / fovea_deg - 1).clip(0, 1)
    step = np.atleast_3d(step)
    planes = np.atleast_3d(image)
    spectrum = fft.dctn(planes, axes=(0, 1))
    down, across = (np.arange(side, dtype=np.float32) / (2 * side) for side in geometry.shape)
    result = planes * (1 - step).clip(0)
    for k in range(1, math.ceil(step.max()) + 1):
        at = 2 ** (1 - k / STEPS_PER_OCTAVE)
        gain = np.outer(*(np.exp2(-np.minimum((f / at) ** 2, 40)) for f in (down, across)))
        blurred = fft.idctn(spectrum * gain[..., None], axes=(0, 1), overwrite_x=True)
        result += blurred * (1 - abs(step - k)).clip(0)
    return np.asarray(result.reshape(image.shape), np.float32)


class FoveatedBlur(Classic):
    """A photograph against itself blurred, or with noise added, beyond a falling cut-off.

    A Gaussian blur halves the amplitude at (`cutoff_cpd` / level) · e₂/(e + e₂) cycles per degree,
    at eccentricity e. Pixels within `stimuli.fovea_deg` are unchanged.
    """

    default_levels: ClassVar = (1.0, 1.5, 2.2, 3.3, 5.0, 8.0)
    takes_photographs: ClassVar = True

    variants: tuple[Variant, ...] = Field(default=("blur", "noise"), min_length=1)
    """A series each. "noise" adds just the part of white noise that the blur would remove."""
    cutoff_cpd: Positive = 40
    """At the fixation point and level 1. A level divides it."""
    e2_deg: Positive = 2.3
    """The eccentricity e₂ at which the cut-off has halved."""
    noise_contrast: Share = 0.2
    """Of the white noise before filtering, relative to each pixel's own luminance."""

    def design(self, request: Request) -> Design:
        def draw(variant: Variant, name: str, cutoff_cpd: float, image: Image) -> Image:
            field = request.geometry, cutoff_cpd, self.e2_deg, request.settings.fovea_deg
            if variant == "blur":
                return foveate(image, *field).clip(0, 1)
            noise = self.rng(request, name).standard_normal(request.geometry.shape, np.float32)
            gain = 1 + self.noise_contrast * (noise - foveate(noise, *field))
            return np.asarray(image * (gain[..., None] if image.ndim == 3 else gain)).clip(0, 1)

        pairs = []
        for source in request.photographs:
            original = Picture(source, partial(request.photograph, source))
            for variant in dict.fromkeys(self.variants):
                for level in request.levels:
                    cutoff_cpd = self.cutoff_cpd / level
                    facts = {"cutoff_cpd": cutoff_cpd, "e2_deg": self.e2_deg}
                    for k in range(request.seeds if variant == "noise" else 1):
                        name = f"{source}-{variant}-{level}-{k}"
                        test = Picture(
                            name, partial(draw, variant, name, cutoff_cpd), (original,), facts
                        )
                        pairs.append(Pair(variant, source, level, original, test))
        return Design("cut-off divisor", "Which image was blurred or noisy?", pairs)
