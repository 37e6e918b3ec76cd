"""A session, and what is done before it on a rig PC that can also synthesize."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.experiment.as_shown import summarize
from metamerlab.formats.profile import read_profile
from metamerlab.formats.protocol import profile_path, read_protocol, set_path
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig import run as stage
from metamerlab.rig.session.status import Operator, Status
from metamerlab.stimuli.buildable import can_synthesize
from metamerlab.workflows.keywords import check_choice, check_least


def run(
    protocol: Path | str,
    observer: str,
    *,
    rig: Path | str | None = None,
    stimuli: Path | str | None = None,
    out: Path | str | None = None,
    pilot: bool = False,
    tracker: stage.StandIn | None = None,
    trials: int | None = None,
    experimenter: str = "",
    notes: str = "",
    amend: str | None = None,
    excuse: Sequence[str] | str | None = None,
    allow_code: bool = False,
    operator: Operator | None = None,
) -> Status:
    """Run an observer's next session, or resume the unfinished one.

    It stops after `trials`, if that is given. `rig.run.run` describes the rest.
    """
    check_least("--trials", trials, 1)
    if tracker is not None:
        check_choice("--tracker", tracker, stage.StandIn)
    measure_for_display(protocol, rig, stimuli)
    return stage.run(
        protocol,
        observer,
        rig=rig,
        stimuli=stimuli,
        out=out,
        pilot=pilot,
        tracker=tracker,
        max_trials=trials,
        experimenter=experimenter,
        notes=notes,
        amend=amend,
        excuse=[excuse] if isinstance(excuse, str) else excuse or (),
        allow_code=allow_code,
        operator=operator or Operator(warn=warnings.warn),
    )


def measure_for_display(
    protocol: Path | str, rig: Path | str | None = None, stimuli: Path | str | None = None
) -> None:
    """Measure the metamers as the display shows them, if it has been calibrated since the build.

    Whatever prevents that is left for `run` to report, which knows whether it matters.
    """
    settings = read_protocol(protocol).stimuli
    path = set_path(protocol, stimuli)
    profile = read_profile(profile_path(protocol, rig))
    if not can_synthesize():
        return
    with suppress(InputError, PermissionError):
        with StimulusSet(path) as stored:
            if summarize(settings, stored, profile) is not None:
                return
        from metamerlab.stimuli.build.gauge import measure_as_shown

        measure_as_shown(settings, path, profile, off_fixation=False)
