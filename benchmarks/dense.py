"""Time to 11% band error, for us and for the published method, on a GPU if there is one.

    python benchmarks/dense.py [--full] [--seconds 900] [--photo NAME]

The case is 512² at scaling 0.25. With --full it is 2048 × 2600 at 0.063, and needs about 60 GiB.
The baseline follows Broderick et al.: every ring and every wedge is a full image, pooling contracts
them with each map, and L-BFGS lowers the squared error of the statistics, with a penalty outside
0..1. It shares our pyramid, which favors it. Neither side pools the high-pass residual.
"""

import argparse
import math

import torch
from floor import clock, floor_s, photograph

from metamerlab.geometry import Geometry
from metamerlab.stimuli.models import EnergyModel
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.pyramid import SteerablePyramid
from metamerlab.stimuli.synthesis import Tolerance, synthesize
from metamerlab.stimuli.tensors import choose_device
from metamerlab.stimuli.windows import FoveatedWindows

GOAL, DEVICE = 0.11, choose_device()
SMALL = FoveatedWindows(Geometry(512, 512, 19.7), 0.25), 4
FULL = FoveatedWindows(Geometry(2048, 2600, 48.5), 0.063), 6


class Finished(Exception):
    pass


class DenseEnergy:
    def __init__(self, windows, scales):
        self.pyramid = SteerablePyramid(windows.shape, scales, kinds=("bands",)).to(DEVICE)
        self.levels = [self._level(windows, grid) for grid in self.pyramid.grids[:-1]]

    def _level(self, windows, grid):
        at = windows.coordinates(grid.rows[:, None], grid.columns)
        ring, wedge = (torch.tensor(x.ravel(), device=DEVICE).float() for x in at)
        n_rings, n_wedges = windows.counts
        rings = ring - torch.arange(n_rings, device=DEVICE)[:, None]
        wedges = wedge - torch.arange(n_wedges, device=DEVICE)[:, None]
        wedges.add_(n_wedges / 2).remainder_(n_wedges).sub_(n_wedges / 2)
        for x in (rings, wedges):
            # Cutting the far tails spares the baseline denormal numbers, which are very slow.
            x.square_().masked_fill_(x > 36, torch.inf).mul_(-0.5).exp_()
        kept = Pooling(windows, grid).index.to(DEVICE)
        return rings, wedges, kept, (rings @ wedges.T).flatten()[kept]

    def __call__(self, image):
        def pool(maps, level):
            rings, wedges, kept, mass = self.levels[level]
            sums = (maps.flatten(1)[:, None] * rings) @ wedges.T
            return sums.flatten(1)[:, kept] / mass

        bands = self.pyramid(image).items()
        energies = [pool(z.real**2 + z.imag**2, level) for (_, level), z in bands]
        return [pool(image[None], 0), *energies]


def baseline(target, windows, scales, limit_s, standardized):
    began = clock()
    model = DenseEnergy(windows, scales)
    want, fovea = model(target), torch.from_numpy(windows.fovea()).to(DEVICE)
    # Standardizing stands in for the published division of each band by its typical contrast.
    units = [w.mean(1, keepdim=True) if standardized else 1 for w in want]
    noise = torch.rand(windows.shape, generator=torch.Generator().manual_seed(0))
    noise, errors = noise.to(DEVICE).requires_grad_(), []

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
    parser.add_argument("--plain", action="store_true", help="Also without standardized bands.")
    parser.add_argument("--full", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    windows, scales = FULL if options.full else SMALL
    target, floor = photograph(options.photo, windows.shape), floor_s(windows.shape, scales)
    # A GPU loads and compiles its kernels once in a process, and neither side is charged for that.
    for _ in range(2 if DEVICE.type == "cuda" else 1):
        began = clock()
        model = EnergyModel(windows, scales=scales, highpass=False)
        result = synthesize(target, model, tolerance=Tolerance(GOAL, math.inf, margin=1))
        ours = clock() - began
    print(f"floor {floor:.3g} s; ours {ours:.2f} s, {result.evaluations} evaluations", flush=True)
    for standardized in (True, False) if options.plain else (True,):
        arguments = torch.from_numpy(target).to(DEVICE), windows, scales, options.seconds
        seconds, count, error = baseline(*arguments, standardized)
        print(
            f"dense, {'standardized' if standardized else 'plain'} loss: {error:.1%} after "
            f"{seconds:.1f} s and {count} evaluations of {seconds / count / floor:.0f} floors; "
            f"we are {'over ' * (error > GOAL)}{seconds / ours:.0f} times sooner",
            flush=True,
        )
