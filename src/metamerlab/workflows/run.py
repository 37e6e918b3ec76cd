"""What is done before a session, on a rig PC that can also synthesize."""

from contextlib import suppress
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.experiment.as_shown import summarize
from metamerlab.formats.profile import read_profile
from metamerlab.formats.protocol import profile_path, read_protocol, set_path
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.stimuli.buildable import can_synthesize


def measure_for_display(
    protocol: Path | str, rig: Path | str | None = None, stimuli: Path | str | None = None
) -> None:
    """Measure the metamers as the display shows them, if it has been calibrated since the build.

    Whatever prevents that is left for `run` to report, which knows whether it matters.
    """
    settings, path = read_protocol(protocol).stimuli, set_path(protocol, stimuli)
    profile = read_profile(profile_path(protocol, rig))
    if settings.paired or not can_synthesize():
        return
    with suppress(InputError, PermissionError):
        with StimulusSet(path) as stored:
            if summarize(settings, stored, profile) is not None:
                return
        from metamerlab.stimuli.build.gauge import measure_as_shown

        measure_as_shown(settings, path, profile, off_fixation=False)
