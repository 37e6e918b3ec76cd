"""The top-level names: instant, the same as the commands, and as their page shows them."""

import ast
import inspect
import json
import pickle
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from PIL import Image
from skimage import data
from support.asc import asc_block
from support.hardware import READY, fake_hardware
from support.manual import DOCS, command, run_page
from support.rigs import QUICK, write_experiment

import metamerlab as ml
from metamerlab.analysis.exclusions import Criteria
from metamerlab.cli.app import app, main
from metamerlab.formats.profile import read_profile
from metamerlab.formats.session import read_session

SAME_NAME = "browse build check demo export fit init inspect plan report run simulate".split()
FUNCTIONS = {verb: verb for verb in SAME_NAME} | {
    "synth": "metamer",
    "calibrate measure": "measure_display",
    "calibrate fit": "calibrate",
    "calibrate verify": "verify_display",
}
RESPELLED = {"from": "name", "layer": "layers", "group_off": "groups_off"}
ONLY_OF_THE_COMMAND = {"check": {"acceptance"}, "fit": {"csv", "field_size"}}
ONLY_OF_THE_FUNCTION = {"ask_maker", "operator", "progress", "rng", "stage", "warn"}


def test_the_import_loads_no_library():
    code = "import sys; before = set(sys.modules); import metamerlab; dir(metamerlab); "
    code += "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(loaded) - sys.stdlib_module_names == {"metamerlab"}


def test_editors_and_the_page_see_the_names_that_there_are():
    imports = [n for n in ast.walk(ast.parse(inspect.getsource(ml))) if type(n) is ast.ImportFrom]
    seen = {
        alias.asname or alias.name: getattr(__import__(n.module, fromlist=[alias.name]), alias.name)
        for n in imports
        for alias in n.names
    }
    assert set(dir(ml)) == set(ml.__all__) >= set(ml._HOMES)
    page = (DOCS / "generated" / "python.md").read_text(encoding="utf-8")
    for name in set(ml.__all__) - {"__version__"}:
        found = getattr(ml, name)
        assert getattr(found, "__wrapped__", found) is seen[name]
        assert f"`ml.{name}`" in page
    assert pickle.loads(pickle.dumps(ml.fit)) is ml.fit
    assert not hasattr(ml, "metamers")


@pytest.mark.parametrize("verb", FUNCTIONS)
def test_keywords_are_the_options_with_their_defaults(verb):
    found = typer.main.get_command(app)
    for word in verb.split():
        found = found.commands[word]
    options = {p.opts[0].lstrip("-").replace("-", "_"): p for p in found.params}
    options = {RESPELLED.get(word, word): option for word, option in options.items()}
    for word in {"json", *ONLY_OF_THE_COMMAND.get(verb, ())}:
        del options[word]
    parameters = inspect.signature(getattr(ml, FUNCTIONS[verb])).parameters
    defaults = {name: p.default for name, p in parameters.items() if p.kind != p.VAR_KEYWORD}
    if "limits" in parameters:
        defaults |= {field.name: field.default for field in fields(Criteria)}
    assert set(options) == set(defaults) - ONLY_OF_THE_FUNCTION
    for word, option in options.items():
        if not option.required:
            ours = None if defaults[word] == () else defaults[word]
            assert option.default == ours or str(option.default) == ours, word


@pytest.mark.parametrize(
    ("hidden", "line", "call"),
    [
        ("torch", "synth a.png --model c1 --out b.png", "from metamerlab import metamer"),
        ("torch", "build protocol.toml", "import metamerlab; metamerlab.build('protocol.toml')"),
    ],
    ids=["as it loads", "as it runs"],
)
def test_a_missing_extra_has_the_same_cure(tmp_path, hidden, line, call):
    write_experiment(tmp_path)
    ends = []
    for code in (call, f"from {main.__module__} import main; main()"):
        hiding = f"import sys; sys.modules['{hidden}'] = None; {code}"
        arguments = [sys.executable, "-c", hiding, *line.split()]
        done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)
        ends.append(done.stderr.splitlines()[-1].partition(": ")[2])
    assert ends[0] == ends[1] and ends[0].endswith('pip install "metamerlab[synthesis]"')


@pytest.mark.manual
def test_the_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(data.gravel()[:64, :64]).save("street.jpg")
    energy = {"model": "energy", "scalings": [0.5, 1.0], "scales": 2, "max_band_error": 0.05}
    small = {"photographs": ["skimage:camera"], "width_deg": 6.4, "height_deg": 6.4, "seeds": 2}
    small["models"] = [energy | {"max_log_error": 0.3}]
    write_experiment(tmp_path, READY, small, timing=QUICK)
    Path("stimuli.h5").unlink()
    fake_hardware(tmp_path, monkeypatch)
    run_page("python.md")
    assert set(ml.trials("sessions")["observer"]) == {"AB"}
    assert len(ml.trials("sessions")) == len(ml.trials("simulated")) > 0
    assert Path("report.html").stat().st_size > 1000
    assert repr(ml.build("protocol.toml")).startswith("stimuli.h5: 5 images, 0 new.")
    assert command("build protocol.toml --json")["made"] == 0


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_experiment(tmp_path, timing=QUICK, blocks={"repeats": 2, "sessions": 2})


