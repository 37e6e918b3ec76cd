"""Responses along unfolded coordinates: lengths, weighted by a power of the density."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from metamerlab.stimuli.discrimination.base import Arrays, Floats
from metamerlab.stimuli.discrimination.splines import Spline, by_column, gaussianizer, pack, unpack

MIXTURE_ROWS = 20_000
FLOOR = 1e-7
"""The least density that a sensor allows for, as a share of its greatest, so that it inverts."""


@dataclass(frozen=True)
class Sensors:
    """One for each coordinate, adapted to that coordinate's density given those before it.

    The density is a mixture of Gaussians in coordinates that are Gaussian one by one.
    """

    splines: list[Spline]
    weights: Floats
    means: Floats
    """Of shape (components, dimensions), as is `spreads`."""
    spreads: Floats

    @classmethod
    def fit(cls, samples: Floats, rng: np.random.Generator, *, independent: bool) -> Self:
        """With `independent`, each sensor ignores the other coordinates."""
        splines = [gaussianizer(column, heavy=True)[0] for column in samples.T]
        z = by_column(splines, samples[:MIXTURE_ROWS])[0]

        def evidence(fit: tuple[Floats, Floats, Floats]) -> float:
            cost = np.log(len(z)) / 2 * sum(part.size for part in fit)
            return float(logsumexp(_log_joint(z, *fit), axis=1).sum() - cost)

        best = np.ones(1), np.zeros_like(z[:1]), np.ones_like(z[:1])
        for size in () if independent else (size for size in (3, 8, 20, 48) if 30 * size <= len(z)):
            if evidence(fit := _mixture(z, size, rng)) > evidence(best):
                best = fit
            elif size >= 20:
                break
        return cls(splines, *best)

    def arrays(self) -> Arrays:
        """To store."""
        mixture = {"weights": self.weights, "means": self.means, "spreads": self.spreads}
        return {**pack(self.splines), **mixture}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Undo `arrays`."""
        return cls(unpack(arrays), arrays["weights"], arrays["means"], arrays["spreads"])

    def log_density(self, points: Floats) -> Floats:
        """Of the unfolded coordinates."""
        z, slopes = by_column(self.splines, points)
        joint = _log_joint(z, self.weights, self.means, self.spreads)
        return np.asarray(logsumexp(joint, axis=1) + np.log(slopes).sum(axis=1))

    def respond(self, points: Floats, gamma: float) -> Floats:
        """The integral of density^γ from 0 to each coordinate."""
        responses = np.empty_like(points)
        for k, (grid, slope, area) in enumerate(self._curves(points, gamma)):
            inner = points[:, k].clip(grid[0], grid[-1])
            cell = np.searchsorted(grid[1:-1], inner)
            start, left, bend = _cell(grid, slope, area, cell)
            run = inner - grid[cell]
            past = (points[:, k] - inner) * (left + bend * run)
            responses[:, k] = start + run * (left + bend * run / 2) + past
        return responses

    def decode(self, responses: Floats, gamma: float) -> Floats:
        """Undo `respond`."""
        points = np.empty_like(responses)
        for k, (grid, slope, area) in enumerate(self._curves(points, gamma)):
            inner = responses[:, k].clip(area[:, 0], area[:, -1])
            cell = (area[:, 1:-1] < inner[:, None]).sum(axis=1)
            start, left, bend = _cell(grid, slope, area, cell)
            final = np.sqrt(np.maximum(left**2 + 2 * bend * (inner - start), 0))
            past = responses[:, k] - inner
            past /= np.where(past < 0, slope[:, 0], slope[:, -1])
            points[:, k] = grid[cell] + 2 * (inner - start) / (left + final) + past
        return points

    def _curves(self, points: Floats, gamma: float) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each sensor: a grid, and each point's slope and response all along it.

        A column of `points` is read only after its own sensor has been yielded.
        """
        belief = np.log(self.weights)[None]
        for k, (grid, densities) in enumerate(self._grids):
            density = softmax(belief, axis=1) @ densities
            slope = (density + FLOOR * density.max(axis=1, keepdims=True)) ** gamma
            area = np.zeros_like(slope)
            np.cumsum((slope[:, 1:] + slope[:, :-1]) * (np.diff(grid) / 2), axis=1, out=area[:, 1:])
            yield grid, slope, area - area[:, [np.searchsorted(grid, 0)]]
            if len(self.weights) > 1:
                belief = belief + self._log_components(k, self.splines[k](points[:, k])[0])

    def _log_components(self, k: int, z: Floats) -> Floats:
        return _log_joint(z[:, None], np.ones(1), self.means[:, [k]], self.spreads[:, [k]])

    @cached_property
    def _grids(self) -> list[tuple[Floats, Floats]]:
        """For each coordinate: points, 0 among them, and each component's density at those."""
        grids = []
        for k, spline in enumerate(self.splines):
            x = spline.knots[0]
            # Slopes change fastest beside the knots.
            within = x[:-1, None] + np.diff(x)[:, None] * [0, 0.02, 0.15, 0.5, 0.85, 0.98]
            grid = np.unique([0, *within.ravel(), *spline.inverse(np.linspace(-4.8, 4.8, 96))])
            z, slope = spline(grid)
            grids.append((grid, np.exp(self._log_components(k, z)).T * slope))
        return grids


def _cell(grid: Floats, slope: Floats, area: Floats, cell: np.ndarray) -> tuple[Floats, ...]:
    """The response at the start of each point's cell, its slope there, and the slope's rise."""
    row = np.arange(len(slope))
    left, right = slope[row, cell], slope[row, cell + 1]
    return area[row, cell], left, (right - left) / np.diff(grid)[cell]


def _log_joint(z: Floats, weights: Floats, means: Floats, spreads: Floats) -> Floats:
    """Of each point (rows) and each component (columns)."""
    precision = spreads**-2
    constant = (means**2 * precision + np.log(2 * np.pi * spreads**2)).sum(axis=1) / 2
    linear = np.hstack([z, z * z]) @ np.hstack([means * precision, -precision / 2]).T
    return np.asarray(linear + (np.log(weights) - constant))


def _mixture(z: Floats, size: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Weights, means and spreads, by EM. A last broad component covers what no sample reached."""
    weights, means = np.full(size, 1 / size), z[rng.choice(len(z), size, replace=False)]
    spreads = np.full_like(means, 0.7)
    for _ in range(60):
        shares = softmax(_log_joint(z, weights, means, spreads).astype(np.float32), axis=1)
        # One imagined sample in each component keeps it from collapsing.
        counts = shares.sum(axis=0, dtype=float)[:, None] + 1
        first, second = np.hsplit(shares.T @ np.hstack([z, z * z], dtype=np.float32) / counts, 2)
        weights, means = counts[:, 0] / counts.sum(), first
        spreads = np.sqrt(np.maximum(second - first**2, 0) + 0.2 / counts)
    weights = np.append(weights, 3 / len(z))
    broad = np.full_like(z[:1], 1.5)
    return weights / weights.sum(), np.vstack([means, 0 * broad]), np.vstack([spreads, broad])
