"""Whose view each of a lab's images is: IDENTITY/VIEW.png or IDENTITY_VIEW.png, or a table."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from metamerlab.errors import InputError
from metamerlab.formats.photographs.folders import image_files

MIN_IDENTITIES = 4
MAX_VIEWS = 1000
IMAGE = ("image", "file", "filename", "path", "stimulus")
IDENTITY = ("identity", "id", "person", "subject", "object")
ANGLE = ("angle_deg", "angle", "yaw_deg", "yaw", "azimuth", "rotation")
_NAME = re.compile(r"(?:(?P<identity>[^\s_.-]+)_)?(?P<number>[-+]?\d+(?:\.\d+)?)")
"""Such as ann_-30, or -30 alone. With ann_sad_30, nobody could tell where the identity ends."""
_VIEW_WORDS = {"front", "frontal", "left", "right", "profile", "view", "pose", "cam", "camera"}
_VIEW_WORDS |= {"deg", "yaw", "azimuth", "angle", "rot", "rotation"}
_CURE = "Use a folder for each identity, or a table with columns image, identity and angle_deg."


class View(NamedTuple):
    """One image of an identity. Its angle is NaN if unknown."""

    path: Path
    angle_deg: float


@dataclass(frozen=True)
class Listed:
    """Each identity's views, in the order of their angles."""

    identities: dict[str, list[View]]
    notes: tuple[str, ...]


def _may_be_a_view(folder: str) -> bool:
    """Whether a folder is named like 45, -22.5 or left, and so perhaps not for an identity."""
    number = re.fullmatch(r"\D*(\d+)\D*", folder)
    stepped = number and int(number[1]) % 5 == 0 and int(number[1]) <= 360
    worded = _VIEW_WORDS.intersection(re.findall("[a-z]+", folder.casefold()))
    return bool(stepped or worded or re.match(r"[-+]\d|\d+\.\d+$", folder))


def _identity(file: Path, folder: Path, flat: bool) -> str:
    *folders, _ = file.relative_to(folder).parts
    if flat:
        name = _NAME.fullmatch(file.stem)
        if not name or not name["identity"]:
            raise InputError(f"{file}: the name is not one word and a number (ann_-30). {_CURE}")
        return name["identity"].casefold()
    if not folders:
        raise InputError(f"{file}: is in no identity's folder. Move it into one, or away.")
    if len(folders) > 1:
        raise InputError(f"{file}: its identity could be {' or '.join(folders)}. {_CURE}")
    return folders[0]


def _angles(files: list[Path]) -> list[float] | None:
    """The numbers in the names, if a sign shows that they are degrees and not a count of frames."""
    numbers = [name["number"] for file in files if (name := _NAME.fullmatch(file.stem))]
    if len(numbers) < len(files) or not any(number[0] in "+-" for number in numbers):
        return None
    return [float(number) for number in numbers]


def _from_folder(folder: Path) -> tuple[list[Path], list[str], list[float] | None]:
    files = image_files(folder)
    for name, count in Counter(file.with_suffix("") for file in files).items():
        if count > 1:
            raise InputError(
                f"{name}: is there in {count} formats, and would meet itself. Keep one."
            )
    flat = all(file.parent == folder for file in files)
    owners = [_identity(file, folder, flat) for file in files]
    names = sorted(set(owners))
    if not flat and sum(map(_may_be_a_view, names)) > len(names) / 2:
        raise InputError(
            f"{folder}: {names[0]} to {names[-1]} may be views, not identities. {_CURE}"
        )
    return files, owners, _angles(files)


def _from_table(path: Path) -> tuple[list[Path], list[str], list[float] | None]:
    import numpy as np

    from metamerlab.formats.tables import read_table

    table = read_table(path, (*IMAGE, *IDENTITY, *ANGLE))
    image = table.require(*IMAGE)
    identity = table.require(*IDENTITY)
    angle = table.find(*ANGLE)
    files = [path.parent / name.replace("\\", "/") for name in table.text(image)]
    absent = np.array([not file.is_file() for file in files])
    table.refuse(image, absent, "is no file. Give its path from the table's folder")
    owners = table.text(identity)
    table.refuse(identity, np.asarray(owners == ""), "is no name. Fill it in, or delete the row")
    angles = table.numbers(angle).tolist() if angle else None
    folded = [owner.casefold() for owner in owners]
    first: dict[Path, object] = {}
    rows = zip(files, zip(folded, angles or folded, strict=True), strict=True)
    twice = np.array([first.setdefault(file, view) != view for file, view in rows])
    table.refuse(image, twice, "is listed above with another identity or angle. Delete one row")
    return files, folded, angles


def list_views(source: Path | str) -> Listed:
    """The images of a folder or a table, by identity. None is opened."""
    source = Path(source)
    if not source.exists():
        raise InputError(f"{source}: no such folder or table. Check the path.")
    files, owners, angles = _from_folder(source) if source.is_dir() else _from_table(source)
    found: dict[str, list[View]] = {}
    for k, (file, owner) in enumerate(zip(files, owners, strict=True)):
        angle = math.remainder(angles[k], 360) if angles else math.nan
        found.setdefault(owner, []).append(View(file, angle))
    kept = {
        owner: sorted(set(views), key=lambda view: (view.angle_deg if angles else 0, view.path))
        for owner, views in sorted(found.items())
        if len(set(views)) > 1
    }
    if len(kept) < MIN_IDENTITIES:
        raise InputError(
            f"{source}: {len(kept)} identities have two views or more ({', '.join(kept)}), and "
            f"{MIN_IDENTITIES} are needed. {_CURE}"
        )
    most = max(kept, key=lambda owner: len(kept[owner]))
    if len(kept[most]) > MAX_VIEWS:
        raise InputError(f"{source}: {most} is over the limit of {MAX_VIEWS:,} views. Use fewer.")
    notes = []
    if single := sorted(found.keys() - kept.keys()):
        notes.append(f"{len(single)} with only one view were left out: {', '.join(single[:10])}.")
    if not angles:
        notes.append(
            "No angles are given, so views are tested together. To give degrees from the front, "
            "use signs, as in ann/-30.png and ann/+30.png, or a table with a column angle_deg."
        )
    return Listed(kept, tuple(notes))
