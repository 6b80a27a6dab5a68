"""Picture files to pixels, and back."""

from __future__ import annotations

import io
import os
import re
from typing import IO, TypeAlias, TypeVar

import numpy as np
from PIL import Image, ImageFile

from darknet_py import limits
from darknet_py.arrays import Pair, Pixels
from darknet_py.errors import DarknetError, TooLarge, UsageError, reading
from darknet_py.formats.files import AnyPath, refuse_impostor

Picture: TypeAlias = "AnyPath | bytes | Image.Image | Pixels"
Opened = TypeVar("Opened", bound=Image.Image)

# Pillow's mode, and its name for our byte order, by the number of channels.
_MODES = {1: ("L", "L"), 3: ("RGB", "BGR"), 4: ("RGBA", "BGRA")}
_ORIENTATION = 0x0112
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PICTURE_START = rb"(?s)\xff\xd8\xff|\x89PNG|GIF8|II\*\0|MM\0\*|BM|RIFF....WEBP|....ftypavi[fs]"
_HEIC_START = rb"(?s)....ftyp(?:....){,8}hei[cxms]"
_READ_BYTES = 2**20
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")


def load_picture(picture: Picture, alpha: bool = False, name: str = "") -> Pixels:
    """Return an upright BGR picture, with alpha if asked. Arrays keep their channels."""
    if isinstance(picture, np.ndarray):
        return _checked(picture)
    if isinstance(picture, Image.Image):
        return decode_image(picture, "the PIL image", alpha)
    if isinstance(picture, bytes | bytearray | memoryview):
        return read_picture(io.BytesIO(picture), name or "the bytes given", alpha)
    if not isinstance(picture, str | os.PathLike):
        raise UsageError(
            f"An image is a path, bytes, a PIL image or an array, not {type(picture).__name__}."
            + " Did cv2.imread fail?" * (picture is None)
        )
    with reading(picture), open(picture, "rb") as file:
        return read_picture(file, str(picture), alpha)


def is_picture(path: AnyPath) -> bool:
    """Whether a file starts like a picture, whatever its suffix."""
    try:
        with open(path, "rb") as file:
            open_image(file, str(path))
    except (OSError, DarknetError):
        return False
    return True


def starts_like_picture(start: bytes) -> bool:
    """Whether the first bytes of a download are those of a usual picture format."""
    return bool(re.match(_PICTURE_START, start) or re.match(_HEIC_START, start))


def picture_size(path: AnyPath) -> tuple[int, int]:
    """The upright width and height, from the header alone."""
    return size_and_turn(path)[0]


def size_and_turn(path: AnyPath) -> tuple[tuple[int, int], int]:
    """The upright size, and the EXIF orientation by which the stored picture is made upright."""
    with reading(path), open(path, "rb") as file:
        image = open_image(file, str(path))
        # A PNG's own getexif would decode the whole picture, to look behind it.
        turn = Image.Image.getexif(image).get(_ORIENTATION, 1)
        # Pillow has already allowed for a TIFF's orientation.
        sideways = image.format != "TIFF" and turn in (5, 6, 7, 8)
        return (image.height, image.width) if sideways else image.size, turn


def with_channels(pixels: Pixels, channels: int) -> Pixels:
    """Convert between grey, colour and colour with alpha."""
    found = pixels.shape[2]
    if found == channels:
        return pixels
    if found not in _MODES or channels not in _MODES:
        raise DarknetError(
            f"The network takes {channels} channels, but the image has {found}. "
            f"Pass an array of shape (height, width, {channels})."
        )
    if (found, channels) == (1, 3):
        return np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    return from_pillow(to_pillow(pixels), channels)


def to_pillow(pixels: Pixels) -> Image.Image:
    height, width, channels = pixels.shape
    mode, order = _MODES[channels]
    return Image.frombytes(mode, (width, height), np.ascontiguousarray(pixels).data, "raw", order)


def from_pillow(image: Image.Image, channels: int = 3) -> Pixels:
    mode, order = _MODES[channels]
    data = (image if image.mode == mode else image.convert(mode)).tobytes("raw", order)
    return np.frombuffer(data, np.uint8).reshape(image.height, image.width, channels)


