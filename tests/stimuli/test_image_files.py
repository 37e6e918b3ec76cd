import random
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
from support.damage import damaged

from metamerlab.errors import InputError
from metamerlab.formats.photographs import find, find_all
from metamerlab.formats.photographs.folders import image_files
from metamerlab.formats.protocol.stimuli import StimulusSettings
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


def pnm(values, white=65535, plain=False):
    kind = {(2, True): 2, (3, True): 3, (2, False): 5, (3, False): 6}[values.ndim, plain]
    header = f"P{kind}\n# a comment\n{values.shape[1]} {values.shape[0]}\n{white}\n".encode()
    text = " ".join(map(str, values.ravel())).encode()
    return header + (text if plain else values.astype(">u2").tobytes())


@pytest.mark.parametrize("values", [DEEP, DEEP[..., 0].copy()], ids=["rgb", "gray"])
@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("name", ["binary.ppm", "plain.pnm", "a.jp2", "a.tif"])
def test_no_format_is_cut_to_eight_bits(tmp_path, values, bits, name):
    values, white, path = values >> (16 - bits), 2**bits - 1, tmp_path / name
    if name == "a.jp2":
        path.write_bytes(imagecodecs.jpeg2k_encode(values, bitspersample=bits, reversible=True))
    elif name == "a.tif":
        tifffile.imwrite(path, values, bitspersample=bits)
    else:
        path.write_bytes(pnm(values, white, plain=name == "plain.pnm"))
    with pytest.raises(InputError, match="may be linear or sRGB"):
        read_image(path)
    assert np.allclose(read_image(path, "linear").image, values / white, rtol=0, atol=1e-5)


def test_formats_that_would_lose_depth_or_show_a_thumbnail_are_refused(tmp_path):
    PIL.Image.fromarray(RGB).save(tmp_path / "deep.sgi", bpc=2)
    tifffile.imwrite(tmp_path / "camera.NEF", RGB)
    for name in ("deep.sgi", "camera.NEF"):
        with pytest.raises(InputError, match=f"{name}: .*not read"):
            read_image(tmp_path / name)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4"])
def test_floating_point_tiffs_are_linear(tmp_path, dtype):
    path, values = tmp_path / "a.tif", (DEEP / 65535).astype(dtype)
    for stored, options, expected in [
        (values, {}, values),
        (values[..., 0], {"compression": "zlib"}, values[..., 0]),
        (np.moveaxis(values, 2, 0), {"planarconfig": "separate"}, values),
        (np.dstack([values, np.ones((12, 20), dtype)]), {}, values),
        (values, {"extratags": [(274, "H", 1, 6)]}, np.rot90(values, -1)),
    ]:
        photometric = "rgb" if stored.ndim == 3 else "minisblack"
        tifffile.imwrite(path, stored, photometric=photometric, **options)
        decoded = read_image(path)
        assert decoded.encoding == "linear"
        assert np.array_equal(decoded.image, expected.astype("f4"))
    tifffile.imwrite(path, 3 * values[..., 0], iccprofile=imagecodecs.cms_profile("linearrgb"))
    with pytest.raises(InputError, match="Scale them"):
        read_image(path)


def test_deep_tiffs_that_count_ink_and_not_light(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, DEEP[..., 0], photometric="miniswhite")
    assert np.allclose(read_image(path, "linear").image, 1 - DEEP[..., 0] / 65535, atol=1e-7)
    inks = np.dstack([DEEP, np.full((12, 20), 13107, "u2")])
    tifffile.imwrite(path, inks, photometric="separated")
    assert np.allclose(read_image(path, "linear").image, 0.8 * (1 - DEEP / 65535), atol=1e-5)


@pytest.mark.parametrize("values", [RGB, DEEP], ids=["8", "16"])
@pytest.mark.parametrize("thumbnail", ["after", "before", "above"])
def test_a_tiffs_thumbnail_is_passed_over_but_a_second_page_is_not(tmp_path, values, thumbnail):
    path = tmp_path / "a.tif"
    with tifffile.TiffWriter(path) as file:
        if thumbnail != "after":
            file.write(RGB[::2, ::2], subfiletype=1, subifds=int(thumbnail == "above"))
        file.write(values)
        if thumbnail == "after":
            file.write(RGB[::2, ::2], subfiletype=1)
    assert np.allclose(read_image(path, "linear").image, values / np.iinfo(values.dtype).max)
    tifffile.imwrite(path, values, append=True)
    with pytest.raises(InputError, match="several images"):
        read_image(path, "linear")


@pytest.mark.parametrize("name", ["imk00001.iml", "imk00001.IMC"])
def test_van_hateren_images_are_linear_and_big_endian(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x01\x02" * 1536 + b"\x10\x00" * 1536 * 1023)
    decoded = read_image(find(".", tmp_path)[0].path)
    assert (decoded.image.shape, decoded.encoding) == ((1024, 1536), "linear")
    assert decoded.image[:2, -1] * 65535 == pytest.approx([258, 4096])


@pytest.mark.parametrize("listing", [image_files, lambda folder: find(".", folder)])
def test_each_file_among_images_is_read_or_named(tmp_path, listing):
    for name in ("a.png", "README", "notes.txt", "Thumbs.db", "a.xmp", ".DS_Store"):
        (tmp_path / name).write_text(name)
    (tmp_path / "folder.png").mkdir()
    assert len(listing(tmp_path)) == 1
    unread = ("LUM.mat", "phone.heif", "short.iml", "scan.unheard", "IM0001")
    for name in unread:
        (tmp_path / name).write_text(name)
    with pytest.raises(InputError) as refusal:
        listing(tmp_path)
    assert all(name in str(refusal.value) for name in unread)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["a.tif", "a.ppm"])
def test_a_damaged_file_gives_an_image_or_a_message(tmp_path, name):
    path, rng, refused = tmp_path / name, random.Random(0), 0
    tifffile.imwrite(path, DEEP[:3, :5])
    whole = path.read_bytes() if name == "a.tif" else pnm(DEEP[:3, :5])
    for _ in range(200):
        path.write_bytes(damaged(whole, rng))
        try:
            assert read_image(path, "linear").image.max() <= 1
        except InputError:
            refused += 1
    assert refused > 20


@pytest.mark.parametrize("values", [RGB[..., 0], DEEP[..., 0]], ids=["8", "16"])
def test_an_uncompressed_gray_tiff_on_its_side_is_turned(tmp_path, values):
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(274, "H", 1, 6)])
    upright = np.rot90(values, -1) / np.iinfo(values.dtype).max
    assert np.allclose(read_image(tmp_path / "a.tif", "linear").image, upright)
