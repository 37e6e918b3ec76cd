"""Trials that a protocol describes: their questions, masks, places and words."""

import re
import tomllib

import numpy as np
import PIL.features
import pytest
import tomli_w
from scipy.stats import norm
from support.manual import page
from support.rigs import CONFIDENCE, QUICK, SCREEN, STIMULI, Recorder, bench, write_experiment

from metamerlab.calibration.luminance import DisplayTable
from metamerlab.errors import InputError
from metamerlab.experiment import parameters
from metamerlab.experiment.description import in_words
from metamerlab.formats.pair_sets import write_ready
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.words import Words
from metamerlab.geometry import Geometry, offset_px, screen_pixels_per_degree
from metamerlab.rig.backends.simulated_eye import Eye, SimulatedTracker
from metamerlab.rig.design.schedule import session_trials
from metamerlab.rig.devices import Scene
from metamerlab.rig.experiment import open_experiment
from metamerlab.rig.observers import Parametric, Perceiving, Weibull
from metamerlab.rig.trial.painter import Painter, pink_noise
from metamerlab.workflows.check import check

PPD = screen_pixels_per_degree(320, 32, 57)
WHOLE = slice(0, 240), slice(0, 320)
PATCH = {"width_deg": 4, "height_deg": 4, "fixation_deg": [-6, -3]}
ORIGINAL = {"comparisons": ["original_vs_synth"], "instructions": "Well?"}
WHERE = {"name": "side", "asks": "place", "text": "Where?"}


def at(**centers):
    return [{"name": name, "center_deg": center} for name, center in centers.items()]


SIDES = at(left=[-6, 3], right=[6, 3])


def answers(protocol, observer):
    """Each trial with the observer's answers, without the cost of showing it."""
    with open_experiment(protocol) as experiment:
        answer = observer.answerer(experiment, None, np.random.default_rng(0))
        trials = session_trials(experiment.protocol, experiment.selection.outline, 0, 1)
        return [(trial, answer(trial, ())) for trial in trials]


def is_near(outcomes, chance):
    return abs(np.mean(outcomes) - chance) <= 3 * np.sqrt(chance * (1 - chance) / len(outcomes))


@pytest.mark.parametrize("kind", ["yes-no", "same-different"])
def test_hits_and_false_alarms_are_those_of_noisy_observations_and_a_criterion(tmp_path, kind):
    file = write_experiment(tmp_path, task=ORIGINAL | {"kind": kind}, blocks={"repeats": 300})
    given = answers(file, Parametric(0.4, 3, criterion=1.2))
    first, second = np.random.default_rng(1).normal(size=(2, 200_000))
    for scaling, d_prime in ((0.25, 0), (0.5, 1.08), (1, 2.52)):
        for signal in (0, 1):
            evidence = second + signal * d_prime
            evidence = evidence if kind == "yes-no" else abs(evidence - first)
            said = [a[0] for t, a in given if (t.level, t.answer) == (scaling, signal)]
            assert is_near(said, np.mean(evidence > 1.2))


def test_each_condition_and_place_has_its_own_parameters_and_every_question_an_answer(tmp_path):
    file = write_experiment(
        tmp_path,
        stimuli=PATCH | {"models": [{"model": "energy", "scalings": [1.0]}]},
        task=ORIGINAL | {"kind": "2afc", "questions": [WHERE, CONFIDENCE]},
        places=SIDES,
        conditions=[{"name": "a"}, {"name": "b"}],
        blocks={"repeats": 400},
    )
    given = answers(file, Parametric({"a": 0.5, "b": 0.1}, {"": 1, "left/a": 3}))
    for condition, place, d_prime in (
        ("a", "left", 2.25),
        ("a", "right", 0.75),
        ("b", "left", 0.99),
    ):
        own = [(t, a) for t, a in given if (t.condition.name, t.place) == (condition, place)]
        right = norm.cdf(d_prime / np.sqrt(2))
        assert is_near([a[0] == t.answer for t, a in own], right)
        assert is_near([a[1] == (place == "right") for _, a in own], right)
        ratings = [a[2] / 3 for t, a in own if a[0] == t.answer]
        assert is_near(ratings, 0.2 + 0.6 * (2 * right - 1))


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["4", "cuedd=6"], "nothing in this protocol is named 'cuedd'. Use cued, v1, uncued"),
        (["cued=6"], "no value for uncued/v1"),
        (["4", "cued=6", "v1=5"], "both 'cued' and 'v1' apply to cued/v1"),
        (["4", "5"], "given twice"),
        (["cued"], "a number or NAME=NUMBER"),
    ],
)
def test_a_parameter_that_is_unclear_is_refused(words, named):
    with pytest.raises(InputError, match=named):
        given = parameters.parse("--gain", words)
        parameters.resolve("--gain", given, [("cued", "v1"), ("uncued", "v1")])


