"""The probes and metamers of other models, at a small and a large size, beside plenoptic.

Times are processor seconds on one thread. Usage: python benchmarks/probes.py [--small]
"""

import contextlib
import io
import sys
import time
import warnings

import numpy as np
import plenoptic
import torch
from skimage import data, transform

from metamerlab.geometry import Geometry
from metamerlab.stimuli.from_settings import ModelChoice
from metamerlab.stimuli.models import EnergyModel
from metamerlab.stimuli.models.extended import Extended
from metamerlab.stimuli.probes import eigendistortions, geodesic, mad_competition
from metamerlab.stimuli.probes.eigen_pairs import Rendering
from metamerlab.stimuli.synthesis import synthesize
from metamerlab.stimuli.windows import FoveatedWindows

SHOWN = Rendering.of(None).shown


def photograph(size):
    image = transform.resize((data.camera() / 255) ** 2.2, (size, size))
    return (0.1 + 0.8 * image).astype(np.float32)


def model(size, *choice):
    return ModelChoice(*choice).make(Geometry(size, size, size / 16), False)


def eigen(size, *choice, iterations=1000):
    most, least = eigendistortions(
        photograph(size), model(size, *choice), iterations=iterations
    ).values()
    return (
        f"least/most {least.eigenvalue / most.eigenvalue:.1e}, residuals {most.residual:.0e} and "
        f"{least.residual:.0e}, {most.iterations + least.iterations} products"
    )


def their_eigen(size):
    front_end = plenoptic.models.OnOff(31, pretrained=True, cache_filt=True).eval()
    front_end.requires_grad_(False)
    found = plenoptic.Eigendistortion(torch.tensor(photograph(size))[None, None], front_end)
    found.synthesize(max_iter=10)
    return f"least/most {found.eigenvalues[1] / found.eigenvalues[0]:.1e}, 10 iterations for each"


def mad(size):
    found = mad_competition(photograph(size), "mse", "ssim", rounding=SHOWN)
    return f"held within {found.residual:.2%}, ratio {found.ratio:.0f}"


def their_mad(size):
    image, ends = torch.tensor(photograph(size))[None, None], []

    def ssim(a, b):
        return 1 - plenoptic.metric.ssim(a, b, pad="reflect")

    for aim in ("min", "max"):
        found = plenoptic.MADCompetition(image, ssim, plenoptic.metric.mse, aim)
        found.setup(initial_noise=0.03)
        found.synthesize(200)
        shown = torch.tensor(SHOWN(found.mad_image.detach()[0, 0].numpy()))[None, None]
        drift = plenoptic.metric.mse(image, shown) / found.reference_metric_loss[0] - 1
        ends.append((abs(float(drift)), float(ssim(image, shown))))
    return f"held within {max(ends)[0]:.0%}, ratio {ends[1][1] / ends[0][1]:.0f}, default weights"


def path(size):
    image = photograph(size)
    found = geodesic(
        image, np.roll(image, 2, 1), model(size, "energy", 0.5), steps=4, evaluations=90
    )
    return (
        f"energy {found.energy:.3f}, cross-fade {found.cross_fade_energy:.1f}, "
        f"residual {found.residual:.2f}"
    )


def layer(size):
    choice, network = (
        ModelChoice("resnet", layers=("layer2",)),
        model(size, "resnet", None, ("layer2",)),
    )
    found = synthesize(photograph(size), network, tolerance=choice.tolerance(network))
    return f"error {found.band_error:.1%}, converged {found.converged}"


def extended(size):
    base = EnergyModel(FoveatedWindows(Geometry(size, size, size / 16), 0.5))
    found = synthesize(photograph(size), Extended(base, lambda image: {"cube": image**3}))
    return f"error {found.band_error:.1%} after {found.evaluations} evaluations"


CASES = [
    ("eigen, on-off", (64, 256), lambda size: eigen(size, "on-off")),
    ("  plenoptic", (64,), their_eigen),
    ("eigen, energy", (64, 256), lambda size: eigen(size, "energy", 0.5, iterations=100)),
    ("eigen, texture", (64, 128), lambda size: eigen(size, "texture", 1.0, iterations=10)),
    ("MAD, mse held, ssim", (64, 256), mad),
    ("  plenoptic", (64,), their_mad),
    ("geodesic, energy", (64, 256), path),
    ("metamer, ResNet layer2", (64, 128), layer),
    ("metamer, added statistic", (64, 256), extended),
]


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    warnings.simplefilter("ignore")
    print(f"{'':26}{'pixels':>7}{'seconds':>9}")
    for name, sizes, run in CASES:
        for size in sizes[: 1 if "--small" in sys.argv else None]:
            start = time.process_time()
            with (
                contextlib.redirect_stdout(io.StringIO()),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                result = run(size)
            print(f"{name:26}{size:6}²{time.process_time() - start:9.1f}  {result}", flush=True)


if __name__ == "__main__":
    main()
