"""Predicted color ellipses beside those that MacAdam (1942) measured."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr

from metamerlab.calibration.standards import colour_science
from metamerlab.errors import InputError
from metamerlab.stimuli.discrimination.base import CodingGoal, Floats
from metamerlab.stimuli.discrimination.colors import to_uv, uv_by_xy
from metamerlab.stimuli.discrimination.models import DensityModel

MIN_CENTERS = 4
"""Fewer ellipses than this get no score."""


@dataclass(frozen=True)
class Ellipses:
    """In CIE 1931 xy."""

    centers: Floats
    shapes: Floats
    """For each, a 2 × 2 matrix that takes the unit circle to it."""

    @property
    def axes(self) -> tuple[Floats, Floats]:
        """The two semi-axes, and the angle of the longer in degrees from 0 to 180."""
        turn, radii, _ = np.linalg.svd(self.shapes)
        return radii, np.degrees(np.arctan2(turn[:, 1, 0], turn[:, 0, 0])) % 180


@dataclass(frozen=True)
class Agreement:
    """With MacAdam's ellipses, once one factor has matched the mean log area."""

    centers: int
    area_correlation: float
    """Spearman's."""
    angle_error_deg: float
    """The mean. Chance is 45."""
    radius_factor: float
    """By which a radius is typically wrong: the exponential of the RMS error of its logarithm."""


@dataclass(frozen=True)
class EllipseComparison:
    """One prediction at MacAdam's 25 centers."""

    ellipses: Ellipses
    """Scaled to match at the centers inside the data, or at all if those are too few."""
    inside: NDArray[np.bool_]
    everywhere: Agreement
    within_data: Agreement | None


def macadam() -> Ellipses:
    """Observer PGN's, as Wyszecki and Stiles calculate them. They come with colour-science."""
    table = colour_science().DATA_MACADAM_1942_ELLIPSES
    cos, sin = np.cos(np.radians(table[:, 7])), np.sin(np.radians(table[:, 7]))
    turns = np.moveaxis(np.array([[cos, -sin], [sin, cos]]), 2, 0)
    return Ellipses(table[:, :2], turns * table[:, None, 5:7] / 1000)


def compare(model: DensityModel, criterion: CodingGoal | None) -> EllipseComparison:
    """A model's ellipses. With no criterion, the baseline: circles of one size in u′v′."""
    if not model.examples.color:
        raise InputError(f"{model.examples.label}: these are not colors. Give --color.")
    measured = macadam()
    centers_uv = to_uv(measured.centers, "xy")
    shapes = np.asarray(np.linalg.inv(uv_by_xy(measured.centers)), float)
    inside = model.inside(centers_uv)
    if criterion:
        found = model.thresholds(centers_uv, criterion)
        shapes = shapes @ found.directions.swapaxes(1, 2) * found.radii[:, None]
    predicted = Ellipses(measured.centers, shapes)
    scale, everywhere = agreement(predicted, np.ones_like(inside))
    within = None
    if inside.sum() >= MIN_CENTERS:
        scale, within = agreement(predicted, inside)
    return EllipseComparison(Ellipses(measured.centers, shapes * scale), inside, everywhere, within)


def agreement(predicted: Ellipses, used: NDArray[np.bool_]) -> tuple[float, Agreement]:
    """At the centers that are `used`: the factor that matches the sizes, and the scores."""
    measured = macadam()
    (ours, our_deg), (theirs, their_deg) = predicted.axes, measured.axes
    ratios = np.linalg.svd(np.linalg.solve(measured.shapes, predicted.shapes)[used])[1]
    return float(np.exp(-np.log(ratios).mean())), Agreement(
        int(used.sum()),
        float(spearmanr(ours.prod(axis=1)[used], theirs.prod(axis=1)[used]).statistic),
        float(abs((our_deg - their_deg + 90) % 180 - 90)[used].mean()),
        float(np.exp(np.log(ratios).std())),
    )
