"""Whatever a user names as a source, as one run of frames."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import Image

from darknet_py.errors import DarknetError, UsageError
from darknet_py.formats.files import AnyPath
from darknet_py.formats.pictures import Picture
from darknet_py.sources.listing import PICTURE_SUFFIXES, expand, is_video, suffix_of
from darknet_py.sources.memory import from_rgb, from_tensor, is_tensor
from darknet_py.sources.urls import is_url, public_url
from darknet_py.sources.video import Video

if TYPE_CHECKING:
    from torch import Tensor

Source: TypeAlias = "Picture | Tensor | Frame | int | Iterable[Source]"


@dataclass(frozen=True)
class Frame:
    """A picture that may not have been decoded yet, or a frame of a video."""

    picture: Picture
    source: str = ""  # as shown to the user
    name: str = ""  # what files of its results are called, perhaps with folders
    index: int = 0
    fps: float | None = None  # only for a video's frames
    live: bool = False
    borrowed: bool = False  # the picture is a caller's array, which they may fill again

    @property
    def title(self) -> str:
        return self.source + ("" if self.fps is None else f", frame {self.index}")

    @property
    def stem(self) -> str:
        """The name without its suffix, and with the number of a video's frame."""
        return os.path.splitext(self.name)[0] + ("" if self.fps is None else f"_{self.index:06}")


@dataclass(frozen=True)
class Clip:
    """A video, camera or stream that has not been opened yet."""

    target: str | int
    source: str
    name: str

    def frames(self) -> Iterator[Frame | DarknetError]:
        try:
            video = Video(self.target, self.source)
            if is_url(self.source) and suffix_of(self.name) in PICTURE_SUFFIXES:
                video.live, video.count = False, 0  # one picture, not a stream to rejoin
                yield Frame(next(video.frames())[1], self.source, self.name)
                return
            for index, pixels in video.frames():
                yield Frame(pixels, self.source, self.name, index, video.fps, video.live)
        except DarknetError as error:
            yield error

    @property
    def is_file(self) -> bool:
        return isinstance(self.target, str) and os.path.isfile(self.target)

    def length(self) -> float:
        if not self.is_file:
            return math.inf
        try:
            video = Video(self.target, self.source)
        except DarknetError:
            return 0  # it is reported in its turn
        video.close()
        return video.count or math.inf


Entry: TypeAlias = "Frame | Clip | DarknetError"


class Feed:
    """The frames of a source, in order. A file that fails gives its error in place of a frame."""

    def __init__(
        self,
        source: Source,
        skip: Collection[AnyPath] = (),
        *,
        rgb: bool = False,
        eager: bool = False,
    ) -> None:
        """`skip` names folders to leave out. `eager` lets another thread read an iterator ahead."""
        self._skip, self._rgb, self._eager = skip, rgb, eager
        self.entries: Iterable[Entry] = self._entries(source)
        if _is_finite(source):
            self.entries = _named_apart(list(self.entries))

    def _entries(self, source: Any, position: int = 0, copy: bool = False) -> Iterator[Entry]:
        if isinstance(source, Frame):
            yield source
        elif isinstance(source, str | os.PathLike | int):
            yield from _named(source if isinstance(source, int) else os.fspath(source), self._skip)
        elif _is_single(source):
            frame = single_frame(source, self._rgb, position)
            yield replace(frame, picture=deepcopy(frame.picture), borrowed=False) if copy else frame
        elif isinstance(source, Iterable):
            # While we read ahead, a generator may fill the same array again.
            copy = copy or (self._eager and not _is_finite(source))
            for index, item in enumerate(source):
                yield from self._entries(item, index, copy)
        else:
            raise UsageError(
                f"{type(source).__name__} is not a picture, a path, a camera or an iterable."
            )

    def __iter__(self) -> Iterator[Frame | DarknetError]:
        for entry in self.entries:
            if isinstance(entry, Clip):
                yield from entry.frames()
            else:
                yield entry

    @property
    def known(self) -> list[Frame | Clip]:
        """The pictures and clips that can be listed without using the source up."""
        listed = self.entries if isinstance(self.entries, list) else []
        return [entry for entry in listed if not isinstance(entry, DarknetError)]

    @cached_property
    def reads_ahead(self) -> bool:
        """Whether frames may be taken before the results of earlier ones are.

        A live source's would go stale. A caller's iterator may be one, or be tied to its thread.
        """
        if not isinstance(self.entries, list):
            return self._eager
        return not any(isinstance(entry, Clip) and not entry.is_file for entry in self.known)

    @cached_property
    def length(self) -> float:
        """About how many frames will come, or infinity if that is unknown."""
        if not isinstance(self.entries, list):
            return math.inf
        return sum(entry.length() if isinstance(entry, Clip) else 1 for entry in self.known)

    def drop_pictures(self, sources: Collection[str]) -> None:
        self.entries = [
            e for e in self.entries if not (isinstance(e, Frame) and e.source in sources)
        ]


