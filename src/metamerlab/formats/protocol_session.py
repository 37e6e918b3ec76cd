"""The parts of a protocol that say how stimuli are shown."""

from typing import Literal

from pydantic import Field

from metamerlab.formats.schema import Record
from metamerlab.psychometric import Task

Comparison = Literal["synth_vs_synth", "original_vs_synth"]
CueKind = Literal["uncued", "cued", "invalid"]


class TaskSettings(Record):
    """What the observer judges."""

    kind: Task = "abx"
    comparisons: tuple[Comparison, ...] = ("synth_vs_synth",)


class TimingSettings(Record):
    """Durations that every condition shares."""


class FixationSettings(Record):
    """Where gaze must stay."""

    window_deg: float = Field(default=1.5, gt=0)


class CueSettings(Record):
    """The attention cue."""


class Condition(Record):
    """One way of showing the stimuli."""

    name: str
    stimulus_ms: float = Field(default=200, gt=0)
    cue: CueKind = "uncued"


class BlockSettings(Record):
    """How many trials there are, and how they are divided."""

    repeats: int = Field(default=8, ge=1)
    """Trials for each photograph, model, scaling, comparison and condition, over all sessions."""
