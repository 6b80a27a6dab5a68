"""Video files and streams, read with PyAV."""

from __future__ import annotations

import io
import os
import time
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from darknet_py import limits
from darknet_py.arrays import Pixels
from darknet_py.errors import DarknetError, plural, reading
from darknet_py.formats.containers import is_cut_short, states_length
from darknet_py.sources.frames import USUAL_RATE, Reel
from darknet_py.urls import is_url

TIMEOUT_SECONDS = 10
# FFmpeg also takes pictures, text and lists of other files for videos.
_NOT_VIDEOS = ("_pipe", "image2", "tty", "bin", "concat")
# It would believe these, whatever the file holds.
_TRUSTED_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
    ".jp2",
    ".ppm",
    ".pgm",
)
_RESTARTING = ("mpegts", "mpeg")  # formats whose clock may jump where recordings were joined
_LARGEST_STEP = 10.0  # seconds; a larger one in those is such a jump
_SMALLEST_STEP = 0.001
# Within the first, a file brings more than the second in seconds of video. A live source cannot.
_PACE_SECONDS, _AHEAD_SECONDS = 1.5, 20
# Tags need not be UTF-8. PyAV 19, which needs a newer Python, allows that unasked.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if hasattr(av.container.Container, "metadata_errors") else {}
)


def open_container(place: str, kind: str | None = None, **options: str) -> Any:
    source: Any = place
    if not is_url(place):
        # FFmpeg would take the start of "12:30.mp4" for a protocol, and follow a playlist's URLs.
        source, options = os.path.abspath(place), {**options, "protocol_whitelist": "file"}
        if place.lower().endswith(_TRUSTED_SUFFIXES):
            with reading(place):
                source = io.FileIO(place)
            source.name = "video"
    elif place.startswith("rtsp"):
        options = {**options, "rtsp_flags": "prefer_tcp"}  # UDP loses packets
    timeout = TIMEOUT_SECONDS if is_url(place) else None
    # Plain `options` crash some versions of PyAV where streams turn up late, as in FLV.
    return av.open(source, format=kind, container_options=options, timeout=timeout, **_ANY_TAGS)


def unreachable(name: str, error: av.FFmpegError) -> DarknetError:
    reason = "no answer in time" if isinstance(error, av.ExitError) else error.strerror
    return DarknetError(f"{name}: cannot be opened ({reason}). Check the address and the login.")


