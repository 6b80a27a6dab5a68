"""The layers' `forward` as a graph of values, for one picture."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from darknet_py.arrays import Floats, Indices, Pair
from darknet_py.decoding import NumpyMath
from darknet_py.folding import NORM_ROLES, gain_and_shift
from darknet_py.layers import Node
from darknet_py.layers.convolution import Convolution
from darknet_py.network import Network
from darknet_py.weights import Tensors

_serial_numbers = count()


class Input(NamedTuple):
    pass


class Constant(NamedTuple):
    values: Floats


class Arithmetic(NamedTuple):
    """NumPy's function of this name, element by element. `maximum` keeps a NaN that comes last."""

    name: str


class Convolve(NamedTuple):
    convolution: Convolution
    owner: int  # the layer that has its tensors


class Pool(NamedTuple):
    """Each pair is vertical, then horizontal."""

    kind: Literal["max", "mean"]
    size: Pair
    stride: Pair = (1, 1)
    before: Pair = (0, 0)


class Join(NamedTuple):
    """The inputs' channels, one after another."""


class Channels(NamedTuple):
    """Some of the input's channels."""

    first: int


class Resample(NamedTuple):
    """These rows and columns of the input."""

    rows: Indices
    columns: Indices


class InNumpy(NamedTuple):
    """What is too rare to deserve a kernel."""

    function: Callable[..., Any]


class Recall(NamedTuple):
    """A map of the state that the frame before left."""

    key: str


