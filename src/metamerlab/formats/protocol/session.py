"""The parts of a protocol that say how stimuli are shown."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from metamerlab.formats.protocol.models import Scaling
from metamerlab.formats.protocol.trial import ColumnName, Duration, Name, Question, SizeDeg, Steps
from metamerlab.formats.schema import Record
from metamerlab.tasks import TASKS
from metamerlab.tasks.form import TaskForm

Comparison = Literal["synth_vs_synth", "original_vs_synth", "test_vs_reference"]
CueKind = Literal["uncued", "cued", "invalid"]
Pause = Annotated[float, Field(ge=0, le=60_000)]
FACTORS = ("condition", "model", "comparison", "image", "level", "place")
"""Those of every design. A condition may name more."""


class TaskSettings(Record):
    """What the observer sees and judges."""

    kind: str = "abx"
    """A name in `metamerlab.tasks.TASKS`."""
    comparisons: tuple[Comparison, ...] = Field(default=("synth_vs_synth",), min_length=1)
    """Stimuli other than metamers have only test_vs_reference, which is then the default."""
    feedback: bool = False
    """Practice trials always have it."""
    instructions: str | None = Field(default=None, max_length=2000)
    """Replaces the task's own text. The keys are listed after it."""
    aperture: Literal["none", "circle"] = "none"
    aperture_radius_deg: SizeDeg | None = None
    """Around the fixation point. The largest circle inside the image if None."""
    aperture_hole_deg: float = Field(default=0, ge=0, lt=80)
    """Radius of a blank center, which makes the circle an annulus."""
    aperture_edge_deg: float = Field(default=0.5, ge=0, lt=80)
    """Width of the raised-cosine edge, which lies inside the aperture."""
    divider_deg: SizeDeg = 2.0
    """Width of the bar between the halves of a split screen."""
    orders: tuple[str, ...] = Field(default=(), max_length=26)
    """For each right answer, which of the pair each stimulus is, as ``"ABA"``. Or the kind's."""
    steps: Steps = ()
    """If empty, the stimuli with `timing.gaps_ms` between them."""
    questions: tuple[Question, ...] = Field(default=(Question(),), min_length=1, max_length=10)
    movable: bool = False
    """States that a ready set's images do not depend on where the observer looks."""

    @field_validator("kind")
    @classmethod
    def _registered(cls, kind: str) -> str:
        if kind.lower() not in TASKS:
            *others, last = map(repr, TASKS)
            raise ValueError(f"must be {', '.join(others)} or {last}, not {kind!r:.80}")
        return kind.lower()

    @field_validator("orders")
    @classmethod
    def _words(cls, orders: tuple[str, ...]) -> tuple[str, ...]:
        orders = tuple(word.upper() for word in orders)
        lengths = {len(word) for word in orders}
        if len(orders) == 1 or len(lengths) > 1 or any({*word} != {"A", "B"} for word in orders):
            raise ValueError(
                'list two or more words of one length, each with both A and B, as ["ABA", "ABB"]'
            )
        if max(lengths, default=0) > 26:
            raise ValueError("a trial has at most 26 stimuli. Shorten the words")
        return orders

    @field_validator("questions")
    @classmethod
    def _one_of_its_own(cls, questions: tuple[Question, ...]) -> tuple[Question, ...]:
        if not any(question.asks == "task" for question in questions):
            questions = (Question(), *questions)
        if sum(question.asks == "task" for question in questions) > 1:
            raise ValueError("two ask the task's own question. Say what the other `asks`")
        if len({question.name for question in questions}) < len(questions):
            raise ValueError("two share a name. Give each its own")
        return questions

    @property
    def form(self) -> TaskForm:
        """The task itself."""
        preset = TASKS[self.kind]
        return preset.with_orders(self.orders) if self.orders else preset


class TimingSettings(Record):
    """Durations that every condition shares."""

    gaps_ms: tuple[Duration, ...] | None = None
    """The blank after each stimulus but the last. The task's own if None."""
    response_limit_ms: Duration | None = None
    """From the last stimulus's end. Untimed if None."""
    feedback_ms: Duration = 300
    intertrial_ms: Pause = 500
    tolerance: float = Field(default=0.03, ge=0, le=0.5)
    """The share by which rounding to whole frames may change a stimulus, gap or cue."""


