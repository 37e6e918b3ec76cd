"""Training at one and ten times the default, the findings over seeds, and ranking small and large.

Times are processor seconds on one thread. Each size of training has a process of its own, and its
memory is the peak above that after the imports.
Usage: python benchmarks/invariance.py [scaling] [seeds] [ranking]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import squareform

from metamerlab.analysis.similarity.rsa import dissimilarities, rsa
from metamerlab.stimuli.image_files import write_image
from metamerlab.stimuli.invariance.features import Shown
from metamerlab.stimuli.invariance.heads import Head
from metamerlab.stimuli.invariance.study import learn_invariance
from metamerlab.stimuli.invariance.training import HEADS, default_file
from metamerlab.workflows.rank_models import Contest

torch.set_num_threads(1)


def timed(run):
    start = time.process_time()
    run()
    return time.process_time() - start


def learn(heads):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with tempfile.TemporaryDirectory() as folder:
        seconds = timed(lambda: learn_invariance(heads=heads, out=Path(folder, "model.h5")))
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def scaling():
    print(f"{'heads':>6}{'images':>8}{'seconds':>9}{'MiB':>7}")
    for heads in (HEADS, 10 * HEADS):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, memory = pool.apply(learn, [heads])
        print(f"{heads:6}{39 * heads:8}{seconds:9.1f}{memory:7.0f}", flush=True)


def seeds():
    rows = []
    for seed in range(5):
        found = learn_invariance(seed=seed).summary()
        samples = {k: x[0] for k, x in found["sample_complexity"].items() if k != "examples"}
        rows.append(found["auc"] | found["mirror_symmetry"] | samples)
    print(pd.DataFrame(rows).agg(["min", "mean", "max"]).T.round(3), flush=True)


def ranking():
    from rsatoolbox.inference import eval_bootstrap
    from rsatoolbox.model import ModelFixed
    from rsatoolbox.rdm import RDMs

    rng, angles = np.random.default_rng(0), tuple(range(-90, 90, 18))
    default_file()
    for heads, units, subjects in ((6, 30, 3), (100, 100, 5)):
        with tempfile.TemporaryDirectory() as folder:
            for k in range(heads):
                for angle, image in zip(angles, Head.random(rng).views(angles), strict=True):
                    write_image(Path(folder, f"{k}_{angle}.png"), image)
            shown, table = Shown(Path(folder)), Path(folder, "units.csv")
            levels = {"subject": range(subjects), "image": shown.names, "unit": range(units)}
            cells = pd.MultiIndex.from_product(levels.values(), names=list(levels))
            pd.Series(rng.normal(size=len(cells)), cells, name="response").to_csv(table)
            for verb in (Contest(shown).by_similarity, Contest(shown).by_prediction):
                size = f"{10 * heads} images, {len(cells):,} rows, 4 models"
                print(f"{verb.__name__:15}{size:>40}{timed(lambda: verb(table)):8.1f}", flush=True)  # noqa: B023
    matrices = [dissimilarities(rng.normal(size=(92, 50))) for _ in range(8)]
    subjects, models = (dict(zip("abcd", x, strict=True)) for x in (matrices[:4], matrices[4:]))
    vectors = np.array([squareform(x, checks=False) for x in matrices])
    fixed = [ModelFixed(str(k), x) for k, x in enumerate(vectors[4:])]
    ours = timed(lambda: rsa(subjects, models))
    peer = timed(lambda: eval_bootstrap(fixed, RDMs(vectors[:4]), method="spearman", N=100))
    print(
        f"92 images, 4 × 4 matrices: {ours:.2f} for 1,000 resamples; rsatoolbox {peer:.2f} for 100"
    )


if __name__ == "__main__":
    for part in (scaling, seeds, ranking):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
