"""Sections with one input and no tensors of their own."""

from __future__ import annotations

from dataclasses import dataclass

from darknet_py.layers import base
from darknet_py.layers.activations import ACTIVATIONS
from darknet_py.layers.base import Layer, Shape, integer, number, section
from darknet_py.layers.ops import Ops, Tensor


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
    unsupported = "tree spatial"

    groups: int = integer(1)
    temperature: float = number(1.0)

    def output_shape(self, *sources: Shape) -> Shape:
        size = sources[0].size
        if size % self.groups:
            raise self.error(f"groups={self.groups} must divide the {size} inputs.", "groups")
        if self.temperature < 1e-6:
            raise self.error(f"temperature={self.temperature} must be above 0.", "temperature")
        return Shape(size, 1, 1)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        size = Shape(*x.shape[1:]).size
        runs = x.reshape(-1, self.groups, size // self.groups) / self.temperature
        return ops.softmax(runs, 2).reshape(-1, size, 1, 1)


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
