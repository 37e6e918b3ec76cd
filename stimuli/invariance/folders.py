"""Whose view each of a lab's images is, from their folders and names or from a table."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from metamerlab.errors import InputError
from metamerlab.formats.photographs.folders import image_files

MIN_IDENTITIES, MAX_VIEWS = 4, 1000
IMAGE = ("image", "file", "filename", "path", "stimulus")
IDENTITY = ("identity", "id", "person", "subject", "object")
ANGLE = ("angle_deg", "angle", "yaw_deg", "yaw", "azimuth", "rotation")
_MARK = r"(?:yaw|azimuth|angle|rot(?:ation)?)"
_NUMBER = (
    r"(?P<signs>[-+]*)(?:(?<![a-z])(?P<side>(?:left|right|minus|plus|neg|pos)[ _-]?|[lrmp]))?"
    r"(?P<size>\d+(?:\.\d+)?)[ _]?(?P<unit>deg(?:rees)?|°)?"
    r"(?:[ _-]?(?P<after>left|right|[lr])(?![a-z]))?"
)
_FRONT = r"(?<![a-z])(?:front(?:al)?|cent(?:er|re)|straight)$"
_VIEW = rf"(?<![a-z])(?:front(?:al)?|left|right|profile|view|pose|cam(?:era)?|deg|{_MARK})(?![a-z])"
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


def _numbered(name: str) -> re.Match[str] | None:
    """The number that follows a word such as yaw, or else is marked as degrees, or else is last."""
    forms = rf"(?<![a-z]){_MARK}[ _=]?{_NUMBER}", f"{_NUMBER}(?(unit)|$)"
    return re.search(forms[0], name) or re.search(forms[1], name)


def read_names(names: Sequence[str]) -> tuple[list[str], list[float] | None]:
    """What precedes the view in each name, and the angles if they are plainly degrees.

    >>> read_names(["ann_L30", "ann_frontal", "Ann_R30"])
    (['ann', 'ann', 'ann'], [-30.0, 0.0, 30.0])
    >>> read_names(["ann-1", "ann-2", "bo-1"])
    (['ann', 'ann', 'bo'], None)
    """
    names = [name.casefold().replace("−", "-").strip() for name in names]
    while len(ends := {name.rpartition("_")[1:] for name in names}) == 1 and ends.pop()[0]:
        names = [name.rpartition("_")[0] for name in names]
    fronts = [re.search(_FRONT, name) for name in names]
    found = [front or _numbered(name) for front, name in zip(fronts, names, strict=True)]
    owners = [(x.string[: x.start()] if x else "").strip(" _.-") for x in found]
    numbers = [x for x, front in zip(found, fronts, strict=True) if x and not front]
    if not all(found) or not numbers:
        return owners, None
    # A hyphen that comes before every number is no minus sign.
    skip = all(x["signs"].startswith("-") for x in numbers)

    def value(x: re.Match[str]) -> float:
        left = (x["side"] or x["after"] or "r")[0] in "lmn" or "-" in x["signs"][skip:]
        return float(x["size"]) * (-1 if left else 1) + 0.0

    values = [0.0 if front or not x else value(x) for x, front in zip(found, fronts, strict=True)]
    low, high = min(values), max(values)
    marked = all(x["unit"] or re.match(_MARK, x[0]) for x in numbers)
    plain = max(high, -low) >= 10 and (low < 0 < high or not any(x % 5 for x in values))
    # From 0 to 180, the front could be at 0 or at 90.
    if not (marked or plain) or max(high, -low) > 360 or (low >= 0 and 135 < high <= 180):
        return owners, None
    return owners, values


def _check_names(folder: Path, owners: Sequence[str]) -> None:
    """Refuse ann_happy, ann_sad, bo_happy..., which put one person on both sides of a test."""
    words = [re.findall(r"[ _-]*[^ _-]+", owner) for owner in sorted(set(owners))]
    for cut in range(1, max(map(len, words))):
        halves = [("".join(each[:cut]), "".join(each[cut:])) for each in words]
        heads, tails = (Counter(each) for each in zip(*halves, strict=True))
        crossed = [(head, tail) for head, tail in halves if heads[head] > 1 and tails[tail] > 1]
        if len(heads) >= MIN_IDENTITIES and len(crossed) > len(words) / 2:
            head, tail = max(crossed, key=lambda each: bool(each[1]))
            raise InputError(f"{folder}: an identity could be {head} or {head}{tail}. {_CURE}")


def _check_folders(folder: Path, parts: Sequence[tuple[str, ...]], angled: bool) -> None:
    """Refuse first folders that may be views, or groups of identities."""
    tops = sorted({each[0] for each in parts})
    numbers = [re.fullmatch(r"\D*(\d+)\D*", top) for top in tops]
    stepped = all(x and int(x[1]) % 5 == 0 and int(x[1]) <= 360 for x in numbers)
    worded = sum(bool(re.search(_VIEW, top.casefold())) for top in tops) > len(tops) / 2
    if worded or (stepped and not angled):
        raise InputError(f"{folder}: {tops[0]} to {tops[-1]} may be views, not identities. {_CURE}")
    # Names such as ann/sad/ann_30.png say whose the images are.
    deep = [x for x in parts if len(x) > 2 and not x[-1].casefold().startswith(x[0].casefold())]
    inner = sorted({each[:2] for each in deep})
    if len(inner) > len({top for top, _ in inner}):
        raise InputError(f"{folder}: an identity could be {' or '.join(inner[0])}. {_CURE}")


def _from_folder(folder: Path) -> tuple[list[Path], list[str], list[float] | None]:
    files = image_files(folder)
    for name, count in Counter(file.with_suffix("") for file in files).items():
        if count > 1:
            raise InputError(
                f"{name}: is there in {count} formats, and would meet itself. Keep one."
            )
    parts = [file.relative_to(folder).parts for file in files]
    while all(len(each) > 1 and each[0] == parts[0][0] for each in parts):
        parts = [each[1:] for each in parts]
    owners, angles = read_names([file.stem for file in files])
    loose = [file for file, each in zip(files, parts, strict=True) if len(each) == 1]
    if not loose:
        folders = [each[0] for each in parts]
        prefixes, turns = read_names(folders)
        same = angles == turns and all(owners)
        signed = turns and min(turns) < 0
        if turns and min(turns) <= 0 and len(set(prefixes)) == 1 and (same or signed or not angles):
            # A folder for each angle, where the names may repeat it.
            for each in (each for each in parts if len(each) > 2 and not same):
                raise InputError(f"{folder}: an identity could be {' or '.join(each[1:])}. {_CURE}")
            owners = owners if same else [file.stem.casefold() for file in files]
            _check_names(folder, owners)
            return files, owners, turns
        _check_folders(folder, parts, angles not in (None, turns) and len(set(angles or ())) > 1)
        return files, folders, angles
    if len(loose) < len(files):
        raise InputError(f"{loose[0]}: is in no identity's folder. Move it into one, or away.")
    for file in (file for file, owner in zip(files, owners, strict=True) if not owner):
        raise InputError(
            f"{file}: the name must give an identity and then a view, as in ann_-30.png. Or use a "
            "folder for each identity, or a table with columns image, identity and angle_deg."
        )
    _check_names(folder, owners)
    return files, owners, angles


def _from_table(path: Path) -> tuple[list[Path], list[str], list[float] | None]:
    import numpy as np

    from metamerlab.formats.tables import read_table

    table = read_table(path, (*IMAGE, *IDENTITY, *ANGLE))
    image, identity, angle = table.require(*IMAGE), table.require(*IDENTITY), table.find(*ANGLE)
    files = [path.parent / name.replace("\\", "/") for name in table.text(image)]
    absent = np.array([not file.is_file() for file in files])
    table.refuse(image, absent, "is no file. Give its path from the table's folder")
    owners = table.text(identity)
    table.refuse(identity, np.asarray(owners == ""), "is no name. Fill it in, or delete the row")
    angles = table.numbers(angle).tolist() if angle else None
    folded, first = [owner.casefold() for owner in owners], dict[Path, object]()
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
            f"{MIN_IDENTITIES} are needed. Use a folder for each, names such as ann_-30.png, or a "
            "table with columns image, identity and angle_deg."
        )
    for owner in (owner for owner, views in kept.items() if len(views) > MAX_VIEWS):
        raise InputError(f"{source}: {owner} is over the limit of {MAX_VIEWS:,} views. Use fewer.")
    notes = []
    if single := sorted(found.keys() - kept.keys()):
        notes.append(f"{len(single)} with only one view were left out: {', '.join(single[:10])}.")
    if not angles:
        notes.append(
            "The angles are not all plainly degrees from the front, so views are tested together. "
            "To give them, use names such as ann_-30.png, or a table with a column angle_deg."
        )
    return Listed(kept, tuple(notes))
