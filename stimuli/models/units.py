"""Simulated V1 and V2 neurons, whose responses to texture families make a table to analyze."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from metamerlab.errors import InputError
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.formats.tables import MAX_ROWS
from metamerlab.progress import Progress
from metamerlab.stimuli.image_files import to_gray
from metamerlab.stimuli.pooling.pyramid import ORIENTATIONS, SteerablePyramid
from metamerlab.stimuli.tensors import Image

SCALES = 2
"""Only the finest. A field holds too few samples of a coarser band to estimate a correlation."""
FIELD_WIDTH = {"V1": 0.25, "V2": 0.5}
"""A receptive field's width at half maximum, as a share of the image's."""
MEAN_COUNT = 10.0


class Population:
    """Units with random scales, orientations and places within the middle half of the image.

    A V1 unit pools one band's energy. A V2 unit has a field twice as wide. In it, it takes the
    correlation between the magnitudes of each band at its scale and of that band's parent at the
    next, mixes the orientations with positive weights of its own, and rectifies the sum.
    """

    def __init__(self, shape: tuple[int, int], units: int, rng: np.random.Generator) -> None:
        self._pyramid = SteerablePyramid(shape, SCALES + 1, kinds=("bands", "parents"))
        self._scale = rng.integers(SCALES, size=units)
        self._weights = rng.random((ORIENTATIONS, units))
        self._centers = rng.uniform(0.25, 0.75, (2, units))

    def _pool(self, maps: Tensor, scale: int, area: str) -> NDArray[np.float32]:
        sigma = FIELD_WIDTH[area] / 2.355
        profiles = []
        for size, centers in zip(maps.shape[-2:], self._centers, strict=True):
            offsets = torch.arange(size) / size - torch.tensor(centers[self._scale == scale, None])
            profiles.append((-0.5 * (offsets / sigma) ** 2).softmax(1).to(maps))
        return ((profiles[0] @ maps) * profiles[1]).sum(-1).numpy()

    def __call__(self, image: Image) -> NDArray[np.float64]:
        """The drive to each unit, of shape (areas, units)."""
        outputs = self._pyramid(torch.tensor(to_gray(image)))
        drive = np.empty((2, len(self._scale)))
        for scale in range(SCALES):
            here = self._scale == scale
            weights = self._weights[:, here]
            a, b = outputs["bands", scale].abs(), outputs["parents", scale].abs()
            drive[0, here] = weights.argmax(0).choose(self._pool(a * a, scale, "V1"))
            ma, mb, aa, bb, ab = self._pool(torch.stack([a, b, a * a, b * b, a * b]), scale, "V2")
            correlations = (ab - ma * mb) / np.sqrt(((aa - ma**2) * (bb - mb**2)).clip(1e-30))
            drive[1, here] = (weights * correlations).sum(0).clip(0)
        return drive


def model_responses(
    stimuli: Path | str,
    *,
    units: int = 100,
    repeats: int = 10,
    rng: np.random.Generator | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Poisson spike counts of a `Population` to a set's textures and their noise, a row a trial.

    Each unit's gain makes its mean count over the textures 10.
    """
    rng = rng or np.random.default_rng(0)
    with StimulusSet(stimuli) as stored:
        facts = {
            key: [s.settings.get(name) for name in ("family", "sample", "kind")]
            for key, s in stored.stimuli.items()
            if s.settings.get("kind") in ("texture", "noise") and "family" in s.settings
        }
        images = pd.DataFrame(facts.values(), columns=["family", "sample", "kind"])
        if images.empty or images.duplicated().any():
            raise InputError(
                f"{stimuli}: this must hold one set of texture families. Make one with "
                "`metamerlab stim texture-noise`."
            )
        if min(units, repeats) < 1 or 2 * len(images) * units * repeats > MAX_ROWS:
            raise InputError(
                f"Give from 1 to {MAX_ROWS:,} trials, by changing --units or --repeats."
            )
        population = Population(stored.header.geometry.shape, units, rng)
        drives = []
        for key in facts:
            drives.append(population(stored.image(key)))
            if progress:
                progress(len(drives), len(facts))
    drive = np.array(drives)
    rates = MEAN_COUNT * drive / np.maximum(drive[images["kind"] == "texture"].mean(0), 1e-30)
    counts = rng.poisson(rates[..., None], (*rates.shape, repeats))
    image, area, unit, _ = np.indices(counts.shape).reshape(4, -1)
    return (
        images.astype("category")
        .take(image)
        .reset_index(drop=True)
        .assign(
            area=pd.Categorical.from_codes(area, pd.Index(FIELD_WIDTH)),
            unit=unit + 1,
            response=counts.ravel(),
            simulated=1,
        )
    )
