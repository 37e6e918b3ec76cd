"""From a `Design` to a stimulus set, and to a protocol that shows it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing
from metamerlab.formats.pairs import Design, PairList, Picture, note_name, outline_of
from metamerlab.formats.protocol.stimuli import short_digest
from metamerlab.formats.schema import software_versions, validate
from metamerlab.formats.stimulus_set import (
    Quality,
    SetHeader,
    Stimulus,
    StimulusSet,
    StoredImage,
    pixel_facts,
)
from metamerlab.formats.stimulus_set.store import Store, discard_damaged_shards, sole_writer
from metamerlab.geometry import Geometry, extent_deg, offset_deg
from metamerlab.progress import Progress

MAX_PAIRS = 100_000
STARTER_TRIALS = 40
"""At each level of each series, in a protocol that `write_ready` starts."""


class PictureList(NamedTuple):
    """A design whose pictures have their ids."""

    listed: PairList
    pictures: dict[str, tuple[Picture, tuple[str, ...]]]
    """With the ids of the pictures that each needs, which come before it."""
    roles: dict[str, dict[str, JsonValue]]
    """What the index says of those that are in a pair."""
    notes: Mapping[str, JsonValue]
    check: Callable[[], None] = lambda: None
    """Refuses what would stop a picture from being drawn. It may need the synthesis extra."""

    def lacking(self, store: Store) -> dict[str, tuple[str, ...]]:
        """Those that `store` lacks or has damaged, in order, with the ids that each needs."""
        lacking: dict[str, tuple[str, ...]] = {}
        for key, (_, needs) in self.pictures.items():
            # A damaged picture may come out otherwise when it is drawn again.
            if not store.holds(key, needs) or any(needed in lacking for needed in needs):
                lacking[key] = needs
        return lacking

    def draw(
        self, key: str, needs: Sequence[StoredImage], geometry: Geometry, color: bool
    ) -> StoredImage:
        """One picture, from those that it needs."""
        picture, _ = self.pictures[key]
        drawn = picture.draw(*(needed.image.copy() for needed in needs))
        drawn, measured = drawn if isinstance(drawn, tuple) else (drawn, {})
        # What is made from an unconverged synthesis is unconverged too.
        quality = next((s.quality for s, _ in needs if s.quality and not s.quality.converged), None)
        if hasattr(drawn, "summary"):
            quality = Quality.model_validate(drawn.summary())
            drawn = drawn.image
        image = np.asarray(drawn, np.float32)
        shape = (*geometry.shape, 3) if color else geometry.shape
        if image.shape == geometry.shape != shape:
            image = np.repeat(image[..., None], 3, 2)
        if image.shape != shape or not 0 <= image.min() <= image.max() <= 1:
            raise InputError(
                f"{picture.name}: has shape {image.shape} and values from {image.min():g} to "
                f"{image.max():g}, where the set needs {shape} and 0 to 1."
            )
        facts = {"id": key, "quality": quality, "settings": dict(picture.settings) | measured}
        facts |= pixel_facts(image) | self.roles.get(key, {"source": picture.name})
        return StoredImage(validate(Stimulus, facts, picture.name), image)


def listing(design: Design, salt: Callable[[str], str] = lambda _: "") -> PictureList:
    """Check a design, and give its pictures ids that change whenever their pixels would.

    For a pair's `image`, `salt` gives a digest of all that shapes its pictures besides their own
    names and settings.
    """
    if len(design.pairs) > MAX_PAIRS:
        raise InputError(f"{len(design.pairs):,} pairs are over the limit of {MAX_PAIRS:,}.")
    pictures: dict[str, tuple[Picture, tuple[str, ...]]] = {}

    @cache
    def enter(picture: Picture, image: str) -> str:
        needs = tuple(enter(needed, image) for needed in picture.needs)
        key = f"{picture.name}-{short_digest([salt(image), dict(picture.settings), needs])[:12]}"
        pictures.setdefault(key, (picture, needs))
        return key

    pairs = [
        p._asdict() | {"reference": enter(p.reference, p.image), "test": enter(p.test, p.image)}
        for p in design.pairs
    ]
    facts = {name: getattr(design, name) for name in PairList.model_fields}
    listed = validate(PairList, facts | {"pairs": pairs}, "The design")
    outline_of(listed.pairs)
    roles: dict[str, dict[str, JsonValue]] = {}
    for pair in reversed(listed.pairs):
        roles.setdefault(pair.reference, {"source": pair.image})
        roles[pair.test] = {"source": pair.image, "model": pair.series, "level": pair.level}
    return PictureList(listed, pictures, roles, design.notes)


def refuse_twins(listed: PairList, stimuli: Mapping[str, Stimulus]) -> None:
    """A trial with no right answer, or two levels that look the same, would bend the curve."""
    levels: dict[tuple[str, ...], float] = {}
    for pair in listed.pairs:
        reference, test = (stimuli[key].pixel_sha256 for key in (pair.reference, pair.test))
        first = levels.setdefault((pair.series, reference, test), pair.level)
        if reference == test or first != pair.level:
            other = "the reference" if reference == test else f"at {first:g}"
            raise InputError(
                f"{pair.series}, {pair.image}: at {listed.level} {pair.level:g}, the test is the "
                f"same image as {other}. Use other levels, or more pixels."
            )


def write_ready(
    path: Path | str,
    design: Design | PictureList,
    geometry: Geometry,
    *,
    color: bool = False,
    task: str = "2afc",
    replace: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Write a design as a set, and beside it a protocol that shows it, unless one is there.

    Parameters
    ----------
    path
        The set, ending in ``.h5``. The protocol has the same stem, and its path is returned.
    design
        With a salted `PictureList`, a call that was stopped goes on where it was.
    color
        Whether the images are RGB.
    replace
        Allows `path` to be a set that this function wrote before.
    """
    path = Path(path)
    check_ready_path(path, replace=replace)
    path.parent.mkdir(parents=True, exist_ok=True)
    with sole_writer(path):
        discard_damaged_shards(path)
        if isinstance(design, Design):
            design = listing(design)
            Store(path.absolute(), afresh=True).tidy()
        header = SetHeader(geometry=geometry, color=color, software=software_versions("numpy"))
        with closing(Store(path.absolute(), afresh=True)) as store:
            if lacking := design.lacking(store):
                design.check()
            for made, (key, needs) in enumerate(lacking.items(), 1):
                rows = [store.stimuli[needed] for needed in needs]
                images = [StoredImage(row, store.pixels(row)) for row in rows]
                store.add(header, *design.draw(key, images, geometry, color))
                if progress:
                    progress(made, len(lacking))
        listed = design.listed
        refuse_twins(listed, store.stimuli)
        store.stimuli = {key: store.stimuli[key] for key in design.pictures}
        store.merge(header, {**design.notes, note_name(""): listed.model_dump(mode="json")})
        store.tidy()
    if not (protocol := path.with_suffix(".toml")).exists():
        with replacing(protocol) as temporary:
            temporary.write_text("\n".join(_starter(path, header, listed, task)), encoding="utf-8")
    return protocol


