"""Sections that combine the outputs of several layers."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from darknet_py.errors import DarknetError
from darknet_py.formats.weights import Blob
from darknet_py.layers import base
from darknet_py.layers.activations import ACTIVATIONS, shares, soft_shares
from darknet_py.layers.base import Layer, Shape, choice, flag, integer, key, section
from darknet_py.layers.ops import Ops, Tensor


def _misfit(layer: Layer, sources: tuple[Shape, ...], need: str, key: str) -> DarknetError:
    found = ", ".join(f"layer {i} is {s}" for i, s in zip(layer.inputs, sources, strict=True))
    return layer.error(f"[{layer.kind}] needs {need}, but {found}.", key)


@section("route")
@dataclass(frozen=True, kw_only=True)
class Route(Layer):
    layers: tuple[int, ...] = key(base.read_references)
    groups: int = integer(1)
    group_id: int = integer(0, least=0)

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.layers

    @property
    def keeps_activated(self) -> tuple[int, ...]:
        return self.inputs

    def output_shape(self, *sources: Shape) -> Shape:
        if len({source[1:] for source in sources}) > 1:
            raise _misfit(self, sources, "inputs of one width and height", "layers")
        if any(source.channels % self.groups for source in sources):
            raise _misfit(self, sources, f"channels that groups={self.groups} divides", "groups")
        if self.group_id >= self.groups:
            raise self.error(
                f"group_id={self.group_id} counts from 0, and must be below groups={self.groups}.",
                "group_id",
            )
        return sources[0]._replace(channels=sum(s.channels for s in sources) // self.groups)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        # Darknet takes its group from each input, not from the concatenation.
        parts = [self._group(x) for x in inputs] if self.groups > 1 else inputs
        return ops.concat(parts, 1) if len(parts) > 1 else parts[0]

    def _group(self, x: Tensor) -> Tensor:
        size = x.shape[1] // self.groups
        return x[:, self.group_id * size : (self.group_id + 1) * size]


@section("shortcut")
@dataclass(frozen=True, kw_only=True)
class Shortcut(Layer):
    layers: tuple[int, ...] = key(base.read_references, name="from")
    activation: str = base.activation("linear")
    weights_type: str = choice("none", "per_feature", "per_layer", "per_channel")
    weights_normalization: str = choice("none", "relu", "avg_relu", "softmax")

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.index - 1, *self.layers)

    @property
    def keeps_activated(self) -> tuple[int, ...]:
        return self.inputs[:2]

    def output_shape(self, *sources: Shape) -> Shape:
        if self.weights_type != "none" and self.weights_normalization == "none":
            raise self.error(
                f"weights_type={self.weights_type} needs a normalization. "
                "Add weights_normalization=relu or softmax.",
                "weights_type",
            )
        target = sources[0]
        for source in sources:
            if _ratios(source.width, target.width) != _ratios(source.height, target.height):
                raise _misfit(self, sources, "one ratio between its widths and heights", "from")
        return target

    def stored(self, *sources: Shape) -> list[Blob]:
        if self.weights_type == "none":
            return []
        channels = sources[0].channels if self.weights_type == "per_channel" else 1
        return [Blob("mix", (len(sources), channels, 1, 1))]

    def flops(self, *sources: Shape) -> int:
        return sources[0].size * len(self.layers) * (1 if self.weights_type == "none" else 2)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        terms = [_laid_over(ops, x, Shape(*inputs[0].shape[1:])) for x in inputs]
        if self.weights_type != "none":
            mix = self._mix(ops)
            terms = [term * mix[i : i + 1] for i, term in enumerate(terms)]
        return ACTIVATIONS[self.activation](ops, sum(terms[1:], terms[0]))

    def _mix(self, ops: Ops) -> Tensor:
        if self.weights_normalization == "softmax":
            return soft_shares(ops, ops.stored("mix"), 0)
        return shares(ops, ops.clamp(ops.stored("mix"), 0.001, math.inf), 0)


def _ratios(source: int, target: int) -> tuple[int, int]:
    return max(source // target, 1), max(target // source, 1)


def _laid_over(ops: Ops, x: Tensor, target: Shape) -> Tensor:
    """Give `x` the target's shape, with zeros where a shortcut adds nothing."""
    if tuple(x.shape[1:]) == target:
        return x
    skip, spread = _ratios(x.shape[3], target.width)
    if spread > 1:
        # A smaller map is scattered, not upsampled.
        x = ops.upsample(x, spread)
        corners = np.zeros(x.shape[2:], np.float32)
        corners[::spread, ::spread] = 1
        x = x * ops.constant(corners)
    x = x[:, : target.channels, : target.height * skip : skip, : target.width * skip : skip]
    missing = [(0, want - have) for want, have in zip(target, x.shape[1:], strict=True)]
    return ops.pad(x, *missing) if any(after for _, after in missing) else x


@dataclass(frozen=True, kw_only=True)
class Gate(Layer):
    """Multiplies the `from` layer by the previous one."""

    source: int = key(base.read_reference, name="from")
    activation: str = base.activation("linear")

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.source, self.index - 1)

    @property
    def keeps_activated(self) -> tuple[int, ...]:
        return self.inputs

    def gate_shape(self, features: Shape) -> Shape:
        return features

    def output_shape(self, *sources: Shape) -> Shape:
        features, gate = sources
        if gate != self.gate_shape(features):
            raise _misfit(self, sources, f"a previous layer of {self.gate_shape(features)}", "from")
        return features

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        features, gate = inputs
        return ACTIVATIONS[self.activation](ops, features * gate)


@section("sam")
@dataclass(frozen=True, kw_only=True)
class Sam(Gate):
    pass


@section("scale_channels")
@dataclass(frozen=True, kw_only=True)
class ScaleChannels(Gate):
    scale_wh: bool = flag()

    def gate_shape(self, features: Shape) -> Shape:
        return features._replace(channels=1) if self.scale_wh else Shape(features.channels, 1, 1)
