"""The records of a session log. Times are seconds since `Header.started`."""

import datetime
from itertools import pairwise
from typing import Any, Literal, TypeVar

import msgspec
from pydantic import JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.session import Comparison, CueKind
from metamerlab.formats.schema import Record
from metamerlab.psychometric import Link
from metamerlab.tasks.form import QuestionKind

T = TypeVar("T")

Outcome = Literal[
    "completed", "no_fixation", "fixation_break", "blink", "signal_lost", "dropped_frame",
    "timeout", "interrupted",
]  # fmt: skip


class Asked(Record):
    """A question of every trial. Answers are indices into its alternatives, from 0."""

    name: str
    """As in the protocol."""
    own: bool
    """Whether it is the task's own, whose answer is the attempt's. The others are its `replies`."""
    kind: QuestionKind
    """What sort of answer it takes."""
    alternatives: tuple[str, ...]
    """The answers, in order."""
    chance: float | None
    """None if there is no right answer."""


class Header(Record):
    """The first line: everything that was fixed when the session began."""

    record: Literal["header"] = "header"
    """Always "header"."""
    format: Literal["metamerlab-session"] = "metamerlab-session"
    """Says what kind of file this is."""
    version: Literal[1] = 1
    """Of the file's format."""
    session_id: str
    """Tells this session from every other."""
    observer: str
    """The observer's id."""
    session: int
    """From 1."""
    started: datetime.datetime
    """When the session began. Times that end in ``_s`` are seconds since then."""
    seed: int
    """Fixes the order of the trials."""
    simulated: bool
    """Such data are never pooled with real data."""
    pilot: bool
    """Nor are these."""
    simulated_observer: dict[str, JsonValue] | None = None
    """For a parametric observer: `critical_scaling`, `gain` or `threshold`, `slope`; `lapse`."""
    protocol: Protocol
    """In full, with its defaults, so that a log can be analyzed alone."""
    profile: RigProfile
    """The rig profile in full, with its luminance table."""
    stimulus_set: str
    """The set's path, relative to the log's folder."""
    stimulus_hash: str
    """One hash of all the images that the protocol shows."""
    level: str | None = None
    """What the attempts' levels measure. None for metamers."""
    true_size_deg: tuple[float, float]
    """(width, height) of the stimuli as this rig showed them."""
    fixation_px: tuple[float, float]
    """(x, y) on the screen, in the coordinates of the gaze samples."""
    refresh_hz: float
    """As measured."""
    warnings: tuple[str, ...] = ()
    """What the operator was told at the start, and what pilot mode let pass."""
    software: dict[str, str]
    """The versions in use."""
    schedule_link: Link | None = None
    """What an adaptive schedule assumed. Up to 0.2.0 that was the protocol's `analysis.link`."""
    stands_for: str | None = None
    """The `stimulus_hash` that the observer began with, if damaged images have been made anew."""
    written_to: str | None = None
    """The folder in which the log was begun, relative to the protocol's."""
    synthesis: dict[str, str] = {}
    """Which synthesis made each model's metamers. Empty up to 0.2.0."""
    questions: tuple[Asked, ...] = ()
    """Older logs have none, so read `asked`."""
    experimenter: str = ""
    """Who ran the session."""
    notes: str = ""
    """What they added with ``--notes``."""
    earlier_plans: tuple[tuple[int, int], ...] = ()
    """The protocol's (sessions, repeats) before each amendment that added sessions."""

    @property
    def asked(self) -> tuple[Asked, ...]:
        """The questions, in the order asked."""
        if self.questions:
            return self.questions
        names = self.protocol.task.form.alternatives
        own = Asked(name="task", own=True, kind="choice", alternatives=names, chance=1 / len(names))
        return (own,)

    @property
    def own_question(self) -> Asked:
        """The one that `Attempt.answer`, `response` and `correct` are about."""
        return next(question for question in self.asked if question.own)

    @property
    def dealt(self) -> tuple[int, int, int]:
        """This session's number among those that were planned with it, their count and repeats."""
        blocks = self.protocol.blocks
        plans = [(0, 0), *self.earlier_plans, (blocks.sessions, blocks.repeats)]
        reached = (pair for pair in pairwise(plans) if self.session <= pair[1][0])
        before, plan = next(reached, (plans[-2], plans[-1]))
        return self.session - before[0], plan[0] - before[0], plan[1] - before[1]


# A million attempts would be slow as pydantic models, so the lines below the header are msgspec's.
class _Line(msgspec.Struct, tag_field="record", frozen=True, forbid_unknown_fields=True, gc=False):
    """A line below the header."""


class _FirstFlip(msgspec.Struct, array_like=True):
    time_s: float | None = None


