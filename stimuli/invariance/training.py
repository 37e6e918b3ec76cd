"""From images of identities to a trained model, and the embedded default."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.learned import cached
from metamerlab.formats.photographs.folders import MAX_IMAGES
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.progress import Progress
from metamerlab.stimuli.image_files import read_image, to_gray
from metamerlab.stimuli.invariance.encoder import Encoder, to_square
from metamerlab.stimuli.invariance.folders import MIN_IDENTITIES, Listed
from metamerlab.stimuli.invariance.heads import ANGLES_DEG, BACKGROUND, MAX_SIZE_PX, Head
from metamerlab.stimuli.invariance.orbits import (
    COMPONENTS,
    Rows,
    Trained,
    oja_components,
    principal_components,
)

HEADS, SIZE_PX, BANDS = 40, 64, 4
PICTURED = 9
"""The first identities, whose pixels are kept for the test of mirror symmetry."""
MAX_NUMBERS = 2**29
"""In all the images' C1 together."""


@dataclass(frozen=True)
class Training:
    """A trained model, with what testing it needs."""

    model: Trained
    angles_deg: list[NDArray[np.float64]]
    """Of each identity's views."""
    pictures: list[Rows]


def _photographs(listed: Listed, size_px: int, encoding: Encoding) -> Iterator[Rows]:
    def square(path: Path) -> Rows:
        image = to_gray(read_image(path, encoding, background=BACKGROUND).image)
        small = to_square(torch.tensor(image)[None, None], size_px)[0, 0].numpy()
        if np.ptp(small) < 1e-3:
            raise InputError(f"{path}: this image is blank. Remove it.")
        return small

    # Decoding a camera's photograph takes far longer than its C1.
    with ThreadPoolExecutor(min(torch.get_num_threads(), 4)) as pool:
        for views in listed.identities.values():
            yield np.stack(list(pool.map(square, [view.path for view in views])))


def train(
    source: Listed | int = HEADS,
    *,
    rng: np.random.Generator,
    size_px: int = SIZE_PX,
    bands: int = BANDS,
    encoding: Encoding = "auto",
    progress: Progress | None = None,
) -> Training:
    """Learn templates from a lab's images, or from this many synthetic heads."""
    if not 16 <= size_px <= MAX_SIZE_PX:
        raise InputError(f"--size must be from 16 to {MAX_SIZE_PX} pixels, not {size_px}.")
    encoder = Encoder(size_px, bands)
    if isinstance(source, Listed):
        names = list(source.identities)
        images = _photographs(source, size_px, encoding)
        angles = [np.array([x.angle_deg for x in views]) for views in source.identities.values()]
    else:
        most = MAX_IMAGES // len(ANGLES_DEG)
        if not MIN_IDENTITIES <= source <= most:
            raise InputError(f"--heads must be from {MIN_IDENTITIES} to {most:,}, not {source}.")
        names = [f"head {k + 1}" for k in range(source)]
        images = (Head.random(rng).views(size_px=size_px) for _ in names)
        angles = [np.array(ANGLES_DEG, float)] * source
    count = sum(map(len, angles))
    if count * encoder.encode(np.zeros((1, size_px, size_px), np.float32)).size > MAX_NUMBERS:
        raise InputError(
            f"{count:,} images of {size_px} pixels are over the limit of {MAX_NUMBERS:,} C1 "
            "responses. Lower --size."
        )
    orbits: list[Rows] = []
    pictures: list[Rows] = []
    for views in images:
        orbits.append(encoder.encode(views))
        if len(pictures) < PICTURED:
            pictures.append(views)
        if progress:
            progress(len(orbits), len(names))
    templates = {
        "views": orbits,
        "pca": [principal_components(orbit, COMPONENTS["pca"]) for orbit in orbits],
        "oja": oja_components(orbits, COMPONENTS["oja"], rng),
    }
    facts: dict[str, JsonValue] = {"synthetic": isinstance(source, int), "images": count}
    model = Trained(size_px, bands, templates, facts | {"identities": [*names]})
    return Training(model, angles, pictures)


def default_file() -> Path:
    """The model of 40 synthetic heads, which is trained the first time that it is needed."""
    return cached(
        "invariance-1", lambda path: train(rng=np.random.default_rng(0)).model.write(path)
    )
