"""What a protocol needs of a rig's tracker and trigger port. Each fault comes with its cure."""

from collections.abc import Sequence

from metamerlab.errors import InputError
from metamerlab.experiment.description import Posed, phase_names
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.triggers import ENDINGS, numbered

FILTER_SAMPLES = 3
"""An EyeLink's link is one sample late, and one more for each of its filter's two levels."""
TRANSIT_MS = 2
SLOWEST_EYELINK_HZ = 250


def device_faults(protocol: Protocol, profile: RigProfile) -> list[str]:
    """What the files alone show to be missing."""
    faults = []
    fixation, tracker = protocol.fixation, profile.tracker
    if fixation.tracked and not tracker.is_real:
        faults.append(
            f'The protocol enforces fixation, and the tracker is "{tracker.kind}". Set '
            'tracker.kind = "eyelink" and its address in the rig profile, or "own" and its source, '
            "or fixation.tracked = false in the protocol."
        )
    if fixation.tracked and tracker.kind == "eyelink":
        rate_hz = tracker.rate_hz or SLOWEST_EYELINK_HZ
        # The newest sample also ages by one interval before the next arrives.
        age_ms = TRANSIT_MS + (FILTER_SAMPLES + 1) * 1000 / rate_hz
        if fixation.stale_ms < age_ms:
            faults.append(
                f"At {rate_hz} Hz, a sound EyeLink's newest sample can be {age_ms:g} ms old, and "
                f"fixation.stale_ms is {fixation.stale_ms:g}. Raise that, or tracker.rate_hz."
            )
    return faults + _trigger_faults(protocol, profile)


def _trigger_faults(protocol: Protocol, profile: RigProfile) -> list[str]:
    faults = []
    if protocol.triggers.phases and profile.triggers.kind == "none" and not profile.triggers.hook:
        faults.append(
            "The protocol has trigger codes, and the rig profile has nowhere to send them. Give it "
            "a [triggers] section with `kind` and `port`."
        )
    trials = [[*phase_names(protocol, condition), *ENDINGS] for condition in protocol.conditions]
    for key in protocol.triggers.phases:
        phase, number = numbered(key)
        if all(phases.count(phase) < number for phases in trials):
            faults.append(f"triggers.phases.{key}: no trial has this phase. Remove its code.")
    return faults


def check_scanner_key(protocol: Protocol, profile: RigProfile, questions: Sequence[Posed]) -> None:
    """The scanner presses its key at every volume, so that key can do nothing else."""
    key, keys = profile.triggers.scanner_key, profile.keys
    taken = [keys.proceed, keys.pause, keys.recalibrate, keys.quit]
    taken += [answer for question in questions for answer in question.keys]
    if protocol.triggers.wait_for_scanner and key in taken:
        raise InputError(
            f"{profile.path}: triggers.scanner_key: the scanner would press {key} at every volume, "
            "and that key has another job. Give the job another key."
        )
