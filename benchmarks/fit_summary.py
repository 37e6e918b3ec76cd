"""How often the summary across observers covers the population's critical scaling.

    python benchmarks/fit_summary.py

Observers are log-normal about the truth, lapse on 2% of trials, and see eight scalings.
"""

import numpy as np

from metamerlab.analysis.comparison.averages import mean_of
from metamerlab.analysis.likelihood import Counts
from metamerlab.analysis.likelihood.model import Estimate
from metamerlab.analysis.likelihood.observer import ScalingModel
from metamerlab.psychometric import proportion_correct, sensitivity

SCALINGS = np.array([0.2, 0.26, 0.35, 0.46, 0.6, 0.8, 1.05, 1.4])
OBSERVERS, BATCH = 2400, 200
DESIGNS = ((0.35, 4.0, 16), (0.35, 4.0, 100), (0.3, 2.5, 40), (0.52, 5.0, 40))
"""The true critical scaling, the gain, and the trials at each scaling."""


def measured(
    truth: float, gain: float, trials: int, spread: float, rng: np.random.Generator
) -> list[Estimate]:
    """One fit for each simulated observer."""
    found = []
    for _ in range(OBSERVERS // BATCH):
        critical = truth * np.exp(rng.normal(0, spread, (BATCH, 1)))
        p = proportion_correct(sensitivity(SCALINGS, critical, gain), "abx", 0.02)
        levels, n_trials = np.tile(SCALINGS, (BATCH, 1)), np.full(p.shape, float(trials))
        counts = Counts(levels, rng.binomial(trials, p).astype(float), n_trials)
        solution = ScalingModel("abx").solve(counts)
        values = np.exp(solution.best.parameters[:, 0, 0])
        for value, (interval, reason) in zip(values, solution.locate(), strict=True):
            found.append(Estimate(None if reason else value, interval))
    return found


def main() -> None:
    """Print a row for each design."""
    rng = np.random.default_rng(0)
    for truth, gain, trials in DESIGNS:
        for spread in (0.0, 0.15, 0.4):
            everyone = measured(truth, gain, trials, spread, rng)
            for count in (2, 3, 8, 24):
                teams = np.arange(OBSERVERS).reshape(-1, count)
                means = [mean_of({str(k): everyone[k] for k in team}) for team in teams]
                given = [mean.interval for mean in means if mean.value]
                covered = np.mean([(low or 0) < truth < (high or np.inf) for low, high in given])
                print(
                    f"s0 {truth}, {trials} trials, SD of ln {spread}, {count} observers: "
                    f"a number in {len(given) / len(means):.0%}, of which {covered:.1%} cover"
                )


if __name__ == "__main__":
    main()
