"""Results as annotated pictures and videos, and as crops."""

from __future__ import annotations

import os
import re

from darknet_py.arrays import Pixels
from darknet_py.formats.files import write_file
from darknet_py.formats.pictures import encode_picture
from darknet_py.outputs.video import VideoFile
from darknet_py.outputs.writer import Commit, Folder, Writer, mark_of
from darknet_py.results.detections import Detections
from darknet_py.sources.feed import Frame

_LARGEST_JPEG = 65_500


def _stage_picture(folder: Folder, stem: str, suffix: str, pixels: Pixels, mark: str) -> Commit:
    if max(pixels.shape) > _LARGEST_JPEG:
        suffix = ".png"
    elif suffix.lower() not in (".jpg", ".jpeg", ".png"):
        suffix = ".jpg"
    data = encode_picture(pixels, suffix.lower(), mark)
    return lambda: write_file(folder.claim(stem, suffix, mark), data)


class Annotated(Writer):
    """Each picture or video again, with its boxes."""

    def __init__(self, folder: Folder, record_live: bool) -> None:
        self.folder, self.record_live = folder, record_live
        self.video: VideoFile | None = None
        self.last: tuple[str, int] = ("", 0)
        self.count = 0

    def stage(self, frame: Frame, found: Detections) -> Commit:
        if frame.live and not self.record_live:
            return lambda: None
        drawn, (stem, suffix) = found.draw(), os.path.splitext(frame.name)
        if frame.fps is not None:
            return lambda: self._record(frame, stem, drawn)
        save = _stage_picture(self.folder, stem, suffix, drawn, mark_of(frame.source))

        def commit() -> None:
            save()
            self.count += 1

        return commit

    def _record(self, frame: Frame, stem: str, drawn: Pixels) -> None:
        if frame.source != self.last[0] or frame.index <= self.last[1]:
            self.close()
        if self.video is None:
            # A camera never shows the same again, so no recording of it is ever stale.
            mark = mark_of(frame.source) + (os.urandom(3).hex() if frame.live else "")
            path = self.folder.claim(stem, ".mp4", mark)
            self.video = VideoFile(path, frame.fps or 0, drawn.shape[1::-1], mark)
        self.last = frame.source, frame.index
        self.video.add(drawn, frame.index)

    def close(self) -> None:
        video, self.video = self.video, None
        if video is not None:
            video.close()
            self.count += not video.abandoned


class Crops(Writer):
    """Each object as a picture of its own, in a folder for its class."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def stage(self, frame: Frame, found: Detections) -> Commit:
        mark, commits = mark_of(frame.source), []
        for n, (crop, label) in enumerate(zip(found.crops(), found.labels, strict=True), 1):
            if crop.size:
                place = re.sub(r'[\0-\x1f<>:"/\\|?*]', "_", label)[:60].strip(". ") or "_"
                stem = f"{place}/{frame.stem}_{n}"
                commits.append(_stage_picture(self.folder, stem, ".jpg", crop, mark))
        return lambda: [commit() for commit in commits]
