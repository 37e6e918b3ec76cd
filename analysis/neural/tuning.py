"""The nine-parameter model of spatial-frequency tuning in V1 (Broderick et al. 2022).

For a voxel at (r, φ), and a local frequency ω whose vector points along θ:

    response = A · exp(−(log₂ω + log₂p)² / 2σ²)
    p = (a·r + b)(1 + p₁cos 2θ + p₂cos 4θ + p₃cos 2(θ − φ) + p₄cos 4(θ − φ))
    A = 1 + A₁cos 2θ + A₂cos 4θ
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metamerlab.analysis.likelihood import Array

PARAMETERS = ("sigma", "a", "b", "p1", "p2", "p3", "p4", "A1", "A2")
PUBLISHED = (2.154, 0.119, 0.349, 0.061, -0.031, 0.073, 0.005, 0.040, -0.011)
"""The medians of the published bootstraps."""
_START = np.array([2.0, 0.1, 0.5, 0, 0, 0, 0, 0, 0])


@dataclass(frozen=True)
class Field:
    """What each log-polar grating looks like at each voxel, as arrays of (voxels, gratings)."""

    eccentricity_deg: Array
    log2_cpd: Array
    harmonics: Array
    """Four such arrays: the cosines of 2θ, 4θ, 2(θ − φ) and 4(θ − φ)."""

    @classmethod
    def of(
        cls,
        eccentricity_deg: ArrayLike,
        angle_deg: ArrayLike,
        radial: ArrayLike,
        angular: ArrayLike,
    ) -> Self:
        """For gratings cos(radial · ln r + angular · φ), with φ counterclockwise from rightward."""
        r = np.asarray(eccentricity_deg, float)[:, None]
        relative = np.arctan2(angular, radial) + np.zeros_like(r)
        absolute = relative + np.radians(np.asarray(angle_deg, float))[:, None]
        harmonics = np.cos([2 * absolute, 4 * absolute, 2 * relative, 4 * relative])
        return cls(r, np.log2(np.hypot(radial, angular) / (2 * np.pi * r)), harmonics)

    def part(self, gratings: NDArray[np.bool_]) -> Self:
        """Only these gratings."""
        log2_cpd, harmonics = (x.compress(gratings, -1) for x in (self.log2_cpd, self.harmonics))
        return replace(self, log2_cpd=log2_cpd, harmonics=harmonics)

    def _terms(self, values: Array) -> tuple[Array, Array, Array, Array]:
        """The period's two factors, the gain, and the octaves from the preferred frequency."""
        base = values[1] * self.eccentricity_deg + values[2]
        factor = 1 + np.tensordot(values[3:7], self.harmonics, 1)
        gain = 1 + np.tensordot(values[7:], self.harmonics[:2], 1)
        return base, factor, gain, self.log2_cpd + np.log2(base * factor)

    def predict(self, values: ArrayLike) -> Array:
        """The responses for values of all `PARAMETERS`."""
        values = np.asarray(values, float)
        *_, gain, octaves = self._terms(values)
        return np.asarray(gain * np.exp(octaves**2 * (-0.5 / values[0] ** 2)))

    def log_slopes(self, values: Array, free: Sequence[int]) -> Array:
        """The derivatives of the responses' logarithms by the `free` parameters."""
        base, factor, gain, octaves = self._terms(values)
        by_log_period = octaves * (-1 / (values[0] ** 2 * np.log(2)))
        by_factor = by_log_period / factor
        products = [
            (octaves**2, values[0] ** -3),
            (by_log_period, self.eccentricity_deg / base),
            (by_log_period, 1 / base),
            *((by_factor, harmonic) for harmonic in self.harmonics),
            *zip([1 / gain] * 2, self.harmonics[:2], strict=True),
        ]
        slopes = np.empty((len(free), *octaves.shape))
        for slope, index in zip(slopes, free, strict=True):
            np.multiply(*products[index], out=slope)
        return slopes


def unit_length(responses: Array) -> Array:
    """Each voxel's responses over their L2 norm."""
    norms = np.sqrt(np.einsum("vg,vg->v", responses, responses))
    return np.asarray(responses / np.maximum(norms, 1e-300)[:, None])


def fit_tuning(
    field: Field, responses: Array, weights: Array, free: Sequence[str], start: Array | None = None
) -> Array:
    """Minimize the weighted squared error between unit-length responses and predictions.

    Returns all `PARAMETERS`, with 0 for those not `free`. A NaN response was not measured.
    """
    index, measured = [PARAMETERS.index(name) for name in free], ~np.isnan(responses)
    data = unit_length(np.nan_to_num(responses)) * weights[:, None]
    values = _START * np.isin(PARAMETERS, free) if start is None else start

    def agreement(values: Array) -> tuple[float, Array]:
        # Between unit vectors, the squared error is 2 − 2 · their inner product.
        with np.errstate(all="ignore"):
            model = unit_length(field.predict(values) * measured)
        return float(np.vdot(model, data)), model

    (best, model), damping = agreement(values), 1e-4
    for _ in range(100):
        slopes = field.log_slopes(values, index)
        slopes -= np.einsum("kvg,vg->kv", slopes, model**2)[..., None]
        gradient = slopes.reshape(len(index), -1) @ (model * data).ravel()
        slopes *= model * np.sqrt(weights)[:, None]
        flat = slopes.reshape(len(index), -1)
        # Gauss-Newton. Noise flattens the loss by the mean cosine between data and model.
        curvature = flat @ flat.T * max(best / weights.sum(), 0.05)
        while damping < 1e6:
            damped = curvature + damping * np.diag(curvature.diagonal())
            step = np.linalg.lstsq(damped, gradient)[0]
            trial = values.copy()
            trial[index] += step
            reached, moved = agreement(trial)
            if reached >= best and trial[0] > 0:
                break
            damping *= 10
        else:
            break
        values, model, gained, best, damping = trial, moved, reached - best, reached, damping / 10
        if gained < 1e-6 * (weights.sum() - best) + 1e-14:
            break
    return values
