"""Choosing rows, and reading the tables that other programs write."""

import json

import numpy as np
import pandas as pd
import pytest
from support.behavior import counts_table

from metamerlab.analysis.fitting import fit
from metamerlab.analysis.trials import read_trials
from metamerlab.errors import InputError

SESSIONS = pd.DataFrame(
    [(who, session, 0.5, 1) for who in ("S1", "S2", "S3") for session in (1, 2, 10)],
    columns=["observer", "session", "scaling", "correct"],
)
TRIALS = [(s, int(k < n)) for s, n in ((0.2, 10), (0.5, 13), (1.2, 19)) for k in range(20)]


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("observer!=S2", "observer != 'S2'"),
        ("session>=2", "session >= 2"),
        ("session > 2", "session > 2"),
        (["Session <= 2", "session != 1.0"], "session == 2"),
        (["observer = S1", "observer==S3", "session<10"], "observer != 'S2' and session < 10"),
        ("scaling=0.50", "scaling == 0.5"),
    ],
)
def test_clauses_select_what_pandas_does(where, query):
    rows = read_trials(SESSIONS, where=where).rows
    assert rows.index.tolist() == SESSIONS.query(query).index.tolist()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("observer~=S2", "cannot be read"),
        ("observer ! = S2", "cannot be read"),
        ({"observer!": "S2"}, "cannot be read"),
        ("observer", "cannot be read"),
        ("observer<>S2", "compares numbers"),
        ("session=>2", "no row has"),
        ("observer!=s2", "no row has observer = s2"),
        ("sesion>=2", "no column 'sesion'"),
        ("session>10", "no row has session > 10"),
    ],
)
def test_a_clause_is_never_guessed_at(where, message):
    with pytest.raises(InputError, match=message):
        read_trials(SESSIONS, where=where)


def test_the_command_renames_selects_and_says_so(verb, tmp_path):
    SESSIONS.rename(columns={"correct": "key_resp.corr"}).to_csv(data := tmp_path / "a.csv")
    options = "--column", "correct=key_resp.corr", "--where", "observer!=S2"
    assert "Selected 6 attempts where observer != S2." in verb("fit", data, *options).stdout
    found = json.loads(verb("report", data, *options, "--json").stdout)
    assert [one["observer"] for one in found["fits"]] == ["S1", "S3"]
    assert found["selection"] == ["observer != S2"]
    with pytest.raises(InputError, match="--column correct=NAME"):
        fit(data)


def test_rows_of_instructions_and_events_are_no_trials(tmp_path):
    builder = ["scaling,correct,welcome.started,", ",,0.01,", *(f"{s},{c},," for s, c in TRIALS)]
    jspsych = ["event,scaling,correct", *(f"fixation,,\nresponse,{s},{c == 1}" for s, c in TRIALS)]
    for lines in (builder, jspsych):
        (tmp_path / "data.csv").write_text("\n".join(lines))
        assert fit(tmp_path / "data.csv") == fit(pd.DataFrame(TRIALS, None, ["scaling", "correct"]))
    (tmp_path / "data.csv").write_text("\n".join([*builder, ",1,,"]))
    with pytest.raises(InputError, match="row 63, column 'scaling': an empty cell"):
        fit(tmp_path / "data.csv")


def test_a_role_replaces_the_column_of_that_name():
    table = pd.DataFrame({"scaling": [0.5, 1], "correct": [0, 0], "hit": [1, 1]})
    assert read_trials(table, roles={"correct": "hit"}).rows["n_correct"].tolist() == [1, 1]
    with pytest.raises(InputError, match="no role 'corect'"):
        read_trials(table, roles={"corect": "hit"})


@pytest.mark.parametrize(("name", "values"), [("model_name", "ab"), ("eccentricity", (5, 10))])
def test_an_unused_column_that_varies_is_named_until_it_is_dealt_with(tmp_path, name, values):
    rng = np.random.default_rng(0)
    table = pd.concat(counts_table(rng, **{name: value}, lab="ours") for value in values)
    table.to_csv(tmp_path / "data.csv", index=False)
    for data in (table, tmp_path / "data.csv"):
        for options, count in (({}, 1), ({"by": name}, 0), ({"pool": name}, 0)):
            notes = fit(data, task="abx", **options)[0].notes
            assert [f"'{name}'" in note for note in notes if "unused" in note] == [True] * count


def test_subject_nr_is_an_observer():
    table = SESSIONS.rename(columns={"observer": "subject_nr"})
    assert [found.labels["observer"] for found in fit(table)] == ["S1", "S2", "S3"]
