"""Sessions and their gaze, as files for other programs or as a table for this one."""

import warnings
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from metamerlab.analysis.export.bids import export_bids
from metamerlab.analysis.export.sessions import Warn, chosen_logs, read_checked
from metamerlab.analysis.export.tidy import export_csv
from metamerlab.analysis.gaze.read import read_recording, session_recording
from metamerlab.analysis.gaze.recording import Recording
from metamerlab.analysis.trials.logs import session_labels
from metamerlab.analysis.trials.where import Where
from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.workflows.keywords import Files, check_choice, several

ExportFormat = Literal["csv", "bids"]


def export(
    data: Files,
    out: Path | str = "export",
    *,
    format: ExportFormat = "csv",
    gaze: bool = False,
    where: Where | None = None,
    progress: Progress | None = None,
    warn: Warn = warnings.warn,
) -> list[Path]:
    """Write sessions to a new folder, as tidy CSV tables or a BIDS dataset. Return its files.

    `gaze` adds every gaze sample to the CSV, and `where` chooses whole sessions.
    """
    check_choice("--format", format, ExportFormat)
    if format == "bids":
        return export_bids(several(data), out, where=where, progress=progress, warn=warn)
    return export_csv(several(data), out, gaze=gaze, where=where, progress=progress, warn=warn)


def gaze(data: Files, *, where: Where | None = None, warn: Warn = warnings.warn) -> pd.DataFrame:
    """One row for each gaze sample of each eye, in logs, folders of logs, or ASC or EDF files.

    `time_ms` counts from the start of the session, or on the tracker's clock. `x_px` and `y_px`
    are from the screen's top left, and NaN where the signal was lost. A log's samples have their
    `observer`, `session`, `trial` and `attempt`, and those of a tracker's own file their `block`.
    `where` chooses whole sessions.
    """
    paths = [Path(path) for path in several(data)]
    files = [p for p in paths if p.suffix.lower() in (".asc", ".gz", ".edf") and p.is_file()]
    found: list[tuple[Recording, list[dict[str, Any]]]] = []
    for log in chosen_logs((path for path in paths if path not in files), where, warn):
        session = read_checked(log, warn)
        if recording := session_recording(session):
            labels = session_labels(session.header)
            sampled = [
                a for a in session.attempts if a.gaze_rows and a.gaze_rows[1] > a.gaze_rows[0]
            ]
            keys = ("trial", "attempt", "practice", "outcome")
            found.append((recording, [labels | {k: getattr(a, k) for k in keys} for a in sampled]))
    for recording in map(read_recording, files):
        numbers = range(1, len(recording.blocks) + 1)
        found.append((recording, [{"file": str(recording.path), "block": n} for n in numbers]))
        if recording.warnings:
            warn(f"{recording.path}: {' '.join(recording.warnings)}")
    if not found:
        raise InputError(f"{', '.join(map(str, paths))}: no gaze was recorded in these sessions.")
    return _samples(found)


def _samples(found: list[tuple[Recording, list[dict[str, Any]]]]) -> pd.DataFrame:
    """Join recordings, each of which comes with the labels of its blocks."""
    labels, times, values = [], [], []
    for recording, blocks in found:
        for label, (rows, eyes) in zip(blocks, recording.blocks, strict=True):
            for eye in eyes:
                labels.append(label | {"eye": eye})
                times.append(recording.time_ms[rows])
                values.append(recording.eyes[eye][rows])
    table = pd.DataFrame(labels)
    # As a category, a word takes one byte on each of millions of rows.
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))
    table = table.loc[table.index.repeat([len(each) for each in times])].reset_index(drop=True)
    table["time_ms"] = np.concatenate(times)
    table[["x_px", "y_px", "pupil"]] = np.concatenate(values)
    return table
