"""Finding a protocol's stimuli in a set, without the photographs or the models at hand."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, cycle, product
from pathlib import Path
from typing import NamedTuple

from metamerlab.errors import InputError
from metamerlab.formats.pairs import (
    Outline,
    PairList,
    Series,
    StoredPair,
    note_name,
    outline_of,
    pair_lists,
)
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.session import Comparison
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.stimulus_set import Mismatch, SetHeader, Stimulus, StimulusSet

Pairs = list[tuple[Stimulus, Stimulus]]


class Family(NamedTuple):
    """The pairs that differ only in their seed."""

    image: str
    model: str
    """The model's name in the protocol, or the series."""
    level: float
    """For metamers, the scaling."""


@dataclass(frozen=True)
class Selection:
    """The stimuli that one protocol shows."""

    listed: PairList = field(repr=False)
    stimuli: list[Stimulus] = field(repr=False)
    pairs: Mapping[Family, Pairs] = field(repr=False)
    """(reference, test), or (original, metamer), in the order of their seeds."""
    unconverged: tuple[Stimulus, ...] = field(repr=False)
    """Those that miss the protocol's tolerances."""
    outline: Outline

    @property
    def originals(self) -> dict[str, Stimulus]:
        """The photographs that metamers were made of, by name."""
        return {s.source: s for s in self.stimuli if s.source_sha256 and s.model is None}

    @cached_property
    def by_level(self) -> dict[tuple[str, float], Pairs]:
        """The pairs of every image together, by series and level."""
        merged: dict[tuple[str, float], Pairs] = {}
        for family, pairs in self.pairs.items():
            merged.setdefault((family.model, family.level), []).extend(pairs)
        return merged

    def compared(self, family: Family, comparison: Comparison) -> Pairs:
        """The pairs that a cell's trials use in turn."""
        if comparison == "synth_vs_synth":
            return list(combinations([test for _, test in self.pairs[family]], 2))
        return self.pairs[family]


def metamer_outline(settings: StimulusSettings, photographs: Iterable[str]) -> Outline:
    """A series for each model."""
    images = tuple(sorted(photographs))
    return tuple(Series(m.name, tuple(sorted(m.scalings)), images) for m in settings.models)


def stimulus_id(
    source: str,
    source_sha256: str,
    recipe: str,
    scaling: float | None = None,
    seed: int | None = None,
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


def metamer_pairs(settings: StimulusSettings, photographs: Mapping[str, str]) -> PairList:
    """Each photograph against each of its metamers. Takes the photographs' hashes by name."""
    pairs = []
    for model, (name, sha256) in product(settings.models, photographs.items()):
        original = stimulus_id(name, sha256, settings.recipe(None))
        recipe = settings.recipe(model)
        for scaling, seed in product(model.scalings, range(settings.seeds)):
            test = stimulus_id(name, sha256, recipe, scaling, seed)
            pairs.append(
                StoredPair(
                    series=model.name, image=name, level=scaling, reference=original, test=test
                )
            )
    return PairList(level="scaling", question="Which one was made by a computer?", pairs=(*pairs,))


def select(settings: StimulusSettings, stored: StimulusSet) -> Selection:
    """The stimuli that `settings` ask for. It is an error if the set lacks any."""
    if settings.paired:
        listed = _noted_pairs(settings, stored)
    else:
        listed = built_metamers(settings, stored.header, stored.stimuli, stored.path)
    return select_from(settings, listed, stored.stimuli)


def _noted_pairs(settings: StimulusSettings, stored: StimulusSet) -> PairList:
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
    return listed.part(settings.series, () if settings.maker else settings.levels)


def built_metamers(
    settings: StimulusSettings, header: SetHeader, index: Mapping[str, Stimulus], path: Path
) -> PairList:
    """`metamer_pairs` of the photographs that a set was built from, if it has them all."""
    cure = "Run `metamerlab build` on this protocol."
    if settings.ready:  # Imported.
        cure = "List only the images, scalings and number of seeds that were imported."
    photographs: dict[str, str] = {}
    for entry in settings.photographs:
        if entry not in header.photographs:
            raise InputError(f"{path}: nothing was built from '{entry}'. {cure}")
        photographs |= header.photographs[entry]
    listed = metamer_pairs(settings, photographs)
    for pair, seed in zip(listed.pairs, cycle(range(settings.seeds))):
        if pair.reference not in index or pair.test not in index:
            metamer = f"metamer at scaling {pair.level}, seed {seed},"
            what = metamer if pair.reference in index else "original"
            raise InputError(
                f"{path}: no {what} of '{pair.image}' with the protocol's settings. {cure}"
            )
    return listed


def select_from(
    settings: StimulusSettings, listed: PairList, index: Mapping[str, Stimulus]
) -> Selection:
    """`select`, from a list of pairs."""
    pairs: dict[Family, Pairs] = {}
    for pair in listed.pairs:
        family = Family(pair.image, pair.series, pair.level)
        pairs.setdefault(family, []).append((index[pair.reference], index[pair.test]))
    if settings.paired:
        stimuli = [index[key] for key in listed.ids]
        unconverged = [s for s in stimuli if s.quality and not s.quality.converged]
    else:
        # Logs hash this list, in which metamers that two models share come twice.
        originals = [index[key] for key in dict.fromkeys(pair.reference for pair in listed.pairs)]
        stimuli = originals + [index[pair.test] for pair in listed.pairs]
        models = {model.name: model for model in settings.models}
        made = ((index[pair.test], models[pair.series]) for pair in listed.pairs)
        unconverged = [s for s, m in made if s.quality and not within_tolerance(s.quality, m)]
    return Selection(listed, stimuli, pairs, tuple(unconverged), outline_of(listed.pairs))
