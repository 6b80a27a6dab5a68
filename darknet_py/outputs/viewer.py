"""Results in a window."""

from __future__ import annotations

import os
import sys

from darknet_py.arrays import Pixels
from darknet_py.errors import DarknetError
from darknet_py.extras import require
from darknet_py.outputs.writer import Commit, Writer
from darknet_py.results.detections import Detections
from darknet_py.sources.frames import Frame


class ViewerClosed(Exception):
    """The user has seen enough."""


class Viewer(Writer):
    """Shows each result. A picture waits for a key; q or Esc stops the run."""

    title = "darknet-py"

    def __init__(self) -> None:
        self.cv2 = cv2 = require("cv2")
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
        return lambda: self._show(drawn, wait=frame.reel is None)

    def _show(self, drawn: Pixels, wait: bool) -> None:
        self.cv2.imshow(self.title, drawn)
        while True:  # short waits, so that Ctrl-C gets through
            key = self.cv2.waitKey(50 if wait else 1)
            if key in (ord("q"), 27) or not self._is_open():
                raise ViewerClosed
            if key >= 0 or not wait:
                return

    def _is_open(self) -> bool:
        try:
            return bool(self.cv2.getWindowProperty(self.title, self.cv2.WND_PROP_VISIBLE))
        except self.cv2.error:  # some toolkits raise once the window has gone
            return False

    def close(self) -> None:
        self.cv2.destroyAllWindows()
