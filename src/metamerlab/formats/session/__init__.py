"""The session log: writing a line of it, and reading it."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from metamerlab.errors import InputError
from metamerlab.formats.schema import check_format, validate
from metamerlab.formats.session.records import (
    Asked,
    Attempt,
    Event,
    GazeSummary,
    Header,
    Outcome,
    Reply,
)

__all__ = [
    "FORMAT", "MAX_LINE_BYTES", "VERSION", "Asked", "Attempt", "Event", "GazeSummary", "Header",
    "Outcome", "Reply", "Session", "as_line", "is_finished", "new_attempt", "open_log",
    "parse_line", "read_session",
]  # fmt: skip

FORMAT = "metamerlab-session"
VERSION = 1
MAX_LINE_BYTES = 2**24

_decode = msgspec.json.Decoder(Attempt | Event, strict=False).decode
_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def as_line(record: object) -> bytes:
    """A record as a line of the log. NumPy's numbers become plain ones."""
    return msgspec.json.encode(record, enc_hook=lambda number: number.item()) + b"\n"


def new_attempt(**fields: object) -> Attempt:
    """An attempt with these keys of the log, checked and just as a reader will find it."""
    return msgspec.json.decode(as_line(fields), type=Attempt, strict=False)


@dataclass(frozen=True)
class Session:
    """A whole log."""

    path: Path
    header: Header
    attempts: tuple[Attempt, ...]
    events: tuple[Event, ...]


def is_finished(events: Iterable[Event]) -> bool:
    """Whether a session with these events has nothing left to show or to fetch."""
    return any(event.kind == "end" and event.data.get("complete") for event in events)


def parse_line(line: bytes) -> dict[str, Any] | None:
    """The JSON object on a line, or None if there is no whole one."""
    try:
        content = msgspec.json.decode(line.removeprefix(codecs.BOM_UTF8))
    except _UNDECODABLE:
        return None
    return content if isinstance(content, dict) else None


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    if not path.is_file():
        raise InputError(f"{path}: no such session log. Check the path.")
    with path.open("rb", buffering=2**16) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES), b""), 1):
            if len(line) == MAX_LINE_BYTES:
                raise InputError(
                    f"{path}, line {number}: over {MAX_LINE_BYTES >> 20} MiB, so it is no record."
                )
            if not line.isspace():
                yield number, line


def _content(line: bytes, where: str) -> dict[str, Any] | None:
    """None for a last line that a crash cut short."""
    if (content := parse_line(line)) is None and line.endswith(b"\n"):
        raise InputError(f"{where}: not a record of a session log. Copy the file again.")
    return content


def open_log(path: Path) -> tuple[Header, Iterator[Attempt | Event]]:
    """A log's header, and its other records one at a time, so that memory stays flat."""
    lines = _lines(path)
    number, line = next(lines, (1, b""))
    where = f"{path}, line {number}"
    first = _content(line, where) or {}
    check_format(first, FORMAT, VERSION, path)
    if first.get("record") != "header":
        raise InputError(f"{where}: a session log starts with its header. Check the path.")
    return validate(Header, first, where), _records(path, lines)


def _records(path: Path, lines: Iterable[tuple[int, bytes]]) -> Iterator[Attempt | Event]:
    for number, line in lines:
        try:
            yield _decode(line)
        except _UNDECODABLE as error:
            where = f"{path}, line {number}"
            content = _content(line, where)
            if content is None:
                return
            if content.get("record") == "header":
                cause = "a second header. Keep each session in its own file"
            else:
                cause = f"a damaged record ({error!s:.200}). Copy the file again"
            raise InputError(f"{where}: {cause}.") from None


def read_session(path: Path | str) -> Session:
    """Read a whole log, finished or not."""
    header, rest = open_log(Path(path))
    records = list(rest)
    attempts = tuple(record for record in records if isinstance(record, Attempt))
    events = tuple(record for record in records if isinstance(record, Event))
    return Session(Path(path), header, attempts, events)
