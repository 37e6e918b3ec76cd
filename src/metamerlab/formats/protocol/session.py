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
    """``"abx"``, "oddity", "split-screen", "same-different", "2afc", "yes-no", "rating" or
    "identify". In the first four, the original takes each role equally often. In the others B is
    the test or the metamer, so metamers need "original_vs_synth". "identify" is only for stimuli at
    levels.
    """
    comparisons: tuple[Comparison, ...] = Field(default=("synth_vs_synth",), min_length=1)
    """Two seeds against each other, or the original against a metamer, or both. Stimuli other than
    metamers have only "test_vs_reference", which is then the default.
    """
    feedback: bool = False
    """Whether the mark turns green or red after each answer. Practice always has it."""
    instructions: str | None = Field(default=None, max_length=2000)
    """Replaces the first screen's text. The keys are listed after it. "yes-no" and "rating" need
    it, to say what is asked.
    """
    aperture: Literal["none", "circle"] = "none"
    """``"circle"`` shows only a disk around the fixation point. The background is the mean linear
    luminance of the protocol's stimuli.
    """
    aperture_radius_deg: SizeDeg | None = None
    """The disk's outer radius. By default the largest that fits in the image."""
    aperture_hole_deg: float = Field(default=0, ge=0, lt=80)
    """Radius of a blank center, which makes the circle an annulus."""
    aperture_edge_deg: float = Field(default=0.5, ge=0, lt=80)
    """Width of the raised-cosine edge, which lies inside the disk and blends in linear luminance.
    """
    divider_deg: SizeDeg = 2.0
    """Width of the bar between the halves of a split screen."""
    orders: tuple[str, ...] = Field(default=(), max_length=26)
    """Which of the pair each stimulus is, with one word for each right answer. ``["AAB", "ABA"]``
    makes "abx" a match to sample, and ``["BAAA", "ABAA", "AABA", "AAAB"]`` gives "oddity" four
    intervals. It works with those two and "2afc", and needs `instructions`. With metamers, the
    number of words must stay the task's own.
    """
    steps: Steps = ()
    """What follows the fixation hold. By default the stimuli, with `timing.gaps_ms` between them.
    """
    questions: tuple[Question, ...] = Field(default=(Question(),), min_length=1, max_length=10)
    """Asked in the order listed. The task's own comes first unless it is listed."""
    movable: bool = False
    """States that a ready set's images do not depend on where the observer looks, so that they may
    lie at any place.
    """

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
    """Durations that every condition shares.

    They are counted in frames: 200 ms is 12 frames at 60 Hz, and 29 (201.4 ms) at 144 Hz.
    """

    gaps_ms: tuple[Duration, ...] | None = None
    """The blanks between stimuli. By default [500, 1000] in ABX, [1000, 1000] in oddity, and [500]
    in the other tasks that show two images.
    """
    response_limit_ms: Duration | None = None
    """For each question, from when it is put. Without a limit, a trial times out after 2 minutes.
    """
    feedback_ms: Duration = 300
    """At least 100. Without feedback, a trial ends 100 ms after the answer."""
    intertrial_ms: Pause = 500
    """The pause between trials. The next images load during it, which lengthens it if they take
    longer.
    """
    tolerance: float = Field(default=0.03, ge=0, le=0.5)
    """The share by which rounding to whole frames may change a stimulus, gap or cue."""


class FixationSettings(Record):
    """Where gaze must stay."""

    tracked: bool = True
    """Whether an eye tracker enforces fixation. Set it to false to run without one."""
    window_deg: SizeDeg = 1.5
    """Gaze must stay within this radius of the fixation point."""
    hold_ms: Duration = 300
    """A trial starts after this much unbroken fixation. Without a tracker, the mark is simply shown
    for this long.
    """
    acquire_limit_ms: Duration = 5000
    """How long to wait for that hold."""
    stale_ms: Duration = 50
    """The signal counts as lost once the newest sample is this old. An EyeLink's filter delays a
    sample by up to three sample intervals, so `run` refuses under 18 ms at 250 Hz or with no
    `rate_hz`, and under 6 ms at 1000 Hz.
    """
    mark: Literal["bullseye", "square"] = "bullseye"
    """The shape of the fixation mark, which is drawn over the images."""
    mark_deg: SizeDeg = 0.3
    """Its width."""
    drift_check_every: int = Field(default=25, ge=0)
    """Attempts between drift checks, besides the one that opens each block. 0 for no others."""
    recalibrate_after: int = Field(default=4, ge=1)
    """Failed attempts in a row that bring up the offer to recalibrate."""


