"""Sessions as a BIDS 1.11 dataset of behavior with eye tracking."""

import gzip
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from metamerlab.analysis.export.rows import (
    ROWS_AT_ONCE,
    attempt_columns,
    exported_files,
    in_tenths,
    new_folder,
)
from metamerlab.analysis.export.sessions import Warn, chosen_logs, read_checked
from metamerlab.analysis.gaze.read import session_recording
from metamerlab.analysis.gaze.recording import Recording
from metamerlab.analysis.trials.columns import columns_of, first_hashes
from metamerlab.analysis.trials.where import Where
from metamerlab.errors import InputError
from metamerlab.formats.session import Attempt, Header, Session
from metamerlab.formats.tables import write_table
from metamerlab.progress import Progress
from metamerlab.version import __version__

RUN_GAP_S = 300
"""A longer break starts a new run, so that the gap need not be filled with empty samples."""
MAX_RUN_MS = 12 * 3600e3
"""Time stamps further apart than this are damaged."""

_README = """\
Psychophysical discrimination, exported by metamerlab {version}.
{simulated}
Each row of an events file is one attempt at a trial. Analyze those whose outcome is "completed"
and that are neither practice nor catch trials. Gaze is recorded only during attempts: between them,
the physio files hold n/a, so that their rows are evenly spaced in time. Each events sidecar holds
the protocol, and says whether the run was a pilot.
"""
_RENAMED = ("condition", "response_time_ms", "start_s")
_COUNTS = ("response", "correct", "gaze_samples", "lost_samples", "answer", "rating")
"""Columns whose names end so hold whole numbers, or nothing."""
_PHYSIO_COLUMNS = {
    "timestamp": {"Description": "Time since the session began.", "Units": "ms"},
    "x_coordinate": {"Description": "Gaze, rightward from the screen's left.", "Units": "pixel"},
    "y_coordinate": {"Description": "Gaze, downward from the screen's top.", "Units": "pixel"},
    "pupil_size": {"Description": "Area or diameter, as on the tracker.", "Units": "arbitrary"},
}


def export_bids(
    data: Iterable[Path | str],
    out: Path | str,
    *,
    where: Where | None = None,
    progress: Progress | None = None,
    warn: Warn | None = None,
) -> list[Path]:
    """Write logs, or folders of logs, to a new folder as a BIDS dataset. Return its files.

    `where` chooses whole sessions, and `warn` is told of each that is unfinished or has gaps.
    """
    logs = chosen_logs(data, where, warn)
    subjects = _labels(header.observer for header in logs.values())
    tasks = _labels(header.protocol.name for header in logs.values())
    runs: Counter[Path] = Counter()
    with new_folder(Path(out)) as folder:
        for done, (path, header) in enumerate(logs.items(), 1):
            subject, visit = f"sub-{subjects[header.observer]}", f"ses-{header.session}"
            name = f"{subject}_{visit}_task-{tasks[header.protocol.name]}"
            stem = folder / subject / visit / "beh" / name
            for run in _runs(read_checked(path, warn)):
                runs[stem] += 1
                _write_run(f"{stem}_run-{runs[stem]}", run)
            if progress:
                progress(done, len(logs))
        if not runs:
            raise InputError(f"{next(iter(logs))}: there are no trials to export.")
        present = {
            name: label for name, label in subjects.items() if (folder / f"sub-{label}").exists()
        }
        _write_dataset(folder, present, list(logs.values()))
    return exported_files(Path(out))


def _labels(names: Iterable[str]) -> dict[str, str]:
    """Letters and digits for each name, which differ even where letter case is ignored."""
    labels: dict[str, str] = {}
    taken: set[str] = set()
    for name in sorted(
        set(names), key=lambda name: (not (name.isascii() and name.isalnum()), name)
    ):
        plain = re.sub("[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", name))[:40] or "x"
        label = plain
        copy = 1
        while label.lower() in taken:
            copy += 1
            label = f"{plain}x{copy}"
        labels[name] = label
        taken.add(label.lower())
    return labels


def _runs(session: Session) -> Iterator[Session]:
    attempts = tuple(attempt for attempt in session.attempts if attempt.start_s is not None)
    gaps = [b[0] - a[-1] for a, b in pairwise(attempt.flips_s for attempt in attempts)]
    cuts = [k for k, gap in enumerate(gaps, 1) if not 0 <= gap <= RUN_GAP_S]
    for start, stop in pairwise([0, *cuts, len(attempts)] if attempts else []):
        yield replace(session, attempts=attempts[start:stop])


