"""Finding a protocol's stimuli in a set, without the photographs or the models at hand."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from metamerlab.errors import InputError
from metamerlab.formats.protocol_stimuli import ModelSettings, StimulusSettings
from metamerlab.formats.stimulus_set import Mismatch, SetHeader, Stimulus, StimulusSet


class Family(NamedTuple):
    """The metamers that differ only in their seed."""

    image: str
    model: str
    """The model's name in the protocol."""
    scaling: float


@dataclass(frozen=True)
class Selection:
    """The stimuli that one protocol shows."""

    originals: Mapping[str, Stimulus]
    """By photograph."""
    metamers: Mapping[Family, tuple[Stimulus, ...]]
    """In the order of their seeds."""
    unconverged: tuple[Stimulus, ...]
    """Those that miss the protocol's tolerances."""

    @property
    def stimuli(self) -> list[Stimulus]:
        """Originals, then metamers."""
        return [*self.originals.values(), *(s for seeds in self.metamers.values() for s in seeds)]


def stimulus_id(
    source: str, source_sha256: str, recipe: str, scaling: float | None, seed: int | None
) -> str:
    """The id under which a set holds an original (no scaling or seed) or a metamer."""
    variant = "original" if scaling is None else f"s{scaling}-{seed}"
    return f"{source}-{variant}-{source_sha256[:8]}{recipe[:8]}"


def within_tolerance(quality: Mismatch, model: ModelSettings) -> bool:
    """Whether a metamer meets these tolerances, whichever it was built to."""
    if model.model == "texture":
        second = max(quality.group_errors.values()) <= model.max_group_error
    else:
        second = quality.log_error <= model.max_log_error
    return second and quality.band_error <= model.max_band_error


def select(settings: StimulusSettings, stored: StimulusSet) -> Selection:
    """The stimuli that `settings` ask for. It is an error if the set lacks any."""
    return select_from(settings, stored.header, stored.stimuli, stored.path)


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
    return Selection(originals, metamers, tuple(unconverged))
