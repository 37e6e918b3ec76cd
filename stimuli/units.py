"""Simulated V1 and V2 neurons, whose responses to texture families make a table to analyze."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from metamerlab.errors import InputError
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.formats.tables import MAX_ROWS
from metamerlab.stimuli.image_files import to_gray
from metamerlab.stimuli.pyramid import ORIENTATIONS, SteerablePyramid
from metamerlab.stimuli.tensors import Image

SCALES = 2
"""Only the finest. A field holds too few samples of a coarser band to estimate a correlation."""
FIELD_WIDTH = {"V1": 0.25, "V2": 0.5}
"""A receptive field's width at half maximum, as a share of the image's."""
MEAN_COUNT = 10.0


class Population:
    """Units with random scales, orientations and places within the middle half of the image.

    A V1 unit pools one band's energy. A V2 unit pools the correlation between the magnitudes of a
    band and its parent at the next scale, rectified, over a field twice as wide.
    """

    def __init__(self, shape: tuple[int, int], units: int, rng: np.random.Generator) -> None:
        self._pyramid = SteerablePyramid(shape, SCALES + 1, kinds=("bands", "parents"))
        self._band = rng.integers(SCALES * ORIENTATIONS, size=units)
        self._centers = rng.uniform(0.25, 0.75, (2, units))

    def _pool(self, maps: Tensor, band: int, area: str) -> Tensor:
        sigma, profiles = FIELD_WIDTH[area] / 2.355, []
        for size, centers in zip(maps.shape[-2:], self._centers, strict=True):
            offsets = torch.arange(size) / size - torch.tensor(centers[self._band == band, None])
            profiles.append((-0.5 * (offsets / sigma) ** 2).softmax(1).to(maps))
        return ((profiles[0] @ maps) * profiles[1]).sum(-1)

    def __call__(self, image: Image) -> NDArray[np.float64]:
        """The drive to each unit, of shape (areas, units)."""
        outputs = self._pyramid(torch.tensor(to_gray(image)))
        drive = np.empty((2, len(self._band)))
        for band in np.unique(self._band).tolist():
            scale, orientation = divmod(band, ORIENTATIONS)
            a, b = (outputs[kind, scale][orientation].abs() for kind in ("bands", "parents"))
            ma, mb, aa, bb, ab = self._pool(torch.stack([a, b, a * a, b * b, a * b]), band, "V2")
            correlation = (ab - ma * mb) / ((aa - ma**2) * (bb - mb**2)).clamp(min=1e-30).sqrt()
            drive[:, self._band == band] = self._pool(a * a, band, "V1"), correlation.clamp(0, 1)
        return drive


def model_responses(
    stimuli: Path | str,
    *,
    units: int = 100,
    repeats: int = 10,
    rng: np.random.Generator | None = None,
    progress: Callable[[int, int], None] | None = None,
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
        population, drives = Population(stored.header.geometry.shape, units, rng), []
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
