"""Everything that can be known about an experiment before an observer sits down."""

import importlib.util
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.formats.as_shown import ShownSummary, summarize
from metamerlab.formats.photographs import photograph_names
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import Protocol, profile_path, read_protocol, set_path
from metamerlab.formats.protocol_stimuli import StimulusSettings
from metamerlab.formats.selection import select
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.rig.layout import lay_out
from metamerlab.rig.overview import Overview, overview

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Checked:
    """What `check` found."""

    overview: Overview
    built: bool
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

    When `rig` is named and torch is installed, the metamers are also measured as that display
    shows them. The result is stored in the set, so that a rig PC without torch can report it.
    """
    design, profile = read_protocol(protocol), read_profile(profile_path(protocol, rig))
    settings, path = design.stimuli, set_path(protocol, stimuli)
    has_torch, built = importlib.util.find_spec("torch") is not None, bool(stimuli) or path.exists()
    if settings.paired:
        return _check_pairs(design, profile, Path(protocol).parent, path, built, allow_code)
    warnings, shown = [], None
    with ExitStack() as stack:
        stored = stack.enter_context(StimulusSet(path)) if built else None
        if stored:
            photographs = len(select(settings, stored).originals)
            shown = summarize(settings, stored, profile)
        else:
            try:
                photographs = len(photograph_names(settings, Path(protocol).parent))
            except InputError as error:
                photographs = 1
                warnings.append(f"{error} The counts are for one photograph.")
        found = overview(design, profile, photographs, stored)
    if built and shown is None and rig and has_torch:
        trusted = Path(protocol).parent if allow_code else None
        shown = _measure(settings, path, profile, progress, trusted)
    if built and shown is None:
        warnings.append(
            "The metamers have not been measured as this display shows them. Run "
            "`metamerlab check PROTOCOL --rig FILE` on a machine with the synthesis extra."
        )
    if outside := sum(row.outside_tolerance for row in shown or ()):
        warnings.append(
            f"{outside} metamers miss their tolerance on this display's 256 levels. Lower the "
            "model's max_band_error for the build, or try screen.dither in the rig profile."
        )
    if has_torch and not built:
        from metamerlab.stimuli.near_copies import crowded

        warnings += crowded(settings, settings.geometry(profile.screen.pixels_per_degree))
    return Checked(found, built, shown, tuple(warnings))


def _check_pairs(
    design: Protocol, profile: RigProfile, folder: Path, path: Path, built: bool, allow_code: bool
) -> Checked:
    settings = design.stimuli
    if not built and settings.maker:
        from metamerlab.stimuli.makers import plan

        geometry = lay_out(settings, profile.screen).geometry
        trusted = folder if allow_code else None
        wanted = plan(settings, geometry, folder, profile=profile, trusted=trusted)
        planned = wanted.listed.part(settings.series, ())
        return Checked(overview(design, profile, planned), False, None, ())
    with StimulusSet(path) as stored:
        listed = select(settings, stored).listed
        assert listed
        return Checked(overview(design, profile, listed, stored), True, None, ())


def _measure(
    settings: StimulusSettings,
    path: Path,
    profile: RigProfile,
    progress: Progress | None,
    trusted: Path | None,
) -> tuple[ShownSummary, ...] | None:
    from metamerlab.stimuli.as_shown import measure_as_shown

    measure_as_shown(settings, path, profile, progress, trusted)
    with StimulusSet(path) as stored:
        return summarize(settings, stored, profile)
