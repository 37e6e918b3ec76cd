"""A protocol, a rig profile and a stimulus set, opened and checked against each other."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from metamerlab.errors import InputError
from metamerlab.experiment.cue import check_aperture_and_cue
from metamerlab.experiment.description import Posed, pose, steps_of
from metamerlab.experiment.design import curves, trial_count
from metamerlab.experiment.layout import Layout, lay_out
from metamerlab.experiment.places import with_places
from metamerlab.experiment.selection import Selection, select
from metamerlab.formats.pairs import Outline, PairList, outline_of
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
    folder: Path = Path()
    """The protocol's."""

    @cached_property
    def background(self) -> float:
        """The linear luminance around the images: the set's own, or else their mean."""
        if (own := self.selection.listed.background) is not None:
            return own
        return float(np.mean([stimulus.mean_luminance for stimulus in self.selection.stimuli]))

    @cached_property
    def questions(self) -> tuple[Posed, ...]:
        """In the order asked."""
        return pose(self.protocol, self.selection.outline[0].images, self.profile.keys)


def check_design(protocol: Protocol, layout: Layout, listed: PairList) -> int:
    """Refuse what the rig could not show. Returns the number of trials."""
    outline = outline_of(listed.pairs)
    form, geometry = protocol.task.form, layout.geometry
    if form.directed and any(curve.comparison == "synth_vs_synth" for curve in curves(protocol)):
        raise InputError(
            f"task.kind: {protocol.task.kind} asks about the synthetic image, and in "
            'synth_vs_synth both are. Set task.comparisons = ["original_vs_synth"], or use abx '
            "or oddity."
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
    check_masks(protocol, listed)
    asks_image = form.about == "image" or any(q.asks == "image" for q in protocol.task.questions)
    if asks_image and len({series.images for series in outline}) > 1:
        raise InputError(
            "task: the observer is asked which image it was, and the series have different ones. "
            "Show one of them, with stimuli.series."
        )
    return trial_count(protocol, outline)


def check_masks(protocol: Protocol, listed: PairList) -> None:
    """A metamer can mask only if the trial itself does not show it."""
    tests = {(pair.series, pair.image, pair.level, pair.test) for pair in listed.pairs}
    fewest = min(Counter(test[:3] for test in tests).values())
    for condition in protocol.conditions:
        needed = (
            3 if "synth_vs_synth" in (condition.comparisons or protocol.task.comparisons) else 2
        )
        if fewest < needed and any(s.show == "metamer" for s in steps_of(protocol, condition)):
            raise InputError(
                f"stimuli.seeds: a mask is one more metamer than the trial compares. Raise it to "
                f'{needed}, or mask with show = "noise".'
            )


def free_keys(
    protocol: Protocol, profile: RigProfile, outline: Outline
) -> tuple[RigProfile, list[str]]:
    """The profile with the operator's keys out of the observer's way, and a notice of each move."""
    keys = profile.keys
    answers = {key for question in pose(protocol, outline[0].images, keys) for key in question.keys}
    taken = answers | {keys.proceed, keys.pause, keys.recalibrate, keys.quit}
    spare = [key for key in (f"f{k}" for k in range(1, 16)) if key not in taken]
    moved = {}
    notices = []
    for job, key in zip(("pause", "recalibrate"), spare, strict=False):
        if (own := getattr(keys, job)) in answers:
            moved[job] = key
            notices.append(
                f"{own.upper()} is an answer here, so the key to {job} is {key.upper()}."
            )
    return profile.model_copy(update={"keys": keys.model_copy(update=moved)}), notices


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
            check_design(protocol, layout, selection.listed)
            layout = with_places(protocol, layout)
            profile, _ = free_keys(protocol, profile, selection.outline)
        except InputError as error:
            raise InputError(f"{protocol_file}: {error}") from None
        yield Experiment(
            protocol,
            profile,
            stored,
            selection,
            layout,
            source.stands_for,
            tuple(notices),
            Path(protocol_file).parent,
        )
