"""Writing a video: H.264 through PyAV, or else MPEG-4 through OpenCV."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from darknet_py.arrays import Pixels
from darknet_py.errors import import_cv2, warn
from darknet_py.formats.files import replacing


class _H264:
    def __init__(self, path: Path, fps: float, size: tuple[int, ...]) -> None:
        import av

        self.av = av
        self.container = av.open(str(path.absolute()), "w", options={"movflags": "+faststart"})
        rate = Fraction(fps).limit_denominator(1001)
        self.stream = self.container.add_stream(
            "libx264", rate, {"preset": "ultrafast", "crf": "21"}
        )
        self.stream.width, self.stream.height = size
        self.stream.pix_fmt = "yuv420p"  # the one that every browser plays
        self.stream.codec_context.colorspace = 6  # BT.601, as the conversion from BGR uses

    def add(self, pixels: Pixels, number: int) -> None:
        frame = self.av.VideoFrame.from_ndarray(pixels, "bgr24")
        frame.pts = number
        self.container.mux(self.stream.encode(frame))

    def close(self) -> None:
        with self.container:
            self.container.mux(self.stream.encode())


class _Mpeg4:
    def __init__(self, path: Path, fps: float, size: tuple[int, ...]) -> None:
        warn(
            "Without PyAV the video is MPEG-4, which players open but browsers do not. "
            'For H.264, run in the darknet-py folder: pip install ".[video]"'
        )
        self.cv2, self.path, self.size, self.count = import_cv2(), str(path.absolute()), size, 0
        self.writer = self.cv2.VideoWriter(
            self.path, self.cv2.VideoWriter.fourcc(*"mp4v"), fps, size
        )

    def add(self, pixels: Pixels, number: int) -> None:
        while self.count <= number:  # this writer has no time stamps, so fill in dropped frames
            self.writer.write(self.cv2.resize(pixels, self.size))
            self.count += 1

    def close(self) -> None:
        self.writer.release()
        # OpenCV does not report a failed write.
        if self.cv2.VideoCapture(self.path).get(self.cv2.CAP_PROP_FRAME_COUNT) < self.count:
            raise OSError("the video came out incomplete")


class VideoFile:
    """A video that takes its name when it is closed, if all of it could be written."""

    def __init__(self, path: Path, fps: float, size: tuple[int, ...], mark: str) -> None:
        self.mark, self.first, self.abandoned = mark, -1, False
        self.files = ExitStack()
        self.scratch = self.files.enter_context(replacing(path))
        even = tuple(n + n % 2 for n in size)
        with self._abandoned_on_failure():
            self.encoder = (_H264 if find_spec("av") else _Mpeg4)(self.scratch, fps, even)

    @contextmanager
    def _abandoned_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            self.abandoned = True
            with self.files:  # removes the scratch file, and words the error
                raise

    def add(self, pixels: Pixels, number: int) -> None:
        height, width, _ = pixels.shape
        if height % 2 or width % 2:
            pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
        self.first = number if self.first < 0 else self.first
        with self._abandoned_on_failure():
            self.encoder.add(pixels, number - self.first)

    def close(self) -> None:
        if self.abandoned:
            return
        with self.files:
            self.encoder.close()
            with self.scratch.open("ab") as file:  # players skip a box of type "free"
                file.write((8 + len(self.mark)).to_bytes(4, "big") + b"free" + self.mark.encode())
