"""Finding the photographs that a protocol names."""

import hashlib
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.formats.protocol_stimuli import StimulusSettings

SUFFIXES = (
    ".bmp", ".gif", ".jpeg", ".jpg", ".npy", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
)  # fmt: skip
EMBEDDED = (
    "astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "moon", "rocket",
)  # fmt: skip
"""The photographs that come inside scikit-image, named ``skimage:NAME``."""
UNREADABLE = (".arw", ".avif", ".cr2", ".cr3", ".dng", ".exr", ".heic", ".nef", ".orf", ".raf")
"""Photographs that must not be passed over as if they were notes or thumbnails."""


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


def _files(entry: str, folder: Path) -> dict[str, Path]:
    """An entry's photographs by name. An embedded one is not located, which takes scikit-image."""
    if entry.startswith("skimage:"):
        return {_embedded(entry): Path(entry)}
    path = locate(entry, folder)
    if not path.exists():
        raise InputError(f"{path}: no such photograph or folder. Check the protocol's paths.")
    files = [path]
    if path.is_dir():
        files = sorted(
            file
            for file in path.iterdir()
            if file.suffix.lower() in SUFFIXES + UNREADABLE and not file.name.startswith(".")
        )
    if not files:
        raise InputError(f"{path}: no photographs here. Add some ({', '.join(SUFFIXES)}).")
    for file in (file for file in files if file.suffix.lower() in UNREADABLE):
        raise InputError(f"{file}: this format is not read. Export it as TIFF or PNG, and move it.")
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
