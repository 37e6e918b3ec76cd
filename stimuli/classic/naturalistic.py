"""Naturalistic textures, and noise with the same Fourier amplitudes."""

from functools import cache, partial
from itertools import product
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field, JsonValue
from scipy import fft

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.stimulus_set import Image
from metamerlab.stimuli.classic.base import GRAY, Synthesized, at_most_one
from metamerlab.stimuli.makers import Request

if TYPE_CHECKING:
    from metamerlab.stimuli.synthesis import Metamer

TAIL_SD = 3.0
"""A photograph is clipped this far from its mean, which leaves its noise room within 0..1."""
TRIES = 50


def normalize(photograph: Image, contrast: float) -> Image:
    """With a mean of mid-gray, this RMS contrast, and no pixel beyond `TAIL_SD`."""
    z = photograph.astype(float)
    if not np.ptp(z):
        raise InputError("A uniform photograph has no texture. Choose another.")
    for _ in range(20):
        z = ((z - z.mean()) / z.std()).clip(-TAIL_SD, TAIL_SD)
    return np.asarray(GRAY * (1 + contrast * z), np.float32)


def scramble(texture: Image, coherence: float, rng: np.random.Generator) -> Image:
    """Turn each Fourier phase by 1 − `coherence` of a random angle, and keep every amplitude.

    At 0 this is spectrally matched noise. Clipping would change the amplitudes, so angles are
    drawn again until the result lies within 0..1.
    """
    spectrum = fft.rfft2(texture.astype(float))
    shape = texture.shape
    for _ in range(TRIES):
        # The phases of real noise have the symmetry that keeps the result real.
        noise = fft.rfft2(rng.standard_normal(shape))
        turn = np.exp(1j * (1 - coherence) * np.angle(noise))
        # Components that are their own mirror image, the mean among them, have no phase to turn.
        turn[np.ix_(*([0, side // 2][: 2 - side % 2] for side in shape))] = 1
        result = fft.irfft2(spectrum * turn, shape)
        if result.min() >= 0 and result.max() <= 1:
            return np.asarray(result, np.float32)
    raise InputError("The noise does not fit within 0 to 1 without clipping. Lower the contrast.")


class TextureNoise(Synthesized):
    """A family for each photograph: samples of its texture, each against its own noise.

    Each photograph is a series. It is set to mid-gray and one contrast, and clipped at three
    standard deviations. Its samples are Portilla-Simoncelli textures. A sample's reference is noise
    with its Fourier amplitudes, to within 10⁻⁶, so a contrast whose noise cannot fit within 0..1 is
    refused.

    The level is phase coherence c: each phase is turned by 1 − c of a random angle, so every level
    has the same spectrum. Freeman et al. (2013) mixed the statistics instead, so thresholds here
    are not theirs. An image's settings in the set give its `family`, `sample` and `kind`:
    "texture", "noise" or "blend".
    """

    default_levels: ClassVar = (0.15, 0.3, 0.45, 0.6, 0.8, 1.0)
    takes_photographs: ClassVar = True

    contrast: float = Field(default=0.2, gt=0, le=0.3)
    """The standard deviation over the mean, the same for every family."""

    def check(self, request: Request) -> None:
        from metamerlab.stimuli.pooling.pyramid import check_scales

        check_scales(request.geometry.shape, self.scales)
        for name, photograph in request.photographs.items():
            if not np.ptp(request.photograph(name)):
                raise InputError(f"{photograph.path}: is uniform, with no texture. Choose another.")

    def design(self, request: Request) -> Design:
        at_most_one(request, "phase coherence")
        if request.color:
            raise InputError("stimuli.color: texture-noise is gray. Remove it.")
        read = cache(lambda family: normalize(request.photograph(family), self.contrast))

        def synthesize(family: str, sample: int) -> "Metamer":
            from metamerlab.stimuli.synthesis import synthesize_texture

            solving = self.solving(request, family, sample)
            return synthesize_texture(read(family), scales=self.scales, **solving)

        def scrambled(name: str, texture: Picture, kind: str, coherence: float) -> Picture:
            draw = partial(scramble, coherence=coherence, rng=self.rng(request, name, coherence))
            facts = {**texture.settings, "kind": kind}
            return Picture(f"{name}-{kind}-{coherence}", draw, (texture,), facts)

        pairs = []
        for family, sample in product(request.photographs, range(request.seeds)):
            name = f"{family}-{sample}"
            facts: dict[str, JsonValue] = {"family": family, "sample": sample, "kind": "texture"}
            texture = Picture(f"{name}-texture", partial(synthesize, family, sample), (), facts)
            noise = scrambled(name, texture, "noise", 0)
            for level in request.levels:
                test = texture if level == 1 else scrambled(name, texture, "blend", level)
                pairs.append(Pair(family, family, level, noise, test))
        return Design("phase coherence", "Which image had more structure?", pairs, GRAY)
