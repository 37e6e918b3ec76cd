"""The power that `plan` gives for a change of gain, against studies that are simulated and fitted.

`tables` draws counts for 150 studies of four observers. `sessions` lets 60 observers do the whole
protocol through `simulate`. Both are analyzed by `fit --compare condition`.
Usage: python benchmarks/plan_power.py tables|sessions
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import metamerlab as ml
from metamerlab.analysis.comparison import compare
from metamerlab.analysis.comparison.averages import summarize_comparisons
from metamerlab.analysis.likelihood.observer import GAIN
from metamerlab.psychometric import proportion_correct, sensitivity

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.attention import ATTENTION
from support.behavior import experiment

CRITICAL_SCALING = 0.3
GAINS = {"uncued": 2.0, "cued": 3.4}
OBSERVERS = 4


def from_tables(protocol, planned):
    rng, tables = np.random.default_rng(1), []
    trials = planned.n_trials // len(planned.scalings)
    for observer, (condition, gain) in product(range(150 * OBSERVERS), GAINS.items()):
        p = proportion_correct(sensitivity(planned.scalings, CRITICAL_SCALING, gain), "abx", 0.02)
        counts = {"scaling": planned.scalings, "n_correct": rng.binomial(trials, p)}
        labels = {"observer": f"S{observer}", "condition": condition, "n_trials": trials}
        tables.append(pd.DataFrame(counts | labels))
    return compare(pd.concat(tables), reference="uncued", lapse=0.02)


def from_sessions(protocol, planned):
    out = protocol.parent / "simulated"
    truth = {"critical_scaling": CRITICAL_SCALING, "gain": GAINS, "lapse": 0.02}
    for seed in range(15 * OBSERVERS):
        ml.simulate(protocol, out=out, seed=seed, name=f"S{seed}", **truth)
    return compare(out)


def show(name, planned, found):
    share = np.mean(found)
    error = np.sqrt(planned * (1 - planned) / len(found))
    print(f"{name:28} planned {planned:.0%}, found {share:.0%} ± {error:.0%} of {len(found)}")


def main():
    source = {"tables": from_tables, "sessions": from_sessions}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder:
        protocol = experiment(Path(folder), ATTENTION)
        options = {"critical_scaling": CRITICAL_SCALING, "gain": GAINS, "observers": OBSERVERS}
        cued = ml.plan(protocol, **options).plans[1]
        fits = source(protocol, cued.planned)
    powers = {power.observers: power for power in cued.powers}
    starts = range(0, len(fits), OBSERVERS)
    means = [summarize_comparisons({}, fits[k : k + OBSERVERS]).estimates[GAIN] for k in starts]
    show("one observer", powers[1].tested, [fit.gain.p < 0.05 for fit in fits])
    show("four, in those tested", powers[OBSERVERS].tested, [x.p_tested < 0.05 for x in means])
    higher = [(mean.interval[0] or 0) > 1 for mean in means]
    show("four, in general", powers[OBSERVERS].in_general, higher)


if __name__ == "__main__":
    main()
