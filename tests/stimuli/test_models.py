import typing
from itertools import combinations, product

import numpy as np
import PIL.Image
import plenoptic as po
import pyrtools
import pytest
import scipy.io
import torch
from support.images import batch, dense_weights, picture, windows

from metamerlab.errors import InputError
from metamerlab.geometry import Geometry
from metamerlab.registry import TextureGroup
from metamerlab.stimuli.models import EnergyModel, LuminanceModel, TextureModel
from metamerlab.stimuli.models.texture import GROUPS
from metamerlab.stimuli.models.texture.rows import LAGS, Map
from metamerlab.stimuli.windows import FoveatedWindows, WholeImage


def small(kind, color=False):
    layout = windows((32, 37), 1.0, "cosine" if kind is TextureModel else "gaussian")
    return kind(layout, color=color, **({} if kind is LuminanceModel else {"scales": 2}))


class Reader:
    """Texture statistics by name, in the amplitude convention of the MATLAB code."""

    def __init__(self, model, image):
        self.levels, self.blocks = model.levels, model.statistics(batch(image))

    def __call__(self, level, left, right=None, lag=(0, 0), degree=2):
        left, right = (
            Map(x) if isinstance(x, str) else Map(x[0], 0, x[1]) for x in (left, right or left)
        )
        rows = [row[1:] for row in self.levels[f"level{level}"].rows]
        values = self.blocks[f"level{level}"][0, rows.index((degree, left, right, lag))]
        return values.double().numpy().squeeze() * 4.0 ** (level * degree)

    def shape(self, level, source):
        variance = self(level, source)
        return [self(level, source, degree=p) / variance ** (p / 2) for p in (3, 4)]


def assert_close(got, expected, tolerance=1e-4):
    got, expected = (np.ravel(x.numpy() if torch.is_tensor(x) else x) for x in (got, expected))
    assert np.linalg.norm(got - expected) < tolerance * np.linalg.norm(expected)


def reference_image(shared_data, name):
    return np.asarray(PIL.Image.open(shared_data / "reference" / f"{name}256.png"), np.float32)


@pytest.mark.parametrize("name", ["brick", "camera", "gravel"])
def test_one_window_gives_the_statistics_of_portilla_and_simoncelli(shared_data, name):
    matlab = scipy.io.loadmat(shared_data / "reference" / f"ps_{name}256.mat")
    model = TextureModel(WholeImage((256, 256)), border="wrap")
    read, lags = Reader(model, reference_image(shared_data, name)), [(0, 0), *LAGS]
    marginal = [read(0, "pixels", degree=1), read(0, "pixels"), *read.shape(0, "pixels")]
    assert np.allclose(marginal, matlab["pixelStats"][0, :4], rtol=1e-4)
    assert_close(read(0, "highpass"), matlab["varianceHPR"])
    assert_close(read(0, "highpass_magnitude", degree=1), matlab["magMeans"][0])
    assert_close(read(4, "lowpass_magnitude", degree=1), matlab["magMeans"][17])
    for level in range(5):
        assert_close(read.shape(level, "reconstruction"), matlab["pixelLPStats"][level])
        expected = [matlab["autoCorrReal"][3 + y, 3 + x, level] for y, x in lags]
        assert_close([read(level, "reconstruction", lag=lag) for lag in lags], expected)
    bands = [("magnitude", k) for k in range(4)]
    for level in range(4):
        means = [read(level, band, degree=1) for band in bands]
        assert_close(means, matlab["magMeans"][1 + 4 * level : 5 + 4 * level])
        expected = [matlab["autoCorrMag"][3 + y, 3 + x, level] for y, x in lags]
        assert_close([[read(level, band, lag=lag) for band in bands] for lag in lags], expected)
        expected = matlab["cousinMagCorr"][..., level][np.triu_indices(4, 1)]
        assert_close([read(level, *pair) for pair in combinations(bands, 2)], expected)
    for level in range(3):
        pairs = product(bands, [("parent_magnitude", k) for k in range(4)])
        assert_close([read(level, *pair) for pair in pairs], matlab["parentMagCorr"][..., level])
        parents = list(product(["doubled_real", "doubled_imaginary"], range(4)))
        phase = [[read(level, ("real", k), parent) for parent in parents] for k in range(4)]
        # The MATLAB code's doubled real part has the opposite sign.
        assert_close(np.repeat([-1, 1], 4) * phase, matlab["parentRealCorr"][:4, :, level])


def test_one_window_agrees_with_plenoptic():
    image = picture("gravel", (128, 128))
    peer = po.models.PortillaSimoncelli((128, 128), n_scales=3).to(torch.float64)
    theirs = {
        k: x[0, 0].numpy() for k, x in peer.convert_to_dict(peer(batch(image).double())).items()
    }
    read = Reader(TextureModel(WholeImage((128, 128)), scales=3, border="wrap"), image)
    shapes = np.array([read.shape(level, "reconstruction") for level in range(4)])
    assert_close(shapes[:, 0], theirs["skew_reconstructed"])
    assert_close(shapes[:, 1], theirs["kurtosis_reconstructed"])
    assert_close(read(0, "highpass"), theirs["var_highpass_residual"])
    bands = [("magnitude", k) for k in range(4)]
    for level in range(3):
        deviations = np.sqrt([read(level, band) for band in bands])
        assert_close(deviations, theirs["magnitude_std"][:, level])
        lagged = np.array([read(level, band, lag=(2, -1)) for band in bands]) / deviations**2
        # plenoptic keeps one of each two equal lags, and marks the other NaN.
        both = theirs["auto_correlation_magnitude"][[5, 1], [2, 4], :, level]
        assert_close(lagged, np.nanmean(both, 0))


