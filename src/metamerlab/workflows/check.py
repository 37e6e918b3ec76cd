"""Everything that can be known about an experiment before an observer sits down."""

from dataclasses import dataclass, replace
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.experiment.as_shown import ShownSummary, summarize
from metamerlab.experiment.layout import lay_out
from metamerlab.experiment.selection import select
from metamerlab.formats.photographs import find_all, photograph_names
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import Protocol, profile_path, read_protocol, set_path
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.progress import Progress
from metamerlab.rig.checks.overview import Overview, overview
from metamerlab.stimuli import buildable
from metamerlab.stimuli.makers import plan

MAX_NAMED = 10


@dataclass(frozen=True)
class Checked:
    """What `check` found."""

    overview: Overview
    built: bool
    """False too if the photographs at hand are no longer those that the set was built from."""
    as_shown: tuple[ShownSummary, ...] | None
    """None until the set is built and has been measured for this display."""
    warnings: tuple[str, ...]
    """Besides those of the overview."""


def check(
    protocol: Path | str,
    *,
    rig: Path | str | None = None,
    stimuli: Path | str | None = None,
    allow_code: bool = False,
    progress: Progress | None = None,
) -> Checked:
    """Validate a protocol against a rig, and against its stimulus set if that is built.

    Where torch is installed, metamers that are new to the display are measured as it shows them,
    and if `rig` is named, as gaze strays too. The result is stored in the set.
    """
    design, profile = read_protocol(protocol), read_profile(profile_path(protocol, rig))
    settings, path = design.stimuli, set_path(protocol, stimuli)
    folder, built = Path(protocol).parent, bool(stimuli) or path.exists()
    trusted = folder if allow_code else None
    if settings.paired:
        return _check_pairs(design, profile, folder, path, built, trusted)
    if not built:
        return _check_unbuilt(design, Path(protocol), profile, trusted)
    with StimulusSet(path) as stored:
        try:
            selection = select(settings, stored)
        except InputError:
            # This says to build, so whatever `build` would refuse comes first.
            _check_unbuilt(design, Path(protocol), profile, trusted)
            raise
        changes = buildable.changed_photographs(settings, stored.header, folder)
        changes += buildable.changed_starts(settings, selection, folder)
        if changes:
            lay_out(settings, profile.screen, stored)
            return _outdated(_check_unbuilt(design, Path(protocol), profile, trusted), changes)
        lay_out(settings, profile.screen, stored)
        shown = summarize(settings, stored, profile)
    has_code = trusted or not any(model.source for model in settings.models)
    if (shown is None or rig) and has_code and buildable.can_synthesize():
        from metamerlab.stimuli.build.gauge import measure_as_shown

        measure_as_shown(settings, path, profile, progress, trusted, off_fixation=bool(rig))
    with StimulusSet(path) as stored:
        shown = summarize(settings, stored, profile)
        found = overview(design, profile, len(selection.originals), stored)
    pictures = {name: original.pixel_sha256 for name, original in selection.originals.items()}
    return Checked(found, True, shown, tuple(buildable.identical_copies(pictures)))


def _outdated(unbuilt: Checked, changes: list[str]) -> Checked:
    more = f", and {len(changes) - MAX_NAMED} more" if len(changes) > MAX_NAMED else ""
    warning = (
        f"Since the set was built, {', '.join(changes[:MAX_NAMED])}{more}. `run` would show the "
        "old images. Run `metamerlab build`, or put the old photographs back."
    )
    return replace(unbuilt, warnings=(warning, *unbuilt.warnings))


def _check_unbuilt(
    design: Protocol, file: Path, profile: RigProfile, trusted: Path | None
) -> Checked:
    settings, warnings, unread = design.stimuli, [], []
    geometry = lay_out(settings, profile.screen).geometry
    try:
        count = len(photograph_names(settings, file.parent))
    except InputError as error:
        own = [entry for entry in settings.photographs if not entry.startswith("skimage:")]
        if buildable.at_hand(own, file.parent).keys() == set(own):
            raise
        count = 1
        warnings.append(f"{error} The counts are for one photograph.")
    else:
        if buildable.can_synthesize():
            unread = [p for group in find_all(settings, file.parent).values() for p in group]
    buildable.check_buildable(design, file, geometry, count, unread, trusted)
    found = overview(design, profile, count)
    warnings += buildable.identical_copies({p.name: p.sha256 for p in unread})
    if buildable.can_synthesize():
        from metamerlab.stimuli.build.near_copies import crowded

        warnings += crowded(settings, geometry)
    return Checked(found, False, None, tuple(warnings))


def _check_pairs(
    design: Protocol,
    profile: RigProfile,
    folder: Path,
    path: Path,
    built: bool,
    trusted: Path | None,
) -> Checked:
    settings, changes = design.stimuli, []
    at_hand = buildable.at_hand(settings.photographs, folder).values()
    copies = tuple(buildable.identical_copies({p.name: p.sha256 for x in at_hand for p in x}))
    if built or not settings.maker:
        with StimulusSet(path) as stored:
            selection, geometry = select(settings, stored), stored.header.geometry
            assert selection.listed
            found = overview(design, profile, selection.listed, stored)
        changes = buildable.changed_pairs(settings, selection, geometry, folder, profile, trusted)
        if not changes:
            return Checked(found, True, None, copies)
    geometry = lay_out(settings, profile.screen).geometry
    wanted = plan(settings, geometry, folder, profile=profile, trusted=trusted)
    if buildable.can_synthesize():
        wanted.check()
    planned = wanted.listed.part(settings.series, ())
    unbuilt = Checked(overview(design, profile, planned), False, None, copies)
    return _outdated(unbuilt, changes) if changes else unbuilt
