"""Cameras and streams. Each is read on a thread of its own, and gives only its newest frame."""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import islice
from typing import Any, Protocol

from darknet_py.arrays import Pixels
from darknet_py.errors import DarknetError, warn
from darknet_py.extras import require
from darknet_py.sources.frames import USUAL_RATE, Frame, Reel

_RETRY_SECONDS = (0.25, 5.0)  # the first pause before reconnecting, and the longest
_STOP_SECONDS = 2.0


class Connection(Protocol):
    reel: Reel

    def decoded(self) -> Iterator[Any]:
        """Yield frames until the connection is lost."""

    def pixels(self, frame: Any) -> Pixels: ...
    def close(self) -> None: ...


class Camera:
    """One of this machine's cameras, by its number or its device."""

    def __init__(self, device: int | str, name: str) -> None:
        cv2 = require("cv2")
        self._capture = cv2.VideoCapture(device)
        if not self._capture.isOpened():
            raise DarknetError(f"{name}: cannot be opened. Is it plugged in, and free?")
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.reel = Reel(Fraction(round(rate)) if 1 <= rate < 1000 else USUAL_RATE)

    def decoded(self) -> Iterator[Pixels]:
        while (pixels := self._capture.read()[1]) is not None:
            yield pixels

    def pixels(self, frame: Pixels) -> Pixels:
        return frame

    def close(self) -> None:
        self._capture.release()


@dataclass(frozen=True, eq=False)
class Live:
    """A live source that has been opened."""

    connection: Connection
    reconnect: Callable[[], Connection]
    source: str
    name: str
    every: int = 1


class LiveSources:
    def __init__(self) -> None:
        self._newest: dict[Live, Callable[[], Frame]] = {}
        self._arrived = threading.Condition()
        self._stop = threading.Event()
        self._readers: dict[threading.Thread, Live] = {}

    def __bool__(self) -> bool:
        return bool(self._readers)

    def add(self, live: Live) -> None:
        if not self._readers:
            atexit.register(self.close)  # Python aborts if it ends in the middle of a read
        reader = threading.Thread(target=self._read, args=[live], daemon=True)
        self._readers[reader] = live
        reader.start()

    def newest(self, patience: float = 0) -> Iterator[Frame | DarknetError]:
        """Yield at most one frame of each source. The one that has waited longest goes first."""
        for reader in [one for one in self._readers if not one.is_alive()]:
            yield DarknetError(f"{self._readers.pop(reader).source}: reading failed.")
        with self._arrived:
            self._arrived.wait_for(lambda: self._newest, patience)
            ready = list(self._newest)
        for live in ready:
            with self._arrived:
                finish = self._newest.pop(live)
            yield finish()

    def close(self) -> None:
        self._stop.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for reader in self._readers:
            reader.join(max(deadline - time.monotonic(), 0))
        atexit.unregister(self.close)

    def _read(self, live: Live) -> None:
        reel = live.connection.reel
        reel = replace(reel, rate=reel.rate / live.every, live=os.urandom(3).hex(), sound="")
        blank = Frame(b"", live.source, live.name, numbered=True, reel=reel)
        began = time.monotonic()

        def finish(convert: Callable[[], Pixels], index: int, seconds: float) -> Frame:
            return replace(blank, picture=convert(), index=index, time=seconds)

        # Most frames may go stale, so only one that is taken is converted.
        for index, convert in islice(enumerate(self._reconnecting(live)), 0, None, live.every):
            with self._arrived:
                self._newest[live] = partial(finish, convert, index, time.monotonic() - began)
                self._arrived.notify()

    def _reconnecting(self, live: Live) -> Iterator[Callable[[], Pixels]]:
        connection, pause = live.connection, 0.0
        while True:
            try:
                for frame in connection.decoded():
                    if self._stop.is_set():
                        return
                    pause = 0.0
                    yield partial(connection.pixels, frame)
            finally:
                connection.close()
            if not pause:
                warn(f"{live.source}: the connection was lost. Reconnecting; Ctrl-C stops.")
            while True:
                pause = min(max(2 * pause, _RETRY_SECONDS[0]), _RETRY_SECONDS[1])
                if self._stop.wait(pause):
                    return
                try:
                    connection = live.reconnect()
                except DarknetError:
                    continue
                break
