"""Where the time goes, for a user's own model on their own machine."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from darknet_py.detection.detector import Detector
from darknet_py.detection.search import select
from darknet_py.detection.settings import Settings
from darknet_py.engines.base import fit_for
from darknet_py.formats.files import AnyPath
from darknet_py.formats.pictures import load_picture, with_channels

_SECONDS = 0.5  # for each figure
_STREAM = 48


@dataclass(frozen=True)
class Timings:
    """Milliseconds, but for the last."""

    engine: str
    load: float
    first_picture: float
    decode_file: float
    network: float  # from pixels, since engines resize them as they go
    nms: float | None
    frame: float
    stream_per_second: float | None


def _once(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def _typical(work: Callable[[], object]) -> float:
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 1000 * _SECONDS:
        times.append(_once(work))
    return median(times)


def measure(open_detector: Callable[[], Detector], picture: AnyPath) -> Timings:
    began = time.perf_counter()
    detector = open_detector()
    load = 1000 * (time.perf_counter() - began)
    network, engine = detector.network, detector.engine
    pixels = with_channels(load_picture(picture), network.channels)
    answer = detector.detect if network.heads else detector.classify
    first, frame = _once(lambda: answer(pixels)), _typical(lambda: answer(pixels))
    common = str(engine.runtime), load, first, _typical(lambda: load_picture(picture))
    fit = fit_for(network, pixels)
    if not network.heads:
        return Timings(
            *common, _typical(lambda: engine.outputs([pixels], [fit])), None, frame, None
        )

    (rows,) = engine.rows([pixels], [fit], Settings.conf)
    nms = _typical(lambda: select(network.heads[-1], rows, fit, Settings(), None))
    running = _typical(lambda: engine.rows([pixels], [fit], Settings.conf))
    count = max(_STREAM, 4 * engine.workers * engine.batch)
    _, stream = (_once(lambda: list(detector.stream([picture] * count))) for _ in range(2))
    return Timings(*common, running, nms, frame, 1000 * count / stream)