def test_the_same_words_give_the_same_trials_fits_and_files(study):
    ml.simulate("protocol.toml", critical_scaling=0.3, gain=4, seed=2, out="a")
    command("simulate protocol.toml --critical-scaling 0.3 --gain 4 --seed 2 --out b")
    ours, theirs = (ml.trials(folder).drop(columns="session_id") for folder in "ab")
    pd.testing.assert_frame_equal(ours, theirs)
    (fit,) = command("fit a --lapse 0.01 --where 'scaling > 0.3' --json")["fits"]
    table = ml.fit("a", lapse=0.01, where="scaling > 0.3").table()
    assert table[["n_trials", "deviance"]].values.tolist() == [[fit["n_trials"], fit["deviance"]]]
    files = ml.export("a", out="c", gaze=True, where="session = 2")
    others = command("export a --out d --gaze --where 'session = 2' --format CSV --json")["files"]
    assert [file.read_bytes() for file in files] == [Path(file).read_bytes() for file in others]


def test_the_same_words_give_the_same_calibration(study):
    words = {"photometer": "simulated", "seed": 3}
    assert ml.measure_display(levels=17, repeats=1, **words) == 17
    command("calibrate measure --photometer simulated --seed 3 --levels 17 --repeats 1 --out b.csv")
    ours, theirs = (pd.read_csv(name).drop(columns="time") for name in ("readings.csv", "b.csv"))
    pd.testing.assert_frame_equal(ours, theirs)
    assert "Of 17 readings" in repr(ml.calibrate("readings.csv", rig="rig.toml"))
    verdict = ml.verify_display(**words)
    assert verdict.passed and read_profile("rig.toml").luminance.verified
    assert verdict.summary() == command("calibrate verify --photometer simulated --seed 3 --json")


def test_gaze_of_sessions_is_labeled_by_attempt(study):
    logs = ml.simulate(study, critical_scaling=0.3, gain=4, name="007", out="a")
    samples, keys = ml.gaze("a"), ["observer", "session", "trial", "attempt"]
    counts = {
        ("007", session.header.session, a.trial, a.attempt): a.gaze_rows[1] - a.gaze_rows[0]
        for session in map(read_session, logs)
        for a in session.attempts
    }
    first_eye = samples[samples["eye"] == samples["eye"][0]]
    assert first_eye.groupby(keys, observed=True).size().to_dict() == counts
    fitted = samples[(samples["outcome"] == "completed") & ~samples["practice"]]
    assert len(fitted[keys].drop_duplicates()) == len(ml.trials("a")) == 12
    assert len(samples.merge(ml.trials("a"), on=keys, validate="many_to_one")) == len(fitted)
    assert samples[["x_px", "y_px"]].median().tolist() == pytest.approx([160, 120], abs=5)
    assert set(ml.gaze("a", where="session = 2")["session"]) == {2}


def test_gaze_of_an_asc_file(tmp_path):
    left = np.array([[100.5, 200, 900], [101, 201, 901], [102, 202, 902]])
    (tmp_path / "a.asc").write_text(asc_block(1000, {"LEFT": left, "RIGHT": left + 10}))
    samples = ml.gaze(tmp_path / "a.asc")
    assert list(samples["eye"]) == ["left"] * 3 + ["right"] * 3
    assert samples[["x_px", "y_px", "pupil"]].values.tolist() == [
        *left.tolist(),
        *(left + 10).tolist(),
    ]
    assert samples["time_ms"][0] == samples["time_ms"][3] == 1000 and set(samples["block"]) == {1}


def test_warnings_reach_a_program_that_asked_for_none(tmp_path):
    protocol = write_experiment(tmp_path, timing=QUICK | {"gaps_ms": [25, 100]})
    with pytest.warns(UserWarning, match="33.3 ms, not 25"):
        (log,) = ml.simulate(protocol, critical_scaling=0.3, gain=4, out=tmp_path / "a")
    assert json.loads(log.read_text().splitlines()[0])["warnings"]


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("build", {"cluster": "Slurm"}, "takes local or slurm"),
        ("build", {"sbatch": "partition=long"}, "without --cluster slurm"),
        ("build", {"workers": 0}, "1 or more"),
        ("run", {"observer": "AB", "trials": 0}, "1 or more"),
        ("run", {"observer": "AB", "tracker": "none"}, "takes mouse or simulated"),
        ("simulate", {"out": "a", "observer": "AB"}, "takes parametric or model"),
        ("simulate", {"out": "a", "gain": 4}, "Give either"),
        ("export", {"format": "xlsx"}, "takes csv or bids"),
        ("verify_display", {"tolerance": 2}, "from 0 to 0.1"),
    ],
)
def test_what_a_command_refuses_its_function_does(study, name, words, message):
    with pytest.raises(ml.InputError, match=message):
        getattr(ml, name)(study, **words)
