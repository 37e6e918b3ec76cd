"""What every probe of files shares: its images, its display and the files that it writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from metamerlab.errors import InputError
from metamerlab.formats.figures import check_figure_name
from metamerlab.formats.pair_sets import check_ready_path, write_ready
from metamerlab.formats.pairs import Design, Picture
from metamerlab.formats.photographs import locate
from metamerlab.formats.profile import RigProfile, read_profile
from metamerlab.formats.protocol import profile_path
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.geometry import Geometry
from metamerlab.progress import Progress
from metamerlab.stimuli.framing import frame
from metamerlab.stimuli.from_settings import ModelChoice
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.probes.eigen_pairs import Facts, Rendering
from metamerlab.stimuli.probes.sheet import draw_sheet
from metamerlab.stimuli.single import read_as
from metamerlab.stimuli.tensors import Image

PHOTOGRAPH_RANGE = (0.1, 0.9)
"""A distortion needs room on both sides of every pixel."""


@dataclass(frozen=True)
class Probed:
    """What a probe left on disk, and what it measured."""

    path: Path
    protocol: Path
    results: dict[str, Any]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Bench:
    """The images to probe with, the display that will show them, and the files to write.

    Parameters
    ----------
    sources
        Image files, or ``skimage:NAME``. A geodesic takes two, and the other probes one.
    out
        The set, ending in ``.h5``. Its protocol goes beside it.
    rig, pixels_per_degree
        Give one. The default is ``rig.toml`` beside `out`.
    size_px
        The side of a square to fit the images to. They keep their size if None.
    luminance_range
        What black and white become: by default 0.1 to 0.9, but a ``.npy`` stays as it is.
    figure
        A contact sheet to draw.
    """

    sources: Sequence[str]
    out: Path
    rig: Path | None = None
    pixels_per_degree: float | None = None
    size_px: int | None = None
    luminance_range: tuple[float, float] | None = None
    color: bool | None = None
    encoding: Encoding = "auto"
    figure: Path | None = None
    replace: bool = False
    device: str | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        check_ready_path(self.out, replace=self.replace)
        if self.figure:
            check_figure_name(self.figure)
            if self.figure.resolve() in [path.resolve() for path in self.paths]:
                raise InputError(f"{self.figure}: this is one of the inputs. Choose another name.")
        low, high = self.luminance_range or PHOTOGRAPH_RANGE
        if not 0 <= low < high <= 1:
            raise InputError(f"--range must be a low and a high within 0 to 1, not {low} {high}.")
        if self.size_px is not None:
            Geometry(self.size_px, self.size_px, 1.0)
        if self.rig and self.pixels_per_degree is not None:
            raise InputError("The rig profile gives the pixels per degree. Leave out --ppd.")

    @property
    def paths(self) -> list[Path]:
        """Of the images."""
        return [locate(source, Path()) for source in self.sources]

    @cached_property
    def _profile(self) -> RigProfile | None:
        if self.pixels_per_degree is not None:
            return None
        if not (path := profile_path(self.out, self.rig)).exists() and not self.rig:
            raise InputError(f"{path}: there is no rig profile here. Give --rig FILE, or --ppd.")
        return read_profile(path)

    @cached_property
    def display(self) -> Rendering:
        """The rig's, or else an sRGB one."""
        return Rendering.of(self._profile)

    @cached_property
    def images(self) -> list[Image]:
        """Decoded, framed and within the luminance range."""
        images: list[Image] = []
        for path in self.paths:
            image = read_as(path, self.encoding, images[0].ndim == 3 if images else self.color)
            if self.size_px:
                image = frame(image, (self.size_px, self.size_px), "fit", path)
            if images and image.shape != images[0].shape:
                raise InputError(f"{path}: its size differs from the first image's. Give --size.")
            usual = (0, 1) if path.suffix.lower() == ".npy" else PHOTOGRAPH_RANGE
            low, high = np.array(self.luminance_range or usual, np.float32)
            images.append((low + (high - low) * image).clip(0, 1))
        return images

    @cached_property
    def geometry(self) -> Geometry:
        """With fixation at the center."""
        given = self._profile.screen.pixels_per_degree if self._profile else self.pixels_per_degree
        height, width = self.images[0].shape[:2]
        return Geometry(height, width, given or 0.0, None, "exact")

    def model(self, choice: ModelChoice) -> PoolingModel:
        """A model for these images."""
        return choice.make(self.geometry, self.images[0].ndim == 3)

    def original(self) -> Picture:
        """The first image."""
        return ready(self.paths[0].stem, self.images[0], {})

    def write(
        self,
        design: Design,
        results: dict[str, Any],
        warnings: Sequence[str],
        sheet: Sequence[Sequence[tuple[str, Image]]],
        task: str = "2afc",
    ) -> Probed:
        """Store a design with its results, and draw rows of titled images if asked to."""
        design = replace(design, notes={"probe": results})
        color = self.images[0].ndim == 3
        protocol = write_ready(
            self.out, design, self.geometry, color=color, task=task, replace=self.replace
        )
        if self.progress:
            self.progress(1, 1)
        if self.figure:
            draw_sheet(self.figure, sheet)
        return Probed(self.out, protocol, results, tuple(warnings))


def ready(name: str, drawn: object, facts: Facts, *stored_beside: Picture) -> Picture:
    """A picture that is drawn already."""
    return Picture(name, lambda *_: drawn, stored_beside, facts)
