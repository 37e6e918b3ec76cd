"""What is known before any synthesis, which `check` and `build` share.

It can be imported on a rig PC, which has no torch and may have no photographs.
"""

import importlib.util
from collections.abc import Iterable, Mapping
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.experiment.cue import check_aperture_and_cue
from metamerlab.experiment.selection import Selection
from metamerlab.formats.photographs import Photograph, find, locate
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.protocol import Protocol
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.stimulus_set import SetHeader
from metamerlab.geometry import Geometry
from metamerlab.stimuli.makers import plan

MAX_METAMERS = 100_000


def can_synthesize() -> bool:
    """Whether the synthesis extra is installed."""
    return importlib.util.find_spec("torch") is not None


def metamer_count(settings: StimulusSettings, photographs: int) -> int:
    """How many metamers the settings ask for."""
    return photographs * settings.seeds * sum(len(model.scalings) for model in settings.models)


def check_buildable(
    design: Protocol,
    file: Path,
    geometry: Geometry,
    photographs: int,
    unread: Iterable[Photograph],
    trusted: Path | None,
) -> None:
    """Refuse a protocol of metamers that could not be built to its end.

    Without the synthesis extra, neither models nor images are tried.

    Parameters
    ----------
    design, file
        The protocol, and where it was read.
    photographs, unread
        The number of photographs, and those of them that no set holds yet.
    trusted
        The folder of the own models. If None, their code is not tried.
    """
    settings = design.stimuli
    try:
        if (count := metamer_count(settings, photographs)) > MAX_METAMERS:
            raise InputError(
                f"asks for {count:,} metamers, and the limit is {MAX_METAMERS:,}. Use fewer "
                "photographs, scalings or seeds."
            )
        check_aperture_and_cue(design, geometry)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if not can_synthesize():
        return
    from metamerlab.stimuli.framing import prepare
    from metamerlab.stimuli.from_settings import check_model

    for number, model in enumerate(settings.models, 1):
        try:
            check_model(model, geometry, settings, trusted)
            if start := find_start(model, settings, file.parent):
                prepare(start.path, settings, geometry.shape)
        except InputError as error:
            raise InputError(f"{file}: stimuli.models[{number}]: {error}") from None
    for photograph in unread:
        prepare(photograph.path, settings, geometry.shape)


def find_start(model: ModelSettings, settings: StimulusSettings, folder: Path) -> Photograph | None:
    """The image that a model's syntheses start from, or None for noise."""
    if model.start == "noise":
        return None
    if settings.seeds > 1:
        raise InputError(
            f"'{model.name}' starts from {model.start}, so all its seeds would give one image. "
            "Set stimuli.seeds = 1, and compare it with the original."
        )
    start, *others = find(model.start, folder)
    if others:
        raise InputError(f"{model.start}: a start is one image, not a folder. Name the file.")
    return start


def start_label(start: Photograph) -> str:
    """How a set's index records a starting image."""
    return f"{start.name} (SHA-256 {start.sha256})"


def at_hand(entries: Iterable[str], folder: Path) -> dict[str, list[Photograph]]:
    """The lab's own photographs, for each entry that this machine has. Embedded ones stay alike."""
    found = {}
    for entry in entries:
        if entry.startswith("skimage:"):
            continue
        path = locate(entry, folder)
        if path.is_file() or any(path.glob("[!.]*")):
            found[entry] = find(entry, folder)
    return found


def changed_photographs(settings: StimulusSettings, header: SetHeader, folder: Path) -> list[str]:
    """How the photographs at hand differ from those that a set's metamers were built from."""
    changes = []
    for entry, found in at_hand(settings.photographs, folder).items():
        now = {photograph.name: photograph.sha256 for photograph in found}
        then = header.photographs.get(entry, now)
        changes += [f"{name} was added" for name in now if name not in then]
        changes += [f"{name} was removed" for name in then if name not in now]
        changes += [
            f"{name} was replaced" for name in now if now[name] != then.get(name, now[name])
        ]
    return changes


def changed_starts(settings: StimulusSettings, selection: Selection, folder: Path) -> list[str]:
    """The starting images at hand that differ from those that the metamers began as."""
    changes = []
    for model in settings.models:
        if model.start == "noise" or not at_hand([model.start], folder):
            continue
        used = {
            metamer.start
            for family, seeds in selection.metamers.items()
            if family.model == model.name
            for metamer in seeds
        }
        if used != {start_label(start) for start in find(model.start, folder)}:
            changes.append(f"the starting image {model.start} was replaced")
    return changes


def changed_pairs(
    settings: StimulusSettings,
    selection: Selection,
    geometry: Geometry,
    folder: Path,
    profile: RigProfile,
    trusted: Path | None,
) -> list[str]:
    """The photographs of which a maker would now draw other pictures than those selected."""
    if not (settings.maker and settings.photographs and selection.listed):
        return []
    try:
        wanted = plan(settings, geometry, folder, profile=profile, trusted=trusted)
    except (InputError, ModuleNotFoundError):
        return []  # A rig PC may lack the photographs, a model's file or the synthesis extra.
    differing = set(wanted.listed.part(settings.series, ()).pairs) ^ set(selection.listed.pairs)
    images = sorted({pair.image for pair in differing})
    return [f"the pictures of {image} would now differ" for image in images]


def identical_copies(hashes: Mapping[str, str]) -> list[str]:
    """A warning for each picture that is listed under several names. Takes hashes by name."""
    names: dict[str, list[str]] = {}
    for name, content in hashes.items():
        names.setdefault(content, []).append(name)
    return [
        f"The photographs {' and '.join(group)} are the same picture, which is then shown "
        f"{len(group)} times as often as the others. Keep only one."
        for group in names.values()
        if len(group) > 1
    ]
