"""Synthesis beside the FFT floor. Each case runs in a process of its own, for its peak memory.

    python benchmarks/synthesis.py small|sizes|full|texture-full [--threads N] [--photo NAME]
    python benchmarks/synthesis.py MODEL:HEIGHT:WIDTH:SCALING:SCALES:PPD[:EVALUATIONS] ...

With EVALUATIONS a case stops there, and only its cost per evaluation means anything. It runs on
CUDA if there is one, and then also times a second seed, which reuses the windows and the loaded
kernels. With ``--photo leaves`` it needs only torch, numpy and scipy.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from floor import clock, floor_s, photograph

from metamerlab.geometry import Geometry
from metamerlab.stimuli.models import EnergyModel, LuminanceModel, TextureModel
from metamerlab.stimuli.synthesis import Tolerance, synthesize
from metamerlab.stimuli.windows import FoveatedWindows

SUITES = {
    "small": "energy:512:512:0.25:4:19.7 texture:512:512:0.5:4:19.7 texture:512:512:1:4:19.7",
    "sizes": """energy:128:128:0.5:4:10:12 energy:509:701:0.25:4:20:12 energy:648:822:0.063:6:15:12
        energy:2160:3840:0.25:4:60:6 texture:512:512:0.125:4:19.7:6 texture:512:512:0.25:4:19.7:9
        texture:512:512:1.45:4:19.7:9
        texture:509:701:0.5:4:20:6 texture:1620:1620:0.5:4:60:4""",
    "full": """luminance:2048:2600:0.01:6:48.5 luminance:2048:2600:0.058:6:48.5
        energy:2048:2600:0.063:6:48.5 energy:2048:2600:1.5:6:48.5""",
    "texture-full": "texture:2048:2600:0.25:4:48.5 texture:2048:2600:1.45:4:48.5",
}


def peak_gib():
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated() / 2**30
    # Unlike getrusage, this does not inherit the parent's peak.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**20


def run_case(case, photo, save):
    kind, height, width, scaling, scales, ppd, *limit = case.split(":")
    shape, scales = (int(height), int(width)), int(scales)
    target = photograph(photo, shape)
    floor_before = floor_s(shape, scales)
    began = clock()
    profile = "cosine" if kind == "texture" else "gaussian"
    windows = FoveatedWindows(Geometry(*shape, float(ppd)), float(scaling), profile)
    if kind == "luminance":
        model = LuminanceModel(windows)
    else:
        model = (EnergyModel if kind == "energy" else TextureModel)(windows, scales=scales)
    tolerance, ticks = Tolerance.default(model), {}
    if limit:
        tolerance = replace(tolerance, max_evaluations=int(limit[0]))
    result = synthesize(
        target, model, tolerance=tolerance, progress=lambda n, _: ticks.update({n: clock()})
    )
    seconds, memory = clock() - began, peak_gib()
    further = ""
    if torch.cuda.is_available() and not limit:
        began = clock()
        synthesize(target, model, seed=1)
        further = f", the next {clock() - began:.2f} s"
    del model
    floor = (floor_before + floor_s(shape, scales)) / 2
    steps = itertools.pairwise((n, at) for n, at in ticks.items() if n)
    each = statistics.median([(b - a) / (n - m) for (m, a), (n, b) in steps] or [np.nan])
    whole = "" if limit else f"{seconds:7.1f} s = {seconds / floor:5.0f} floors, "
    print(
        f"{case:34} {photo:14} floor {floor:.3g} s, evaluation {each / floor:5.2f} floors, {whole}"
        f"{result.evaluations} evaluations, band {result.band_error:.2%}, {memory:.2f} GiB"
        f"{'' if limit or result.converged else ', NOT CONVERGED'}"
        f"{', near-copy' * result.near_copy}{further}"
        f"\n  likeness in the outer half, by period: {result.outer_likeness}",
        flush=True,
    )
    if save:
        np.save(Path(save) / f"{photo}-{case}.npy".replace(":", "_"), result.image)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["small"])
    parser.add_argument("--photo", default="mountain_path")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--save", default="", help="A folder for the metamers.")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    cases = [case for name in options.cases for case in SUITES.get(name, name).split()]
    if len(cases) == 1:
        run_case(cases[0], options.photo, options.save)
    else:
        shared = [f"--{name}={getattr(options, name)}" for name in ("photo", "threads", "save")]
        for case in cases:
            subprocess.run([sys.executable, __file__, case, *shared], check=True)
