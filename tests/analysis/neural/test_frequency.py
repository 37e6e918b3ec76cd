import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.optimize import minimize
from support.neural import GRATINGS, PUBLISHED, voxels

from metamerlab.analysis.neural import tuning
from metamerlab.analysis.neural.common import bootstrap_means, interval
from metamerlab.analysis.neural.frequency import FULL, frequency_map
from metamerlab.errors import InputError


def values(found):
    return {name: estimate.value for name, estimate in found.parameters.items()}


def test_published_medians(shared_data):
    table = pd.read_csv(shared_data / "physiology" / "sfp_combined_subject_params.csv")
    effects = ("abs_mode", "rel_mode", "abs_amplitude")
    names = ["sigma", "sf_ecc_slope", "sf_ecc_intercept"]
    names += [f"{effect}_{axes}" for effect in effects for axes in ("cardinals", "obliques")]
    medians = table.groupby("model_parameter").fit_value.median()[names]
    assert medians.tolist() == pytest.approx(tuning.PUBLISHED, abs=6e-4)


def test_clean_voxels_return_all_nine_despite_gaps_and_negative_voxels():
    rng = np.random.default_rng(0)
    rows = voxels(rng, 40, noise=0, **PUBLISHED)
    rows.loc[rows.voxel == 3, "response"] *= -1
    rows.loc[rng.random(len(rows)) < 0.1, "response"] = np.nan
    found = frequency_map(rows.sample(frac=0.9, random_state=0), folds=3)
    assert values(found) == pytest.approx(PUBLISHED, abs=1e-5)
    assert (found.n_voxels, found.n_negative, found.preferred) == (39, 1, FULL)


@pytest.mark.parametrize("seed", range(3))
def test_noisy_voxels_return_the_main_three_within_five_percent(seed):
    found = frequency_map(voxels(np.random.default_rng(seed), 600, noise=0.2, **PUBLISHED), folds=0)
    for name in ("sigma", "a", "b"):
        assert values(found)[name] == pytest.approx(PUBLISHED[name], rel=0.05)


def test_the_fit_is_the_minimum_of_the_stated_loss():
    rows = voxels(np.random.default_rng(0), 30, noise=0.4, **PUBLISHED)
    data, first = rows.response.to_numpy().reshape(30, -1), rows[:: len(GRATINGS)]
    r = first.eccentricity_deg.to_numpy()[:, None]

    def loss(p):
        cycles = np.hypot(*GRATINGS.T) / (2 * np.pi * r) * (p[1] * r + p[2])
        model = np.exp(-(np.log2(cycles) ** 2) / (2 * p[0] ** 2))
        a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (data, model))
        return first.precision @ ((a - b) ** 2).sum(1)

    best = minimize(loss, [2, 0.1, 0.3], method="Nelder-Mead", options={"xatol": 1e-7}).x
    found = frequency_map(rows, model="affine", folds=0)
    assert list(values(found).values()) == pytest.approx(best, rel=2e-3)


@pytest.mark.parametrize(
    ("made", "truth"),
    [("constant", {"b": 1}), ("proportional", {"a": 0.18}), ("affine", {"a": 0.119, "b": 0.349})],
)
def test_cross_validation_prefers_the_model_that_made_the_data(made, truth):
    for seed, subjects in enumerate([1, 1, 4]):
        rows = voxels(np.random.default_rng(seed), 60, subjects, sigma=2.154, **truth)
        assert frequency_map(rows, folds=4).preferred == made


def test_intervals_are_over_subjects():
    rows = voxels(np.random.default_rng(0), 20, 8, noise=0, spread=0.15, **PUBLISHED)
    found = frequency_map(rows, folds=0)
    slopes = [subject["a"] for subject in found.by_subject.values()]
    student = 2.365 * np.std(slopes, ddof=1) / 8**0.5
    assert np.ptp(found.parameters["a"].interval) / 2 == pytest.approx(student, rel=0.15)
    assert found.table().set_index("parameter")["value"]["a"] == pytest.approx(np.mean(slopes))
    assert len(found.plot(Figure().subplots()).lines) == 8 + 2  # The mean and the published line.


def test_the_bootstrap_covers_with_few_subjects():
    rng = np.random.default_rng(0)
    means = bootstrap_means(rng.standard_normal((6, 500)), rng)
    assert 0.9 < np.mean([np.prod(interval(column, 6)) < 0 for column in means.T]) < 0.98


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: r.assign(angle_deg=np.radians(r.angle_deg)), "radians"),
        (lambda r: r.assign(voxel=r.voxel % 10), "its own id"),
        (lambda r: r[r.angular == 0], "too few orientations"),
        (lambda r: r.assign(precision=0), "no precision"),
        (lambda r: r.assign(eccentricity_deg=0), "above 0"),
        (lambda r: r.assign(response=-1), "positive responses"),
        (lambda r: r.assign(response=np.nan), "positive responses"),
        (lambda r: r.drop(columns="radial"), "no column named 'radial'"),
    ],
)
def test_tables_that_would_mislead(change, cause):
    with pytest.raises(InputError, match=cause):
        frequency_map(change(voxels(np.random.default_rng(0), 20, **PUBLISHED)))
