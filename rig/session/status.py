"""What a session tells whoever runs it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Status:
    """How far a session has come. Practice is included, and so are earlier runs of it."""

    log: Path
    session: int
    done: int
    total: int
    aborts: Mapping[str, int]
    """Failed attempts, by outcome."""
    abandoned: int
    """Trials that failed too often and were given up."""
    seconds_left: float | None

    @property
    def complete(self) -> bool:
        """Whether no trial is left."""
        return self.done == self.total

    def __repr__(self) -> str:
        return f"{self.log}: session {self.session}, {self}"

    def __str__(self) -> str:
        parts = [f"{self.done} of {self.total} trials"]
        if self.seconds_left:
            parts.append(f"{math.ceil(self.seconds_left / 60)} min left")
        causes = ", ".join(f"{n} {outcome.replace('_', ' ')}" for outcome, n in self.aborts.items())
        parts.append(f"aborts: {causes or 'none'}")
        if self.abandoned:
            parts.append(f"{self.abandoned} given up")
        return ", ".join(parts)


@dataclass(frozen=True)
class Operator:
    """How a session reports to whoever runs it. Each is called only between trials."""

    progress: Callable[[Status], None] = lambda status: None
    warn: Callable[[str], None] = lambda message: None
    tell: Callable[[str], None] = lambda message: None
    """For what the observer's screen must not show, such as the operator's keys."""
