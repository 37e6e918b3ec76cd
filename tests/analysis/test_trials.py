import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support.behavior import PROTOCOL, counts_table, experiment, write_log

from metamerlab.analysis.checks import check_observers
from metamerlab.analysis.exclusions import Criteria, Exclusion
from metamerlab.analysis.export.tidy import export_csv
from metamerlab.analysis.fitting import fit
from metamerlab.analysis.results import analyze, summary
from metamerlab.analysis.trials import read_trials
from metamerlab.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def protocol(tmp_path):
    return experiment(tmp_path)


def test_a_folder_of_logs_is_pooled_only_when_asked_and_says_so(verb, protocol, rng):
    for name in ("007", "NA"):
        log = write_log(protocol, name, rng)
    pool = "--pool", "observer", "--pool", "condition"
    (found,) = json.loads(verb("fit", log.parent, log, *pool, "--json").stdout)["fits"]
    assert (found["n_trials"], found["simulated"]) == (2160, True)
    assert found["critical_scaling"] == pytest.approx(0.35, rel=0.1)
    assert "2 observers and 2 conditions" in found["notes"][0]
    apart = fit(log.parent, by=["Observer", "stimulus_ms"])
    labels = [(f.labels["observer"], f.labels["stimulus_ms"]) for f in apart]
    assert labels == [("007", 200), ("007", 400), ("NA", 200), ("NA", 400)]


def test_unlike_data_are_never_pooled(tmp_path, protocol, rng):
    write_log(protocol, "simulated", rng)
    write_log(protocol, "real", rng, simulated=False)
    write_log(protocol, "pilot", rng, simulated=False, pilot=True)
    cosine = PROTOCOL.replace('model = "energy"', 'model = "energy"\nwindow = "cosine"')
    write_log(experiment(tmp_path / "other", cosine), "cosine", rng)
    assert [found.n_trials for found in fit(tmp_path, pool=["observer", "condition"])] == [1080] * 4
    for column, values in (("model", "ab"), ("comparison", "ab"), ("task", ["ABX", "2afc"])):
        assert len(fit(pd.concat(counts_table(rng, **{column: v}) for v in values))) == 2


def test_a_copied_log_is_refused(protocol, rng):
    log = write_log(protocol, "a", rng)
    shutil.copy(log, log.with_name("a copy.JSONL"))
    with pytest.raises(InputError, match="copies of one session"):
        fit(log.parent)


def test_the_protocol_sets_the_link_and_lapse_unless_they_are_given(tmp_path, rng):
    text = PROTOCOL + '[analysis]\nlink = "abx-differencing"\nlapse = 0.03'
    log = write_log(experiment(tmp_path, text), "a", rng)
    found = [fit(log)[0], fit(log, link="abx", lapse=0)[0]]
    assert [(f.link, f.lapse) for f in found] == [("abx-differencing", 0.03), ("abx", 0)]
    write_log(experiment(tmp_path / "plain"), "b", rng)
    with pytest.raises(InputError, match="differ in their link"):
        analyze(tmp_path)