class FixationSettings(Record):
    """Where gaze must stay."""

    tracked: bool = True
    window_deg: SizeDeg = 1.5
    """Radius around the fixation point."""
    hold_ms: Duration = 300
    acquire_limit_ms: Duration = 5000
    stale_ms: Duration = 50
    """The signal counts as lost once the newest sample is this old."""
    mark: Literal["bullseye", "square"] = "bullseye"
    mark_deg: SizeDeg = 0.3
    drift_check_every: int = Field(default=25, ge=0)
    """Attempts between drift checks, besides the one that opens each block. 0 for no others."""
    recalibrate_after: int = Field(default=4, ge=1)
    """Failed attempts in a row that bring up the offer to recalibrate."""


class CueSettings(Record):
    """The attention cue."""

    shape: Literal["line", "ring"] = "line"
    """A line at fixation that points, or a ring around the place itself."""
    before_ms: Pause = 0
    """A blank between the fixation hold and the cue."""
    duration_ms: Duration = 300
    gap_ms: Duration = 300
    length_deg: SizeDeg = 0.8
    sectors: int = Field(default=8, ge=2, le=72, multiple_of=2)
    inner_deg: SizeDeg | None = None
    """The annulus in which images are compared. A third of `outer_deg` if None."""
    outer_deg: SizeDeg | None = None
    """The aperture's radius, or the largest circle inside the image, if None."""


class Condition(Record):
    """One way of showing the stimuli."""

    name: Name
    stimulus_ms: Duration = 200
    cue: CueKind = "uncued"
    comparisons: tuple[Comparison, ...] | None = Field(default=None, min_length=1)
    """Those of the task if None."""
    scalings: tuple[Scaling, ...] | None = Field(default=None, min_length=1)
    """Which of the built scalings it shows. All if None."""
    steps: Steps = ()
    """Those of the task if empty."""
    places: tuple[Name, ...] = ()
    """Which of the protocol's places it uses. All if empty."""
    factors: dict[ColumnName, Name] = Field(default={}, max_length=20)
    """Labels, such as ``{mask = "noise"}``, that become columns and that blocks can go by."""

    @field_validator("factors", mode="before")
    @classmethod
    def _as_text(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {k: str(v) if isinstance(v, int | float) else v for k, v in given.items()}

    def __hash__(self) -> int:
        return hash(self.name)


class BlockSettings(Record):
    """How many trials there are, and how they are divided."""

    repeats: int = Field(default=8, ge=1)
    """Trials for each photograph, model, scaling, comparison and condition, over all sessions."""
    sessions: int = Field(default=1, ge=1, le=99)
    trials_per_block: int = Field(default=100, ge=1)
    """At most. A break follows each block."""
    conditions: Literal["interleaved", "blocked"] = "interleaved"
    by: tuple[str, ...] = ()
    """Factors that have one value within each block."""
    catch_trials: int = Field(default=0, ge=0, le=1000)
    """Easy trials that are added to each session, and not fitted."""
    practice_trials: int = Field(default=0, ge=0, le=1000)
    """At the start of each session, at the largest scaling."""
    max_attempts: int = Field(default=5, ge=1, le=100)
    """A trial that fails this often is given up."""
    schedule: Literal["constant", "adaptive", "staircase"] = "constant"
    """The last two keep the number of trials, and choose each one's level from the answers."""
    staircase_down: int = Field(default=3, ge=2, le=10)
    """Right answers in a row that take a staircase one level down."""

    @property
    def factors(self) -> tuple[str, ...]:
        """All that blocks go by."""
        by_condition = ("condition",) if self.conditions == "blocked" else ()
        return tuple(dict.fromkeys((*by_condition, *self.by)))


def gaps_ms(task: TaskSettings, timing: TimingSettings) -> tuple[float, ...]:
    """The blanks between the stimuli of a trial that has no steps of its own."""
    return task.form.gaps_ms if timing.gaps_ms is None else timing.gaps_ms
