"""Gaze samples as one tidy table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamerlab.analysis.gaze.recording import Recording
from metamerlab.formats.session import Attempt
from metamerlab.geometry import Geometry

Piece = tuple[dict[str, Any], slice, tuple[str, ...]]
"""The labels of some of a recording's rows, those rows, and the eyes tracked in them."""


def blocks(recording: Recording) -> list[Piece]:
    """The stretches of a tracker's own file."""
    numbered = enumerate(recording.blocks, 1)
    return [({"file": str(recording.path), "block": n}, *block) for n, block in numbered]


def phases(
    recording: Recording, attempts: Sequence[Attempt], shared: dict[str, Any]
) -> list[Piece]:
    """A session's samples by attempt and phase. A phase lasts from its first flip to the next's."""
    sampled = [a for a in attempts if a.gaze_rows and a.gaze_rows[1] > a.gaze_rows[0]]
    pieces = []
    for attempt, (rows, eyes) in zip(sampled, recording.blocks, strict=True):
        labels = shared | {
            k: getattr(attempt, k) for k in ("trial", "attempt", "practice", "outcome")
        }
        flips_s = attempt.flips_s
        begun = [(name, first) for name, first in attempt.phases if first < len(flips_s)]
        onsets_ms = [1000 * flips_s[first] for _, first in begun]
        cuts = (rows.start + np.searchsorted(recording.time_ms[rows], onsets_ms)).tolist()
        names = ["before", *(name for name, _ in begun)]
        for step, name in enumerate(names):
            own = slice([rows.start, *cuts][step], [*cuts, rows.stop][step])
            if own.stop > own.start:
                pieces.append((labels | {"phase": name, "step": step}, own, eyes))
    return pieces


def in_degrees(recording: Recording, samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """Rightward and upward of fixation, or for a tracker's own file of the screen's center.

    The length of each pair is the true visual angle. They are NaN if the geometry is not known.
    """
    if not recording.pixels_per_degree or not recording.screen_px:
        return np.full((len(samples), 2), np.nan, np.float32)
    width, height = recording.screen_px
    fixation = recording.fixation_px and recording.fixation_px[::-1]
    screen = Geometry(height, width, recording.pixels_per_degree, fixation, "exact")
    distance, angle = screen.polar(samples[:, 1], samples[:, 0])
    return np.column_stack([distance * np.cos(angle), -distance * np.sin(angle)]).astype(np.float32)


def sample_table(found: Sequence[tuple[Recording, Sequence[Piece]]]) -> pd.DataFrame:
    """One row for each sample of each eye."""
    labels, times, values = [], [], []
    for recording, pieces in found:
        whole = {eye: np.hstack([in_degrees(recording, x), x]) for eye, x in recording.eyes.items()}
        for label, rows, eyes in pieces:
            for eye in eyes:
                labels.append(label | {"eye": eye})
                times.append(recording.time_ms[rows])
                values.append(whole[eye][rows])
    table = pd.DataFrame(labels)
    # As a category, a word takes one byte on each of millions of rows.
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))
    table = table.loc[table.index.repeat([len(each) for each in times])].reset_index(drop=True)
    table["time_ms"] = np.concatenate(times)
    table[["x_deg", "y_deg", "x_px", "y_px", "pupil"]] = np.concatenate(values)
    return table
