"""All the predictions of Jiménez, Laparra and Malo's gallery, from one set of training data."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import entropy

from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.stimuli.discrimination import ellipses, masking, opponent
from metamerlab.stimuli.discrimination.base import GAMMA, Code, Floats, about
from metamerlab.stimuli.discrimination.colors import to_xy
from metamerlab.stimuli.discrimination.models import METHODS, DensityMethod, train
from metamerlab.stimuli.discrimination.samples import (
    EMBEDDED,
    Reading,
    Samples,
    is_image,
    read_samples,
)

BASELINE = "plain u'v'"
MIN_COLORS = 1000
PARABOLA_SAMPLES = 20_000


@dataclass(frozen=True)
class Predictions:
    """What `predict` found."""

    parabola: Floats
    """Simulated samples, on which `codes` show how the methods work."""
    codes: dict[DensityMethod, Code]
    colors: Samples
    ellipses: dict[str, ellipses.EllipseComparison]
    """By method and criterion, and the baseline."""
    opponents: opponent.Opponents
    aftereffect: opponent.Aftereffect
    masking: list[masking.Masking]
    """Empty unless the training data are images."""

    def summary(self) -> dict[str, Any]:
        """The figures, as plain data."""
        effect = self.aftereffect
        plain = self.ellipses[BASELINE]
        centers = zip(plain.ellipses.centers.tolist(), plain.inside.tolist(), strict=True)
        return {
            "trained_on": [name for name, _ in self.colors.sources],
            "samples": len(self.colors.values),
            "macadam_centers": [{"x": x, "y": y, "inside": inside} for (x, y), inside in centers],
            "ellipses": {
                name: {
                    "everywhere": asdict(found.everywhere),
                    "within_data": found.within_data and asdict(found.within_data),
                }
                for name, found in self.ellipses.items()
            },
            "masking": [
                {
                    "mask": m.mask,
                    "criterion": m.criterion,
                    "elevations": [e if e < np.inf else None for e in m.elevations.tolist()],
                }
                for m in self.masking
            ],
            "mask_percentiles": masking.PERCENTILES,
            "opponents": {"turn_deg": self.opponents.turn_deg, "error": self.opponents.error},
            "aftereffect": {
                "white_xy": to_xy(effect.white).tolist(),
                "appearance_xy": to_xy(effect.appearance).tolist(),
                "steepest_u": effect.steepest_u,
            },
        }


def parabola(count: int, rng: np.random.Generator) -> Floats:
    """x is standard normal, and y is x²/2 with noise of 0.2. The entropy is 1.228 nats."""
    x = rng.normal(size=count)
    return np.column_stack([x, x * x / 2 + rng.normal(0, 0.2, count)])


def quantized(samples: Floats, responses: Floats, cells: int) -> tuple[float, float]:
    """The entropy in bits and the RMS error when two sensors have so many pairs of levels.

    Each divides its range evenly, and they share the levels in the way with the least error. Half
    of the samples set the ranges and what each cell stands for, and the other half are coded.
    """
    (known, held), (chosen, coded) = np.array_split(samples, 2), np.array_split(responses, 2)
    low = chosen.min(axis=0)
    span = np.ptp(chosen, axis=0)
    results = []
    for levels in (np.array([cells // n, n]) for n in range(2, cells // 2 + 1) if cells % n == 0):
        first, second = (
            ((r - low) / span * levels).clip(0, levels - 1) // 1 @ [1, 1j] for r in (chosen, coded)
        )
        used, cell = np.unique(first, return_inverse=True)
        centers = np.array([np.bincount(cell, column) for column in known.T]) / np.bincount(cell)
        nearest = abs(second[:, None] - used).argmin(axis=1)
        error = np.sqrt(np.square(held - centers.T[nearest]).sum(axis=1).mean())
        results.append((float(entropy(np.bincount(nearest), base=2)), float(error)))
    return min(results, key=lambda result: result[1])


def predict(
    sources: Sequence[Path | str],
    rng: np.random.Generator,
    reading: Reading | None = None,
    adapting: Sequence[Path | str] = (),
    progress: Progress | None = None,
) -> Predictions:
    """Train every method on images or a table of colors, by default the embedded photographs.

    `adapting` is the biased environment of the aftereffect, read in the same way.
    """
    reading = reading or Reading()
    entries = [str(source) for source in sources] or EMBEDDED
    step = progress or (lambda *_: None)
    ellipses.macadam()  # A missing extra should not cost the training.
    colors = _colors(entries, rng, reading)
    biased = _colors(adapting, rng, reading).values if adapting else None
    compared: dict[str, ellipses.EllipseComparison] = {}
    for done, method in enumerate(METHODS):
        step(done, 6)
        model = train(colors, method, rng)
        compared |= {f"{method} {name}": ellipses.compare(model, name) for name in GAMMA}
    compared[BASELINE] = ellipses.compare(model, None)
    masks = []
    with about(colors.label):
        step(3, 6)
        sensors = opponent.opponent_sensors(colors.values, rng)
        effect = opponent.aftereffect(colors.values, rng, biased)
        step(4, 6)
        if is_image(entries[0]):
            masks = masking.predict_masking(masking.patch_contrasts(entries, rng, reading), rng)
    step(5, 6)
    samples = parabola(PARABOLA_SAMPLES, rng)
    codes = {name: method.fit(samples, rng) for name, method in METHODS.items()}
    step(6, 6)
    return Predictions(samples, codes, colors, compared, sensors, effect, masks)


def _colors(sources: Sequence[Path | str], rng: np.random.Generator, reading: Reading) -> Samples:
    colors = read_samples(sources, rng, reading)
    if not colors.color:
        raise InputError(f"{colors.label}: say with --color what the columns hold.")
    if len(colors.values) < MIN_COLORS:
        raise InputError(f"{colors.label}: too few colors. Give at least {MIN_COLORS:,}.")
    return colors
