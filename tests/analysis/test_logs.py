"""Logs as they reach an analysis: copied, damaged, and from studies that changed on the way."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.behavior import PROTOCOL, experiment, write_log

from metamerlab.analysis.export.tidy import export_csv
from metamerlab.analysis.fitting import fit
from metamerlab.analysis.results import analyze
from metamerlab.analysis.trials import read_trials, trial_table
from metamerlab.errors import InputError

SHORT = PROTOCOL.replace("repeats = 30", "repeats = 4")
RELEASED = Path(__file__).parents[1] / "formats" / "released" / "0.2.0"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def protocol(tmp_path):
    return experiment(tmp_path / "study", SHORT)


def test_two_runs_of_one_session_are_refused_as_logs_and_as_an_export(tmp_path, protocol, rng):
    first = write_log(protocol, "a", rng)
    again = write_log(protocol, "again", rng, observer="a")
    exports = [export_csv([log], tmp_path / log.stem)[-1] for log in (first, again)]
    for data in (first.parent, exports, [first, exports[1]]):
        with pytest.raises(InputError, match="both session 1 of observer a"):
            read_trials(data)
    write_log(protocol, "again", rng, observer="a", session=2)
    assert len(read_trials(first.parent).rows) == 288


def test_observers_that_differ_in_letter_case_are_refused(tmp_path, protocol, rng):
    write_log(protocol, "AB", rng)
    write_log(experiment(tmp_path / "other", SHORT), "ab", rng)
    with pytest.raises(InputError, match="'ab' is nearly 'AB'"):
        read_trials(tmp_path)


def test_repeated_lines_are_refused_and_lost_ones_named(protocol, rng):
    log = write_log(protocol, "a", rng)
    lines = log.read_text().splitlines(keepends=True)

    def notes(kept):
        log.write_text("".join(kept))
        return " ".join(note for note in fit(log)[0].notes if "a.jsonl" in note)

    assert notes(lines) == ""
    assert "missing for 26 of its trials, from trial 20" in notes(lines[:20] + lines[46:])
    assert "missing for 5 of its trials, from trial 140" in notes(lines[:-6] + lines[-1:])
    assert "cut short: it ends after 98 trials" in notes([*lines[:99], lines[99][:50]])
    with pytest.raises(InputError, match="trial 30, attempt 1 is repeated"):
        notes(lines[:40] + lines[30:])


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("seeds = 2", 'seeds = 2\nprojection = "linear"', "projection linear"),
        ("width_deg = 2", "width_deg = 3", "size 3° × 1.5°"),
        ("seeds = 2", "seeds = 2\nfixation_deg = [0.5, 0]", "fixation point (0.5°, 0°)"),
        ("[blocks]", '[task]\naperture = "circle"\n[blocks]', "aperture circle"),
        ("[blocks]", "[timing]\ngaps_ms = [500, 500]\n[blocks]", "gaps 500 and 500 ms"),
        ("[blocks]", "[task]\nfeedback = true\n[blocks]", "feedback on"),
        ("[blocks]", "[fixation]\ntracked = false\n[blocks]", "tracking off"),
    ],
)
def test_procedures_are_fitted_apart_and_named(tmp_path, protocol, rng, old, new, named):
    write_log(protocol, "a", rng)
    write_log(experiment(tmp_path / "other", SHORT.replace(old, new)), "b", rng)
    found = analyze(tmp_path, pool="condition")
    assert found.summaries == ()
    assert {f.labels["observer"]: f.labels["procedure"] for f in found.fits}["b"] == named


def test_an_export_keeps_procedures_apart_until_they_are_pooled(tmp_path, protocol, rng):
    other = experiment(tmp_path / "other", SHORT + "[task]\nfeedback = true")
    logs = [write_log(protocol, "a", rng), write_log(other, "b", rng)]
    table = export_csv(logs, tmp_path / "tables")[-1]
    assert analyze(table).summaries == ()
    assert "Pools 2 procedures." in analyze(table, pool="procedure").summaries[0].notes


def test_the_protocol_beside_the_logs_decides_the_analysis(protocol, rng):
    write_log(protocol, "a", rng)
    protocol.write_text(SHORT + '[analysis]\nlink = "abx-differencing"\nlapse = 0.03')
    folder = write_log(protocol, "a2", rng, observer="a", session=2).parent
    assert {(f.link, f.lapse) for f in fit(folder)} == {("abx-differencing", 0.03)}
    shutil.copy(protocol, copy := protocol.with_name("copy.toml"))
    protocol.write_text(SHORT)
    with pytest.raises(InputError, match=r"differ in \[analysis\]"):
        fit(folder)
    copy.unlink()
    assert all(f.link == "abx" and f.lapse_interval for f in fit(folder))
    protocol.write_text(SHORT + "[analysis]\nlapses = 0.03")
    with pytest.raises(InputError, match="lapses"):
        fit(folder)


def test_two_pictures_of_one_name_are_two_images(tmp_path, protocol, rng):
    def replaced(attempt):
        if "brick" in attempt["image"]:
            attempt["stimuli"] = [s[:-16] + "0123abcd" + s[-8:] for s in attempt["stimuli"]]

    logs = [write_log(protocol, "a", rng), write_log(protocol, "b", rng, change=replaced)]
    for data in (logs, export_csv(logs, tmp_path / "tables")[-1]):
        images = read_trials(data).rows["image"].unique()
        assert len(images) == 4
        assert sum(name.endswith("brick (0123abcd)") for name in images) == 1


def test_durations_are_compared_across_the_conditions_that_hold_them(protocol, rng):
    (found,) = analyze(write_log(protocol, "a", rng), compare="stimulus_ms").comparisons
    assert (found.reference, found.condition) == (200, 400)


def test_metamer_and_threshold_logs_in_one_folder_are_fitted_apart(verb, tmp_path):
    folder = RELEASED / "sessions"
    fits = json.loads(verb("fit", folder, "--json").stdout)["fits"]
    assert ["threshold" in found for found in fits] == [False, True, True]
    metamers, pairs = (analyze(log) for log in sorted(folder.glob("*.jsonl")))
    for data in (folder, export_csv([folder], tmp_path / "tables")[-1]):
        both = analyze(data)
        assert (both.fits[:1], both.fits[1].n_trials) == (metamers.fits, pairs.fits[0].n_trials)
        assert analyze(read_trials(data, where="protocol=pairs")).fits == pairs.fits


def test_a_session_that_is_absent_is_named(tmp_path, protocol, rng):
    for observer, session in ("a", 1), ("a", 3), ("b", 1), ("b", 2):
        log = write_log(protocol, f"{observer}{session}", rng, observer=observer, session=session)
    notes = {f.labels["observer"]: " ".join(f.notes) for f in fit(log.parent)}
    assert "lack session 2 of observer a" in notes["a"]
    assert "lack session" not in notes["b"]
    warnings = []
    export_csv([log.parent], tmp_path / "all", warn=warnings.append)
    export_csv([log.parent], tmp_path / "b", where="observer=b", warn=warnings.append)
    assert len(warnings) == 1 and "lack session 2 of observer a" in warnings[0]


def test_images_made_anew_count_as_those_that_they_replace(tmp_path, protocol, rng):
    def log(name, stimulus_hash, **header):
        def as_series(fields):
            fields["model"] = "of a ready set"

        return write_log(
            protocol, name, rng, change=as_series, stimulus_hash=stimulus_hash, **header
        )

    log("a", "old")
    log("a2", "new", observer="a", session=2, stands_for="old")
    log("b", "new")
    folder = log("c", "other").parent
    export_csv([folder], tmp_path / "tables")
    for data in folder, tmp_path / "tables" / "trials.csv":
        rows = read_trials(data).rows
        assert set(zip(rows["observer"], rows["recipe"], strict=True)) == {
            ("a", "old"),
            ("b", "old"),
            ("c", "other"),
        }


def test_the_numbers_of_trials_and_attempts_neither_divide_nor_annotate_a_fit(protocol, rng):
    log = write_log(protocol, "a", rng)
    table = trial_table(log)
    assert table["trial"].is_unique
    table["attempt"] = rng.integers(1, 3, len(table))
    assert fit(table) == fit(log)
    fits = fit(table.drop(columns="session_id"))
    assert len(fits) == 2
    assert not any("attempt" in note for found in fits for note in found.notes)
    unnumbered = table.assign(observer="b", session_id="", trial=np.nan, attempt=np.nan)
    assert len(fit(pd.concat([table, unnumbered], ignore_index=True))) == 4


def test_two_kinds_of_synthesis_never_share_a_curve(tmp_path, protocol, rng):
    for name, kind in (("a", "earlier"), ("b", "sampled")):
        log = write_log(protocol, name, rng, synthesis={"energy": kind})
    export_csv([log.parent], tmp_path / "tables")
    for data in (log.parent, tmp_path / "tables" / "trials.csv"):
        fits = fit(data, pool=["observer", "condition"])
        assert [f.labels["synthesis"] for f in fits] == ["earlier", "sampled"]
    with pytest.raises(InputError, match="cannot describe several"):
        fit(log.parent, pool="synthesis")


def test_models_are_compared_within_each_condition(tmp_path, rng):
    texture = '[[stimuli.models]]\nmodel = "texture"\nscalings = [0.4, 0.9]\n[[conditions]]'
    text = PROTOCOL.replace("[[conditions]]", texture, 1).replace("repeats = 30", "repeats = 5")
    log = write_log(experiment(tmp_path, text), "a", rng)
    found = analyze(log, compare="model", lapse=0).comparisons
    assert [(c.labels["condition"], c.condition, c.reference) for c in found] == [
        ("200 ms", "texture", "energy"),
        ("400 ms", "texture", "energy"),
    ]
    with pytest.raises(InputError, match="always fitted apart"):
        analyze(log, compare="task")
