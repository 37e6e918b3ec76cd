"""Every question's answers reach the fit, with its own chance level and any criterion."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support.behavior import SCALINGS, counts_table, experiment

import metamerlab as ml
from metamerlab.analysis.fitting import fit
from metamerlab.analysis.pages.design import task
from metamerlab.analysis.pages.methods import methods
from metamerlab.analysis.pages.quality import records
from metamerlab.analysis.results import analyze
from metamerlab.errors import InputError
from metamerlab.psychometric import ForcedChoice, proportion_correct, sensitivity

DESIGN = """
name = "design"
[stimuli]
photographs = ["skimage:camera", "skimage:brick", "skimage:grass"]
width_deg = 2
height_deg = 2
seeds = 2
[[stimuli.models]]
model = "energy"
scalings = [0.3, 1.2]
[task]
kind = "same-different"
aperture = "circle"
aperture_hole_deg = 0.2
aperture_edge_deg = 0.1
steps = [{show = "stimulus"}, {show = "noise", duration_ms = [50, 100]}, {show = "stimulus"}]
[[task.questions]]
name = "confidence"
asks = "rating"
text = "How sure?"
alternatives = ["1", "2", "3"]
[[task.questions]]
name = "which"
asks = "image"
text = "Which?"
[fixation]
tracked = false
[[conditions]]
name = "a"
stimulus_ms = 50
factors = {pace = "fast", side = "x"}
[[conditions]]
name = "b"
stimulus_ms = 100
factors = {pace = "slow", side = "x"}
[[conditions]]
name = "c"
stimulus_ms = 100
factors = {pace = "slow", side = "y"}
[blocks]
repeats = 4
catch_trials = 4
"""


def says_yes(kind, d, k):
    if kind == "yes-no":
        return stats.norm.sf(k, d)
    return stats.foldnorm.sf(k, d / np.sqrt(2), scale=np.sqrt(2))


def detections(rng, kind, k, critical=0.35, gain=4.0, trials=300, **labels):
    """Counts of right answers at each scaling, without a signal and with one."""
    d = np.outer([0, 1], sensitivity(SCALINGS, critical, gain))
    yes = rng.binomial(trials, says_yes(kind, d, k))
    columns = {"scaling": np.tile(SCALINGS, 2), "answer": np.repeat([0, 1], len(SCALINGS))}
    columns |= {"n_correct": np.append(trials - yes[0], yes[1]), "n_trials": trials}
    return pd.DataFrame(labels | columns | {"task": kind})


@pytest.mark.parametrize("kind", ["yes-no", "same-different"])
def test_a_criterion_is_fitted_as_a_general_optimizer_fits_it(kind):
    table = detections(np.random.default_rng(0), kind, 2.0)
    signal = table["answer"] == 1
    yes = table["n_correct"].where(signal, 300 - table["n_correct"])

    def misfit(x):
        d = sensitivity(table["scaling"], x[0], x[1]) * signal
        return -stats.binom.logpmf(yes, 300, says_yes(kind, d, x[2])).sum()

    expected = optimize.minimize(misfit, [0.33, 4, 2], method="Nelder-Mead").x
    (found,) = fit(table, lapse=0)
    assert [found.critical_scaling, found.gain, found.decision.criterion] == pytest.approx(
        expected, rel=2e-3
    )
    low, high = found.decision.criterion_interval
    assert low < 2 < high < low + 0.3


def test_a_change_of_criterion_is_no_change_of_gain_and_a_biased_guesser_gets_no_number():
    rng = np.random.default_rng(0)
    truths = {"a": (0.3, 2.5), "b": (1.8, 2.5), "c": (-0.5, 0)}
    parts = [
        detections(rng, "yes-no", k, gain=g, trials=2000, condition=c)
        for c, (k, g) in truths.items()
    ]
    found = analyze(pd.concat(parts), compare="condition", lapse=0)
    assert found.comparisons[0].gain.ratio == pytest.approx(1, abs=0.06)
    assert found.fits[2].critical_scaling is None
    assert not any(check.notes for check in found.checks)


def test_a_weibull_rises_from_the_false_alarms():
    rng, levels = np.random.default_rng(0), np.geomspace(0.3, 3, 7)
    seen = 1 - 0.5 ** ((levels / 1.2) ** 3)
    right = rng.binomial(2000, np.append(np.full(7, 0.7), 0.3 + 0.7 * seen))
    table = pd.DataFrame({"size": np.tile(levels, 2), "answer": ["no"] * 7 + ["yes"] * 7})
    table = table.assign(n_correct=right, n_trials=2000)
    (found,) = analyze(table, task="yes-no", level="size", shape="weibull").fits
    estimates = found.threshold, found.beta, found.decision.false_alarm_rate
    assert estimates == pytest.approx((1.2, 3, 0.3), rel=0.08)
    with pytest.raises(InputError, match="with a signal and trials without"):
        analyze(table, task="yes-no", level="size", where="answer = yes")


def test_the_unbiased_links_are_those_of_the_best_criterion():
    d, k = np.array([0.0, 0.5, 2, 5]), np.linspace(0, 6, 3001)[:, None]
    for kind in ("yes-no", "same-different"):
        best = (says_yes(kind, d, k) + 1 - says_yes(kind, 0 * d, k)).max(0) / 2
        assert proportion_correct(d, kind) == pytest.approx(best, abs=1e-6)
    assert ForcedChoice(2)(d) == pytest.approx(proportion_correct(d, "2afc"), abs=1e-6)


def test_a_link_may_be_a_function():
    table = counts_table(np.random.default_rng(0), link="2afc")

    def own(d_prime):
        return stats.norm.cdf(d_prime / np.sqrt(2))

    (named,), (given,) = (ml.fit(table, link=link).fits for link in ("2afc", own))
    assert (given.link, given.notes) == ("own", ())
    assert given.critical_scaling_interval == pytest.approx(named.critical_scaling_interval, 1e-4)
    with pytest.raises(InputError, match="different chance levels"):
        ml.fit(table, task="oddity", link=own)
    with pytest.raises(InputError, match="never fall"):
        ml.fit(table, link=lambda d_prime: d_prime)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("design")
    ml.simulate(experiment(folder, DESIGN), critical_scaling=0.3, gain=5, out=folder / "sessions")
    ml.export(folder / "sessions", folder / "tables")
    return folder


def test_trials_and_the_export_have_every_answer_of_the_log(study):
    (log,) = (study / "sessions").glob("*.jsonl")
    lines = map(json.loads, log.read_text(encoding="utf-8").splitlines())
    logged = [x for x in lines if x.get("outcome") == "completed" and not x.get("catch")]
    ours, exported = ml.trials(log), pd.read_csv(study / "tables" / "trials.csv")
    assert set(exported) <= set(ours)
    for table in (ours, exported):
        assert len(table) == 72
        assert table["confidence_rating"].tolist() == [
            x["replies"][0]["response"] + 1 for x in logged
        ]
        assert table["which_answer"].tolist() == [x["replies"][1]["answer"] for x in logged]
        assert table["pace"].tolist() == [x["factors"]["pace"] for x in logged]
        assert table["stimulus_2"].tolist() == [x["stimuli"][1] for x in logged]
    assert any(
        path.name.endswith("events.tsv") for path in ml.export(log, study / "bids", format="bids")
    )


def test_the_export_is_fitted_as_the_logs_are(study):
    sources = study / "sessions", study / "tables" / "attempts.csv"
    logs, table = (analyze(data, pool="condition", lapse=0) for data in sources)
    assert logs.fits[0].decision == table.fits[0].decision
    assert logs.answers == table.answers
    assert logs.checks[0].catch_trials == table.checks[0].catch_trials == 4
    trials = ml.trials(sources[0]).query("answer == 1 and scaling == 1.2")
    ratings = logs.table("answers").query("question == 'confidence' and level == 1.2")
    assert ratings["mean_rating"].item() == pytest.approx(trials["confidence_rating"].mean())
    for data in sources:
        (which,) = analyze(data, question="which", pool="condition", lapse=0).fits
        assert which.curve([1e-3])[0] == pytest.approx(1 / 3, abs=1e-4)
    with pytest.raises(InputError, match="has no right answer"):
        analyze(sources[0], question="confidence")


def test_a_factor_is_compared_with_the_others_held(study):
    (found,) = analyze(study / "sessions", compare="pace", lapse=0).comparisons
    assert (found.labels["side"], found.n_trials) == ("x", 48)


def test_the_report_tells_the_trial_and_the_amendments(study, tmp_path):
    (log,) = (study / "sessions").glob("*.jsonl")
    first, *rest = log.read_text(encoding="utf-8").splitlines()
    header = json.loads(first) | {"experimenter": "Zoë", "notes": "Wore glasses."}
    data = {"reason": "A typo", "changes": ["words.ready"], "excused": [], "experimenter": "Zoë"}
    amendment = {"record": "event", "kind": "amendment", "data": data}
    lines = [json.dumps(header), *rest, json.dumps(amendment), ""]
    (tmp_path / log.name).write_text("\n".join(lines), encoding="utf-8")
    results = analyze(tmp_path, pool="condition", lapse=0)
    noted, amended = (listing.rows[0] for listing in records(results.trials).items)
    assert (noted["Notes"], amended["Reason"], amended["By"]) == ("Wore glasses.", "A typo", "Zoë")
    text = " ".join(methods(results, [], []))
    assert task(results.trials.logs[0].header) in text
    for words in (
        "noise at 30% RMS contrast for 50 to 100 ms",
        "a 3-point rating of confidence",
        "a central hole of radius 0.2°",
        "exact projection",
        "“A typo”",
    ):
        assert words in text


@pytest.mark.parametrize("way", [1, -1])
def test_ratings_give_the_critical_scaling_whichever_way_the_scale_runs(way):
    rng = np.random.default_rng(0)
    scaling, answer = rng.choice(SCALINGS, 6000), rng.integers(2, size=6000)
    evidence = answer * sensitivity(scaling, 0.35, 3) + rng.normal(size=6000)
    rating = 3 + way * (np.digitize(evidence, [-0.5, 0.5, 1.5, 2.5]) - 2)
    table = pd.DataFrame(
        {"scaling": scaling, "answer": answer, "rating": rating, "response": rating - 1}
    )
    table = table.assign(correct=np.nan, task="rating", observer="a", session_id="s", recipe="r")
    found = analyze(table, lapse=0)
    assert (found.fits[0].critical_scaling, found.fits[0].gain) == pytest.approx((0.35, 3), rel=0.1)
    assert found.answers[-1].mean_rating == pytest.approx(rating[answer == 0].mean())
    assert ml.trials(table)["correct"].isna().all()
