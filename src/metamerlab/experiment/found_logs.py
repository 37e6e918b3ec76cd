"""Finding session logs by what they hold, since people move, rename and copy them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from metamerlab.errors import InputError
from metamerlab.formats.session import FORMAT, MAX_LINE_BYTES, Header, parse_line


def first_lines(folders: Iterable[Path]) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each log in or below these folders, once, with its header as plain data."""
    seen = set()
    for path in (path for folder in folders for path in _json_lines_files(folder)):
        if path.resolve() in seen:
            continue
        seen.add(path.resolve())
        with path.open("rb") as file:
            content = parse_line(file.readline(MAX_LINE_BYTES))
        if content and content.get("format") == FORMAT:
            yield path, content


def begun_unmeasured(study: Path, protocol_name: str) -> dict[Path, dict[str, Any]]:
    """A protocol's logs from 0.2.0 and before, when no `build` made metamers hold as shown.

    Such a study keeps its pixels, whatever they are now found to be. Pilots do not count.
    """
    return {
        path: first
        for path, first in first_lines([study])
        if "written_to" not in first
        and not first.get("pilot")
        and first.get("protocol", {}).get("name") == protocol_name
    }


def _json_lines_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        # Hidden folders hold the trash and version control. A Python environment is only large.
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "site-packages")
        for name in sorted(names):
            path = Path(parent, name)
            if name.lower().endswith(".jsonl") and not name.startswith(".") and path.is_file():
                yield path


def one_for_each_session(logs: dict[Path, Header]) -> dict[int, Path]:
    """One observer's logs by session. Of copies, that is the longest, or else the first."""
    chosen: dict[int, Path] = {}
    for path, header in logs.items():
        other = chosen.setdefault(header.session, path)
        if logs[other].session_id != header.session_id:
            raise InputError(
                f"{other} and {path}: observer {header.observer} did session {header.session} "
                "twice. Move the one that should not count out of the study's folder."
            )
        if other != path and _line_count(path) > _line_count(other):
            chosen[header.session] = path
    return chosen


def _line_count(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)
