"""Curved opponent sensors, and how a biased environment shifts them."""

from dataclasses import dataclass

import numpy as np

from metamerlab.stimuli.discrimination.base import GAMMA, Floats, principal_axes
from metamerlab.stimuli.discrimination.ppa import PPA
from metamerlab.stimuli.discrimination.spca import SPCA


@dataclass(frozen=True)
class Opponents:
    """The colors, in u′v′, that drive one of PPA's sensors and not the other."""

    curves: Floats
    """(sensors, points, 2), over the middle 99% of each sensor's responses."""
    turn_deg: float
    """Between the chords of the first curve's two halves. PPA's last sensor is always straight."""
    error: float
    """The mean squared error of held-out colors from the first sensor alone, over that of PCA."""


@dataclass(frozen=True)
class Aftereffect:
    """SPCA's error-minimizing sensors, in all the colors and in the redder half of them."""

    adapting: Floats
    white: Floats
    """The color that gives no response before adaptation."""
    appearance: Floats
    """The color that gave, before, the responses that `white` gives after."""
    lengths: Floats
    """(sensors, points): distances from `white` in u′v′, along each unadapted sensor's curve."""
    before: Floats
    """Each sensor's responses there."""
    after: Floats
    steepest_u: tuple[float, float]
    """The u′ at which the first sensor is most sensitive, before and after."""


def opponent_sensors(uv: Floats, rng: np.random.Generator) -> Opponents:
    """Fit PPA to four fifths of the colors, and test it on the rest."""
    held, training = np.split(rng.permutation(uv), [len(uv) // 5])
    code = PPA.fit(training, rng)
    spans = _spans(code.transform(training))
    curves = np.array([code.inverse(spans * axis) for axis in np.eye(2)])
    first, last = (complex(*step) for step in np.diff(curves[0, [0, 100, -1]], axis=0))
    straight = np.square((held - training.mean(axis=0)) @ principal_axes(training)[:, 1]).sum()
    error = np.square(code.reduce(held, 1) - held).sum() / straight
    return Opponents(curves, abs(float(np.angle(last / first, deg=True))), float(error))


def aftereffect(
    uv: Floats, rng: np.random.Generator, adapting: Floats | None = None
) -> Aftereffect:
    """Fit again to the `adapting` colors, by default those with u′ above its median."""
    adapting = uv[uv[:, 0] > np.median(uv[:, 0])] if adapting is None else adapting
    plain, adapted = (SPCA.fit(x, rng, along_columns=True).tuned(0) for x in (uv, adapting))
    old, new = plain.tuned(GAMMA["errormin"]), adapted.tuned(GAMMA["errormin"])
    lengths = _spans(plain.transform(uv))
    probes = np.array([plain.inverse(lengths * axis) for axis in np.eye(2)])
    before, after = (
        np.array([code.transform(curve)[:, k] for k, curve in enumerate(probes)])
        for code in (old, new)
    )
    # The tenth of the first curve over which the response rises most.
    was, now = (probes[0, 10 + (r[0, 20:] - r[0, :-20]).argmax(), 0] for r in (before, after))
    white = old.inverse([[0, 0]])
    seen = old.inverse(new.transform(white))
    return Aftereffect(adapting, white[0], seen[0], lengths.T, before, after, (was, now))


def _spans(responses: Floats) -> Floats:
    """200 even steps over the middle 99% of each column."""
    low, high = np.quantile(responses, [0.005, 0.995], axis=0)
    return np.asarray(np.linspace(low, high, 200))