def test_the_log_has_every_question_mask_and_duration_and_a_session_resumes(tmp_path):
    steps = [
        {"show": "stimulus", "duration_ms": [50, 150]},
        {"show": "metamer", "duration_ms": 50},
        {"show": "stimulus"},
        {"show": "noise", "duration_ms": 50},
    ]
    file = write_experiment(
        tmp_path,
        stimuli=PATCH,
        task={"kind": "same-different", "steps": steps, "questions": [WHERE, CONFIDENCE]},
        places=SIDES,
        conditions=[{"name": "a", "factors": {"soa": 50}}],
        blocks={"repeats": 2, "catch_trials": 2},
    )
    for trials in (5, None):
        with bench(file) as parts:
            session = parts.run(trials)
    assert [(q.name, q.kind, q.alternatives, q.chance) for q in session.header.asked] == [
        ("task", "same-different", ("same", "different"), 0.5),
        ("side", "choice", ("left", "right"), 0.5),
        ("sure", "rating", ("1", "2", "3", "4"), None),
    ]
    assert (len(session.attempts), sum(a.catch for a in session.attempts)) == (14, 2)
    for attempt in session.attempts:
        side, sure = attempt.replies
        assert (side.answer, sure.answer) == (attempt.place == "right", None)
        assert sure.response in range(4) and 100 < sure.response_time_ms < 1500
        assert len(set(attempt.stimuli)) == 1 + attempt.answer and attempt.factors == {"soa": "50"}
        metamer, noise = attempt.masks
        assert metamer not in attempt.stimuli and noise == "noise"
        assert metamer.startswith(f"{attempt.image}-s{attempt.scaling}-")
        assert attempt.timing_error_ms < 0.01
    assert len({attempt.shown_ms for attempt in session.attempts}) > 3
    assert in_words(session.header.protocol)["sequence"].startswith("a stimulus for 50 to 150 ms")


def test_a_rating_task_has_no_right_answer_and_no_feedback(tmp_path):
    blocks = {"repeats": 1, "practice_trials": 1}
    with bench(
        write_experiment(tmp_path, task=ORIGINAL | {"kind": "rating"}, blocks=blocks)
    ) as parts:
        session = parts.run()
    assert session.header.own_question.chance is None
    assert all(a.correct is None and a.response in range(5) for a in session.attempts)
    assert not any(s.phase == "feedback" or "green" in s.text for s, _ in parts.display.shown)


def test_other_orders_are_shown_as_written_and_a_model_sees_mirrored_places_upright(tmp_path):
    task = {"orders": ["aab", "aba"], "instructions": "Which was the first again?"}
    file = write_experiment(tmp_path, stimuli=PATCH, task=task, places=SIDES, timing=QUICK)
    seen = []

    def perceive(frames, _):
        seen.append(frames[0])
        return np.array([[abs(a - b).sum() for a in frames] for b in frames])

    with bench(file, observer=Perceiving(perceive)) as parts:
        for attempt, frame in zip(parts.run().attempts, seen, strict=True):
            assert attempt.correct and attempt.stimuli[0] == attempt.stimuli[1 + attempt.answer]
            assert frame == pytest.approx(
                parts.experiment.stored.image(attempt.stimuli[0]), abs=0.01
            )


