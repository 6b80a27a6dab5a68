"""Sections with one input and no tensors of their own."""

from __future__ import annotations

from dataclasses import dataclass

from darknet_py import limits
from darknet_py.layers import base
from darknet_py.layers.activations import ACTIVATIONS
from darknet_py.layers.base import Layer, Shape, integer, key, number, section
from darknet_py.layers.ops import Ops, Tensor
from darknet_py.layers.tree import Tree


@section("activation")
@dataclass(frozen=True, kw_only=True)
class Activation(Layer):
    activation: str = base.activation("linear")

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation](ops, inputs[0])


@section("softmax", "soft")
@dataclass(frozen=True, kw_only=True)
class Softmax(Layer):
    ignored = Layer.ignored + "noloss"
    unsupported = "spatial"

    groups: int = integer(1)
    temperature: float = number(1.0)
    tree: Tree | None = key(Tree.read, None)

    def output_shape(self, *sources: Shape) -> Shape:
        size = sources[0].size
        if self.tree and len(self.tree.parents) != size:
            raise self.error(
                f"the tree has {len(self.tree.parents)} lines, but the layer has {size} inputs.",
                "tree",
            )
        if size % self.groups and not self.tree:
            raise self.error(f"groups={self.groups} must divide the {size} inputs.", "groups")
        if self.temperature < 1e-6:
            raise self.error(f"temperature={self.temperature} must be above 0.", "temperature")
        return Shape(size, 1, 1)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        size = Shape(*x.shape[1:]).size
        if self.tree:
            logits = x.reshape(-1, size) / self.temperature
            return self.tree.among_siblings(ops, logits).reshape(-1, size, 1, 1)
        runs = x.reshape(-1, self.groups, size // self.groups) / self.temperature
        return ops.softmax(runs, 2).reshape(-1, size, 1, 1)


@section("normalization", "lrn")
@dataclass(frozen=True, kw_only=True)
class Normalization(Layer):
    """Local response normalization."""

    size: int = integer(5)
    alpha: float = number(0.0001)
    beta: float = number(0.75)
    kappa: float = number(1.0)

    def output_shape(self, *sources: Shape) -> Shape:
        if self.size > (largest := min(2 * sources[0].channels - 1, limits.WINDOW_TAPS)):
            raise self.error(f"size={self.size} is too large. Use at most {largest}.", "size")
        return sources[0]

    def scratch(self, *sources: Shape) -> int:
        return 4 * sources[0].size

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        (x,), middle = inputs, self.size // 2
        squares, channels = x * x, x.shape[1]
        padded = ops.pad(squares, ((self.size - 1) // 2, middle), (0, 0), (0, 0))
        total = sum(
            (padded[:, n : n + channels] for n in range(1, self.size)), padded[:, :channels]
        )
        # Darknet's running sum starts one channel short, and so leaves that one out everywhere.
        total = total - squares[:, middle : middle + 1]
        return x * ops.power(total * self.alpha + self.kappa, -self.beta)


@section("dropout")
@dataclass(frozen=True, kw_only=True)
class Dropout(Layer):
    ignored = Layer.ignored + "probability dropblock dropblock_size_rel dropblock_size_abs"


@section("empty", "silence")
@dataclass(frozen=True, kw_only=True)
class Empty(Layer):
    pass


@section("cost")
@dataclass(frozen=True, kw_only=True)
class Cost(Layer):
    ignored = Layer.ignored + "type scale ratio noobj thresh"
    computes = False


@section("contrastive")
@dataclass(frozen=True, kw_only=True)
class Contrastive(Layer):
    ignored = Layer.ignored + (
        "classes temperature yolo_layer cls_normalizer max_delta contrastive_neg_max"
    )
    computes = False
