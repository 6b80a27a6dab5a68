"""One picture of a source, and what the frames of a video have in common."""

from __future__ import annotations

import os
from dataclasses import dataclass
from fractions import Fraction

from darknet_py.formats.marks import mark_of
from darknet_py.formats.pictures import Picture


@dataclass(eq=False)
class Reel:
    """One reading of a video or of a live source."""

    rate: Fraction  # the usual one; each frame has its own time
    aspect: Fraction = Fraction(1)  # of a pixel
    # A camera never shows the same again, so each reading of one has a name of its own.
    live: str = ""
    sound: str = ""  # where FFmpeg can read it again
    origin: float = 0  # the first frame's time there
    length: int | None = None  # the number of frames, once all are read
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
