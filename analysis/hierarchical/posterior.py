"""The hierarchical model in numpyro, and its sampler.

The model is that of Broderick et al., with condition effects added. It is written in coordinates
that leave the posterior unchanged and make it quick to sample:

- Responses enter as counts.
- Effects sum to zero. Their mean, which the data cannot tell from the population's, is integrated
  out and drawn afterwards.
- An effect is sampled as it is where the data pin it down, and relative to its family's spread
  where they do not, with a smooth change between.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy import special
from numpy.typing import NDArray
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.distributions.transforms import ZeroSumTransform
from numpyro.infer import MCMC, NUTS, init_to_uniform
from scipy.special import ndtri

from metamerlab.analysis.hierarchical.priors import Priors
from metamerlab.analysis.likelihood import SMALLEST, Array
from metamerlab.analysis.likelihood.model import CurveModel
from metamerlab.analysis.likelihood.observer import ScalingModel
from metamerlab.analysis.likelihood.sigmoid import Shape, Sigmoid, says_yes
from metamerlab.psychometric import proportion_correct

_UNIT = 0.1
_STEPS_PER_D, _MAX_D = 256, 16
_STEEPEST_START = 2.3
"""A pooled fit may be a step, at which a chain would find no slope to follow."""
_MARGIN = 1e-6
"""Single precision tells no proportion nearer to 0 or 1 from them."""
_SHAPES = {
    "normal": Shape(special.ndtr, special.ndtri),
    "logistic": Shape(special.expit, special.logit),
    "weibull": Shape(
        lambda z: -jnp.expm1(-jnp.exp(jnp.minimum(z, 30))), lambda p: jnp.log(-jnp.log1p(-p))
    ),
}


@dataclass(frozen=True)
class Cells:
    """Counts as (curves, levels), padded with no trials, and the numbers of each curve's
    observer, image and condition."""

    level: Array
    n_correct: Array
    n_trials: Array
    blank: Array
    """1 for the trials that had no signal, whose level means nothing."""
    observer: NDArray[np.intp]
    image: NDArray[np.intp]
    condition: NDArray[np.intp]


@dataclass(frozen=True)
class Draws:
    """Draws as (chains × draws, ...). A last axis of 2 is the location and the steepness."""

    population: Array
    """(draws, conditions, 2): the mean over all observers and images that might be drawn."""
    tested: Array
    """(draws, 2): the mean over the observers, images and conditions tested."""
    effects: Mapping[str, Array]
    """By family, (draws, levels, 2), about `tested`."""
    spreads: Mapping[str, Array]
    lapse: Array
    """(draws, observers)."""
    chains: int
    r_hat: float
    effective_samples: float
    divergences: int


@dataclass(frozen=True)
class _Family:
    """Effects of observers or images on one term: the grand mean, or a condition's shift."""

    name: str
    term: int
    index: NDArray[np.intp]
    error: Array
    """Roughly the standard error with which the data give one effect."""

    @property
    def size(self) -> int:
        return int(self.index.max()) + 1


