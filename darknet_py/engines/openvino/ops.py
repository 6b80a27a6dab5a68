"""The layer operations as nodes of an OpenVINO graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from darknet_py.arrays import Floats, Pair
from darknet_py.engines.openvino.library import opset, ov
from darknet_py.folding import NORM_ROLES, gain_and_shift
from darknet_py.layers import Node
from darknet_py.layers.convolution import Window
from darknet_py.weights import Tensors


class Value:
    """A node of the graph that behaves as layers expect an array to."""

    def __init__(self, node: Any) -> None:
        self.node = node
        self.shape = tuple(node.get_output_shape(0))

    def reshape(self, *shape: int) -> Value:
        return Value(opset.reshape(self.node, np.array(shape), False))

    def __getitem__(self, index: slice | tuple[slice, ...]) -> Value:
        cuts = index if isinstance(index, tuple) else (index,)
        bounds = [cut.indices(length) for cut, length in zip(cuts, self.shape, strict=False)]
        return Value(opset.slice(self.node, *np.array(bounds).T, np.arange(len(cuts))))

    def __add__(self, other: Value | float) -> Value:
        return Value(opset.add(self.node, _node(other)))

    def __sub__(self, other: Value | float) -> Value:
        return Value(opset.subtract(self.node, _node(other)))

    def __mul__(self, other: Value | float) -> Value:
        return Value(opset.multiply(self.node, _node(other)))

    def __truediv__(self, other: Value | float) -> Value:
        return Value(opset.divide(self.node, _node(other)))


def _node(value: Value | float) -> Any:
    return value.node if isinstance(value, Value) else opset.constant(np.float32(value))


class OpenVinoOps:
    """Builds one layer, whose batch norm is folded if it follows a kernel."""

    def __init__(self, node: Node, tensors: Tensors, state: dict[str, Value]) -> None:
        self.node, self.tensors, self.state = node, tensors, state

    def recall(self, name: str) -> Value:
        return self.state[self.node.state_key(name)]

    def keep(self, name: str, x: Value) -> None:
        self.state[self.node.state_key(name)] = x

    def constant(self, values: Floats) -> Value:
        return Value(opset.constant(np.ascontiguousarray(values)))

    def stored(self, name: str) -> Value:
        return self.constant(self.tensors[name])

    def convolve(self, x: Value, name: str = "") -> Value:
        one = self.node.convolutions[name]
        convolved = self._slide(x, self.tensors[one.kernel.name], one.window)
        return convolved + self._by_channel(self.tensors[one.bias.name])

    def _slide(self, x: Value, kernel: Floats, window: Window) -> Value:
        down, across = window.stride
        if down != across:  # the runtime miscomputes some of these, on narrow maps
            return self._slide(x, kernel, replace(window, stride=(1, 1)))[:, :, ::down, ::across]
        pads = [window.padding] * 2
        if 2 * window.padding >= kernel.shape[2] * window.dilation:
            # The runtime miscomputes some convolutions that have more than the usual padding.
            margins = (window.padding, window.padding)
            x, pads = self.pad(x, (0, 0), margins, margins), [0, 0]
        build = opset.convolution
        if window.groups > 1:
            build = opset.group_convolution
            kernel = kernel.reshape(window.groups, -1, *kernel.shape[1:])
        geometry = list(window.stride), pads, pads, [window.dilation] * 2
        return Value(build(x.node, self.constant(kernel).node, *geometry))

    def normalize(self, x: Value) -> Value:
        gain, shift = gain_and_shift(*(self.tensors[role] for role in NORM_ROLES))
        return x * self._by_channel(gain) + self._by_channel(shift)

    def _by_channel(self, values: Floats) -> Value:
        return self.constant(values.reshape(1, -1, 1, 1))

    def pool(
        self, kind: Literal["max", "mean"], x: Value, size: int, stride: Pair, padding: Pair
    ) -> Value:
        before, after = ([n, n] for n in padding)
        if kind == "max":
            return Value(ov.opset1.max_pool(x.node, list(stride), before, after, [size] * 2))
        return Value(opset.avg_pool(x.node, list(stride), before, after, [size] * 2, True))

    def pad(self, x: Value, channels: Pair, rows: Pair, columns: Pair) -> Value:
        # Not Pad, which the runtime would fold back into the convolution that follows.
        for axis, margins in enumerate((channels, rows, columns), 1):
            before, after = (
                [self.constant(np.zeros((*x.shape[:axis], n, *x.shape[axis + 1 :]), np.float32))]
                * (n > 0)
                for n in margins
            )
            x = self.concat([*before, x, *after], axis) if any(margins) else x
        return x

    def reduce(self, kind: Literal["max", "mean", "sum"], x: Value, axes: Sequence[int]) -> Value:
        build = {"max": opset.reduce_max, "mean": opset.reduce_mean, "sum": opset.reduce_sum}[kind]
        return Value(build(x.node, np.array(axes), True))

    def step(self, x: Value) -> Value:
        return Value(opset.convert(opset.greater(x.node, _node(0)), np.float32))

    def matmul(self, a: Value, b: Value) -> Value:
        return Value(opset.matmul(a.node, b.node, False, False))

    def power(self, x: Value, exponent: float) -> Value:
        return Value(opset.power(x.node, _node(exponent)))

    def upsample(self, x: Value, factor: int) -> Value:
        size = np.array(x.shape[2:]) * factor
        return Value(opset.interpolate(x.node, size, "nearest", "sizes", axes=np.array([2, 3])))

    @staticmethod
    def permute(x: Value, order: Sequence[int]) -> Value:
        return Value(opset.transpose(x.node, np.array(order)))

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return Value(opset.concat([part.node for part in parts], axis))

    def softmax(self, x: Value, axis: int) -> Value:
        return Value(opset.softmax(x.node, axis))

    def clamp(self, x: Value, low: float, high: float) -> Value:
        return Value(opset.clamp(x.node, low, high))

    def leaky(self, x: Value, slope: float) -> Value:
        return Value(opset.prelu(x.node, np.array([slope], np.float32)))

    def relu(self, x: Value) -> Value:
        return Value(opset.relu(x.node))

    def elu(self, x: Value, alpha: float) -> Value:
        return Value(opset.elu(x.node, alpha))

    def gelu(self, x: Value) -> Value:
        return Value(opset.gelu(x.node, "tanh"))

    def mish(self, x: Value) -> Value:
        return Value(opset.mish(x.node))

    def swish(self, x: Value) -> Value:
        return Value(opset.swish(x.node))

    def sigmoid(self, x: Value) -> Value:
        return Value(opset.sigmoid(x.node))

    def tanh(self, x: Value) -> Value:
        return Value(opset.tanh(x.node))

    def exp(self, x: Value) -> Value:
        return Value(opset.exp(x.node))

    def floor(self, x: Value) -> Value:
        return Value(opset.floor(x.node))
