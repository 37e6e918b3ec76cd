"""A set's images, or those that a protocol shows, as PNG files and a table."""

import re
import struct
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import PIL.Image

from metamerlab.analysis.export.rows import exported_files, new_folder
from metamerlab.calibration.luminance import SRGB, DisplayTable
from metamerlab.errors import InputError
from metamerlab.experiment import flaws
from metamerlab.experiment.description import steps_of
from metamerlab.formats.pairs import PairList, pair_lists
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import profile_path
from metamerlab.formats.stimulus_set import Image, Stimulus, StimulusSet
from metamerlab.formats.tables import write_table
from metamerlab.progress import Progress
from metamerlab.rig.checks.preflight import spoiled_by_display, unmeasured
from metamerlab.rig.experiment import Experiment, open_experiment
from metamerlab.workflows.exchange.trial_list import Scenery, TrialList
from metamerlab.workflows.keywords import check_choice, check_least

Pixels = Literal["linear", "srgb", "display"]
Warn = Callable[[str], None]
PNG_HEADER_BYTES = 33


def export_stimuli(
    source: Path | str,
    out: Path | str,
    *,
    pixels: Pixels | None = None,
    rig: Path | str | None = None,
    aperture: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
    warn: Warn = warnings.warn,
) -> list[Path]:
    """Write a set, or a protocol's stimuli and trials, to a new folder. Return its files.

    Parameters
    ----------
    pixels
        16-bit linear luminance, 8-bit sRGB, or the drive levels of the display in `rig`. By default
        the first for a set, and the last for a protocol.
    aperture
        Draw a protocol's aperture into its images.
    seed
        Of the order of a protocol's trials.
    """
    source, out = Path(source), Path(out)
    is_set = source.suffix.lower() == ".h5"
    pixels = pixels or ("linear" if is_set else "display")
    check_choice("--pixels", pixels, Pixels)
    check_least("--seed", seed, 0)
    if not is_set:
        with open_experiment(source, rig) as experiment, new_folder(out) as folder:
            writer = _Writer(folder, pixels, experiment.profile, progress, warn)
            _export_protocol(experiment, writer, aperture, seed, warn)
    elif aperture or seed:
        raise InputError(f"{source}: a set has no aperture or trials. Export its protocol.")
    else:
        profile = read_profile(profile_path(source, rig)) if pixels == "display" else None
        with StimulusSet(source) as stored, new_folder(out) as folder:
            writer = _Writer(folder, pixels, profile, progress, warn)
            writer.write(stored, _model_labels(stored), pair_lists(stored).values(), stored.image)
    return exported_files(out)


def _export_protocol(
    experiment: Experiment, writer: "_Writer", aperture: bool, seed: int, warn: Warn
) -> None:
    protocol, selection = experiment.protocol, experiment.selection
    doubts = flaws.unconverged(selection) + flaws.near_copies(selection)
    if writer.pixels == "display":
        doubts += spoiled_by_display(experiment) + unmeasured(experiment)
    task = protocol.task
    has_aperture = task.aperture != "none" or any(place.radius_deg for place in protocol.places)
    if (has_aperture or task.form.split) and not aperture:
        doubts.append("The protocol's aperture or bar is not in these images. --aperture adds it.")
    if protocol.blocks.schedule != "constant":
        doubts.append("A list cannot adapt to the answers. This one shows every level equally.")
    steps = (step for c in protocol.conditions for step in steps_of(protocol, c))
    if any(step.show == "noise" for step in steps):
        doubts.append("The masks of 1/f noise have no files. The list says where to draw them.")
    for doubt in doubts:
        warn(doubt)
    scenery = Scenery(experiment, writer.table, aperture)
    labels = {stimulus.id: "" for stimulus in selection.stimuli}
    labels |= {pair.test: pair.series for pair in selection.listed.pairs}
    files = writer.write(experiment.stored, labels, [selection.listed], scenery.image)
    writer.save("background.png", scenery.background.astype(np.float32))
    trials = TrialList(experiment, scenery, files, writer.save).table(seed)
    write_table(writer.folder / "trials.csv", trials)


def _model_labels(stored: StimulusSet) -> dict[str, str]:
    """By id. Metamers that were made with other settings must not pass for one model's."""
    recipes: dict[str, set[str]] = {}
    labels = {}
    for key, stimulus in stored.stimuli.items():
        labels[key] = stimulus.model or ""
        if stimulus.quality and stimulus.quality.synthesis == "apart":
            labels[key] += "-apart"
        if stimulus.scaling:
            recipes.setdefault(labels[key], set()).add(stimulus.recipe)
    for key, stimulus in stored.stimuli.items():
        if len(recipes.get(labels[key], ())) > 1:
            labels[key] += f"-{stimulus.recipe[:6]}"
    return labels


