"""The operations that layers are written against. Each engine supplies them once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias

from darknet_py.arrays import Floats, Pair

# An engine's own array: it has arithmetic operators, slices, `shape` and `reshape`.
# Feature maps are (batch, channels, height, width).
Tensor: TypeAlias = Any


class Math(Protocol):
    """What decoding boxes needs. NumPy can supply this much."""

    def constant(self, values: Floats) -> Tensor: ...
    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor: ...
    def sigmoid(self, x: Tensor) -> Tensor: ...
    def exp(self, x: Tensor) -> Tensor: ...
    def softmax(self, x: Tensor, axis: int) -> Tensor: ...


class Ops(Math, Protocol):
    """What running a layer needs. An instance is bound to that layer's tensors."""

    def stored(self, name: str) -> Tensor: ...

    def convolve(self, x: Tensor, name: str = "") -> Tensor:
        """Apply the layer's convolution of this name, with its batch norm or its bias."""

    def recall(self, name: str) -> Tensor:
        """One map of the layer's `memory`, as the frame before left it, or else zeros."""

    def keep(self, name: str, x: Tensor) -> None:
        """Leave it for the next frame."""

    def normalize(self, x: Tensor) -> Tensor:
        """Apply the batch norm of a layer that `normalizes`."""

    def pool(
        self, kind: Literal["max", "mean"], x: Tensor, size: int, stride: Pair, padding: Pair
    ) -> Tensor:
        """Pool square windows. `padding` is before and after each axis, and never counts."""

    def pad(self, x: Tensor, channels: Pair, rows: Pair, columns: Pair) -> Tensor:
        """Add zeros before and after each axis."""

    def reduce(self, kind: Literal["max", "mean", "sum"], x: Tensor, axes: Sequence[int]) -> Tensor:
        """Reduce these axes to length 1."""

    def step(self, x: Tensor) -> Tensor:
        """1 where it is above 0, and 0 elsewhere."""

    def matmul(self, a: Tensor, b: Tensor) -> Tensor: ...
    def power(self, x: Tensor, exponent: float) -> Tensor: ...
    def upsample(self, x: Tensor, factor: int) -> Tensor: ...
    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor: ...
    def clamp(self, x: Tensor, low: float, high: float) -> Tensor: ...
    def leaky(self, x: Tensor, slope: float) -> Tensor: ...
    def relu(self, x: Tensor) -> Tensor: ...
    def elu(self, x: Tensor, alpha: float) -> Tensor: ...
    def gelu(self, x: Tensor) -> Tensor: ...
    def mish(self, x: Tensor) -> Tensor: ...
    def swish(self, x: Tensor) -> Tensor: ...
    def tanh(self, x: Tensor) -> Tensor: ...
    def floor(self, x: Tensor) -> Tensor: ...
