"""Finding the photographs that a protocol names."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.formats.protocol.stimuli import StimulusSettings

VAN_HATEREN = (".imc", ".iml")
VAN_HATEREN_SHAPE = (1024, 1536)
"""Those files are bare big-endian 16-bit integers, linear in luminance."""
SUFFIXES = (
    ".bmp", ".gif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".npy", ".pbm", ".pcx",
    ".pfm", ".pgm", ".png", ".pnm", ".ppm", ".qoi", ".tga", ".tif", ".tiff", ".webp", *VAN_HATEREN,
)  # fmt: skip
EMBEDDED = (
    "astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "moon", "rocket",
)  # fmt: skip
"""The photographs that come inside scikit-image, named ``skimage:NAME``."""
UNREADABLE = (
    ".arw", ".avif", ".cr2", ".cr3", ".dng", ".exr", ".hdr", ".heic", ".heif", ".jxl", ".mat",
    ".nef", ".orf", ".pef", ".psd", ".raf", ".rw2", ".srw",
)  # fmt: skip
"""Formats of photographs that are not read. Camera files would pass for their own thumbnails."""
NOT_IMAGES = (
    ".aae", ".bib", ".csv", ".db", ".doc", ".docx", ".h5", ".htm", ".html", ".ini", ".ipynb",
    ".json", ".jsonl", ".lock", ".log", ".m", ".md", ".md5", ".ods", ".odt", ".pdf", ".pp3", ".py",
    ".r", ".rst", ".rtf", ".sh", ".sha256", ".toml", ".tsv", ".txt", ".url", ".xls", ".xlsx",
    ".xml", ".xmp", ".yaml", ".yml", ".zip",
)  # fmt: skip
"""Notes, tables and scripts. Any other file among photographs is read, or else named."""
_NOTES = ("authors", "copying", "credits", "licence", "license", "makefile", "notes", "readme")
MOST_NAMED = 10


@dataclass(frozen=True)
class Photograph:
    """A file, with the name that stimuli and logs give it."""

    name: str
    path: Path
    sha256: str


def _embedded(entry: str) -> str:
    if (name := entry.removeprefix("skimage:")) not in EMBEDDED:
        raise InputError(f"'{entry}' is not embedded. Use one of {', '.join(EMBEDDED)}.")
    return name


def locate(entry: str, folder: Path) -> Path:
    """The path of ``skimage:NAME``, or of a file or folder named relative to `folder`."""
    if not entry.startswith("skimage:"):
        return folder / Path(entry).expanduser()
    name = _embedded(entry)
    return next(Path(str(resources.files("skimage") / "data")).glob(f"{name}.*"))


def may_be_image(file: Path) -> bool:
    """Whether a file in a folder of images must be accounted for."""
    if file.name.startswith(".") or file.name.lower() in _NOTES or file.is_dir():
        return False
    return file.suffix.lower() not in NOT_IMAGES


def check_readable(files: Sequence[Path], *, listed: bool = False) -> None:
    """Name the files that are not read.

    Those `listed` from a folder must have an image's suffix. One given by itself may have any.
    """
    faults = []
    expected_bytes = 2 * VAN_HATEREN_SHAPE[0] * VAN_HATEREN_SHAPE[1]
    for file in files:
        suffix = file.suffix.lower()
        if suffix in VAN_HATEREN and file.stat().st_size != expected_bytes:
            faults.append(
                f"{file}: {file.stat().st_size:,} bytes, where a van Hateren image has "
                f"{expected_bytes:,}. Download it again, or move it away."
            )
        elif suffix in UNREADABLE or (listed and suffix not in SUFFIXES):
            faults.append(
                f"{file}: this format is not read. Export it as TIFF or PNG if it is wanted, and "
                "move it away."
            )
    if len(faults) > MOST_NAMED:
        faults[MOST_NAMED:] = [f"So with {len(faults) - MOST_NAMED:,} more files."]
    if faults:
        raise InputError("\n".join(faults))


def _files(entry: str, folder: Path) -> dict[str, Path]:
    """An entry's photographs by name. An embedded one is not located, which takes scikit-image."""
    if entry.startswith("skimage:"):
        return {_embedded(entry): Path(entry)}
    path = locate(entry, folder)
    if not path.exists():
        raise InputError(f"{path}: no such photograph or folder. Check the protocol's paths.")
    files = sorted(filter(may_be_image, path.iterdir())) if path.is_dir() else [path]
    if not files:
        raise InputError(
            f"{path}: no photographs here. Add some (PNG, TIFF or JPEG, for instance), or name the "
            "subfolders that hold them."
        )
    check_readable(files, listed=path.is_dir())
    return {file.name: file for file in files}


def photograph_names(settings: StimulusSettings, folder: Path) -> list[str]:
    """The names of a protocol's photographs, without reading them. Two may not share one."""
    seen: dict[str, Path] = {}
    for entry in dict.fromkeys(settings.photographs):
        for name, path in _files(entry, folder).items():
            if name in seen:
                raise InputError(
                    f"{path}: has the same name as {seen[name]}. Rename one, or list it once."
                )
            seen[name] = path
    return list(seen)


def find(entry: str, folder: Path) -> list[Photograph]:
    """The photographs that one entry of a protocol's list stands for."""
    found = []
    for name, listed in _files(entry, folder).items():
        path = locate(entry, folder) if entry.startswith("skimage:") else listed
        with path.open("rb") as file:
            found.append(Photograph(name, path, hashlib.file_digest(file, "sha256").hexdigest()))
    return found


def find_all(settings: StimulusSettings, folder: Path) -> dict[str, list[Photograph]]:
    """The photographs of each entry. Two may not share a name."""
    photograph_names(settings, folder)
    return {entry: find(entry, folder) for entry in settings.photographs}
