"""Reading logs for analysis, where a million attempts must not become a million pydantic models."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from metamerlab.formats.schema import Record
from metamerlab.formats.session import (
    Attempt,
    Event,
    GazeSummary,
    Session,
    keep_outer_flips,
    open_log,
    parse_record,
)


def _struct(record: type[Record], types: Mapping[str, object]) -> type[msgspec.Struct]:
    """A light class with a record's fields, defaults and properties."""
    fields: list[Any] = [
        (name, types.get(name, field.annotation), *[field.default] * (not field.is_required()))
        for name, field in record.model_fields.items()
    ]
    properties = {k: v for k, v in vars(record).items() if isinstance(v, property)}
    options: dict[str, Any] = {"kw_only": True, "frozen": True, "forbid_unknown_fields": True}
    return msgspec.defstruct(record.__name__, fields, namespace=properties, gc=False, **options)


@cache
def _decoder(unread: tuple[str, ...]) -> "msgspec.json.Decoder[Any]":
    types = {"gaze": _struct(GazeSummary, {}) | None} | dict.fromkeys(unread, msgspec.Raw)
    return msgspec.json.Decoder(_struct(Attempt, types))


def read_in_bulk(path: Path, *, all_flips: bool = False, unread: tuple[str, ...] = ()) -> Session:
    """`read_session`, several times sooner, with attempts that lack pydantic's methods.

    The fields named in `unread` are passed over, and must not be used.
    """
    decode, whole = _decoder(unread).decode, all_flips or "flips_s" in unread
    header, lines = open_log(path)
    attempts: list[Any] = []
    events: list[Any] = []
    for number, line in lines:
        try:
            attempts.append(decode(line if whole else keep_outer_flips(line)))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            # An event, or a fault that the strict reader will name.
            if record := parse_record(path, number, line):
                (events if isinstance(record, Event) else attempts).append(record)
    return Session(path, header, tuple(attempts), tuple(events))
