"""The numbers in an image file, at the depth at which they were stored.

Pillow cuts deep color to 8 bits without a word, so it decodes only what has no more than that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
import tifffile
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from metamerlab.errors import InputError
from metamerlab.formats.photographs import VAN_HATEREN, VAN_HATEREN_SHAPE, check_readable

MAX_PHOTOGRAPH_PIXELS = 160_000_000
MAX_TIFF_PAGES = 100
"""Beyond these, a file is a stack of images, and not one with its thumbnails."""
DEEP_WHITE = 2**16 - 1
_ORIENTATION = 274  # The TIFF and Exif tag.
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_EIGHT_BIT_FORMATS = ("BMP", "DIB", "GIF", "JPEG", "MPO", "PCX", "QOI", "TGA", "WEBP")
_COLORS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
"""How many channels each kind of TIFF has, without alpha."""


@dataclass(frozen=True)
class StoredPixels:
    """Floats, or integers whose white is their type's largest. Alpha, if any, comes last."""

    values: NDArray[Any]
    info: Mapping[Any, Any] = field(default_factory=dict)
    """What the file says of its encoding: ``icc_profile``, ``gamma``, ``srgb`` or ``linear``."""
    orientation: int = 1
    """The Exif orientation that is still to be applied."""
    cmyk: bool = False


def read_samples(path: Path) -> StoredPixels:
    """Decode the one full-size image in a file."""
    check_readable([path])
    if path.suffix.lower() in VAN_HATEREN:
        values = np.fromfile(path, ">u2").reshape(VAN_HATEREN_SHAPE)
        return StoredPixels(values.astype(np.uint16), {"linear": True})
    with path.open("rb") as raw:
        if raw.read(4) in _TIFF_STARTS:
            return _tiff(path)
    with PIL.Image.open(path) as file:
        check_size(path, file.width * file.height, MAX_PHOTOGRAPH_PIXELS)
        if getattr(file, "n_frames", 1) > 1 and file.format != "MPO":
            raise _several(path)
        orientation = file.getexif().get(_ORIENTATION, 1)
        if file.format == "PNG" and file.mode not in ("1", "P"):
            values = imagecodecs.png_decode(path.read_bytes())
        elif file.format == "PPM":
            values = _pnm(file, path)
        elif file.format == "JPEG2000":
            values = _jpeg_2000(file, path)
        elif file.format in ("PNG", *_EIGHT_BIT_FORMATS):
            values = _eight_bits(file)
        else:
            raise InputError(f"{path}: {file.format} files are not read. Export it as TIFF or PNG.")
        return StoredPixels(values, file.info, orientation, file.mode == "CMYK")


def check_size(path: Path, pixels: int, limit: int) -> None:
    """Refuse an image before it is decoded."""
    if pixels > limit:
        raise InputError(f"{path}: {pixels:,} pixels, and the limit is {limit:,}. Reduce it.")


def _several(path: Path) -> InputError:
    return InputError(f"{path}: holds several images. Save the one you want by itself.")


def _no_white(path: Path) -> InputError:
    return InputError(f"{path}: signed or 32-bit integers have no agreed white. Save 16 bits.")


def _eight_bits(file: PIL.Image.Image) -> NDArray[np.uint8]:
    if file.mode in ("L", "LA", "RGB", "RGBA", "CMYK"):
        return np.asarray(file)
    return np.asarray(file.convert("L" if file.mode == "1" else "RGBA"))


def _sixteen_bits(values: NDArray[Any], white: int) -> NDArray[np.uint16]:
    """Stretch 10, 12 or 14 bits, so that their white is that of 16."""
    if values.max() > white:
        raise ValueError(f"it has values above its own white, {white}")
    if white == DEEP_WHITE:
        return values.astype(np.uint16, copy=False)
    stretched = np.rint(np.arange(white + 1) / white * DEEP_WHITE).astype(np.uint16)
    return np.asarray(stretched[values])


