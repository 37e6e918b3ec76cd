import hashlib
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.rigs import QUICK, STIMULI, bench, write_experiment

from metamerlab.experiment.design import trial_count
from metamerlab.experiment.selection import metamer_outline
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.rig.design.adaptive import Belief
from metamerlab.rig.design.schedule import Schedule, session_trials
from metamerlab.rig.observers import Parametric

IMAGES = metamer_outline(StimulusSettings(**STIMULI), ["a", "b"])
CONDITIONS = [{"name": str(ms), "stimulus_ms": ms} for ms in (200, 400, 600, 800)]


def protocol(**sections):
    return Protocol(name="test", stimuli=STIMULI, **sections)


def spread(counts, expected_keys):
    values = list(counts.values()) + [0] * (expected_keys - len(counts))
    return max(values) - min(values)


@given(
    st.sampled_from(["abx", "oddity", "split-screen"]),
    st.integers(1, 13),
    st.integers(1, 4),
    st.sampled_from(["interleaved", "blocked"]),
    st.integers(0, 2**32),
)
def test_every_design_is_complete_and_balanced(kind, repeats, sessions, order, seed):
    blocks = {"repeats": repeats, "sessions": sessions, "conditions": order, "trials_per_block": 7}
    settings = protocol(task={"kind": kind}, conditions=CONDITIONS[:2], blocks=blocks)
    days = [session_trials(settings, IMAGES, seed, n + 1) for n in range(sessions)]
    assert sum(map(len, days)) == trial_count(settings, 2) == 12 * repeats
    assert max(map(len, days)) - min(map(len, days)) <= 1
    cells = {}
    for day, trials in enumerate(days):
        assert [t.number for t in trials] == list(range(1, len(trials) + 1))
        assert max(Counter(t.block for t in trials).values()) <= 7
        for t in trials:
            cells.setdefault((t.condition, t.image, t.level), []).append((day, t))
    answers = 3 if kind == "oddity" else 2
    for cell in cells.values():
        assert len(cell) == repeats
        assert spread(Counter(day for day, _ in cell), sessions) <= 1
        assert spread(Counter(t.answer for _, t in cell), answers) <= 1
        assert spread(Counter((t.answer, t.swap) for _, t in cell), 2 * answers) <= 1
        assert spread(Counter(t.draw % 3 for _, t in cell), 3) <= 1


def test_a_seed_fixes_the_order_for_good():
    trials = session_trials(protocol(), IMAGES, 1, 1)
    assert trials == session_trials(
        protocol(), metamer_outline(protocol().stimuli, ["b", "a"]), 1, 1
    )
    assert trials != session_trials(protocol(), IMAGES, 2, 1)
    # Logs that labs hold resume only while this stays as it is.
    assert "".join(f"{t.image}{t.answer}" for t in trials[:10]) == "b0a0a1b1a0a1b1a1b0a0"


def test_the_last_answer_does_not_predict_the_next():
    trials = session_trials(protocol(blocks={"repeats": 400}), IMAGES, 0, 1)
    assert np.mean([a.answer == b.answer for a, b in pairwise(trials)]) == pytest.approx(
        0.5, abs=0.03
    )


def test_blocked_conditions_are_counterbalanced_across_sessions():
    blocks = {"conditions": "blocked", "sessions": 4, "repeats": 4}
    settings, places, follows = protocol(conditions=CONDITIONS, blocks=blocks), set(), set()
    for session in range(1, 5):
        order = sorted(
            {(t.block, t.condition.name) for t in session_trials(settings, IMAGES, 3, session)}
        )
        assert len(order) == 4
        places |= set(order)
        follows |= set(pairwise(name for _, name in order))
    assert (len(places), len(follows)) == (16, 12)


def test_practice_comes_first_and_is_easy():
    trials = session_trials(protocol(blocks={"practice_trials": 6}), IMAGES, 0, 1)
    assert [(t.block, t.level) for t in trials[:6]] == [(0, 1.0)] * 6
    assert trials[6].block == 1


def test_a_failed_trial_returns_later_in_its_block_until_the_cap():
    trials = session_trials(protocol(blocks={"trials_per_block": 24}), IMAGES, 0, 1)
    schedule, order = Schedule(trials, max_attempts=3, seed=0), []
    outcomes = iter(["no_fixation", "blink", "interrupted", "dropped_frame", "fixation_break"])
    while schedule:
        order.append(trial := schedule.next())
        outcome = next(outcomes) if trial.number == 1 else "completed"
        schedule.record(SimpleNamespace(outcome=outcome, attempt=len(order)))
    assert (schedule.attempts[1], schedule.abandoned, len(order)) == (5, [1], 52)
    assert order[1].number == 2
    assert [t.block for t in order] == sorted(t.block for t in order)


