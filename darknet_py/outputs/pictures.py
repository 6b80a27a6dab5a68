"""Results as annotated pictures and videos, and as crops."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from darknet_py.arrays import Pixels
from darknet_py.formats.files import write_file
from darknet_py.formats.pictures import encode_picture
from darknet_py.outputs.writer import Commit, Folder, Writer
from darknet_py.results.detections import Detections
from darknet_py.sources.frames import Frame, Reel

if TYPE_CHECKING:
    from darknet_py.outputs.video import VideoFile

_LARGEST_JPEG = 65_500


def stage_picture(
    folder: Folder, stem: str, suffix: str, pixels: Pixels, mark: str
) -> Callable[[], Path]:
    if max(pixels.shape) > _LARGEST_JPEG:
        suffix = ".png"
    elif suffix.lower() not in (".jpg", ".jpeg", ".png"):
        suffix = ".jpg"
    data = encode_picture(pixels, suffix.lower(), mark)

    def save() -> Path:
        write_file(path := folder.claim(stem, suffix, mark), data)
        return path

    return save


class Annotated(Writer):
    """Each picture or video again, with its boxes."""

    def __init__(self, folder: Folder, record_live: bool) -> None:
        self.folder, self.record_live, self.count = folder, record_live, 0
        self._videos: dict[Reel, VideoFile] = {}

    def stage(self, frame: Frame, found: Detections) -> Commit:
        if frame.live and not self.record_live:
            return lambda: None
        drawn, reel = found.draw(), frame.reel
        if reel is not None:
            return lambda: self._record(frame, reel, drawn)
        suffix = os.path.splitext(frame.name)[1]
        save = stage_picture(self.folder, frame.stem, suffix, drawn, frame.mark)

        def commit() -> None:
            save()
            self.count += 1

        return commit

    def _record(self, frame: Frame, reel: Reel, drawn: Pixels) -> None:
        from darknet_py.outputs.video import VideoFile

        video, stem = self._videos.get(reel), os.path.splitext(frame.name)[0]
        if video is None:
            # Only live sources go on side by side.
            for finished in [other for other in self._videos if not (other.live or reel.live)]:
                self._close(finished)
        elif video.shape != drawn.shape:  # a file has one size, so the rest goes into another
            self._close(reel)
            stem = frame.stem
        if reel not in self._videos:
            path = self.folder.claim(stem, ".mp4", frame.mark)
            self._videos[reel] = VideoFile(path, frame, drawn.shape)
        self._videos[reel].add(frame, drawn)

    def _close(self, reel: Reel) -> None:
        video = self._videos.pop(reel)
        video.close()
        self.count += not video.abandoned

    def close(self) -> None:
        with ExitStack() as stack:  # each of them, whichever fails
            for reel in self._videos:
                stack.callback(self._close, reel)


class Crops(Writer):
    """Each object as a picture of its own, in a folder for its class."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def stage(self, frame: Frame, found: Detections) -> Commit:
        mark, saves = frame.mark, []
        for n, (crop, label) in enumerate(zip(found.crops(), found.labels, strict=True), 1):
            if crop.size:
                place = re.sub(r'[\0-\x1f<>:"/\\|?*]', "_", label)[:60].strip(". ") or "_"
                saves.append(
                    stage_picture(self.folder, f"{place}/{frame.stem}_{n}", ".jpg", crop, mark)
                )

        def commit() -> None:
            if not frame.index:  # an earlier run may have found more, or other classes
                self.folder.remove_earlier(mark, r".*_\d+(-[-\w]+)?\.(jpg|png)")
            for save in saves:
                save()

        return commit
