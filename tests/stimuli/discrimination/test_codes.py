"""RBIG, PPA and SPCA against distributions and metrics that are known."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest, multivariate_normal, norm
from support.densities import KNOWN, parabola

from metamerlab.stimuli.discrimination.base import GAMMA, principal_axes
from metamerlab.stimuli.discrimination.models import METHODS
from metamerlab.stimuli.discrimination.predictions import quantized
from metamerlab.stimuli.discrimination.spca import BANDWIDTHS, _principal_curve
from metamerlab.stimuli.discrimination.splines import gaussianizer

pytestmark = pytest.mark.filterwarnings("error")
every_method = pytest.mark.parametrize("method", METHODS)
STEPS = np.linspace(-1, 1, 5)


@cache
def fitted(method, name="parabola"):
    rng = np.random.default_rng(0)
    code = METHODS[method].fit(KNOWN[name](20_000 if name == "parabola" else 5000, rng)[0], rng)
    return code, *KNOWN[name](4000, rng)


def assert_same_axes(metric, jacobian):
    """Within 15% and 5°."""
    ours, our_axes = np.linalg.eigh(metric)
    true, true_axes = np.linalg.eigh(jacobian.swapaxes(1, 2) @ jacobian)
    assert np.sqrt(true / ours) == pytest.approx(1, abs=0.15)
    assert abs((our_axes * true_axes).sum(axis=1)).min() > np.cos(np.radians(5))


@pytest.mark.parametrize(
    ("method", "name"),
    [("rbig", name) for name in KNOWN if name != "four modes"]
    + [("ppa", "parabola"), ("ppa", "counts"), ("spca", "parabola"), ("spca", "Student, 2 df")],
)
def test_the_held_out_likelihood_is_near_the_truth_and_no_better(method, name):
    code, held, known = fitted(method, name)
    assert -0.01 < np.mean(known - code.log_density(held)) < 0.05 * held.shape[1]


@pytest.mark.parametrize("method", ["rbig", "spca"])
def test_separate_modes_give_nine_tenths_of_what_a_gaussian_misses(method):
    code, held, known = fitted(method, "four modes")
    gaussian = multivariate_normal(held.mean(axis=0), np.cov(held.T)).logpdf(held)
    assert 0 < np.mean(known - code.log_density(held)) < 0.1 * np.mean(known - gaussian)


@every_method
@pytest.mark.parametrize("name", ["parabola", "Student, 2 df"])
def test_the_density_integrates_to_one(method, name):
    t, step = np.linspace(-8, 8, 400, retstep=True)
    grid = np.stack(np.meshgrid(t, t), axis=-1).reshape(-1, 2)
    density = np.exp(fitted(method, name)[0].log_density(np.sinh(grid) / 2))
    assert density @ (np.cosh(grid) * step / 2).prod(axis=1) == pytest.approx(1, abs=0.005)


@every_method
def test_a_far_outlier_costs_a_bounded_amount(method):
    far = fitted(method)[0].log_density([[0, -1e3], [1e6, 0], [-1e6, -1e6], [1e50, 1e50]])
    assert (far[:3] > -1000).all() and (far < -15).all() and np.isfinite(far).all()


@every_method
@pytest.mark.parametrize("name", ["parabola", "log-normal, 3-D"])
def test_it_inverts_and_its_jacobian_is_the_derivative(method, name):
    code, held, _ = fitted(method, name)
    points = np.vstack([held[:300], 3 * held[:50] - 1])
    for version in [code, *([] if method == "rbig" else map(code.tuned, (0, 1 / 3, 1)))]:
        assert abs(version.inverse(version.transform(points)) - points).max() < 1e-6
        step = np.random.default_rng(1).normal(0, 1e-7, points.shape)
        change = version.transform(points + step) - version.transform(points - step)
        predicted = (version.jacobian(points) @ (2 * step[..., None]))[..., 0]
        error = np.linalg.norm(predicted - change, axis=1) / np.linalg.norm(change, axis=1)
        assert np.quantile(error, 0.95) < 1e-3


@every_method
def test_infomax_resolution_is_the_density(method):
    code, held, _ = fitted(method)
    resolution = np.linalg.slogdet(code.metric(held, "infomax"))[1] / 2
    assert np.quantile(abs(resolution - code.log_density(held)), 0.99) < 0.02


def test_rbig_responses_are_standard_normal():
    code, held, _ = fitted("rbig")
    assert kstest(np.square(code.transform(held)).sum(axis=1), "chi2", (2,)).statistic < 0.04


def test_one_polynomial_leaves_only_the_noise_where_a_line_leaves_the_bend():
    code, held, _ = fitted("ppa")
    assert np.square(code.reduce(held, 1) - held).sum(axis=1).mean() == pytest.approx(0.04, 0.1)
    assert np.linalg.eigvalsh(np.cov(held.T))[0] == pytest.approx(0.54, 0.15)


@pytest.mark.parametrize("seed", range(6))
def test_the_principal_curve_follows_a_parabola_however_it_is_turned(seed):
    rng = np.random.default_rng(seed)
    samples = parabola(6000, rng)[0] @ np.linalg.qr(rng.normal(size=(2, 2)))[0]
    curve = _principal_curve(samples, principal_axes(samples), BANDWIDTHS)
    assert np.square(curve.flatten(samples)[0][:, 1]).mean() < 0.2**2


def test_infomax_has_the_highest_entropy_and_errormin_the_lowest_error():
    samples = parabola(20_000, np.random.default_rng(3))[0]
    codes = map(fitted("spca")[0].tuned, (0, 1 / 3, 1))
    bits, errors = zip(*(quantized(samples, c.transform(samples), 200) for c in codes), strict=True)
    assert np.argmax(bits) == 2 and np.argmin(errors) == 1


def test_rbig_recovers_the_metric_of_a_warped_gaussian():
    rng, mixing = np.random.default_rng(0), np.array([[1, 0.6], [0, 0.5]])
    code = METHODS["rbig"].fit(np.sinh(rng.normal(size=(20_000, 2)) @ mixing), rng)
    points = np.sinh((z := np.column_stack([STEPS, -STEPS / 2])) @ mixing)
    jacobian = np.linalg.inv(mixing).T / np.hypot(1, points)[:, None]
    uniform = np.sqrt(norm.pdf(z).prod(axis=1))[:, None, None]
    assert_same_axes(code.metric(points, "infomax"), jacobian * uniform)


@pytest.mark.parametrize("criterion", GAMMA)
def test_ppa_recovers_the_metric_of_a_parabola(criterion):
    shear = np.array([[[1, 0], [-x, 1]] for x in STEPS])
    densities = np.column_stack([norm.pdf(STEPS), norm.pdf(0 * STEPS, 0, 0.2)])
    metric = fitted("ppa")[0].metric(np.column_stack([STEPS, STEPS**2 / 2]), criterion)
    assert_same_axes(metric, densities[..., None] ** GAMMA[criterion] * shear)


def test_spca_recovers_the_metric_of_an_arc():
    rng, angles = np.random.default_rng(0), STEPS / 2
    samples = rng.normal(3, 0.2, 20_000) * np.exp(1j * rng.normal(0, 0.5, 20_000))
    code = METHODS["spca"].fit(np.column_stack([samples.real, samples.imag]), rng)
    frames = np.array([[[-np.sin(a), np.cos(a)], [np.cos(a), np.sin(a)]] for a in angles])
    densities = np.column_stack([norm.pdf(3 * angles, 0, 1.5), norm.pdf(0 * angles, 0, 0.2)])
    for criterion, gamma in GAMMA.items():
        assert_same_axes(
            code.metric(3 * frames[:, 1], criterion), densities[..., None] ** gamma * frames
        )


@given(st.integers(0, 2**32), st.integers(40, 3000), st.floats(0.2, 6), st.booleans())
def test_any_fitted_spline_rises_and_inverts(seed, count, power, heavy):
    rng = np.random.default_rng(seed)
    samples = rng.exponential(size=count) ** power * rng.choice([-1, 1], count)
    spline = gaussianizer(samples, heavy=heavy)[0]
    z, slope = spline(spline.inverse(wanted := np.linspace(-7, 7, 301)))
    assert z == pytest.approx(wanted, abs=1e-6) and slope.min() > 0
