"""Reading any gaze file."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metamerlab.analysis.gaze.asc import read_asc
from metamerlab.analysis.gaze.edf import read_edf
from metamerlab.analysis.gaze.recording import (
    EYES,
    Check,
    Recording,
    check_size,
    part_repeated_stamps,
    reported_checks,
)
from metamerlab.errors import InputError
from metamerlab.formats.gaze_samples import gaze_path, read_gaze_samples
from metamerlab.formats.session import Session, read_session

SESSION_SUFFIXES = (".jsonl", ".gaze")


def read_recording(path: Path | str) -> Recording:
    """Read an ``.asc``, ``.asc.gz`` or ``.edf`` file, or the gaze of a session log."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give an ASC or EDF file, or a session log.")
    if path.suffix.lower() in SESSION_SUFFIXES:
        log = path.with_suffix(".jsonl") if path.suffix.lower() == ".gaze" else path
        recording = session_recording(read_session(log))
        if recording is None:
            raise InputError(f"{log}: no gaze was recorded in this session.")
        return recording
    return read_edf(path) if path.suffix.lower() == ".edf" else read_asc(path)


def session_recording(session: Session) -> Recording | None:
    """A session's gaze, with one block for each attempt that has samples. None if none has."""
    header = session.header
    path = gaze_path(session.path)
    attempts = [(a, slice(*a.gaze_rows)) for a in session.attempts if a.gaze_rows]
    attempts = [(attempt, rows) for attempt, rows in attempts if rows.stop > rows.start]
    if not attempts:
        return None
    stored = read_gaze_samples(session.path)
    if stored.header.session_id != header.session_id:
        raise InputError(f"{path}: these samples are from another session. Copy the right file.")
    if any(not 0 <= rows.start < rows.stop <= len(stored.samples) for _, rows in attempts):
        raise InputError(f"{path}: samples that the log names are missing. Copy the file again.")
    ends = np.cumsum([rows.stop - rows.start for _, rows in attempts])
    check_size(int(ends[-1]), path)
    time_ms = np.empty(ends[-1])
    eyes = {eye: np.empty((ends[-1], 3), np.float32) for eye in EYES}
    blocks, holds, steps = [], [], []
    for (attempt, rows), end in zip(attempts, ends.tolist(), strict=True):
        samples = stored.samples[rows]
        block = slice(end - len(samples), end)
        # The tracker's clock spaces the samples, and the session's places the block.
        clock_ms = samples["tracker_ms"].copy()
        offset_ms = np.median(1000 * samples["time_s"] - clock_ms)
        part_repeated_stamps(clock_ms)
        time_ms[block] = clock_ms + offset_ms
        steps.append(np.diff(clock_ms[:50]))
        for eye, values in eyes.items():
            for column, part in enumerate(("x_px", "y_px", "pupil")):
                values[block, column] = samples[f"{eye}_{part}"]
        blocks.append(block)
        if attempt.enforced_s and attempt.outcome == "completed":
            first, last = block.start + np.searchsorted(samples["time_s"], attempt.enforced_s)
            holds.append(slice(first, last))
    tracked = _tracked_eyes(eyes, blocks)
    step_ms = np.concatenate(steps)
    if not np.isfinite(time_ms).all() or not (step_ms > 0).any():
        raise InputError(f"{path}: its time stamps are damaged. Copy the file again.")
    screen = header.profile.screen
    return Recording(
        session.path,
        round(1000 / float(np.median(step_ms[step_ms > 0])), 2),
        time_ms,
        {eye: eyes[eye] for eye in EYES if any(eye in names for names in tracked)},
        list(zip(blocks, tracked, strict=True)),
        screen.pixels_per_degree,
        (screen.width_px, screen.height_px),
        checks=_checks(session),
        holds=holds,
        fixation_px=header.fixation_px,
        simulated=header.simulated or stored.header.simulated,
    )


def _tracked_eyes(
    eyes: dict[str, NDArray[np.float32]], blocks: list[slice]
) -> list[tuple[str, ...]]:
    """A session stores an untracked eye as lost, and an operator may change eyes at a setup."""
    seen = [tuple(eye for eye in EYES if not np.isnan(eyes[eye][b, 0]).all()) for b in blocks]
    if EYES in seen:
        return [EYES] * len(blocks)
    current = next(filter(None, seen), EYES[:1])
    return [current := names or current for names in seen]


def _checks(session: Session) -> list[Check]:
    """The log's own drift checks, and the checks in each EDF that was fetched from the tracker."""
    fetched = (event.data.get("checks") for event in session.events if event.kind == "transfer")
    lines = [(None, str(line)) for found in fetched if isinstance(found, list) for line in found]
    return reported_checks(lines) + [
        Check(event.kind, 1000 * event.time_s, None, offset)
        for event in session.events
        if event.kind == "drift_check" and isinstance(offset := event.data.get("offset_deg"), float)
    ]
