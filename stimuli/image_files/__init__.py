"""Image files to linear light, and back."""

import io
import struct
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.geometry import MAX_PIXELS
from metamerlab.stimuli.image_files.samples import (
    MAX_PHOTOGRAPH_PIXELS,
    StoredPixels,
    check_size,
    read_samples,
)
from metamerlab.stimuli.images import Image, checked_image

LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)
"""The share of each sRGB primary."""
_DAMAGE = (
    OSError, ValueError, EOFError, SyntaxError, RuntimeError, AttributeError, LookupError,
    TypeError, ArithmeticError, struct.error,
)  # fmt: skip
"""What the decoders raise on a damaged file."""


@dataclass(frozen=True)
class Decoded:
    """An image in linear light, upright."""

    image: Image
    encoding: str
    """How the file's numbers were taken."""


def from_srgb(encoded: NDArray[Any]) -> Image:
    """Undo the sRGB curve (IEC 61966-2-1)."""
    linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    return np.asarray(linear, np.float32)


def to_gray(image: Image) -> Image:
    """The luminance of linear RGB. Gray stays as it is."""
    return image if image.ndim == 2 else np.clip(image @ LUMINANCE, 0, 1, dtype=np.float32)


def to_color(image: Image) -> Image:
    """Three equal channels for gray. RGB stays as it is."""
    return image if image.ndim == 3 else np.repeat(image[..., None], 3, 2)


