"""``metamerlab check``."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import metamerlab as ml
from metamerlab.cli import common


def command(
    protocol: common.ProtocolArgument,
    rig: common.RigOption = None,
    stimuli: common.SetOption = None,
    acceptance: Annotated[
        bool, typer.Option("--acceptance", help="Try the real display and tracker: five minutes.")
    ] = False,
    allow_code: common.CodeOption = False,
    json: common.JsonOption = False,
) -> None:
    """Validate a protocol, and count its images, trials, frames and minutes.

    With --rig and a built set, also measure how the metamers fare as gaze strays.

    Example: metamerlab check study/protocol.toml --rig study/rig.toml

    With --acceptance, it needs no stimulus set, and exits with 1 if a check fails. The profile and
    display must be ones that `run` would accept, with the refresh timed over 600 flips. Each answer
    key must arrive, and the scanner's if the protocol waits for one. Trigger codes 1, 2, 4 to 128
    must each go out within 2 ms of a flip: see for yourself that they arrive.

    The tracker must refuse no setting, keep the profile's rate, and never give a stale sample. At
    the center and four corners, the median error of gaze must be within two thirds of the fixation
    window, with at most 20% of samples lost. A glance and a blink must each abort a trial and be
    named rightly. The EDF must arrive and be verified, and is then deleted here.

    The file that it leaves has the findings, the versions of the system and libraries, the graphics
    driver, the profile's devices, frame timing, and how each call to the tracker came out.
    """
    if acceptance:
        _acceptance(protocol, rig, allow_code, json)
        return
    with common.progress_bar("As shown") as progress:
        checked = ml.check(
            protocol, rig=rig, stimuli=stimuli, allow_code=allow_code, progress=progress
        )
    found = checked.overview
    warnings = [*found.warnings, *checked.warnings]
    shown = checked.as_shown and [row.model_dump() for row in checked.as_shown]
    likeness = checked.likeness and [row.model_dump() for row in checked.likeness]
    facts = asdict(found) | {"built": checked.built, "as_shown": shown, "likeness": likeness}
    facts["warnings"] = warnings
    common.show(json, facts, repr(checked))


def _acceptance(protocol: Path, rig: Path | None, allow_code: bool, json: bool) -> None:
    with redirect_stdout(sys.stderr):  # pylink prints.
        found = ml.acceptance(protocol, rig=rig, allow_code=allow_code)
    findings = [finding._asdict() for finding in found.findings]
    facts = {"passed": found.passed, "findings": findings, "file": found.file}
    common.show(json, facts, repr(found))
    raise typer.Exit(0 if found.passed else 1)
