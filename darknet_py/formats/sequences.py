"""Picture files that hold several pictures: pages, animations, and JPEGs one after another."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from itertools import count
from typing import BinaryIO, Literal

from PIL import Image

from darknet_py.arrays import Pixels
from darknet_py.errors import DarknetError, reading
from darknet_py.formats.files import AnyPath
from darknet_py.formats.pictures import check_size, decode_image, open_image

Kind = Literal["picture", "pages", "jpegs", "other"]

# In other formats, further images are layers, previews, depth maps or other sizes.
_PAGED = ("TIFF", "GIF", "PNG", "WEBP", "AVIF")
_JPEG = b"\xff\xd8\xff"
_FRAME_HEADERS = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
_SCAN = 0xDA
# A photo that announces further images: by MPF, or in its XMP.
_WITH_EXTRAS = (b"MPF\0", b"http")
_LONGEST_GAP = 256  # bytes between two JPEGs of a stream
_SUBFILE_TYPE, _PREVIEW_OR_MASK = 254, 0b101


def kind_of(path: AnyPath) -> Kind:
    """What a regular file's content says that it is. A damaged picture is a picture."""
    with reading(path), open(path, "rb") as file:
        if file.read(len(_JPEG)) == _JPEG:
            return "jpegs" if _is_jpeg_stream(file) else "picture"
        file.seek(0)
        try:
            image = open_image(file, str(path))
        except DarknetError:
            return "other"
        try:
            has_pages = image.format in _PAGED and getattr(image, "is_animated", False)
            return "pages" if has_pages and _has_second_page(image) else "picture"
        except Exception:  # Pillow raises all kinds on a damaged page, which reading reports
            return "pages"


def _has_second_page(image: Image.Image) -> bool:
    return image.format != "TIFF" or any(n == 1 for n, _ in enumerate(_pages(image)))


def _is_jpeg_stream(file: BinaryIO) -> bool:
    try:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            size, scan = _jpeg_header(data, 0)
            end = data.find(b"\xff\xd9", scan) if size else -1
            following = data.find(_JPEG, end, end + _LONGEST_GAP) if end > 0 else -1
            return following > 0 and _jpeg_header(data, following)[0] == size
    except (OSError, IndexError):
        return False


def _jpeg_header(data: mmap.mmap, start: int) -> tuple[bytes, int]:
    """The height and width as stored, none for a photo with extras; and where pixels start."""
    size, position = b"", start + 2
    while data[position] == 0xFF and data[position + 1] != _SCAN:
        if data[position + 1] in _FRAME_HEADERS:
            size = data[position + 5 : position + 9]
        elif data[position + 4 : position + 8] in _WITH_EXTRAS:
            return b"", position
        position += 2 + int.from_bytes(data[position + 2 : position + 4], "big")
    return size, position


def _pages(image: Image.Image) -> Iterator[Image.Image]:
    for number in count():
        try:
            image.seek(number)
        except EOFError:
            return
        if not (number and getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK):
            yield image


def read_pages(path: AnyPath, name: str) -> Iterator[Pixels]:
    """Yield each page or frame, upright, with its alpha if it has any."""
    from PIL.TiffImagePlugin import TiffImageFile

    with reading(name), open(path, "rb") as file:
        done = 0
        try:
            for page in _pages(open_image(file, name)):
                check_size(page, name)
                yield decode_image(page, f"{name}, frame {done}", page.has_transparency_data)
                done += 1
            is_whole = not (isinstance(page, TiffImageFile) and page.tag_v2.next)
        except DarknetError:
            raise
        except Exception:  # as in kind_of
            is_whole = False
        if not is_whole:
            raise DarknetError(
                f"{name}: is damaged or cut short after {done} frames. Copy it again."
            )
