"""Darknet's IMAGE, which here holds bytes and not floats."""

from __future__ import annotations

import ctypes
import os
from typing import Any, NoReturn

import numpy as np

from darknet_py.arrays import Pixels
from darknet_py.errors import NotCovered, UsageError
from darknet_py.formats.pictures import load_picture
from darknet_py.sources.memory import from_rgb

_NO_FLOATS = (
    "An IMAGE's float data is not covered by darknet-py's stand-in. Fill one from make_image with "
    "copy_image_from_bytes, or use array_to_image."
)


class IMAGE:
    """`pixels` are BGR. They count as stretched to `w` and `h`, which boxes are given for."""

    def __init__(self, w: int = 0, h: int = 0, c: int = 3, data: object = None) -> None:
        if data is not None:
            raise NotCovered(_NO_FLOATS)
        self.w, self.h, self.c = w, h, c
        self.pixels: Pixels = np.zeros((h, w, c), np.uint8)

    @classmethod
    def holding(cls, pixels: Pixels) -> IMAGE:
        image = cls()
        image.pixels, (image.h, image.w, image.c) = pixels, pixels.shape
        return image

    @property
    def data(self) -> NoReturn:
        raise NotCovered(_NO_FLOATS)

    @data.setter
    def data(self, value: object) -> NoReturn:
        raise NotCovered(_NO_FLOATS)


def make_image(w: int, h: int, c: int) -> IMAGE:
    return IMAGE(w, h, c)


def copy_image_from_bytes(image: IMAGE, data: Any) -> None:
    """Fill an image with interleaved RGB bytes."""
    size = image.w * image.h * image.c
    is_pointer = isinstance(data, ctypes.c_char_p | ctypes.c_void_p | ctypes._Pointer)
    content = ctypes.string_at(data, size) if is_pointer else bytes(data)
    if len(content) != size:
        raise UsageError(
            f"An image of {image.w}x{image.h}x{image.c} takes {size:,} bytes, but {len(content):,} "
            "were given. Resize the frame, or call make_image with its size."
        )
    image.pixels = from_rgb(np.frombuffer(content, np.uint8).reshape(image.h, image.w, image.c))


def load_image(filename: str | bytes, w: int = 0, h: int = 0) -> IMAGE:
    image = IMAGE.holding(load_picture(os.fsdecode(filename)))
    if w and h:
        image.w, image.h = w, h
    return image


def array_to_image(arr: np.ndarray) -> tuple[IMAGE, np.ndarray]:
    """The first channel is taken for red. The original also gives the array that keeps it alive."""
    pixels = arr.copy() if arr.dtype == np.uint8 else arr.round().clip(0, 255).astype(np.uint8)
    return IMAGE.holding(from_rgb(load_picture(pixels))), pixels


def rgbgr_image(image: IMAGE) -> None:
    image.pixels = from_rgb(image.pixels)


def as_image(given: Any) -> IMAGE:
    """An IMAGE, a path, or a BGR array as edited copies of darknet.py take it."""
    if isinstance(given, IMAGE):
        return given
    if isinstance(given, str | bytes | os.PathLike):
        return load_image(os.fsdecode(given))
    if isinstance(given, np.ndarray):
        return IMAGE.holding(load_picture(given))
    raise UsageError(f"Expected an IMAGE, a path or an array, not {type(given).__name__}.")
