"""The sampler's coordinates must leave the published model's posterior as it is."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density
from scipy import stats
from scipy.linalg import null_space
from support.behavior import counts_table

from metamerlab.analysis.hierarchical import build_model
from metamerlab.analysis.hierarchical.posterior import diagnose
from metamerlab.analysis.hierarchical.priors import priors_of
from metamerlab.analysis.likelihood.observer import ScalingModel
from metamerlab.analysis.trials import read_trials
from metamerlab.analysis.trials.grouping import groups
from metamerlab.psychometric import proportion_correct, sensitivity


def published_density(table, found, means, deviations, lapse, scale):
    """The plain model's density of each observer's logarithms, with the mean integrated out."""
    logs, spreads = found["center"] + found["effects observer"], found["spread observer"]
    total = stats.beta.logpdf(found["lapse"], *lapse).sum()
    total += stats.halfcauchy.logpdf(spreads, scale=scale).sum()
    for values, mean, sd, spread in zip(logs.T, means, deviations, spreads, strict=True):
        total += stats.multivariate_normal.logpdf(values, [mean] * 3, sd**2 + spread**2 * np.eye(3))
    row = table["observer"].to_numpy()
    d_prime = sensitivity(table["scaling"], *np.exp(logs[row]).T)
    p = proportion_correct(d_prime, "abx", found["lapse"][row])
    return total + stats.binom.logpmf(table["n_correct"], table["n_trials"], p).sum()


OWN = {"critical_scaling": (0.5, 0.2), "gain": (3, 2), "lapse": (1, 9), "effects": (0.3,)}


@pytest.mark.parametrize(
    ("given", "priors"),
    [({}, ((-1.38, 1.6), (1, 1), (2, 50), 0.1)), (OWN, (np.log([0.5, 3]), (0.2, 2), (1, 9), 0.3))],
)
def test_the_density_is_the_plain_models_up_to_a_constant(given, priors):
    rng = np.random.default_rng(0)
    table = pd.concat(counts_table(rng, observer=k, model="energy") for k in range(3))[1:]
    (group,) = groups(read_trials(table), pool="observer")
    curve = ScalingModel("abx")
    model, differences = build_model(group, [group], curve, priors_of(group, curve, given)), []

    @jax.jit
    def evaluate(point):
        density, trace = log_density(model, (), {}, point)
        return density, {name: site["value"] for name, site in trace.items()}

    for _ in range(5):
        point = {
            "ratio observer": rng.uniform(0.1, 3, 2),
            "raw observer": rng.normal(size=(2, 2)),
            "offset": rng.normal(size=(1, 2)),
            "lapse": rng.uniform(0.01, 0.1, 3),
        }
        ours, found = jax.tree.map(lambda x: np.asarray(x, float), evaluate(point))
        # Each parameter's two raw numbers are stretched alike, into the plane of zero sum.
        plane = null_space(np.ones((1, 3))).T @ found["effects observer"]
        stretch = np.linalg.norm(plane, axis=0) / np.linalg.norm(point["raw observer"], axis=0)
        plain = published_density(table, found, *priors)
        differences.append(ours - plain - 2 * np.log(stretch).sum())
    assert np.ptp(differences) < 0.02


def test_diagnostics_see_a_stray_chain_and_a_slow_one():
    draws = np.random.default_rng(0).normal(size=(4, 1000, 40))
    slow = draws[:, :100].repeat(10, axis=1)
    assert diagnose(draws)[0] < 1.01
    for chains, independent in ((draws, 4000), (slow, 400)):
        sizes = [diagnose(chains[..., k])[1] for k in range(40)]
        assert np.median(sizes) == pytest.approx(independent, rel=0.1)
    draws[0, :, 1] += 0.5
    assert diagnose(draws)[0] > 1.01
