import numpy as np
import pyrtools
import pytest
import scipy.io
import torch
from hypothesis import given
from hypothesis import strategies as st

from metamerlab.errors import InputError
from metamerlab.stimuli.pooling.pyramid import SteerablePyramid

ALL = ("highpass", "reconstruction", "bands", "parents", "lowpass")
sizes = st.integers(16, 41)


def ours(image, scales):
    """Every band, finest first, in the amplitude convention of matlabPyrTools."""
    outputs = SteerablePyramid(image.shape, scales)(torch.tensor(image))
    return [band.numpy() * image.size / band.numel() for x in outputs.values() for band in x]


def assert_same(got, expected):
    assert len(got) == len(expected)
    for a, b in zip(got, expected, strict=True):
        # A ramp leaves some bands empty but for rounding.
        assert np.linalg.norm(a - b) < 1e-4 * np.linalg.norm(b) + 1e-9


@pytest.mark.parametrize("shape", [(64, 64), (48, 80), (100, 36)])
def test_agrees_with_pyrtools(shape):
    image = np.random.default_rng(0).random(shape)
    peer = pyrtools.pyramids.SteerablePyramidFreq(image, height=3, is_complex=True)
    assert_same(ours(image, 3), list(peer.pyr_coeffs.values()))


@pytest.mark.parametrize("name", ["scfpyr_camera64", *(f"matlab_buildSCFpyr{k}" for k in "0234")])
def test_agrees_with_matlab(shared_data, name):
    stored = scipy.io.loadmat(shared_data / "reference" / f"{name}.mat")
    shapes = stored["pind"].astype(int)
    flat = np.split(stored["pyr"].ravel(), shapes.prod(1).cumsum()[:-1])
    expected = [band.reshape(shape, order="F") for band, shape in zip(flat, shapes, strict=True)]
    image = stored["im" if "im" in stored else "img"]
    assert_same(ours(image, (len(shapes) - 2) // 4), expected)


@given(sizes, sizes)
def test_is_a_tight_frame_at_any_size(height, width):
    image = torch.randn(height, width, generator=torch.Generator().manual_seed(0)).double()
    outputs = SteerablePyramid((height, width), 2)(image).values()
    energy = sum(x.abs().square().mean((1, 2)).sum() / (1 + x.is_complex()) for x in outputs)
    assert float(energy) == pytest.approx(float(image.square().mean()), rel=1e-5)


@given(sizes, sizes, st.sampled_from(["wrap", "mirror"]))
def test_the_gradient_is_the_adjoint(height, width, border):
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(2, height, width, generator=generator).double().requires_grad_()
    outputs = SteerablePyramid((height, width), 2, border, ALL)(image).values()
    probes = [torch.randn(x.shape, dtype=x.dtype, generator=generator) for x in outputs]
    inner = sum((x * probe.conj()).real.sum() for x, probe in zip(outputs, probes, strict=True))
    inner.backward()
    assert (image.grad * image).sum().item() == pytest.approx(inner.item(), abs=1e-8)


def test_mirroring_keeps_the_sky_from_the_ground():
    horizon = torch.zeros(128, 64)
    horizon[:64] = 1

    def at_the_top(border):
        pyramid = SteerablePyramid((128, 64), 4, border)
        return pyramid(horizon)["bands", 0][:, pyramid.margin].abs().max()

    assert at_the_top("mirror") < 0.02 * at_the_top("wrap")


def test_the_reflections_are_exact_at_the_edges_and_end_without_a_step():
    """A step in how much a pixel counts would be drawn into metamers as a straight line."""
    image = torch.rand(100, 150, generator=torch.Generator().manual_seed(0)).requires_grad_()
    extended = SteerablePyramid((100, 150), 4, "mirror").extend(image)
    near = np.pad(image.detach().numpy(), 16, "symmetric")
    assert np.array_equal(extended[16:148, 16:198].detach().numpy(), near)
    extended.sum().backward()
    assert image.grad.log().diff(dim=0).abs().max() < 0.05
    assert image.grad.log().diff(dim=1).abs().max() < 0.05


def test_too_many_scales_are_refused():
    with pytest.raises(InputError, match="too small for 4 scales"):
        SteerablePyramid((63, 200), 4)
