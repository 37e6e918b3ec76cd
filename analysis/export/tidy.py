"""Sessions as tidy CSV: one kind of thing in each file, and one of them on each row."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pandas as pd

from metamerlab.analysis.export.rows import attempt_rows, new_folder, number_lines
from metamerlab.analysis.gaze.read import read_recording, session_recording
from metamerlab.analysis.gaze.recording import Recording
from metamerlab.analysis.sources import find_logs
from metamerlab.formats.session import Session, is_finished, read_session
from metamerlab.formats.tables import write_table

ROWS_AT_ONCE = 2**15


def export_csv(
    data: Iterable[Path | str],
    out: Path | str,
    *,
    gaze: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """Write logs, folders of logs, and ASC or EDF files to a new folder. Return its files.

    Logs give ``trials.csv`` (completed, without practice: what is fitted), ``attempts.csv`` (every
    showing), ``sessions.csv`` and ``events.csv``, and with `gaze`, their samples under ``gaze/``.
    An ASC or EDF file gives its samples and its messages there.
    """
    paths = list(map(Path, data))
    recordings = [p for p in paths if p.suffix.lower() in (".asc", ".gz", ".edf") and p.is_file()]
    logs = find_logs(path for path in paths if path not in recordings)
    with new_folder(Path(out)) as folder:
        for done, path in enumerate([*logs, *recordings], 1):
            if path in logs:
                _write_session(folder, read_session(path, all_flips=False), gaze)
            else:
                recording = read_recording(path)
                name = _write_samples(folder, recording, [])
                messages = pd.DataFrame(recording.messages, columns=["time_ms", "message"])
                write_table(name.with_name(f"{name.stem}-messages.csv"), messages)
            if progress:
                progress(done, len(logs) + len(recordings))
    return sorted(Path(out).rglob("*.csv"))


def _write_session(folder: Path, session: Session, gaze: bool) -> None:
    header, screen = session.header, session.header.profile.screen
    keys = header.model_dump(include={"observer", "session", "session_id", "simulated", "pilot"})
    keys |= {"protocol": header.protocol.name, "task": header.protocol.task.kind}
    attempts = attempt_rows(session)
    trials = attempts[(attempts["outcome"] == "completed") & ~attempts["practice"].astype(bool)]
    events = [(e.time_s, e.kind, json.dumps(e.data, ensure_ascii=False)) for e in session.events]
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
        "pixels_per_degree": screen.pixels_per_degree,
        **dict(zip(("width_deg", "height_deg"), header.true_size_deg, strict=True)),
        **dict(zip(("fixation_x_px", "fixation_y_px"), header.fixation_px, strict=True)),
        "warnings": " ".join(header.warnings),
        "log": session.path.name,
        "gaze_file": samples and samples.relative_to(folder).as_posix(),
    }
    tables = {
        "trials": trials.drop(columns=["practice", "outcome"]),
        "attempts": attempts,
        "events": pd.DataFrame(events, columns=["time_s", "kind", "data"]),
        "sessions": pd.DataFrame([facts]),
    }
    for name, table in tables.items():
        keyed = pd.concat([pd.DataFrame(keys, index=table.index), table], axis=1)
        write_table(folder / f"{name}.csv", keyed, append=True)


def _write_samples(folder: Path, recording: Recording, trials: Sequence[tuple[int, int]]) -> Path:
    """One row for each sample of each eye, under its (trial, attempt) or else its block."""
    stem = Path(recording.path.name.removesuffix(".gz")).stem
    (folder / "gaze").mkdir(exist_ok=True)
    path, copy = folder / "gaze" / f"{stem}.csv", 1
    while path.exists():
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
