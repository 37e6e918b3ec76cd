"""Whether intervals and tests hold their nominal rates, on simulated observers.

Usage: python benchmarks/fit_validity.py [OBSERVERS]
"""

import sys
from pathlib import Path

import numpy as np

from metamerlab.analysis.comparison.pairs import solve_pair
from metamerlab.analysis.likelihood.model import LAPSE, LOCATION, STEEPNESS
from metamerlab.analysis.likelihood.observer import ScalingModel

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.behavior import observers


def covers(ends, truth):
    return (ends[:, 0] <= truth) & (truth <= ends[:, 1])


def rates(rng, link, trials, count):
    critical, gain = rng.uniform(0.25, 0.55, count), rng.uniform(2, 6, count)
    lapse = rng.uniform(0, 0.05, count)
    counts = observers(rng, critical, gain, lapse, link, trials)
    solve = ScalingModel(link).solve
    fit = solve(counts)
    gains, lapses = (
        fit.problem.scan(k, fit.ridge.parameters, fit.best) for k in (STEEPNESS, LAPSE)
    )
    guessers = solve(observers(rng, critical, 0, 0, link, trials))
    same, shifted = (
        solve_pair(fit, solve(observers(rng, critical * k, 1.5 * gain, lapse, link, trials)))
        for k in (1, 1.3)
    )
    return {
        "covers s0": covers(fit.interval(), np.log(critical)),
        "covers gain": covers(gains, np.log(gain)),
        "covers lapse": covers(lapses, lapse),
        "guessers numbered": np.isfinite(guessers.interval()).all(1),
        "false shift": same.reliable & (same.p_value(LOCATION) < 0.05),
        "gain +50% found": same.reliable & (same.p_value(STEEPNESS) < 0.05),
        "s0 +30% found": shifted.reliable & (shifted.p_value(LOCATION) < 0.05),
    }


def main(count=1000):
    print(f"{count} observers a row: s0 0.25 to 0.55, gain 2 to 6, lapse 0 to 0.05, 8 scalings")
    rng = np.random.default_rng(0)
    for row, (link, trials) in enumerate((k, n) for k in ("abx", "oddity") for n in (60, 240)):
        batches = [rates(rng, link, trials, 100) for _ in range(max(count // 100, 1))]
        if row == 0:
            print(f"{'link':7} trials", *batches[0], sep="  ")
        shares = (f"{np.mean([b[name] for b in batches]):{len(name)}.1%}" for name in batches[0])
        print(f"{link:7} {8 * trials:6}", *shares, sep="  ", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
