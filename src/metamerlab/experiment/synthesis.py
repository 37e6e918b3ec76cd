"""Which synthesis made a set's metamers, and how much they keep of their photographs."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Literal

from pydantic import JsonValue

from metamerlab.experiment.selection import Pairs, Selection
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.schema import Record, validate
from metamerlab.formats.stimulus_set import Profile, Stimulus, StimulusSet
from metamerlab.registry import OWN, POOLED, is_built_on_texture

Synthesis = Literal["earlier", "sampled", "apart", "imported"]
"""Metamers of two kinds never belong in one curve. The earlier kind can no longer be made."""
LIKENESS_NOTE = "likeness"


class Likeness(Record):
    """Correlations of two images, by the period in pixels at each octave's center."""

    by_ring: dict[int, Profile]
    outer: dict[int, float]
    """Over the outer half of the field."""


class LikenessNote(Record):
    """What a set holds besides each metamer's own `Quality`, by `likeness_key`."""

    pairs: dict[str, Likeness] = {}


class LikenessSummary(Record):
    """The means over photographs and seeds, for one model at one scaling."""

    model: str
    scaling: float
    synthesis: Synthesis
    to_photograph: Likeness
    between_seeds: Likeness | None
    """None with one seed."""


def unrecorded_kind(model: ModelSettings) -> Synthesis:
    """The kind of this model's metamers in a set or a log that does not say."""
    if model.imported:
        return "imported"
    # A log does not tell what an own model is built on.
    may_differ = model.kind.has_earlier_kind or model.source
    return "earlier" if may_differ and model.start == "noise" else "sampled"


def kind_of(metamer: Stimulus, model: ModelSettings) -> Synthesis:
    """Which synthesis made a stored metamer of this model."""
    if metamer.quality and metamer.quality.synthesis != "earlier":
        return metamer.quality.synthesis
    return unrecorded_kind(model)


def cannot_be_repeated(metamer: Stimulus) -> bool:
    """Whether it is of the earlier kind, and today's synthesis would give another."""
    quality = metamer.quality
    if not quality or quality.synthesis != "earlier" or metamer.settings.get("start") != "noise":
        return False
    kind = POOLED.get(metamer.model or "", OWN)
    return kind.has_earlier_kind or is_built_on_texture(quality.group_errors)


def synthesis_kinds(settings: StimulusSettings, selection: Selection) -> dict[str, Synthesis]:
    """The kind of each model's metamers, by its name. `build` keeps a model to one kind."""
    kinds: dict[str, Synthesis] = {}
    for model in settings.models:
        pairs = (pair for x in model.scalings for pair in selection.by_level[model.name, x])
        found = {kind_of(metamer, model) for _, metamer in pairs}
        # An own model whose synthesis has not changed may have been added to.
        kinds[model.name] = "earlier" if "earlier" in found else found.pop()
    return kinds


def seed_pairs(selection: Selection, model: str, scaling: float) -> Pairs:
    """Each metamer with the next seed's, round a circle. Up to three seeds, that is every pair."""
    pairs: Pairs = []
    for family, found in selection.pairs.items():
        if (family.model, family.level) == (model, scaling):
            seeds = [metamer for _, metamer in found]
            pairs += pairwise(seeds + seeds[:1] if len(seeds) > 2 else seeds)
    return pairs


def likeness_key(first: Stimulus, second: Stimulus) -> str:
    """It follows the pixels, so that nothing is said of an image that has been made anew."""
    return " ".join(sorted(stimulus.pixel_sha256[:16] for stimulus in (first, second)))


def noted_likeness(notes: Mapping[str, JsonValue], where: object) -> dict[str, Likeness]:
    """The pairs in a set's notes."""
    return dict(validate(LikenessNote, notes.get(LIKENESS_NOTE, {}), where).pairs)


def likeness_of(
    first: Stimulus, second: Stimulus, noted: Mapping[str, Likeness]
) -> Likeness | None:
    """Of an original and its metamer, or of two metamers. None if it has not been measured."""
    quality = second.quality
    if first.model is None and quality and quality.octave_likeness:
        return Likeness(by_ring=quality.octave_likeness, outer=quality.outer_likeness)
    return noted.get(likeness_key(first, second))


def summarize_likeness(
    settings: StimulusSettings, selection: Selection, stored: StimulusSet
) -> tuple[LikenessSummary, ...] | None:
    """A row for each model and scaling, or None until `build` or `check` has measured them all."""
    noted = noted_likeness(stored.notes(), stored.path)
    kinds = synthesis_kinds(settings, selection)
    rows = []
    for model in settings.models:
        for scaling in model.scalings:
            groups = (
                selection.by_level[model.name, scaling],
                seed_pairs(selection, model.name, scaling),
            )
            found = [[likeness_of(*pair, noted) for pair in pairs] for pairs in groups]
            if any(None in group for group in found):
                return None
            to_photograph, between_seeds = ([x for x in group if x] for group in found)
            summary = LikenessSummary(
                model=model.name,
                scaling=scaling,
                synthesis=kinds[model.name],
                to_photograph=_mean(to_photograph),
                between_seeds=_mean(between_seeds) if between_seeds else None,
            )
            rows.append(summary)
    return tuple(rows)


def _mean(measured: Sequence[Likeness]) -> Likeness:
    """The images of a set have one geometry, and so the same octaves and rings."""
    first = measured[0]
    return Likeness(
        by_ring={k: _mean_profile(x.by_ring[k] for x in measured) for k in first.by_ring},
        outer={k: round(fmean(x.outer[k] for x in measured), 3) for k in first.outer},
    )


def _mean_profile(profiles: Iterable[Profile]) -> Profile:
    rings = zip(*profiles, strict=True)
    return tuple((ring[0][0], round(fmean(value for _, value in ring), 3)) for ring in rings)
