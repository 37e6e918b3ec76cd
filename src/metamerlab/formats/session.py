"""The records of a session log."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol_session import Comparison, CueKind
from metamerlab.formats.schema import Record

Outcome = Literal[
    "completed", "fixation_break", "blink", "signal_lost", "dropped_frame", "timeout", "interrupted"
]


class Header(Record):
    """The first line: everything that was fixed when the session began."""

    record: Literal["header"] = "header"
    format: Literal["metamerlab-session"] = "metamerlab-session"
    version: Literal[1] = 1
    session_id: str
    observer: str
    session: int
    started: datetime.datetime
    seed: int
    simulated: bool
    pilot: bool
    simulated_observer: dict[str, JsonValue] | None = None
    """For the parametric observer: `critical_scaling`, `gain` and `lapse`."""
    protocol: Protocol
    profile: RigProfile
    stimulus_set: str
    """The set's path, relative to the log's folder."""
    stimulus_hash: str
    true_size_deg: tuple[float, float]
    """(width, height) of the stimuli as this rig showed them."""
    refresh_hz: float
    software: dict[str, str]


class GazeSummary(Record):
    """Gaze while fixation was enforced."""

    samples: int
    lost_samples: int
    max_deviation_deg: float | None
    mean_deviation_deg: float | None


class Attempt(Record):
    """One showing of a trial, finished or not."""

    record: Literal["attempt"] = "attempt"
    trial: int
    attempt: int
    block: int
    practice: bool
    condition: str
    stimulus_ms: float
    cue: CueKind
    model: str
    comparison: Comparison
    image: str
    scaling: float
    stimuli: tuple[str, ...]
    """Ids in the stimulus set, in the order shown."""
    answer: int
    """The right alternative, from 0."""
    outcome: Outcome
    response: int | None
    correct: bool | None
    response_time_ms: float | None
    flips_s: tuple[float, ...]
    shown_ms: tuple[float, ...]
    """Measured duration of each stimulus."""
    gaze: GazeSummary | None


class Event(Record):
    """Anything else that happened: a validation, a drift check, a pause, the end."""

    record: Literal["event"] = "event"
    kind: str
    data: dict[str, JsonValue] = {}


@dataclass(frozen=True)
class Session:
    """A whole log."""

    path: Path
    header: Header
    attempts: tuple[Attempt, ...]
    events: tuple[Event, ...]
