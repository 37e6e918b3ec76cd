"""The analyses on simulated tables, small and large, and how often their verdicts are right.

Times are processor seconds, from a CSV file. Usage: python benchmarks/neural.py
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from metamerlab.analysis.neural.crowding import critical_spacing
from metamerlab.analysis.neural.frequency import frequency_map
from metamerlab.analysis.neural.textures import decoding, modulation
from metamerlab.stimuli.models.units import Population

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.neural import PUBLISHED, letters, neurons, voxels


def timed(name, size, run):
    start = time.process_time()
    run()
    print(f"{name:28}{size:>16}{time.process_time() - start:9.2f}", flush=True)


def main():
    rng = np.random.default_rng(0)
    textures = {"modulation": modulation, "decoding": decoding}
    crowding = {"crowding": partial(critical_spacing, chance=0.1)}
    maps = {"frequency, fit": partial(frequency_map, folds=0), "frequency, all": frequency_map}
    print(f"{'':28}{'size':>16}{'seconds':>9}")
    for make, analyses in [
        (lambda: neurons(rng), textures),
        (lambda: neurons(rng, 100, 15, 15, 20), textures),
        (lambda: letters(rng), crowding),
        (lambda: letters(rng, eccentricities=range(1, 31)), crowding),
        (lambda: voxels(rng, 200, **PUBLISHED), maps),
        (lambda: voxels(rng, 2000, 12, spread=0.1, **PUBLISHED), maps),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            (rows := make()).to_csv(path := Path(folder, "table.csv"), index=False)
            for name, analysis in analyses.items():
                timed(name, f"{len(rows):,} rows", partial(analysis, path))
    for size in (64, 512):
        image, population = rng.random((size, size), np.float32), Population((size, size), 100, rng)
        timed("model units, one image", f"{size}² pixels", partial(population, image))

    slopes = [critical_spacing(letters(rng), chance=0.1)[0].slope_interval for _ in range(60)]
    print(f"\nThe crowding slope's interval covers in {sum(a < 0.4 < b for a, b in slopes)} of 60.")
    truths = {"constant": {"b": 1}, "proportional": {"a": 0.18}, "affine": {"a": 0.119, "b": 0.349}}
    for made, truth in truths.items():
        found = [frequency_map(voxels(rng, 100, sigma=2.154, **truth)).preferred for _ in range(20)]
        print(f"Cross-validation prefers {made} in {found.count(made)} of 20 that it made.")


if __name__ == "__main__":
    main()
