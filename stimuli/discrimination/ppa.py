"""Principal polynomial analysis (Laparra, Tuia, Jiménez, Camps-Valls & Malo, 2012)."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from metamerlab.progress import Progress
from metamerlab.stimuli.discrimination.base import Floats, principal_axes
from metamerlab.stimuli.discrimination.sensors import Sensors
from metamerlab.stimuli.discrimination.unfolding import Unfolding, UnfoldingStage, spread

MAX_DEGREE = 6
FOLDS = 5


@dataclass(frozen=True)
class Polynomial(UnfoldingStage):
    """Subtracts what the leading coordinate predicts of the others. Volume is kept."""

    span: Floats
    """The leading coordinate's range in training. Past it, the curve goes on straight."""
    coefficients: Floats
    """Of Legendre polynomials over that range, with a column for each other coordinate."""

    @classmethod
    def fit(cls, samples: Floats) -> Self:
        """The degree is the lowest that is within a standard error of the best, held out."""
        origin, axes = samples.mean(axis=0), principal_axes(samples)
        lead, rest = np.hsplit((samples - origin) @ axes, [1])
        span = np.array([lead.min(), lead.max()])
        basis = legendre.legvander(np.interp(lead[:, 0], span, [-1, 1]), MAX_DEGREE)
        folds = list(zip(np.array_split(basis, FOLDS), np.array_split(rest, FOLDS), strict=True))
        gram, moments = basis.T @ basis, basis.T @ rest
        errors = np.zeros((MAX_DEGREE + 1, FOLDS))
        for fold, (terms, wanted) in enumerate(folds):
            others = gram - terms.T @ terms, moments - terms.T @ wanted
            for size in range(1, MAX_DEGREE + 2):
                fit = np.linalg.lstsq(others[0][:size, :size], others[1][:size], rcond=None)[0]
                errors[size - 1, fold] = np.square(wanted - terms[:, :size] @ fit).sum()
        excess = errors - errors[errors.sum(axis=1).argmin()]
        size = 1 + int(np.argmax(excess.mean(axis=1) <= excess.std(axis=1, ddof=1) / FOLDS**0.5))
        return cls(origin, axes, span, np.linalg.lstsq(basis[:, :size], rest, rcond=None)[0])

    def flatten(self, points: Floats) -> tuple[Floats, Floats]:
        flat = (points - self.origin) @ self.axes
        flat[:, 1:] -= self._predicted(flat[:, 0])
        return flat, np.zeros(len(points))

    def bend(self, flat: Floats) -> Floats:
        turned = np.hstack([flat[:, :1], flat[:, 1:] + self._predicted(flat[:, 0])])
        return turned @ self.axes.T + self.origin

    def _predicted(self, lead: Floats) -> Floats:
        t = (2 * lead - self.span.sum()) / np.ptp(self.span)
        inner = t.clip(-1, 1)
        slopes = legendre.legval(np.array([-1, 1]), legendre.legder(self.coefficients)).T
        curve = legendre.legvander(inner, len(self.coefficients) - 1) @ self.coefficients
        return np.asarray(curve + (t - inner)[:, None] * slopes[(t > 0).astype(int)])


class PPA(Unfolding):
    """PCA with polynomials for lines. Its responses are the unfolded coordinates until `tuned`."""

    name: ClassVar = "ppa"
    stage: ClassVar = Polynomial

    @classmethod
    def fit(
        cls, samples: ArrayLike, rng: np.random.Generator, progress: Progress | None = None
    ) -> Self:
        samples = cls._prepared(samples, rng)
        scales = spread(samples)
        stages: list[UnfoldingStage] = []
        for k in range(samples.shape[1] - 1):
            stages.append(Polynomial.fit(samples[:, k:]))
            samples[:, k:] = stages[k].flatten(samples[:, k:])[0]
        return cls(stages, Sensors.fit(samples, rng, independent=True), scales)
