"""Models in order of a score, with how sure that order is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.neural.common import Bounds
from metamerlab.formats.figures import draw_panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BOOTSTRAPS = 1000
Features = NDArray[np.floating[Any]]
"""A model's responses, of shape (stimuli, any number)."""


@dataclass(frozen=True)
class Score:
    """One model's."""

    model: str
    score: float
    interval: Bounds
    behind_best: Bounds
    """Of the best model's score less this one's. Above zero, this one is reliably worse."""
    each: dict[str, float]
    """For each subject in RSA, and for each unit in prediction."""


@dataclass(frozen=True)
class Ceiling:
    """What the true model would score, given the noise in the data."""

    lower: float
    upper: float
    basis: str
    """``subjects`` or ``repeats``."""


@dataclass(frozen=True)
class Ranking:
    """One area's models, from the best."""

    area: str
    measure: str
    models: tuple[Score, ...]
    ceiling: Ceiling | None
    n_stimuli: int
    n_subjects: int
    n_units: int | None

    def table(self) -> pd.DataFrame:
        """A row for each model."""
        rows = [(self.area, x.model, x.score, *(x.interval or (None, None))) for x in self.models]
        return pd.DataFrame(rows, columns=["area", "model", "score", "low", "high"])

    def plot(self, ax: "Axes | None" = None, what: str = "scores") -> "Axes":
        """Draw the scores under their noise ceiling."""
        from metamerlab.analysis.similarity.figures import ranking_panels

        return draw_panel(ranking_panels(self), what, ax, simulated=False)


def _interval(draws: Array) -> Bounds:
    if len(draws := draws[np.isfinite(draws)]) < BOOTSTRAPS / 2:
        return None
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)


def ranked(draws: Mapping[str, Array], each: Mapping[str, dict[str, float]]) -> tuple[Score, ...]:
    """From each model's score, followed by its scores on the same resamples as the others'."""
    order = sorted(draws, key=lambda name: -draws[name][0])
    return tuple(
        Score(
            name,
            float(draws[name][0]),
            _interval(draws[name][1:]),
            None if name == order[0] else _interval((draws[order[0]] - draws[name])[1:]),
            each[name],
        )
        for name in order
    )


def resamples(count: int, rng: np.random.Generator) -> Array:
    """How often each of `count` things is taken: first once each, and then in each bootstrap."""
    return np.vstack([np.ones(count), rng.multinomial(count, [1 / count] * count, BOOTSTRAPS)])


def inner_products(features: Features, row_means: bool) -> Array:
    """Of the rows, less each row's mean or else each column's, in double precision."""
    means = features.mean(1, float, keepdims=True)
    products = np.zeros((len(features), len(features)))
    for first in range(0, features.shape[1], 4096):
        block = features[:, first : first + 4096].astype(float)
        block -= means if row_means else block.mean(0)
        products += block @ block.T
    return products
