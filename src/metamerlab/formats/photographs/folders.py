"""The images under a folder, and those among them that a table's labels name."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from metamerlab.errors import InputError
from metamerlab.formats.photographs import SUFFIXES, check_readable, may_be_image

MAX_IMAGES = 100_000


def image_files(folder: Path) -> list[Path]:
    """Every image in a folder and below it, but for hidden ones. Unreadable ones are refused."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Check the path.")
    # The first level is listed by itself, because a recursive search does not follow links.
    below = (file for top in folder.iterdir() for file in (top, *top.rglob("*")))
    images = (
        file
        for file in below
        if may_be_image(file)
        and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(folder).parts)
    )
    files = sorted(islice(images, MAX_IMAGES + 1))
    if not files:
        raise InputError(f"{folder}: no images here. Add some (PNG, TIFF or JPEG, for instance).")
    if len(files) > MAX_IMAGES:
        raise InputError(f"{folder}: over the limit of {MAX_IMAGES:,} images. Use fewer.")
    check_readable(files, listed=True)
    return files


def label_key(label: str) -> str:
    """What is compared between labels. Signs count, since face_-30 is not face_30.

    >>> label_key("Faces\\\\Ann_-30.PNG"), label_key("007")
    ('faces/ann_-30', '7')
    """
    path = PurePosixPath(unicodedata.normalize("NFC", label).casefold().strip().replace("\\", "/"))
    text = str(path.with_suffix("") if path.suffix in SUFFIXES else path)
    # Spreadsheets drop leading zeros.
    return (text.lstrip("0") or "0") if text.isdecimal() else text


class ImageLabels:
    """Finds images by their path, by any end of it, or all at once by their folder."""

    def __init__(self, names: Iterable[str], place: Path) -> None:
        self.place = place
        self.example = ""
        self._files: dict[str, list[str]] = {}
        self._folders: dict[str, list[str]] = {}
        below: dict[tuple[str, ...], list[str]] = {}
        for name in names:
            self.example = self.example or name
            parts = tuple(name.split("/"))
            for first in range(len(parts)):
                self._files.setdefault(label_key("/".join(parts[first:])), []).append(name)
                if first:
                    below.setdefault(parts[:first], []).append(name)
        for parts, held in below.items():
            for first in range(len(parts)):
                self._folders.setdefault(label_key("/".join(parts[first:])), []).extend(held)
        self._folders = {key: list(dict.fromkeys(held)) for key, held in self._folders.items()}

    def __iter__(self) -> Iterator[str]:
        for key, names in (self._folders | self._files).items():
            yield from (key, names[0], names[0].rpartition("/")[2])

    def find(self, label: str) -> tuple[str, ...]:
        """The images that a label stands for, if any. It may have further folders before it."""
        parts = label_key(label).split("/")
        for first in range(len(parts)):
            # An image that one of these folders lacks is not its namesake in another.
            if first and label_key(parts[first - 1]) in self._folders:
                continue
            key = label_key("/".join(parts[first:]))
            if len(files := self._files.get(key, [])) > 1:
                written = label.casefold().replace("\\", "/")
                if len(exact := [x for x in files if written.endswith(x.casefold())]) == 1:
                    return tuple(exact)
                raise InputError(
                    f"{self.place}: '{label}' could be {files[0]} or {files[1]}. Give its full "
                    "name in the table, or rename one."
                )
            if found := files or self._folders.get(key):
                return tuple(found)
        return ()