class Hierarchy:
    """The numpyro model of `cells`, started near `guess`, a pooled fit's coordinates."""

    def __init__(self, cells: Cells, curve: CurveModel, priors: Priors, guess: Array) -> None:
        self.cells = cells
        self.curve = curve
        count = cells.condition.max() + 1
        self.coding = np.hstack([np.ones((count, 1)), np.eye(count)[:, 1:] - 1 / count])
        self.priors = priors
        self.prior, self.variance = priors.normal(count)
        self.guess = np.zeros((count, 2))
        self.guess[0] = guess[0], min(guess[1], _STEEPEST_START)
        points = np.tile([*self.guess[0], 0.02, *guess[3:]], (3, 1))
        points[[0, 1], [0, 1]] += 1e-4
        p = curve.predict(points, np.where(cells.blank, np.nan, cells.level).ravel())
        slopes = (p[:2] - p[2]) / 1e-4
        terms = [("observer", 0, cells.observer), ("image", 0, cells.image)]
        terms += [(f"observer shift {k}", k, cells.observer) for k in range(1, count)]
        self.families = []
        for name, term, index in terms:
            trials = cells.n_trials * self.coding[cells.condition, term, None] ** 2
            weight = trials.ravel() / (p[2] * (1 - p[2])).clip(SMALLEST)
            information = (slopes * weight) @ slopes.T / (index.max() + 1) + np.eye(2)
            if index.max() > 0:
                error = np.sqrt(np.diag(np.linalg.inv(information)))
                self.families.append(_Family(name, term, index, error))

    def __call__(self) -> None:
        cells, design = self.cells, self.coding[self.cells.condition]
        variance = jnp.asarray(self.variance)
        values = 0.0
        for family in self.families:
            ratio = numpyro.sample(f"ratio {family.name}", dist.HalfCauchy(np.ones(2)).to_event(1))
            spread = numpyro.deterministic(f"spread {family.name}", self.priors.effects * ratio)
            width = jnp.sqrt(1 + (spread / family.error) ** 2)
            raw = numpyro.sample(
                f"raw {family.name}", dist.Normal(0, width).expand([family.size - 1, 2]).to_event(2)
            )
            effects = ZeroSumTransform()(raw.T).T * spread / width
            numpyro.deterministic(f"effects {family.name}", effects)
            values += effects[family.index] * design[:, [family.term]]
            variance = variance.at[family.term].add(spread**2 / family.size)
        offset = dist.Normal((self.prior - self.guess) / _UNIT, jnp.sqrt(variance) / _UNIT)
        center = self.guess + _UNIT * numpyro.sample("offset", offset.to_event(2))
        values += design @ numpyro.deterministic("center", center)
        lapse: Any = self.curve.lapse
        if lapse is None:
            rates = dist.Beta(*self.priors.lapse).expand([cells.observer.max() + 1]).to_event(1)
            lapse = numpyro.sample("lapse", rates)[cells.observer, None]
        z_alarms = None
        if self.curve.detection:  # One rate for each observer and condition, uniform beforehand.
            shape = [cells.observer.max() + 1, len(self.coding)]
            z_scores = numpyro.sample("false alarms", dist.Normal().expand(shape).to_event(2))
            z_alarms = z_scores[cells.observer, cells.condition, None]
        wrong = _errors(self.curve, values, lapse, z_alarms, cells)
        # Relative to the saturated model, the sum stays small enough for single precision.
        k, n = cells.n_correct, cells.n_trials
        seen = (k + 0.5) / (n + 1)
        terms = k * jnp.log((1 - wrong) / seen) + (n - k) * jnp.log(wrong / (1 - seen))
        numpyro.factor("responses", terms.sum())


def _errors(curve: CurveModel, values: Any, lapse: Any, z_alarms: Any, cells: Cells) -> Any:
    """The share of wrong answers, or with a criterion of "no", in a form that JAX can trace."""
    levels = cells.level
    if isinstance(curve, Sigmoid):
        widths = (curve.axis(levels) - values[:, :1]) * jnp.exp(values[:, 1:])
        right = curve.proportion(widths, lapse, _SHAPES[curve.shape])
        if curve.detection:
            right = says_yes(jnp.where(cells.blank, 0.5, right), special.ndtr(z_alarms), lapse)
        return jnp.clip(1 - right, _MARGIN, 1 - _MARGIN)
    assert isinstance(curve, ScalingModel)
    values = jnp.exp(values)
    d_prime = values[:, 1:] * jnp.maximum(1 - values[:, :1] ** 2 / levels**2, 0)
    if curve.detection:
        yes = _detected(curve.detection, d_prime * (1 - cells.blank), z_alarms)
        return jnp.clip((1 - lapse) * (1 - yes) + lapse / 2, _MARGIN, 1 - _MARGIN)
    # The link is a fine table, so that the sampler and every other fit share one formula.
    grid = np.arange(_MAX_D * _STEPS_PER_D + 2) / _STEPS_PER_D
    table = (1 - proportion_correct(grid, curve.link)).clip(1e-9)
    position = jnp.minimum(d_prime, _MAX_D) * _STEPS_PER_D
    row = position.astype(int)
    attentive = jnp.asarray(table)[row] + (position - row) * jnp.asarray(np.diff(table))[row]
    return (1 - lapse) * attentive + lapse * (1 - curve.floor)


