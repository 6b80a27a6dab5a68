"""Running compiled models, and deciding when a faster one is worth its preparation."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from darknet_py.engines.base import CALLS_BEFORE_TUNING, Engine, usable_cores
from darknet_py.engines.openvino.library import ov
from darknet_py.engines.openvino.model import build_model, channels_last, quantize
from darknet_py.engines.openvino.winograd import plan_tiles
from darknet_py.formats.weights import Floats
from darknet_py.network import Network
from darknet_py.weights import Weights

# Preparation and gain both grow with the network, and meet at about this many pictures.
_PICTURES_THAT_REPAY_TUNING = 40
_TYPES = {"fp32": "f32", "fp16": "f16", "bf16": "bf16", "int8": "f32"}


@cache
def _core() -> Any:
    return ov.Core()


class Models:
    """The forms of one network. Each is built when it is first needed."""

    def __init__(
        self,
        network: Network,
        weights: Weights,
        tiles: Mapping[int, int],
        calibration: Sequence[Floats] = (),
    ) -> None:
        self.network, self.weights, self.tiles = network, weights, tiles
        self.direct = build_model(network, weights, {})
        if calibration:
            self.direct = quantize(self.direct, calibration)

    @cached_property
    def tuned(self) -> Any:
        return build_model(self.network, self.weights, self.tiles) if self.tiles else self.direct


class _Program:
    """A compiled model, and a request for each thread that is running it."""

    def __init__(self, model: Any, settings: Mapping[str, object]) -> None:
        self.model = model
        self.compiled = _core().compile_model(model, "CPU", settings)
        self.shapes = [tuple(port.shape) for port in self.compiled.outputs]
        self.idle: SimpleQueue[Any] = SimpleQueue()

    def run(self, image: Floats) -> list[Floats]:
        try:
            request = self.idle.get_nowait()
        except Empty:
            request = self.compiled.create_infer_request()
        given = np.require(channels_last(image), requirements=["C", "W"])
        request.set_input_tensor(ov.Tensor(given, shared_memory=True))
        # Fresh arrays, written in place, can be handed to the caller without a copy.
        outputs = [np.empty(shape, np.float32) for shape in self.shapes]
        for index, output in enumerate(outputs):
            request.set_output_tensor(index, ov.Tensor(output, shared_memory=True))
        request.infer(share_outputs=True)
        self.idle.put(request)
        return outputs


class OpenVinoEngine(Engine):
    """Runs `streams` pictures at a time, which share the threads between them."""

    def __init__(self, models: Models, precision: str, threads: int, streams: int = 1) -> None:
        self.network, self.models = models.network, models
        self.precision, self.threads, self.streams = precision, threads, streams
        self.description = f"openvino, cpu, {precision}"
        # One more than the streams, so that none waits while a file is decoded.
        self.workers = streams + (threads > 1)
        self._lock = threading.Lock()
        self._program: _Program | None = None
        self._side_by_side: OpenVinoEngine | None = None
        self._calls_until_tuning = float(CALLS_BEFORE_TUNING)
        self._pictures = 0.0

    @classmethod
    def open(
        cls,
        network: Network,
        weights: Weights,
        precision: str,
        threads: int | None,
        calibration: Sequence[Floats],
    ) -> OpenVinoEngine:
        tiles = (
            plan_tiles(network) if precision == "fp32" else {}
        )  # it needs all of float32's digits
        return cls(
            Models(network, weights, tiles, calibration), precision, threads or usable_cores()
        )

    def for_run(self, pictures: float) -> Engine:
        with self._lock:
            engine = self
            # One picture on each core beats all cores on each picture, if there are enough.
            if self.streams < self.threads <= pictures / 4:
                if self._side_by_side is None:
                    self._side_by_side = type(self)(
                        self.models, self.precision, self.threads, self.threads
                    )
                engine = self._side_by_side
            engine._pictures += pictures
            if engine._pictures >= _PICTURES_THAT_REPAY_TUNING:
                engine._calls_until_tuning = 0
            elif engine._calls_until_tuning >= 0:
                engine._calls_until_tuning += pictures - 1  # a short run counts as one call
            return engine

    def _current_program(self) -> _Program:
        with self._lock:
            model = self.models.direct if self._calls_until_tuning > 0 else self.models.tuned
            self._calls_until_tuning -= 1
            if self._program is None or self._program.model is not model:
                self._program = None  # free its packed weights first
                settings = {
                    "INFERENCE_PRECISION_HINT": _TYPES[self.precision],  # or it picks bf16 unasked
                    "INFERENCE_NUM_THREADS": self.threads,
                    "NUM_STREAMS": self.streams,
                    "ENABLE_HYPER_THREADING": self.streams > 1,
                    "ENABLE_CPU_PINNING": False,  # a pinned thread cannot dodge a busy program
                }
                self._program = _Program(model, settings)
            return self._program

    def forward(self, batch: Floats) -> list[Floats]:
        each = [self._current_program().run(image) for image in batch]
        outputs = each[0] if len(each) == 1 else map(np.concatenate, zip(*each, strict=True))
        return [self.network.as_result(output.transpose(0, 3, 1, 2)) for output in outputs]


def native_halves() -> list[str]:
    capabilities = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [name for name in ("bf16", "fp16") if name.upper() in capabilities]
