"""The torch module, fed from NumPy."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from darknet_py.arrays import Floats
from darknet_py.engines.base import Engine, Runtime, State
from darknet_py.errors import forked_error
from darknet_py.graph.module import DarknetGraph
from darknet_py.network import Network
from darknet_py.threads import SharedSetting
from darknet_py.weights import Weights

TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@contextmanager
def _without_tf32() -> Iterator[None]:
    convolutions: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before = convolutions.fp32_precision, torch.get_num_threads()
    convolutions.fp32_precision = "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before[0]
        torch.set_num_threads(before[1])  # new threads start with the count that was set last


_SETTINGS = SharedSetting(_without_tf32)
_FIRST_PROCESS = os.getpid()


class TorchEngine(Engine):
    def __init__(self, network: Network, weights: Weights, runtime: Runtime) -> None:
        self.network, self.runtime = network, runtime
        self.device, self.dtype = torch.device(runtime.device), TYPES[runtime.precision]
        # cuDNN's true float32 kernels are the only ones that are slower on channels-last data.
        planar = self.device.type == "cuda" and runtime.precision == "fp32"
        self.layout = torch.contiguous_format if planar else torch.channels_last
        self._process = os.getpid()
        # The caller's random numbers stay as they were.
        with self._own_settings(), torch.random.fork_rng(devices=[]):
            self.graph = DarknetGraph(network).eval().requires_grad_(False)
            self.graph.set_weights(weights)
            self.graph.to(self.device, self.dtype, memory_format=self.layout)  # type: ignore[call-overload]

    def __reduce__(self) -> tuple[Any, ...]:
        with self._running():
            return type(self), (self.network, self.graph.get_weights(), self.runtime)

    @contextmanager
    def _own_settings(self) -> Iterator[None]:
        with _SETTINGS.held():
            before = torch.get_num_threads()
            # A forked child would wait for ever for its parent's OpenMP threads.
            forked = os.getpid() != _FIRST_PROCESS
            torch.set_num_threads(1 if forked else self.runtime.threads or before)
            try:
                yield
            finally:
                torch.set_num_threads(before)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Turn TF32 and autocast off, and give the caller's settings back afterwards."""
        if self.device.type != "cpu" and os.getpid() != self._process:
            raise forked_error("A GPU")
        with (
            self._own_settings(),
            torch.inference_mode(),
            torch.autocast(self.device.type, enabled=False),
        ):
            yield

    def forward(self, batch: Floats, state: State | None = None) -> list[Floats]:
        def placed(array: Floats) -> Tensor:
            return as_tensor(array).to(self.device, self.dtype, memory_format=self.layout)

        with self._running():
            maps = {key: placed(array) for key, array in (state or {}).items()}
            outputs = self.graph(placed(batch), maps)
            if state is not None:
                state.update({key: one.float().cpu().numpy() for key, one in maps.items()})
            return [output.float().cpu().numpy() for output in outputs]


def as_tensor(array: np.ndarray) -> Tensor:
    # Torch takes neither read-only arrays nor negative strides.
    usable = array.flags.writeable and min(array.strides) >= 0
    return torch.from_numpy(array if usable else array.copy("K"))
