"""Codes that straighten one curve after another, and put a sensor along each."""

from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from metamerlab.errors import InputError
from metamerlab.stimuli.discrimination.base import Arrays, Code, Floats
from metamerlab.stimuli.discrimination.sensors import Sensors


@dataclass(frozen=True)
class UnfoldingStage:
    """Straightens one curve, which becomes the first of the coordinates."""

    origin: Floats
    axes: Floats
    """Orthonormal columns. The curve is a function of position along the first."""

    @abstractmethod
    def flatten(self, points: Floats) -> tuple[Floats, Floats]:
        """The new coordinates, and the logarithm of the factor by which volume grows."""

    @abstractmethod
    def bend(self, flat: Floats) -> Floats:
        """Undo `flatten`."""


@dataclass(frozen=True)
class Unfolding(Code):
    """Each stage works on what the earlier ones left over."""

    stage: ClassVar[type[UnfoldingStage]]
    stages: list[UnfoldingStage]
    sensors: Sensors
    scales: Floats
    """A typical spread of each of the stimulus's coordinates."""
    gamma: float = 0
    """Responses are lengths weighted by this power of the density. At 0 they are plain lengths."""

    def tuned(self, gamma: float) -> Self:
        """The same code with another γ: 1 for infomax, and ⅓ for the least quantization error."""
        if not 0 <= gamma <= 1:
            raise InputError(f"γ must be from 0 to 1, not {gamma}.")
        return replace(self, gamma=gamma)

    def reduce(self, points: ArrayLike, kept: int) -> Floats:
        """The points as their first `kept` unfolded coordinates alone give them back."""
        mask = np.arange(self.dimensions) < kept
        return self._each(lambda part: self._fold(self._unfold(part)[0] * mask), points)

    @property
    def dimensions(self) -> int:
        return len(self.scales)

    def arrays(self) -> Arrays:
        stages = {
            f"{field.name} {k}": getattr(stage, field.name)
            for k, stage in enumerate(self.stages)
            for field in fields(stage)
        }
        own = {"scales": self.scales, "gamma": np.array([self.gamma], float)}
        return {**stages, **self.sensors.arrays(), **own}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        stages = [
            cls.stage(*(arrays[f"{field.name} {k}"] for field in fields(cls.stage)))
            for k in range(len(arrays["scales"]) - 1)
        ]
        return cls(stages, Sensors.from_arrays(arrays), arrays["scales"], float(arrays["gamma"][0]))

    def _unfold(self, points: Floats) -> tuple[Floats, Floats]:
        flat, growth = points.copy(), np.zeros(len(points))
        for k, stage in enumerate(self.stages):
            flat[:, k:], more = stage.flatten(flat[:, k:])
            growth += more
        return flat, growth

    def _fold(self, flat: Floats) -> Floats:
        points = flat.copy()
        for k, stage in reversed(list(enumerate(self.stages))):
            points[:, k:] = stage.bend(points[:, k:])
        return points

    def _transform(self, points: Floats) -> Floats:
        flat = self._unfold(points)[0]
        return self.sensors.respond(flat, self.gamma) if self.gamma else flat

    def _inverse(self, responses: Floats) -> Floats:
        return self._fold(self.sensors.decode(responses, self.gamma) if self.gamma else responses)

    def _log_density(self, points: Floats) -> Floats:
        flat, growth = self._unfold(points)
        return self.sensors.log_density(flat) + growth

    def _jacobian(self, points: Floats) -> Floats:
        """By central differences, which the smooth maps allow."""
        columns = []
        for k, axis in enumerate(np.eye(self.dimensions)):
            step = np.maximum(1e-5 * self.scales[k], 1e-12 * abs(points[:, [k]])) * axis
            above, below = points + step, points - step
            change = self._transform(above) - self._transform(below)
            columns.append(change / (above - below)[:, [k]])
        return np.stack(columns, axis=2)

    def _sensitivity(self, points: Floats, gamma: float) -> Floats:
        return self.tuned(gamma)._jacobian(points)


def spread(samples: Floats) -> Floats:
    """Of each column: its standard deviation if it is Gaussian, but unmoved by outliers."""
    return np.asarray(np.ptp(np.quantile(samples, [0.05, 0.95], axis=0), axis=0) / 3.29)
