"""The torch module as an engine: plain on a CPU, and with the whole path on the device on a GPU."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from darknet_py.engines.base import CALLS_BEFORE_TUNING, Engine, usable_cores
from darknet_py.engines.fitting import PADDING, Fit, rgb_order
from darknet_py.formats.pictures import Pixels
from darknet_py.formats.weights import Floats
from darknet_py.graph.module import DarknetGraph
from darknet_py.layers.ops import Window
from darknet_py.network import Network
from darknet_py.weights import Weights

TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_RECORDINGS = 4  # batch sizes whose CUDA graphs, and so whose activations, are kept
_TORCH_SETTINGS = threading.RLock()  # they belong to the process, not to an engine


def native_halves(device: str) -> list[str]:
    """The 16-bit precisions that a device has arithmetic for, the one with more range first."""
    if device == "cpu":
        return ["bf16"] * torch.cpu._is_avx512_bf16_supported()
    has_bf16 = device.startswith("cuda") and torch.cuda.get_device_capability(device) >= (8, 0)
    return ["bf16"] * has_bf16 + ["fp16"]


class TorchEngine(Engine):
    def __init__(
        self, network: Network, weights: Weights, device: str, precision: str, threads: int | None
    ) -> None:
        self.network, self.threads = network, threads
        self.device, self.dtype = torch.device(device), TYPES[precision]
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
        with (
            _TORCH_SETTINGS,
            torch.inference_mode(),
            torch.autocast(self.device.type, enabled=False),
        ):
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


class _Pointwise(nn.Module):
    """A 1x1 convolution as a matrix product, which adds its bias without a second kernel."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = conv.weight.flatten(1), conv.bias

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.permute(0, 2, 3, 1), self.weight, self.bias).permute(0, 3, 1, 2)


class GpuEngine(TorchEngine):
    batch = 8

    def __init__(
        self, network: Network, weights: Weights, device: str, precision: str, threads: int | None
    ) -> None:
        super().__init__(network, weights, device, precision, threads)
        for node, module in zip(network.nodes, self.graph.layers, strict=True):
            if self.layout is torch.channels_last and node.is_convolution(1, Window()):
                module.conv = _Pointwise(module.conv)  # type: ignore[arg-type]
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
            likely = rows[rows[..., 4] > (conf if filters else -math.inf)].cpu().numpy()
        return np.split(likely[:, :-1], np.searchsorted(likely[:, -1], range(1, len(pictures))))

    def _fit(self, pictures: Sequence[Pixels], fits: Sequence[Fit]) -> Tensor:
        images = []
        for pixels, fit in zip(pictures, fits, strict=True):
            source = _as_tensor(pixels[None].transpose(0, 3, 1, 2)).to(self.device).float()
            image = F.interpolate(source, fit.scaled[::-1], mode="bilinear", align_corners=True)
            if fit.scaled != fit.canvas:
                (left, top), (across, down) = fit.offset, np.subtract(fit.canvas, fit.scaled)
                image = F.pad(image, [left, across - left, top, down - top], value=PADDING * 255)
            images.append(image)
        return images[0] if len(images) == 1 else torch.cat(images)

    def _decoded(self, canvas: Tensor) -> Tensor:
        """Every row, with its picture's number as a last column, so that one copy fetches both."""
        images = (canvas[:, self._order] / 255).to(self.dtype, memory_format=self.layout)
        rows = self.graph.decode(self.graph(images))
        numbers = torch.arange(len(rows), dtype=rows.dtype, device=self.device)
        return torch.cat([rows, numbers[:, None, None].expand(-1, rows.shape[1], 1)], 2)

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
        with (
            torch.cuda.device(self.device),
            torch.cuda.graph(recording, stream=stream, capture_error_mode="thread_local"),
        ):
            return recording, canvas, self._decoded(canvas)


def _as_tensor(array: np.ndarray) -> Tensor:
    # Torch takes neither read-only arrays nor negative strides.
    usable = array.flags.writeable and min(array.strides) >= 0
    return torch.from_numpy(array if usable else array.copy("K"))