def encode_picture(pixels: Pixels, suffix: str = ".jpg", comment: str = "") -> bytes:
    """Encode as PNG if the suffix is .png, and otherwise as JPEG."""
    buffer, image = io.BytesIO(), to_pillow(with_channels(pixels, 3))
    if suffix == ".png":
        from PIL.PngImagePlugin import PngInfo

        info = PngInfo()
        info.add_text("comment", comment)
        image.save(buffer, "PNG", compress_level=1, pnginfo=info)
    else:
        image.save(buffer, "JPEG", quality=92, comment=comment)
    return buffer.getvalue()


def _checked(array: Pixels) -> Pixels:
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or not array.size:
        raise UsageError(
            "An image array is uint8, (height, width, 3) in BGR order or (height, width), "
            f"but this one is {array.dtype}, {array.shape}."
        )
    return array if array.ndim == 3 else array[:, :, None]


def read_picture(
    file: IO[bytes], name: str, alpha: bool, limit: int | None = None, enough: Pair | None = None
) -> Pixels:
    """`limit` is a lower one on its pixels than the usual. Where a smaller size is `enough`, a JPEG
    comes at a half, a quarter or an eighth of its own, which is much quicker.
    """
    image = open_image(file, name, limit)
    if enough and image.format in ("JPEG", "MPO"):
        image.draft(None, enough)
    image.decodermaxblock = _READ_BYTES  # fewer turns at the interpreter's lock
    return decode_image(image, name, alpha)


def open_image(file: IO[bytes], name: str, limit: int | None = None) -> ImageFile.ImageFile:
    try:
        image = _open_heic(file) or Image.open(file)
    except Image.DecompressionBombError:
        image = None
    except Exception as error:  # Pillow's plugins raise all kinds on a bad header
        file.seek(0)
        start = file.read(512)
        if not start.startswith((b"\xff\xd8", b"\x89PNG")):
            refuse_impostor(name, start, "an image")
        fault = "is not an image that Pillow can read" if start else "is empty"
        raise DarknetError(f"{name}: {fault}. Replace it, or convert it to JPEG or PNG.") from error
    image = check_size(image, name, limit)
    if image.format == "MPEG":  # Pillow knows its header, and no more
        raise DarknetError(f"{name}: is a video, not an image.")
    if image.format == "EPS":  # Pillow would hand it to Ghostscript, which runs it as a program
        raise DarknetError(f"{name}: is PostScript. Convert it to JPEG or PNG.")
    return image


def _open_heic(file: IO[bytes]) -> ImageFile.ImageFile | None:
    is_heic = file.seekable() and re.match(_HEIC_START, file.read(64))
    if file.seekable():
        file.seek(0)
    if not is_heic:
        return None
    # Not its plugin for Image.open, which would change Pillow for the whole process.
    from pi_heif import HeifImageFile

    return HeifImageFile(file)


def check_size(image: Opened | None, name: str, limit: int | None = None) -> Opened:
    limit = limit or limits.PICTURE_PIXELS
    if image is None or image.width * image.height > limit:
        raise TooLarge(
            f"{name}: has more than {limit:,} pixels, which is the limit. "
            "Cut it up or scale it down."
        )
    return image


def decode_image(image: Image.Image, name: str, alpha: bool) -> Pixels:
    try:
        image.load()
        # Not exif_transpose: it also rewrites the other tags, and fails on some cameras' own.
        if (turn := _TURNS.get(image.getexif().get(_ORIENTATION, 1))) is not None:
            image = image.transpose(turn)
        if image.mode in _DEEP_MODES:
            image = _to_8_bits(image)
        elif image.mode in ("P", "La", "RGBa"):  # Pillow converts these only by way of alpha
            image = image.convert("LA" if image.mode == "La" else "RGBA")
        return from_pillow(image, 4 if alpha else 3)
    except Exception as error:  # as in open_image
        raise DarknetError(f"{name}: the image is damaged ({error}). Replace it.") from error


def _to_8_bits(image: Image.Image) -> Image.Image:
    values = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
    if image.mode.startswith("I;16"):
        scaled = values >> 8  # as Darknet does
    elif image.mode == "F" and values.max() <= 1:
        scaled = values * 255 + 0.5
    else:  # these modes have no fixed range, so take the smallest usual one that holds the values
        scaled = values // next((n for n in (1, 2**8) if values.max() < 256 * n), 2**23)
    return Image.fromarray(scaled.clip(0, 255).astype(np.uint8))
