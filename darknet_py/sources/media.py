"""A file, a URL or a camera. Its content says what it is, once it is opened."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from darknet_py.errors import DarknetError, reading
from darknet_py.formats.files import refuse_impostor
from darknet_py.formats.sequences import kind_of, read_pages
from darknet_py.sources.download import from_pipe, from_url
from darknet_py.sources.frames import Frame
from darknet_py.sources.listing import PICTURE_SUFFIXES, VIDEO_SUFFIXES, suffix_of
from darknet_py.sources.live import Camera, Live
from darknet_py.urls import is_url

if TYPE_CHECKING:
    from darknet_py.sources.video import Video


@dataclass(frozen=True, slots=True)
class Media:
    target: str | int
    source: str  # as shown to the user
    name: str
    searched_for: bool = False  # found in a folder or by a pattern, and not named by the user
    done: int = 0  # its first frames, which a resumed run leaves out
    every: int = 1  # of a video's frames, one in this many is taken

    @property
    def is_camera(self) -> bool:
        return isinstance(self.target, int) or self.target.startswith("/dev/video")

    @property
    def is_local(self) -> bool:
        """Whether it is a file, and so cannot be live."""
        return not (self.is_camera or is_url(str(self.target)))

    @property
    def is_named_like_a_file(self) -> bool:
        return suffix_of(self.name) in PICTURE_SUFFIXES | VIDEO_SUFFIXES - {".mjpg", ".mjpeg"}

    @property
    def is_picture_file(self) -> bool:
        """Whether it is a file of just one picture."""
        with suppress(DarknetError):
            return (
                self.is_local and os.path.isfile(self.source) and kind_of(self.source) == "picture"
            )
        return False

    def estimated_length(self) -> float:
        """A guess at its number of frames, for pacing and progress. Pictures are not opened."""
        if not self.is_local:
            return math.inf
        if suffix_of(self.name) in PICTURE_SUFFIXES or not os.path.isfile(self.source):
            return 1
        from darknet_py.sources.video import Video

        with suppress(DarknetError), closing(Video(self.source, self.source)) as video:
            return math.ceil(video.estimated_length / self.every) or math.inf
        return 1

    def open(self) -> Iterator[Frame] | Live:
        if self.is_camera:
            connect = partial(Camera, self.target, self.source)
            return Live(connect(), connect, self.source, self.name, self.every)
        place = str(self.target)
        if self.is_local and (os.path.isfile(place) or not os.path.exists(place)):
            return islice(self._from_file(place), self.done, None)
        from darknet_py.sources.video import Video

        if copy := from_pipe(place) if self.is_local else from_url(place, self.source):
            return self._from_file(copy.path, copy)
        video = Video(place, self.source)
        if video.is_live():
            return Live(
                video, partial(Video, place, self.source), self.source, self.name, self.every
            )
        return self._from_video(video)

    def _from_file(self, path: str, copy: object = None) -> Iterator[Frame]:
        """`copy` keeps a temporary file alive."""
        kind = kind_of(path)
        if kind == "pages":
            for index, pixels in islice(
                enumerate(read_pages(path, self.source)), 0, None, self.every
            ):
                yield Frame(pixels, self.source, self.name, index, numbered=True)
            return
        if kind != "picture":
            from darknet_py.sources.video import Video

            try:
                video = Video(path, self.source, "mjpeg" if kind == "jpegs" else None)
            except DarknetError:
                # It is neither, so its name says which complaint will make more sense.
                if suffix_of(self.name) in VIDEO_SUFFIXES:
                    with reading(self.source), open(path, "rb") as file:
                        refuse_impostor(self.source, file.read(512), "a video")
                    raise
            else:
                video.reel.keep = copy
                yield from self._from_video(video)
                return
        yield Frame(Path(path).read_bytes() if copy else path, self.source, self.name)

    def _from_video(self, video: Video) -> Iterator[Frame]:
        for index, time, pixels in video.frames(self.every):
            yield Frame(pixels, self.source, self.name, index, True, time, video.reel)
