"""How a session was run, and which protocol says how it is analyzed."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.experiment.description import in_words
from metamerlab.formats.protocol import AnalysisSettings, Protocol, read_protocol
from metamerlab.formats.protocol.session import gaps_ms
from metamerlab.formats.protocol.stimuli import short_digest
from metamerlab.formats.schema import load_toml
from metamerlab.formats.session import Header

FOLDERS_UP = 3
"""A protocol is sought this far above a log, which covers ``study/sessions/year/month``."""
_IMPLIED = ("aperture ", "gaps", "cue length", "cue sectors", "cued annulus")
"""Settings that come and go with another, which is named."""


def procedure(header: Header) -> dict[str, str]:
    """The settings that can change performance, besides the model, the task and the condition.

    A key is left out where it does not apply.
    """
    protocol = header.protocol
    stimuli, task, cue = protocol.stimuli, protocol.task, protocol.cue
    limit_ms = protocol.timing.response_limit_ms
    tracked = protocol.fixation.tracked and (
        header.simulated or header.profile.tracker.kind != "none"
    )
    found = {
        "projection": stimuli.projection,
        "size": f"{stimuli.width_deg:g}° × {stimuli.height_deg:g}°",
        "fixation point": "({:g}°, {:g}°)".format(*stimuli.fixation_deg),
        "aperture": task.aperture,
        "gaps": " and ".join(f"{gap:g}" for gap in gaps_ms(task, protocol.timing)) + " ms",
        "feedback": "on" if task.feedback else "off",
        "tracking": f"within {protocol.fixation.window_deg:g}°" if tracked else "off",
        "response limit": f"{limit_ms:g} ms" if limit_ms else "none",
    }
    if task.aperture != "none":
        found["aperture radius"] = _degrees(task.aperture_radius_deg)
        found["aperture hole"] = f"{task.aperture_hole_deg:g}°"
        found["aperture edge"] = f"{task.aperture_edge_deg:g}°"
    if task.form.split:
        found["divider"] = f"{task.divider_deg:g}°"
    if protocol.cued:
        found["cue timing"] = f"{cue.duration_ms:g} + {cue.gap_ms:g} ms"
        found["cue length"] = f"{cue.length_deg:g}°"
        found["cue sectors"] = str(cue.sectors)
        found["cued annulus"] = f"{_degrees(cue.inner_deg)} to {_degrees(cue.outer_deg)}"
    found |= in_words(protocol)
    if "sequence" in found:
        del found["gaps"]
    return found


def _degrees(size_deg: float | None) -> str:
    return "default" if size_deg is None else f"{size_deg:g}°"


def procedure_id(header: Header) -> str:
    """Stands for the `procedure`, in rows and exports."""
    return "p" + short_digest(procedure(header))[:7]  # A spreadsheet would round 1234e567.


def procedure_names(headers: Iterable[Header]) -> dict[str, str]:
    """For each `procedure_id`, what sets it apart from the others. Empty if there is only one."""
    found = {procedure_id(header): procedure(header) for header in headers}
    if len(found) < 2:
        return {}
    names = {}
    for key, own in found.items():
        differing = [
            f"{name} {value}"
            for name, value in own.items()
            if any(other.get(name, value) != value for other in found.values())
        ]
        # One task has a divider and another has none, as only some protocols have a cue.
        extra = [name for name in own if any(name not in other for other in found.values())]
        differing += [f"with {name}" for name in extra if not name.startswith(_IMPLIED)]
        names[key] = "; ".join(differing) or "otherwise"
    return names


def protocol_files(
    log: Path,
    header: Header,
    protocols_in: Callable[[Path, str], dict[Path, Protocol]] | None = None,
) -> dict[Path, Protocol]:
    """The protocols of a log's name and task, in the nearest folder that has any."""
    then = header.protocol
    stimulus_set = log.parent / header.stimulus_set.replace("\\", "/")
    for folder in (*log.resolve().parents[: FOLDERS_UP + 1], stimulus_set.resolve().parent):
        named = (protocols_in or _protocols_in)(folder, then.name)
        if found := {path: p for path, p in named.items() if p.task.kind == then.task.kind}:
            return found
    return {}


def analysis_settings() -> Callable[[Path, Header], AnalysisSettings]:
    """A function from a log to the ``[analysis]`` of the protocol beside it, or else its own.

    It reads each folder's protocols once, so make a new one for each analysis.
    """
    protocols_in = cache(_protocols_in)

    def of_log(log: Path, header: Header) -> AnalysisSettings:
        then, found = header.protocol, protocol_files(log, header, protocols_in)
        unedited = {
            path: now
            for path, now in found.items()
            if now.model_copy(update={"analysis": then.analysis}) == then
        }
        settings = {now.analysis: path for path, now in (unedited or found).items()}
        if len(settings) > 1:
            first, second, *_ = settings.values()
            raise InputError(
                f"{first} and {second} are both the protocol '{then.name}', and differ in "
                "[analysis]. Move one to another folder, or make them agree."
            )
        return next(iter(settings), then.analysis)

    return of_log


def _protocols_in(folder: Path, name: str) -> dict[Path, Protocol]:
    """A fault in the study's own protocol is refused, since it may hide what [analysis] says."""
    found = {}
    for path in sorted(folder.glob("[!.]*.toml")):
        try:
            keys = {key.lower(): value for key, value in load_toml(path).items()}
        except (InputError, OSError):
            if path.name == "protocol.toml":
                raise
            continue
        if keys.get("name") == name and "stimuli" in keys:
            found[path] = read_protocol(path)
    return found
