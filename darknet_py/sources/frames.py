"""One picture of a source, and what the frames of a video have in common."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Generic, TypeVar

from darknet_py.formats.marks import mark_of
from darknet_py.formats.pictures import Picture

T = TypeVar("T")
USUAL_RATE = Fraction(25)


@dataclass(eq=False)
class Reel:
    """One reading of a video or of a live source."""

    rate: Fraction  # the usual one, of the frames that are taken; each has its own time
    aspect: Fraction = Fraction(1)  # of a pixel
    # A camera never shows the same again, so each reading of one has a name of its own.
    live: str = ""
    sound: str = ""  # where FFmpeg can read it again
    origin: float = 0  # the first frame's time there
    last: int | None = None  # the number of the last frame taken, once all are read
    keep: object = None  # a downloaded copy lasts as long as this does


@dataclass(frozen=True)
class Frame:
    """A picture that may not have been decoded yet, a page, or a frame of a video."""

    picture: Picture
    source: str = ""  # as shown to the user
    name: str = ""  # what files of its results are called, perhaps with folders
    index: int = 0
    numbered: bool = False  # its source has several
    time: float = 0  # seconds from a video's first frame
    reel: Reel | None = None
    borrowed: bool = False  # the picture is a caller's array, which they may fill again

    @property
    def live(self) -> str:
        return self.reel.live if self.reel else ""

    @property
    def is_still(self) -> bool:
        """Whether it is a picture file. A caller's arrays count as the frames of one source."""
        return bool(self.source) and not self.numbered

    @property
    def title(self) -> str:
        return self.source + f", frame {self.index}" * self.numbered

    @property
    def stem(self) -> str:
        """The name without its suffix, and with the number of a page or of a video's frame."""
        run = f"-{self.live}" if self.live else ""
        return os.path.splitext(self.name)[0] + run + f"_{self.index:06}" * self.numbered

    @property
    def mark(self) -> str:
        """What its results are known by. A later run replaces those that have the same."""
        return mark_of(self.source) + self.live


class PerSource(Generic[T]):
    """A value for each source that is under way, kept by something that sees the frames in order.

    Files come one after another, so each one's value goes to `finish` when the next begins.
    """

    def __init__(self, finish: Callable[[T], object] = lambda value: None) -> None:
        self._finish = finish
        self._values: dict[str, T] = {}  # by Frame.live, which is "" for all files
        self._file: tuple[str, int] | None = None

    def get(self, frame: Frame, start: Callable[[], T]) -> T:
        if not frame.live:
            goes_on = self._file and self._file[0] == frame.source and self._file[1] < frame.index
            if self._file and not goes_on:
                self._finish(self._values.pop(""))
            self._file = frame.source, frame.index
        if frame.live not in self._values:
            self._values[frame.live] = start()
        return self._values[frame.live]

    def put(self, frame: Frame, value: T) -> None:
        self.get(frame, lambda: value)
        self._values[frame.live] = value

    def values(self) -> list[T]:
        return list(self._values.values())
