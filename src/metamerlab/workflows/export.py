"""Sessions, gaze and stimuli, as files for other programs or as a table for this one."""

import warnings
from pathlib import Path
from typing import Literal

import pandas as pd

from metamerlab.analysis.export.archive import export_archive
from metamerlab.analysis.export.bids import export_bids
from metamerlab.analysis.export.sessions import Warn, chosen_logs, read_checked
from metamerlab.analysis.export.tidy import export_csv
from metamerlab.analysis.gaze.read import read_recording, session_recording
from metamerlab.analysis.gaze.table import blocks, phases, sample_table
from metamerlab.analysis.trials.archives import is_zip
from metamerlab.analysis.trials.logs import session_labels
from metamerlab.analysis.trials.where import Where
from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.workflows.keywords import Files, check_choice, several

ExportFormat = Literal["csv", "bids", "archive"]


def export(
    data: Files,
    out: Path | str = "export",
    *,
    format: ExportFormat = "csv",
    gaze: bool = False,
    where: Where | None = None,
    pixels: Literal["linear", "srgb", "display"] | None = None,
    rig: Path | str | None = None,
    aperture: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
    warn: Warn = warnings.warn,
) -> list[Path]:
    """Write sessions as tidy CSV tables, a BIDS dataset or an archive. Return the files.

    `gaze` adds every gaze sample to the CSV, and `where` chooses whole sessions. Given a stimulus
    set or a protocol, it writes the images, with `pixels`, `rig`, `aperture` and `seed`.
    """
    check_choice("--format", format, ExportFormat)
    paths = [Path(path) for path in several(data)]
    if is_zip(Path(out)) and format != "archive":
        raise InputError(f"{out}: for a zip file, give --format archive. Others take a folder.")
    if any(path.suffix.lower() in (".h5", ".toml") for path in paths):
        if len(paths) > 1 or format != "csv" or gaze or where:
            raise InputError(
                "A set or a protocol is exported by itself, without --format, --gaze or --where. "
                "For an archive, give the folder of logs."
            )
        from metamerlab.workflows.exchange.exporting import export_stimuli

        return export_stimuli(
            paths[0], out, pixels=pixels, rig=rig, aperture=aperture, seed=seed, progress=progress,
            warn=warn,
        )  # fmt: skip
    if pixels or rig or aperture or seed:
        raise InputError(
            "--pixels, --rig, --aperture and --seed are for a stimulus set or a protocol. Leave "
            "them out."
        )
    if format == "csv":
        return export_csv(paths, out, gaze=gaze, where=where, progress=progress, warn=warn)
    write = export_bids if format == "bids" else export_archive
    return write(paths, out, where=where, progress=progress, warn=warn)


def gaze(data: Files, *, where: Where | None = None, warn: Warn = warnings.warn) -> pd.DataFrame:
    """One row for each gaze sample of each eye, in logs, folders of logs, or ASC or EDF files.

    `x_deg` and `y_deg` are rightward and upward of fixation, `x_px` and `y_px` from the screen's
    top left, and all are NaN where the signal was lost. `time_ms` counts from the start of the
    session. A log's samples have their `observer`, `session`, `trial`, `attempt` and `phase`, and
    the phase's number as `step`. Those of a tracker's own file have their `block`, its clock, and
    degrees from the screen's center. `where` chooses whole sessions.
    """
    paths = [Path(path) for path in several(data)]
    files = [p for p in paths if p.suffix.lower() in (".asc", ".gz", ".edf") and p.is_file()]
    found = []
    for log in chosen_logs((path for path in paths if path not in files), where, warn):
        session = read_checked(log, warn)
        if recording := session_recording(session):
            pieces = phases(recording, session.attempts, session_labels(session.header))
            found.append((recording, pieces))
    for recording in map(read_recording, files):
        found.append((recording, blocks(recording)))
        if recording.warnings:
            warn(f"{recording.path}: {' '.join(recording.warnings)}")
    if not found:
        raise InputError(f"{', '.join(map(str, paths))}: no gaze was recorded in these sessions.")
    return sample_table(found)
