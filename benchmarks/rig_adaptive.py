"""The trials that the adaptive schedule needs, to match the precision of constant stimuli.

Simulated observers are fitted as `metamerlab fit` does it. Precision is the mean absolute error of
ln(critical scaling), with errors capped at a factor of two so that a few wild fits do not rule.
"""

import numpy as np

from metamerlab.analysis.likelihood import Counts
from metamerlab.analysis.likelihood.observer import ScalingModel
from metamerlab.psychometric import proportion_correct, sensitivity
from metamerlab.rig.design.adaptive import Belief

WALLIS = (0.25, 0.36, 0.46, 0.59, 0.7, 0.86, 1.09, 1.45)
BRODERICK = (
    0.063,
    0.078,
    0.095,
    0.12,
    0.14,
    0.18,
    0.22,
    0.27,
    0.33,
    0.4,
    0.5,
    0.66,
    0.87,
    1.14,
    1.5,
)
DESIGNS = {
    "ABX, 8 scalings": ("abx", WALLIS, (0.3, 0.7)),
    "oddity, 8 scalings": ("oddity", WALLIS, (0.3, 0.7)),
    "ABX, 15 scalings": ("abx", BRODERICK, (0.08, 0.5)),
}
OBSERVERS, CONSTANT, STOPS = 300, 720, (120, 180, 240, 360, 480, 720)


def error(scalings, right, shown, link, truth):
    counts = Counts(np.tile(scalings, (len(right), 1)), right, shown)
    fitted = ScalingModel(link).solve(counts).best.parameters[:, 0, 0]
    return np.minimum(abs(fitted - np.log(truth)), np.log(2)).mean()


print(f"{'design':20} {'error':>6} {'constant':>9} {'adaptive':>9} {'share':>6}")
for name, (link, scalings, critical_range) in DESIGNS.items():
    rng = np.random.default_rng(0)
    truth = np.exp(rng.uniform(*np.log(critical_range), OBSERVERS))
    gain = rng.uniform(3, 6, (OBSERVERS, 1))
    chance = proportion_correct(sensitivity(scalings, truth[:, None], gain), link, 0.02)
    shown = np.full(chance.shape, CONSTANT // len(scalings))
    draws = [rng.binomial(shown, chance) * 1.0 for _ in range(5)]
    target = np.mean([error(scalings, right, shown * 1.0, link, truth) for right in draws])

    tallies = np.zeros((2, len(STOPS), *chance.shape))
    for observer in range(OBSERVERS):
        posterior = Belief(scalings, link)
        for trial in range(STOPS[-1]):
            k = scalings.index(posterior.best_scaling())
            correct = rng.random() < chance[observer, k]
            posterior.update(scalings[k], correct)
            tallies[:, np.searchsorted(STOPS, trial + 1) :, observer, k] += [[correct], [1]]
    errors = [error(scalings, *tallies[:, stop], link, truth) for stop in range(len(STOPS))]
    needed = np.exp(np.interp(-np.log(target), -np.log(errors), np.log(STOPS)))
    print(f"{name:20} {target:6.1%} {CONSTANT:9} {needed:9.0f} {needed / CONSTANT:6.0%}")
