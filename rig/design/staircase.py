"""Choosing each trial's level by a transformed up-down staircase."""

from dataclasses import dataclass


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