class Video:
    """An open video. `place` is a path or a URL, and `kind` FFmpeg's name for its format."""

    def __init__(self, place: str, name: str, kind: str | None = None) -> None:
        self.place, self.name = place, name
        unreadable = DarknetError(
            f"{name}: cannot be opened as a video. It is damaged or cut short."
        )
        try:
            self._container = open_container(place, kind)
        except av.FFmpegError as error:
            # Not chained, since PyAV's error quotes the URL with its password.
            raise (unreachable(name, error) if is_url(place) else unreadable) from None
        self.kind: str = self._container.format.name
        streams = [
            stream
            for stream in self._container.streams.video
            if stream.codec_context and not stream.disposition & stream.disposition.attached_pic
        ]
        if not streams or self.kind.endswith(_NOT_VIDEOS):
            self.close()
            raise DarknetError(f"{name}: cannot be opened as a video. It has no moving image.")
        best = self._container.streams.best("video")
        self._stream = stream = best if best in streams else streams[0]
        stream.codec_context.options = {"max_pixels": str(limits.PICTURE_PIXELS)}
        rates = (stream.average_rate, stream.guessed_rate)
        rate = next((Fraction(rate) for rate in rates if rate and 0 < rate < 1000), USUAL_RATE)
        self.reel = Reel(rate, Fraction(stream.sample_aspect_ratio or 1))
        self.reel.sound = place if self._container.streams.audio else ""
        self._packets: Iterator[Any] = self._demuxed()
        self._converter, self._faults, self._end = VideoReformatter(), 0, 0

    def close(self) -> None:
        self._container.close()

    @property
    def estimated_length(self) -> int:
        seconds = (self._container.duration or 0) / av.time_base
        return self._stream.frames or round(seconds * self.reel.rate)

    def is_live(self) -> bool:
        """Whether a URL's frames come as they happen. If nothing says so, their pace tells."""
        if self._container.duration:
            return False
        if self.kind in ("mpjpeg", "hls") or not self.place.startswith("http"):
            return True
        seen: deque[Any] = deque()
        began, rest = time.monotonic(), self._packets
        self._packets = chain((seen.popleft() for _ in iter(seen.__len__, 0)), rest)
        try:
            while time.monotonic() - began < _PACE_SECONDS:
                seen.append(next(rest))
                if len(seen) > _AHEAD_SECONDS * self.reel.rate:
                    return False
        except StopIteration:
            return False
        return True

    def _demuxed(self) -> Iterator[Any]:
        """Yield the packets that hold data. The last one must be whole."""
        is_short = False
        try:
            for packet in self._container.demux(self._stream):
                if packet.size:
                    is_short, self._end = packet.is_corrupt, (packet.pos or 0) + packet.size
                    yield packet
        except av.FFmpegError:
            # A server that gives no length marks the end by hanging up, which counts as an error.
            is_short |= (self._container.size or 0) > 0
        self._faults += is_short

    def decoded(self) -> Iterator[Any]:
        """Yield the frames that can be decoded, and count the faults after the first."""
        has_begun, time_base = False, self._stream.time_base
        for packet in chain(self._packets, [None]):  # None asks for the frames still in hand
            try:
                frames = self._stream.codec_context.decode(packet)
            except av.FFmpegError:
                self._faults += has_begun  # a recording may start between two key frames
                continue
            for frame in frames:
                has_begun |= frame.key_frame or not frame.is_corrupt
                self._faults += has_begun and frame.is_corrupt
                frame.time_base = time_base
                yield frame

    def pixels(self, frame: Any) -> Pixels:
        """A decoded frame, upright."""
        pixels: Any = self._converter.reformat(frame, format="bgr24").to_ndarray()
        turns = round(frame.rotation / 90) % 4
        return np.ascontiguousarray(np.rot90(pixels, turns)) if turns else pixels

    def frames(self, every: int = 1) -> Iterator[tuple[int, float, Pixels]]:
        """Yield the number, time and pixels of the frames, and then raise if any are missing."""
        count, clock = 0, _Clock(1 / float(self.reel.rate), self.kind in _RESTARTING)
        self.reel.rate /= every
        # A decoder with threads overlooks some damage, so only formats that show a cut get them.
        self._stream.codec_context.thread_type = "AUTO" if states_length(self.kind) else "NONE"
        try:
            for count, frame in enumerate(self.decoded(), 1):
                if count == 1:
                    self.reel.origin = frame.time or 0
                    self.reel.aspect **= -1 if round(frame.rotation / 90) % 2 else 1
                seconds = clock.tick(frame.time)
                if (count - 1) % every == 0:
                    yield count - 1, seconds, self.pixels(frame)
        finally:
            self.close()
        if not count or self._faults or self._is_cut_short():
            raise DarknetError(
                f"{self.name}: the video is damaged or cut short. "
                f"{plural(count, 'frame')} could be read. Copy it again."
            )
        self.reel.last = (count - 1) // every * every

    def _is_cut_short(self) -> bool:
        if is_url(self.place):
            return False
        with open(self.place, "rb") as file:
            return is_cut_short(file, self.kind, self._end)


class _Clock:
    """Turns time stamps, which may be missing, repeated or restarted, into rising times from 0."""

    def __init__(self, step: float, restarts: bool) -> None:
        self._step, self._restarts = step, restarts
        self._last: float | None = None
        self._shift = 0.0

    def tick(self, stamp: float | None) -> float:
        expected = 0 if self._last is None else self._last + self._step
        now = expected if stamp is None else stamp + self._shift
        ahead = now - expected
        jumps = ahead < -4 * self._step or (self._restarts and ahead > _LARGEST_STEP)
        if self._last is None or jumps:
            self._shift, now = self._shift - ahead, expected
        self._last = now if self._last is None else max(now, self._last + _SMALLEST_STEP)
        return self._last