class GazeSummary(msgspec.Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """Gaze while fixation was enforced."""

    samples: int
    """How many there were."""
    lost_samples: int
    """How many had no position."""
    max_deviation_deg: float | None
    """The farthest from the fixation point."""
    mean_deviation_deg: float | None
    """The mean distance from it."""


class Reply(msgspec.Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """What became of a question other than the task's own."""

    question: str
    """Its name."""
    answer: int | None
    """The right alternative, if there is one."""
    response: int | None
    """The alternative that was chosen, from 0."""
    response_time_ms: float | None
    """From when the question was put."""

    @property
    def correct(self) -> bool | None:
        """None without a right answer or a response."""
        return (
            None if self.answer is None or self.response is None else self.answer == self.response
        )


class Attempt(_Line, tag="attempt", frozen=True, kw_only=True):
    """One showing of a trial, finished or not. `new_attempt` makes one."""

    trial: int
    """From 1 in each session. A trial keeps its number when it comes back."""
    attempt: int
    """From 1 for each trial."""
    block: int
    """From 1. Practice is block 0."""
    practice: bool
    """Whether it was practice."""
    condition: str
    """Its name in the protocol."""
    stimulus_ms: float
    """The intended duration of the condition's stimuli, or their mean if they differ or are
    jittered.
    """
    cue: CueKind
    """``"uncued"``, "cued" or "invalid"."""
    cue_direction_deg: float | None = None
    """Where the pointer pointed, counterclockwise from rightward."""
    model: str
    """The model's name in the protocol, or for other stimuli the series."""
    comparison: Comparison
    """Which kinds of image were compared."""
    image: str
    """The photograph's name."""
    scaling: float | None
    """Of the metamers."""
    level: float | None = None
    """Stimuli other than metamers have this, and no scaling."""
    stimuli: tuple[str, ...]
    """Ids in the stimulus set, in the order shown. On a split screen, the second fills one half."""
    answer: int
    """The right alternative, from 0. In a rating task, 1 if the test was shown."""
    outcome: Outcome
    """``"completed"``, or why it failed."""
    response: int | None
    """The alternative that was chosen in the task's own question, from 0."""
    correct: bool | None
    """Whether that was right."""
    response_time_ms: float | None
    """From when the question was put, which for the first is the end of the last step."""
    early_presses: int = 0
    """Answer keys pressed before that, which do not count."""
    flips_json: msgspec.Raw = msgspec.field(name="flips_s")
    """The time of every flip. It and the next are most of a log, so they are decoded only when
    asked for.
    """
    phases_json: msgspec.Raw = msgspec.field(name="phases", default=msgspec.Raw(b"[]"))
    """Each phase's name, with the index of its first flip."""
    dropped_frames: int = 0
    """Flips that came late, from the first stimulus or mask to the end of the last."""
    shown_ms: tuple[float, ...]
    """Measured duration of each stimulus."""
    gaze: GazeSummary | None
    """A summary of gaze while fixation was enforced."""
    gaze_rows: tuple[int, int] | None = None
    """Start and stop of this attempt's samples in the gaze file."""
    enforced_s: tuple[float, float] | None = None
    """When the enforcement of fixation began and ended."""
    replies: tuple[Reply, ...] = ()
    """The answers to further questions."""
    catch: bool = False
    """Whether it was a catch trial."""
    place: str | None = None
    """Where the stimuli lay."""
    cue_place: str | None = None
    """The place that the cue marked."""
    factors: dict[str, str] = {}
    """The condition's own labels."""
    masks: tuple[str, ...] = ()
    """For each mask, its id in the stimulus set, or "noise"."""
    planned_ms: tuple[tuple[str, float], ...] = ()
    """If the protocol lists its steps, each one's phase and duration, with any jitter drawn."""

    @property
    def flips_s(self) -> tuple[float, ...]:
        """The time of every flip."""
        return self._decoded(self.flips_json, tuple[float, ...])

    @property
    def start_s(self) -> float | None:
        """The time of the first flip, without the cost of decoding the others."""
        return self._decoded(self.flips_json, _FirstFlip).time_s

    @property
    def phases(self) -> tuple[tuple[str, int], ...]:
        """Each phase's name and the index of its first flip."""
        return self._decoded(self.phases_json, tuple[tuple[str, int], ...])

    def _decoded(self, text: msgspec.Raw, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(text, type=kind)
        except msgspec.ValidationError as error:
            place = f"The flips of trial {self.trial}, attempt {self.attempt}"
            raise InputError(f"{place}: {error}. Copy the session log again.") from None

    @property
    def lost_share(self) -> float | None:
        """Of the gaze samples while fixation was enforced."""
        gaze = self.gaze
        return gaze.lost_samples / gaze.samples if gaze and gaze.samples else None

    @property
    def timing_error_ms(self) -> float | None:
        """The largest difference between a measured duration and the intended one."""
        if not (shown := self.shown_ms):
            return None
        if self.planned_ms:
            planned = (ms for phase, ms in self.planned_ms if phase == "stimulus")
            return round(max(abs(a - b) for a, b in zip(shown, planned, strict=False)), 6)
        return round(max(max(shown) - self.stimulus_ms, self.stimulus_ms - min(shown)), 6)


class Event(_Line, tag="event", frozen=True, kw_only=True):
    """Anything else that happened: a validation, a drift check, a pause, the end.

    The kinds are `block`, `calibration`, `drift_check`, `pause`, `abandoned`, `recording` and
    `transfer` (of an EDF), `resume` (with the profile as it was then), `tracker` (the `host` and
    what it `refused`), `tracker_fault` (its `reason`), `scanner` (`block` and `key_s`), `pulses`
    (the `times_s` of the scanner's key), `triggers` (`trial`, `attempt`, any `problem`, and `sent`,
    with each `phase`, `code`, `flip_s` and `sent_s`), `amendment` (`reason`, `changes`, `excused`,
    `experimenter` and the amended `protocol`) and `end`. A session is finished when an `end` has
    ``"complete": true``.
    """

    kind: str
    """What happened."""
    time_s: float = 0
    """When."""
    data: dict[str, Any] = {}
    """Whatever else is known of it."""
