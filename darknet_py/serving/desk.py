"""Where uploads wait their turn at the model."""

from __future__ import annotations

import asyncio
import io
import math
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from darknet_py import limits
from darknet_py.detection.detector import Detector
from darknet_py.detection.examining import detect_in
from darknet_py.detection.settings import Settings
from darknet_py.engines.base import Engine
from darknet_py.errors import DarknetError, TooLarge, shorten
from darknet_py.formats.pictures import read_picture
from darknet_py.results.detections import Detections
from darknet_py.serving.uploads import Upload, busy
from darknet_py.sources.frames import Frame

_LOWEST_CONF = 0.01  # that a client can ask for; below it, NMS could take seconds


class Desk:
    def __init__(self, detector: Detector, settings: Settings) -> None:
        settings.check(detector.network, detector.names)
        self.settings, self._names, self._in_hand = settings, detector.names, 0
        # A lone request gets all the cores, and in a crowd each gets its own.
        self._alone, self._in_crowd = (detector.engine.for_run(n) for n in (1, math.inf))
        self._threads = ThreadPoolExecutor(self._in_crowd.workers)
        self._turns = asyncio.Semaphore(self._in_crowd.workers + 1)
        blank = np.zeros((32, 32, detector.network.channels), np.uint8)
        detect_in(self._alone, [(Frame(blank), blank)], self._names, replace(settings, conf=1))

    async def search(
        self, upload: Upload, conf: float, has_left: Callable[[], Awaitable[bool]]
    ) -> Detections:
        if self._in_hand >= limits.WAITING_REQUESTS:
            raise busy(f"{self._in_hand} requests are waiting")
        settings = replace(self.settings, conf=max(conf, min(_LOWEST_CONF, self.settings.conf)))
        self._in_hand += 1
        try:
            async with self._turns:
                if await has_left():  # Frigate waits only a tenth of a second
                    raise ClientDisconnect
                engine = self._alone if self._in_hand == 1 else self._in_crowd
                work = self._threads.submit(self._search, engine, upload, settings)
                return await asyncio.wrap_future(work)
        except DarknetError as error:
            raise HTTPException(413 if isinstance(error, TooLarge) else 400, str(error)) from None
        finally:
            self._in_hand -= 1

    def _search(self, engine: Engine, upload: Upload, settings: Settings) -> Detections:
        name = shorten(upload.name) or "The upload"
        alpha = engine.network.channels == 4
        pixels = read_picture(io.BytesIO(upload.data), name, alpha, limits.UPLOAD_PIXELS)
        loaded = Frame(upload.data, upload.name), pixels
        return detect_in(engine, [loaded], self._names, settings)[0]
