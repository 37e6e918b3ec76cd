"""The stimuli that an observer began with, after `build` has changed the set."""

from pathlib import Path
from typing import NamedTuple

from metamerlab.errors import InputError
from metamerlab.experiment.selection import select
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.session import Header
from metamerlab.formats.stimulus_set import Stimulus, StimulusSet, digest
from metamerlab.formats.stimulus_set.store import earlier_sets


class ChosenSet(NamedTuple):
    """A set, and the protocol that selects from it."""

    path: Path
    protocol: Protocol
    stands_for: str | None = None
    """The hash of the stimuli that these replace, if those were damaged and made anew."""


def source_for(begun: Header, protocol: Protocol, path: Path) -> ChosenSet:
    """Where the stimuli of that log are now: in the set at `path`, or in one that `build` kept.

    If they are nowhere, it is the set at `path`, with which the log will refuse to go on.
    """
    as_begun = protocol
    if begun.protocol.name == protocol.name:  # Photographs may have been added to its list.
        listed = {"photographs": begun.protocol.stimuli.photographs}
        settings = protocol.stimuli.model_copy(update=listed)
        as_begun = protocol.model_copy(update={"stimuli": settings})
    selected: dict[Path, dict[str, Stimulus]] = {}
    for file in [path, *sorted(earlier_sets(path))]:
        try:
            with StimulusSet(file) as stored:
                stimuli = select(as_begun.stimuli, stored).stimuli
        except InputError:
            continue  # It is not the one.
        if file == path and digest(stimuli) == begun.stimulus_hash:
            return ChosenSet(path, as_begun)
        selected[file] = {stimulus.id: stimulus for stimulus in stimuli}
    kept = [f for f, found in selected.items() if digest(found.values()) == begun.stimulus_hash]
    if not kept:
        return ChosenSet(path, protocol)
    for file, found in selected.items():
        if file not in kept and _mends(found, selected[kept[0]], kept[0]):
            return ChosenSet(file, as_begun, begun.stimulus_hash)
    return ChosenSet(kept[0], as_begun)


def _mends(new: dict[str, Stimulus], old: dict[str, Stimulus], old_path: Path) -> bool:
    """Whether the new stimuli differ only in images that can no longer be read in the old set."""
    if new.keys() != old.keys():
        return False
    changed = [key for key in old if old[key].pixel_sha256 != new[key].pixel_sha256]
    with StimulusSet(old_path) as stored:
        return all(stored.is_damaged(key) for key in changed)
