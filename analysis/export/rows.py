"""The rows that both exports are made of."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metamerlab.analysis.trials.logs import recipe_of
from metamerlab.errors import InputError
from metamerlab.formats.files import locked, naming
from metamerlab.formats.session import Attempt, Session

ROWS_AT_ONCE = 2**15
"""Of gaze. To make and write a table costs more than one attempt's rows do, so many share one."""
ATTEMPT_COLUMNS = {
    "trial": "The trial's number in its session. It is kept when an aborted trial comes back.",
    "attempt": "Which showing of the trial this is, from 1.",
    "block": "From 1. Practice is block 0.",
    "practice": "Whether this was practice.",
    "condition": "The condition's name in the protocol.",
    "stimulus_ms": "The intended duration of each stimulus, in ms.",
    "cue": "The kind of attention cue.",
    "cue_direction_deg": "Where the cue pointed, in degrees counterclockwise from rightward.",
    "model": "The pooling model's name in the protocol, or the series of other stimuli.",
    "comparison": "Metamer with original, metamer with metamer, or test with reference.",
    "image": "The photograph.",
    "scaling": "The model's pooling window size over eccentricity.",
    "level": "For stimuli other than metamers, the test image's level.",
    "answer": "The right alternative, from 0.",
    "outcome": "'completed', or why the attempt was aborted.",
    "response": "The alternative chosen, from 0.",
    "correct": "1 for a right response and 0 for a wrong one.",
    "response_time_ms": "From the end of the last stimulus, in ms.",
    "early_presses": "Answer keys pressed before the last stimulus ended.",
    "dropped_frames": "Late flips from the first stimulus's onset to the last one's end.",
    "start_s": "The attempt's first flip, in seconds since the session began.",
    "gaze_samples": "Gaze samples while fixation was enforced.",
    "lost_samples": "Those of them with no signal.",
    "max_deviation_deg": "The largest distance of gaze from the fixation point, in degrees.",
    "mean_deviation_deg": "The mean of that distance, in degrees.",
    **{f"stimulus_{n}": f"The id of stimulus {n} in the stimulus set." for n in (1, 2, 3)},
    **{f"shown_{n}_ms": f"The measured duration of stimulus {n}, in ms." for n in (1, 2, 3)},
    "lost_share": "lost_samples over gaze_samples.",
    "timing_error_ms": "The largest difference between a measured duration and the intended one.",
    "recipe": "A digest of the model's settings. Metamers with one recipe were made alike.",
    "level_name": "What the level measures.",
}
_OF_GAZE = {"gaze_samples": "samples"} | {
    name: name for name in ("lost_samples", "max_deviation_deg", "mean_deviation_deg")
}
_COPIED = [name for name in ATTEMPT_COLUMNS if hasattr(Attempt, name)]


def attempt_columns(session: Session, hashes: Mapping[str, str]) -> dict[str, Sequence[Any]]:
    """The columns of `ATTEMPT_COLUMNS`, with a value or None for each attempt.

    `hashes` is from `first_hashes`.
    """
    attempts = session.attempts
    found: dict[str, Sequence[Any]] = {n: list(map(attrgetter(n), attempts)) for n in _COPIED}
    found["correct"] = [None if right is None else int(right) for right in found["correct"]]
    found["recipe"] = list(map(recipe_of(session.header, hashes), found["model"]))
    found["level_name"] = [session.header.level] * len(attempts)
    for name, field in _OF_GAZE.items():
        found[name] = [a.gaze and getattr(a.gaze, field) for a in attempts]
    for name, field in (("stimulus_{}", "stimuli"), ("shown_{}_ms", "shown_ms")):
        for n, values in enumerate(zip_longest(*map(attrgetter(field), attempts)), 1):
            found[name.format(n)] = values
    return {name: found.get(name, [None] * len(attempts)) for name in ATTEMPT_COLUMNS}


def in_tenths(time_ms: NDArray[np.float64], samples: NDArray[np.float32]) -> pl.DataFrame:
    """Gaze to the one decimal that a tracker gives. Lost samples are null."""
    values = np.vstack([time_ms, samples.T]).round(1) + 0.0  # Adding turns -0.0 into 0.0.
    values[np.isinf(values)] = np.nan
    columns = dict(zip(("time_ms", "x_px", "y_px", "pupil"), values, strict=True))
    return pl.DataFrame(columns, nan_to_null=True)


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Yield a temporary folder, whose content moves to `out` once it is whole.

    `out` may hold hidden files, and what a killed export left, which is cleared.
    """
    refusal = f"{out}: this exists and is not an empty folder"
    if out.exists() and not out.is_dir():
        raise InputError(f"{refusal}. Give another --out.")
    work = out / ".export.partial"
    staged, moving = work / "files", work / "moving.txt"
    with locked(out / "export", f"{out}: another export is writing here. Wait for that one."):
        # An export that was killed while moving its files has left their names.
        left = moving.read_text(encoding="utf-8").splitlines() if moving.is_file() else []
        present = sorted(path for path in out.iterdir() if not _is_hidden(path))
        if others := [path.name for path in present if path.name not in left]:
            raise InputError(f"{refusal}: it holds {others[0]}. Give another --out.")
        # Version 0.2.0 worked in a folder with eight random characters in its name.
        for path in [*present, *out.glob(work.name), *out.glob(".????????.partial")]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        with naming(out, work):
            staged.mkdir(parents=True)
            try:
                yield staged
                names = sorted(path.name for path in staged.iterdir())
                moving.write_text("\n".join(names), encoding="utf-8")
            except BaseException:
                shutil.rmtree(work)
                raise
            for name in names:
                (staged / name).rename(out / name)
            shutil.rmtree(work)


def exported_files(out: Path) -> list[Path]:
    """The files of a finished export."""
    tops = [path for path in out.iterdir() if not _is_hidden(path)]
    return sorted(path for top in tops for path in (top, *top.rglob("*")) if path.is_file())


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name.lower() in ("desktop.ini", "thumbs.db")
