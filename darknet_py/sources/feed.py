"""Whatever a user names as a source, as one run of frames."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from darknet_py.errors import DarknetError, UsageError
from darknet_py.formats.files import AnyPath
from darknet_py.formats.pictures import Picture
from darknet_py.sources.listing import PICTURE_SUFFIXES, expand, is_video, suffix_of
from darknet_py.sources.urls import is_url, public_url
from darknet_py.sources.video import Video

Source: TypeAlias = "Picture | int | Iterable[Source]"


@dataclass(frozen=True)
class Frame:
    """A picture that may not have been decoded yet, or a frame of a video."""

    picture: Picture
    source: str = ""  # as shown to the user
    name: str = ""  # what files of its results are called, perhaps with folders
    index: int = 0
    fps: float | None = None  # only for a video's frames
    live: bool = False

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

    def __init__(self, source: Source, skip: Collection[AnyPath] = ()) -> None:
        self.entries: Iterable[Entry] = _entries(source, skip)
        if _is_single(source) or isinstance(source, list | tuple):
            self.entries = _named_apart(list(self.entries))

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

    @property
    def may_be_live(self) -> bool:
        return any(isinstance(entry, Clip) and not entry.is_file for entry in self.known)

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


def _is_single(source: Source) -> bool:
    if isinstance(source, np.ndarray):
        return source.ndim < 4
    return isinstance(source, str | os.PathLike | int | bytes | bytearray | Image.Image)


def _entries(source: Source, skip: Collection[AnyPath], position: int = 0) -> Iterator[Entry]:
    if isinstance(source, str | os.PathLike | int):
        yield from _named(source if isinstance(source, int) else os.fspath(source), skip)
    elif _is_single(source):
        yield Frame(source, index=position)  # type: ignore[arg-type]
    elif isinstance(source, Iterable):
        # We read ahead, and a generator may fill the same array again.
        reuses = not isinstance(source, list | tuple | np.ndarray)
        for index, item in enumerate(source):
            copied = reuses and isinstance(item, np.ndarray | Image.Image)
            yield from _entries(item.copy() if copied else item, skip, index)  # type: ignore[union-attr]
    else:
        raise UsageError(
            f"{type(source).__name__} is not a picture, a path, a camera or an iterable."
        )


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
