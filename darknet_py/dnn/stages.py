"""OpenCV's layers: it splits each section into stages, and scripts ask for them by name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from darknet_py.arrays import Floats
from darknet_py.layers import Head, Node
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


class Stage(NamedTuple):
    name: str
    type: str
    layer: int
    part: str = ""  # the child of the layer's module whose output this is, if not its own


def stages(network: Network) -> list[Stage]:
    return [stage for node in network.nodes if node.layer.computes for stage in _split(node)]


def _split(node: Node) -> Iterator[Stage]:
    layer, index = node.layer, node.layer.index
    if isinstance(layer, Head):
        yield Stage(f"permute_{index}", "Permute", index)
        yield Stage("detection_out" if layer.kind == "region" else f"yolo_{index}", "Region", index)
        return
    prefix, kind = _SECTIONS.get(layer.kind, (layer.kind, layer.kind.capitalize()))
    if isinstance(layer, Route):
        kind = "Concat" if len(layer.layers) > 1 else "Slice" if layer.groups > 1 else "Identity"
        prefix = kind.lower()
    convolution = node.convolutions.get("")
    yield Stage(f"{prefix}_{index}", kind, index, "conv" if convolution else "")
    if convolution and convolution.normalized:
        yield Stage(f"bn_{index}", "BatchNorm", index, "norm")
    if (activation := getattr(layer, "activation", "linear")) != "linear":
        kind = _ACTIVATIONS.get(activation, activation.capitalize())
        yield Stage(f"{activation}_{index + 1}", kind, index)


def inner_output(network: Network, weights: Weights, stage: Stage, blob: Floats) -> Floats:
    """Run the plain graph, since an engine has fused the stages that are no result."""
    import torch

    from darknet_py.graph.module import DarknetGraph

    graph, seen = DarknetGraph(network).eval(), []
    graph.set_weights(weights)
    module = graph.layers[stage.layer].get_submodule(stage.part)
    module.register_forward_hook(lambda module, inputs, output: seen.append(output.numpy()))
    with torch.no_grad():
        graph(torch.tensor(blob))
    output: Floats = seen[0]
    return output.transpose(0, 2, 3, 1) if stage.type == "Permute" else output
