"""Finding a protocol's stimuli in a set, without the photographs or the models at hand."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Outline, PairList, Series, note_name, outline_of, pair_lists
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.stimulus_set import Mismatch, SetHeader, Stimulus, StimulusSet


class Family(NamedTuple):
    """The metamers that differ only in their seed, or the pairs of one series and level."""

    image: str
    model: str
    """The model's name in the protocol, or the series."""
    level: float
    """For metamers, the scaling."""


@dataclass(frozen=True)
class Selection:
    """The stimuli that one protocol shows."""

    originals: Mapping[str, Stimulus]
    """By photograph."""
    metamers: Mapping[Family, tuple[Stimulus, ...]]
    """In the order of their seeds."""
    unconverged: tuple[Stimulus, ...]
    """Those that miss the protocol's tolerances."""
    outline: Outline = ()
    listed: PairList | None = None
    """For stimuli other than metamers, as is `pairs`."""
    pairs: Mapping[Family, list[tuple[Stimulus, Stimulus]]] = field(default_factory=dict)
    """(reference, test)."""

    @property
    def stimuli(self) -> list[Stimulus]:
        """Originals, then metamers, or else the images of the pairs. Each comes once."""
        paired = {s.id: s for pairs in self.pairs.values() for pair in pairs for s in pair}
        made = (s for seeds in self.metamers.values() for s in seeds)
        return [*self.originals.values(), *made, *paired.values()]


def metamer_outline(settings: StimulusSettings, photographs: Iterable[str]) -> Outline:
    """A series for each model."""
    images = tuple(sorted(photographs))
    return tuple(Series(m.name, tuple(sorted(m.scalings)), images) for m in settings.models)


def stimulus_id(
    source: str, source_sha256: str, recipe: str, scaling: float | None, seed: int | None
) -> str:
    """The id under which a set holds an original (no scaling or seed) or a metamer."""
    variant = "original" if scaling is None else f"s{scaling}-{seed}"
    return f"{source}-{variant}-{source_sha256[:8]}{recipe[:8]}"


def within_tolerance(quality: Mismatch, model: ModelSettings) -> bool:
    """Whether a metamer meets these tolerances, whichever it was built to."""
    limits = model.limits(quality.group_errors)
    return (
        quality.band_error <= limits.max_band_error
        and quality.log_error <= limits.max_log_error
        and all(error <= limits.max_group_error for error in quality.group_errors.values())
    )


def select(settings: StimulusSettings, stored: StimulusSet) -> Selection:
    """The stimuli that `settings` ask for. It is an error if the set lacks any."""
    if not settings.paired:
        return select_from(settings, stored.header, stored.stimuli, stored.path)
    listed = pair_lists(stored).get(note_name(settings.maker_recipe()))
    if listed is None and settings.maker:
        raise InputError(
            f"{stored.path}: has no {settings.maker} stimuli with the protocol's settings. Run "
            "`metamerlab build` on this protocol."
        )
    if listed is None:
        raise InputError(
            f"{stored.path}: not a ready set, as `stim` and `probe` write them. Show it with the "
            "protocol that it was built from."
        )
    if stored.header.color != settings.color:
        cure = f"Set stimuli.color = {str(stored.header.color).lower()}."
        raise InputError(f"{stored.path}: is {'gray' if settings.color else 'in color'}. {cure}")
    return select_pairs(settings, listed, stored.stimuli)


def select_pairs(
    settings: StimulusSettings, listed: PairList, index: Mapping[str, Stimulus]
) -> Selection:
    """`select`, from a list of pairs."""
    listed = listed.part(settings.series, () if settings.maker else settings.levels)
    pairs: dict[Family, list[tuple[Stimulus, Stimulus]]] = {}
    for pair in listed.pairs:
        family = Family(pair.image, pair.series, pair.level)
        pairs.setdefault(family, []).append((index[pair.reference], index[pair.test]))
    shown = (index[key] for key in listed.ids)
    unconverged = tuple(s for s in shown if s.quality and not s.quality.converged)
    return Selection({}, {}, unconverged, outline_of(listed.pairs), listed, pairs)


def select_from(
    settings: StimulusSettings, header: SetHeader, index: Mapping[str, Stimulus], path: Path
) -> Selection:
    """`select`, for a set that is not yet one file."""
    cure = "Run `metamerlab build` on this protocol."
    photographs: dict[str, str] = {}
    for entry in settings.photographs:
        if entry not in header.photographs:
            raise InputError(f"{path}: nothing was built from '{entry}'. {cure}")
        photographs |= header.photographs[entry]

    def find(name: str, recipe: str, scaling: float | None, seed: int | None) -> Stimulus:
        key = stimulus_id(name, photographs[name], recipe, scaling, seed)
        if key not in index:
            what = "original" if scaling is None else f"metamer at scaling {scaling}, seed {seed},"
            raise InputError(f"{path}: no {what} of '{name}' with the protocol's settings. {cure}")
        return index[key]

    originals = {name: find(name, settings.recipe(None), None, None) for name in photographs}
    metamers, unconverged = {}, []
    for model in settings.models:
        recipe = settings.recipe(model)
        for name in photographs:
            for scaling in model.scalings:
                seeds = tuple(find(name, recipe, scaling, k) for k in range(settings.seeds))
                metamers[Family(name, model.name, scaling)] = seeds
                unconverged += [
                    s for s in seeds if s.quality and not within_tolerance(s.quality, model)
                ]
    return Selection(originals, metamers, tuple(unconverged), metamer_outline(settings, originals))
