"""The parts of a protocol that say how stimuli are shown."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from metamerlab.formats.protocol.models import Scaling
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.schema import Record
from metamerlab.tasks import TASKS
from metamerlab.tasks.form import TaskForm

Comparison = Literal["synth_vs_synth", "original_vs_synth", "test_vs_reference"]
CueKind = Literal["uncued", "cued", "invalid"]
Duration = Annotated[float, Field(gt=0, le=60_000)]
Pause = Annotated[float, Field(ge=0, le=60_000)]
SizeDeg = Annotated[float, Field(gt=0, lt=80)]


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

    @field_validator("kind")
    @classmethod
    def _registered(cls, kind: str) -> str:
        if kind.lower() not in TASKS:
            *others, last = map(repr, TASKS)
            raise ValueError(f"must be {', '.join(others)} or {last}, not {kind!r:.80}")
        return kind.lower()

    @property
    def form(self) -> TaskForm:
        """The task itself."""
        return TASKS[self.kind]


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
    mark_deg: SizeDeg = 0.3
    drift_check_every: int = Field(default=25, ge=0)
    """Attempts between drift checks, besides the one that opens each block. 0 for no others."""
    recalibrate_after: int = Field(default=4, ge=1)
    """Failed attempts in a row that bring up the offer to recalibrate."""


class CueSettings(Record):
    """The attention cue."""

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

    name: str = Field(min_length=1, max_length=60)
    stimulus_ms: Duration = 200
    cue: CueKind = "uncued"
    comparisons: tuple[Comparison, ...] | None = Field(default=None, min_length=1)
    """Those of the task if None."""
    scalings: tuple[Scaling, ...] | None = Field(default=None, min_length=1)
    """Which of the built scalings it shows. All if None."""


class BlockSettings(Record):
    """How many trials there are, and how they are divided."""

    repeats: int = Field(default=8, ge=1)
    """Trials for each photograph, model, scaling, comparison and condition, over all sessions."""
    sessions: int = Field(default=1, ge=1, le=99)
    trials_per_block: int = Field(default=100, ge=1)
    """At most. A break follows each block."""
    conditions: Literal["interleaved", "blocked"] = "interleaved"
    practice_trials: int = Field(default=0, ge=0, le=1000)
    """At the start of each session, at the largest scaling."""
    max_attempts: int = Field(default=5, ge=1, le=100)
    """A trial that fails this often is given up."""
    schedule: Literal["constant", "adaptive", "staircase"] = "constant"
    """The last two keep the number of trials, and choose each one's level from the answers."""
    staircase_down: int = Field(default=3, ge=2, le=10)
    """Right answers in a row that take a staircase one level down."""


def gaps_ms(task: TaskSettings, timing: TimingSettings) -> tuple[float, ...]:
    """The blanks between a trial's stimuli."""
    return task.form.gaps_ms if timing.gaps_ms is None else timing.gaps_ms


def check_together(
    stimuli: StimulusSettings,
    task: TaskSettings,
    timing: TimingSettings,
    fixation: FixationSettings,
    conditions: tuple[Condition, ...],
    blocks: BlockSettings,
) -> None:
    """Raise ValueError where the sections of a protocol contradict each other."""
    needed = len(task.form.gaps_ms)
    if len(gaps_ms(task, timing)) != needed:
        raise ValueError(f"timing.gaps_ms: the {task.kind} task has {needed} gaps. List {needed}")
    if fixation.hold_ms >= fixation.acquire_limit_ms:
        raise ValueError("fixation.hold_ms: no trial could start. Raise acquire_limit_ms above it")
    if task.aperture == "none" and (task.aperture_radius_deg or task.aperture_hole_deg):
        raise ValueError('task.aperture: its size is given, but it is "none". Set it to "circle"')
    if not conditions or len({condition.name for condition in conditions}) < len(conditions):
        raise ValueError("conditions: list at least one, and give each its own name")
    if stimuli.paired and blocks.schedule == "adaptive":
        raise ValueError('blocks.schedule: "adaptive" seeks a critical scaling. Use "staircase"')
    built = {scaling for model in stimuli.models for scaling in model.scalings}
    for number, condition in enumerate(conditions, 1):
        if condition.cue != "uncued" and task.form.split:
            raise ValueError(
                f"conditions[{number}].cue: on a split screen, a cue would point to the half that "
                "changes and give away the answer. Remove the cue, or use abx or oddity"
            )
        for comparison in condition.comparisons or task.comparisons:
            if (comparison == "test_vs_reference") != stimuli.paired:
                place = f"conditions[{number}]" if condition.comparisons else "task"
                raise ValueError(
                    f"{place}.comparisons: these stimuli have no {comparison}. Remove it"
                )
        if stimuli.paired and condition.scalings:
            raise ValueError(f"conditions[{number}].scalings: use stimuli.levels for these stimuli")
        if missing := set(condition.scalings or ()) - built:
            raise ValueError(
                f"conditions[{number}].scalings: no model has {min(missing)}. "
                "Add it to stimuli.models, or remove it here"
            )
