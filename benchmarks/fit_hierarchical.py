"""The hierarchical fit beside the published formulation, on data simulated from published values.

The baseline is written from the paper: one Bernoulli term for each trial, with each effect drawn
directly from N(0, σ). It is slow, so it gets one chain. Both run on one core where the
system allows that, and times are processor seconds.

Usage: python benchmarks/fit_hierarchical.py PARAMETERS.csv [BASELINE_DRAWS]
"""

import os
import sys
import time
from pathlib import Path

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import ndtr
from numpyro.infer import MCMC, NUTS, init_to_median

from metamerlab.analysis.hierarchical import fit_hierarchical
from metamerlab.analysis.hierarchical.posterior import diagnose
from metamerlab.analysis.results.summary import estimate, sampling

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.behavior import broderick_counts

PUBLISHED = Path(__file__).parents[2] / "shared/data/behaviour/broderick_posterior_parameters.csv"


def trial_by_trial(scaling, correct):
    """`correct` is (trials, scalings, observers, images)."""
    observers, images = correct.shape[2:]

    def parameter(name, mean):
        value = numpyro.sample(name, dist.Normal(mean, 1))
        for family, shape in (("observer", (observers, 1)), ("image", (images,))):
            spread = numpyro.sample(f"{name} {family} spread", dist.HalfCauchy(0.1))
            value += numpyro.sample(f"{name} {family}", dist.Normal(0, spread).expand(shape))
        return jnp.exp(value)

    critical, gain = parameter("scaling", -1.38), parameter("gain", 1.6)
    lapse = numpyro.sample("lapse", dist.Beta(2, 50).expand([observers, 1]))
    d = gain * jnp.maximum(1 - (critical / scaling[:, None, None]) ** 2, 0)
    p = ndtr(d / 2**0.5) * ndtr(d / 2) + ndtr(-d / 2**0.5) * ndtr(-d / 2)
    numpyro.sample("responses", dist.Bernoulli((1 - lapse) * p + lapse / 2), obs=correct)


def baseline(table, draws):
    """Its worst effective sample size, its seconds once compiled, and its estimate."""
    counts = table["n_correct"].to_numpy().reshape(8, 20, 8).transpose(2, 0, 1)
    correct = (np.arange(table["n_trials"].iloc[0])[:, None, None, None] < counts).astype(int)

    def run(key):
        kernel = NUTS(trial_by_trial, init_strategy=init_to_median)
        mcmc = MCMC(kernel, num_warmup=draws // 2, num_samples=draws, progress_bar=False)
        mcmc.run(key, table["scaling"].unique(), correct)
        return mcmc.get_samples()

    compiled = jax.jit(run).lower(jax.random.PRNGKey(0)).compile()
    start = time.process_time()
    found = jax.device_get(compiled(jax.random.PRNGKey(0)))
    seconds = time.process_time() - start
    everything = np.hstack([values.reshape(draws, -1) for values in found.values()])
    low, middle, high = np.exp(np.quantile(found["scaling"], [0.025, 0.5, 0.975]))
    return diagnose(everything[None])[1], seconds, estimate(middle, (low, high))


def main(parameters=PUBLISHED, draws=2000):
    for model in ("luminance", "energy"):
        table, (critical, gain) = broderick_counts(parameters, model, np.random.default_rng(0))
        start = time.process_time()
        (fit,) = fit_hierarchical(table)
        seconds = time.process_time() - start
        print(f"{model}: {sampling(fit)}; {seconds:.0f} s with compilation")
        found = estimate(fit.critical_scaling, fit.critical_scaling_interval)
        print(f"  critical scaling {found}, true {critical:.3g}")
        print(f"  gain {estimate(fit.gain, fit.gain_interval)}, true {gain:.3g}", flush=True)
    size, theirs, found = baseline(table, int(draws))
    print(f"baseline: {size:.0f} effective samples in {theirs:.0f} s; critical scaling {found}")
    ours = fit.effective_samples / seconds
    print(f"Effective samples a second: {ours:.1f} against {size / theirs:.2f}")
    print(f"Ratio: {ours * theirs / size:.0f}, with our compilation counted and theirs not")


if __name__ == "__main__":
    main(*sys.argv[1:])
