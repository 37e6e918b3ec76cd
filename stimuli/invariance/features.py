"""Any model's responses to a folder of images or a stimulus set, to rank it against data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.formats.photographs.folders import image_files
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.geometry import Geometry
from metamerlab.registry import POOLED, UNPOOLED, find_kind
from metamerlab.stimuli.framing import frame
from metamerlab.stimuli.from_settings import ModelChoice
from metamerlab.stimuli.image_files import read_image, to_color, to_gray
from metamerlab.stimuli.invariance.heads import BACKGROUND
from metamerlab.stimuli.tensors import Image, choose_device, to_tensor

MAX_NUMBERS = 2**31
"""In all the images, and in one model's responses to them."""
PIXELS_AT_ONCE = 2**16


def parse_model(text: str, scales: int | None = None) -> ModelChoice:
    """A name as ``synth`` takes it, and after an ``@`` its scaling or its layer.

    >>> parse_model("energy@0.5").scaling, parse_model("resnet@layer2").layers
    (0.5, ('layer2',))
    """
    name, at, detail = text.rpartition("@")
    if not at or {*detail} & {*":/\\"}:
        name, detail = text, ""
    # A layer may be named by a whole number, but only of a model that has layers.
    scaled = detail.replace(".", "", 1).isdecimal() and (name in POOLED or "." in detail)
    if name in POOLED and name not in UNPOOLED and not scaled:
        raise InputError(f"The {name} model pools under windows. Give their scaling: {name}@0.5.")
    options = {"scales": scales} if scales and "scales" in find_kind(name, scaled).options else {}
    layers = (detail,) if detail and not scaled else ()
    return ModelChoice(name, float(detail) if scaled else None, layers, options)


@dataclass(frozen=True)
class Shown:
    """The images that an experiment showed.

    Parameters
    ----------
    source
        A folder, or a stimulus set, whose images are named by their ids.
    pixels_per_degree
        Of a folder's images, after any `size_px`. Only windows need it, which center on the image.
    size_px
        The side of a square to fit a folder's images to. They keep their size if None.
    """

    source: Path
    pixels_per_degree: float | None = None
    size_px: int | None = None
    color: bool = False
    encoding: Encoding = "auto"

    def __post_init__(self) -> None:
        if self.source.is_file() and (self.pixels_per_degree, self.size_px) != (None, None):
            raise InputError(f"{self.source}: a set has its own size. Leave out --ppd and --size.")
        if self.size_px is not None:
            Geometry(self.size_px, self.size_px, 1.0)

    @cached_property
    def names(self) -> list[str]:
        """Of all the images."""
        if not self.source.is_file():
            return [file.relative_to(self.source).as_posix() for file in image_files(self.source)]
        with StimulusSet(self.source) as stored:
            return list(stored.stimuli)

    def _read(self, names: Sequence[str]) -> Iterator[Image]:
        if self.source.is_file():
            with StimulusSet(self.source) as stored:
                yield from map(stored.image, names)
            return
        for path in (self.source / name for name in names):
            image = read_image(path, self.encoding, background=BACKGROUND).image
            image = (to_color if self.color else to_gray)(image)
            yield frame(image, (self.size_px,) * 2, "enlarge", path) if self.size_px else image

    def load(self, names: Sequence[str]) -> tuple[torch.Tensor, Geometry]:
        """Images of shape (count, channels, height, width), and how they lie in the field."""
        images = torch.empty(0)
        for k, image in enumerate(map(to_tensor, self._read(names))):
            if k == 0:
                _check_size(len(names) * image.numel(), f"{self.source}: the images")
                images = torch.empty(len(names), *image.shape)
            if image.shape != images.shape[1:]:
                raise InputError(
                    f"{self.source / names[k]}: its size differs from {names[0]}'s. Give --size."
                )
            images[k] = image
        if self.source.is_file():
            with StimulusSet(self.source) as stored:
                return images, stored.header.geometry
        given = 1.0 if self.pixels_per_degree is None else self.pixels_per_degree
        return images, Geometry(images.shape[2], images.shape[3], given)

    def check(self, choice: ModelChoice) -> None:
        """Refuse a model that these images are not described well enough for."""
        if choice.scaling and self.pixels_per_degree is None and not self.source.is_file():
            raise InputError(f"{choice.label} has windows in degrees. Give the images' --ppd.")


def _check_size(numbers: int, what: str) -> None:
    if numbers > MAX_NUMBERS:
        raise InputError(
            f"{what} come to {numbers:,} numbers, and the limit is {MAX_NUMBERS:,}. Give a "
            "smaller --size."
        )


@torch.no_grad()
def features(
    choice: ModelChoice,
    images: torch.Tensor,
    geometry: Geometry,
    device: str | None = None,
    tick: Callable[[int], None] | None = None,
) -> NDArray[np.float32]:
    """A row for each image, scaled as the model's band error scales it near the mean response.

    `tick` is called with the number of images in each batch.
    """
    place = choose_device(device)
    model = choice.make(geometry, images.shape[1] == 3).to(place)
    blocks: dict[str, torch.Tensor] = {}
    step = max(PIXELS_AT_ONCE // images[0, 0].numel(), 1)
    for first in range(0, len(images), step):
        got = model.statistics(images[first : first + step].to(place))
        if not blocks:
            count = sum(block[0].numel() for block in got.values())
            _check_size(len(images) * count, f"Model {choice.label}: its responses")
            blocks = {k: torch.empty(len(images), *block.shape[1:]) for k, block in got.items()}
        for name, block in got.items():
            blocks[name][first : first + step] = block
        if tick:
            tick(len(block))
    criterion = model.criterion({k: x.mean(0, keepdim=True).to(place) for k, x in blocks.items()})
    rows = torch.empty(0)
    for first in range(0, len(images), step):
        part = criterion.embed({k: x[first : first + step].to(place) for k, x in blocks.items()})
        rows = rows if first else torch.empty(len(images), part.shape[1])
        rows[first : first + step] = part
    if not rows.sum().isfinite():
        raise InputError(f"Model {choice.label}: some of its responses are NaN or infinite.")
    return rows.numpy()
