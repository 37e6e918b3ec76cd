"""Sequential principal curves analysis (Laparra, Jiménez, Camps-Valls & Malo, 2012).

Traced curves can cross, and then no longer give each point one pair of coordinates. Here each
stage is built from steps that cannot fold, so the code always inverts and has a true density.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from metamerlab.progress import Progress
from metamerlab.stimuli.discrimination.base import Floats, principal_axes
from metamerlab.stimuli.discrimination.sensors import Sensors
from metamerlab.stimuli.discrimination.splines import Spline
from metamerlab.stimuli.discrimination.unfolding import Unfolding, UnfoldingStage, spread

TRACE_ROWS = 10_000
BANDWIDTHS = (1, 0.6, 0.35, 0.2)
"""Of local PCA, in standard deviations along the leading axis."""
MIN_COSINE = 0.25
"""A curve ends where it has turned further than this from its axis."""
CONTRACTION = 0.7


@dataclass(frozen=True)
class PrincipalCurve(UnfoldingStage):
    """Gives the arc length to a point's foot on a curve, and its offset from there.

    Close to the curve the foot is the perpendicular one. Farther off, where perpendiculars would
    cross, they turn parallel.
    """

    nodes: Floats
    """Points on the curve, in the coordinates of `axes`. Past them it goes on straight."""

    def flatten(self, points: Floats) -> tuple[Floats, Floats]:
        lead, rest = np.hsplit((points - self.origin) @ self.axes, [1])
        height, slope, bend = self._at(lead[:, 0])
        offset = rest - height
        pull = self._pull(offset)
        foot = lead[:, 0] + (_lean(slope) * pull).sum(axis=1)
        stretch = 1 + (_lean_rate(slope, bend) * pull).sum(axis=1)
        length, speed = self._arc(foot)
        offset, cosine = self._squeeze(foot, offset, 1)
        return np.column_stack([length, offset]), np.log(stretch * speed * cosine)

    def bend(self, flat: Floats) -> Floats:
        lead = foot = self._arc.inverse(flat[:, 0])
        offset = self._squeeze(foot, flat[:, 1:], -1)[0]
        pull = self._pull(offset)
        for _ in range(100):
            before, lead = lead, foot - (_lean(self._at(lead)[1]) * pull).sum(axis=1)
            if abs(lead - before).max() <= 1e-14 * np.ptp(self.nodes[:, 0]):
                break
        return np.column_stack([lead, offset + self._at(lead)[0]]) @ self.axes.T + self.origin

    def _at(self, lead: Floats) -> tuple[Floats, Floats, Floats]:
        """The curve's other coordinates, and their first and second derivatives."""
        inner = lead.clip(self.nodes[0, 0], self.nodes[-1, 0])
        height, slope, bend = (self._spline(inner, order) for order in range(3))
        return height + (lead - inner)[:, None] * slope, slope, bend

    def _pull(self, offset: Floats) -> Floats:
        """The offset, kept short enough that no two points get one foot."""
        size = np.linalg.norm(offset, axis=1, keepdims=True) * self._curvature / CONTRACTION
        return np.asarray(offset / np.sqrt(np.hypot(1, size**2)))

    def _squeeze(self, foot: Floats, offset: Floats, power: int) -> tuple[Floats, Floats]:
        """From an offset along the axes to one square to the curve, or back, and the factor."""
        slope = self._at(foot)[1]
        cosine = 1 / np.sqrt(1 + (slope**2).sum(axis=1))
        share = -(cosine**2 if power > 0 else -cosine) / (1 + cosine)
        return offset + slope * (share * (slope * offset).sum(axis=1))[:, None], cosine

    @cached_property
    def _spline(self) -> Callable[[Floats, int], Floats]:
        from scipy.interpolate import CubicSpline  # It is slow to load.

        return CubicSpline(self.nodes[:, 0], self.nodes[:, 1:], bc_type="natural")

    @cached_property
    def _fine(self) -> Floats:
        steps = np.linspace(0, len(self.nodes) - 1, 16 * len(self.nodes) - 15)
        return np.asarray(np.interp(steps, np.arange(len(self.nodes)), self.nodes[:, 0]))

    @cached_property
    def _curvature(self) -> float:
        return float(np.linalg.norm(_lean_rate(*self._at(self._fine)[1:]), axis=1).max())

    @cached_property
    def _arc(self) -> Spline:
        lead = self._fine
        speed = np.sqrt(1 + (self._at(lead)[1] ** 2).sum(axis=1))
        length = np.append(0, np.cumsum(np.diff(lead) * (speed[1:] + speed[:-1]) / 2))
        return Spline(np.array([lead, length - np.interp(0, lead, length), speed]))


def _lean(slope: Floats) -> Floats:
    """How far the perpendicular foot moves along the first axis, for each unit of offset."""
    return np.asarray(slope / (1 + (slope**2).sum(axis=1, keepdims=True)))


def _lean_rate(slope: Floats, bend: Floats) -> Floats:
    speed2 = 1 + (slope**2).sum(axis=1, keepdims=True)
    return np.asarray((bend - 2 * _lean(slope) * (slope * bend).sum(axis=1)[:, None]) / speed2)