class CueSettings(Record):
    """The attention cue: a line at fixation that points to where to attend.

    It points to the sector of an annulus in which the trial's two images have the largest mean
    squared difference. That depends on the pair and not on its order, so it says nothing about the
    answer. `build` stores the directions. If these settings change afterward, the rig computes them
    between trials. In a protocol with places, a valid cue marks the trial's place, and an invalid
    cue another one.

    If any condition has a cue, uncued trials wait just as long. A cue with the split screen is
    refused, because it would point to the half that changes.
    """

    shape: Literal["line", "ring"] = "line"
    """A line at fixation that points, or a ring around the place itself."""
    before_ms: Pause = 0
    """A blank between the fixation hold and the cue."""
    duration_ms: Duration = 300
    """How long the cue is shown."""
    gap_ms: Duration = 300
    """From the cue's end to the first stimulus."""
    length_deg: SizeDeg = 0.8
    """Of the line."""
    sectors: int = Field(default=8, ge=2, le=72, multiple_of=2)
    """How many the annulus has: an even number. The first is centered on rightward."""
    inner_deg: SizeDeg | None = None
    """The annulus's inner radius. By default a third of `outer_deg`, or the edge of the aperture's
    hole if that is farther out.
    """
    outer_deg: SizeDeg | None = None
    """Its outer radius. By default as far as the image has full contrast."""


class Condition(Record):
    """One way of showing the stimuli. By default there is one, named "200 ms"."""

    name: Name
    """What logs and fits call it."""
    stimulus_ms: Duration = 200
    """How long each stimulus is shown."""
    cue: CueKind = "uncued"
    """An "invalid" cue points the opposite way."""
    comparisons: tuple[Comparison, ...] | None = Field(default=None, min_length=1)
    """For this condition alone. By default the task's."""
    scalings: tuple[Scaling, ...] | None = Field(default=None, min_length=1)
    """Which of the built scalings it shows. By default all."""
    steps: Steps = ()
    """Its own steps, written like those of the task, and in their place."""
    places: tuple[Name, ...] = ()
    """The names of the places that it uses. By default all."""
    factors: dict[ColumnName, Name] = Field(default={}, max_length=20)
    """Labels such as ``{ mask = "noise", soa = 50 }``, with the same names in every condition. Each
    becomes a column, for `fit --by` and for `blocks.by`.
    """

    @field_validator("factors", mode="before")
    @classmethod
    def _as_text(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {k: str(v) if isinstance(v, int | float) else v for k, v in given.items()}

    def __hash__(self) -> int:
        return hash(self.name)


class BlockSettings(Record):
    """How many trials there are, and how they are divided.

    Within each cell of the design, the sessions, right answers, image orders, places and pairs of
    seeds are each used equally often, to within one trial. Blocked factors follow a balanced Latin
    square across sessions, and reverse their order in every other round of blocks.
    """

    repeats: int = Field(default=8, ge=1)
    """Trials for each photograph, model, scaling, comparison and condition, over all sessions. For
    other stimuli, they are for each image of a series at each level.
    """
    sessions: int = Field(default=1, ge=1, le=99)
    """For each observer, up to 99."""
    trials_per_block: int = Field(default=100, ge=1)
    """At most. A break follows each block."""
    conditions: Literal["interleaved", "blocked"] = "interleaved"
    """``"blocked"`` gives each block one condition."""
    by: tuple[str, ...] = ()
    """Factors that have one value within each block: "condition", "model", "comparison", "image",
    "level", "place", or one of the conditions' `factors`.
    """
    catch_trials: int = Field(default=0, ge=0, le=1000)
    """Easy trials that are added to each session and spread over its blocks: at the largest scaling
    or level, and with metamers against the original. They are counted apart, and not fitted.
    """
    practice_trials: int = Field(default=0, ge=0, le=1000)
    """At the start of each session, at the largest scaling. They are not fitted."""
    max_attempts: int = Field(default=5, ge=1, le=100)
    """A trial that fails this often is given up."""
    schedule: Literal["constant", "adaptive", "staircase"] = "constant"
    """``"constant"`` shows every level equally often. The other two keep the number of trials and
    their photographs, conditions and answers, and choose each trial's level from those that were
    built.

    ``"adaptive"`` is for metamers. For each condition, model and comparison it holds a posterior
    over critical scaling and gain, across sessions. It picks the scaling whose answer is expected
    to shrink the variance of ln(critical scaling) most. It assumes the task's own link and a lapse
    rate of 0.03, whatever ``[analysis]`` says, but a study begun with 0.2.0 or earlier keeps its
    `analysis.link`.

    ``"staircase"`` interleaves one staircase for each series and condition. Each starts at the
    highest level and goes up after a wrong answer. It goes on after a crash and in the next
    session, and practice and aborted attempts do not move it.
    """
    staircase_down: int = Field(default=3, ge=2, le=10)
    """Right answers in a row that take a staircase one level down. With 3 it settles near 79%
    correct. Until the first wrong answer, one is enough.
    """

    @property
    def factors(self) -> tuple[str, ...]:
        """All that blocks go by."""
        by_condition = ("condition",) if self.conditions == "blocked" else ()
        return tuple(dict.fromkeys((*by_condition, *self.by)))


def gaps_ms(task: TaskSettings, timing: TimingSettings) -> tuple[float, ...]:
    """The blanks between the stimuli of a trial that has no steps of its own."""
    return task.form.gaps_ms if timing.gaps_ms is None else timing.gaps_ms
