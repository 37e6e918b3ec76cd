"""One fit beside psignifit, and a million trials, on simulated data.

Times are processor seconds. Usage: python benchmarks/fit_speed.py
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from metamerlab.analysis.fitting import fit
from metamerlab.psychometric import proportion_correct, sensitivity

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.behavior import SCALINGS, counts_table, experiment, write_log

TRIALS = 1_000_000


def median_seconds(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return float(np.median(times))


def one_observer(rng):
    import psignifit

    table = counts_table(rng)
    counts = table.assign(scaling=np.log(table["scaling"])).to_numpy(float)
    ours = median_seconds(lambda: fit(table, task="abx"), 9)
    with warnings.catch_warnings(action="ignore"):
        theirs = median_seconds(lambda: psignifit.psignifit(counts, experiment_type="2AFC"), 3)
    print(
        f"One observer with intervals: {ours:.3f} s; psignifit {theirs:.2f} s; {theirs / ours:.0f}x"
    )


def write_table(path):
    rng = np.random.default_rng(0)
    scaling = rng.choice(SCALINGS, TRIALS)
    p = proportion_correct(sensitivity(scaling, 0.35, 4), "abx", 0.02)
    columns = {
        "observer": np.char.add("o", rng.integers(50, size=TRIALS).astype(str)),
        "image": np.char.add("photograph", rng.integers(20, size=TRIALS).astype(str)),
        "condition": rng.choice(["200 ms", "400 ms"], TRIALS),
        "block": rng.integers(1, 20, TRIALS),
        "scaling": scaling,
        "correct": (rng.random(TRIALS) < p).astype(int),
        "response_time_ms": rng.gamma(9, 60, TRIALS).round(3),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def write_logs(folder):
    """A thousand copies of a session with as many flips as a real one."""
    flips = tuple(np.round(1000 + np.arange(200) / 60, 5))
    log = write_log(
        experiment(folder), "o", np.random.default_rng(0), change=lambda a: a.update(flips_s=flips)
    )
    first, *attempts = log.read_text().splitlines(keepends=True)
    log.unlink()
    for number in range(TRIALS // 1000):
        header = json.loads(first) | {"session_id": f"s{number}", "observer": f"o{number}"}
        lines = [json.dumps(header) + "\n", *attempts[:1000]]
        log.with_stem(f"s{number}").write_text("".join(lines))


def load_and_fit(name, path):
    start = time.process_time()
    (result,) = fit(path, pool=["observer", "condition"])
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    seconds = time.process_time() - start
    print(f"{result.n_trials:,} trials in {name}: {seconds:.1f} s, {peak_mib:.0f} MiB", flush=True)


def apart(function, *arguments):
    """Run in a fresh process, so that its peak memory is its own."""
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart(write_table, folder / "trials.csv")
        apart(load_and_fit, "a table", folder / "trials.csv")
        apart(write_logs, folder)
        apart(load_and_fit, "1,000 logs", folder / "sessions")
    one_observer(np.random.default_rng(0))


if __name__ == "__main__":
    main()