class Value:
    """The result of an action, which behaves as layers expect an array to."""

    def __init__(self, action: object, shape: Sequence[int], *inputs: Value | float) -> None:
        self.action, self.shape, self.operands = action, tuple(shape), inputs
        self.inputs = [one for one in inputs if isinstance(one, Value)]
        self.serial = next(_serial_numbers)

    @property
    def is_map(self) -> bool:
        return len(self.shape) == 4 and self.shape[0] == 1

    def reshape(self, *shape: int) -> Value:
        rest = math.prod(self.shape) // abs(math.prod(shape))
        full = tuple(rest if n == -1 else n for n in shape)
        return self if full == self.shape else _in_numpy(lambda x: x.reshape(full), full, self)

    def __getitem__(self, index: slice | tuple[slice, ...]) -> Value:
        cuts = index if isinstance(index, tuple) else (index,)
        cuts += (slice(None),) * (len(self.shape) - len(cuts))
        kept = [range(length)[cut] for length, cut in zip(self.shape, cuts, strict=True)]
        shape = tuple(map(len, kept))
        if not self.is_map or kept[1].step != 1 or isinstance(self.action, Constant):
            return _in_numpy(lambda x: x[cuts], shape, self)
        part = self
        if shape[1] != self.shape[1]:
            part = Value(Channels(kept[1].start), (*shape[:2], *self.shape[2:]), self)
        if shape[2:] == self.shape[2:]:
            return part
        return Value(Resample(np.array(kept[2]), np.array(kept[3])), shape, part)

    def __add__(self, other: Value | float) -> Value:
        return _arithmetic("add", self, other)

    def __sub__(self, other: Value | float) -> Value:
        return _arithmetic("subtract", self, other)

    def __mul__(self, other: Value | float) -> Value:
        return _arithmetic("multiply", self, other)

    def __truediv__(self, other: Value | float) -> Value:
        return _arithmetic("divide", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return _arithmetic("divide", other, self)


def _constant(values: Floats) -> Value:
    return Value(Constant(values), values.shape)


def _in_numpy(function: Callable[..., Any], shape: Sequence[int], *inputs: Value) -> Value:
    known = [one.action.values for one in inputs if isinstance(one.action, Constant)]
    if len(known) == len(inputs):
        return _constant(function(*known))
    return Value(InNumpy(function), shape, *inputs)


def _arithmetic(name: str, *operands: Value | float) -> Value:
    inputs = [one for one in operands if isinstance(one, Value)]
    shape = np.broadcast_shapes(*{one.shape for one in inputs})
    given = [_by_channel(x, shape) if isinstance(x, Value) else float(x) for x in operands]
    # Kernels take maps of the result's shape, or with one pixel that stands for all.
    fits = all(not isinstance(x, Value) or x.shape in (shape, (*shape[:2], 1, 1)) for x in given)
    if fits and any(one.is_map and not isinstance(one.action, Constant) for one in inputs):
        return Value(Arithmetic(name), shape, *given)

    def function(*arrays: Floats) -> Floats:
        rest = iter(arrays)
        return getattr(np, name)(*(next(rest) if isinstance(x, Value) else x for x in operands))

    return _in_numpy(function, shape, *inputs)


def _by_channel(value: Value, shape: Sequence[int]) -> Value:
    if isinstance(value.action, Constant) and value.action.values.size == 1 and len(shape) == 4:
        return _constant(np.full((1, shape[1], 1, 1), value.action.values.item(), np.float32))
    return value


@dataclass(frozen=True)
class Recorder:
    """The ops of one layer. Each activation is spelt out in a few kinds of Arithmetic."""

    node: Node
    owner: int
    tensors: Mapping[int, Tensors]
    kept: dict[str, Value]  # of all layers

    def constant(self, values: Floats) -> Value:
        return _constant(values)

    def stored(self, name: str) -> Value:
        return _constant(self.tensors[self.owner][name])

    def convolve(self, x: Value, name: str = "") -> Value:
        one = self.node.convolutions[name]
        return Value(Convolve(one, self.owner), (1, one.filters, *one.output_size(*x.shape[2:])), x)

    def recall(self, name: str) -> Value:
        key = self.node.state_key(name)
        return Value(Recall(key), (1, *self.node.memory[key]))

    def keep(self, name: str, x: Value) -> None:
        self.kept[self.node.state_key(name)] = x

    def normalize(self, x: Value) -> Value:
        own = self.tensors[self.owner]
        gain, shift = gain_and_shift(*(own[role].reshape(1, -1, 1, 1) for role in NORM_ROLES))
        return x * _constant(gain) + _constant(shift)

    def pool(
        self, kind: Literal["max", "mean"], x: Value, size: int, stride: Pair, padding: Pair
    ) -> Value:
        room, before = sum(padding) - size, padding[0]
        height, width = ((n + room) // s + 1 for n, s in zip(x.shape[2:], stride, strict=True))
        shape = (*x.shape[:2], height, width)
        if size <= 3:
            return Value(Pool(kind, (size, size), stride, (before, before)), shape, x)
        # A large window costs less along the rows and then down the columns.
        along = Pool(kind, (1, size), (1, stride[1]), (0, before))
        down = Pool(kind, (size, 1), (stride[0], 1), (before, 0))
        return Value(down, shape, Value(along, (*x.shape[:3], width), x))

    def pad(self, x: Value, channels: Pair, rows: Pair, columns: Pair) -> Value:
        margins = (0, 0), channels, rows, columns
        if not np.any(margins):
            return x
        if rows == columns == (0, 0):
            zeros = [np.zeros((1, n, *x.shape[2:]), np.float32) for n in channels]
            parts = _constant(zeros[0]), x, _constant(zeros[1])
            return self.concat([part for part in parts if part.shape[1]], 1)
        shape = [n + sum(margin) for n, margin in zip(x.shape, margins, strict=True)]
        return _in_numpy(lambda array: np.pad(array, margins), shape, x)

    def reduce(self, kind: Literal["max", "mean", "sum"], x: Value, axes: Sequence[int]) -> Value:
        shape = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
        if x.is_map and kind != "sum" and sorted(axes) == [2, 3]:
            rows = Value(Pool(kind, (1, x.shape[3])), (*x.shape[:3], 1), x)
            return Value(Pool(kind, (x.shape[2], 1)), shape, rows)
        return _in_numpy(lambda a: getattr(a, kind)(tuple(axes), keepdims=True), shape, x)

    def upsample(self, x: Value, factor: int) -> Value:
        rows, columns = (np.arange(n * factor) // factor for n in x.shape[2:])
        return Value(Resample(rows, columns), (*x.shape[:2], len(rows), len(columns)), x)

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        return _in_numpy(lambda array: array.transpose(order), [x.shape[n] for n in order], x)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        if parts[0].is_map and axis == 1:
            return Value(Join(), shape, *parts)
        return _in_numpy(lambda *arrays: np.concatenate(arrays, axis), shape, *parts)

    def softmax(self, x: Value, axis: int) -> Value:
        return _in_numpy(lambda array: NumpyMath().softmax(array, axis), x.shape, x)

    def matmul(self, a: Value, b: Value) -> Value:
        shape = (*a.shape[:-1], b.shape[-1])
        if isinstance(a.action, Constant):  # used where it lies, since it may be very large
            return _in_numpy(partial(np.matmul, a.action.values), shape, b)
        return _in_numpy(np.matmul, shape, a, b)

    def power(self, x: Value, exponent: float) -> Value:
        return _in_numpy(lambda array: array**exponent, x.shape, x)

    def step(self, x: Value) -> Value:
        return _arithmetic("heaviside", x, 0)

    def exp(self, x: Value) -> Value:
        return _arithmetic("exp", x)

    def floor(self, x: Value) -> Value:
        return _arithmetic("floor", x)

    def clamp(self, x: Value, low: float, high: float) -> Value:
        x = x if low == -math.inf else _arithmetic("maximum", low, x)
        return x if high == math.inf else _arithmetic("minimum", high, x)

    def relu(self, x: Value) -> Value:
        return self.clamp(x, 0, math.inf)

    def leaky(self, x: Value, slope: float) -> Value:
        return _arithmetic("maximum", x * slope, x)

    def elu(self, x: Value, alpha: float) -> Value:
        return self.relu(x) + (self.exp(self.clamp(x, -math.inf, 0)) - 1) * alpha

    def sigmoid(self, x: Value) -> Value:
        return 1 / (self.exp(x * -1) + 1)

    def tanh(self, x: Value) -> Value:
        return 2 / (self.exp(x * -2) + 1) - 1

    def swish(self, x: Value) -> Value:
        return x / (self.exp(x * -1) + 1)

    def gelu(self, x: Value) -> Value:
        return x * self.sigmoid(x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi))

    def mish(self, x: Value) -> Value:
        # This is x * tanh(log(1 + e)), whose second factor is 1 from 20 on.
        e = self.exp(self.clamp(x, -math.inf, 20))
        grown = e * (e + 2)
        return x * (grown / (grown + 2))


def record(
    network: Network, tensors: Mapping[int, Tensors]
) -> tuple[Value, list[Value], dict[str, Value]]:
    """Return the input of a network whose batch norm is folded, its outputs, and its new state."""
    picture, kept = Value(Input(), (1, *network.shape)), dict[str, Value]()

    def step(node: Node, inputs: list[Value]) -> Value:
        return node.layer.forward(Recorder(node, network.owner(node.layer), tensors, kept), *inputs)

    return picture, network.run(picture, step), kept
