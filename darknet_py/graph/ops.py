"""The layer operations in torch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from darknet_py.arrays import Floats, Pair
from darknet_py.graph.parts import Parts
from darknet_py.network import check_state


@cache
@torch.inference_mode(False)
def _on_gpu(values: bytes, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Upload a constant once and keep it: a CUDA graph cannot record a copy from the host."""
    return torch.frombuffer(bytearray(values), dtype=torch.float32).to(device, dtype)


class TorchMath:
    """Arithmetic on the device, and in the type, of the tensor `like`."""

    def __init__(self, like: Tensor) -> None:
        self.like = like

    def constant(self, values: Floats) -> Tensor:
        if self.like.is_cuda:
            return _on_gpu(values.tobytes(), self.like.dtype, self.like.device).view(values.shape)
        return torch.as_tensor(values, dtype=self.like.dtype, device=self.like.device)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(parts), axis)

    def sigmoid(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def exp(self, x: Tensor) -> Tensor:
        return x.exp()

    def softmax(self, x: Tensor, axis: int) -> Tensor:
        return x.softmax(axis)


class TorchOps(TorchMath):
    def __init__(self, parts: Parts, like: Tensor, state: dict[str, Tensor]) -> None:
        super().__init__(like)
        self.parts, self.state = parts, state

    def recall(self, name: str) -> Tensor:
        key = self.parts.node.state_key(name)
        shape = self.like.shape[0], self.parts.node.memory[key].channels, *self.like.shape[2:]
        if key not in self.state:
            return self.like.new_zeros(shape)
        check_state(key, self.state[key].shape, shape)
        return self.state[key]

    def keep(self, name: str, x: Tensor) -> None:
        self.state[self.parts.node.state_key(name)] = x

    def stored(self, name: str) -> Tensor:
        return self.parts.tensor(name)

    def convolve(self, x: Tensor, name: str = "") -> Tensor:
        return self.parts.convolve(x, name)

    def normalize(self, x: Tensor) -> Tensor:
        return self.parts.get_submodule("norm")(x)

    def pool(
        self, kind: Literal["max", "mean"], x: Tensor, size: int, stride: Pair, padding: Pair
    ) -> Tensor:
        before, after = padding
        sides = [before, after] * 2
        if kind == "mean":
            if not after:
                return F.avg_pool2d(x, size, stride)
            inside = F.pad(torch.ones_like(x[:1, :1]), sides)
            return F.avg_pool2d(F.pad(x, sides), size, stride) / F.avg_pool2d(inside, size, stride)
        # Torch pads both sides alike. That serves if it gives as many windows, and saves a copy.
        as_many = all(
            (length + 2 * before - size) // step == (length + before + after - size) // step
            for length, step in zip(x.shape[2:], stride, strict=True)
        )
        if as_many and before <= size // 2:
            return F.max_pool2d(x, size, stride, before)
        return F.max_pool2d(F.pad(x, sides, value=-math.inf), size, stride)

    def pad(self, x: Tensor, channels: Pair, rows: Pair, columns: Pair) -> Tensor:
        return F.pad(x, [*columns, *rows, *channels])

    def reduce(self, kind: Literal["max", "mean", "sum"], x: Tensor, axes: Sequence[int]) -> Tensor:
        if kind == "max":
            return x.amax(list(axes), keepdim=True)
        return (x.mean if kind == "mean" else x.sum)(list(axes), keepdim=True)

    def step(self, x: Tensor) -> Tensor:
        return (x > 0).to(x.dtype)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b

    def power(self, x: Tensor, exponent: float) -> Tensor:
        return x.pow(exponent)

    def upsample(self, x: Tensor, factor: int) -> Tensor:
        # The exact mode samples the middle of each pixel, so no factor can round to a neighbour.
        mode = "nearest" if factor.bit_count() == 1 else "nearest-exact"
        return F.interpolate(x, size=[n * factor for n in x.shape[2:]], mode=mode)

    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor:
        return x.permute(*order)

    def clamp(self, x: Tensor, low: float, high: float) -> Tensor:
        return x.clamp(low, high)

    def leaky(self, x: Tensor, slope: float) -> Tensor:
        return F.leaky_relu(x, slope)

    def relu(self, x: Tensor) -> Tensor:
        return F.relu(x)

    def elu(self, x: Tensor, alpha: float) -> Tensor:
        return F.elu(x, alpha)

    def gelu(self, x: Tensor) -> Tensor:
        return F.gelu(x, approximate="tanh")

    def mish(self, x: Tensor) -> Tensor:
        return F.mish(x)

    def swish(self, x: Tensor) -> Tensor:
        return F.silu(x)

    def tanh(self, x: Tensor) -> Tensor:
        return x.tanh()

    def floor(self, x: Tensor) -> Tensor:
        return x.floor()
