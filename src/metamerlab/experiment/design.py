"""A protocol's cells and trial counts, which the schedule, `check` and `plan` share."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from metamerlab.errors import InputError
from metamerlab.experiment.selection import Family, Selection, metamer_outline
from metamerlab.formats.pairs import Outline
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.session import Comparison, Condition
from metamerlab.formats.stimulus_set import Stimulus

MAX_TRIALS = 200_000
"""For one observer, over all sessions."""


class Curve(NamedTuple):
    """The trials that make up one psychometric function."""

    condition: Condition
    model: str
    """The model's name in the protocol, or the series."""
    comparison: Comparison
    levels: tuple[float, ...]
    """The scalings, for metamers. Ascending. Each has `blocks.repeats` trials for each image."""
    images: tuple[str, ...]


def curves(protocol: Protocol, outline: Outline | None = None) -> tuple[Curve, ...]:
    """Every combination of condition, series and comparison that the protocol shows.

    Without an `outline`, the series are the protocol's models, and have no images.
    """
    found = []
    for condition in protocol.conditions:
        for name, levels, images in outline or metamer_outline(protocol.stimuli, ()):
            shown = tuple(x for x in levels if x in (condition.scalings or levels))
            comparisons = dict.fromkeys(condition.comparisons or protocol.task.comparisons)
            found += [Curve(condition, name, c, shown, images) for c in comparisons]
    return tuple(curve for curve in found if curve.levels)


def shown_pairs(
    shown: Iterable[Curve], selection: Selection
) -> Iterator[tuple[Family, Stimulus, Stimulus]]:
    """Every pair that a trial of these curves may draw."""
    for curve in shown:
        for image, level in product(curve.images, curve.levels):
            family = Family(image, curve.model, level)
            for first, second in selection.compared(family, curve.comparison):
                yield family, first, second


def trial_count(protocol: Protocol, images: Outline | int) -> int:
    """Trials for one observer over all sessions, without practice or catch trials.

    For metamers, `images` may be the number of photographs.
    It is an error if the design cannot be run.
    """
    outline, each = (None, images) if isinstance(images, int) else (images, 0)
    shown = curves(protocol, outline)
    blocks = protocol.blocks
    count = sum(len(c.levels) * (each or len(c.images)) for c in shown) * blocks.repeats
    if protocol.stimuli.seeds < 2 and any(c.comparison == "synth_vs_synth" for c in shown):
        raise InputError("stimuli.seeds: synth_vs_synth needs two metamers. Raise it to 2 or more.")
    if count > MAX_TRIALS:
        raise InputError(
            f"blocks.repeats: {count:,} trials are over the limit of {MAX_TRIALS:,}. Lower it."
        )
    if count < blocks.sessions:
        raise InputError(f"blocks.sessions: {count} trials leave a session empty. Lower it.")
    return count
