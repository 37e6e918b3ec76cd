"""A report's figures and tables in a folder, which never holds those of two reports."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing

LIST = ".metamerlab-report.sha256"
"""The hash and name of each file that the last report wrote. No other file is ever replaced."""


def _line(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _earlier(folder: Path) -> dict[Path, bool]:
    """The last report's files that are still there, and whether each is as it was written."""
    if not (folder / LIST).is_file():
        return {}
    lines = (folder / LIST).read_text(encoding="utf-8", errors="replace").splitlines()
    names = {line.partition("  ")[2] for line in lines}
    files = [path for path in sorted(folder.iterdir()) if path.name in names and path.is_file()]
    return {path: _line(path.name, path.read_bytes()) in lines for path in files}


def check_folder(folder: Path, names: Iterable[str], data: Iterable[Path]) -> None:
    """Refuse a folder in which the export would replace a lab's file, or lie beside a stale one."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: this is a file. Give --export a folder.")
    earlier, sources = _earlier(folder), {path.resolve() for path in data}
    for path in (*(folder / name for name in names), *earlier):
        if path.resolve() in sources:
            raise InputError(f"{path}: this holds the data. Export to another folder.")
        if path in earlier and not earlier[path]:
            raise InputError(
                f"{path}: this was edited after an earlier report wrote it. Move it out of the "
                "folder, or export to another."
            )
        if path not in earlier and path.exists():
            raise InputError(
                f"{path}: this is not known to be a report's file, so it is not replaced. Export "
                "to a new or empty folder."
            )


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the last report's files. Interrupted at any point, it can be run again."""
    for path, unchanged in _earlier(folder).items():
        if unchanged:
            path.unlink()
    with replacing(folder / LIST) as temporary:
        lines = [_line(name, content) + "\n" for name, content in files.items()]
        temporary.write_text("".join(lines), encoding="utf-8")
    for name, content in files.items():
        with replacing(folder / name) as temporary:
            temporary.write_bytes(content)
