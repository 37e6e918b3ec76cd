"""A protocol, a rig profile and a stimulus set, opened and checked against each other."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.experiment.cue import check_aperture_and_cue
from metamerlab.experiment.design import curves, trial_count
from metamerlab.experiment.layout import Layout, lay_out
from metamerlab.experiment.selection import Selection, select
from metamerlab.formats.pairs import Outline
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import Protocol, profile_path, read_protocol, set_path
from metamerlab.formats.session import Header
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.earlier_set import ChosenSet, source_for


@dataclass(frozen=True)
class Experiment:
    """What a session shows, and on which rig."""

    protocol: Protocol
    profile: RigProfile
    stored: StimulusSet
    selection: Selection
    layout: Layout
    stands_for: str | None = None
    """The hash of the stimuli that these replace, if those were damaged and made anew."""
    notices: tuple[str, ...] = ()
    """What the operator should know about the choice of the set."""


def check_design(protocol: Protocol, layout: Layout, outline: Outline) -> int:
    """Refuse what the rig could not show. Returns the number of trials."""
    form, geometry = protocol.task.form, layout.geometry
    if form.directed and any(curve.comparison == "synth_vs_synth" for curve in curves(protocol)):
        raise InputError(
            f"task.kind: {protocol.task.kind} asks which image is synthetic, and in synth_vs_synth "
            'both are. Set task.comparisons = ["original_vs_synth"], or use abx or oddity.'
        )
    if form.split:
        edges_deg = geometry.polar(geometry.fixation[0], [0, geometry.width_px - 1])[0]
        inside = 0 < geometry.fixation[1] < geometry.width_px - 1
        if not inside or edges_deg.min() <= protocol.task.divider_deg / 2:
            raise InputError(
                "task.divider_deg: no image is left on one side of the bar. Make it narrower, or "
                "move stimuli.fixation_deg toward the center."
            )
    check_aperture_and_cue(protocol, geometry)
    return trial_count(protocol, outline)


@contextmanager
def open_experiment(
    protocol_file: Path | str,
    rig: Path | str | None = None,
    stimuli: Path | str | None = None,
    begun: Header | None = None,
) -> Iterator[Experiment]:
    """Open the three files. The profile and the set are beside the protocol unless given.

    With `begun`, the header of an observer's latest log, the set is the one that they have seen.
    """
    protocol = read_protocol(protocol_file)
    profile = read_profile(profile_path(protocol_file, rig))
    path = set_path(protocol_file, stimuli)
    source = source_for(begun, protocol, path) if begun else ChosenSet(path, protocol)
    notices = []
    if source.path != path or source.protocol != protocol:
        notices.append(
            "The stimuli have changed since this observer began. They go on with those that they "
            f"began with, from {source.path.name}."
        )
    if source.stands_for:
        notices.append("Damaged images that this observer began with are shown as built anew.")
    protocol = source.protocol
    with StimulusSet(source.path) as stored:
        layout = lay_out(protocol.stimuli, profile.screen, stored)
        selection = select(protocol.stimuli, stored)
        try:
            check_design(protocol, layout, selection.outline)
        except InputError as error:
            raise InputError(f"{protocol_file}: {error}") from None
        yield Experiment(
            protocol, profile, stored, selection, layout, source.stands_for, tuple(notices)
        )
