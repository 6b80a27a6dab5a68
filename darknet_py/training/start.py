"""The network as training first finds it: which layers are taken, new or frozen."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import groupby

import torch

from darknet_py.errors import DarknetError
from darknet_py.formats.files import AnyPath
from darknet_py.graph.module import DarknetGraph
from darknet_py.layers import INPUT
from darknet_py.layers.base import usable
from darknet_py.layers.heads import Yolo
from darknet_py.layers.trainable import Convolutional
from darknet_py.network import Network
from darknet_py.weights import Weights, read_starting_weights

_OBJECTNESS_PRIOR = 0.005
_FROZEN_STRIDE = 4  # layers this fine are slow, and know only edges and colours


def trainable(network: Network) -> Network:
    """Refuse what cannot be trained, and drop the keys that say how to read the first weights."""
    if not network.heads:
        raise DarknetError(
            f"{network.path}: has no head. Only networks with [yolo] heads can be trained."
        )
    if network.channels not in (1, 3, 4):
        raise network.net.error(
            "pictures have 1, 3 or 4 channels, so this cannot be trained.", "channels"
        )
    for head in network.heads:
        if not isinstance(head, Yolo):
            raise head.error(
                f"a [{head.kind}] head cannot be trained. Start from a cfg with [yolo] heads."
            )
        feeder, needed = network.layers[head.index - 1], "logistic" if head.new_coords else "linear"
        if not isinstance(feeder, Convolutional) or feeder.activation != needed:
            raise head.error(
                "this head cannot be trained: "
                f"it must follow a [convolutional] with activation={needed}."
            )
        if head.own_anchors.min() <= 0:
            raise head.error("this head cannot be trained: its anchors must be above 0.", "anchors")
    return network.with_layers(
        *(replace(layer, dontload=False, dontloadscales=False) for layer in network.layers)
    )


def initialise(graph: DarknetGraph, source: Network, path: AnyPath | None) -> list[int]:
    """Take the layers that fit from a file that `source` describes, and return their indices."""
    given = read_starting_weights(source, path).tensors if path else {}
    nodes = graph.network.nodes
    taken = {
        index: tensors
        for index, tensors in given.items()
        if all(tensors[blob.name].shape == blob.shape for blob in nodes[index].own_blobs)
    }
    graph.set_weights(Weights(taken))
    with torch.no_grad():
        for head in graph.network.heads:
            if graph.network.owner(nodes[head.index - 1].layer) not in taken:
                # A new head starts out sure of nothing, or its first gradients wreck the rest.
                graph.tensor(head.index - 1, "kernel").mul_(0.1)
                bias = graph.tensor(head.index - 1, "bias").zero_().view(-1, head.entries)
                bias[:, 4], bias[:, 5:] = math.log(_OBJECTNESS_PRIOR), -math.log(head.classes)
    return sorted(taken)


def layers_to_freeze(network: Network, taken: Collection[int], on_cpu: bool) -> int:
    """How many layers from the first on: up to a stopbackward=1, or else as many as pays."""
    if stops := [layer.index for layer in network.layers if usable(layer.stopbackward) == 1]:
        return stops[-1] + 1
    if not (on_cpu and taken):
        return 0
    for index, node in enumerate(network.nodes):
        coarse = node.shape.width * _FROZEN_STRIDE < network.width
        if coarse or (node.own_blobs and index not in taken) or index + 1 == network.heads[0].index:
            return index
    return 0


def feeding_heads(network: Network) -> set[int]:
    """The layers that some head depends on."""
    needed = {head.index for head in network.heads}
    for layer in reversed(network.layers):
        if layer.index in needed:
            needed.update(layer.inputs, [network.owner(layer)])
    return needed - {INPUT}


def spans(chosen: Collection[int], among: Iterable[int]) -> str:
    """Write layer numbers as ranges, such as "0-28, 32-35"."""
    runs = [list(run) for inside, run in groupby(among, chosen.__contains__) if inside]
    return ", ".join(str(run[0]) + f"-{run[-1]}" * (len(run) > 1) for run in runs) or "none"