def _write_run(stem: str, run: Session) -> None:
    header = run.header
    screen = header.profile.screen
    zero_s = run.attempts[0].flips_s[0]
    hashes = first_hashes([header])
    own = columns_of(header, hashes)
    rows = pd.DataFrame(attempt_columns(run, hashes, own))
    numbers = [name for name, column in own.items() if column.kind is not str]
    rows = rows.astype({name: "Int64" for name in numbers if name.endswith(_COUNTS)})
    for name in (name for name, column in own.items() if column.kind is bool):
        rows[name] = rows[name].map({True: "true", False: "false"})
    shown = [name for name in own if re.fullmatch(r"stimulus_\d+", name)]
    onsets = np.array([_stimulus_onsets_s(attempt, len(shown)) for attempt in run.attempts])
    meanings = {
        "onset": "The attempt's first flip, in seconds from the start of the run.",
        "duration": "Until its last flip, in seconds.",
        "trial_type": own["condition"].meaning,
        "response_time": "From when the question was put, in seconds.",
    }
    rows["onset"] = rows["start_s"] - zero_s
    rows["duration"] = [attempt.flips_s[-1] for attempt in run.attempts] - rows["start_s"]
    rows["trial_type"] = rows["condition"]
    rows["response_time"] = rows["response_time_ms"].astype(float) / 1000
    for n, times_s in enumerate(onsets.T, 1):
        rows[f"onset_{n}"] = times_s - zero_s
        meanings[f"onset_{n}"] = f"The flip that showed stimulus {n}, in seconds, like onset."
    meanings |= {name: column.meaning for name, column in own.items() if name not in _RENAMED}
    _write_tsv(Path(f"{stem}_events.tsv"), rows[list(meanings)].round(6))
    task = {"TaskName": header.protocol.name, "Simulated": header.simulated, "Pilot": header.pilot}
    presentation = {
        "ScreenDistance": screen.distance_cm / 100,
        "ScreenOrigin": ["top", "left"],
        "ScreenResolution": [screen.width_px, screen.height_px],
        "ScreenSize": [screen.width_cm / 100, screen.height_cm / 100],
        "ScreenRefreshRate": header.refresh_hz,
        "SoftwareName": "metamerlab",
        "SoftwareVersion": header.software.get("metamerlab", "n/a"),
    }
    columns = {name: {"Description": text} for name, text in meanings.items()}
    for name in ("onset", "duration", "response_time"):
        columns[name] |= {"Format": "number", "Units": "s"}
    more = {
        "StimulusPresentation": presentation,
        "Protocol": header.protocol.model_dump(mode="json"),
    }
    _write_json(Path(f"{stem}_events.json"), task | columns | more)
    if (recording := session_recording(run)) is None:
        return
    eyelink = header.profile.tracker.kind == "eyelink" and not recording.simulated
    for number, eye in enumerate(recording.eyes, 1):
        name = f"{stem}_recording-eye{number}_physio"
        # BIDS asks for no file name and no time in the gzip header.
        with (
            Path(f"{name}.tsv.gz").open("wb") as raw,
            gzip.GzipFile("", "wb", compresslevel=3, fileobj=raw, mtime=0) as file,
        ):
            file.writelines(_physio_lines(recording, eye))
        sidecar = {
            "SamplingFrequency": recording.rate_hz,
            "StartTime": round(recording.time_ms[0] / 1000 - zero_s, 6),
            "Columns": list(_PHYSIO_COLUMNS),
            "PhysioType": "eyetrack",
            "RecordedEye": eye,
            "SampleCoordinateSystem": "gaze-on-screen",
            "Manufacturer": "SR Research" if eyelink else "n/a",
        }
        _write_json(Path(f"{name}.json"), task | sidecar | _PHYSIO_COLUMNS)


def _stimulus_onsets_s(attempt: Attempt, count: int) -> list[float]:
    """Of so many stimuli, with NaN for any that was not shown."""
    flips_s = attempt.flips_s
    firsts = [first for phase, first in attempt.phases if phase == "stimulus"]
    shown = [flips_s[first] for first in firsts if first < len(flips_s)]
    return (shown + [np.nan] * count)[:count]


def _physio_lines(recording: Recording, eye: str) -> Iterator[bytes]:
    """BIDS takes row n to lie at StartTime + n / rate, so every gap is filled."""
    step_ms = 1000 / recording.rate_hz
    start_ms = recording.time_ms[0]
    stretches = list(recording.stretches(eye))
    grids = []
    written = filled = 0
    for rows in stretches:
        time_ms = recording.time_ms[rows]
        # One rounding for the block, or samples that lie half-way could fall on the same row.
        first = max(round((time_ms[0] - start_ms) / step_ms), filled) - filled
        places = first + np.rint((time_ms - time_ms[0]).clip(0, 1e12) / step_ms).astype(int)
        if places.max() * step_ms > MAX_RUN_MS:
            raise InputError(f"{recording.path}: its gaze has damaged time stamps. Copy it again.")
        grid = np.full((places.max() + 1, 3), np.nan, np.float32)
        grid[places] = recording.eyes[eye][rows]
        grids.append(grid)
        filled += len(grid)
        if filled - written >= ROWS_AT_ONCE or rows == stretches[-1]:
            stamps = start_ms + step_ms * np.arange(written, filled)
            table = in_tenths(stamps, np.concatenate(grids))
            yield table.write_csv(include_header=False, separator="\t", null_value="n/a").encode()
            grids.clear()
            written = filled


def _write_dataset(folder: Path, subjects: Mapping[str, str], headers: list[Header]) -> None:
    simulated = {header.observer for header in headers if header.simulated}
    name = ", ".join(sorted({header.protocol.name for header in headers}))
    description = {
        "Name": name + (" (simulated)" if simulated else ""),
        "BIDSVersion": "1.11.0",
        "DatasetType": "raw",
        "GeneratedBy": [{"Name": "metamerlab", "Version": __version__}],
    }
    _write_json(folder / "dataset_description.json", description)
    note = "Some or all of these data are simulated: see participants.tsv.\n" if simulated else ""
    (folder / "README").write_text(_README.format(version=__version__, simulated=note), "utf-8")
    people = [(f"sub-{v}", k, str(k in simulated).lower()) for k, v in subjects.items()]
    columns = {"observer": "The id in the session logs.", "simulated": "Whether any session is."}
    _write_tsv(
        folder / "participants.tsv", pd.DataFrame(people, columns=["participant_id", *columns])
    )
    _write_json(folder / "participants.json", {k: {"Description": v} for k, v in columns.items()})


def _write_tsv(path: Path, rows: pd.DataFrame) -> None:
    """BIDS readers do not honor quotes, so no cell may hold a tab or a line break."""
    write_table(path, rows.replace(r"[\t\r\n]", " ", regex=True), missing="n/a")


def _write_json(path: Path, content: Mapping[str, object]) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
