"""Darknet's activation functions, by the names that a cfg uses."""

from __future__ import annotations

from collections.abc import Callable

from darknet_py.errors import suggest
from darknet_py.formats.cfg import Option
from darknet_py.layers.ops import Ops, Tensor


def _leak_outside(
    ops: Ops, x: Tensor, low: float, high: float, inner: float, outer: float
) -> Tensor:
    return ops.clamp(x, low, high) * (inner - outer) + x * outer


def _stair(ops: Ops, x: Tensor) -> Tensor:
    steps = ops.floor(x * 0.5)
    return steps + ops.relu(x - steps * 2 - 1)


def shares(ops: Ops, x: Tensor, axis: int) -> Tensor:
    """Scale values to sum to one along an axis, but for Darknet's guard against zero."""
    return x / (ops.reduce("sum", x, [axis]) + 0.0001)


def soft_shares(ops: Ops, x: Tensor, axis: int) -> Tensor:
    return shares(ops, ops.exp(x - ops.reduce("max", x, [axis])), axis)


ACTIVATIONS: dict[str, Callable[[Ops, Tensor], Tensor]] = {
    "linear": lambda ops, x: x,
    "leaky": lambda ops, x: ops.leaky(x, 0.1),
    "revleaky": lambda ops, x: ops.leaky(x, 0.1),
    "relie": lambda ops, x: ops.leaky(x, 0.01),
    "relu": lambda ops, x: ops.relu(x),
    "relu6": lambda ops, x: ops.clamp(x, 0, 6),
    "ramp": lambda ops, x: ops.relu(x) + x * 0.1,
    "logistic": lambda ops, x: ops.sigmoid(x),
    "loggy": lambda ops, x: ops.sigmoid(x) * 2 - 1,
    "tanh": lambda ops, x: ops.tanh(x),
    "hardtan": lambda ops, x: ops.clamp(x, -1, 1),
    "swish": lambda ops, x: ops.swish(x),
    "mish": lambda ops, x: ops.mish(x),
    "hard_mish": lambda ops, x: x * 0.5 * ops.clamp(x + 2, 0, 2),
    "elu": lambda ops, x: ops.elu(x, 1.0),
    "selu": lambda ops, x: ops.elu(x, 1.6732) * 1.0507,
    "gelu": lambda ops, x: ops.gelu(x),
    "lhtan": lambda ops, x: _leak_outside(ops, x, 0, 1, 1, 0.001),
    "plse": lambda ops, x: _leak_outside(ops, x, -4, 4, 0.125, 0.01) + 0.5,
    "stair": _stair,
    "normalize_channels": lambda ops, x: shares(ops, ops.relu(x), 1),
    "normalize_channels_softmax": lambda ops, x: shares(ops, ops.exp(x), 1),
    "normalize_channels_softmax_maxval": lambda ops, x: soft_shares(ops, x, 1),
}
_OTHER_FRAMEWORKS = {"silu": "swish", "sigmoid": "logistic", "leaky_relu": "leaky"}


def read_activation(option: Option) -> str:
    name = option.word
    if name not in ACTIVATIONS:
        raise option.error(
            "is not a Darknet "
            f"activation.{suggest(_OTHER_FRAMEWORKS.get(name, name), ACTIVATIONS)} "
            "Darknet would have used relu, so write relu if Darknet trained the weights."
        )
    if option.has_comment and name != "relu":
        raise option.error(
            f"has a comment after it, which makes Darknet run relu instead of {name}. Write relu "
            f"if Darknet trained the weights with this line, or else {name} with no comment."
        )
    return name
