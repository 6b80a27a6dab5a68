"""The layer operations as nodes of an ONNX graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from darknet_py.arrays import Floats, Pair
from darknet_py.folding import NORM_ROLES, gain_and_shift
from darknet_py.layers import Node
from darknet_py.weights import Tensors

# The length that stands for the free batch axis while shapes are worked out. It is a prime that no
# other axis starts with.
BATCH = 1_000_003


@dataclass
class Graph:
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    _shared: dict[object, str] = field(default_factory=dict)

    def constant(self, values: np.ndarray, key: object = None) -> Value:
        """Constants that have the same `key` are stored once."""
        if key is None or key not in self._shared:
            self._shared[key] = f"c{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(values, self._shared[key]))
        return Value(self, self._shared[key], values.shape)

    def add(self, kind: str, shape: Sequence[int], *inputs: Any, **attributes: Any) -> Value:
        """An input is a value, a float, or a list of integers."""
        names = [self._as_value(one).name for one in inputs]
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return Value(self, name, tuple(shape))

    def _as_value(self, given: Any) -> Value:
        if isinstance(given, Value):
            return given
        return self.constant(np.array(given, np.int64 if np.ndim(given) else np.float32))


@dataclass(frozen=True)
class Value:
    """A node's output, which behaves as layers and heads expect an array to."""

    graph: Graph
    name: str
    shape: tuple[int, ...]

    def apply(self, kind: str, *others: Any, **attributes: Any) -> Value:
        """An operation that works value by value."""
        shapes = [one.shape for one in (self, *others) if isinstance(one, Value)]
        return self.graph.add(kind, np.broadcast_shapes(*shapes), self, *others, **attributes)

    def reshape(self, *shape: int) -> Value:
        rest = math.prod(self.shape) // abs(math.prod(shape))
        full = [rest if n == -1 else n for n in shape]
        return self.graph.add("Reshape", full, self, [-1 if n == BATCH else n for n in full])

    def permute(self, order: Sequence[int]) -> Value:
        return self.graph.add("Transpose", [self.shape[n] for n in order], self, perm=list(order))

    def swapaxes(self, first: int, second: int) -> Value:
        order = list(range(len(self.shape)))
        order[first], order[second] = order[second], order[first]
        return self.permute(order)

    def reduced(self, kind: str, axes: Sequence[int]) -> Value:
        shape = [1 if axis in axes else n for axis, n in enumerate(self.shape)]
        return self.graph.add(kind, shape, self, list(axes))

    def __getitem__(self, index: Any) -> Value:
        cuts = index if isinstance(index, tuple) else (index,)
        rest = (slice(None),) * (len(self.shape) - len(cuts))
        cuts = (slice(None), *rest, *cuts[1:]) if cuts[0] is ... else cuts + rest
        kept = [range(length)[cut] for length, cut in zip(self.shape, cuts, strict=True)]
        axes = [n for n, own in enumerate(kept) if len(own) != self.shape[n]]
        bounds = [[getattr(kept[n], end) for n in axes] for end in ("start", "stop", "step")]
        if not axes:
            return self
        return self.graph.add("Slice", list(map(len, kept)), self, *bounds[:2], axes, bounds[2])

    def __add__(self, other: Value | float) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.apply("Div", other)

    def __ge__(self, other: float) -> Value:
        return self.apply("GreaterOrEqual", other).apply("Cast", to=TensorProto.FLOAT)


@dataclass
class OnnxMath:
    graph: Graph

    def constant(self, values: Floats) -> Value:
        return self.graph.constant(values)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.graph.add("Concat", shape, *parts, axis=axis % len(shape))

    def sigmoid(self, x: Value) -> Value:
        return x.apply("Sigmoid")

    def exp(self, x: Value) -> Value:
        return x.apply("Exp")

    def softmax(self, x: Value, axis: int) -> Value:
        return x.apply("Softmax", axis=axis)