def check_ready_path(path: Path, *, replace: bool) -> None:
    """Refuse, before slow work begins, a name that `write_ready` would refuse."""
    if path.suffix.lower() != ".h5":
        raise InputError(f"{path}: the name of a stimulus set must end in .h5.")
    if path.exists():
        with StimulusSet(path) as old:
            if note_name("") not in old.notes():
                raise InputError(f"{path}: this holds other stimuli. Choose another name.")
        if not replace:
            raise InputError(
                f"{path}: already exists. Choose another name, or give --replace if no observer "
                "has seen it."
            )


def _starter(path: Path, header: SetHeader, listed: PairList, task: str) -> Iterator[str]:
    import tomlkit

    geometry, outline = header.geometry, outline_of(listed.pairs)
    ppd, (row, column) = geometry.pixels_per_degree, geometry.fixation
    offsets_px = column - geometry.center[1], geometry.center[0] - row
    stimuli = {
        "set": path.name,
        "width_deg": round(extent_deg(geometry.width_px, ppd), 4),
        "height_deg": round(extent_deg(geometry.height_px, ppd), 4),
        "fixation_deg": [round(offset_deg(px, ppd), 4) for px in offsets_px],
        "projection": geometry.projection,
        "color": header.color,
    }
    # One level gives no curve.
    graded = [series for series in outline if len(series.levels) > 1] or outline
    if left_out := [series.name for series in outline if series not in graded]:
        yield f"# The set also has these series, at one level each: {json.dumps(left_out)}"
        stimuli["series"] = [series.name for series in graded]
    repeats = -(-STARTER_TRIALS // min(len(series.images) for series in graded))
    yield tomlkit.dumps(
        {
            "format": "metamerlab-protocol",
            "version": 1,
            "name": path.stem[:100],
            "stimuli": stimuli,
            "task": {"kind": task},
            "blocks": {"repeats": repeats, "practice_trials": 10, "schedule": "constant"},
        }
    )
