"""Finding session logs, and their attempts as rows of the shape that `sources` gives tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from pathlib import Path
from sys import intern
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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

LOG_NOTE = "log_note"
"""The column that says what a row's log lacks."""
_TEXT = ("condition", "cue", "model", "comparison", "image", "outcome")
_NUMBERS: dict[str, Any] = {
    "trial": int, "attempt": int, "block": int, "practice": bool, "answer": int,
    "stimulus_ms": float, "scaling": float, "level": float, "response": float, "correct": float,
    "response_time_ms": float, "dropped_frames": float, "lost_share": float,
    "timing_error_ms": float,
}  # fmt: skip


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
    """The logs among these files and below these folders, by observer and session."""
    logs: dict[str, tuple[Path, Header]] = {}
    for given in map(Path, data):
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


def first_hashes(headers: Iterable[Header]) -> dict[str, str]:
    """For each `stimulus_hash`, the one that it had before any damaged images were made anew."""
    headers = list(headers)
    earlier = {header.stimulus_hash: header.stands_for for header in headers if header.stands_for}
    found = {}
    for header in headers:
        chain = [header.stimulus_hash]
        while chain[-1] in earlier and earlier[chain[-1]] not in chain:
            chain.append(earlier[chain[-1]])
        found[header.stimulus_hash] = chain[-1]
    return found


def recipe_of(header: Header, hashes: Mapping[str, str]) -> Callable[[str], str]:
    """For a model or series of this session, a digest that is equal for stimuli made alike.

    `hashes` is from `first_hashes`.
    """
    stimuli = header.protocol.stimuli
    recipes = {model.name: stimuli.recipe(model) for model in stimuli.models}
    # Whatever its levels and photographs, a maker's series is one while its options are.
    alike = stimuli.model_copy(update={"levels": (), "photographs": (), "seeds": 1}).maker_recipe()
    return cache(lambda name: recipes.get(name) or alike or hashes[header.stimulus_hash][:16])


def log_rows(headers: Mapping[Path, Header]) -> tuple[list[Log], pd.DataFrame]:
    """These logs, and one row for each of their attempts."""
    logs, sizes, labels = [], [], []
    parts: dict[str, list[NDArray[Any]]] = defaultdict(list)
    analysis_of = analysis_settings()
    hashes = first_hashes(headers.values())
    absent = missing_sessions(headers.values())
    for path in headers:
        session = read_session(path)
        refuse_repeated_lines(session)
        notes = absent.get(session.header.session_id), what_is_missing(session)
        note = {LOG_NOTE: " ".join(filter(None, notes))}
        labels.append(_shared(session, analysis_of(path, session.header)) | note)
        logs.append(Log(path, session.header, session.events))
        sizes.append(len(session.attempts))
        for name, values in _columns(session, hashes).items():
            parts[name].append(values)
    if not any(sizes):
        return logs, pd.DataFrame()
    rows = _frame({name: np.concatenate(parts.pop(name)) for name in list(parts)})
    each = pd.DataFrame(labels)
    shared = _frame({name: each[name].to_numpy() for name in each.columns})
    shared = shared.take(np.arange(len(logs)).repeat(sizes)).reset_index(drop=True)
    leveled = {bool(log.header.level) for log, size in zip(logs, sizes, strict=True) if size}
    rows = pd.concat([rows, shared], axis=1)
    if not any(leveled):
        rows = rows.drop(columns=["level", "level_name"])
    if all(leveled):
        rows = rows.drop(columns="scaling")
    return logs, rows.rename(columns={"correct": "n_correct"})


def _columns(session: Session, hashes: Mapping[str, str]) -> dict[str, NDArray[Any]]:
    attempts = session.attempts
    # Equal texts become one object, or a million rows would hold gigabytes of them.
    text = {name: list(map(intern, map(attrgetter(name), attempts))) for name in _TEXT}
    text["recipe"] = list(map(recipe_of(session.header, hashes), text["model"]))
    # A session's stimuli are fixed, so one attempt on each photograph tells which picture it is.
    shown = {a.image: a.stimuli for a in attempts if a.scaling and a.stimuli}
    hashes = {image: source_hash(stimuli[0]) for image, stimuli in shown.items()}
    text[IMAGE_HASH] = [hashes.get(image, "") for image in text["image"]]
    numbers = {n: np.array([*map(attrgetter(n), attempts)], kind) for n, kind in _NUMBERS.items()}
    deviations = np.array([a.gaze and a.gaze.max_deviation_deg for a in attempts], float)
    numbers["max_deviation_deg"] = deviations
    return {name: np.array(values, object) for name, values in text.items()} | numbers


def _shared(session: Session, analysis: AnalysisSettings) -> dict[str, Any]:
    return session_labels(session.header) | {
        "n_trials": 1.0,
        CHOICES: False,
        "level_name": session.header.level or "",
        "protocol_link": analysis.link or "",
        "protocol_lapse": np.nan if analysis.lapse is None else analysis.lapse,
    }


def _frame(columns: Mapping[str, NDArray[Any]]) -> pd.DataFrame:
    """The columns, with text as categories. Left to pandas, every cell would be copied first."""
    found: dict[str, Any] = dict(columns)
    for name in (name for name, values in columns.items() if values.dtype == object):
        codes, texts = pd.factorize(columns[name], sort=True)
        found[name] = pd.Categorical.from_codes(codes, pd.Index(texts))
    return pd.DataFrame(found, copy=False)
