"""The part of a protocol that says which code marks each event in another device's record."""

import re
from collections.abc import Collection
from typing import Annotated

from pydantic import Field

from metamerlab.formats.schema import Record

MAX_CODE = 255
"""A port has eight lines."""
ENDINGS = ("feedback", "end", "aborted")
PHASES = (
    "fixation",
    "before_cue",
    "cue",
    "cue_gap",
    "stimulus",
    "gap",
    "mask",
    "response",
    *ENDINGS,
)


def numbered(key: str) -> tuple[str, int]:
    """A phase's name, and how many of that name a trial needs for this key to apply.

    >>> numbered("cue_gap"), numbered("stimulus_3")
    (('cue_gap', 1), ('stimulus', 3))
    """
    found = re.fullmatch(r"(.+)_([1-9][0-9]{0,3})", key)
    return (found[1], int(found[2])) if found else (key, 1)


class TriggerCodes(Record):
    """The codes that mark events in an EEG's or a scanner's record.

    A phase's code is its own plus its condition's. A sum over 255, one that would stand for two
    phases, and a phase that no trial has are refused.
    """

    phases: dict[str, Annotated[int, Field(ge=1, le=MAX_CODE)]] = {}
    """A code for any of fixation, before_cue, cue, cue_gap, stimulus, gap, mask, response,
    feedback, end and aborted. ``stimulus_3`` is a trial's third stimulus, and likewise for the
    others.
    """
    conditions: dict[str, Annotated[int, Field(ge=0, le=MAX_CODE)]] = {}
    """By a condition's name. One that is left out adds 0."""
    wait_for_scanner: bool = False
    """Whether each block begins at the scanner's key."""

    def code(self, phase: str, number: int, condition: str) -> int | None:
        """For a trial's `number`th phase of this name, from 1. None if it has no code."""
        own = self.phases.get(f"{phase}_{number}") or self.phases.get(phase)
        return None if own is None else own + self.conditions.get(condition, 0)

    def check(self, conditions: Collection[str]) -> None:
        """Raise ValueError unless the codes fit a port, and tell the events apart."""
        if unknown := [name for name in self.conditions if name not in conditions]:
            raise ValueError(
                f"triggers.conditions: no condition is named '{unknown[0]}'. Use "
                f"{', '.join(map(repr, conditions))}"
            )
        if unknown := [key for key in self.phases if numbered(key)[0] not in PHASES]:
            raise ValueError(
                f"triggers.phases: no phase is named '{unknown[0]}'. Use {', '.join(PHASES)}"
            )
        if self.conditions and not self.phases:
            raise ValueError(
                "triggers.conditions: these are added to the phases' codes, so they would never be "
                "sent. Add phases = { stimulus = 1 }"
            )
        offsets = {self.conditions.get(name, 0) for name in conditions}
        owners: dict[int, int] = {}
        for phase, own in self.phases.items():
            for code in (own + offset for offset in offsets):
                if code > MAX_CODE:
                    raise ValueError(
                        f"triggers.phases.{phase}: with its condition's code this comes to {code}. "
                        f"Keep every sum at or under {MAX_CODE}"
                    )
                if owners.setdefault(code, own) != own:
                    raise ValueError(
                        f"triggers.phases.{phase}: {code} would also stand for another phase in "
                        "another condition. Space the conditions' codes further apart"
                    )
