"""Finding the photographs that a protocol names."""

import hashlib
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.formats.protocol_stimuli import StimulusSettings

SUFFIXES = (
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".npy",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
)
EMBEDDED = (
    "astronaut",
    "brick",
    "camera",
    "chelsea",
    "coffee",
    "grass",
    "gravel",
    "moon",
    "rocket",
)
"""The photographs that come inside scikit-image, named ``skimage:NAME``."""
UNREADABLE = (".arw", ".avif", ".cr2", ".cr3", ".dng", ".exr", ".heic", ".nef", ".orf", ".raf")
"""Photographs that must not be passed over as if they were notes or thumbnails."""


@dataclass(frozen=True)
class Photograph:
    """A file, with the name that stimuli and logs give it."""

    name: str
    path: Path
    sha256: str


def locate(entry: str, folder: Path) -> Path:
    """The path of ``skimage:NAME``, or of a file or folder named relative to `folder`."""
    if not entry.startswith("skimage:"):
        return folder / Path(entry).expanduser()
    name = entry.removeprefix("skimage:")
    if name not in EMBEDDED:
        raise InputError(f"'{entry}' is not embedded. Use one of {', '.join(EMBEDDED)}.")
    return next(Path(str(resources.files("skimage") / "data")).glob(f"{name}.*"))


def find(entry: str, folder: Path) -> list[Photograph]:
    """The photographs that one entry of a protocol's list stands for."""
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
    found = []
    for file in files:
        if file.suffix.lower() in UNREADABLE:
            raise InputError(
                f"{file}: this format is not read. Export it as TIFF or PNG, and move it."
            )
        with file.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").hexdigest()
        found.append(
            Photograph(file.stem if entry.startswith("skimage:") else file.name, file, digest)
        )
    return found


def find_all(settings: StimulusSettings, folder: Path) -> dict[str, list[Photograph]]:
    """The photographs of each entry. Two may not share a name."""
    found = {entry: find(entry, folder) for entry in settings.photographs}
    seen: dict[str, Path] = {}
    for photograph in (photograph for listed in found.values() for photograph in listed):
        if photograph.name in seen:
            raise InputError(
                f"{photograph.path}: has the same name as {seen[photograph.name]}. "
                "Rename one, or list it once."
            )
        seen[photograph.name] = photograph.path
    return found
