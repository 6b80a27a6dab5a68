"""The torch module as an engine: as it is on a CPU, and with the whole path on the device on a GPU."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from darknet_py.engines.base import CALLS_BEFORE_TUNING, Engine, usable_cores
from darknet_py.engines.fitting import PADDING, Fit, rgb_order
from darknet_py.formats.pictures import Pixels
from darknet_py.formats.weights import Floats
from darknet_py.graph.module import DarknetGraph
from darknet_py.network import Network
from darknet_py.weights import Weights

_TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_RECORDINGS = 4  # batch sizes whose CUDA graphs, and so whose activations, are kept
_TORCH_SETTINGS = threading.RLock()  # they belong to the process, not to an engine


class TorchEngine(Engine):
    def __init__(
        self, network: Network, weights: Weights, device: str, precision: str, threads: int | None
    ) -> None:
        self.network, self.threads = network, threads
        self.device, self.dtype = torch.device(device), _TYPES[precision]
        self.description = f"torch, {device}, {precision}"
        with torch.random.fork_rng(devices=[]):  # leave the caller's random numbers as they were
            self.graph = DarknetGraph(network)
        self.graph.set_weights(weights)
        self.graph.eval().requires_grad_(False)
        # cuDNN's true float32 kernels are the only ones that are slower on channels-last data.
        planar = self.device.type == "cuda" and precision == "fp32"
        self.layout = torch.contiguous_format if planar else torch.channels_last
        self.graph.to(self.device, self.dtype, memory_format=self.layout)  # type: ignore[call-overload]

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Turn TF32 and autocast off, and give the caller's settings back afterwards."""
        convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
        with _TORCH_SETTINGS, torch.inference_mode(), torch.autocast(self.device.type, enabled=False):
            before = convolutions.fp32_precision, torch.get_num_threads()
            convolutions.fp32_precision = "ieee"
            torch.set_num_threads(self.threads or before[1])
            try:
                yield
            finally:
                convolutions.fp32_precision = before[0]
                torch.set_num_threads(before[1])

    def forward(self, batch: Floats) -> list[Floats]:
        with self._running():
            images = _as_tensor(batch).to(self.device, self.dtype, memory_format=self.layout)
            return [output.float().cpu().numpy() for output in self.graph(images)]


class GpuEngine(TorchEngine):
    batch = 8

    def __init__(
        self, network: Network, weights: Weights, device: str, precision: str, threads: int | None
    ) -> None:
        super().__init__(network, weights, device, precision, threads)
        self.workers = min(threads or usable_cores(), 8) + 1
        self._order = torch.tensor(rgb_order(network.channels), device=self.device)
        self._calls: Counter[int] = Counter()
        self._recordings: dict[int, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}
        # A tree is walked with indices from the host, which a CUDA graph cannot record.
        self._records = self.device.type == "cuda" and not network.has_tree

    def rows(self, pictures: Sequence[Pixels], fits: Sequence[Fit], conf: float) -> list[Floats]:
        filters = all(math.isfinite(head.objectness_floor(conf)) for head in self.network.heads)
        with self._running():
            rows = self._replay(self._fit(pictures, fits))
            picture, anchor = (rows[..., 4] > (conf if filters else -math.inf)).nonzero(as_tuple=True)
            likely, owners = rows[picture, anchor].cpu().numpy(), picture.cpu().numpy()
        return np.split(likely, np.searchsorted(owners, range(1, len(pictures))))

    def _fit(self, pictures: Sequence[Pixels], fits: Sequence[Fit]) -> Tensor:
        canvas = torch.full((len(pictures), *self.network.shape), PADDING * 255, device=self.device)
        for image, pixels, fit in zip(canvas, pictures, fits, strict=True):
            (left, top), (width, height) = fit.offset, fit.scaled
            source = _as_tensor(pixels).to(self.device).permute(2, 0, 1)[None].float()
            resized = F.interpolate(source, (height, width), mode="bilinear", align_corners=True)
            image[:, top : top + height, left : left + width] = resized[0]
        return canvas

    def _decoded(self, canvas: Tensor) -> Tensor:
        images = (canvas[:, self._order] / 255).to(self.dtype, memory_format=self.layout)
        return self.graph.decode(self.graph(images))

    def _replay(self, canvas: Tensor) -> Tensor:
        """Run the network, as one CUDA graph once this batch size has come up a few times."""
        count = len(canvas)
        if count not in self._recordings:
            self._calls[count] += 1
            full = len(self._recordings) == _RECORDINGS
            if not self._records or full or self._calls[count] <= CALLS_BEFORE_TUNING:
                return self._decoded(canvas)
            self._recordings[count] = self._record(canvas)
        recording, given, rows = self._recordings[count]
        given.copy_(canvas)
        recording.replay()
        return rows

    def _record(self, canvas: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        recording, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(self.device)
        self._decoded(canvas)  # cuDNN sets itself up for each thread, and cannot while recording
        with torch.cuda.device(self.device), torch.cuda.graph(
            recording, stream=stream, capture_error_mode="thread_local"
        ):
            return recording, canvas, self._decoded(canvas)


def _as_tensor(array: np.ndarray) -> Tensor:
    # Torch takes neither read-only arrays nor negative strides.
    usable = array.flags.writeable and min(array.strides) >= 0
    return torch.from_numpy(array if usable else array.copy())