def test_trials_counts_and_spreadsheet_files_agree(tmp_path, rng):
    counts = counts_table(rng, trials=40, observer="007", ms=16.5)
    trials = counts.loc[counts.index.repeat(40)]
    trials["correct"] = np.tile(np.arange(40), len(counts)) < trials["n_correct"]
    trials = trials.drop(columns=["n_correct", "n_trials"]).rename(columns=str.upper)
    text = trials.sample(frac=1, random_state=0).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "saved.csv").write_text(f"My pilot\n\n{text}\n;;\n", "utf-8-sig", newline="\r\n")
    trials.to_excel(tmp_path / "saved.xlsx", index=False)
    expected = fit(counts, by=["observer", "ms"])
    assert expected[0].labels == {"task": "abx", "observer": "007", "ms": 16.5}
    indexed = counts.set_index(["observer", "scaling"])
    for data in (trials, indexed, tmp_path / "saved.csv", tmp_path / "saved.xlsx"):
        assert fit(data, by=["observer", "ms"]) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("level,correct\n1,1", {}, "no column named 'scaling'"),
        ("scaling,hit\n1,1", {}, "no column named 'correct' or 'n_correct'"),
        ("scaling,correct\n.5,1\n0,1", {}, "row 3, column 'scaling'.*above 0"),
        ("scaling,correct\n.5,0.75", {}, "row 2, column 'correct'"),
        ("scaling,correct,n_trials\n.5,1,10", {}, "single trials or counts"),
        ("scaling,n_correct,n_trials\n.5,11,10", {}, "row 2.*more than"),
        ("scaling,n_correct,n_trials\n.5,0.8,10", {}, "is no count"),
        ("scaling,n_correct,n_trials\n.5,0,0", {}, "no completed trials"),
        ("scaling,n_correct,n_trials\n1,5,9\n2,6,9\n3,9,9\n6,20,27", {}, "row 5.*total"),
        ("scaling,correct,model\n.5,1,energy\n.5,1,Energy", {}, "row 3.*nearly 'energy'"),
        ("scaling,correct,model\n1,1,a\n2,1,\n1,0,b\n2,1,", {}, "row 3.*merged cells"),
        ("scaling,correct,n_correct,n_trials\n1,1,1,1\n1,1,2,2", {}, "row 3.*running total"),
        ("scaling,correct\n.5,1", {"by": "eye"}, "no column named 'eye'"),
        ("scaling,correct\n.5,1", {"task": "xab"}, "no task 'xab'"),
        ("scaling,correct\n.5,1", {"link": "oddity"}, "different chance levels"),
        ("scaling,correct\n.5,1", {"lapse": float("nan")}, "lapse rate"),
        ("scaling,correct,task\n.5,1,oddity", {"task": "abx"}, "oddity task, not abx"),
        ("scaling,correct,task\n.5,1,match", {}, "'match' is none of"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, text, options, message):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        fit(tmp_path / "data.csv", **options)


def test_rows_are_selected_by_value(rng):
    table = pd.concat(counts_table(rng, ms=ms, trials=ms) for ms in (100, 200, 400))
    assert fit(read_trials(table, where={"MS": ["100", 400.0]}))[0].n_trials == 8 * 500
    with pytest.raises(InputError, match="no row has ms = 300"):
        read_trials(table, where={"ms": 300})


def test_each_rule_accounts_for_what_it_removed(verb, protocol, rng):
    def spoil(attempt):
        if attempt["trial"] <= 10:
            attempt.update(practice=True)
        elif attempt["trial"] <= 30:
            attempt.update(outcome="blink", correct=None, response=None)
        elif attempt["trial"] <= 80:
            attempt.update(shown_ms=(attempt["stimulus_ms"], attempt["stimulus_ms"] + 16.7))

    log = write_log(protocol, "a", rng, change=spoil)
    # Of each ten trials, two have gaze beyond 1.05°.
    criteria = Criteria(max_deviation_deg=1.05, max_timing_error_ms=5)
    assert read_trials(log, criteria=criteria).exclusions == (
        Exclusion("practice", 10, 1070, 10),
        Exclusion("aborted: blink", 20, 1050, 20),
        Exclusion("gaze beyond 1.05°", 210, 840, 210),
        Exclusion("duration off by over 5 ms", 40, 800, 50),
    )
    done = verb("fit", log, "--max-deviation-deg", 1.05, "--max-timing-error-ms", 5, "--json")
    assert sum(found["n_trials"] for found in json.loads(done.stdout)["fits"]) == 800
    with pytest.raises(InputError, match="no trial has a max_deviation_deg"):
        read_trials(counts_table(rng), criteria=criteria)


def test_bias_and_learning_are_found(protocol, rng):
    def favor_first(attempt):
        if rng.random() < 0.25:
            attempt.update(response=0, correct=attempt["answer"] == 0)

    def start_badly(attempt):
        if attempt["block"] <= 4 and rng.random() < 0.8:
            response = int(rng.integers(2))
            attempt.update(response=response, correct=attempt["answer"] == response)

    for name, change in (("biased", favor_first), ("learner", start_badly), ("steady", None)):
        log = write_log(protocol, name, rng, critical=0.15, change=change)
    biased, learner, steady = check_observers(read_trials(log.parent))
    assert max(biased.bias_p, learner.learning_p) < 1e-6
    assert steady.notes == ()
    assert biased.response_shares[0] == pytest.approx(0.625, abs=0.04)
    assert "rose" in learner.notes[-1]