def _detected(kind: str, d_prime: Any, z_alarms: Any) -> Any:
    """`tasks.detection.says_yes`, from the z-score of the false alarms."""
    if kind == "yes-no":
        return special.ndtr(d_prime + z_alarms)
    z_tail, shift = special.ndtri(special.ndtr(z_alarms) / 2), d_prime / np.sqrt(2)
    return special.ndtr(z_tail + shift) + special.ndtr(z_tail - shift)


def _start(site: Mapping[str, Any]) -> Any:
    """Scattered starts, but for lapse rates, where a high one can trap a chain."""
    if site["name"] == "lapse":
        return jnp.full(site["fn"].shape(), 0.03)
    return init_to_uniform(site)


def chain(model: Callable[[], None], draws: int) -> Callable[[Any], dict[str, Any]]:
    """One NUTS chain as a function of its key, with half as many warm-up draws as kept ones.

    It is compiled whole. Left to itself, numpyro compiles hundreds of small steps of its set-up.
    """

    def run(key: Any) -> dict[str, Any]:
        kernel = NUTS(model, target_accept_prob=0.85, init_strategy=partial(_start))
        mcmc = MCMC(kernel, num_warmup=max(draws // 2, 100), num_samples=draws, progress_bar=False)
        mcmc.run(key)
        return {**mcmc.get_samples(), **mcmc.get_extra_fields()}

    compiled: Callable[[Any], dict[str, Any]] = jax.jit(run).lower(jax.random.PRNGKey(0)).compile()
    return compiled


def diagnose(draws: Array) -> tuple[float, float]:
    """The worst rank-normalized split R-hat and effective sample size of (chains, draws, ...)."""
    flat = draws.reshape(draws.shape[0] * draws.shape[1], -1)
    ranks = flat.argsort(0, kind="stable").argsort(0)
    normal = ndtri((ranks + 0.625) / (len(flat) + 0.25)).reshape(*draws.shape[:2], -1)
    sizes = effective_sample_size(normal)
    # Antithetic chains can drive the estimate of the autocorrelation time below zero.
    sizes = np.where(sizes > 0, sizes, len(flat))
    return float(split_gelman_rubin(normal).max()), float(sizes.min())


def sample(model: Hierarchy, chains: int, draws: int, rng: np.random.Generator) -> Draws:
    """Draw from the posterior, and undo the change of coordinates."""
    run = chain(model, draws)
    keys = map(jax.random.PRNGKey, rng.integers(2**31, size=chains))
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda key: jax.device_get(run(key)), keys))
    found = {
        name: np.concatenate([one[name] for one in runs], dtype=float)
        for name in runs[0]
        if name.startswith(("center", "spread", "effects", "lapse", "false alarms"))
    }
    center = found["center"]
    between = np.zeros(center.shape)
    for family in model.families:
        between[:, family.term] += found[f"spread {family.name}"] ** 2 / family.size
    # The center is the mean, N(prior, variance), plus the effects' average, N(0, between).
    share = between / (model.variance + between)
    noise = np.sqrt(share * model.variance) * rng.normal(size=center.shape)
    mean = center + share * (model.prior - center) + noise
    everything = np.hstack([values.reshape(len(center), -1) for values in found.values()])
    r_hat, effective_samples = diagnose(everything.reshape(chains, draws, -1))
    fixed = np.full((len(center), model.cells.observer.max() + 1), model.curve.lapse or 0.0)
    names = [family.name for family in model.families if family.term == 0]
    return Draws(
        population=model.coding @ mean,
        tested=center[:, 0],
        effects={name: found[f"effects {name}"] for name in names},
        spreads={name: found[f"spread {name}"] for name in names},
        lapse=found.get("lapse", fixed),
        chains=chains,
        r_hat=r_hat,
        effective_samples=effective_samples,
        divergences=sum(int(one["diverging"].sum()) for one in runs),
    )
