"""What a protocol needs of a rig's tracker and trigger port. Each fault comes with its cure."""

from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol import Protocol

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
            'tracker.kind = "eyelink" and its address in the rig profile, or fixation.tracked = '
            "false in the protocol."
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
    return faults
