"""What a protocol will ask of a rig and an observer, worked out without opening a window."""

import datetime
import math
from dataclasses import dataclass
from pathlib import Path

from metamerlab.experiment import flaws
from metamerlab.experiment.description import pose, steps_of
from metamerlab.experiment.design import curves
from metamerlab.experiment.layout import Layout, lay_out
from metamerlab.experiment.places import with_places
from metamerlab.experiment.selection import select
from metamerlab.formats.pairs import PairList, color_faults, outline_of
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.checks import preflight
from metamerlab.rig.checks.legibility import check_words
from metamerlab.rig.checks.quantization import lost_levels
from metamerlab.rig.checks.visibility import identical_pairs
from metamerlab.rig.devices.needs import check_scanner_key
from metamerlab.rig.experiment import Experiment, check_design, check_masks, free_keys
from metamerlab.rig.trial.phases import TAIL_MS, ShownDuration, durations

RESPONSE_MS, BREAK_S, SETUP_S = 700, 30, 300
"""Guesses at an observer's answer, a break, and setting up a tracker."""


@dataclass(frozen=True)
class Overview:
    """The size of an experiment, for one observer."""

    images: int
    image_px: tuple[int, int]
    """(width, height), as is `size_deg`."""
    size_deg: tuple[float, float]
    trials: int
    """Over all sessions, without practice or catch trials."""
    sessions: int
    trials_per_session: int
    durations: tuple[ShownDuration, ...]
    session_minutes: float
    """If no trial is aborted."""
    faults: tuple[str, ...]
    """What `run` would refuse."""
    warnings: tuple[str, ...]


def session_seconds(protocol: Protocol, trials: int) -> float:
    """A rough length for a session of this many trials, with practice and breaks."""
    timing = protocol.timing
    shown = [curve.condition for curve in curves(protocol) for _ in curve.levels]
    steps_ms = [
        sum((step.least_ms + step.most_ms) / 2 for step in steps_of(protocol, condition))
        for condition in shown or protocol.conditions
    ]
    trial_ms = (
        protocol.fixation.hold_ms
        + sum(steps_ms) / len(steps_ms)
        + RESPONSE_MS * len(protocol.task.questions)
        + (timing.feedback_ms if protocol.task.feedback else TAIL_MS)
        + timing.intertrial_ms
    )
    pauses_s = BREAK_S * (trials // protocol.blocks.trials_per_block)
    setup_s = SETUP_S if protocol.fixation.tracked else 0
    extra = protocol.blocks.practice_trials + protocol.blocks.catch_trials
    return (trials + extra) * trial_ms / 1000 + pauses_s + setup_s


def check_before_building(
    protocol: Protocol, profile: RigProfile, planned: PairList, folder: Path
) -> None:
    """Refuse masks, places, keys and words with which no session could be run."""
    check_masks(protocol, planned)
    layout = lay_out(protocol.stimuli, profile.screen)
    layout, profile, _ = _set_up(protocol, profile, layout, planned)
    check_words(protocol, profile, layout, planned, folder, shown_here=False)


def _set_up(
    protocol: Protocol, profile: RigProfile, layout: Layout, planned: PairList
) -> tuple[Layout, RigProfile, list[str]]:
    """The layout with its places, the profile with its keys, and a notice of any that moved."""
    outline = outline_of(planned.pairs)
    profile, notices = free_keys(protocol, profile, outline)
    check_scanner_key(protocol, profile, pose(protocol, outline[0].images, profile.keys))
    return with_places(protocol, layout), profile, notices


def overview(
    protocol: Protocol,
    profile: RigProfile,
    planned: PairList,
    stored: StimulusSet | None = None,
    folder: Path = Path(),
) -> Overview:
    """Count images, trials and frames, and find what would stop `run`.

    It is an error if the design cannot be shown, or if `stored` is for another geometry, lacks
    stimuli or has a damaged one. `folder` is the protocol's.
    """
    settings = protocol.stimuli
    layout = lay_out(settings, profile.screen, stored)
    trials = check_design(protocol, layout, planned)
    layout, profile, warnings = _set_up(protocol, profile, layout, planned)
    check_words(protocol, profile, layout, planned, folder)
    faults = preflight.profile_faults(protocol, profile, layout)
    warnings += preflight.old_calibration(profile, datetime.date.today())
    faults += color_faults(planned, profile)
    if stored:
        selection = select(settings, stored)
        experiment = Experiment(protocol, profile, stored, selection, layout, folder=folder)
        faults += identical_pairs(experiment)
        faults += preflight.spoiled_by_display(experiment) + preflight.unmeasured(experiment)
        faults += flaws.unconverged(selection) + preflight.primaries_faults(stored, profile)
        warnings += flaws.near_copies(selection) + lost_levels(selection, stored, profile)
    per_session = math.ceil(trials / protocol.blocks.sessions)
    return Overview(
        images=len(planned.ids),
        image_px=(layout.geometry.width_px, layout.geometry.height_px),
        size_deg=layout.size_deg,
        trials=trials,
        sessions=protocol.blocks.sessions,
        trials_per_session=per_session,
        durations=durations(protocol, profile.screen.refresh_hz),
        session_minutes=session_seconds(protocol, per_session) / 60,
        faults=tuple(faults),
        warnings=tuple(warnings),
    )
