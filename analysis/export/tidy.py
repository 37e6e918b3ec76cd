"""Sessions as tidy CSV: one kind of thing in each file, and one of them on each row."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd

from metamerlab.analysis.export.lines import csv_cells, number_lines
from metamerlab.analysis.export.rows import attempt_columns, exported_files, new_folder
from metamerlab.analysis.export.sessions import Warn, checked, chosen_logs
from metamerlab.analysis.gaze.read import read_recording, session_recording
from metamerlab.analysis.gaze.recording import Recording
from metamerlab.analysis.trials.logs import first_hashes, session_labels
from metamerlab.analysis.trials.procedures import analysis_settings
from metamerlab.analysis.trials.where import Where
from metamerlab.formats.protocol import AnalysisSettings
from metamerlab.formats.session import Session, is_finished
from metamerlab.formats.session.bulk import read_in_bulk
from metamerlab.formats.tables import write_table
from metamerlab.progress import Progress

ROWS_AT_ONCE = 2**15


def export_csv(
    data: Iterable[Path | str],
    out: Path | str,
    *,
    gaze: bool = False,
    where: Where | None = None,
    progress: Progress | None = None,
    warn: Warn | None = None,
) -> list[Path]:
    """Write logs, folders of logs, and ASC or EDF files to a new folder. Return its files.

    Logs give ``trials.csv`` (completed, without practice: what is fitted), ``attempts.csv`` (every
    showing), ``sessions.csv`` and ``events.csv``, and with `gaze`, their samples under ``gaze/``.
    An ASC or EDF file gives its samples and its messages there. `where` chooses whole sessions,
    and `warn` is told of each file that was cut short or has gaps.
    """
    paths = list(map(Path, data))
    recordings = [p for p in paths if p.suffix.lower() in (".asc", ".gz", ".edf") and p.is_file()]
    logs = chosen_logs((path for path in paths if path not in recordings), where, warn)
    analysis_of, hashes = analysis_settings(), first_hashes(logs.values())
    with new_folder(Path(out)) as folder:
        for done, path in enumerate([*logs, *recordings], 1):
            if path in logs:
                session = checked(read_in_bulk(path, unread=("phases",)), warn)
                _write_session(folder, session, analysis_of(path, session.header), hashes, gaze)
            else:
                recording = read_recording(path)
                messages = pd.DataFrame(recording.messages, columns=["time_ms", "message"])
                messages["offset_ms"] = list(recording.message_offsets_ms)
                write_table(_messages_path(_write_samples(folder, recording, [])), messages)
                if warn and recording.warnings:
                    warn(f"{path}: {' '.join(recording.warnings)}")
            if progress:
                progress(done, len(logs) + len(recordings))
    return exported_files(Path(out))


def _write_session(
    folder: Path,
    session: Session,
    analysis: AnalysisSettings,
    hashes: Mapping[str, str],
    gaze: bool,
) -> None:
    header, screen = session.header, session.header.profile.screen
    keys, attempts = session_labels(header), attempt_columns(session, hashes)
    # With these, `fit` gives the same result for the table as for the logs.
    for name, value in analysis:
        attempts[f"protocol_{name}"] = [value] * len(session.attempts)
    fitted = [a.outcome == "completed" and not a.practice for a in session.attempts]
    cells = _cells(attempts)
    _append(folder / "attempts.csv", keys, cells)
    del cells["practice"], cells["outcome"]
    _append(folder / "trials.csv", keys, {k: compress(v, fitted) for k, v in cells.items()})
    events: dict[str, Sequence[Any]] = {
        "time_s": [float(event.time_s) for event in session.events],
        "kind": [event.kind for event in session.events],
        "data": [json.dumps(event.data, ensure_ascii=False) for event in session.events],
    }
    _append(folder / "events.csv", keys, _cells(events))
    samples = None
    if gaze and (recording := session_recording(session)):
        sampled = [a for a in session.attempts if a.gaze_rows and a.gaze_rows[1] > a.gaze_rows[0]]
        samples = _write_samples(folder, recording, [(a.trial, a.attempt) for a in sampled])
    facts = header.model_dump(
        mode="json", include={"started", "seed", "refresh_hz", "stimulus_hash"}
    )
    facts |= {
        "complete": is_finished(session.events),
        "trials": sum(fitted),
        "attempts": len(fitted),
        "rig": header.profile.name,
        "pixels_per_degree": screen.pixels_per_degree,
        **dict(zip(("width_deg", "height_deg"), header.true_size_deg, strict=True)),
        **dict(zip(("fixation_x_px", "fixation_y_px"), header.fixation_px, strict=True)),
        "warnings": " ".join(header.warnings),
        "log": session.path.name,
        "gaze_file": samples and samples.relative_to(folder).as_posix(),
    }
    _append(folder / "sessions.csv", keys, _cells({k: [v] for k, v in facts.items()}))


def _cells(columns: Mapping[str, Sequence[Any]]) -> dict[str, list[str]]:
    return {name: csv_cells(values) for name, values in columns.items()}


def _append(path: Path, keys: Mapping[str, Any], cells: Mapping[str, Iterable[str]]) -> None:
    """Add rows to a table, each led by the `keys`."""
    lead = "".join(csv_cells([value])[0] + "," for value in keys.values())
    with path.open("a", encoding="utf-8", newline="") as file:
        if not file.tell():
            file.write(",".join([*keys, *cells]) + "\n")
        rows = map(",".join, zip(*cells.values(), strict=True))
        file.write("".join([f"{lead}{row}\n" for row in rows]))


def _messages_path(samples: Path) -> Path:
    return samples.with_name(f"{samples.stem}-messages.csv")


def _write_samples(folder: Path, recording: Recording, trials: Sequence[tuple[int, int]]) -> Path:
    """One row for each sample of each eye, under its (trial, attempt) or else its block."""
    stem = Path(recording.path.name.removesuffix(".gz")).stem
    (folder / "gaze").mkdir(exist_ok=True)
    path, copy = folder / "gaze" / f"{stem}.csv", 1
    while path.exists() or _messages_path(path).exists():
        path = path.with_name(f"{stem}-{(copy := copy + 1)}.csv")
    with path.open("wb") as file:
        file.write((b"trial,attempt" if trials else b"block") + b",eye,time_ms,x_px,y_px,pupil\n")
        for k, (block, eyes) in enumerate(recording.blocks):
            label = b"%d,%d" % trials[k] if trials else b"%d" % (k + 1)
            for eye in eyes:
                for start in range(block.start, block.stop, ROWS_AT_ONCE):
                    rows = slice(start, min(start + ROWS_AT_ONCE, block.stop))
                    values = [(column, 1) for column in recording.eyes[eye][rows].T]
                    times = (recording.time_ms[rows], 1)
                    file.write(number_lines([label, eye.encode(), times, *values], b",", b""))
    return path
