"""Stimuli with levels, from the protocol through the trials to the fit."""

import numpy as np
import pytest
import tomli_w
from support.rigs import SCREEN, bench

from metamerlab.analysis.curves import fit_curves
from metamerlab.analysis.export.tidy import export_csv
from metamerlab.analysis.fitting import fit
from metamerlab.errors import InputError
from metamerlab.formats.pair_sets import write_ready
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.protocol import read_protocol
from metamerlab.formats.session import read_session
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.geometry import Geometry, screen_pixels_per_degree
from metamerlab.rig.design.staircase import Staircase
from metamerlab.rig.observers import Parametric, Perceiving, Weibull
from metamerlab.rig.simulate import simulate
from metamerlab.stimuli.build import build
from metamerlab.workflows.check import check

GEOMETRY = Geometry(40, 40, screen_pixels_per_degree(320, 32, 57), projection="exact")
LEVELS = (0.04, 0.08, 0.12, 0.16, 0.24, 0.48)
SIZE = {"width_deg": 4.02, "height_deg": 4.02}
QUICK = {
    "timing": {"intertrial_ms": 0, "response_limit_ms": 200},
    "fixation": {"tracked": False, "hold_ms": 17},
    "conditions": [{"name": "brief", "stimulus_ms": 50}],
}


def patch(contrast):
    return Picture(f"patch-{contrast}", lambda: np.full(GEOMETRY.shape, 0.5 * (1 + contrast)))


def patches(levels=LEVELS):
    signs = {"up": 1, "down": -1}
    pairs = [Pair(n, "patch", x, patch(0), patch(s * x)) for n, s in signs.items() for x in levels]
    return Design("contrast", "Which was not gray?", pairs, background=0.5)


def protocol_in(folder, stimuli, task="2afc", screen=None, **sections):
    (folder / "rig.toml").write_text(tomli_w.dumps({"screen": SCREEN | (screen or {})}))
    timing = QUICK["timing"] | {"gaps_ms": [50] * (1 + (task in ("abx", "oddity")))}
    protocol = QUICK | {"name": "t", "stimuli": SIZE | stimuli, "task": {"kind": task}}
    (folder / "p.toml").write_text(tomli_w.dumps(protocol | {"timing": timing} | sections))
    return folder / "p.toml"


def ready(folder, stimuli=None, levels=LEVELS, **sections):
    write_ready(folder / "set.h5", patches(levels), GEOMETRY, replace=True)
    return protocol_in(folder, {"set": "set.h5"} | (stimuli or {}), **sections)


@pytest.mark.parametrize(("task", "schedule"), [("2afc", "constant"), ("oddity", "staircase")])
def test_each_series_gives_back_its_threshold_and_slope(tmp_path, task, schedule):
    protocol = ready(tmp_path, task=task, blocks={"repeats": 90, "schedule": schedule})
    truth = {"up": 0.1, "down": 0.17}
    logs = simulate(protocol, Weibull(truth, 2.5, lapse=0.02), tmp_path / "out")
    fits = fit_curves(logs)
    assert {f.labels["model"]: f.threshold for f in fits} == pytest.approx(truth, rel=0.15)
    assert all(f.beta_interval[0] < 2.5 < f.beta_interval[1] and f.n_trials == 540 for f in fits)
    export_csv(logs, tmp_path / "csv")
    assert fit_curves(tmp_path / "csv/trials.csv") == fits
    with pytest.raises(InputError, match="levels, not scalings"):
        fit(logs)


def test_the_answer_is_the_interval_whose_pixels_are_the_test(tmp_path):
    seen = []

    def perceive(frames, _):
        means = np.array([frame[:5].mean() for frame in frames])
        seen.append(means[:2])
        return abs(means[:, None] - means)

    protocol = ready(tmp_path, blocks={"repeats": 2, "practice_trials": 4})
    with bench(protocol, observer=Perceiving(perceive)) as parts:
        session = parts.run()
    assert "Which was not gray?" in parts.display.texts()[0]
    assert sum(a.answer for a in session.attempts) == len(session.attempts) / 2 == 14
    for attempt, means in zip(session.attempts, seen, strict=True):
        test = 0.5 * (1 + attempt.level * (1 if attempt.model == "up" else -1))
        assert attempt.correct and attempt.scaling is None
        assert means[[attempt.answer, 1 - attempt.answer]] == pytest.approx([test, 0.5], abs=0.005)


def test_a_staircase_steps_by_its_rule_and_settles_at_79_percent():
    staircase, path = Staircase((1, 2, 3, 4), 3), []
    for correct in [1, 1, 0, 1, 1, 0, 0, 1, 1, 1, 1]:
        staircase.update(bool(correct))
        path.append(staircase.level)
    assert path == [3, 2, 3, 3, 3, 4, 4, 4, 4, 3, 3]
    staircase, shown = Staircase(tuple(np.linspace(0.5, 1, 101)), 3), []
    for draw in np.random.default_rng(0).random(20_000):
        shown.append(staircase.level)
        staircase.update(draw < staircase.level)
    assert np.mean(shown) == pytest.approx(0.5 ** (1 / 3), abs=0.01)