@dataclass
class OnnxOps(OnnxMath):
    """Builds one layer, whose batch norm is folded if it follows a kernel."""

    node: Node
    owner: int
    tensors: Tensors
    state: dict[str, Value]

    def stored(self, name: str) -> Value:
        return self.graph.constant(self.tensors[name], key=(self.owner, name))

    def recall(self, name: str) -> Value:
        return self.state[self.node.state_key(name)]

    def keep(self, name: str, x: Value) -> None:
        self.state[self.node.state_key(name)] = x

    def convolve(self, x: Value, name: str = "") -> Value:
        one = self.node.convolutions[name]
        window, tensors = one.window, (self.stored(one.kernel.name), self.stored(one.bias.name))
        return self.graph.add(
            "Conv",
            (x.shape[0], one.filters, *one.output_size(x.shape[2], x.shape[3])),
            x,
            *tensors,
            kernel_shape=[one.size] * 2,
            strides=window.stride,
            pads=[window.padding] * 4,
            dilations=[window.dilation] * 2,
            group=window.groups,
        )

    def normalize(self, x: Value) -> Value:
        own = (self.tensors[role].reshape(1, -1, 1, 1) for role in NORM_ROLES)
        gain, shift = map(self.constant, gain_and_shift(*own))
        return x * gain + shift

    def pool(
        self, kind: Literal["max", "mean"], x: Value, size: int, stride: Pair, padding: Pair
    ) -> Value:
        (before, after), room = padding, sum(padding) - size
        sides = [(n + room) // step + 1 for n, step in zip(x.shape[2:], stride, strict=True)]
        window = {"kernel_shape": [size] * 2, "strides": stride, "pads": [before] * 2 + [after] * 2}
        name = "MaxPool" if kind == "max" else "AveragePool"
        return self.graph.add(name, (*x.shape[:2], *sides), x, **window)

    def pad(self, x: Value, channels: Pair, rows: Pair, columns: Pair) -> Value:
        margins = np.array([(0, 0), channels, rows, columns])
        shape = (x.shape + margins.sum(1)).tolist()
        return self.graph.add("Pad", shape, x, margins.T.ravel()) if margins.any() else x

    def reduce(self, kind: Literal["max", "mean", "sum"], x: Value, axes: Sequence[int]) -> Value:
        return x.reduced(f"Reduce{kind.capitalize()}", axes)

    def upsample(self, x: Value, factor: int) -> Value:
        shape = (*x.shape[:2], *(n * factor for n in x.shape[2:]))
        scales = self.constant(np.array([1, 1, factor, factor], np.float32))
        # The other mode samples the middle of each pixel, so no factor can round to a neighbour.
        mode = "asymmetric" if factor.bit_count() == 1 else "half_pixel"
        rounding = "floor" if factor.bit_count() == 1 else "round_prefer_floor"
        options = {"coordinate_transformation_mode": mode, "nearest_mode": rounding}
        absent = Value(self.graph, "", ())
        return self.graph.add("Resize", shape, x, absent, scales, mode="nearest", **options)

    def matmul(self, a: Value, b: Value) -> Value:
        return self.graph.add("MatMul", (*a.shape[:-1], b.shape[-1]), a, b)

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        return x.permute(order)

    def step(self, x: Value) -> Value:
        return x.apply("Greater", 0).apply("Cast", to=TensorProto.FLOAT)

    def power(self, x: Value, exponent: float) -> Value:
        return x.apply("Pow", exponent)

    def clamp(self, x: Value, low: float, high: float) -> Value:
        return x.apply("Clip", low, high)

    def leaky(self, x: Value, slope: float) -> Value:
        return x.apply("LeakyRelu", alpha=slope)

    def relu(self, x: Value) -> Value:
        return x.apply("Relu")

    def elu(self, x: Value, alpha: float) -> Value:
        return x.apply("Elu", alpha=alpha)

    def gelu(self, x: Value) -> Value:
        inner = x * (x * x * 0.044715 + 1) * math.sqrt(2 / math.pi)
        return x * 0.5 * (self.tanh(inner) + 1)

    def mish(self, x: Value) -> Value:
        return x.apply("Mish")

    def swish(self, x: Value) -> Value:
        return x * self.sigmoid(x)

    def tanh(self, x: Value) -> Value:
        return x.apply("Tanh")

    def floor(self, x: Value) -> Value:
        return x.apply("Floor")