def _pnm(file: Any, path: Path) -> NDArray[Any]:
    if file.mode in ("I", "F"):  # Deep gray, which Pillow keeps.
        return np.asarray(file).astype(np.float32 if file.mode == "F" else np.uint16)
    decoder, _, offset, arguments = file.tile[0]
    if file.mode == "1" or decoder == "raw" or arguments[-1] <= 255:
        return _eight_bits(file)
    shape = (file.height, file.width, len(file.getbands()))
    with path.open("rb") as raw:
        raw.seek(offset)
        if decoder == "ppm_plain":
            values = np.fromfile(raw, np.uint32, int(np.prod(shape)), sep=" ")
        else:
            values = np.fromfile(raw, ">u2", int(np.prod(shape)))
    return _sixteen_bits(values.reshape(shape), white=arguments[-1])


def _jpeg_2000(file: PIL.Image.Image, path: Path) -> NDArray[Any]:
    data = path.read_bytes()
    # The SIZ segment that opens the code stream holds the sign, and the depth less one.
    depth = data[data.index(b"\xff\x4f\xff\x51") + 42] + 1
    if depth <= 8:
        return _eight_bits(file)
    if depth > 16:
        raise _no_white(path)
    return _sixteen_bits(imagecodecs.jpeg2k_decode(data), white=2**depth - 1)


def _tiff(path: Path) -> StoredPixels:
    with tifffile.TiffFile(path) as tiff:
        pages: list[Any] = list(islice(tiff.pages, MAX_TIFF_PAGES))
        # Some programs put the thumbnail first, and the image in a directory below it.
        below = [page for top in pages for page in islice(top.pages or (), MAX_TIFF_PAGES)]
        full = [page for page in pages + below if not page.is_reduced] or pages
        if not full:
            raise ValueError("it has no pages")
        page = full[0]
        if len(full) > 1 or page.imagedepth > 1:
            raise _several(path)
        check_size(path, page.imagewidth * page.imagelength, MAX_PHOTOGRAPH_PIXELS)
        if np.max(page.bitspersample) > 8 or page not in pages:
            return _tiff_page(page, path)
    # Given a name, Pillow maps an uncompressed file, and scrambles it if it must be turned.
    with path.open("rb") as raw, PIL.Image.open(raw) as file:
        file.seek(pages.index(page))
        if page.sampleformat != tifffile.SAMPLEFORMAT.UINT:
            raise _no_white(path)
        # Pillow turns a TIFF upright as it loads it.
        return StoredPixels(_eight_bits(file), file.info, cmyk=file.mode == "CMYK")


def _tiff_page(page: Any, path: Path) -> StoredPixels:
    colors = _COLORS.get(page.photometric)
    if colors is None or page.dtype is None or page.dtype.kind == "c":
        raise InputError(f"{path}: this TIFF holds neither gray, RGB nor CMYK. Export it as RGB.")
    if page.dtype.kind != "f" and page.dtype not in (np.uint8, np.uint16):
        raise _no_white(path)
    if page.samplesperpixel > colors + 1:
        raise _several(path)
    values = page.asarray()
    if page.axes.startswith("S"):  # One plane for each channel.
        values = np.moveaxis(values, 0, 2)
    white = 1 if page.dtype.kind == "f" else np.iinfo(page.dtype).max
    if page.dtype == np.uint16:
        values = _sixteen_bits(values, white=2**page.bitspersample - 1)
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples and (values[..., -1] < white).any():
        raise InputError(f"{path}: has premultiplied transparency. Flatten it, or save it as PNG.")
    cmyk = page.photometric == PHOTOMETRIC.SEPARATED
    if cmyk and (page.samplesperpixel > colors or page.dtype.kind == "f"):
        raise InputError(f"{path}: CMYK with alpha or in floats is not read. Export it as RGB.")
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        gray = np.atleast_3d(values)[..., 0]
        gray[:] = white - gray
    info = {"icc_profile": page.tags.valueof("InterColorProfile")}
    return StoredPixels(values, info, int(page.tags.valueof(_ORIENTATION, 1)), cmyk)
