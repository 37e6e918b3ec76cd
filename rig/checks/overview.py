"""What a protocol will ask of a rig and an observer, worked out without opening a window."""

import datetime
import math
from dataclasses import dataclass

from metamerlab.experiment import flaws
from metamerlab.experiment.design import curves
from metamerlab.experiment.layout import lay_out
from metamerlab.experiment.selection import select
from metamerlab.formats.pairs import PairList, color_faults, outline_of
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.session import gaps_ms
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.checks import preflight
from metamerlab.rig.checks.quantization import lost_levels
from metamerlab.rig.checks.visibility import identical_pairs
from metamerlab.rig.experiment import Experiment, check_design
from metamerlab.rig.trial.phases import TAIL_MS, ShownDuration, durations, is_cued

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
    """Over all sessions, without practice."""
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
    gaps = gaps_ms(protocol.task, protocol.timing)
    shown = [curve.condition.stimulus_ms for curve in curves(protocol) for _ in curve.levels]
    shown = shown or [condition.stimulus_ms for condition in protocol.conditions]
    trial_ms = (
        protocol.fixation.hold_ms
        + (protocol.cue.duration_ms + protocol.cue.gap_ms if is_cued(protocol) else 0)
        + (len(gaps) + 1) * sum(shown) / len(shown)
        + sum(gaps)
        + RESPONSE_MS
        + (timing.feedback_ms if protocol.task.feedback else TAIL_MS)
        + timing.intertrial_ms
    )
    pauses_s = BREAK_S * (trials // protocol.blocks.trials_per_block)
    setup_s = SETUP_S if protocol.fixation.tracked else 0
    return (trials + protocol.blocks.practice_trials) * trial_ms / 1000 + pauses_s + setup_s


def overview(
    protocol: Protocol, profile: RigProfile, planned: PairList, stored: StimulusSet | None = None
) -> Overview:
    """Count images, trials and frames, and find what would stop `run`.

    It is an error if the design cannot be shown, or if `stored` is for another geometry, lacks
    stimuli or has a damaged one.
    """
    settings = protocol.stimuli
    layout = lay_out(settings, profile.screen, stored)
    faults = preflight.profile_faults(protocol, profile, layout)
    warnings = preflight.old_calibration(profile, datetime.date.today())
    trials = check_design(protocol, layout, outline_of(planned.pairs))
    faults += color_faults(planned, profile)
    if stored:
        selection = select(settings, stored)
        experiment = Experiment(protocol, profile, stored, selection, layout)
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
