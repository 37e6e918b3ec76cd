"""Moving a metamer about within its tolerance.

A solver that only lowers the error drifts toward the photograph, which has none. A tilt adds a
linear term to the loss, which draws the image toward seeded noise (perturb-and-MAP; Papandreou &
Yuille 2011). It fades step by step, and the solver stops as soon as the tolerance is met again.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from metamerlab.stimuli.models.base import SILENT, PoolingModel
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.pyramid import Grid
from metamerlab.stimuli.synthesis.resampling import halved, resample
from metamerlab.stimuli.windows import HalvedWindows

HALF_FREE_SAMPLES = 30
"""An octave takes half the tilt where a window holds this many of its samples. With far fewer it
has no freedom, and a tilt would only add error."""
LEAST_SIZE = 8
FADING = 0.965
"""The share of its strength that a tilt keeps at each step."""
STEPS = 140
"""After these, under a hundredth of it is left."""
FADED, GONE = 1e-4, 1e-9
"""Shares of its strength. Below the first its direction stays, and the second avoids underflow."""
APART_NOISE, APART_PUSH = 0.3, 3.0
"""To be `apart`, the weight of the noise and of the push from the photograph."""
PERIOD = 10
"""Steps between measurements of what is left to push."""


class _Octave(NamedTuple):
    pooling: Pooling
    target: Tensor
    noise: Tensor
    """As strong as the target's octave is under each window."""
    freedom: Tensor


def _smoothed(pooling: Pooling, maps: Tensor) -> Tensor:
    """Each window's mean over all channels, laid back over its samples."""
    return pooling.as_map(pooling(maps.mean(1, keepdim=True)))


class Tilt:
    """The gradient of the linear term, for a batch of images of the model's size.

    With `apart`, it also pushes against whatever of the target an image has, in each octave and
    window, until the two are uncorrelated. Pushing further would make all seeds alike.
    """

    def __init__(
        self,
        model: PoolingModel,
        targets: Tensor,
        noise: Tensor,
        strength: float,
        apart: bool,
        fading: float = FADING,
    ) -> None:
        self._border = model.border
        self._strength = strength
        self._apart = apart
        self._fading = fading
        self.least_steps = STEPS // 2 if apart else 0
        """A push overshoots at first, and needs time to settle."""
        self.direction = torch.zeros_like(targets)
        self._octaves: list[_Octave] = []
        windows = model.windows
        while min(windows.shape) >= LEAST_SIZE or not self._octaves:
            pooling = Pooling(windows, Grid.of_pixels(windows.shape)).to(targets.device)
            detail, targets = self._split(targets)
            grain, noise = self._split(noise)
            amplitude = _smoothed(pooling, detail.square()).sqrt()
            grain = grain * amplitude / grain.std((1, 2, 3), keepdim=True).clamp(min=SILENT)
            samples = pooling.as_map(pooling.area)
            freedom = samples / (samples + HALF_FREE_SAMPLES)
            self._octaves.append(_Octave(pooling, detail, grain, freedom))
            windows = HalvedWindows(windows)

    def _split(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The finest octave, and the rest at half the size."""
        rest = halved(images, self._border)
        return images - resample(rest, images.shape[-2:], self._border), rest

    def _direction(self, images: Tensor) -> Tensor:
        parts = []
        for pooling, target, noise, freedom in self._octaves:
            part = -noise
            if self._apart:
                detail, images = self._split(images)
                energy = _smoothed(pooling, target.square()) + SILENT
                share = (_smoothed(pooling, detail * target) / energy).clamp(-1, 1)
                part = APART_NOISE * part + APART_PUSH * share * target
            parts.append(part * freedom)
        total = parts.pop()
        for part in reversed(parts):
            total = part + resample(total, part.shape[-2:], self._border)
        return total

    def slope(self, step: int, images: Tensor) -> Tensor:
        """The gradient at this step, for images that have come this far."""
        left = max(self._fading**step, GONE)
        if step == 0 or (self._apart and step % PERIOD == 0 and left > FADED):
            self.direction.copy_(self._direction(images))
        return self.direction * (self._strength * left)
