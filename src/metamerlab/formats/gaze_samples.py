"""The gaze samples beside a session log: one line of JSON, then rows of fixed width.

Each attempt in the log names its rows. Rows that no attempt names belong to one that was cut off.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.formats.schema import Record, check_format, validate

FORMAT, VERSION = "metamerlab-gaze", 1
SAMPLE = np.dtype(
    [("time_s", "<f8"), ("tracker_ms", "<f8")]
    + [(f"{eye}_{part}", "<f4") for eye in ("left", "right") for part in ("x_px", "y_px", "pupil")]
)
"""`time_s` is on the clock of the log's flips, and `tracker_ms` on that of the EDF. Positions are
screen pixels, (0, 0) being the center of the top left one. NaN is lost signal or an untracked eye.
"""


class GazeHeader(Record):
    """The first line."""

    format: Literal["metamerlab-gaze"] = "metamerlab-gaze"
    version: Literal[1] = 1
    session_id: str
    simulated: bool
    columns: tuple[tuple[str, str], ...] = tuple((row[0], str(row[1])) for row in SAMPLE.descr)


@dataclass(frozen=True)
class GazeSamples:
    """A whole gaze file."""

    header: GazeHeader
    samples: NDArray[np.void]
    """Of type `SAMPLE`, mapped from the file. Slice it with an attempt's `gaze_rows`."""


def gaze_path(log: Path | str) -> Path:
    """Where a log's samples are. A session without a tracker has none."""
    return Path(log).with_suffix(".gaze")


def read_gaze_samples(log: Path | str) -> GazeSamples:
    """Read the samples of a session, given its log or the gaze file itself."""
    path = gaze_path(log)
    if not path.is_file():
        raise InputError(f"{path}: no such file. If gaze was tracked, copy it beside its log.")
    with path.open("rb") as file:
        line = file.readline(4096)
    try:
        first = dict(json.loads(line))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{path}: not a file of gaze samples. Copy it again.") from None
    check_format(first, FORMAT, VERSION, path)
    header = validate(GazeHeader, first, path)
    rows = (path.stat().st_size - len(line)) // SAMPLE.itemsize
    if not rows:
        return GazeSamples(header, np.empty(0, SAMPLE))
    return GazeSamples(header, np.asarray(np.memmap(path, SAMPLE, "r", len(line), rows)))
