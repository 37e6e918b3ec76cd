"""The rows that both exports are made of."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metamerlab.analysis.trials.columns import columns_of
from metamerlab.errors import InputError
from metamerlab.formats.files import locked, naming
from metamerlab.formats.session import Session

ROWS_AT_ONCE = 2**15
"""Of gaze. To make and write a table costs more than one attempt's rows do, so many share one."""


def attempt_columns(
    session: Session, hashes: Mapping[str, str], names: Iterable[str]
) -> dict[str, Sequence[Any]]:
    """These columns, with a value or None for each attempt. `hashes` is from `first_hashes`."""
    own, attempts = columns_of(session.header, hashes), session.attempts
    return {
        name: list(map(own[name].get, attempts)) if name in own else [None] * len(attempts)
        for name in names
    }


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
