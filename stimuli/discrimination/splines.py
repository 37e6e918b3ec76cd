"""Smooth rising functions of one variable, and fitting one that makes samples Gaussian."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from metamerlab.stimuli.discrimination.base import Arrays, Floats

SPLIT = 2.1
"""The Kolmogorov-Smirnov statistic at which an interval gets another knot."""
REFINEMENTS = 2


@dataclass(frozen=True)
class Spline:
    """A rational quadratic between each two knots, which maps the real line onto itself."""

    knots: Floats
    """Three rows: x, y and the slope."""
    heavy: bool = False
    """Whether it goes on as a logarithm past its ends, and not as a line."""

    def __call__(self, x: Floats) -> tuple[Floats, Floats]:
        """The values and the slopes."""
        inner = x.clip(self.knots[0, 0], self.knots[0, -1])
        x0, y0, width, height, left, right = self._pieces(0, inner)
        t = (inner - x0) / width
        mixed = t * (1 - t)
        below = 1 + (left + right - 2) * mixed
        y = y0 + height * (t * t + left * mixed) / below
        slope = height / width * (right * t * t + 2 * mixed + left * (1 - t) ** 2) / below**2
        past = (x - inner) * slope
        if self.heavy:
            return y + np.sign(past) * np.log1p(abs(past)), slope / (1 + abs(past))
        return y + past, slope

    def inverse(self, y: Floats) -> Floats:
        """The x of each value."""
        inner = y.clip(self.knots[1, 0], self.knots[1, -1])
        x0, y0, width, height, left, right = self._pieces(1, inner)
        share = (inner - y0) / height
        past = y - inner
        b = left - share * (left + right - 2)
        t = 2 * share / (b + np.sqrt(np.maximum(b * b + 4 * (1 - b) * share, 0)))
        if self.heavy:
            past = np.sign(past) * np.expm1(np.minimum(abs(past), 500))
        return np.asarray(x0 + t * width + past / np.where(past < 0, *self.knots[2, [0, -1]]))

    def _pieces(self, row: int, values: Floats) -> list[Floats]:
        """Each value's interval: its corner, its size, and its end slopes over its mean slope."""
        x, y, slope = self.knots
        width, height = np.diff(x), np.diff(y)
        table = x, y, width, height, slope[:-1] * width / height, slope[1:] * width / height
        index = np.searchsorted(self.knots[row, 1:-1], values)
        return [column.take(index) for column in table]

    @classmethod
    def through(cls, x: Floats, y: Floats, *, heavy: bool = False) -> Self:
        """Through rising points, with slopes that do not overshoot."""
        rise, secant = np.diff(y), np.diff(y) / np.diff(x)
        inner = (rise[1:] + rise[:-1]) / (rise[1:] / secant[:-1] + rise[:-1] / secant[1:])
        inner = np.minimum(inner, 3 * np.minimum(secant[1:], secant[:-1]))
        ends = secant[[0, -1]]
        if heavy and len(inner):
            ends = ends * np.minimum(ends / inner[[0, -1]], 2)
        return cls(np.array([x, y, [ends[0], *inner, ends[1]]]), heavy)


