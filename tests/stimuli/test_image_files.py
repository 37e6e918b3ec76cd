import struct
import zlib

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import PIL.PngImagePlugin
import pytest
import skimage.color
import tifffile

from metamerlab.errors import InputError
from metamerlab.formats.photographs import find, find_all
from metamerlab.formats.protocol_stimuli import StimulusSettings
from metamerlab.stimuli.framing import frame
from metamerlab.stimuli.image_files import read_image, to_gray

RGB = np.random.default_rng(0).integers(0, 256, (12, 20, 3), dtype=np.uint8)
DEEP = np.random.default_rng(0).integers(0, 2**16, (12, 20, 3), dtype=np.uint16)


def luminance(rgb):
    return skimage.color.rgb2xyz(rgb)[..., 1]


def gray(path, encoding="auto"):
    return to_gray(read_image(path, encoding).image)


@pytest.mark.parametrize("suffix", [".png", ".PNG", ".tif", ".bmp"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1"])
def test_eight_bit_files_are_srgb(tmp_path, mode, suffix):
    picture = PIL.Image.fromarray(RGB).convert(mode)
    picture.save(tmp_path / f"a{suffix}")
    expected = luminance(np.asarray(picture.convert("RGB")))
    assert np.allclose(gray(tmp_path / f"a{suffix}"), expected, atol=2e-4)


def test_cmyk_and_gray_with_alpha(tmp_path):
    PIL.Image.fromarray(RGB).convert("CMYK").save(tmp_path / "a.tif")
    assert np.allclose(gray(tmp_path / "a.tif"), luminance(RGB), atol=2e-4)
    PIL.Image.new("RGB", (16, 16), (200, 90, 40)).convert("CMYK").save(tmp_path / "a.jpg")
    assert np.allclose(gray(tmp_path / "a.jpg"), luminance(np.uint8([[[200, 90, 40]]])), atol=0.005)
    PIL.Image.new("LA", (4, 4), (188, 255)).save(tmp_path / "a.png")
    assert np.allclose(gray(tmp_path / "a.png"), 0.503, atol=0.001)


@pytest.mark.parametrize("values", [DEEP, DEEP[..., 0].copy()], ids=["rgb", "gray"])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bits_are_all_read_and_their_encoding_is_never_guessed(tmp_path, values, suffix):
    path = tmp_path / f"a{suffix}"
    imagecodecs.imwrite(path, values)
    with pytest.raises(InputError, match="may be linear or sRGB"):
        read_image(path)
    assert np.allclose(read_image(path, "linear").image, values / 65535, atol=1e-7)
    expected = luminance(values if values.ndim == 3 else np.stack([values] * 3, 2))
    assert np.allclose(gray(path, "srgb"), expected, atol=2e-4)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_it_upright(tmp_path, orientation, suffix):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    PIL.Image.fromarray(RGB).save(tmp_path / f"a{suffix}", exif=exif)
    with PIL.Image.open(tmp_path / f"a{suffix}") as file:
        upright = np.asarray(PIL.ImageOps.exif_transpose(file))
    assert upright.shape[0] == (20 if orientation > 4 else 12)
    assert np.allclose(gray(tmp_path / f"a{suffix}"), luminance(upright), atol=2e-4)


def test_profiles_and_gamma_are_followed_once(tmp_path):
    level = PIL.Image.new("L", (4, 4), 100)
    level.save(tmp_path / "gray.png", icc_profile=imagecodecs.cms_profile("gray", gamma=1.8))
    assert np.allclose(gray(tmp_path / "gray.png"), (100 / 255) ** 1.8, atol=1e-3)
    tifffile.imwrite(tmp_path / "linear.tif", DEEP, iccprofile=imagecodecs.cms_profile("linearrgb"))
    decoded = read_image(tmp_path / "linear.tif")
    assert decoded.encoding == "embedded profile"
    assert np.allclose(decoded.image, DEEP / 65535, atol=1e-3)
    chunks = PIL.PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    level.save(tmp_path / "gamma.png", pnginfo=chunks)
    assert np.allclose(gray(tmp_path / "gamma.png"), 100 / 255)
    tifffile.imwrite(tmp_path / "float.tif", np.full((4, 4), 0.3, "f4"))
    assert np.allclose(gray(tmp_path / "float.tif"), 0.3)


def test_what_cannot_be_read_rightly_is_refused(tmp_path):
    PIL.Image.new("RGBA", (4, 4), (9, 9, 9, 128)).save(tmp_path / "alpha.png")
    PIL.Image.fromarray(RGB).save(tmp_path / "whole.png")
    whole = (tmp_path / "whole.png").read_bytes()
    (tmp_path / "cut.png").write_bytes(whole[:300])
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + whole[24:29]
    bomb = whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]
    (tmp_path / "huge.png").write_bytes(bomb)
    np.save(tmp_path / "levels.npy", RGB)
    np.save(tmp_path / "object.npy", np.array([{}]))
    for name, message in {
        "alpha.png": "transparent",
        "cut.png": "cannot be read",
        "huge.png": "pixels",
        "levels.npy": "Scale them",
        "object.npy": "cannot be read",
    }.items():
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            read_image(tmp_path / name)


def test_framing_keeps_proportions_and_light():
    y, x = np.indices((300, 500))
    disk = (np.hypot(y - 149.5, x - 249.5) < 90).astype("f4")
    framed = frame(disk, (100, 120), "fit", "disk")
    assert (framed > 0.5).any(0).sum() == (framed > 0.5).any(1).sum() == 60
    assert framed.sum() == pytest.approx(disk.sum() / 9, rel=0.005)
    assert np.array_equal(frame(disk, (100, 120), "crop", "disk"), disk[100:200, 190:310])
    with pytest.raises(InputError, match="disk: 500 × 300 pixels cannot fill"):
        frame(disk, (301, 100), "fit", "disk")


def test_every_photograph_in_a_folder_has_its_own_name(tmp_path):
    for name in ("a/x.png", "a/x.JPG", "a/notes.txt", "a/._x.png", "b/x.png", "c/raw.NEF"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    assert [photograph.name for photograph in find("a", tmp_path)] == ["x.JPG", "x.png"]
    with pytest.raises(InputError, match=r"raw\.NEF: this format is not read"):
        find("c", tmp_path)
    models = [{"model": "energy", "scalings": [1]}]
    settings = StimulusSettings(photographs=["a", "b"], width_deg=9, height_deg=9, models=models)
    with pytest.raises(InputError, match="has the same name"):
        find_all(settings, tmp_path)


@pytest.mark.parametrize("channels", [2, 4])
def test_transparent_pixels_are_laid_over_a_background_in_linear_light(tmp_path, channels):
    values = np.full((1, 3, channels), 255, np.uint8)
    values[0, :, -1] = 0, 51, 255
    PIL.Image.fromarray(values).save(tmp_path / "object.png")
    image = read_image(tmp_path / "object.png", background=0.25).image
    assert np.atleast_3d(image)[0, :, 0] == pytest.approx([0.25, 0.4, 1])
