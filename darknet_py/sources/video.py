"""Video files, cameras and stream URLs, read with OpenCV."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Queue
from typing import Any

from darknet_py.arrays import Pixels
from darknet_py.errors import DarknetError, import_cv2, reading, warn
from darknet_py.formats.files import refuse_impostor
from darknet_py.sources.urls import is_url
from darknet_py.threads import SharedSetting

_TIMEOUT_MS = 10_000
_RETRY_SECONDS = (0.25, 5.0)  # the first pause before reconnecting, and the longest
_USUAL_FPS = 25.0
_COMPLETE = 0.9  # containers only estimate their length


@contextmanager
def _silenced() -> Iterator[None]:
    """OpenCV's and FFmpeg's own complaints quote the URL, password and all."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")  # or it opens one source at a time
    logging = import_cv2().utils.logging
    level = logging.setLogLevel(logging.LOG_LEVEL_SILENT)
    try:
        yield
    finally:
        logging.setLogLevel(level)


_QUIET = SharedSetting(_silenced)


class Video:
    """An open video, camera or stream. `target` is a path, a URL or a camera's index."""

    def __init__(self, target: str | int, name: str) -> None:
        self.target, self.name = target, name
        self.cv2 = import_cv2()
        self.is_file = (
            isinstance(target, str) and not is_url(target) and not target.startswith("/dev/")
        )
        if self.is_file:
            with reading(name), open(target, "rb") as file:
                refuse_impostor(name, file.read(512), "a video")
        self.capture = self._connect()
        if not self.capture.isOpened():
            advice = (
                "It is damaged or cut short" if self.is_file else "Check the address and the login"
            )
            raise DarknetError(f"{name}: cannot be opened as a video. {advice}.")
        fps, count = (
            self.capture.get(n) for n in (self.cv2.CAP_PROP_FPS, self.cv2.CAP_PROP_FRAME_COUNT)
        )
        self.fps: float = fps if 0 < fps < 1000 else _USUAL_FPS
        self.count = int(count) if 0 < count < 2**31 else 0
        self.live = not self.is_file and not self.count

    def _connect(self) -> Any:
        cv2 = self.cv2
        with _QUIET.held():
            if isinstance(self.target, int) or self.target.startswith("/dev/"):
                return cv2.VideoCapture(self.target)
            waits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _TIMEOUT_MS]
            waits += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, _TIMEOUT_MS]
            # FFmpeg would take the start of "12:30.mp4" for a protocol.
            place = os.path.abspath(self.target) if self.is_file else self.target
            return cv2.VideoCapture(place, cv2.CAP_FFMPEG, waits)

    def close(self) -> None:
        self.capture.release()

    def frames(self) -> Iterator[tuple[int, Pixels]]:
        """Yield each frame's number and pixels. A live source yields its newest, and never ends."""
        return self._newest() if self.live else self._all()

    def _all(self) -> Iterator[tuple[int, Pixels]]:
        number, seconds = 0, 0.0
        try:
            while (pixels := self.capture.read()[1]) is not None:
                seconds = self.capture.get(self.cv2.CAP_PROP_POS_MSEC) / 1000
                yield number, pixels
                number += 1
        finally:
            self.close()
        if not number or max(number, seconds * self.fps) + 1 < _COMPLETE * self.count:
            raise DarknetError(
                f"{self.name}: the video breaks off after {number} of {self.count} frames. "
                "It is damaged or cut short: copy it again."
            )

    def _newest(self) -> Iterator[tuple[int, Pixels]]:
        slot: Queue[tuple[int, Pixels]] = Queue(1)
        stop = threading.Event()

        def keep_reading() -> None:
            for frame in enumerate(self._reconnecting(stop)):
                with suppress(Empty):
                    slot.get_nowait()  # it has gone stale
                slot.put(frame)

        reader = threading.Thread(target=keep_reading, daemon=True)

        @atexit.register  # Python aborts if it ends in the middle of a read
        def halt() -> None:
            stop.set()
            reader.join(_TIMEOUT_MS / 1000 + 1)

        reader.start()
        try:
            while reader.is_alive():
                try:
                    yield slot.get(timeout=0.5)  # Windows does not interrupt an endless wait
                except Empty:
                    continue
            raise DarknetError(f"{self.name}: reading failed.")
        finally:
            halt()
            atexit.unregister(halt)

    def _reconnecting(self, stop: threading.Event) -> Iterator[Pixels]:
        pause = 0.0
        while not stop.is_set():
            if (pixels := self.capture.read()[1]) is not None:
                pause = 0.0
                yield pixels
                continue
            if not pause:
                warn(f"{self.name}: the connection was lost. Reconnecting; Ctrl-C stops.")
            self.close()
            pause = min(max(2 * pause, _RETRY_SECONDS[0]), _RETRY_SECONDS[1])
            if not stop.wait(pause):
                self.capture = self._connect()
        self.close()