def gaussianizer(samples: Floats, *, heavy: bool) -> tuple[Spline, float]:
    """The simplest spline that makes samples standard normal, and its gain in nats a sample.

    Knots are added where the samples depart from the fit by more than chance. The gain is over
    leaving the samples as they are, less what the knots would gain from noise.
    """
    count = len(samples)
    ordered = np.sort(samples)
    reach = -ndtri(1 / (count + 1))
    shares = np.concatenate([np.linspace(0, 1, 1500), ndtr(np.linspace(-reach, reach, 200))])
    ranks = np.unique(np.rint(shares * (count + 1) - 1).clip(0, count - 1).astype(int))
    x, first = np.unique(ordered[ranks], return_index=True)
    share = (ranks[first] + 1) / (count + 1)
    z = ndtri(share)
    weight = np.gradient(np.concatenate([[0], share, [1]]))[1:-1]
    weight /= weight.sum()
    chosen = np.unique(np.searchsorted(z, [-np.inf, -1, 1, np.inf]).clip(0, len(x) - 1))
    for _ in range(12):
        spline = Spline.through(x[chosen], z[chosen], heavy=heavy)
        piece = np.searchsorted(x[chosen[1:-1]], x)
        misfit = abs(ndtr(spline(x)[0]) - share) * np.sqrt(count / np.diff(share[chosen])[piece])
        worst = np.lexsort((misfit, piece))[chosen[1:]]
        if not len(worst := worst[misfit[worst] > SPLIT]):
            break
        chosen = np.union1d(chosen, worst)
    ends = np.array([-1, 1]) * max(reach, 3)
    line = Spline.through(ordered.mean() + ordered.std() * ends, ends, heavy=heavy)
    fits = line, _refined(spline, x, weight, count)
    scores = [weight @ _log_likelihood(fit, x) - fit.knots.size / count for fit in fits]
    return fits[int(np.argmax(scores))], float(max(scores) + weight @ x**2 / 2)


def _log_likelihood(spline: Spline, x: Floats) -> Floats:
    y, slope = spline(x)
    return np.log(slope) - y * y / 2


def _refined(spline: Spline, x: Floats, weight: Floats, count: int) -> Spline:
    """The knots' heights and slopes moved toward the greatest likelihood, by Fisher scoring."""
    size = spline.knots.shape[1]
    piece = np.searchsorted(spline.knots[0, 1:-1], x)
    rise = np.diff(spline.knots[1])
    room = 0.1 * np.minimum(np.append(rise, np.inf), np.append(np.inf, rise))

    def moved(start: Spline, step: Floats) -> Spline:
        at, y, slope = start.knots
        return Spline(
            np.array([at, y + room * step[:size], slope * np.exp(step[size:])]), start.heavy
        )

    now = _log_likelihood(spline, x)
    for _ in range(REFINEMENTS):
        # A sample depends on two knots alone, so all the even ones are tried at once, then the odd.
        scores = np.zeros((2 * size, len(x)))
        for kind, parity in np.ndindex(2, 2):
            step = np.zeros((2, size))
            step[kind, parity::2] = 1e-5
            change = _log_likelihood(moved(spline, step.ravel()), x) - now
            scores[kind * size + piece + (piece + parity) % 2, np.arange(len(x))] = change / 1e-5
        information = scores * weight @ scores.T + np.eye(2 * size) / count
        step = np.linalg.solve(information, scores @ weight).clip(-1, 1)
        for tried in (moved(spline, step * share) for share in (1, 0.3)):
            if weight @ (then := _log_likelihood(tried, x)) > weight @ now:
                spline, now = tried, then
                break
    return spline


def normal_log_density(z: Floats) -> Floats:
    """Of each row, under independent standard normals."""
    return np.asarray(-(z * z + np.log(2 * np.pi)).sum(axis=1) / 2)


def by_column(splines: Sequence[Spline], points: Floats) -> tuple[Floats, Floats]:
    """Each column through its own spline: the values and the slopes."""
    values, slopes = zip(*(s(x) for s, x in zip(splines, points.T, strict=True)), strict=True)
    return np.array(values).T, np.array(slopes).T


def pack(splines: Sequence[Spline]) -> Arrays:
    """Splines as arrays to store."""
    return {
        "knots": np.hstack([spline.knots for spline in splines]),
        "knot_counts": np.array([spline.knots.shape[1] for spline in splines], np.int64),
        "heavy": np.array([spline.heavy for spline in splines], np.uint8),
    }


def unpack(arrays: Arrays) -> list[Spline]:
    """Undo `pack`."""
    parts = np.split(arrays["knots"], np.cumsum(arrays["knot_counts"])[:-1], axis=1)
    return [Spline(part, bool(heavy)) for part, heavy in zip(parts, arrays["heavy"], strict=True)]
