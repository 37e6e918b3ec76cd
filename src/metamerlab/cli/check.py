"""``metamerlab check``."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import metamerlab as ml
from metamerlab.cli import common

if TYPE_CHECKING:
    from metamerlab.workflows.check import Checked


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
    """
    if acceptance:
        _acceptance(protocol, rig, json)
        return
    with common.progress_bar("As shown") as progress:
        checked = ml.check(
            protocol, rig=rig, stimuli=stimuli, allow_code=allow_code, progress=progress
        )
    found = checked.overview
    warnings = [*found.warnings, *checked.warnings]
    shown = checked.as_shown and [row.model_dump() for row in checked.as_shown]
    facts = asdict(found) | {"built": checked.built, "as_shown": shown, "warnings": warnings}
    lines = _describe(checked) + [f"Warning: {warning}" for warning in warnings]
    common.show(json, facts, *lines, *(f"`run` would refuse: {fault}" for fault in found.faults))


def _describe(checked: "Checked") -> list[str]:
    found = checked.overview
    lines = [
        f"Images:   {found.images}, {found.image_px[0]} × {found.image_px[1]} pixels, "
        f"{found.size_deg[0]:.1f}° × {found.size_deg[1]:.1f}°, "
        + ("built" if checked.built else "not built yet"),
        f"Trials:   {found.trials}",
        f"Sessions: {found.sessions}, each of {found.trials_per_session} trials and about "
        f"{found.session_minutes:.0f} minutes",
        "Frames:",
        *(
            f"  {d.name}: {d.asked_ms:g} ms is {d.frames} frames ({d.shown_ms:.1f} ms)"
            for d in found.durations
        ),
    ]
    if checked.as_shown:
        lines.append("As shown (the worst errors, and the mean band error as gaze strays):")
    for row in checked.as_shown or ():
        moved = row.mean_band_error_off_fixation.items()
        strayed = "".join(f"; {error:.1%} at {offset:g}°" for offset, error in moved)
        lines.append(
            f"  {row.model} {row.scaling:<5g} band {row.worst_band_error:.2%}, log "
            f"{row.worst_log_error:.1%}, {row.outside_tolerance} of {row.metamers} outside "
            f"tolerance{strayed}"
        )
    return lines


def _acceptance(protocol: Path, rig: Path | None, json: bool) -> None:
    from metamerlab.rig.acceptance import acceptance

    with redirect_stdout(sys.stderr):  # pylink prints.
        findings = acceptance(protocol, rig)
    passed = all(finding.passed for finding in findings)
    lines = (f"{'pass' if f.passed else 'FAIL'}  {f.name}: {f.detail}" for f in findings)
    common.show(json, {"passed": passed, "findings": [f._asdict() for f in findings]}, *lines)
    raise typer.Exit(0 if passed else 1)
