"""Every experiment shows pairs of a reference and a test, at levels.

A maker describes them as a `Design`, and its set keeps a `PairList` in its notes. That of metamers
follows from the protocol. It is all that the rig and the pages need to know about them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from pydantic import Field, JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol.stimuli import short_digest
from metamerlab.formats.schema import Record, validate
from metamerlab.formats.stimulus_set import PAIRS_NOTE, StimulusSet

Name = Annotated[str, Field(min_length=1, max_length=260)]


@dataclass(frozen=True, eq=False)
class Picture:
    """An image that is drawn only when it is needed, and only once."""

    name: str
    """Unique in its design."""
    draw: Callable[..., Any]
    """From the images of `needs` to linear values in 0..1, or to a `Metamer`.

    In a tuple with either, a dict of facts found while drawing joins the stored `settings`.
    """
    needs: tuple["Picture", ...] = ()
    settings: Mapping[str, JsonValue] = field(default_factory=dict)
    """Facts to store with it. A stored picture is reused while these and its name stay the same."""


class Pair(NamedTuple):
    """Two images to tell apart. Pairs with one series, image and level are used in turn."""

    series: str
    """Each series has a psychometric curve of its own."""
    image: str
    """The one photograph that its pictures come from, or whatever else a series pools over."""
    level: float
    """Above 0. Higher is easier."""
    reference: Picture
    test: Picture


@dataclass(frozen=True)
class Design:
    """The pairs of an experiment."""

    level: str
    """What the level measures."""
    question: str
    """What the two-alternative task asks. The right answer is the interval with the test."""
    pairs: Sequence[Pair]
    background: float | None = None
    """The gray around the images. Their mean luminance if None."""
    notes: Mapping[str, JsonValue] = field(default_factory=dict)
    display: str | None = None
    """The `display_digest` of the one calibration for which the colors hold. None for any."""


class Series(NamedTuple):
    """Every one of these images is shown at every one of these levels, or scalings."""

    name: str
    levels: tuple[float, ...]
    images: tuple[str, ...]


Outline = tuple[Series, ...]


class StoredPair(Record):
    """A `Pair`, with its images' ids."""

    series: Name
    image: Name
    level: float = Field(gt=0)
    reference: str
    test: str


class PairList(Record):
    """A `Design`, as a set stores it."""

    level: Name
    question: str = Field(max_length=2000)
    background: float | None = Field(default=None, ge=0, le=1)
    pairs: tuple[StoredPair, ...] = Field(min_length=1)
    display: str | None = None

    def part(self, series: Sequence[str], levels: Sequence[float]) -> "PairList":
        """Only these series and levels. An empty list means all."""
        pairs = self.pairs
        for key, name, wanted in (("series", "series", series), ("levels", "level", levels)):
            have = list(dict.fromkeys(getattr(pair, name) for pair in pairs))
            if missing := [value for value in wanted if value not in have]:
                raise InputError(
                    f"stimuli.{key}: the stimuli have no {name} {missing[0]!r}. Use "
                    f"{', '.join(map(repr, have[:50]))}."
                )
            pairs = tuple(pair for pair in pairs if not wanted or getattr(pair, name) in wanted)
        return self.model_copy(update={"pairs": pairs})

    @property
    def ids(self) -> list[str]:
        """Of the images that are shown, each once."""
        return list(dict.fromkeys(key for p in self.pairs for key in (p.reference, p.test)))


def outline_of(pairs: Iterable[StoredPair]) -> Outline:
    """The series, in their order. It is an error if an image lacks one of its series' levels."""
    cells: dict[str, set[tuple[float, str]]] = {}
    for pair in pairs:
        cells.setdefault(pair.series, set()).add((pair.level, pair.image))
    outline = []
    for name, found in cells.items():
        levels, images = sorted({c[0] for c in found}), sorted({c[1] for c in found})
        if len(found) < len(levels) * len(images):
            raise InputError(
                f"The images of the series '{name}' differ in their levels. Give them the same "
                "levels, or a series each."
            )
        outline.append(Series(name, tuple(levels), tuple(images)))
    return tuple(outline)


def display_digest(profile: RigProfile | None) -> str:
    """Stands for all that decides the color of each drive level. Dates and names do not count."""
    parts = (profile.luminance, profile.channels, profile.spectra) if profile else (None,) * 3
    return short_digest([p and [v for _, v in p if isinstance(v, tuple)] for p in parts])


def color_faults(listed: PairList, profile: RigProfile) -> list[str]:
    """Why colors that were worked out for one display would not be the same on this one."""
    if not listed.display:
        return []
    if not (profile.channels and profile.spectra):
        return [
            "These stimuli are exact colors, and the profile lacks the channels' own curves or "
            "spectra. Run `metamerlab calibrate measure --color`, `calibrate fit` and `calibrate "
            "spectra`, and then `metamerlab build`."
        ]
    if listed.display != display_digest(profile):
        return [
            "These colors were worked out for another calibration. Run `metamerlab build` with "
            "this rig profile."
        ]
    return []


def note_name(recipe: str) -> str:
    """The note that lists the pairs made with a recipe. That of a ready set is empty."""
    return f"{PAIRS_NOTE} {recipe}".strip()


def pair_lists(stored: StimulusSet) -> dict[str, PairList]:
    """All the lists in a set, by their note's name."""
    lists = {
        name: validate(PairList, note, stored.path)
        for name, note in stored.notes().items()
        if name.partition(" ")[0] == PAIRS_NOTE
    }
    if any(key not in stored.stimuli for listed in lists.values() for key in listed.ids):
        raise InputError(f"{stored.path}: lists an image that it lacks. Make the set again.")
    return lists
