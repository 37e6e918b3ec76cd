from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from rsatoolbox.data import Dataset
from rsatoolbox.inference.noise_ceiling import boot_noise_ceiling
from rsatoolbox.rdm import RDMs, calc_rdm, compare
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeCV

from metamerlab.analysis.similarity.data import Responses, from_confusions, read_measured
from metamerlab.analysis.similarity.prediction import PENALTIES, predict, ridge
from metamerlab.analysis.similarity.ranking import inner_products, resamples
from metamerlab.analysis.similarity.rsa import dissimilarities, rsa
from metamerlab.formats.photographs.folders import ImageLabels


@pytest.mark.parametrize("distance", ["correlation", "euclidean"])
@pytest.mark.parametrize("method", ["spearman", "pearson", "rho-a"])
@pytest.mark.parametrize("awkward", [False, True], ids=["plain", "ties and gaps"])
def test_scores_and_ceilings_agree_with_rsatoolbox(distance, method, awkward):
    rng = np.random.default_rng(1)
    truth = rng.normal(size=(15, 30))
    patterns = [truth + rng.normal(size=truth.shape) for _ in range(6)]
    theirs = np.array([calc_rdm(Dataset(x), distance).get_vectors()[0] for x in patterns])
    ours = np.array([squareform(dissimilarities(x, distance), checks=False) for x in patterns])
    np.testing.assert_allclose(ours, theirs, atol=1e-12)
    if awkward:
        ours = ours.round(1)
        ours[:, ::7] = np.nan
    model, subjects = RDMs(ours[:1]), RDMs(ours[1:])
    matrices = [squareform(x, checks=False) for x in ours]
    models = {"m": np.nan_to_num(matrices[0])}
    found = rsa(dict(zip("abcde", matrices[1:], strict=True)), models, method=method)
    name = {"pearson": "corr"}.get(method, method)
    expected = compare(model, subjects, name)[0]
    np.testing.assert_allclose(list(found.models[0].each.values()), expected, atol=1e-10)
    assert found.models[0].score == pytest.approx(expected.mean(), abs=1e-10)
    bounds = found.ceiling.lower, found.ceiling.upper
    np.testing.assert_allclose(bounds, boot_noise_ceiling(subjects, name), atol=1e-10)


def test_units_that_missed_a_stimulus_count_for_the_other_pairs():
    patterns = np.random.default_rng(0).normal(3, 1, (8, 20))
    patterns[[0, 1, 5], [2, 3, 3]] = np.nan
    expected = 1 - pd.DataFrame(patterns.T).corr()
    np.testing.assert_allclose(dissimilarities(patterns), expected, atol=1e-12)
    squares = np.nanmean((patterns[:, None] - patterns) ** 2, 2)
    np.testing.assert_allclose(dissimilarities(patterns, "euclidean"), squares, atol=1e-12)


@given(st.integers(0, 1000))
def test_confusions_give_the_distances_of_the_choice_model_whatever_the_bias(seed):
    rng = np.random.default_rng(seed)
    distances = squareform(pdist(rng.random((6, 2))))
    shares = np.exp(-distances) * rng.uniform(0.2, 5, 6)
    counts = 1e8 * shares / shares.sum(1, keepdims=True)
    np.testing.assert_allclose(from_confusions(counts), distances, atol=1e-5)


def test_intervals_cover_the_score_in_the_population_of_stimuli():
    rng, covered = np.random.default_rng(0), 0
    points = rng.normal(size=(900, 6))
    data, model = points[:, :4], points[:, 2:]
    truth = spearmanr(pdist(data[:600]), pdist(model[:600])).statistic
    for drawn in np.split(np.arange(900), 36):
        subject, seen = (squareform(pdist(x[drawn])) for x in (data, model))
        low, high = rsa({"a": subject}, {"m": seen}, rng=rng).models[0].interval
        covered += low < truth < high
    assert covered >= 32


def test_ridge_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    for width in (5, 200):
        x = rng.normal(2, 1, (50, width))
        y = x[:, :3] @ rng.normal(size=(3, 4)) + rng.normal(size=(50, 4)) * [0.1, 1, 3, 10] + 7
        peer = RidgeCV(PENALTIES * x[:40].var(0).sum(), alpha_per_target=True).fit(x[:40], y[:40])
        ours = ridge(inner_products(x, False), y, np.arange(40), np.arange(40, 50))
        np.testing.assert_allclose(ours, peer.predict(x[40:]), atol=1e-4)


