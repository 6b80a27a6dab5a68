"""Running a network that was converted for OpenVINO."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.engines.base import Engine, Runtime, State, one_by_one
from darknet_py.engines.openvino.conversion import build_model, channels_last, from_bytes, to_bytes
from darknet_py.engines.openvino.library import core, ov
from darknet_py.engines.openvino.quantizing import quantized
from darknet_py.errors import forked_error
from darknet_py.network import Network
from darknet_py.threads import usable_cores
from darknet_py.weights import Weights

_TYPES = {"fp32": "f32", "fp16": "f16", "bf16": "bf16", "int8": "f32"}
_FIRST_PROCESS = os.getpid()


def fast_precisions(device: str) -> list[str]:
    capabilities = core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [name for name in ("bf16", "fp16", "int8") if name.upper() in capabilities]


def open_engine(network: Network, weights: Weights, runtime: Runtime) -> Engine:
    _refuse_fork()
    if runtime.precision == "int8":
        model = quantized(network, weights, runtime.calibration)
    else:
        model = build_model(network, weights)
    return OpenVinoEngine(network, model, replace(runtime, calibration=()))


def _refuse_fork() -> None:
    if os.getpid() != _FIRST_PROCESS:
        raise forked_error("OpenVINO")


def _unpickle(network: Network, model: bytes, runtime: Runtime) -> Engine:
    _refuse_fork()
    return OpenVinoEngine(network, from_bytes(model), runtime)


class OpenVinoEngine(Engine):
    """Runs `streams` pictures at a time, which share the threads between them."""

    def __init__(self, network: Network, model: Any, runtime: Runtime, streams: int = 1) -> None:
        self.network, self.runtime, self._model, self._streams = network, runtime, model, streams
        self._threads = runtime.threads or usable_cores()
        # One more than the streams, so that none waits while a file is decoded.
        self.workers = streams + (self._threads > 1)
        settings = {
            "INFERENCE_PRECISION_HINT": _TYPES[runtime.precision],  # or it picks bf16 unasked
            "INFERENCE_NUM_THREADS": self._threads,
            "NUM_STREAMS": streams,
            "ENABLE_HYPER_THREADING": streams > 1,
            "ENABLE_CPU_PINNING": False,  # a pinned thread cannot dodge a busy program
        }
        self._compiled = core().compile_model(model, "CPU", settings)
        self._shapes = [tuple(port.shape) for port in self._compiled.outputs]
        self._idle_requests: SimpleQueue[Any] = SimpleQueue()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.network, to_bytes(self._model), self.runtime)

    @cached_property
    def _side_by_side(self) -> Engine:
        return OpenVinoEngine(self.network, self._model, self.runtime, self._threads)

    def for_run(self, pictures: float) -> Engine:
        _refuse_fork()
        # One picture on each core beats all cores on each picture, if there are enough.
        return self._side_by_side if self._streams < self._threads <= pictures / 4 else self

    def forward(self, batch: Floats, state: State | None = None) -> list[Floats]:
        _refuse_fork()
        outputs = one_by_one(self._run, batch, state)
        return [self.network.as_result(output.transpose(0, 3, 1, 2)) for output in outputs]

    def _run(self, image: Floats, state: State) -> tuple[list[Floats], State]:
        try:
            request = self._idle_requests.get_nowait()
        except Empty:
            request = self._compiled.create_infer_request()
        memory = self.network.memory
        old = (state.get(key, np.zeros((1, *shape), np.float32)) for key, shape in memory.items())
        given = [np.require(one, requirements=["C", "W"]) for one in (channels_last(image), *old)]
        for index, one in enumerate(given):
            request.set_input_tensor(index, ov.Tensor(one, shared_memory=True))
        # Fresh arrays, written in place, can be handed to the caller without a copy.
        outputs = [np.empty(shape, np.float32) for shape in self._shapes]
        for index, output in enumerate(outputs):
            request.set_output_tensor(index, ov.Tensor(output, shared_memory=True))
        request.infer(share_outputs=True)
        self._idle_requests.put(request)
        count = len(self.network.outputs)
        return outputs[:count], dict(zip(memory, outputs[count:], strict=True))
