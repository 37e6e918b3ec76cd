"""Choosing each trial's level by a transformed up-down staircase."""

from dataclasses import dataclass, replace

from metamerlab.experiment.design import curves
from metamerlab.formats.pairs import Outline
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.session import Attempt
from metamerlab.rig.design.schedule import Trial


@dataclass
class Staircase:
    """One level up after a wrong answer, and one down after `down` right ones in a row.

    It starts at the top, and until the first wrong answer every right one takes it down.
    """

    levels: tuple[float, ...]
    down: int
    _below_top: int = 0
    _run: int = 0
    _erred: bool = False

    @property
    def level(self) -> float:
        """The one to show next."""
        return self.levels[-1 - self._below_top]

    def update(self, correct: bool) -> None:
        """Take in one answer."""
        self._run = self._run + 1 if correct else 0
        if not correct:
            self._erred = True
            self._below_top = max(self._below_top - 1, 0)
        elif self._run == self.down or not self._erred:
            self._below_top = min(self._below_top + 1, len(self.levels) - 1)
            self._run = 0


class Staircases:
    """One staircase for each of a protocol's curves, carried on from session to session."""

    def __init__(self, protocol: Protocol, outline: Outline) -> None:
        down = protocol.blocks.staircase_down
        self._staircases = {
            (curve.condition.name, curve.model, curve.comparison): Staircase(curve.levels, down)
            for curve in curves(protocol, outline)
        }

    def choose(self, trial: Trial) -> Trial:
        """The trial at its staircase's level. Practice is left as it is."""
        staircase = self._staircases[trial.condition.name, trial.model, trial.comparison]
        return replace(trial, level=staircase.level) if trial.block else trial

    def learn(self, attempt: Attempt) -> None:
        """Take in an attempt from this session or an earlier one."""
        if attempt.correct is not None and not attempt.practice:
            key = attempt.condition, attempt.model, attempt.comparison
            self._staircases[key].update(attempt.correct)
