"""Bringing a photograph to the stimuli's size."""

from pathlib import Path

import numpy as np
import PIL.Image

from metamerlab.errors import InputError
from metamerlab.formats.protocol.stimuli import Framing, StimulusSettings
from metamerlab.stimuli.image_files import Decoded, read_image, to_color, to_gray
from metamerlab.stimuli.images import Image


def frame(image: Image, shape: tuple[int, int], framing: Framing, name: object) -> Image:
    """The middle of `image`, at `shape`. It keeps its proportions, and is scaled in linear light.

    ``"fit"`` shrinks it until it just covers `shape`, ``"enlarge"`` may also enlarge it, and
    ``"crop"`` does not scale it.
    """
    (height, width), (rows, columns) = image.shape[:2], shape
    scale = max(rows / height, columns / width)
    if scale > 1 and framing != "enlarge":
        raise InputError(
            f"{name}: {width} × {height} pixels cannot fill the stimuli's {columns} × {rows}. "
            'Use a larger photograph, or accept its blur with stimuli.framing = "enlarge".'
        )
    if framing == "crop" or scale == 1:
        top, left = (height - rows) // 2, (width - columns) // 2
        return np.ascontiguousarray(image[top : top + rows, left : left + columns])
    top, left = max(height - rows / scale, 0) / 2, max(width - columns / scale, 0) / 2
    box = left, top, width - left, height - top
    # Lanczos would ring: in linear light it cuts black outlines around bright things.
    kernel = PIL.Image.Resampling.HAMMING if scale < 1 else PIL.Image.Resampling.BILINEAR
    channels = [
        np.asarray(PIL.Image.fromarray(channel).resize((columns, rows), kernel, box))
        for channel in np.moveaxis(np.atleast_3d(image), 2, 0)
    ]
    framed: Image = np.stack(channels, 2).reshape(shape + image.shape[2:]).clip(0, 1)
    return framed


def into_range(image: Image, luminance_range: tuple[float, float]) -> Image:
    """An image with its black and white moved to these luminances."""
    low, high = luminance_range
    if not 0 <= low < high <= 1:
        raise InputError("--luminance-range takes a low and a higher value, within 0 to 1.")
    return (image * np.float32(high - low) + np.float32(low)).clip(0, 1)


def prepare(path: Path, settings: StimulusSettings, shape: tuple[int, int]) -> Decoded:
    """A photograph as a protocol shows it: decoded, framed, and within the luminance range."""
    decoded = read_image(path, settings.encoding)
    image = (to_color if settings.color else to_gray)(decoded.image)
    image = frame(image, shape, settings.framing, path)
    return Decoded(into_range(image, settings.luminance_range), decoded.encoding)