def _named_apart(entries: list[Entry]) -> list[Entry]:
    """Where files in different folders have one name, put what tells them apart in front of it."""
    namesakes = defaultdict(list)
    for index, entry in enumerate(entries):
        if not isinstance(entry, DarknetError) and entry.name and entry.source.endswith(entry.name):
            namesakes[entry.name].append((index, entry))
    for group in namesakes.values():
        if len(group) > 1 and not any(is_url(entry.source) for _, entry in group):
            paths = [Path(entry.source).absolute().parts for _, entry in group]
            varies = [len(set(level)) > 1 for level in zip(*paths, strict=False)]
            shared = varies.index(True) if any(varies) else len(varies) - 1
            for (index, entry), parts in zip(group, paths, strict=True):
                entries[index] = replace(entry, name="-".join(parts[max(shared, 1) :]).lstrip(".-"))
    return entries


def is_batch(given: object) -> bool:
    """Whether this is several pictures that are all there already."""
    if isinstance(given, np.ndarray) or is_tensor(given):
        return given.ndim == 4
    return isinstance(given, list | tuple)


def _is_single(source: object) -> bool:
    if isinstance(source, np.ndarray) or is_tensor(source):
        return source.ndim < 4
    return isinstance(source, str | os.PathLike | int | bytes | bytearray | Image.Image | Frame)


def _is_finite(source: Any) -> bool:
    """Whether all of a source can be listed at once, without running a caller's code."""
    if isinstance(source, list | tuple):
        return all(map(_is_finite, source))
    return _is_single(source) or is_batch(source)


def single_frame(picture: Any, rgb: bool = False, index: int = 0) -> Frame:
    """One picture as a frame. What only `stream` takes is refused."""
    if is_tensor(picture):
        return Frame(from_tensor(picture), index=index, borrowed=True)
    if isinstance(picture, np.ndarray):
        return Frame(from_rgb(picture) if rgb else picture, index=index, borrowed=True)
    source = os.fspath(picture) if isinstance(picture, str | os.PathLike) else ""
    named_stream = is_url(source) or os.path.isdir(source) or is_video(source)
    if named_stream or isinstance(picture, int | Iterator):
        raise UsageError(
            f"{public_url(source) or type(picture).__name__}: is not one picture. For a video, a "
            "folder, a camera, a URL or an iterator, use: for found in detector.stream(source)"
        )
    return Frame(picture, source, index=index)


def spread_over(source: Source, count: int) -> list[Picture]:
    """Up to `count` pictures from all over a source."""
    feed = Feed(source, eager=True)
    step = max(int(min(feed.length, 100 * count) // count), 1)
    pictures = []
    for entry in islice(feed, 0, step * count, step):
        if isinstance(entry, DarknetError):
            raise entry
        pictures.append(entry.picture)
    if not pictures:
        raise UsageError("The calibration source has no pictures.")
    return pictures


def _named(source: str | int, skip: Collection[AnyPath]) -> Iterator[Entry]:
    if isinstance(source, int) or (
        source.isdecimal() and len(source) < 4 and not os.path.exists(source)
    ):
        yield Clip(int(source), f"camera {source}", f"camera{source}")
    elif is_url(source):
        shown = public_url(source)
        yield Clip(source, shown, shown.rstrip("/").rpartition("/")[2] or "stream")
    else:
        try:
            files = expand(source, skip)
        except DarknetError as error:
            yield error
            return
        for path, name in files:
            if is_url(path):
                yield from _named(path, skip)
            elif is_video(path) or path.startswith("/dev/video"):
                yield Clip(path, path, name)
            else:
                yield Frame(path, path, name)
