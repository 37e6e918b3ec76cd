"""A set of metamers that another program made, laid out as one that `build` makes."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import tomlkit

from metamerlab.errors import InputError
from metamerlab.experiment.selection import stimulus_id
from metamerlab.formats.files import replacing
from metamerlab.formats.protocol.stimuli import imported_recipe
from metamerlab.formats.schema import software_versions
from metamerlab.formats.stimulus_set import (
    IMPORTED_NOTE,
    Image,
    SetHeader,
    Stimulus,
    StimulusSet,
    pixel_facts,
    write_set,
)
from metamerlab.formats.stimulus_set.store import sole_writer
from metamerlab.geometry import Geometry, extent_deg, offset_deg
from metamerlab.progress import Progress

STARTER_TRIALS = 48
"""At each scaling of each model."""


class Entry(NamedTuple):
    """One file. An original has no model, scaling or seed."""

    file: Path
    image: str
    model: str | None
    scaling: float | None
    seed: int | None
    encoding: str
    read: Callable[[], Image]


def write_imported(
    path: Path,
    entries: Sequence[Entry],
    geometry: Geometry,
    *,
    color: bool,
    replace: bool,
    progress: Progress | None = None,
) -> tuple[Path, list[str]]:
    """Write the set, and a protocol beside it unless one is there. Gives that, and warnings."""
    _check_path(path, replace)
    starter, warnings = _starter(path, entries, geometry, color)
    report = progress or (lambda *_: None)
    # Each file is read twice, since the index comes first and memory holds only one image.
    stimuli: dict[str, Stimulus] = {}
    sources: dict[str, Entry] = {}
    hashes: dict[str, str] = {}
    seen: dict[tuple[str, str | None, str], Path] = {}
    drawn: Counter[tuple[object, ...]] = Counter()
    in_order = sorted(entries, key=lambda entry: (entry.model or "", entry.seed or 0))
    for done, entry in enumerate(in_order):
        report(done, 2 * len(entries))
        facts = pixel_facts(entry.read())
        pixels = facts["pixel_sha256"]
        if twin := seen.get((entry.image, None, pixels)) or seen.get(
            (entry.image, entry.model, pixels)
        ):
            raise InputError(
                f"{entry.file}: is the same image as {twin}, so a trial with both would have no "
                "right answer. Remove its row."
            )
        seen[entry.image, entry.model, pixels] = entry.file
        hashes.setdefault(entry.image, pixels)  # The originals come first.
        # A protocol counts seeds from 0, whatever the other program called them.
        family = entry.image, entry.model, entry.scaling
        number = drawn[family] if entry.model else None
        drawn[family] += 1
        recipe = imported_recipe(entry.model)
        key = stimulus_id(entry.image, hashes[entry.image], recipe, entry.scaling, number)
        sources[key] = entry
        stimuli[key] = Stimulus(
            id=key,
            source=entry.image,
            source_sha256=hashes[entry.image],
            encoding=entry.encoding,
            recipe=recipe,
            model=entry.model,
            scaling=entry.scaling,
            seed=number if entry.seed is None else entry.seed,
            settings={"imported_from": entry.file.name},
            **facts,
        )
    header = SetHeader(
        geometry=geometry,
        color=color,
        photographs={name: {name: sha256} for name, sha256 in hashes.items()},
        software=software_versions("numpy"),
    )
    steps = iter(range(len(entries) + 1, 2 * len(entries) + 1))

    def read(stimulus: Stimulus) -> Image:
        report(next(steps), 2 * len(entries))
        return sources[stimulus.id].read()

    with sole_writer(path):
        write_set(path, header, list(stimuli.values()), read, {IMPORTED_NOTE: True})
    protocol = path.with_suffix(".toml")
    if protocol.exists():
        return protocol, [f"{protocol} was there already, and is left as it is."]
    with replacing(protocol) as temporary:
        temporary.write_text(starter, encoding="utf-8")
    return protocol, warnings


def _check_path(path: Path, replace: bool) -> None:
    if path.suffix.lower() != ".h5":
        raise InputError(f"{path}: the name of a stimulus set must end in .h5.")
    if not path.exists():
        return
    with StimulusSet(path) as old:
        if IMPORTED_NOTE not in old.notes():
            raise InputError(f"{path}: this holds other stimuli. Choose another name.")
    if not replace:
        raise InputError(
            f"{path}: already exists. Choose another name, or give --replace if no observer has "
            "seen it."
        )


def _starter(
    path: Path, entries: Sequence[Entry], geometry: Geometry, color: bool
) -> tuple[str, list[str]]:
    """A protocol with the scalings and seeds that every image has, and what it leaves out."""
    counts = Counter((e.model, e.scaling, e.image) for e in entries if e.model and e.scaling)
    images = sorted({image for _, _, image in counts})
    scalings: dict[str, list[float]] = {}
    for model, scaling in sorted({(model, scaling) for model, scaling, _ in counts}):
        if all(counts[model, scaling, image] for image in images):
            scalings.setdefault(model, []).append(scaling)
    if not scalings:
        raise InputError(
            "No model has a scaling at which every image has a metamer, so no design would be "
            "balanced. Give images that share their scalings a table of their own."
        )
    cells = [(m, s, image) for m in scalings for s in scalings[m] for image in images]
    seeds = min(counts[cell] for cell in cells)
    ppd, (row, column) = geometry.pixels_per_degree, geometry.fixation
    offsets_px = column - geometry.center[1], geometry.center[0] - row
    stimuli = {
        "set": path.name,
        "photographs": images,
        "seeds": seeds,
        "width_deg": round(extent_deg(geometry.width_px, ppd), 4),
        "height_deg": round(extent_deg(geometry.height_px, ppd), 4),
        "fixation_deg": [round(offset_deg(px, ppd), 4) for px in offsets_px],
        "projection": geometry.projection,
        "color": color,
        "models": [{"model": "imported", "name": m, "scalings": s} for m, s in scalings.items()],
    }
    protocol = {
        "format": "metamerlab-protocol",
        "version": 1,
        "name": path.stem[:100],
        "stimuli": stimuli,
        "task": {"kind": "abx", "comparisons": ["original_vs_synth"]},
        "blocks": {"repeats": -(-STARTER_TRIALS // len(images)), "practice_trials": 10},
    }
    warnings = []
    if unused := counts.total() - seeds * len(cells):
        warnings.append(
            f"The protocol shows the scalings that every image has, with {seeds} seeds each. The "
            f"set holds {unused} more metamers: list fewer photographs to show those."
        )
    return tomlkit.dumps(protocol), warnings