class _Writer:
    """Writes images, and the table that `stim import` reads."""

    def __init__(
        self,
        folder: Path,
        pixels: Pixels,
        profile: RigProfile | None,
        progress: Progress | None,
        warn: Warn,
    ) -> None:
        self.folder = folder
        self.pixels = pixels
        self._progress = progress or (lambda *_: None)
        self.table = DisplayTable(SRGB) if pixels == "srgb" else None
        if profile and pixels == "display":
            self.table = DisplayTable.from_profile(profile)
            if not profile.luminance or profile.luminance.simulated:
                warn("The rig profile has no measured calibration, so these levels are a guess.")

    def write(
        self,
        stored: StimulusSet,
        labels: Mapping[str, str],
        lists: Iterable[PairList],
        read: Callable[[str], Image],
    ) -> dict[str, str]:
        """The images whose ids `labels` has, with their models' names. Gives their files, by id."""
        stimuli = [stored.stimuli[key] for key in labels]
        images = _image_labels(stimuli)
        files = _file_names(stimuli, images, labels)
        references = {pair.test: files[pair.reference] for x in lists for pair in x.pairs}
        geometry = stored.header.geometry
        rows = []
        for done, stimulus in enumerate(stimuli, 1):
            key, quality = stimulus.id, stimulus.quality
            self.save(files[key], read(key))
            rows.append(
                {
                    "file": files[key],
                    "image": images[key],
                    "model": labels[key],
                    "scaling": stimulus.scaling,
                    "seed": stimulus.seed,
                    "encoding": self.pixels,
                    "level": stimulus.level,
                    "reference": references.get(key) if stimulus.level else None,
                    "converged": quality and int(quality.converged),
                    "pixels_per_degree": geometry.pixels_per_degree,
                    "fixation_x_px": geometry.fixation[1],
                    "fixation_y_px": geometry.fixation[0],
                    "projection": geometry.projection,
                    "id": key,
                }
            )
            self._progress(done, len(stimuli))
        table = pd.DataFrame(rows).astype({"seed": "Int64", "converged": "Int64"})
        if table["level"].isna().all():
            table = table.drop(columns=["level", "reference"])
        write_table(self.folder / "stimuli.csv", table)
        return files

    def save(self, name: str, image: Image, mirrored: tuple[int, ...] = ()) -> None:
        """Write one image, flipped along these axes. As on the rig, its dither flips with it."""
        if self.table:
            levels = np.flip(self.table.encode(image), mirrored)
            PIL.Image.fromarray(levels).save(self.folder / name, compress_level=3)
        else:
            (self.folder / name).write_bytes(_linear_png(np.flip(image, mirrored)))


def _linear_png(image: Image) -> bytes:
    import imagecodecs  # Pillow cannot write 16 bits in color.

    png = bytes(imagecodecs.png_encode(np.rint(image * 65535).astype(np.uint16), level=3))
    # A gamma of 1 tells a reader that the values are linear.
    gamma = b"gAMA" + struct.pack(">I", 100_000)
    chunk = struct.pack(">I", 4) + gamma + struct.pack(">I", zlib.crc32(gamma))
    return png[:PNG_HEADER_BYTES] + chunk + png[PNG_HEADER_BYTES:]


def _image_labels(stimuli: Sequence[Stimulus]) -> dict[str, str]:
    """By id. A set keeps a photograph that was replaced, under the same name as the new one."""
    versions = Counter(name for name, _ in {(s.source, s.source_sha256) for s in stimuli})
    return {
        s.id: f"{s.source}-{s.source_sha256[:6]}" if versions[s.source] > 1 else s.source
        for s in stimuli
    }


def _file_names(
    stimuli: Sequence[Stimulus], images: Mapping[str, str], models: Mapping[str, str]
) -> dict[str, str]:
    """Such as ``street_texture_s0.5_seed1.png``: safe on any system, and distinct in any case."""

    def word(text: str) -> str:
        return re.sub(r"\W+", "-", text).strip("-")[:30] or "image"

    used: Counter[str] = Counter()
    names = {}
    for stimulus in stimuli:
        parts = [word(re.sub(r"\.[A-Za-z]{3,4}$", "", images[stimulus.id]))]
        if stimulus.scaling:
            parts += [word(models[stimulus.id]), f"s{stimulus.scaling:g}", f"seed{stimulus.seed}"]
        elif stimulus.level:
            parts += [word(models[stimulus.id]), f"level{stimulus.level:g}"]
        else:
            parts.append("original")
        stem = "_".join(parts)
        used[stem.casefold()] += 1
        count = used[stem.casefold()]
        names[stimulus.id] = f"{stem}.png" if count == 1 else f"{stem}_{count}.png"
    return names
