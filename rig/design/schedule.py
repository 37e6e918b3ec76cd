"""Which trial comes when. A schedule follows from the protocol, a seed and the attempts so far."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product, zip_longest
from typing import TypeVar

import numpy as np

from metamerlab.experiment.design import curves
from metamerlab.experiment.selection import Family, Selection
from metamerlab.formats.pairs import Outline
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.session import Comparison, Condition
from metamerlab.formats.session import Attempt
from metamerlab.formats.stimulus_set import Stimulus

T = TypeVar("T")
FREE_OUTCOMES = ("no_fixation", "interrupted")
"""These do not count toward a trial's `max_attempts`."""


@dataclass(frozen=True)
class Trial:
    """One question for the observer."""

    condition: Condition
    model: str
    comparison: Comparison
    image: str
    level: float
    """For metamers, the scaling."""
    answer: int
    swap: bool
    """Whether the pair is reversed, which decides the original's role."""
    draw: int
    """Counts through the possible pairs of seeds."""
    number: int = 0
    block: int = 0
    """0 is practice."""

    def pair(self, selection: Selection) -> tuple[Stimulus, Stimulus]:
        """The task's images 0 and 1."""
        pairs = selection.compared(Family(self.image, self.model, self.level), self.comparison)
        first, second = pairs[self.draw % len(pairs)]
        return (second, first) if self.swap else (first, second)


def session_trials(protocol: Protocol, outline: Outline, seed: int, session: int) -> list[Trial]:
    """One session's trials in order, practice first. All of an observer's sessions share `seed`."""
    share = _deal(protocol, outline, seed)[session - 1]
    rng = np.random.default_rng([seed, session])
    groups = [share]
    if protocol.blocks.conditions == "blocked":
        order = _latin_row(len(protocol.conditions), seed + session)
        groups = [
            [t for t in share if t.condition.name == protocol.conditions[k].name] for k in order
        ]
    cut = [_cut(_shuffled(group, rng), protocol.blocks.trials_per_block) for group in groups]
    # Every other round of conditions runs backward, so that fatigue falls on all alike.
    rounds = [blocks[:: -1 if k % 2 else 1] for k, blocks in enumerate(zip_longest(*cut))]
    blocks = [_practice(protocol, outline, rng), *(b for row in rounds for b in row if b)]
    ordered = [(number, trial) for number, block in enumerate(blocks) for trial in block]
    return [replace(t, number=k, block=block) for k, (block, t) in enumerate(ordered, 1)]


@lru_cache(maxsize=1)
def _deal(protocol: Protocol, outline: Outline, seed: int) -> list[list[Trial]]:
    """Deal every cell's trials round the sessions, each with the answer and order least used."""
    rng = np.random.default_rng([seed, 0])
    sessions: list[list[Trial]] = [[] for _ in range(protocol.blocks.sessions)]
    form = protocol.task.form
    answers = range(len(form.alternatives))
    swaps = (False,) if form.directed else (False, True)
    used: Counter[tuple[object, ...]] = Counter()

    def least_used(options: Sequence[T], *tallies: tuple[object, ...]) -> T:
        choice = min(_shuffled(options, rng), key=lambda o: [used[*t, o] for t in tallies])
        used.update((*tally, choice) for tally in tallies)
        return choice

    dealt = 0
    for k, (condition, model, comparison, levels, images) in enumerate(curves(protocol, outline)):
        for level, image in product(levels, images):
            cell = (k, level, image)
            first = int(rng.random() * 2**30)
            for draw in _shuffled(range(first, first + protocol.blocks.repeats), rng):
                day = dealt % len(sessions)
                answer = least_used(answers, ("answer", *cell), ("day", day), ("level", k, level))
                swap = least_used(
                    swaps, ("role", *cell, answer), ("swap", *cell), ("all", k, answer)
                )
                sessions[day].append(
                    Trial(condition, model, comparison, image, level, answer, swap, draw)
                )
                dealt += 1
    return sessions


def _practice(protocol: Protocol, outline: Outline, rng: np.random.Generator) -> list[Trial]:
    shown = _shuffled(curves(protocol, outline), rng)
    pictures = {
        images: _shuffled(images, rng) for images in dict.fromkeys(s.images for s in outline)
    }
    count, form = protocol.blocks.practice_trials, protocol.task.form
    trials = []
    for k, draw in enumerate(_shuffled(range(count), rng)):
        condition, model, comparison, levels, images = shown[k % len(shown)]
        image = pictures[images][k % len(images)]
        answer = draw % len(form.alternatives)
        swap = rng.random() < 0.5 and not form.directed
        trials.append(Trial(condition, model, comparison, image, levels[-1], answer, swap, draw))
    return trials


def _shuffled(items: Sequence[T], rng: np.random.Generator) -> list[T]:
    # Of a generator's methods only `random` is bare enough to stay the same across NumPy
    # releases, and a session must resume after an upgrade.
    return [items[k] for k in rng.random(len(items)).argsort().tolist()]


def _cut(trials: list[Trial], longest: int) -> list[list[Trial]]:
    count = math.ceil(len(trials) / longest)
    return [trials[k::count] for k in range(count)]


def _latin_row(size: int, row: int) -> list[int]:
    """A row of Williams's square, in which each item follows each other one equally often."""
    order = [((k + 1) // 2 * (1 if k % 2 else -1) + row) % size for k in range(size)]
    return order[::-1] if size % 2 and row // size % 2 else order


class Schedule:
    """The trials still to do. Recording a log's attempts again restores it exactly."""

    def __init__(self, trials: Sequence[Trial], max_attempts: int, seed: int) -> None:
        self.total = len(trials)
        self.blocks = trials[-1].block
        self.attempts: Counter[int] = Counter()
        self.abandoned: list[int] = []
        self._queue = deque(trials)
        self._left_in_block = Counter(trial.block for trial in trials)
        self._failures: Counter[int] = Counter()
        self._max_attempts, self._seed = max_attempts, seed

    def __len__(self) -> int:
        return len(self._queue)

    def next(self) -> Trial:
        """The trial that is due."""
        return self._queue[0]

    def record(self, attempt: Attempt) -> None:
        """Take the outcome of the trial that was due. A failed one returns later in its block."""
        trial = self._queue.popleft()
        self.attempts[trial.number] += 1
        if attempt.outcome != "completed":
            self._failures[trial.number] += attempt.outcome not in FREE_OUTCOMES
            if self._failures[trial.number] < self._max_attempts:
                rng = np.random.default_rng([self._seed, trial.number, attempt.attempt])
                others = self._left_in_block[trial.block] - 1
                self._queue.insert(math.ceil(rng.random() * others), trial)
                return
            self.abandoned.append(trial.number)
        self._left_in_block[trial.block] -= 1
