"""Finding session logs, and their attempts as rows of the shape that `sources` gives tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamerlab.analysis.trials.archives import opened
from metamerlab.analysis.trials.columns import Column, columns_of, design_columns, first_hashes
from metamerlab.analysis.trials.completeness import (
    missing_sessions,
    refuse_repeated_lines,
    what_is_missing,
)
from metamerlab.analysis.trials.procedures import analysis_settings, procedure_id
from metamerlab.analysis.trials.sources import CHOICES, IMAGE_HASH, source_hash
from metamerlab.errors import InputError
from metamerlab.formats.protocol import AnalysisSettings
from metamerlab.formats.schema import validate
from metamerlab.formats.session import Event, Header, Session, open_log, read_session
from metamerlab.formats.tables import column_key

LOG_NOTE = "log_note"
"""The column that says what a row's log lacks."""
_FITTED = (
    "trial", "attempt", "block", "practice", "condition", "stimulus_ms", "cue", "model",
    "comparison", "image", "scaling", "level", "answer", "outcome", "response", "correct",
    "recipe", "synthesis", IMAGE_HASH,
)  # fmt: skip
"""The columns that every analysis gets, with those of the design."""
Codes = dict[str | None, int]
"""Numbers a column's texts as they come, so that a million rows do not each hold their own."""


@dataclass(frozen=True)
class Log:
    """A session log without its attempts."""

    path: Path
    header: Header
    events: tuple[Event, ...]

    def setups(self) -> list[Header]:
        """The header, and the same with the rig as it was at each resumption."""
        resumed = (dict(self.header) | e.data for e in self.events if e.kind == "resume")
        return [self.header, *(validate(Header, fields, self.path) for fields in resumed)]


def find_logs(data: Iterable[Path | str]) -> dict[Path, Header]:
    """The logs among these files and in these folders and archives, by observer and session."""
    logs: dict[str, tuple[Path, Header]] = {}
    for given in opened(map(Path, data)):
        paths = sorted(given.rglob("[!.]*.[jJ][sS][oO][nN][lL]")) if given.is_dir() else [given]
        if not paths:
            raise InputError(f"{given}: this folder has no session logs (.jsonl). Check the path.")
        for path in paths:
            header = open_log(path)[0]
            first = logs.setdefault(header.session_id, (path, header))[0]
            if not first.samefile(path):
                raise InputError(f"{path} and {first} are copies of one session. Give only one.")
    return dict(sorted(logs.values(), key=lambda log: (log[1].observer, log[1].session)))


def session_labels(header: Header) -> dict[str, Any]:
    """What every row of a session shares."""
    labels = header.model_dump(include={"observer", "session", "session_id", "simulated", "pilot"})
    protocol = header.protocol
    labels |= {"protocol": protocol.name, "task": protocol.task.kind}
    return labels | {"procedure": procedure_id(header)}


def log_rows(
    headers: Mapping[Path, Header], wanted: Sequence[str] | None = None
) -> tuple[list[Log], pd.DataFrame]:
    """These logs, and a row for each attempt. `wanted` are the only optional columns needed."""
    logs, sizes, labels = [], [], []
    parts: list[dict[str, NDArray[Any]]] = []
    analysis_of = analysis_settings()
    hashes = first_hashes(headers.values())
    absent = missing_sessions(headers.values())
    codes: dict[str, Codes] = defaultdict(_new_codes)
    keys = None if wanted is None else set(map(column_key, [*_FITTED, *wanted]))
    for path, header in headers.items():
        session = read_session(path)
        refuse_repeated_lines(session)
        notes = absent.get(header.session_id), what_is_missing(session)
        note = {LOG_NOTE: " ".join(filter(None, notes))}
        labels.append(_shared(session, analysis_of(path, header)) | note)
        logs.append(Log(path, header, session.events))
        sizes.append(len(session.attempts))
        parts.append(_columns(session, hashes, keys, codes))
    if not any(sizes):
        return logs, pd.DataFrame()
    kinds = {name: values.dtype for part in parts for name, values in part.items()}
    columns: dict[str, Any] = {name: _joined(parts, sizes, name, kinds[name]) for name in kinds}
    for name, numbers in codes.items():
        texts = pd.Categorical([text or "" for text in numbers])
        columns[name] = texts.take(columns[name])
        if columns[name].codes.all():  # No cell is blank.
            columns[name] = columns[name].remove_categories("")
    rows = pd.DataFrame(columns, copy=False)
    shared = pd.DataFrame(labels)
    texts_shared = shared.select_dtypes(exclude=["number", "bool"])
    shared = shared.astype(dict.fromkeys(texts_shared, "category"))
    shared = shared.take(np.arange(len(logs)).repeat(sizes)).reset_index(drop=True)
    leveled = {bool(log.header.level) for log, size in zip(logs, sizes, strict=True) if size}
    rows = pd.concat([shared, rows], axis=1)
    if not any(leveled):
        rows = rows.drop(columns=["level", "level_name"])
    if all(leveled):
        rows = rows.drop(columns="scaling")
    return logs, rows.rename(columns={"correct": "n_correct"})


def _new_codes() -> Codes:
    return defaultdict(count(1).__next__, {None: 0})


def _columns(
    session: Session, hashes: Mapping[str, str], keys: set[str] | None, codes: Mapping[str, Codes]
) -> dict[str, NDArray[Any]]:
    """A session's columns, with texts as their `codes`."""
    attempts, design = session.attempts, design_columns(session.header)
    columns = columns_of(session.header, hashes)
    del columns["level_name"]  # It is among what the rows share.
    # A session's stimuli are fixed, so one attempt on each photograph tells which picture it is.
    shown = {a.image: a.stimuli for a in attempts if a.scaling and a.stimuli}
    pictures = {image: source_hash(stimuli[0]) for image, stimuli in shown.items()}
    columns[IMAGE_HASH] = Column(str, "", lambda attempt: pictures.get(attempt.image))
    found = {}
    for name, column in columns.items():
        if keys is None or column_key(name) in keys or name in design:
            values = map(column.get, attempts)
            if column.kind is str:
                found[name] = np.fromiter(map(codes[name].__getitem__, values), np.int32)
            else:
                found[name] = np.fromiter(values, column.kind)
    return found


def _joined(
    parts: list[dict[str, NDArray[Any]]], sizes: Sequence[int], name: str, kind: np.dtype[Any]
) -> NDArray[Any]:
    """Take one column out of every session's. It is blank where a design lacks it."""
    blank = np.nan if kind.kind == "f" else 0
    return np.concatenate(
        [
            part.pop(name) if name in part else np.full(size, blank, kind)
            for part, size in zip(parts, sizes, strict=True)
        ]
    )


def _shared(session: Session, analysis: AnalysisSettings) -> dict[str, Any]:
    return session_labels(session.header) | {
        "n_trials": 1.0,
        CHOICES: False,
        "level_name": session.header.level or "",
        "protocol_link": analysis.link or "",
        "protocol_lapse": np.nan if analysis.lapse is None else analysis.lapse,
    }
