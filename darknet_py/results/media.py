"""Results as pictures, videos, crops, label files and a window."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

import numpy as np

from darknet_py.errors import DarknetError, import_cv2, warn
from darknet_py.formats.files import write_file
from darknet_py.formats.labels import format_labels
from darknet_py.formats.pictures import Pixels, encode_picture, load_picture
from darknet_py.results.boxes import scale_of, to_centres
from darknet_py.results.detections import Detections
from darknet_py.results.recording import Recording
from darknet_py.results.writer import Commit, Folder, Writer, mark_of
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
        self.recording: Recording | None = None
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
        if self.recording is None:
            # A camera never shows the same again, so no recording of it is ever stale.
            mark = mark_of(frame.source) + (os.urandom(3).hex() if frame.live else "")
            path = self.folder.claim(stem, ".mp4", mark)
            self.recording = Recording(path, frame.fps or 0, drawn.shape[1::-1], mark)
        self.last = frame.source, frame.index
        self.recording.add(drawn, frame.index)

    def close(self) -> None:
        recording, self.recording = self.recording, None
        if recording is not None:
            recording.close()
            self.count += not recording.abandoned


class Crops(Writer):
    """Each object as a picture of its own, in a folder for its class."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def stage(self, frame: Frame, found: Detections) -> Commit:
        assert found.picture is not None
        pixels, mark, commits = load_picture(found.picture), mark_of(frame.source), []
        boxes = found.xyxy.clip(0, scale_of(found.width, found.height)).round().astype(int)
        for n, ((x1, y1, x2, y2), label) in enumerate(zip(boxes, found.labels, strict=True), 1):
            if x2 > x1 and y2 > y1:
                place = re.sub(r'[\0-\x1f<>:"/\\|?*]', "_", label)[:60].strip(". ") or "_"
                stem = f"{place}/{frame.stem}_{n}"
                commits.append(
                    _stage_picture(self.folder, stem, ".jpg", pixels[y1:y2, x1:x2], mark)
                )
        return lambda: [commit() for commit in commits]


class Labels(Writer):
    """YOLO label files. One that exists is kept: it may be a user's own, or corrected since."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.kept = folder, 0

    def stage(self, frame: Frame, found: Detections) -> Commit:
        # A box with several labels keeps its best one.
        best = found[np.sort(np.unique(found.xyxy, axis=0, return_index=True)[1])]
        boxes = to_centres((best.xyxy / scale_of(found.width, found.height)).clip(0, 1))
        visible = (boxes[:, 2:] > 0).all(1)
        text = format_labels(best.class_id[visible], boxes[visible])

        def commit() -> None:
            path = self.folder / f"{frame.stem}.txt"
            if os.path.lexists(path):
                self.kept += 1
            else:
                write_file(path, text)

        return commit

    def close(self) -> None:
        if self.kept:
            warn(f"{self.folder}: {self.kept:,} label files were there already, and are unchanged.")


class WindowClosed(Exception):
    """The user has seen enough."""


class Window(Writer):
    """Shows each result. A picture waits for a key; q or Esc stops the run."""

    title = "darknet-py"

    def __init__(self) -> None:
        self.cv2 = cv2 = import_cv2()
        # Without a display, OpenCV's Qt ends the process.
        if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
            raise DarknetError("--show needs a display, and there is none. Leave it out.")
        try:
            cv2.namedWindow(self.title, cv2.WINDOW_NORMAL)
            cv2.resizeWindow(self.title, 1024, 720)
        except cv2.error as error:
            raise DarknetError("--show needs opencv-python, not its headless build.") from error

    def stage(self, frame: Frame, found: Detections) -> Commit:
        drawn = found.draw()
        return lambda: self._show(drawn, wait=frame.fps is None)

    def _show(self, drawn: Pixels, wait: bool) -> None:
        self.cv2.imshow(self.title, drawn)
        while True:  # short waits, so that Ctrl-C gets through
            key = self.cv2.waitKey(50 if wait else 1)
            if key in (ord("q"), 27) or not self._is_open():
                raise WindowClosed
            if key >= 0 or not wait:
                return

    def _is_open(self) -> bool:
        try:
            return bool(self.cv2.getWindowProperty(self.title, self.cv2.WND_PROP_VISIBLE))
        except self.cv2.error:  # some toolkits raise once the window has gone
            return False

    def close(self) -> None:
        self.cv2.destroyAllWindows()
