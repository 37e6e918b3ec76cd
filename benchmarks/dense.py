"""Time to 11% band error, for us and for the published method, at 512² and scaling 0.25.

    python benchmarks/dense.py [--seconds 900] [--photo NAME]

The baseline follows Broderick et al.: every ring and every wedge is a full image, pooling contracts
them with each map, and L-BFGS lowers the squared error of the statistics, with a penalty outside
0..1. It shares our pyramid, which favors it. Neither side pools the high-pass residual.
"""

import argparse
import math

import numpy as np
import torch
from floor import clock, floor_s, photograph

from metamerlab.geometry import Geometry
from metamerlab.stimuli.models import EnergyModel
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pyramid import SteerablePyramid
from metamerlab.stimuli.synthesis import Tolerance, synthesize
from metamerlab.stimuli.windows import FoveatedWindows

SHAPE, GOAL = (512, 512), 0.11
WINDOWS = FoveatedWindows(Geometry(*SHAPE, 19.7), 0.25)


class Finished(Exception):
    pass


class DenseEnergy:
    def __init__(self):
        self.pyramid = SteerablePyramid(SHAPE, kinds=("bands",))
        self.levels = [self._windows(grid) for grid in self.pyramid.grids[:-1]]

    def _windows(self, grid):
        ring, wedge = WINDOWS.coordinates(grid.rows[:, None], grid.columns)
        n_rings, n_wedges = WINDOWS.counts
        turn = (wedge.ravel() - np.arange(n_wedges)[:, None] + n_wedges / 2) % n_wedges
        offsets = ring.ravel() - np.arange(n_rings)[:, None], turn - n_wedges / 2
        # Cutting the far tails spares the baseline denormal numbers, which are very slow.
        rings, wedges = (torch.tensor(np.exp(-(x**2) / 2) * (abs(x) < 6)).float() for x in offsets)
        kept = Pooling(WINDOWS, grid).index
        return rings, wedges, kept, (rings @ wedges.T).flatten()[kept]

    def __call__(self, image):
        def pool(maps, level):
            rings, wedges, kept, mass = self.levels[level]
            sums = (maps.flatten(1)[:, None] * rings) @ wedges.T
            return sums.flatten(1)[:, kept] / mass

        bands = self.pyramid(image).items()
        energies = [pool(z.real**2 + z.imag**2, level) for (_, level), z in bands]
        return [pool(image[None], 0), *energies]


def baseline(target, limit_s, standardized):
    began = clock()
    model = DenseEnergy()
    want, fovea = model(target), torch.from_numpy(WINDOWS.fovea())
    # Standardizing stands in for the published division of each band by its typical contrast.
    units = [w.mean(1, keepdim=True) if standardized else 1 for w in want]
    noise = torch.rand(SHAPE, generator=torch.Generator().manual_seed(0)).requires_grad_()
    errors = []

    def closure():
        noise.grad = None
        image = torch.where(fovea, target, noise)
        got = model(image)
        loss = sum(((g - w) / u).square().sum() for g, w, u in zip(got, want, units, strict=True))
        loss = loss + 0.1 * (image - image.clamp(0, 1)).square().sum()
        loss.backward()
        bands = [
            (g.detach() - w).norm(dim=1) / w.norm(dim=1) for g, w in zip(got, want, strict=True)
        ]
        errors.append(float(torch.cat(bands).square().mean().sqrt()))
        if errors[-1] <= GOAL or clock() - began > limit_s:
            raise Finished
        return loss

    settings = {"tolerance_grad": 0, "tolerance_change": 0, "line_search_fn": "strong_wolfe"}
    optimizer = torch.optim.LBFGS([noise], **settings)
    try:
        while True:
            optimizer.step(closure)
    except Finished:
        return clock() - began, len(errors), min(errors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=900, help="The baseline's time limit.")
    parser.add_argument("--photo", default="mountain_path")
    options = parser.parse_args()
    torch.set_num_threads(1)
    target, floor = photograph(options.photo, SHAPE), floor_s(SHAPE)
    began = clock()
    model = EnergyModel(WINDOWS, highpass=False)
    result = synthesize(target, model, tolerance=Tolerance(GOAL, math.inf), device="cpu")
    ours = clock() - began
    print(f"floor {floor:.4f} s; ours {ours:.2f} s, {result.evaluations} evaluations", flush=True)
    for standardized in (True, False):
        seconds, count, error = baseline(torch.from_numpy(target), options.seconds, standardized)
        print(
            f"dense, {'standardized' if standardized else 'plain'} loss: {error:.1%} after "
            f"{seconds:.0f} s and {count} evaluations of {seconds / count / floor:.0f} floors; "
            f"we are {'over ' * (error > GOAL)}{seconds / ours:.0f} times sooner",
            flush=True,
        )