class SPCA(Unfolding):
    """Arc lengths along principal curves, weighted by the local density. γ is 1 until `tuned`."""

    name: ClassVar = "spca"
    dimension_range: ClassVar = (2, 4)
    stage: ClassVar = PrincipalCurve

    @classmethod
    def fit(
        cls,
        samples: ArrayLike,
        rng: np.random.Generator,
        progress: Progress | None = None,
        *,
        along_columns: bool = False,
        bandwidths: Sequence[float] = BANDWIDTHS,
    ) -> Self:
        """Curves set out along the principal axes, or `along_columns` in their order.

        Each is traced at all the `bandwidths`, and one is chosen. With none, they are straight.
        """
        samples = cls._prepared(samples, rng)
        scales = spread(samples)
        stages: list[UnfoldingStage] = []
        for k in range(samples.shape[1] - 1):
            rest = samples[:TRACE_ROWS, k:]
            start = np.eye(rest.shape[1]) if along_columns else principal_axes(rest)
            stages.append(_principal_curve(rest, start, bandwidths))
            samples[:, k:] = stages[k].flatten(samples[:, k:])[0]
        return cls(stages, Sensors.fit(samples, rng, independent=False), scales, 1)


def _principal_curve(samples: Floats, axes: Floats, bandwidths: Sequence[float]) -> PrincipalCurve:
    """The smoothest curve, a line included, that no finer one brings 5% closer to the samples."""
    scale = float(spread(samples @ axes[:, 0]))
    center = np.median(samples, axis=0)
    curves = [PrincipalCurve(center, axes, np.outer([-scale, scale], np.eye(len(axes))[0]))]
    for width in scale * np.array(bandwidths):
        # The median of a bent cloud can lie off it, so start from the samples that are closest.
        nearest = np.linalg.norm(samples - center, axis=1).argsort()[: 1 + len(samples) // 200]
        start, heading = samples[nearest[-1]], axes[:, 0]
        for _ in range(10):
            start, heading, _ = _settle(samples, start, heading, width)
        back, forth = (_trace(samples, start, sign * heading, width) for sign in (-1, 1))
        if curve := _through(np.array([*back[::-1], start, *forth]), len(back), axes):
            curves.append(_centered(curve, samples))
    feet = (curve.bend(curve.flatten(samples)[0] * np.eye(len(axes))[0]) for curve in curves)
    errors = [np.linalg.norm(samples - foot, axis=1).mean() for foot in feet]
    return curves[int(np.argmax(np.array(errors) <= 1.05 * min(errors)))]


def _settle(
    samples: Floats, point: Floats, heading: Floats, width: float
) -> tuple[Floats, Floats, float]:
    """Local PCA: the point moved sideways to the local mean, the new heading, and the support."""
    offsets = (samples - point) / width
    weights = np.exp(-np.square(offsets).sum(axis=1) / 2) + 1e-300
    support, mean = weights.sum(), np.average(offsets, axis=0, weights=weights)
    covariance = (offsets - mean).T * weights @ (offsets - mean) / support
    # Steps of the power method turn toward the leading axis only as far as there clearly is one.
    covariance += np.eye(len(point)) * (np.trace(covariance) + 1e-9) * 20 / (support + 1)
    heading = np.linalg.matrix_power(covariance, 4) @ heading
    heading /= np.linalg.norm(heading)
    sideways = (mean - heading * (mean @ heading)) * support / (support + 5)
    return point + width * sideways, heading, support


def _trace(samples: Floats, point: Floats, heading: Floats, width: float) -> list[Floats]:
    """Points a bandwidth apart, from the one after `point` to where the samples run out."""
    points: list[Floats] = []
    for step in range(60):
        point, heading, support = _settle(samples, point + heading * width / 2, heading, width)
        if support < 5:
            break
        if step % 2:
            points.append(point)
    return points


def _through(points: Floats, start: int, axes: Floats) -> PrincipalCurve | None:
    """The curve through as many points about the one at `start` as advance along one axis."""
    while 0 < start < len(points) - 1:
        steps = np.diff(points, axis=0)
        steps /= np.linalg.norm(steps, axis=1, keepdims=True)
        # The axis lies midway between the two steps that differ most.
        pair = np.array(divmod((steps @ steps.T).argmin(), len(steps)))
        frame, signs = np.linalg.qr(np.column_stack([steps[pair].sum(axis=0), axes[:, 1:]]))
        frame *= np.where(np.diag(signs) < 0, -1, 1)
        if (steps @ frame[:, 0]).min() >= MIN_COSINE:
            return PrincipalCurve(points[start], frame, (points - points[start]) @ frame)
        early = pair.mean() < start - 0.5
        points, start = (points[1:], start - 1) if early else (points[:-1], start)
    return None


def _centered(curve: PrincipalCurve, samples: Floats) -> PrincipalCurve:
    """Local means lie inside a bend, so move each node by the offsets of the samples around it."""
    lead, rest = np.hsplit((samples - curve.origin) @ curve.axes, [1])
    along = curve.nodes[:, :1]
    weights = np.exp(-np.square((lead.T - along) / np.gradient(along, axis=0)) / 2)
    weights /= weights.sum(axis=1, keepdims=True) + 10
    for _ in range(3):
        shift = weights @ (rest - curve._at(lead[:, 0])[0])
        curve = replace(curve, nodes=np.hstack([along, curve.nodes[:, 1:] + shift]))
    return curve