def screens(file, *sprites):
    """For the first trial at each place, the trial and the screen with each sprite."""
    with open_experiment(file) as experiment:
        display = Recorder(experiment.profile.screen)
        painter = Painter(experiment, display)
        trials = session_trials(experiment.protocol, experiment.selection.outline, 0, 1)
        for trial in {trial.place: trial for trial in trials}.values():
            painter.load(trial)
            shown = [display.capture(Scene("", (name,)), WHOLE)[..., 0] for name in sprites]
            image = experiment.stored.image(trial.pair(experiment.selection)[0].id)
            yield trial, DisplayTable.from_profile(experiment.profile).encode(image), *shown


def center_of(screen):
    """(rightward, upward) from the screen's center to that of all that is not background."""
    rows, columns = np.nonzero(screen != screen[0, 0])
    return (columns.min() + columns.max() - 319) / 2, (239 - rows.min() - rows.max()) / 2


def test_a_metamer_is_mirrored_about_fixation_pixel_for_pixel(tmp_path):
    places = at(home=[6, 3], left=[-6, 3], down=[6, -3], opposite=[-6, -3])
    file = write_experiment(tmp_path, stimuli=PATCH, places=places)
    top, left = round(119.5 - offset_px(3, PPD) - 19.5), round(159.5 + offset_px(6, PPD) - 19.5)
    flips = {"home": (), "left": 1, "down": 0, "opposite": (0, 1)}
    for trial, levels, screen in screens(file, "image0"):
        unflipped = np.flip(screen, flips.pop(trial.place))
        assert np.array_equal(unflipped[top : top + 40, left : left + 40], levels)
    assert not flips


@pytest.mark.parametrize("cue", ["cued", "invalid"])
def test_a_ready_set_lies_anywhere_in_its_own_aperture_with_a_ring_at_a_place(tmp_path, cue):
    geometry = Geometry(40, 40, PPD, projection="exact")
    ramp = Picture("ramp", lambda: np.tile(np.linspace(0.7, 1, 40), (40, 1)))
    pairs = [Pair("s", "i", 1, ramp, Picture("dark", lambda: np.zeros((40, 40))))]
    write_ready(tmp_path / "s.h5", Design("x", "?", pairs, background=0.2), geometry)
    centers = {"a": [-9, 5], "b": [3, -7]}
    protocol = {
        "name": "t",
        "stimuli": {"set": "s.h5", "width_deg": 4.02, "height_deg": 4.02},
        "task": {"kind": "2afc"},
        "places": [p | {"radius_deg": r} for p, r in zip(at(**centers), (2, 1), strict=True)],
        "cue": {"shape": "ring"},
        "conditions": [{"name": "c", "cue": cue}],
    }
    (tmp_path / "rig.toml").write_text(tomli_w.dumps({"screen": SCREEN}))
    (file := tmp_path / "p.toml").write_text(tomli_w.dumps(protocol))
    with pytest.raises(InputError, match=r"set task\.movable = true"):
        check(file)
    file.write_text(tomli_w.dumps(protocol | {"task": {"kind": "2afc", "movable": True}}))
    for trial, _, screen, ring in screens(file, "image0", "cue"):
        marked = trial.place if cue == "cued" else {"a": "b", "b": "a"}[trial.place]
        for shown, place in ((screen, trial.place), (ring, marked)):
            wanted = [offset_px(angle, PPD) for angle in centers[place]]
            assert center_of(shown) == pytest.approx(wanted, abs=0.5)
        radius_px = PPD * (2 if trial.place == "a" else 1)
        assert (screen != screen[0, 0]).sum() == pytest.approx(np.pi * radius_px**2, rel=0.1)
        brightest = np.unravel_index(screen.argmax(), screen.shape)[1] - 159.5
        assert brightest > center_of(screen)[0]  # It is not mirrored.