def test_a_staircase_goes_on_after_a_stop_and_in_the_next_session(tmp_path):
    blocks = {"repeats": 6, "sessions": 2, "schedule": "staircase", "practice_trials": 2}
    protocol = ready(tmp_path, blocks=blocks)
    for max_trials in (11, 7, None, 9, None):
        with bench(protocol, observer=Weibull(0.12, 2)) as parts:
            parts.run(max_trials)
    logs = sorted(tmp_path.glob("sessions/*.jsonl"))
    attempts = [a for log in logs for a in read_session(log).attempts if not a.practice]
    staircases = {name: Staircase(LEVELS, 3) for name in ("up", "down")}
    assert sum(a.outcome == "completed" for a in attempts) == 72
    for attempt in attempts:
        assert attempt.level == staircases[attempt.model].level
        if attempt.correct is not None:
            staircases[attempt.model].update(attempt.correct)


def test_a_maker_builds_only_what_is_new_and_keeps_what_earlier_protocols_show(tmp_path):
    asked = {"maker": "julesz", "seeds": 2, "levels": [0.5, 1], "options": {"check_px": 2}}
    protocol = protocol_in(tmp_path, asked)
    before = check(protocol).overview

    def stop(done, _):
        if done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build(protocol, progress=stop)
    assert (build(protocol).made, build(protocol).made, before.images) == (11, 0, 16)
    assert check(protocol).overview == before
    first = build(protocol).selection
    protocol_in(tmp_path, asked | {"levels": [0.2, 0.5, 1]})
    with pytest.raises(InputError, match="Run `metamerlab build`"):
        check(protocol)
    assert build(protocol).made == 8
    assert build(protocol_in(tmp_path, asked | {"options": {"check_px": 4}})).made == 16
    assert build(protocol_in(tmp_path, asked)).selection == first


def test_a_changed_photograph_is_drawn_again_and_the_others_are_not(tmp_path):
    rng = np.random.default_rng(0)
    asked = {"maker": "foveated-blur", "photographs": ["a.npy", "b.npy"], "levels": [8], "seeds": 1}
    for name in "ab":
        np.save(tmp_path / name, rng.random((40, 40)))
    assert build(protocol_in(tmp_path, asked)).made == 6
    np.save(tmp_path / "b", rng.random((40, 40)))
    built = build(tmp_path / "p.toml")
    with StimulusSet(built.path) as stored:
        shown = stored.image(built.selection.pairs["b.npy", "blur", 8][0][0].id)
    assert built.made == 3 and shown == pytest.approx(np.load(tmp_path / "b.npy"))


def test_levels_that_the_display_cannot_show_are_reported_unless_it_dithers(tmp_path):
    levels = (0.002, 0.004, 0.2)
    found = check(ready(tmp_path, levels=levels)).overview
    assert any("identical as shown" in fault for fault in found.faults)
    (warning,) = found.warnings
    assert "up up to 0.004, down up to 0.004" in warning
    assert not check(ready(tmp_path, levels=levels, screen={"dither": True})).overview.warnings


def test_a_ready_set_comes_with_a_protocol_and_is_not_overwritten(tmp_path):
    protocol_in(tmp_path, {})
    geometry = Geometry(40, 40, GEOMETRY.pixels_per_degree, (3.2, -17))
    protocol = write_ready(tmp_path / "own.h5", patches(), geometry)
    assert check(protocol).overview.trials == 480
    assert read_protocol(protocol).task.comparisons == ("test_vs_reference",)
    with pytest.raises(InputError, match="already exists"):
        write_ready(tmp_path / "own.h5", patches(), geometry)


@pytest.mark.parametrize(
    ("pairs", "named"),
    [
        ([Pair("s", "i", 1, patch(0), patch(0))], "same image as the reference"),
        ([Pair("s", "i", x, patch(0), patch(0.5)) for x in (1, 2)], "same image as at 1"),
        ([Pair("s", str(x), x, patch(0), patch(x)) for x in (0.1, 0.2)], "differ in their levels"),
        ([Pair("s", "i", 2, patch(0), patch(2))], "0 to 1"),
        ([Pair("s", "i", 0, patch(0), patch(1))], "greater than 0"),
    ],
)
def test_a_design_that_would_mislead_is_refused(tmp_path, pairs, named):
    with pytest.raises(InputError, match=named):
        write_ready(tmp_path / "set.h5", Design("contrast", "?", pairs), GEOMETRY)


@pytest.mark.parametrize(
    ("changes", "observer", "named"),
    [
        ({}, Parametric(0.5, 4), "--threshold and --slope"),
        ({}, Weibull({"up": 1}, 2), "no value for brief/down"),
        ({"stimuli": {"series": ["left"]}}, None, "no series 'left'"),
        ({"stimuli": {"levels": [0.05]}}, None, "no level 0.05"),
        ({"stimuli": {"color": True}}, None, "stimuli.color = false"),
        ({"stimuli": {"width_deg": 5}}, None, "another geometry"),
        ({"blocks": {"schedule": "adaptive"}}, None, 'Use "staircase"'),
        ({"conditions": [{"name": "a", "comparisons": ["synth_vs_synth"]}]}, None, "have no synth"),
    ],
)
def test_a_protocol_that_does_not_suit_the_set_starts_no_log(tmp_path, changes, observer, named):
    with pytest.raises(InputError, match=named):
        simulate(ready(tmp_path, **changes), observer or Weibull(0.1, 2), tmp_path / "out")
    assert not list(tmp_path.rglob("*.jsonl"))
