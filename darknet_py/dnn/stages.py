"""OpenCV's layers: it splits each section into stages, and scripts ask for them by name."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from darknet_py.arrays import Floats
from darknet_py.extras import require
from darknet_py.layers import INPUT, Head, Node
from darknet_py.layers.joins import Route
from darknet_py.network import Network
from darknet_py.weights import Weights

# OpenCV's prefix and type for a section, and its type for an activation.
_SECTIONS = {
    "convolutional": ("conv", "Convolution"),
    "connected": ("connected", "InnerProduct"),
    "maxpool": ("pool", "Pooling"),
    "avgpool": ("avgpool", "Pooling"),
    "shortcut": ("shortcut", "Eltwise"),
    "sam": ("sam", "Eltwise"),
    "scale_channels": ("scale_channels", "Scale"),
    "upsample": ("upsample", "Resize"),
    "dropout": ("identity", "Identity"),
}
_ACTIVATIONS = {"leaky": "ReLU", "relu": "ReLU", "logistic": "Sigmoid", "tanh": "TanH"}


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    type: str
    layer: int
    inputs: tuple[int, ...]  # places in the list of stages
    shape: tuple[int, ...]
    flops: int = 0
    part: str = ""  # the child of the layer's module whose output this is, if not its own
    tensors: dict[str, tuple[int, ...]] = field(default_factory=dict)  # with OpenCV's shapes


def stages(network: Network, batch: int = 1) -> list[Stage]:
    """The first is the input."""
    found = [Stage("_input", "__NetInputLayer__", INPUT, (), (batch, *network.shape))]
    ends = {INPUT: 0}
    for node in network.nodes:
        inputs = tuple(ends[index] for index in node.layer.inputs)
        for stage in _split(node, batch, network.shape.size) if node.layer.computes else ():
            found.append(replace(stage, inputs=inputs + stage.inputs))
            inputs = (len(found) - 1,)
        ends[node.layer.index] = inputs[0]
    return found


def _split(node: Node, batch: int, picture: int) -> Iterator[Stage]:
    layer, index, shape = node.layer, node.layer.index, (batch, *node.shape)
    values = batch * node.shape.size
    if isinstance(layer, Head):
        yield Stage(f"permute_{index}", "Permute", index, (), (batch, *shape[2:], shape[1]))
        rows = math.prod(layer.grid(node.shape)) * len(layer.used_anchors), 5 + layer.classes
        name = "detection_out" if layer.kind == "region" else f"yolo_{index}"
        # A head also reads the input, for its size, and OpenCV counts operations for that.
        flops = 60 * (values + batch * picture)
        yield Stage(name, "Region", index, (0,), (batch, *rows)[batch == 1 :], flops)
        return
    prefix, kind = _SECTIONS.get(layer.kind, (layer.kind, layer.kind.capitalize()))
    if isinstance(layer, Route):
        kind = "Concat" if len(layer.layers) > 1 else "Slice" if layer.groups > 1 else "Identity"
        prefix = kind.lower()
    first = Stage(f"{prefix}_{index}", kind, index, (), shape, batch * node.flops)
    if (one := node.convolutions.get("")) is None:
        yield first
    else:
        vector, kernel = (1, one.filters), one.kernel.shape[: 2 if kind == "InnerProduct" else 4]
        tensors = {"kernel": kernel} | ({} if one.normalized else {"bias": vector})
        part = "" if one.binary else "conv"
        yield replace(first, flops=first.flops + values, part=part, tensors=tensors)
        if one.normalized:
            tensors = dict.fromkeys(["mean", "variance", "scale", "bias"], vector)
            yield Stage(f"bn_{index}", "BatchNorm", index, (), shape, 3 * values, "norm", tensors)
    if (activation := getattr(layer, "activation", "linear")) != "linear":
        kind = _ACTIVATIONS.get(activation, activation.capitalize())
        yield Stage(f"{activation}_{index + 1}", kind, index, (), shape, values)


def inner_output(network: Network, weights: Weights, stage: Stage, blob: Floats) -> Floats:
    """Run the plain graph, since an engine has fused the stages that are no result."""
    torch = require("torch")
    from darknet_py.graph.module import DarknetGraph

    graph, seen = DarknetGraph(network).eval(), []
    graph.set_weights(weights)
    module = graph.layers[stage.layer].get_submodule(stage.part)
    module.register_forward_hook(lambda module, inputs, output: seen.append(output.numpy()))
    with torch.no_grad():
        graph(torch.tensor(blob))
    output: Floats = seen[0]
    return output.transpose(0, 2, 3, 1) if stage.type == "Permute" else output
