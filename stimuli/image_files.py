"""Image files to linear light, and back."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing
from metamerlab.formats.protocol_stimuli import Encoding
from metamerlab.geometry import MAX_PIXELS
from metamerlab.stimuli.images import Image, checked_image

MAX_PHOTOGRAPH_PIXELS = 160_000_000
LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)
"""The share of each sRGB primary."""
_ORIENTATION, _BITS, _PLANAR = 274, 258, 284  # TIFF and Exif tags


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

    A ``.npy`` file is linear and is taken as it is. For other files, ``"auto"`` follows an embedded
    color profile or gamma, and else takes 8 bits as sRGB and floating point as linear. It refuses
    16 bits with neither, since both linear and sRGB ones are common.

    Transparent pixels are laid over the linear gray `background`, and refused without one.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such image. Check the path.")
    try:
        if path.suffix.lower() == ".npy":
            array = np.load(path, mmap_mode="r", allow_pickle=False)
            _check_size(path, int(np.prod(array.shape[:2])), MAX_PIXELS)
            return Decoded(checked_image(np.array(array), path), "linear")
        with warnings.catch_warnings(action="ignore", category=PIL.Image.DecompressionBombWarning):
            return _read_picture(path, encoding, background)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, SyntaxError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"{path}: cannot be read as an image ({error}). Save it again as PNG, TIFF or JPEG."
        ) from None
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{path}: over {MAX_PHOTOGRAPH_PIXELS:,} pixels. Reduce it.") from None


def _check_size(path: Path, pixels: int, limit: int) -> None:
    if pixels > limit:
        raise InputError(f"{path}: {pixels:,} pixels, and the limit is {limit:,}. Reduce it.")


def _read_picture(path: Path, encoding: Encoding, background: float | None) -> Decoded:
    with PIL.Image.open(path) as file:
        _check_size(path, file.width * file.height, MAX_PHOTOGRAPH_PIXELS)
        if getattr(file, "n_frames", 1) > 1 and file.format != "MPO":
            raise InputError(f"{path}: holds several images. Save the one you want by itself.")
        values, cmyk, orientation = _samples(file, path)
        info = file.info
    # Exif numbers the eight ways to turn and flip a picture.
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    values = values[:: -1 if orientation in (3, 4, 7, 8) else 1]
    values = np.ascontiguousarray(values[:, :: -1 if orientation in (2, 3, 6, 7) else 1])
    if values.ndim == 2 or values.shape[2] not in (2, 4) or cmyk:
        return _linear(values, cmyk, info, encoding, path)
    opacity = values[..., -1] / np.float32(_white(values))
    if (transparent := (opacity < 1).any()) and background is None:
        raise InputError(f"{path}: has transparent pixels. Flatten it onto a background.")
    colors = np.ascontiguousarray(values[..., 0] if values.shape[2] == 2 else values[..., :3])
    decoded = _linear(colors, cmyk, info, encoding, path)
    if background is None or not transparent:
        return decoded
    opacity = opacity[..., None] if colors.ndim == 3 else opacity
    image = opacity * decoded.image + (1 - opacity) * np.float32(background)
    return Decoded(image.clip(0, 1), decoded.encoding)


def _white(values: NDArray[Any]) -> int:
    return 1 if values.dtype.kind == "f" else int(np.iinfo(values.dtype).max)


def _linear(
    values: NDArray[Any], cmyk: bool, info: Mapping[Any, Any], encoding: Encoding, path: Path
) -> Decoded:
    if info.get("icc_profile") and (encoding == "auto" or cmyk):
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
        values = np.asarray(PIL.Image.frombytes("CMYK", values.shape[1::-1], values).convert("RGB"))
    if values.dtype.kind == "f":
        image = checked_image(values, path)
        return Decoded(from_srgb(image), "srgb") if encoding == "srgb" else Decoded(image, "linear")
    white = _white(values)
    levels = np.arange(white + 1) / white
    if encoding == "linear":
        return Decoded(levels.astype(np.float32)[values], "linear")
    if encoding == "auto" and "srgb" not in info:
        if gamma := info.get("gamma"):
            name = f"gamma {1 / gamma:.3g}"
            return Decoded((levels ** (1 / gamma)).astype(np.float32)[values], name)
        # Multiples of 257 are 8-bit values, widened.
        if white > 255 and (values % 257).any():
            raise InputError(
                f"{path}: a 16-bit image with no color profile may be linear or sRGB. Say which "
                'with --encoding, or in a protocol with stimuli.encoding = "linear" or "srgb".'
            )
    return Decoded(from_srgb(levels)[values], "srgb")


def _samples(file: PIL.Image.Image, path: Path) -> tuple[NDArray[Any], bool, int]:
    """The stored numbers, whether they are CMYK, and the Exif orientation still to apply."""
    tags = file.getexif()
    # Pillow drops the low byte of 16-bit color.
    if file.format == "PNG" and file.mode not in ("1", "P"):
        return imagecodecs.png_decode(path.read_bytes()), False, tags.get(_ORIENTATION, 1)
    if file.format == "TIFF" and file.mode in ("RGB", "RGBA") and np.max(tags.get(_BITS, 8)) > 8:
        values = imagecodecs.tiff_decode(path.read_bytes())
        planar = tags.get(_PLANAR) == 2
        return np.moveaxis(values, 0, 2) if planar else values, False, tags.get(_ORIENTATION, 1)
    if file.mode == "I" and file.format != "PPM":
        raise InputError(f"{path}: signed or 32-bit integers have no agreed white. Save 16 bits.")
    if file.mode in ("I", "F") or file.mode.startswith("I;16"):
        values = np.asarray(file).astype(np.float32 if file.mode == "F" else np.uint16)
    elif file.mode in ("L", "LA", "RGB", "RGBA", "CMYK"):
        values = np.asarray(file)
    else:
        values = np.asarray(file.convert("L" if file.mode == "1" else "RGBA"))
    # Pillow turns a TIFF upright as it loads it.
    orientation = 1 if file.format == "TIFF" else tags.get(_ORIENTATION, 1)
    return values, file.mode == "CMYK", orientation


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


def write_image(path: Path | str, image: Image) -> None:
    """Write ``.npy`` as it is, or ``.png`` as 8-bit sRGB."""
    path = Path(path)
    check_output(path)
    with replacing(path) as temporary, temporary.open("wb") as file:
        if path.suffix.lower() == ".npy":
            np.save(file, image)
        else:
            PIL.Image.fromarray(_srgb_levels(image)).save(file, "PNG", compress_level=3)
