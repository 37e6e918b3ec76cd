"""Which trial comes when. A schedule follows from the protocol, a seed and the attempts so far."""

import math
import zlib
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import cycle, product, zip_longest
from typing import TypeVar

import numpy as np

from metamerlab.experiment.description import steps_of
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
    """One showing of a pair, and the questions about it."""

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
    images: tuple[str, ...] = ()
    """All those of its series."""
    place: str | None = None
    catch: bool = False
    luck: tuple[int, ...] = ()
    """Seeds whatever else in it is left to chance."""

    def generator(self, purpose: str, step: int = 0) -> np.random.Generator:
        """The same at each attempt, and after a resumption."""
        return np.random.default_rng([*self.luck, self.number, zlib.crc32(purpose.encode()), step])

    def right_answer(self, protocol: Protocol, about: str) -> int | None:
        """To a question about its "order", "image" or "place". Any other has none."""
        if about == "place":
            return [place.name for place in protocol.places].index(str(self.place))
        if about == "image":
            return self.images.index(self.image)
        return self.answer if about == "order" else None

    def cue_place(self, protocol: Protocol) -> str | None:
        """The place that the cue marks, if there is a cue and there are places."""
        if self.condition.cue == "uncued" or not self.place:
            return None
        if self.condition.cue == "cued":
            return self.place
        others = [place.name for place in protocol.places if place.name != self.place]
        return _shuffled(others, self.generator("cue"))[0]

    def masks(self, protocol: Protocol, selection: Selection) -> list[Stimulus | None]:
        """For each mask, a metamer that is not one of the pair, or None for noise."""
        shown = [step.show for step in steps_of(protocol, self.condition) if step.phase == "mask"]
        if "metamer" not in shown:
            return [None] * len(shown)
        pair = {stimulus.id for stimulus in self.pair(selection)}
        family = selection.pairs[Family(self.image, self.model, self.level)]
        others = [test for _, test in family if test.id not in pair]
        in_turn = cycle(_shuffled(others, self.generator("mask")))
        return [next(in_turn) if show == "metamer" else None for show in shown]

    def factor(self, name: str) -> object:
        """Its value of a factor that blocks can go by."""
        if name == "condition":
            return self.condition.name
        return self.condition.factors.get(name) or getattr(self, name)

    def pair(self, selection: Selection) -> tuple[Stimulus, Stimulus]:
        """The task's images 0 and 1."""
        pairs = selection.compared(Family(self.image, self.model, self.level), self.comparison)
        first, second = pairs[self.draw % len(pairs)]
        return (second, first) if self.swap else (first, second)


def session_trials(
    protocol: Protocol,
    outline: Outline,
    seed: int,
    session: int,
    dealt: tuple[int, int, int] | None = None,
) -> list[Trial]:
    """One session's trials in order, practice first. All of an observer's sessions share `seed`.

    `dealt` is `Header.dealt`, which matters once an amendment has added sessions.
    """
    day, sessions, repeats = dealt or (session, protocol.blocks.sessions, protocol.blocks.repeats)
    deal = _deal(protocol, outline, seed, session - day, sessions, repeats)
    share = deal[day - 1]
    rng = np.random.default_rng([seed, session])
    groups = _groups(protocol, share, deal, seed + session)
    cut = [_cut(_shuffled(group, rng), protocol.blocks.trials_per_block) for group in groups]
    # Every other round of conditions runs backward, so that fatigue falls on all alike.
    rounds = [blocks[:: -1 if k % 2 else 1] for k, blocks in enumerate(zip_longest(*cut))]
    practice = _easy(protocol, outline, protocol.blocks.practice_trials, rng)
    blocks = [block for row in rounds for block in row if block]
    _add_catch_trials(protocol, outline, blocks, rng)
    ordered = [(number, t) for number, block in enumerate([practice, *blocks]) for t in block]
    return [
        replace(trial, number=k, block=block, luck=(seed, session))
        for k, (block, trial) in enumerate(ordered, 1)
    ]