@pytest.fixture
def recorded(tmp_path):
    """Units with a signal of variance 1 and, in the mean of four trials, noise of variance 1."""
    rng = np.random.default_rng(0)
    cause = rng.normal(size=(150, 4))
    weights = rng.normal(size=(4, 40))
    signal = cause @ (weights / np.linalg.norm(weights, axis=0))
    trials = signal[..., None] + rng.normal(0, 2, (150, 40, 4))
    image, unit, _ = np.indices(trials.shape).reshape(3, -1)
    rows = pd.DataFrame({"image": image, "unit": unit, "response": trials.ravel()})
    rows[(unit != 3) | (image < 100)].to_csv(tmp_path / "units.csv", index=False)
    labels = ImageLabels([f"{k:03}.png" for k in range(150)], tmp_path)
    measured = read_measured([tmp_path / "units.csv"], labels)
    order = [int(name[:3]) for (name,) in measured.stimuli]
    return measured.areas[""], cause[order], signal[order]


def test_the_true_model_predicts_up_to_the_ceiling_and_an_unrelated_one_nothing(recorded):
    subjects, cause, _ = recorded
    wide = np.random.default_rng(1).normal(size=(150, 1000))
    models = {"unrelated": wide, "half": cause[:, :2], "true": cause}
    found = predict(subjects, {name: inner_products(x, False) for name, x in models.items()})
    true, half, unrelated = found.models
    assert [x.model for x in found.models] == ["true", "half", "unrelated"]
    assert found.ceiling.upper == pytest.approx(0.5, abs=0.04)
    assert true.score == pytest.approx(found.ceiling.upper, abs=0.05)
    assert half.behind_best[0] > 0 and -0.05 < unrelated.score < 0
    bars = found.plot(Figure().subplots()).patches[:3]
    assert [bar.get_width() for bar in bars] == found.table()["score"].tolist()


def test_the_ceiling_of_one_subjects_repeats_is_the_true_models_score(recorded):
    subjects, _, signal = recorded
    found = rsa(subjects, {"true": dissimilarities(signal)})
    assert found.ceiling.basis == "repeats"
    assert found.models[0].score == pytest.approx(found.ceiling.upper, abs=0.03)


def test_a_few_repeated_stimuli_give_no_ceiling_for_the_rest(recorded):
    subjects, _, signal = recorded
    (found,) = subjects.values()
    even = np.where(np.arange(150)[:, None] < 20, found.halves[1], np.nan)
    few = replace(found, halves=(found.halves[0], even))
    assert rsa({"a": few}, {"true": dissimilarities(signal)}).ceiling is None


def test_a_rater_of_few_pairs_has_the_interval_of_the_direct_bootstrap():
    rng = np.random.default_rng(0)
    model = pdist(rng.random((80, 3)))
    rated = np.where(rng.random(len(model)) < 0.02, model + rng.random(len(model)), np.nan)
    subjects, models = {"a": squareform(rated, checks=False)}, {"m": squareform(model)}
    (found,) = rsa(subjects, models, method="pearson", rng=np.random.default_rng(1)).models
    there, taken = np.isfinite(rated), resamples(80, np.random.default_rng(1)).astype(int)
    first, second = (x[there] for x in np.triu_indices(80, 1))
    both = np.array([rated[there], model[there]])
    draws = [np.corrcoef(both.repeat(n[first] * n[second], 1))[0, 1] for n in taken]
    assert found.score == pytest.approx(draws[0], abs=1e-10)
    np.testing.assert_allclose(found.interval, np.quantile(draws[1:], [0.025, 0.975]), atol=1e-10)


@pytest.mark.parametrize("width", [5, 200])
def test_a_unit_with_gaps_is_fitted_as_if_those_stimuli_were_not_there(width):
    rng = np.random.default_rng(0)
    x = rng.normal(2, 1, (50, width))
    y = x[:, :3] @ rng.normal(size=(3, 6)) + rng.normal(size=(50, 6)) * [0, 0.1, 1, 1, 3, 10] + 7
    gaps = rng.random((50, 6)) < [0.1, 0.2, 0, 0.1, 0.1, 0.1]
    gaps[:, 4] = gaps[:, 3]
    y[gaps] = np.nan
    ours = ridge(inner_products(x, False), y, np.arange(40), np.arange(40, 50))
    for unit, seen in enumerate(~gaps[:40].T):
        peer = RidgeCV(PENALTIES * x[:40].var(0).sum()).fit(x[:40][seen], y[:40][seen, unit])
        np.testing.assert_allclose(ours[:, unit], peer.predict(x[40:]), atol=1e-4)


def test_units_with_different_gaps_share_each_folds_decomposition(monkeypatch):
    rng, calls, eigh = np.random.default_rng(0), [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda x: calls.append(1) or eigh(x))
    x = rng.normal(size=(60, 4))
    y = np.where(rng.random((60, 12)) < 0.05, np.nan, x @ rng.normal(size=(4, 12)))
    units = Responses(tuple("abcdefghijkl"), y, (y, y), np.full(12, np.nan))
    (found,) = predict({"a": units}, {"m": inner_products(x, False)}, folds=3).models
    assert len(calls) == 3 and min(found.each.values()) > 0.999
