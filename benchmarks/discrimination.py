"""RBIG, PPA and SPCA: time and memory at 1 and 10 times the default data, and their likelihoods.

Times are processor seconds, and memory is the peak that a fit allocates. If the rbig package of
Johnson et al. can be imported, it is run too.
Usage: python benchmarks/discrimination.py [scaling] [likelihood] [peer]
"""

import importlib.util
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

from metamerlab.stimuli.discrimination.models import METHODS
from metamerlab.stimuli.discrimination.predictions import predict
from metamerlab.stimuli.discrimination.samples import DEFAULT_PIXELS, Reading, read_samples

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.densities import KNOWN, parabola


def seeded():
    return np.random.default_rng(0)


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def peak_mb(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def scaling():
    print(f"{'':16}{'samples':>9}{'fit s':>8}{'fit MB':>8}{'density s':>11}{'metric s':>10}")
    for name in ("colors", "parabola"):
        for method, kind in METHODS.items():
            for count in (DEFAULT_PIXELS, 10 * DEFAULT_PIXELS):
                samples = parabola(count, seeded())[0]
                if name == "colors":
                    samples = read_samples((), seeded(), Reading(pixels=count)).values
                code, fit_s = timed(kind.fit, samples, seeded())
                used_mb = peak_mb(kind.fit, samples, seeded())
                density_s, metric_s = (
                    timed(f, samples)[1] for f in (code.log_density, code.metric)
                )
                row = f"{count:9,}{fit_s:8.2f}{used_mb:8.1f}{density_s:11.2f}{metric_s:10.2f}"
                print(f"{method + ', ' + name:16}{row}", flush=True)
    predict((), seeded(), Reading(pixels=1000))  # For the imports.
    for count in (DEFAULT_PIXELS, 10 * DEFAULT_PIXELS):
        arguments = (), seeded(), Reading(pixels=count)
        seconds, used_mb = timed(predict, *arguments)[1], peak_mb(predict, *arguments)
        print(f"{'all predictions':16}{count:9,}{seconds:8.2f}{used_mb:8.1f}", flush=True)


def likelihood():
    print(f"{'Excess over the true NLL':26}" + "".join(f"{name:>8}" for name in METHODS))
    for name, draw in KNOWN.items():
        rng, row = seeded(), ""
        (samples, _), (held, known) = draw(20_000, rng), draw(20_000, rng)
        for kind in METHODS.values():
            fits = held.shape[1] <= kind.dimension_range[1]
            excess = np.mean(known - kind.fit(samples, rng).log_density(held)) if fits else np.nan
            row += f"{excess:8.3f}"
        print(f"{name:26}{row}", flush=True)


def peer():
    if not importlib.util.find_spec("rbig"):
        return print("The rbig package is not installed.")
    import rbig

    rng = seeded()
    (samples, _), (held, known) = parabola(20_000, rng), parabola(5000, rng)
    print(f"{'':16}{'fit s':>8}{'score s':>9}{'NLL':>8}  (true {-known.mean():.3f})")
    for name, fit in {
        "metamerlab": lambda: METHODS["rbig"].fit(samples, rng).log_density,
        "rbig": lambda: rbig.AnnealedRBIG(random_state=0).fit(samples).score_samples,
    }.items():
        log_density, fit_s = timed(fit)
        scores, score_s = timed(log_density, held)
        print(f"{name:16}{fit_s:8.1f}{score_s:9.2f}{-scores.mean():8.3f}", flush=True)
    return None


if __name__ == "__main__":
    for part in (scaling, likelihood, peer):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
