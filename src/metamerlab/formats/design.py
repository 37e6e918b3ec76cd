"""A protocol's cells and trial counts, which the schedule, `check` and `plan` share."""

from typing import NamedTuple

from metamerlab.errors import InputError
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol_session import Comparison, Condition

MAX_TRIALS = 200_000
"""For one observer, over all sessions."""


class Curve(NamedTuple):
    """The trials that make up one psychometric function."""

    condition: Condition
    model: str
    """The model's name in the protocol."""
    comparison: Comparison
    scalings: tuple[float, ...]
    """Ascending. Each has `blocks.repeats` trials for every photograph."""


def curves(protocol: Protocol) -> tuple[Curve, ...]:
    """Every combination of condition, model and comparison that the protocol shows."""
    found = []
    for condition in protocol.conditions:
        for model in protocol.stimuli.models:
            scalings = sorted(set(condition.scalings or model.scalings) & set(model.scalings))
            comparisons = dict.fromkeys(condition.comparisons or protocol.task.comparisons)
            found += [Curve(condition, model.name, c, tuple(scalings)) for c in comparisons]
    return tuple(curve for curve in found if curve.scalings)


def trial_count(protocol: Protocol, photographs: int) -> int:
    """Trials for one observer over all sessions, without practice.

    It is an error if the design cannot be run.
    """
    shown, blocks = curves(protocol), protocol.blocks
    count = sum(len(curve.scalings) for curve in shown) * photographs * blocks.repeats
    if protocol.stimuli.seeds < 2 and any(c.comparison == "synth_vs_synth" for c in shown):
        raise InputError("stimuli.seeds: synth_vs_synth needs two metamers. Raise it to 2 or more.")
    if count > MAX_TRIALS:
        raise InputError(
            f"blocks.repeats: {count:,} trials are over the limit of {MAX_TRIALS:,}. Lower it."
        )
    if count < blocks.sessions:
        raise InputError(f"blocks.sessions: {count} trials leave a session empty. Lower it.")
    return count