def read_image(
    path: Path | str, encoding: Encoding = "auto", background: float | None = None
) -> Decoded:
    """Read a photograph as linear luminance or linear RGB.

    A ``.npy`` file is linear and is taken as it is, and van Hateren's files are linear too. For
    others, ``"auto"`` follows an embedded color profile or gamma, and else takes 8 bits as sRGB and
    floating point as linear. It refuses 16 bits with neither, since both kinds are common;
    ``"auto-linear"`` and ``"auto-srgb"`` settle only that.

    Transparent pixels are laid over the linear gray `background`, and refused without one.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such image. Check the path.")
    try:
        if path.suffix.lower() == ".npy":
            array = np.load(path, mmap_mode="r", allow_pickle=False)
            check_size(path, int(np.prod(array.shape[:2])), MAX_PIXELS)
            return Decoded(checked_image(np.array(array), path), "linear")
        with warnings.catch_warnings(action="ignore", category=PIL.Image.DecompressionBombWarning):
            return _read_picture(path, encoding, background)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path}: cannot be read as an image ({error}). Save it again as PNG, TIFF or JPEG."
        ) from None
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{path}: over {MAX_PHOTOGRAPH_PIXELS:,} pixels. Reduce it.") from None


def _read_picture(path: Path, encoding: Encoding, background: float | None) -> Decoded:
    samples = read_samples(path)
    values, orientation = samples.values, samples.orientation
    # Exif numbers the eight ways to turn and flip a picture.
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    values = values[:: -1 if orientation in (3, 4, 7, 8) else 1]
    values = np.ascontiguousarray(values[:, :: -1 if orientation in (2, 3, 6, 7) else 1])
    if values.ndim == 2 or values.shape[2] not in (2, 4) or samples.cmyk:
        return _linear(values, samples, encoding, path)
    opacity = values[..., -1] / np.float32(_white(values))
    if (transparent := (opacity < 1).any()) and background is None:
        raise InputError(f"{path}: has transparent pixels. Flatten it onto a background.")
    colors = np.ascontiguousarray(values[..., 0] if values.shape[2] == 2 else values[..., :3])
    decoded = _linear(colors, samples, encoding, path)
    if background is None or not transparent:
        return decoded
    opacity = opacity[..., None] if colors.ndim == 3 else opacity
    image = opacity * decoded.image + (1 - opacity) * np.float32(background)
    return Decoded(image.clip(0, 1), decoded.encoding)


def _white(values: NDArray[Any]) -> int:
    return 1 if values.dtype.kind == "f" else int(np.iinfo(values.dtype).max)


def _from_cmyk(values: NDArray[Any]) -> NDArray[Any]:
    """Without a profile, each ink takes its share of the light."""
    white = _white(values)
    left = (white - values).astype(np.uint32)
    return np.asarray((left[..., :3] * left[..., 3:] + white // 2) // white, values.dtype)


def _linear(values: NDArray[Any], samples: StoredPixels, encoding: Encoding, path: Path) -> Decoded:
    info, cmyk = samples.info, samples.cmyk
    automatic = encoding.startswith("auto")
    if values.dtype.kind == "f":
        values = checked_image(values, path)
    if info.get("icc_profile") and (automatic or cmyk):
        linear = imagecodecs.cms_transform(
            values,
            info["icc_profile"],
            imagecodecs.cms_profile("linearrgb"),
            colorspace="cmyk" if cmyk else "gray" if values.ndim == 2 else "rgb",
            outcolorspace="rgb",
            outdtype="f4",
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        ).clip(0, 1)
        return Decoded(to_gray(linear) if values.ndim == 2 else linear, "embedded profile")
    if cmyk:
        values = _from_cmyk(values)
    if values.dtype.kind == "f":
        if encoding == "srgb":
            return Decoded(from_srgb(values), "srgb")
        return Decoded(values, "linear")
    white = _white(values)
    levels = np.arange(white + 1) / white
    if encoding == "linear" or info.get("linear"):
        return Decoded(levels.astype(np.float32)[values], "linear")
    if automatic and "srgb" not in info:
        if gamma := info.get("gamma"):
            name = f"gamma {1 / gamma:.3g}"
            return Decoded((levels ** (1 / gamma)).astype(np.float32)[values], name)
        # Multiples of 257 are 8-bit values, widened.
        ambiguous = white > 255 and (values % 257).any()
        if ambiguous and encoding == "auto-linear":
            return Decoded(levels.astype(np.float32)[values], "linear")
        if ambiguous and encoding == "auto":
            raise InputError(
                f"{path}: a 16-bit image with no color profile may be linear or sRGB. Say which "
                'with --encoding, or in a protocol with stimuli.encoding: "auto-linear" or '
                '"auto-srgb". These leave the other photographs to be read as they are.'
            )
    return Decoded(from_srgb(levels)[values], "srgb")


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse a name that `write_image` cannot write, or one of the inputs, before work begins."""
    if path.suffix.lower() not in (".npy", ".png"):
        raise InputError(f"{path}: the output must end in .npy (linear) or .png (8-bit sRGB).")
    if path.is_dir() or any(given and given.resolve() == path.resolve() for given in inputs):
        raise InputError(f"{path}: this is a folder or one of the inputs. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)


def _srgb_levels(image: Image) -> NDArray[np.uint8]:
    edges = from_srgb((np.arange(255) + 0.5) / 255)
    return np.searchsorted(edges, image).astype(np.uint8)


def rounding_of(path: Path) -> Callable[[Image], Image] | None:
    """What `write_image` and reading back would do to an image, or None if nothing."""
    if path.suffix.lower() == ".npy":
        return None
    return lambda image: from_srgb(np.arange(256) / 255)[_srgb_levels(image)]


def as_png(image: Image) -> bytes:
    """As 8-bit sRGB."""
    buffer = io.BytesIO()
    PIL.Image.fromarray(_srgb_levels(image)).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def write_image(path: Path | str, image: Image) -> None:
    """Write ``.npy`` as it is, or ``.png`` as 8-bit sRGB."""
    path = Path(path)
    check_output(path)
    with replacing(path) as temporary, temporary.open("wb") as file:
        if path.suffix.lower() == ".npy":
            # Given the file itself, numpy would not say that a failure is due to a full disk.
            np.save(buffer := io.BytesIO(), image)
            file.write(buffer.getbuffer())
        else:
            file.write(as_png(image))
