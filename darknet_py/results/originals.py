"""How a result gets back to the picture that was searched, at little cost in time and memory."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from darknet_py.arrays import Pixels
from darknet_py.errors import DarknetError
from darknet_py.formats.files import AnyPath
from darknet_py.formats.pictures import Picture, load_picture

# Past a full-HD frame, a copy takes as long as a small network does.
_LARGEST_COPY = 1920 * 1080 * 4
_ROWS_APART = 32


class Original(Protocol):
    def pixels(self) -> Pixels:
        """The picture as it was when it was searched. Raises if that is gone."""


@dataclass(frozen=True)
class Kept:
    """Pixels or encoded bytes that nobody else can change."""

    picture: Pixels | bytes

    def pixels(self) -> Pixels:
        return load_picture(self.picture)


class Watched:
    """A caller's large array, with a copy of some of its rows by which to notice a change."""

    def __init__(self, array: Pixels) -> None:
        self._array, self._rows = array, _copy(array[::_ROWS_APART])

    def pixels(self) -> Pixels:
        if not np.array_equal(self._array[::_ROWS_APART], self._rows):
            raise _changed("The array, which was too large to keep a copy of,")
        return self._array


class OnDisk:
    """A file, so that a list of results does not hold every picture."""

    def __init__(self, path: AnyPath) -> None:
        self._path = os.path.abspath(path)
        self._stamp = self._read_stamp()

    def _read_stamp(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    def is_at(self, path: AnyPath) -> bool:
        return os.path.realpath(path) == os.path.realpath(self._path)

    def pixels(self) -> Pixels:
        if self._read_stamp() != self._stamp:
            raise _changed(self._path)
        return load_picture(self._path)


def remember(picture: Picture, pixels: Pixels, borrowed: bool) -> Original:
    """`pixels` were loaded from `picture`, and are `borrowed` if the caller may write to them."""
    if isinstance(picture, str | os.PathLike):
        return OnDisk(picture)
    if not borrowed:
        return Kept(picture if isinstance(picture, bytes) else pixels)
    return Kept(_copy(pixels)) if pixels.nbytes <= _LARGEST_COPY else Watched(pixels)


def _copy(pixels: Pixels) -> Pixels:
    # Copying a view with reversed channels as it lies in memory is many times faster.
    return pixels[:, :, ::-1].copy("K")[:, :, ::-1] if pixels.strides[2] < 0 else pixels.copy("K")


def _changed(what: str) -> DarknetError:
    return DarknetError(
        f"{what} has changed since it was searched. Pass the image, as in draw(image)."
    )