def _groups(
    protocol: Protocol, share: list[Trial], deal: list[list[Trial]], row: int
) -> list[list[Trial]]:
    """A session's trials by the factors that blocks go by, in the order of a Latin square."""
    factors = protocol.blocks.factors
    if not factors:
        return [share]

    def values(trial: Trial) -> tuple[object, ...]:
        return tuple(trial.factor(name) for name in factors)

    # Every session and observer must number the groups alike, for the square to balance them.
    conditions = [condition.name for condition in protocol.conditions]
    everything = sorted(
        (trial for day in deal for trial in day),
        key=lambda t: (conditions.index(t.condition.name), str(values(t))),
    )
    groups: dict[tuple[object, ...], list[Trial]] = {values(trial): [] for trial in everything}
    for trial in share:
        groups[values(trial)].append(trial)
    listed = list(groups.values())
    return [listed[k] for k in _latin_row(len(listed), row)]


@lru_cache(maxsize=1)
def _deal(
    protocol: Protocol, outline: Outline, seed: int, earlier: int, days: int, repeats: int
) -> list[list[Trial]]:
    """Deal every cell's trials round the sessions, each with the answer and order least used.

    `earlier` sessions came before these, if an amendment added them.
    """
    rng = np.random.default_rng([seed, 0, earlier] if earlier else [seed, 0])
    sessions: list[list[Trial]] = [[] for _ in range(days)]
    form = protocol.task.form
    answers = range(len(form.orders))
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
            for draw in _shuffled(range(first, first + repeats), rng):
                day = dealt % len(sessions)
                answer = least_used(answers, ("answer", *cell), ("day", day), ("level", k, level))
                swap = least_used(
                    swaps, ("role", *cell, answer), ("swap", *cell), ("all", k, answer)
                )
                place = None
                if places := protocol.places_of(condition):
                    tallies = ("at", *cell, answer), ("at", *cell), ("at", k, level), ("on", day)
                    place = least_used(places, *tallies)
                if form.about == "image":
                    answer = images.index(image)
                trial = Trial(condition, model, comparison, image, level, answer, swap, draw)
                sessions[day].append(replace(trial, images=images, place=place))
                dealt += 1
    return sessions


def _easy(
    protocol: Protocol, outline: Outline, count: int, rng: np.random.Generator
) -> list[Trial]:
    """Practice trials, which are at the highest level."""
    shown = _shuffled(curves(protocol, outline), rng)
    pictures = {
        images: _shuffled(images, rng) for images in dict.fromkeys(s.images for s in outline)
    }
    form = protocol.task.form
    trials = []
    for k, draw in enumerate(_shuffled(range(count), rng)):
        condition, model, comparison, levels, images = shown[k % len(shown)]
        image = pictures[images][k % len(images)]
        answer = images.index(image) if form.about == "image" else draw % len(form.orders)
        swap = rng.random() < 0.5 and not form.directed
        places = protocol.places_of(condition)
        place = _shuffled(places, rng)[0] if places else None
        trial = Trial(condition, model, comparison, image, levels[-1], answer, swap, draw)
        trials.append(replace(trial, images=images, place=place))
    return trials


def _add_catch_trials(
    protocol: Protocol, outline: Outline, blocks: list[list[Trial]], rng: np.random.Generator
) -> None:
    """Spread them over the blocks. Each is like a trial of its block, but as easy as can be."""
    if not blocks:
        return
    highest = {series.name: series.levels[-1] for series in outline}
    form = protocol.task.form
    for k, draw in enumerate(_shuffled(range(protocol.blocks.catch_trials), rng)):
        block = blocks[k * len(blocks) // protocol.blocks.catch_trials]
        like = block[int(rng.random() * len(block))]
        answer = like.answer if form.about == "image" else draw % len(form.orders)
        catch = replace(like, level=highest[like.model], answer=answer, catch=True)
        if catch.comparison == "synth_vs_synth":  # A photograph is easier to tell from a metamer.
            catch = replace(catch, comparison="original_vs_synth")
        block.insert(int(rng.random() * (len(block) + 1)), catch)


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
        self.blocks = max((trial.block for trial in trials), default=0)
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
