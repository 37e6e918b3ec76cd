"""A protocol, a rig profile and a stimulus set, opened and checked against each other."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.formats.aperture import clear_annulus_deg
from metamerlab.formats.cue import Sectors
from metamerlab.formats.design import curves, trial_count
from metamerlab.formats.pairs import Outline
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import Protocol, profile_path, read_protocol, set_path
from metamerlab.formats.selection import Selection, select
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.layout import Layout, lay_out
from metamerlab.rig.phases import is_cued
from metamerlab.rig.tasks import task_form


@dataclass(frozen=True)
class Experiment:
    """What a session shows, and on which rig."""

    protocol: Protocol
    profile: RigProfile
    stored: StimulusSet
    selection: Selection
    layout: Layout


def check_design(protocol: Protocol, layout: Layout, images: Outline | int) -> int:
    """Refuse what the rig could not show. Returns the number of trials."""
    form, geometry = task_form(protocol), layout.geometry
    clear_annulus_deg(protocol.task, geometry)
    if is_cued(protocol):
        Sectors(protocol, geometry)
    if form.directed and any(curve.comparison == "synth_vs_synth" for curve in curves(protocol)):
        raise InputError(
            "task.kind: 2afc asks which image is synthetic, and in synth_vs_synth both are. Set "
            'task.comparisons = ["original_vs_synth"], or use abx or oddity.'
        )
    if form.split:
        edges_deg = geometry.polar(geometry.fixation[0], [0, geometry.width_px - 1])[0]
        inside = 0 < geometry.fixation[1] < geometry.width_px - 1
        if not inside or edges_deg.min() <= protocol.task.divider_deg / 2:
            raise InputError(
                "task.divider_deg: no image is left on one side of the bar. Make it narrower, or "
                "move stimuli.fixation_deg toward the center."
            )
    return trial_count(protocol, images)


@contextmanager
def open_experiment(
    protocol_file: Path | str, rig: Path | str | None = None, stimuli: Path | str | None = None
) -> Iterator[Experiment]:
    """Open the three files. The profile and the set are beside the protocol unless given."""
    protocol = read_protocol(protocol_file)
    profile = read_profile(profile_path(protocol_file, rig))
    with StimulusSet(set_path(protocol_file, stimuli)) as stored:
        layout = lay_out(protocol.stimuli, profile.screen, stored)
        selection = select(protocol.stimuli, stored)
        try:
            check_design(protocol, layout, selection.outline)
        except InputError as error:
            raise InputError(f"{protocol_file}: {error}") from None
        yield Experiment(protocol, profile, stored, selection, layout)