def test_the_adaptive_schedule_settles_just_above_the_critical_scaling_and_at_the_top():
    scalings, rng, chosen = (0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.9, 1.4), np.random.default_rng(0), []
    posterior = Belief(scalings, "abx")
    for _ in range(600):
        chosen.append(posterior.best_scaling())
        correct = {0.4: 0.75, 0.6: 0.92, 0.9: 0.96, 1.4: 0.97}.get(chosen[-1], 0.5)
        posterior.update(chosen[-1], rng.random() < correct)
    late = Counter(chosen[300:])
    assert {scaling for scaling, _ in late.most_common(2)} == {0.4, 1.4}
    assert late[0.1] + late[0.15] + late[0.2] == 0


def test_an_adaptive_session_resumes_with_what_it_had_learned(tmp_path):
    file = write_experiment(
        tmp_path, timing=QUICK, blocks={"schedule": "adaptive", "repeats": 10, "sessions": 2}
    )
    attempts = []
    for limit in (11, None, 7, None):
        with bench(file, observer=Parametric(0.35, 5)) as parts:
            session = parts.run(limit)
        attempts += session.attempts if limit is None else ()
    posterior = Belief((0.25, 0.5, 1.0), "abx")
    for attempt in attempts:
        assert attempt.scaling == posterior.best_scaling()
        assert all(f"-s{attempt.scaling}-" in name for name in attempt.stimuli)
        posterior.update(attempt.scaling, attempt.correct)
    assert len(attempts) == 60


@pytest.mark.parametrize(
    ("kind", "released"),
    [
        ("abx", "e41b39ca33ad"),
        ("oddity", "1821942afced"),
        ("split-screen", "e41b39ca33ad"),
        ("2afc", "4e434339ae24"),
    ],
)
def test_the_four_presets_keep_the_schedules_that_version_0_2_0_gave(kind, released):
    found = []
    for order in ("interleaved", "blocked"):
        blocks = {"repeats": 5, "sessions": 3, "trials_per_block": 7, "practice_trials": 4}
        design = protocol(
            task={"kind": kind, "comparisons": ["original_vs_synth"]},
            conditions=[{"name": name} for name in "cab"],
            blocks=blocks | {"conditions": order},
        )
        for t in (t for day in (1, 2, 3) for t in session_trials(design, IMAGES, 11, day)):
            shown = t.condition.name, t.image, t.level, t.answer, bool(t.swap), t.draw
            found.append((t.number, t.block, *shown))
    assert hashlib.sha256(repr(found).encode()).hexdigest()[:12] == released


PLACES = [{"name": name, "center_deg": [x, 0]} for name, x in (("l", -5), ("r", 5))]
CROSSED = [
    {"name": f"{mask} {ms}", "stimulus_ms": ms, "factors": {"mask": mask, "ms": ms}}
    for mask in ("on", "off")
    for ms in (200, 400)
]


@pytest.mark.parametrize("by", [["place"], ["image"], ["level"], ["mask"], ["ms", "place"]])
def test_a_block_has_one_value_of_its_factors_and_sessions_rotate_them(by):
    blocks = {"repeats": 12, "sessions": 6, "by": by, "trials_per_block": 200}
    design = protocol(places=PLACES, conditions=CROSSED, blocks=blocks)
    firsts = set()
    for session in range(1, 7):
        values = {}
        for trial in session_trials(design, IMAGES, 3, session):
            values.setdefault(trial.block, set()).add(tuple(map(trial.factor, by)))
        assert all(len(found) == 1 for found in values.values())
        firsts |= values[1]
    assert firsts == set.union(*values.values())


@given(st.integers(0, 1000))
def test_places_are_crossed_with_answers_in_every_cell_unless_a_condition_has_its_own(seed):
    conditions = [{"name": "both"}, {"name": "one", "places": ["r"]}]
    design = protocol(places=PLACES, conditions=conditions, blocks={"repeats": 4})
    trials = session_trials(design, IMAGES, seed, 1)
    both = [(t.image, t.level, t.answer, t.place) for t in trials if t.condition.name == "both"]
    assert len(set(both)) == len(both) == 2 * 3 * 2 * 2
    assert {t.place for t in trials if t.condition.name == "one"} == {"r"}


def test_catch_trials_are_easy_and_spread_and_leave_the_others_as_they_were():
    blocks = {"repeats": 8, "trials_per_block": 12}
    plain = session_trials(protocol(blocks=blocks), IMAGES, 2, 1)
    trials = session_trials(protocol(blocks=blocks | {"catch_trials": 8}), IMAGES, 2, 1)
    catches = [t for t in trials if t.catch]
    assert [t.draw for t in trials if not t.catch] == [t.draw for t in plain]
    assert {(t.level, t.comparison) for t in catches} == {(1.0, "original_vs_synth")}
    assert Counter(t.block for t in catches) == dict.fromkeys((1, 2, 3, 4), 2)
    assert sum(t.answer for t in catches) == 4