def test_noise_has_its_contrast_and_a_spectrum_that_falls_as_one_over_frequency(tmp_path):
    steps = [{"show": "stimulus"}, *[{"show": "noise", "duration_ms": 50, "contrast": 0.2}] * 2]
    file = write_experiment(tmp_path, task=ORIGINAL | {"kind": "yes-no", "steps": steps})
    ((_, _, first, second),) = screens(file, "mask0", "mask1")
    with open_experiment(file) as experiment:
        table = DisplayTable.from_profile(experiment.profile)
        light = table.decode(first[experiment.layout.box]) / table.decode(first[:1, :1])
    assert (light.mean(), light.std()) == pytest.approx((1, 0.2), abs=0.005)
    assert not np.array_equal(first, second)
    amplitude = abs(np.fft.fft2(pink_noise((64, 64), np.random.default_rng(0))))[1:20, 1]
    frequency = np.hypot(np.arange(1, 20), 1)
    assert np.polyfit(np.log(frequency), np.log(amplitude), 1)[0] == pytest.approx(-1)


def test_no_english_is_left_once_every_text_is_replaced_and_a_break_has_the_score(tmp_path):
    words = dict.fromkeys([*Words().texts, "cue"], "Смотрите")
    words |= {"score": "{right}/{trials} {percent}%", "key": "{key} {alternative}"}
    # Pillow for Windows comes without the library that sets right-to-left scripts.
    words |= {"keys": "שלום {keys}" if PIL.features.check("raqm") else "Ответ {keys}"}
    file = write_experiment(
        tmp_path,
        task={"instructions": "Ποια;", "questions": [{"alternatives": ["один", "два"]}]},
        timing=QUICK,
        words=words,
        blocks={"repeats": 2, "trials_per_block": 6, "practice_trials": 1},
    )
    with bench(file) as parts:
        restless = Eye(blinks_per_s=0.3, breaks_per_s=0.5)
        layout, rng = parts.experiment.layout, np.random.default_rng(0)
        parts.tracker = SimulatedTracker(layout, parts.display.now_s, rng, eye=restless)
        attempts = parts.run().attempts
    texts = parts.display.texts()
    assert any(a.outcome != "completed" for a in attempts) and "1 один,   2 два" in texts[0]
    assert not re.search("[A-Za-z]", "".join(texts))
    right = sum(bool(a.correct) for a in attempts if a.block == 1)
    assert any(text.startswith(f"{right}/6 {round(100 * right / 6)}%") for text in texts)


def test_an_observer_who_must_look_at_the_mark_sees_it_and_no_operators_key(tmp_path):
    with bench(write_experiment(tmp_path, timing=QUICK, fixation={"window_deg": 0.001})) as parts:
        parts.progress = lambda status: setattr(parts.display, "closed", len(status.aborts) > 0)
        parts.run()
    told = [scene for scene, _ in parts.display.shown if "look at the mark" in scene.text]
    assert told and all("mark" in scene.sprites for scene in told)
    assert not re.search("ESCAPE|recalibrate|quit", "".join(parts.display.texts()))


STIMULUS, METAMER = {"show": "stimulus"}, {"show": "metamer", "duration_ms": 50}
LETTERS = {"maker": "letter-identification", "models": [], "photographs": [], "seeds": 1}
LETTERS |= {"width_deg": 8, "height_deg": 2, "fixation_deg": [-6, 0], "projection": "linear"}
FAR_LETTERS = LETTERS | {"fixation_deg": [-13, 0], "options": {"eccentricities_deg": [13]}}
WIDE = {"width_deg": 22, "fixation_deg": [-14, 0]}
ASKS_WHERE = {"task": {"questions": [WHERE]}, "places": SIDES}


