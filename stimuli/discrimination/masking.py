"""Contrast masking, from the joint statistics of cosine patterns in patches of photographs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from metamerlab.errors import InputError
from metamerlab.stimuli.discrimination.base import GAMMA, ROWS_AT_ONCE, CodingGoal, Floats
from metamerlab.stimuli.discrimination.colors import SRGB_TO_XYZ
from metamerlab.stimuli.discrimination.samples import DARK, Reading, images
from metamerlab.stimuli.discrimination.spca import SPCA

PATCH_PX = 16
PATTERNS = {"test": (0, 4), "similar": (0, 6), "distant": (12, 0)}
"""Half-cycles in a patch, downward and across."""
PERCENTILES = (0, 50, 80, 95)
"""The masks' contrasts, among those of their own pattern. 0 is no mask."""


@dataclass(frozen=True)
class Masking:
    """What one mask does to the test's sensor under one criterion."""

    mask: str
    """similar, distant, or shuffled: the similar one, taken from other patches than the test."""
    criterion: CodingGoal
    contrasts: Floats
    """Of the test."""
    responses: Floats
    """A row for each of `PERCENTILES`."""
    elevations: Floats
    """For each of them, the threshold over that with no mask. Infinite if none is reached."""


def patch_contrasts(sources: Sequence[str], rng: np.random.Generator, reading: Reading) -> Floats:
    """For random patches, the amplitude of each of `PATTERNS` over the mean luminance."""
    cosines = np.cos(np.outer(np.arange(PATCH_PX), np.arange(PATCH_PX) + 0.5) * np.pi / PATCH_PX)
    patterns = np.array([np.outer(cosines[i], cosines[j]).ravel() for i, j in PATTERNS.values()])
    measures = np.linalg.pinv(np.vstack([np.ones(PATCH_PX**2), patterns])).astype("f4")
    weights = [0, 1, 0] if reading.color == "xyz" else SRGB_TO_XYZ[1]
    parts = []
    for (name, _), image, _, quota in images(sources, reading):
        if min(image.shape[:2]) < 2 * PATCH_PX:
            raise InputError(f"{name}: is under {2 * PATCH_PX} pixels across. Leave it out.")
        gray = np.asarray(image @ np.array(weights, "f4") if image.ndim == 3 else image)
        windows = sliding_window_view(gray, (PATCH_PX, PATCH_PX))
        corners = np.array([rng.integers(size, size=quota) for size in windows.shape[:2]])
        batches = np.array_split(corners, 1 + quota // ROWS_AT_ONCE, axis=1)
        sums = np.vstack([windows[i, j].reshape(len(i), -1) @ measures for i, j in batches])
        mean, amplitudes = sums[:, 0], sums[:, 1:]
        usable = mean > max(DARK * np.quantile(mean, 0.99), 0)
        parts.append(amplitudes[usable] / mean[usable, None])
    return np.concatenate(parts, dtype=float)


def predict_masking(contrasts: Floats, rng: np.random.Generator) -> list[Masking]:
    """Fit SPCA to each mask and the test. The test's sensor comes second, so it can be masked."""
    # Signs are drawn at random, so that what remains is the dependence between magnitudes.
    test, similar, distant = (contrasts * rng.choice([-1, 1], contrasts.shape)).T
    masks = {"similar": similar, "distant": distant, "shuffled": rng.permutation(similar)}
    # A strong mask can raise the threshold past the common contrasts, which alone are drawn.
    common = np.linspace(0, 1, 80) ** 3
    levels = np.append(common, np.geomspace(1, 1000, 200)[1:]) * np.quantile(abs(test), 0.98)
    drawn = slice(len(common))
    found = []
    for name, mask in masks.items():
        # By that symmetry the principal curves are the axes themselves.
        code = SPCA.fit(np.column_stack([mask, test]), rng, along_columns=True, bandwidths=())
        strengths = np.percentile(abs(mask), PERCENTILES)
        grid = np.stack(np.meshgrid([strengths, -strengths], [levels, -levels], indexing="ij"), -1)
        for criterion, gamma in GAMMA.items():
            signed = code.tuned(gamma).transform(grid.reshape(-1, 2))[:, 1]
            responses = abs(signed).reshape(2, len(strengths), 2, -1).mean(axis=(0, 2))
            # The criterion response is that to the median contrast, unmasked.
            needed = np.interp(np.median(abs(test)), levels, responses[0])
            thresholds = np.array([np.interp(needed, r, levels, right=np.inf) for r in responses])
            elevations = thresholds / thresholds[0]
            found.append(Masking(name, criterion, levels[drawn], responses[:, drawn], elevations))
    return found
