"""Device placement. It uses unittest, so that it also runs where only the core is installed."""

import itertools
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import scipy.ndimage
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from metamerlab.geometry import Geometry
from metamerlab.stimuli.models import EnergyModel, LuminanceModel, TextureModel
from metamerlab.stimuli.pooling.linear import SparseMatrix
from metamerlab.stimuli.synthesis import Tolerance, synthesize
from metamerlab.stimuli.synthesis.coarse import from_coarse
from metamerlab.stimuli.synthesis.feedback import Rounds
from metamerlab.stimuli.synthesis.gamut import Gamut
from metamerlab.stimuli.synthesis.solver import solve
from metamerlab.stimuli.tensors import to_tensor
from metamerlab.stimuli.windows import FoveatedWindows, WholeImage


def models(color, shape=(48, 53), scaling=1.4):
    gaussian, cosine = (
        FoveatedWindows(Geometry(*shape, 8.0), scaling, profile)
        for profile in ("gaussian", "cosine")
    )
    return [
        LuminanceModel(gaussian, color=color),
        EnergyModel(gaussian, scales=2, color=color),
        TextureModel(cosine, scales=2, color=color),
    ]


class OneDevice(TorchDispatchMode):
    """Fails as CUDA would where an operation mixes devices. Indices and scalars may be local."""

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        tensors = [x for x in tree_leaves([arguments, keywords]) if torch.is_tensor(x) and x.ndim]
        crosses = function.__name__.partition(".")[0] in ("copy_", "index", "index_put_")
        assert crosses or len({x.device for x in tensors}) <= 1, function
        return function(*arguments, **(keywords or {}))


class Placement(unittest.TestCase):
    def test_the_loop_stays_on_its_device_and_reads_nothing_back(self):
        """The meta device holds no values, so any round trip to the host would raise."""

        sparse = SparseMatrix._like

        def dense(matrix, like):
            if not like.is_meta:
                return sparse(matrix, like)
            return matrix.values.new_empty(matrix.shape, dtype=like.dtype)

        tolerance = Tolerance(max_evaluations=2)
        with mock.patch.object(SparseMatrix, "_like", dense):
            for model in models(False) + models(True)[:2]:
                targets = torch.empty(2, model.channels, 48, 53, device="meta")
                model.to("meta")
                if model.coarser:
                    model.coarser.coarser  # noqa: B018 (built here, on the CPU)
                with OneDevice():
                    criterion = model.criterion(model.statistics(targets))
                    start = from_coarse(model, targets, targets.clone(), tolerance, apart=True)
                    arguments = model, criterion, start, torch.ones(48, 53), tolerance
                    gamut = Gamut(targets) if model.channels == 3 else None
                    images, _ = solve(*arguments, schedule=Rounds(first=1), gamut=gamut)
                self.assertEqual((images.device.type, images.shape), ("meta", targets.shape))


def distance(got, want):
    return float((got.cpu() - want).norm() / want.norm())


def slopes(model, image):
    """A model's statistics, and the gradient of a random mixture of them."""
    image = image.clone().requires_grad_()
    blocks = {k: x for k, x in model.statistics(image).items() if x.requires_grad}
    generator = torch.Generator().manual_seed(1)
    weights = [torch.randn(x.shape, generator=generator).to(x) for x in blocks.values()]
    (gradient,) = torch.autograd.grad(list(blocks.values()), image, weights)
    return {k: x.detach() for k, x in blocks.items()} | {"gradient": gradient}


def photograph(shape=(48, 53)):
    noise = np.random.default_rng(0).random((*shape, 3), dtype=np.float32)
    return scipy.ndimage.gaussian_filter(noise, 0.8)


@unittest.skipUnless(torch.cuda.is_available(), "`make cuda` runs these on a GPU")
class Cuda(unittest.TestCase):
    def test_kernels_agree_with_plain_torch_in_double_precision(self):
        geometry = Geometry(131, 150, 8.0)
        layouts = [WholeImage(geometry.shape)] + [
            FoveatedWindows(geometry, scaling, profile)
            for scaling, profile in itertools.product((0.1, 1.4), ("gaussian", "cosine"))
        ]
        for windows, kind, color in itertools.product(
            layouts, (EnergyModel, TextureModel), (False, True)
        ):
            if color and windows is not layouts[-1]:
                continue
            model = kind(windows, scales=2, color=color)
            shape, generator = (2, model.channels, 131, 150), torch.Generator().manual_seed(0)
            image = torch.rand(shape, generator=generator)
            want = slopes(model, image.double())
            for name, got in slopes(model.cuda(), image.cuda()).items():
                with self.subTest(
                    windows=windows, model=type(model).__name__, color=color, block=name
                ):
                    self.assertLess(distance(got, want[name]), 1e-4)

    def test_metamers_made_on_a_gpu_hold_on_a_cpu(self):
        # With more statistics than pixels, whether color texture converges would hang on the seed.
        colored = photograph((96, 101))
        for target in (colored, colored[..., 0]):
            for model in models(target.ndim == 3, (96, 101), 2.5):
                made = synthesize(target, model, device="cuda")
                self.assertTrue(made.converged)
                want, got = (
                    model.cpu().statistics(to_tensor(x)[None].double())
                    for x in (target, made.image)
                )
                error = float(model.criterion(want).errors(got).band)
                self.assertAlmostEqual(error, made.band_error, delta=1e-4)

    def test_replayed_steps_are_those_that_python_would_take(self):
        """The steps cover every phase of feedback at least three times."""
        target = to_tensor(photograph()[..., 0])[None].cuda().double()
        start = torch.rand(target.shape, generator=torch.Generator().manual_seed(0)).to(target)
        schedule = Rounds(first=3, feedback=10, descent=3)
        tolerance = Tolerance(band_error=1e-9, max_evaluations=45)
        for model in models(False):
            criterion, errors = model.cuda().criterion(model.statistics(target)), {}
            arguments = model, criterion, target.lerp(start, 0.02), torch.ones(48, 53), tolerance
            for replayed in (True, False):
                with mock.patch.object(type(model), "replayable", replayed):
                    seen = errors[replayed] = []
                    solve(
                        *arguments, progress=lambda _, e, to=seen: to.append(e), schedule=schedule
                    )
            np.testing.assert_allclose(errors[True], errors[False], rtol=1e-4)

    def test_threads_share_a_gpu(self):
        target = photograph()[..., 0]
        with ThreadPoolExecutor(3) as pool:
            made = pool.map(lambda model: synthesize(target, model, device="cuda"), models(False))
        self.assertTrue(all(metamer.converged for metamer in made))

    def test_without_triton_plain_torch_runs(self):
        with mock.patch(
            "metamerlab.stimuli.pooling.kernels.choice._has_triton", return_value=False
        ):
            for model in models(False):
                self.assertTrue(synthesize(photograph()[..., 0], model, device="cuda").converged)


if __name__ == "__main__":
    unittest.main()