def test_pooled_statistics_agree_with_the_released_code(shared_data):
    """At the finest scale. At coarser ones that code shrinks its windows with an offset."""
    released = np.load(shared_data / "reference" / "fs_camera256_s050.npz")
    layout = FoveatedWindows(Geometry(256, 256, 32.0), 0.5, "cosine")
    model = TextureModel(layout, border="wrap")
    read = Reader(model, reference_image(shared_data, "camera"))
    pooling = model.levels["level0"].pooling
    weights = pooling.spread.each(torch.eye(len(pooling.index))).numpy()
    theirs = released["windows"][released["window_of_column"]].reshape(-1, 256 * 256)
    ours = (theirs @ weights.T / np.linalg.norm(weights, axis=1)).argmax(1)
    # Definitions coincide where the windows do: not in the corners, nor across the wrap.
    same = np.abs(theirs - weights[ours]).sum(1) < 1e-4 * theirs.sum(1)
    assert same.sum() > 60

    def compare(got, group, rows, factor=1):
        expected = released["stats"][released[f"rows_{group}"].astype(int)[rows]][:, same] * factor
        assert_close(np.array(got)[:, ours[same]], expected)

    bands = [("magnitude", k) for k in range(4)]
    compare([read(0, "pixels", degree=1)], "pixelStats", [0])
    compare([read(0, "pixels")], "pixelStats", [1])
    compare([read(0, x, degree=1) for x in ["highpass_magnitude", *bands]], "magMeans", slice(5))
    compare([read(0, bands[0], band) for band in bands], "cousinMagCorr", slice(4), 256**2)
    parents = [("parent_magnitude", k) for k in range(4)]
    compare([read(0, b, p) for p in parents for b in bands], "parentMagCorr", slice(16), 256**2)
    phase = [read(0, ("real", k), ("doubled_real", p)) for p in range(4) for k in range(4)]
    compare(phase, "parentRealCorr", slice(16), -(256**2))


def test_energies_agree_with_pyrtools_under_dense_windows():
    image, layout = picture(shape=(64, 80)), windows((64, 80))
    model = EnergyModel(layout, scales=3)
    got = model.statistics(batch(image))
    bands = pyrtools.pyramids.SteerablePyramidFreq(image, height=3, is_complex=True).pyr_coeffs
    for level, pooling in enumerate(model.poolings):
        rows, columns = np.arange(0, 64, 2**level), np.arange(0, 80, 2**level)
        dense = dense_weights(rows, columns, (31.5, 39.5), 4, 0.6, "gaussian", layout.counts[0])
        dense = dense.reshape(-1, len(rows) * len(columns))[pooling.index]
        for k in range(4):
            energy = np.abs(bands[level, k].ravel() / 4**level) ** 2
            assert_close(got[f"scale{level}"][0, k], dense @ energy / dense.sum(1), 0.01)


@pytest.mark.parametrize("color", [False, True])
@pytest.mark.parametrize("kind", [LuminanceModel, EnergyModel, TextureModel])
def test_gradients_agree_with_finite_differences(kind, color):
    model, generator = small(kind, color), torch.Generator().manual_seed(0)
    image, step = torch.rand(2, 1, model.channels, 32, 37, generator=generator).double()
    probe = torch.randn(model(image).shape, generator=generator).double()
    (gradient,) = torch.autograd.grad((model(image.requires_grad_()) * probe).sum(), image)
    slope = ((model(image + 1e-7 * step) - model(image - 1e-7 * step)) * probe).sum() / 2e-7
    assert (gradient * step).sum().item() == pytest.approx(slope.item(), rel=1e-5)


@pytest.mark.parametrize("kind", [LuminanceModel, EnergyModel, TextureModel])
def test_plenoptic_synthesizes_with_our_models(kind):
    po.set_seed(0)
    metamer = po.Metamer(batch(picture(shape=(32, 37))), small(kind))
    metamer.synthesize(max_iter=20)
    assert metamer.losses[-1] < 0.8 * metamer.losses[0]


def test_turning_the_image_turns_the_statistics_without_a_seam():
    """A half turn carries windows across the angle's wrap onto windows far from it."""
    image = picture("gravel", (64, 64))
    model = TextureModel(windows(scaling=4 * np.pi / 12, profile="cosine"), scales=2, border="wrap")
    upright, turned = Reader(model, image), Reader(model, image[::-1, ::-1].copy())
    ring, wedge = np.divmod(model.levels["level0"].pooling.index.numpy(), 12)
    opposite = np.searchsorted(ring * 12 + wedge, ring * 12 + (wedge + 6) % 12)
    pair = ("magnitude", 0), ("magnitude", 1)
    assert_close(turned(0, *pair)[opposite], upright(0, *pair))


def test_groups_can_be_switched_off():
    assert typing.get_args(TextureGroup) == GROUPS
    model = TextureModel(windows(profile="cosine"), scales=2, groups_off=["phase", "skew"])
    groups = model.criterion(model.statistics(batch(picture()))).groups
    assert set(groups) == set(GROUPS) - {"phase", "skew", "cross_color"}
    with pytest.raises(InputError, match="'phases' is no group"):
        TextureModel(windows(), groups_off=["phases"])
