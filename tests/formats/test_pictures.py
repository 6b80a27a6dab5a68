import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from darknet_py import DarknetError
from darknet_py.formats.pictures import load_picture, picture_size
from tests.support import FIELD, SCENE

RGB = Image.open(SCENE).convert("RGB")
GREY = np.asarray(RGB.convert("L"))
BGR, GREY_BGR = np.asarray(RGB)[:, :, ::-1], np.dstack([GREY] * 3)


def encoded(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("image", "kind", "expected", "slack"),
    [
        (RGB, "BMP", BGR, 0),
        (RGB.convert("RGBA"), "PNG", BGR, 0),
        (RGB.convert("CMYK"), "TIFF", BGR, 0),
        (RGB.convert("CMYK"), "JPEG", BGR, 6),
        (RGB.convert("LAB"), "TIFF", BGR, 2),
        (RGB.quantize(256), "GIF", BGR, 3),
        (RGB.convert("LA"), "PNG", GREY_BGR, 0),
        (Image.fromarray(GREY > 99), "PNG", (GREY_BGR > 99) * 255, 0),
        (Image.fromarray(GREY.astype("<u2") * 257), "PNG", GREY_BGR, 0),
        (Image.fromarray(GREY.astype("<u2") * 257), "PPM", GREY_BGR, 0),
        (Image.fromarray((GREY.astype("<u2") * 257).astype(">u2")), "TIFF", GREY_BGR, 0),
        (Image.fromarray(GREY.astype(np.int32)), "TIFF", GREY_BGR, 0),
        (Image.fromarray(GREY.astype(np.float32)), "TIFF", GREY_BGR, 0),
        (Image.fromarray(GREY / np.float32(255)), "TIFF", GREY_BGR, 0),
    ],
    ids=lambda value: getattr(value, "mode", value if isinstance(value, str) else ""),
)
def test_any_mode_and_depth_gives_the_same_pixels_whatever_the_suffix(
    tmp_path, image, kind, expected, slack
):
    (path := tmp_path / "x.jpg").write_bytes(encoded(image, kind))
    assert np.abs(load_picture(path).astype(int) - expected).mean() <= slack


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    {
        2: BGR[:, ::-1],
        3: np.rot90(BGR, 2),
        4: BGR[::-1],
        5: BGR.swapaxes(0, 1),
        7: np.rot90(BGR, 2).swapaxes(0, 1),
        6: np.rot90(BGR),
        8: np.rot90(BGR, -1),
    }.items(),
    ids=range(7),
)
def test_pictures_are_turned_upright(tmp_path, kind, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    (path := tmp_path / "x").write_bytes(
        encoded(Image.fromarray(stored[:, :, ::-1]), kind, exif=exif, lossless=True)
    )
    assert picture_size(path) == (80, 60)
    np.testing.assert_array_equal(load_picture(path), BGR)


def test_a_callers_image_is_left_as_it_was():
    with Image.open(FIELD / "phone.jpg") as image:
        assert load_picture(image).shape == (60, 80, 3) and image.size == (60, 80)


def claiming(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return (
        SCENE.read_bytes()[:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + SCENE.read_bytes()[33:]
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"hello", "not an image"),
        (b"<!DOCTYPE html>", "HTML"),
        ((FIELD / "pointer.weights").read_bytes(), "LFS"),
        (encoded(RGB, "JPEG")[:-300], "damaged"),
        (encoded(RGB, "EPS"), "PostScript"),
        (claiming(17_001, 10_000), "limit"),
        (claiming(90_000, 90_000), "limit"),
    ],
    ids=range(8),
)
def test_a_bad_picture_is_explained(tmp_path, data, message):
    (path := tmp_path / "x.png").write_bytes(data)
    with pytest.raises(DarknetError, match=rf"x\.png: .*{message}"):
        load_picture(path)


@pytest.mark.parametrize("picture", [None, np.zeros((4, 4, 3)), np.zeros((0, 4, 3), np.uint8)])
def test_a_bad_argument_is_explained(picture):
    with pytest.raises(DarknetError, match="An image"):
        load_picture(picture)
