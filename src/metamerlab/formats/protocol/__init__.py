"""The protocol: an experiment, with no facts about a machine."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from metamerlab.formats.protocol import consistency
from metamerlab.formats.protocol.session import (
    BlockSettings,
    Condition,
    CueSettings,
    FixationSettings,
    TaskSettings,
    TimingSettings,
)
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.protocol.trial import Place
from metamerlab.formats.protocol.triggers import TriggerCodes
from metamerlab.formats.protocol.words import Words
from metamerlab.formats.schema import Record, read_toml
from metamerlab.psychometric import Link


class AnalysisSettings(Record):
    """How the data are fitted unless `fit` is told otherwise."""

    link: Link | None = None
    """The formula from sensitivity to proportion correct. By default the task's own."""
    lapse: float | None = Field(default=None, ge=0, lt=1)
    """A fixed lapse rate: the share of trials on which the observer guesses. By default it is
    estimated.
    """


class Protocol(Record):
    """A whole experiment."""

    format: Literal["metamerlab-protocol"] = "metamerlab-protocol"
    """Says what kind of file this is."""
    version: Literal[1] = 1
    """Of the file's format."""
    name: str = Field(min_length=1, max_length=100)
    """What logs call the experiment. The order of trials is seeded from it and the observer's id,
    so keep it once a study has begun.
    """
    stimuli: StimulusSettings
    task: TaskSettings = Field(default=TaskSettings(), validate_default=True)
    timing: TimingSettings = TimingSettings()
    fixation: FixationSettings = FixationSettings()
    cue: CueSettings = CueSettings()
    places: tuple[Place, ...] = Field(default=(), max_length=36)
    conditions: tuple[Condition, ...] = (Condition(name="200 ms"),)
    blocks: BlockSettings = BlockSettings()
    words: Words = Words()
    triggers: TriggerCodes = TriggerCodes()
    analysis: AnalysisSettings = AnalysisSettings()

    @field_validator("task")
    @classmethod
    def _comparison_of_pairs(cls, task: TaskSettings, info: ValidationInfo) -> TaskSettings:
        paired = "stimuli" in info.data and info.data["stimuli"].paired
        if not paired or "comparisons" in task.model_fields_set:
            return task
        return task.model_copy(update={"comparisons": ("test_vs_reference",)})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.fixation.hold_ms >= self.fixation.acquire_limit_ms:
            raise ValueError(
                "fixation.hold_ms: no trial could start. Raise acquire_limit_ms above it"
            )
        consistency.check_task(self.stimuli, self.task, self.timing)
        consistency.check_conditions(self.stimuli, self.task, self.conditions)
        consistency.check_steps(self.task, self.conditions)
        consistency.check_places(self.task, self.cue, self.places, self.conditions)
        consistency.check_blocks(self.stimuli, self.task, self.places, self.conditions, self.blocks)
        self.triggers.check([condition.name for condition in self.conditions])
        return self

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def cued(self) -> bool:
        """If any condition has a cue, every trial has its interval, so that all are timed alike."""
        return any(condition.cue != "uncued" for condition in self.conditions)

    def places_of(self, condition: Condition) -> tuple[str, ...]:
        """The names of the places that a condition uses."""
        return condition.places or tuple(place.name for place in self.places)


def read_protocol(path: Path | str) -> Protocol:
    """Read and validate a protocol file."""
    return read_toml(Protocol, Path(path))


def profile_path(protocol: Path | str, given: Path | str | None = None) -> Path:
    """The rig profile that was given, or else ``rig.toml`` beside the protocol."""
    return Path(given) if given else Path(protocol).with_name("rig.toml")


def set_path(protocol: Path | str, given: Path | str | None = None) -> Path:
    """The set that was given, or else the protocol's `set`, or else ``stimuli.h5`` beside it."""
    if given:
        return Path(given)
    return Path(protocol).parent / (read_protocol(protocol).stimuli.set or "stimuli.h5")