@pytest.mark.parametrize(
    ("sections", "named"),
    [
        ({"places": at(a=[8, 0])}, "hold only there or mirrored"),
        ({"places": at(a=[0, 0]), "task": {"movable": True}}, "for a ready set"),
        ({"stimuli": FAR_LETTERS, "places": at(a=[13, 0])}, "leave the screen"),
        ({"stimuli": WIDE, "places": at(a=[14, 0])}, '"linear"'),
        ({"stimuli": PATCH, "places": [SIDES[0] | {"radius_deg": 3}]}, "would cut the aperture"),
        ({"stimuli": LETTERS, "places": at(a=[-6, 0])}, "letters would be mirrored"),
        ({"conditions": [{"name": "a", "places": ["x"]}]}, "there is no 'x'"),
        ({"cue": {"shape": "ring"}}, "goes around a place"),
        ({"task": {"questions": [WHERE]}}, "two or more"),
        (ASKS_WHERE | {"blocks": {"by": ["place"]}}, "give it away"),
        (ASKS_WHERE | {"conditions": [{"name": "a", "cue": "cued"}]}, "give away"),
        ({"task": {"steps": [STIMULUS]}}, "shows 3 stimuli, and these steps have 1"),
        ({"task": {"steps": [STIMULUS] * 3 + [METAMER]}, "stimuli": {"seeds": 2}}, "Raise it to 3"),
        ({"task": {"steps": [{"show": "noise"}]}}, "needs a duration"),
        ({"task": {"steps": [{"show": "blank", "duration_ms": [9, 1]}]}}, "smaller first"),
        ({"task": {"orders": ["AB", "BA"], "instructions": "?"}}, "look alike"),
        ({"task": {"orders": ["ABB", "BAB", "BBA"], "instructions": "?"}}, "List 2 orders"),
        ({"task": {"kind": "yes-no"}}, "would not know what is asked"),
        ({"task": {"kind": "yes-no", "instructions": "?"}}, "both are"),
        ({"task": {"kind": "identify"}}, "no critical scaling"),
        ({"task": {"kind": "same-different"}, "blocks": {"schedule": "staircase"}}, "criterion"),
        ({"task": {"questions": [{"keys": ["a"]}]}}, "needs 2 `keys`, for first, second"),
        ({"task": {"questions": [{"keys": ["a", "lft"]}]}}, "no key is named 'lft'"),
        ({"task": {"questions": [CONFIDENCE, CONFIDENCE]}}, "share a name"),
        ({"blocks": {"by": ["colour"]}}, "no factor 'colour'"),
        ({"conditions": [{"name": "a", "factors": {"trial": "1"}}]}, "already have a column"),
        ({"words": {"rest": "Block {number}"}}, "Use {block}, {blocks}"),
        ({"words": {"thanks": "ありがとう"}}, "DejaVuSans.ttf has no"),
        ({"words": {"font": "gone.ttf"}}, "cannot be read as a font"),
        ({"task": {"instructions": "a\n" * 40}}, "does not fit the screen"),
    ],
)  # fmt: skip
def test_check_refuses_an_impossible_design_before_any_synthesis(tmp_path, sections, named):
    protocol = sections | {"name": "t", "stimuli": STIMULI | sections.get("stimuli", {})}
    protocol["stimuli"] |= {"framing": "enlarge"}
    (tmp_path / "rig.toml").write_text(tomli_w.dumps({"screen": SCREEN}))
    (tmp_path / "p.toml").write_text(tomli_w.dumps(protocol), encoding="utf-8")
    with pytest.raises(InputError, match=re.escape(named)) as refusal:
        check(tmp_path / "p.toml")
    assert "\n" not in str(refusal.value)


def test_a_criterion_is_refused_where_there_is_none(tmp_path):
    with pytest.raises(InputError, match="abx task has no criterion"):
        answers(write_experiment(tmp_path), Weibull(0.5, 3, criterion=1))


def test_the_manuals_examples_are_valid():
    text = page("trials.md")
    example = tomllib.loads("".join(re.findall(r"```toml\n(.*?)```", text, re.S)))
    stimuli = STIMULI | {"fixation_deg": [-8, 0]}
    places = in_words(Protocol(name="a", stimuli=stimuli, **example))["places"]
    assert ["mirrored" in place for place in places.split(";")] == [True, False]
