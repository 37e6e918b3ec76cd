"""Everything that can be known about an experiment before an observer sits down."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.experiment.as_shown import ShownSummary, summarize
from metamerlab.experiment.cue import check_aperture_and_cue
from metamerlab.experiment.layout import lay_out
from metamerlab.experiment.selection import select
from metamerlab.experiment.synthesis import LikenessSummary, summarize_likeness
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import Protocol, profile_path, read_protocol, set_path
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.progress import Progress
from metamerlab.rig.checks.overview import Overview, overview
from metamerlab.stimuli import buildable
from metamerlab.stimuli.makers import Request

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
    likeness: tuple[LikenessSummary, ...] | None = None
    """None until the set is built, and for one from 0.2.0 until `check --rig` has measured it."""

    def __repr__(self) -> str:
        found = self.overview
        lines = [
            f"Images:   {found.images}, {found.image_px[0]} × {found.image_px[1]} pixels, "
            f"{found.size_deg[0]:.1f}° × {found.size_deg[1]:.1f}°, "
            + ("built" if self.built else "not built yet"),
            f"Trials:   {found.trials}",
            f"Sessions: {found.sessions}, each of {found.trials_per_session} trials and about "
            f"{found.session_minutes:.0f} minutes",
            "Frames:",
            *(
                f"  {d.name}: {d.asked_ms:g} ms is {d.frames} frames ({d.shown_ms:.1f} ms)"
                for d in found.durations
            ),
        ]
        if self.as_shown:
            lines.append("As shown (the worst errors, and the mean band error as gaze strays):")
        for row in self.as_shown or ():
            moved = row.mean_band_error_off_fixation.items()
            strayed = "".join(f"; {error:.1%} at {offset:g}°" for offset, error in moved)
            lines.append(
                f"  {row.model} {row.scaling:<5g} band {row.worst_band_error:.2%}, log "
                f"{row.worst_log_error:.1%}, {row.outside_tolerance} of {row.metamers} outside "
                f"tolerance{strayed}"
            )
        lines += _likeness_lines(self.likeness or ())
        lines += [f"Warning: {warning}" for warning in (*found.warnings, *self.warnings)]
        return "\n".join(lines + [f"`run` would refuse: {fault}" for fault in found.faults])


def _likeness_lines(rows: Sequence[LikenessSummary]) -> list[str]:
    if not rows:
        return []
    labels = [f"{row.model} {row.scaling:<5g} {row.synthesis}" for row in rows]
    width = max(map(len, labels))
    periods = "".join(f"{period:>9} px   " for period in rows[0].to_photograph.outer)
    lines = [
        "Likeness in the outer half, by octave (to the photograph / between seeds):",
        f"  {'':{width}}{periods}".rstrip(),
    ]
    for label, row in zip(labels, rows, strict=True):
        line = f"  {label:{width}}"
        for period, value in row.to_photograph.outer.items():
            seeds = f"{row.between_seeds.outer[period]:z5.2f}" if row.between_seeds else "    -"
            line += f"   {value:z5.2f} /{seeds}"
        lines.append(line)
    return lines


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
    and if `rig` is named, as gaze strays too. The result is stored in the set, with any likeness
    that it lacks.
    """
    design = read_protocol(protocol)
    profile = read_profile(profile_path(protocol, rig))
    settings, path = design.stimuli, set_path(protocol, stimuli)
    file = Path(protocol)
    geometry = settings.geometry(profile.screen.pixels_per_degree)
    trusted = file.parent if allow_code else None
    request = Request(settings, geometry, file.parent, profile, trusted=trusted)
    if not (settings.ready or stimuli or path.exists()):
        return _check_unbuilt(design, file, profile, request)
    with StimulusSet(path) as stored:
        try:
            selection = select(settings, stored)
        except InputError:
            if not settings.ready:  # This says to build, so what `build` would refuse comes first.
                _check_unbuilt(design, file, profile, request)
            raise
        geometry = lay_out(settings, profile.screen, stored).geometry
        found = {} if settings.ready else buildable.at_hand(settings.photographs, file.parent)
        order = _order(replace(request, geometry=geometry, found=found))
        if changes := order.changes(stored.header, selection):
            return _outdated(_check_unbuilt(design, file, profile, request), changes)
        shown = summarize(settings, stored, profile)
        # Likeness alone is no reason to rewrite a set that an earlier release built.
        imported = settings.ready and summarize_likeness(settings, selection, stored) is None
    has_code = trusted or not any(model.source for model in settings.models)
    if (shown is None or imported or (shown and rig)) and has_code and buildable.can_synthesize():
        from metamerlab.stimuli.build.gauge import measure_as_shown

        try:
            measure_as_shown(settings, path, profile, progress, trusted, off_fixation=bool(rig))
        except PermissionError:
            if shown is None:  # Else the set is fit to run, and may well be an archived one.
                raise
    with StimulusSet(path) as stored:
        shown = summarize(settings, stored, profile) or None
        likeness = summarize_likeness(settings, selection, stored) or None
        counted = overview(design, profile, selection.listed, stored, file.parent)
    copies = buildable.identical_copies(order.request, selection)
    return Checked(counted, True, shown, tuple(copies), likeness)


def _order(request: Request) -> buildable.Order:
    return buildable.MetamerOrder(request) if request.settings.models else buildable.Order(request)


def _outdated(unbuilt: Checked, changes: list[str]) -> Checked:
    more = f", and {len(changes) - MAX_NAMED} more" if len(changes) > MAX_NAMED else ""
    warning = (
        f"Since the set was built, {', '.join(changes[:MAX_NAMED])}{more}. `run` would show the "
        "old images. Run `metamerlab build`, or put the old photographs back."
    )
    return replace(unbuilt, warnings=(warning, *unbuilt.warnings))


def _check_unbuilt(design: Protocol, file: Path, profile: RigProfile, request: Request) -> Checked:
    check_aperture_and_cue(design, lay_out(design.stimuli, profile.screen).geometry, file)
    order = _order(request)
    planned, warnings = order.foresee(file)
    warnings += buildable.identical_copies(order.request, None)
    if design.stimuli.models and buildable.can_synthesize():
        from metamerlab.stimuli.build.near_copies import crowded

        warnings += crowded(design.stimuli, request.geometry)
    counted = overview(design, profile, planned, folder=file.parent)
    return Checked(counted, False, None, tuple(warnings))
