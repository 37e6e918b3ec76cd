"""Sessions as tidy CSV: one kind of thing in each file, and one of them on each row."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from metamerlab.analysis.export.rows import (
    ROWS_AT_ONCE,
    attempt_columns,
    exported_files,
    in_tenths,
    new_folder,
)
from metamerlab.analysis.export.sessions import Warn, chosen_logs, read_checked
from metamerlab.analysis.gaze.read import read_recording, session_recording
from metamerlab.analysis.gaze.recording import Recording
from metamerlab.analysis.trials.columns import columns_of, first_hashes
from metamerlab.analysis.trials.logs import session_labels
from metamerlab.analysis.trials.procedures import analysis_settings
from metamerlab.analysis.trials.where import Where
from metamerlab.formats.protocol import AnalysisSettings
from metamerlab.formats.session import Session, is_finished
from metamerlab.formats.tables import write_table
from metamerlab.formats.tables.cells import FORMULA_START
from metamerlab.progress import Progress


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

    Logs give ``trials.csv`` (what is fitted: no practice or catch trial), ``attempts.csv`` (every
    showing), ``sessions.csv`` and ``events.csv``, and with `gaze`, their samples under ``gaze/``.
    An ASC or EDF file gives its samples and its messages there. `where` chooses whole sessions,
    and `warn` is told of each file that was cut short or has gaps.
    """
    paths = list(map(Path, data))
    recordings = [p for p in paths if p.suffix.lower() in (".asc", ".gz", ".edf") and p.is_file()]
    logs = chosen_logs((path for path in paths if path not in recordings), where, warn)
    analysis_of = analysis_settings()
    hashes = first_hashes(logs.values())
    names = dict.fromkeys(name for header in logs.values() for name in columns_of(header, hashes))
    sessions, events = [], []
    with new_folder(Path(out)) as folder:
        for done, path in enumerate([*logs, *recordings], 1):
            if path in logs:
                session = read_checked(path, warn)
                analysis = analysis_of(path, session.header)
                columns = attempt_columns(session, hashes, names)
                sessions.append(_write_session(folder, session, analysis, columns, gaze))
                events += _event_rows(session)
            else:
                recording = read_recording(path)
                messages = pd.DataFrame(recording.messages, columns=["time_ms", "message"])
                messages["offset_ms"] = list(recording.message_offsets_ms)
                write_table(_messages_path(_write_samples(folder, recording, [])), messages)
                if warn and recording.warnings:
                    warn(f"{path}: {' '.join(recording.warnings)}")
            if progress:
                progress(done, len(logs) + len(recordings))
        if sessions:
            write_table(folder / "sessions.csv", pd.DataFrame(sessions))
            keys = [*session_labels(session.header), "time_s", "kind", "data"]
            write_table(folder / "events.csv", pd.DataFrame(events, columns=keys))
    return exported_files(Path(out))


def _write_session(
    folder: Path,
    session: Session,
    analysis: AnalysisSettings,
    columns: dict[str, Sequence[Any]],
    gaze: bool,
) -> dict[str, Any]:
    """Write its attempts, trials and gaze, and return its row of ``sessions.csv``."""
    header = session.header
    keys = session_labels(header)
    # With these, `fit` gives the same result for the table as for the logs.
    for name, value in analysis:
        columns[f"protocol_{name}"] = [value] * len(session.attempts)
    attempts = _as_text(keys, columns)
    _append(folder / "attempts.csv", attempts)
    fitted = [a.outcome == "completed" and not (a.practice or a.catch) for a in session.attempts]
    trials = attempts.filter(pl.Series(fitted, dtype=pl.Boolean)).drop("practice", "outcome")
    _append(folder / "trials.csv", trials)
    samples = None
    if gaze and (recording := session_recording(session)):
        sampled = [a for a in session.attempts if a.gaze_rows and a.gaze_rows[1] > a.gaze_rows[0]]
        samples = _write_samples(folder, recording, [(a.trial, a.attempt) for a in sampled])
    facts = header.model_dump(
        mode="json", include={"started", "seed", "refresh_hz", "stimulus_hash"}
    )
    facts |= {
        "complete": is_finished(session.events),
        "trials": len(trials),
        "attempts": len(attempts),
        "rig": header.profile.name,
        "pixels_per_degree": header.profile.screen.pixels_per_degree,
        **dict(zip(("width_deg", "height_deg"), header.true_size_deg, strict=True)),
        **dict(zip(("fixation_x_px", "fixation_y_px"), header.fixation_px, strict=True)),
        "warnings": " ".join(header.warnings),
        "experimenter": header.experimenter,
        "notes": header.notes,
        "log": session.path.name,
        "gaze_file": samples and samples.relative_to(folder).as_posix(),
    }
    return keys | facts


def _event_rows(session: Session) -> list[tuple[Any, ...]]:
    keys = session_labels(session.header).values()
    events = session.events
    return [(*keys, e.time_s, e.kind, json.dumps(e.data, ensure_ascii=False)) for e in events]


def _as_text(keys: Mapping[str, Any], columns: Mapping[str, Sequence[Any]]) -> pl.DataFrame:
    """Rows that are each led by the `keys`, with cells as `write_table` would write them."""
    count = max(map(len, columns.values()))
    rows = pl.DataFrame({name: [key] * count for name, key in keys.items()} | dict(columns))
    return rows.with_columns(
        pl.col(pl.String).str.replace(FORMULA_START, "'$0").replace("", None),
        pl.col(pl.Boolean).cast(pl.String).str.to_titlecase(),
    )


def _append(path: Path, rows: pl.DataFrame) -> None:
    with path.open("a", encoding="utf-8", newline="") as file:
        file.write(rows.write_csv(include_header=not file.tell()))


def _messages_path(samples: Path) -> Path:
    return samples.with_name(f"{samples.stem}-messages.csv")


def _write_samples(folder: Path, recording: Recording, trials: Sequence[tuple[int, int]]) -> Path:
    """One row for each sample of each eye, under its (trial, attempt) or else its block."""
    stem = Path(recording.path.name.removesuffix(".gz")).stem
    (folder / "gaze").mkdir(exist_ok=True)
    path = folder / "gaze" / f"{stem}.csv"
    copy = 1
    while path.exists() or _messages_path(path).exists():
        copy += 1
        path = path.with_name(f"{stem}-{copy}.csv")
    pieces: list[tuple[dict[str, Any], slice]] = []
    for k, (block, eyes) in enumerate(recording.blocks):
        label = {"trial": trials[k][0], "attempt": trials[k][1]} if trials else {"block": k + 1}
        for eye in eyes:
            for start in range(block.start, block.stop, ROWS_AT_ONCE):
                rows = slice(start, min(start + ROWS_AT_ONCE, block.stop))
                pieces.append(({**label, "eye": eye}, rows))
    for _, group in groupby(pieces, lambda piece: piece[1].start // ROWS_AT_ONCE):
        batch = list(group)
        times = [recording.time_ms[rows] for _, rows in batch]
        samples = [recording.eyes[label["eye"]][rows] for label, rows in batch]
        piece_of_row = np.repeat(np.arange(len(batch)), list(map(len, times)))
        labels = pl.DataFrame([label for label, _ in batch])[piece_of_row]
        _append(path, labels.hstack(in_tenths(np.concatenate(times), np.concatenate(samples))))
    return path
