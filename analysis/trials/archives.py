"""Reading a study's archive: a zip file, or the folder that it unpacks to, with checksums."""

import atexit
import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from metamerlab.analysis.trials.procedures import FOLDERS_UP
from metamerlab.errors import InputError

SUMS = "SHA256SUMS"
"""Lists every other file, as ``sha256sum`` does, below a first line that names the format."""
FORMAT, VERSION = "# metamerlab-archive", 1


def is_zip(path: Path) -> bool:
    """Whether this is named as an archive is."""
    return path.suffix.lower() == ".zip" and not path.is_dir()


def checksum(path: Path) -> str:
    """A file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def opened(paths: Iterable[Path]) -> list[Path]:
    """Where to read each of these. Any archive in or around one is verified first."""
    found, roots = [], set()
    for path in paths:
        if not is_zip(path):
            roots |= {root_of(inside) for inside in (path, *path.rglob(SUMS))}
            found.append(path)
        elif path.is_file():
            status = path.stat()
            found.append(_unpacked(path.absolute(), status.st_size, status.st_mtime_ns))
        else:
            raise InputError(f"{path}: no such file. Check the path.")
    for root in filter(None, roots):
        _verify(root, root, f"Unpack it again, or delete {SUMS} to use the files as they are.")
    return found


def root_of(path: Path) -> Path | None:
    """The unpacked archive that this is, or lies in."""
    path = path.resolve()
    for folder in (path, *path.parents[: FOLDERS_UP + 1]):
        if (folder / SUMS).is_file():
            with (folder / SUMS).open("rb") as file:
                if file.read(len(FORMAT)) == FORMAT.encode():
                    return folder
    return None


@cache
def _unpacked(archive: Path, *_changes: int) -> Path:
    """A temporary copy, which lasts as long as results that may yet need its stimuli."""
    temporary = Path(tempfile.mkdtemp(prefix="metamerlab-"))
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    folder, cure = temporary / archive.name, "Get another copy of it."
    try:
        with zipfile.ZipFile(archive) as zipped:
            size = sum(member.file_size for member in zipped.infolist())
            if size > shutil.disk_usage(temporary).free:
                raise InputError(
                    f"{archive}: its {size / 1e9:,.1f} GB do not fit in {temporary.parent}. Unpack "
                    "it on another disk, and give that folder."
                )
            zipped.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{archive}: this archive is damaged ({error}). {cure}") from None
    # Zipped again by hand, it has gained a folder around it.
    roots = [sums.parent for sums in (folder / SUMS, *folder.glob(f"*/{SUMS}")) if sums.is_file()]
    if not roots or root_of(roots[0]) != roots[0].resolve():
        raise InputError(
            f"{archive}: this has no {SUMS} of ours, so it is altered, or no study's archive. "
            "Unpack it, and give the folder of logs."
        )
    _verify(roots[0], archive, cure)
    return roots[0]


def _verify(root: Path, name: Path, cure: str) -> None:
    first, *lines = (root / SUMS).read_text(encoding="utf-8", errors="replace").splitlines()
    if first.strip() != f"{FORMAT} {VERSION}":
        raise InputError(f"{name}: this archive is from a newer metamerlab. Upgrade to read it.")
    listed = {line[66:]: line[:64] for line in lines}
    present = {
        path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()
    }
    faults = []
    for key, expected in listed.items():
        if key not in present:
            faults.append(f"{key} is missing")
        elif checksum(present[key]) != expected:
            faults.append(f"{key} has changed")
    for key, path in present.items():
        # A report or a figure may be put beside the data, but nothing that an analysis reads.
        read = path.suffix.lower() in (".jsonl", ".toml", ".h5", ".gaze")
        if read and key not in listed and not path.name.startswith("."):
            faults.append(f"{key} was added")
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise InputError(
            f"{name}: this archive is damaged or was altered: {'; '.join(faults[:3])}{more}. {cure}"
        )
