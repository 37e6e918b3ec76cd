"""Any model, behind an eye whose acuity falls with eccentricity."""

import math

import numpy as np
import scipy.special
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn.functional import pad

from metamerlab.errors import InputError
from metamerlab.stimuli.models.base import Criterion, PoolingModel, Statistics
from metamerlab.stimuli.models.extended import Wrapper

MAX_SIGMA_PX = 8
"""The blur's cost grows with it. At 60 pixels per degree, an eccentricity of 100° has this."""


def acuity_sigma_deg(eccentricity_deg: ArrayLike) -> NDArray[np.float64]:
    """The standard deviation of the blur with which the Texture Tiling Model begins."""
    return np.asarray((0.003833 * np.asarray(eccentricity_deg) + 0.01167) / 3, float)


class Blurred(Wrapper):
    """The statistics that `base` takes of an image after a Gaussian blur.

    `sigma_px` is the blur's standard deviation: one number, or one for each pixel.
    """

    taps: Tensor

    def __init__(self, base: PoolingModel, sigma_px: ArrayLike) -> None:
        super().__init__(base)
        sigma = np.asarray(sigma_px, float)
        if not 0 <= sigma.min() <= sigma.max() <= MAX_SIGMA_PX:
            raise InputError(
                f"The acuity blur reaches {sigma.max():.3g} pixels, and must be from 0 to "
                f"{MAX_SIGMA_PX}. Use fewer pixels per degree."
            )
        # The discrete Gaussian has the right variance even below a pixel, as a sampled one has not.
        known = np.linspace(0, sigma.max(), 256)
        table = scipy.special.ive(np.arange(math.ceil(4 * sigma.max()) + 2)[:, None], known**2)
        table /= 2 * table.sum(0) - table[0]
        taps = np.array([np.interp(sigma, known, row) for row in table], np.float32)
        self.register_buffer("taps", torch.from_numpy(taps), persistent=False)

    def blur(self, image: Tensor) -> Tensor:
        """Images as the eye passes them on. Their edges are continued outward."""
        reach = len(self.taps) - 1
        for axis, margins in ((-1, (reach, reach, 0, 0)), (-2, (0, 0, reach, reach))):
            size = image.shape[axis]
            padded = pad(image, margins, "replicate")
            image = self.taps[0] * image
            for k in range(1, reach + 1):
                either = padded.narrow(axis, reach - k, size) + padded.narrow(axis, reach + k, size)
                image = image + self.taps[k] * either
        return image

    def statistics(self, image: Tensor) -> Statistics:
        self._check(image)
        return self.base.statistics(self.blur(image))

    def criterion(self, want: Statistics) -> Criterion:
        return self.base.criterion(want)

    def forward(self, image: Tensor) -> Tensor:
        self._check(image)
        return self.base.forward(self.blur(image))