def test_steady_observers_are_flagged_at_the_nominal_rate(rng):
    cells = pd.MultiIndex.from_product(
        [range(200), range(5), [0, 1], [0.2, 0.8]], names=["observer", "block", "answer", "scaling"]
    ).to_frame(index=False)
    cells = cells.assign(n_correct=rng.binomial(20, 0.5 + cells["scaling"] / 2), n_trials=20)
    checks = check_observers(read_trials(cells))
    for p in np.array([(check.bias_p, check.learning_p) for check in checks]).T:
        assert 0.01 <= np.mean(p < 0.05) <= 0.09


def test_harder_stimuli_in_later_blocks_are_not_fatigue(rng):
    parts = [counts_table(rng, trials=400, block=block) for block in (1, 2)]
    (check,) = check_observers(read_trials(pd.concat([parts[0][3:], parts[1][:6]])))
    assert check.learning_p > 0.05


def test_an_export_is_fitted_as_its_logs_are_and_never_beside_them(tmp_path, rng):
    text = PROTOCOL + '[analysis]\nlink = "abx-differencing"\nlapse = 0.03'
    log = write_log(experiment(tmp_path, text), "a", rng)
    attempts, _, _, trials = export_csv([log], tmp_path / "tables")
    assert fit(trials) == fit(log)
    for both in ([log, trials], [attempts, trials]):
        with pytest.raises(InputError, match="hold the same trials"):
            read_trials(both)


def test_tables_that_repeat_or_respell_each_other_are_refused(tmp_path, rng):
    paths = [tmp_path / name for name in ("a.csv", "a (1).csv", "b.csv")]
    counts_table(rng, observer="AB").to_csv(paths[0], index=False)
    shutil.copy(*paths[:2])
    counts_table(rng, observer="ab").to_csv(paths[2], index=False)
    with pytest.raises(InputError, match="hold the same trials"):
        read_trials(paths[:2])
    with pytest.raises(InputError, match="'ab' is nearly 'AB'"):
        read_trials(paths[::2])


def test_a_protocol_edited_between_observers_is_fitted_apart(tmp_path, protocol, rng):
    write_log(protocol, "a", rng)
    write_log(experiment(tmp_path / "b", PROTOCOL.replace("= 400", "= 800")), "b", rng)
    found = analyze(tmp_path)
    assert [s.labels["condition"] for s in found.summaries] == ["200 ms"]
    edited = [f.labels["condition"] for f in found.fits[2:]]
    assert edited == ["400 ms (shown for 400 ms)", "400 ms (shown for 800 ms)"]


def test_a_users_columns_may_have_any_name(rng):
    table = pd.concat(counts_table(rng, choice=x, interval=k) for k, x in enumerate("ab"))
    rows = summary.frame(fit(table, by=["choice", "interval"]))
    assert rows[["choice", "interval"]].to_numpy().tolist() == [["a", 0], ["b", 1]]


def test_outcomes_are_known_in_any_letter_case(rng):
    table = pd.concat(counts_table(rng, outcome=name) for name in ("Completed", "Blink"))
    assert read_trials(table).exclusions == (Exclusion("aborted: blink", 1600, 1600, 1600),)


def test_a_share_is_no_percentage(rng):
    with pytest.raises(InputError, match=r"For 10%, give 0\.1"):
        read_trials(counts_table(rng, lost_share=0.5), criteria=Criteria(max_lost_share=10))


def test_a_change_of_level_or_group_across_blocks_is_not_fatigue(rng):
    table = pd.DataFrame({"block": [1, 2, 2, 3], "contrast": [4, 4, 1, 1], "n_trials": 400})
    table["n_correct"] = [380, 380, 240, 240]
    assert check_observers(read_trials(table, level="contrast"))[0].learning_p > 0.5
    assert check_observers(read_trials(table.assign(scaling=1)), ["contrast"])[0].learning_p > 0.5


def test_fit_replaces_its_own_results_and_no_other_table(tmp_path, rng):
    table = counts_table(rng)
    table.to_csv(tmp_path / "other.csv")
    summary.frame(fit(table)).to_csv(tmp_path / "fits.csv")
    summary.refuse_overwrite([tmp_path / "fits.csv"], [])
    with pytest.raises(InputError, match="no earlier result"):
        summary.refuse_overwrite([tmp_path / "other.csv"], [])
