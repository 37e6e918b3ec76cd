"""Device placement. It uses unittest, so that it also runs where only the core is installed."""

import unittest
from unittest import mock

import numpy as np
import scipy.ndimage
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from metamerlab.geometry import Geometry
from metamerlab.stimuli.linear import SparseMatrix
from metamerlab.stimuli.models import EnergyModel, LuminanceModel, TextureModel
from metamerlab.stimuli.synthesis import Tolerance, synthesize
from metamerlab.stimuli.synthesis.coarse import from_coarse
from metamerlab.stimuli.synthesis.feedback import Schedule
from metamerlab.stimuli.synthesis.solver import solve
from metamerlab.stimuli.windows import FoveatedWindows


def models(color):
    gaussian, cosine = (
        FoveatedWindows(Geometry(48, 53, 8.0), 1.4, profile) for profile in ("gaussian", "cosine")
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

        def dense(matrix, like):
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
                    start = from_coarse(model, targets, targets.clone(), tolerance)
                    arguments = model, criterion, start, torch.ones(48, 53), tolerance
                    images, _ = solve(*arguments, schedule=Schedule(first=1))
                self.assertEqual((images.device.type, images.shape), ("meta", targets.shape))


@unittest.skipUnless(torch.cuda.is_available(), "there is no CUDA device")
class Cuda(unittest.TestCase):
    def test_metamers_made_on_a_gpu_hold_on_a_cpu(self):
        noise = np.random.default_rng(0).random((48, 53, 3), dtype=np.float32)
        colored = scipy.ndimage.gaussian_filter(noise, 0.8)
        for target in (colored, colored[..., 0]):
            for model in models(target.ndim == 3):
                made = synthesize(target, model, device="cuda")
                self.assertTrue(made.converged)
                once = Tolerance(max_evaluations=1)
                again = synthesize(target, model, start=made.image, tolerance=once, device="cpu")
                self.assertAlmostEqual(again.band_error, made.band_error, delta=1e-3)


if __name__ == "__main__":
    unittest.main()
