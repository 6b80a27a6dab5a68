"""Writing a video: H.264 in MP4, with its source's time stamps, pixel aspect and sound."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from darknet_py.arrays import Pixels
from darknet_py.errors import BadResult
from darknet_py.formats.files import replacing, writing
from darknet_py.sources.frames import Frame, Reel
from darknet_py.sources.video import open_container

_TICK = Fraction(1, 90_000)
_LONGEST_SIDE = 16_384  # that x264 takes
_SOUNDS = ("aac", "mp3", "mp2", "ac3", "eac3", "opus", "flac", "alac")  # that MP4 holds
_ENCODING = {"preset": "ultrafast", "crf": "21"}
# A recording is a row of fragments that are each whole, so it plays however it was stopped.
_RECORDING = {
    "movflags": "+frag_keyframe+empty_moov+default_base_moof",
    "frag_duration": "1000000",
    "flush_packets": "1",
}


class _Sound:
    """Copies a source's sound, in step with the frames. Sound that cannot be read just ends."""

    def __init__(self, reel: Reel, start: float, output: Any, files: ExitStack) -> None:
        self._output, self._packets, self._until = output, iter(()), -math.inf
        with suppress(av.FFmpegError):
            source = files.enter_context(open_container(reel.sound))
            for stream in source.streams.audio[:1]:
                if stream.codec_context and stream.codec_context.codec.canonical_name in _SOUNDS:
                    copy = output.add_stream_from_template(stream)
                    self._packets = self._shifted(source.demux(stream), copy, reel.origin + start)

    @staticmethod
    def _shifted(packets: Iterator[Any], copy: Any, origin: float) -> Iterator[Any]:
        last = -1
        with suppress(av.FFmpegError):
            for packet in (one for one in packets if one.pts is not None and one.size):
                if (tick := packet.pts - round(origin / packet.time_base)) > last:
                    packet.pts = packet.dts = last = tick
                    packet.stream = copy
                    yield packet

    def copy_until(self, seconds: float) -> None:
        while self._until < seconds and (packet := next(self._packets, None)) is not None:
            self._until = float(packet.pts * packet.time_base)
            self._output.mux(packet)


class VideoFile:
    """Frames of one size. A video takes its name when it is closed, and a recording at once."""

    def __init__(self, path: Path, first: Frame, shape: tuple[int, ...]) -> None:
        assert first.reel is not None
        self.shape, self.abandoned = shape, False
        self._path, self._reel, self._first, self._last = path, first.reel, first, first
        self._files, self._converter, self._tick = ExitStack(), VideoReformatter(), -1
        with self._abandoned_on_failure():
            if first.live:
                self._files.enter_context(writing(path))
                path.parent.mkdir(parents=True, exist_ok=True)
            self._place = path if first.live else self._files.enter_context(replacing(path))
            self._open(first)

    def _open(self, first: Frame) -> None:
        reel, options = self._reel, _RECORDING if first.live else {"movflags": "+faststart"}
        self._container = av.open(str(self._place.absolute()), "w", options=options)
        self._files.callback(self._close_quietly)
        self._container.metadata["comment"] = first.mark
        encoding = _ENCODING | ({"tune": "zerolatency", "g": "50"} if first.live else {})
        self._stream: Any = self._container.add_stream(
            "libx264", reel.rate.limit_denominator(1001), encoding
        )
        shrink = min(_LONGEST_SIDE / max(self.shape), 1)
        codec = self._stream.codec_context
        codec.height, codec.width = (
            2 * math.ceil(round(n * shrink) / 2) or 2 for n in self.shape[:2]
        )
        codec.pix_fmt = "yuv420p"  # the one that every browser plays
        codec.colorspace = 6  # BT.601, as the conversion from BGR uses
        codec.time_base, codec.sample_aspect_ratio = _TICK, reel.aspect
        self._sound = _Sound(reel, first.time, self._container, self._files) if reel.sound else None

    def _close_quietly(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()

    @contextmanager
    def _abandoned_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            self.abandoned = True
            with self._files:  # removes the scratch file, and words the system's error
                if isinstance(error, OSError):
                    raise
                raise BadResult(f"{self._path}: cannot be encoded ({error.strerror}).") from error

    def add(self, frame: Frame, pixels: Pixels) -> None:
        if self.abandoned:
            return
        height, width, _ = pixels.shape
        if height % 2 or width % 2:
            pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
        seconds, self._last = frame.time - self._first.time, frame
        with self._abandoned_on_failure():
            size = self._stream.codec_context.width, self._stream.codec_context.height
            picture = av.VideoFrame.from_numpy_buffer(pixels, "bgr24")
            picture = self._converter.reformat(picture, *size, "yuv420p")
            picture.pts = self._tick = max(round(seconds / _TICK), self._tick + 1)
            picture.time_base = _TICK
            self._write(self._stream.encode(picture))
            if self._sound:
                self._sound.copy_until(seconds)

    def _write(self, packets: list[Any]) -> None:
        for packet in packets:
            # The next frame's time stamp ends each one, so this counts only for the last.
            packet.duration = round(1 / self._reel.rate / packet.time_base)
            self._container.mux(packet)

    def close(self) -> None:
        if self.abandoned:
            return
        with self._abandoned_on_failure():
            self._write(self._stream.encode())
            if self._sound and self._last.index == self._reel.last:
                self._sound.copy_until(math.inf)
            self._container.close()
            with self._place.open("ab") as file:  # players skip a box of type "free"
                mark = self._first.mark.encode()
                file.write((8 + len(mark)).to_bytes(4, "big") + b"free" + mark)
        self._files.close()
