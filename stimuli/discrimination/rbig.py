"""Rotation-based iterative Gaussianization (Laparra, Camps-Valls & Malo, 2011)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from metamerlab.progress import Progress
from metamerlab.stimuli.discrimination.base import Arrays, Code, Floats, principal_axes
from metamerlab.stimuli.discrimination.splines import (
    Spline,
    by_column,
    gaussianizer,
    normal_log_density,
    pack,
    unpack,
)

MAX_LAYERS = 100
PATIENCE = 8
SEARCH_ROWS = 8000
HELD_OUT = 0.15
"""The share of the samples that decides how many layers are kept."""
MIN_GAIN = 0.001
"""In nats for each dimension. Training stops when `PATIENCE` layers have gained less."""
SAME = Spline(np.array([[-4.0, 4], [-4, 4], [1, 1]]))


class Layer(NamedTuple):
    """Points times a matrix, and then a spline for each column."""

    matrix: Floats
    splines: list[Spline]

    def apply(self, points: Floats) -> tuple[Floats, Floats]:
        """The new points, and the logarithm of the factor by which volume grows at each."""
        values, slopes = by_column(self.splines, points @ self.matrix)
        return values, np.log(slopes).sum(axis=1) + np.linalg.slogdet(self.matrix)[1]


@dataclass(frozen=True)
class RBIG(Code):
    """Alternates rotation with Gaussianizing each coordinate. Its responses are standard normal."""

    name: ClassVar = "rbig"
    center: Floats
    layers: list[Layer]

    @property
    def dimensions(self) -> int:
        return len(self.center)

    def arrays(self) -> Arrays:
        splines = pack([spline for layer in self.layers for spline in layer.splines])
        matrices = np.array([layer.matrix for layer in self.layers])
        return {"center": self.center, "matrices": matrices, **splines}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        splines = iter(unpack(arrays))
        return cls(
            arrays["center"], [Layer(m, [next(splines) for _ in m]) for m in arrays["matrices"]]
        )

    @classmethod
    def fit(
        cls, samples: ArrayLike, rng: np.random.Generator, progress: Progress | None = None
    ) -> Self:
        samples = cls._prepared(samples, rng)
        center = np.median(samples, axis=0)
        held, training = np.split(samples - center, [int(HELD_OUT * len(samples))])
        starts = list(_starts(training, rng))
        grown: list[tuple[float, list[Layer]]] = []
        for first in starts:
            if progress:
                progress(len(grown), len(starts))
            grown.append(_grow(training, held, first, rng))
        if progress:
            progress(len(grown), len(starts))
        return cls(center, max(grown, key=lambda found: found[0])[1])

    def _forward(self, points: Floats) -> tuple[Floats, Floats]:
        """The responses and the log density."""
        z, growth = points - self.center, np.zeros(len(points))
        for layer in self.layers:
            z, more = layer.apply(z)
            growth += more
        return z, growth + normal_log_density(z)

    def _transform(self, points: Floats) -> Floats:
        return self._forward(points)[0]

    def _log_density(self, points: Floats) -> Floats:
        return self._forward(points)[1]

    def _inverse(self, responses: Floats) -> Floats:
        for matrix, splines in reversed(self.layers):
            columns = [spline.inverse(y) for spline, y in zip(splines, responses.T, strict=True)]
            responses = np.array(columns).T @ np.linalg.inv(matrix)
        return responses + self.center

    def _jacobian(self, points: Floats) -> Floats:
        z, jacobian = points - self.center, np.eye(self.dimensions)
        for matrix, splines in self.layers:
            z, slopes = by_column(splines, z @ matrix)
            jacobian = slopes[:, :, None] * (matrix.T @ jacobian)
        return jacobian

    def _sensitivity(self, points: Floats, gamma: float) -> Floats:
        # Uniform responses would be denser than Gaussian ones by the Gaussian's density.
        _, gains, axes = np.linalg.svd(self._jacobian(points))
        gains *= np.exp(normal_log_density(self._transform(points)) / self.dimensions)[:, None]
        return np.asarray(gains[:, :, None] ** gamma * axes)


def _starts(samples: Floats, rng: np.random.Generator) -> Iterator[Layer]:
    """First layers, each the best for some data. Only they have heavy tails, which would compound.

    The columns are Gaussianized as they are, or once unmixed, or are only unmixed.
    """

    def whole(matrix: Floats) -> Layer:
        return Layer(matrix, [gaussianizer(x, heavy=True)[0] for x in (samples @ matrix).T])

    yield whole(np.eye(width := samples.shape[1]))
    if width > 1:
        scale = 1 / samples.std(axis=0)
        matrix = scale[:, None] * principal_axes(samples * scale)
        matrix /= (samples @ matrix).std(axis=0)
        matrix = matrix @ _rotation(samples @ matrix, rng, steps=40)
        yield whole(matrix)
        yield Layer(matrix, [replace(SAME, heavy=True)] * width)


def _grow(
    training: Floats, held: Floats, layer: Layer, rng: np.random.Generator
) -> tuple[float, list[Layer]]:
    """The best held-out log-likelihood, and the layers that reach it."""
    layers: list[Layer] = []
    scores: list[float] = []
    growth = 0.0
    width = training.shape[1]
    while len(layers) < MAX_LAYERS:
        layers.append(layer)
        training = by_column(layer.splines, training @ layer.matrix)[0]
        held, more = layer.apply(held)
        growth += more.mean()
        scores.append(growth + normal_log_density(held).mean())
        if width == 1 or max(scores) < max(scores[:-PATIENCE], default=-np.inf) + MIN_GAIN * width:
            break
        rotation = _rotation(training, rng)
        layer = Layer(rotation, [_halfway(column) for column in (training @ rotation).T])
    # Layers that gain next to nothing would only roughen the Jacobian.
    kept = int(np.argmax(np.array(scores) > max(scores) - MIN_GAIN * width))
    return scores[kept], layers[: kept + 1]


def _halfway(samples: Floats) -> Spline:
    """Half of a Gaussianization, which learns less noise than all of it. Its tails have slope 1."""
    spline, gain = gaussianizer(samples, heavy=False)
    if gain <= 0:
        return SAME
    x, y, slope = spline.knots
    points = np.array([x, (x + y) / 2])
    points = np.hstack([points[:, :1] - 0.5, points, points[:, -1:] + 0.5])
    return Spline(np.vstack([points, [1, *(1 + slope) / 2, 1]]))


def _rotation(points: Floats, rng: np.random.Generator, steps: int = 20) -> Floats:
    """One whose coordinates are far from Gaussian, by the mean squared error of their quantiles.

    The best of the principal axes and a few random rotations is improved by gradient ascent.
    """
    if len(points) > SEARCH_ROWS:
        points = points[rng.integers(len(points), size=SEARCH_ROWS)]
    count, width = points.shape
    normal = ndtri((np.arange(count) + 0.5) / count)

    def judged(rotation: Floats) -> tuple[float, Floats, Floats]:
        error = rotation.T @ points.T
        for row in error:
            row[row.argsort()] -= normal
        return float(np.square(error).sum()), rotation, error

    random = np.linalg.qr(rng.normal(size=(3, width, width)))[0]
    best = max(map(judged, [principal_axes(points), *random]), key=lambda t: t[0])
    step = 0.3
    for _ in range(steps):
        turn = best[1].T @ points.T @ best[2].T
        turn -= turn.T
        left, _, right = np.linalg.svd(np.eye(width) + step * turn / (abs(turn).max() or 1))
        tried = judged(best[1] @ left @ right)
        best, step = (tried, step * 1.3) if tried[0] > best[0] else (best, step / 3)
    return best[1]
