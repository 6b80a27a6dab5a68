"""The whole path on a GPU: resizing, the network, decoding and the threshold."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from darknet_py.arrays import Floats, Pixels
from darknet_py.engines.base import Runtime
from darknet_py.engines.torch.plain import TorchEngine, as_tensor
from darknet_py.fitting import PADDING, Fit, rgb_order
from darknet_py.layers.convolution import Window
from darknet_py.network import Network
from darknet_py.threads import usable_cores
from darknet_py.weights import Weights

_RECORDINGS = 4  # batch sizes whose CUDA graphs, and so whose activations, are kept
_RECORDING = threading.Lock()  # torch records one CUDA graph at a time
# Engines on one GPU take turns, since a recording tolerates no other work there.
_TURNS: dict[torch.device, threading.Lock] = {}


class _Pointwise(nn.Module):
    """A 1x1 convolution as a matrix product, which adds its bias without a second kernel."""

    def __init__(self, conv: Any) -> None:
        super().__init__()
        self.weight, self.bias = conv.weight, conv.bias

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias).permute(
            0, 3, 1, 2
        )


class GpuEngine(TorchEngine):
    batch = 8

    def __init__(self, network: Network, weights: Weights, runtime: Runtime) -> None:
        super().__init__(network, weights, runtime)
        for node, module in zip(network.nodes, self.graph.layers, strict=True):
            for name, one in node.convolutions.items():
                if self.layout is torch.channels_last and (one.size, one.window) == (1, Window()):
                    holder = module.get_submodule(name)
                    holder.conv = _Pointwise(holder.get_submodule("conv"))
        self.workers = min(runtime.threads or usable_cores(), 8) + 1
        self._turn = _TURNS.setdefault(self.device, threading.Lock())
        self._order = torch.tensor(rgb_order(network.channels), device=self.device)
        self._recordings: dict[int, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}
        # A tree is walked with indices from the host, which a CUDA graph cannot record.
        self._records = self.device.type == "cuda" and not network.has_tree

    @contextmanager
    def _running(self) -> Iterator[None]:
        with super()._running(), self._turn:
            yield

    def rows(self, pictures: Sequence[Pixels], fits: Sequence[Fit], conf: float) -> list[Floats]:
        filters = all(math.isfinite(head.objectness_floor(conf)) for head in self.network.heads)
        with self._running():
            rows = self._replay(self._fit(pictures, fits))
            likely = rows[rows[..., 4] > (conf if filters else -math.inf)].cpu().numpy()
        return np.split(likely[:, :-1], np.searchsorted(likely[:, -1], range(1, len(pictures))))

    def _fit(self, pictures: Sequence[Pixels], fits: Sequence[Fit]) -> Tensor:
        images = []
        for pixels, fit in zip(pictures, fits, strict=True):
            source = as_tensor(pixels[None].transpose(0, 3, 1, 2)).to(self.device).float()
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
        """Run the network, as one CUDA graph if the batch has a usual size: a power of two."""
        count = len(canvas)
        if count not in self._recordings:
            full = len(self._recordings) == _RECORDINGS
            if not self._records or full or count.bit_count() > 1:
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
            _RECORDING,
            torch.cuda.device(self.device),
            torch.cuda.graph(recording, stream=stream, capture_error_mode="thread_local"),
        ):
            return recording, canvas, self._decoded(canvas)
