"""The network as training first finds it: which layers are pretrained, new or frozen."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from darknet_py import zoo
from darknet_py.arrays import Indices
from darknet_py.datasets.classes import pair_names
from darknet_py.errors import DarknetError
from darknet_py.formats.names import read_names
from darknet_py.graph.module import DarknetGraph
from darknet_py.layers import INPUT, Head
from darknet_py.layers.base import usable
from darknet_py.layers.heads import Yolo
from darknet_py.layers.trainable import Convolutional
from darknet_py.network import Network
from darknet_py.weights import Tensors, Weights, read_starting_weights

_BOX_ENTRIES = 5  # of each anchor, before its classes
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
            "images have 1, 3 or 4 channels, so this cannot be trained.", "channels"
        )
    for node in network.nodes:
        is_binary = any(one.binary for one in node.convolutions.values())
        if is_binary or not node.layer.can_be_trained:
            kind = "a binary convolution" if is_binary else f"[{node.layer.kind}]"
            raise node.layer.error(f"{kind} cannot be trained here. Train this cfg with Darknet.")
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


class Start(NamedTuple):
    pretrained: list[int]  # the layers that are as the file has them
    known: list[str]  # the classes that keep their weights in heads that are otherwise new


def initialise(
    graph: DarknetGraph, source: Network, path: Path | None, names: Sequence[str]
) -> Start:
    """Take what fits from a file that `source` describes but for its classes."""
    given = read_starting_weights(source, path) if path else Weights()
    network = graph.network
    taken = {
        index: tensors
        for index, tensors in given.tensors.items()
        if all(tensors[blob.name].shape == blob.shape for blob in network.nodes[index].own_blobs)
    }
    feeders = {network.owner(network.layers[head.index - 1]): head for head in network.heads}
    places = np.full(len(names), -1)
    if path and feeders.keys() <= given.tensors.keys():
        index, head = next(iter(feeders.items()))
        classes = len(given.tensors[index]["bias"]) // len(head.own_anchors) - _BOX_ENTRIES
        places = pair_names(names, given.names or _names_of(path, source, classes, names))
    is_changed = (places >= 0).any() and (places != np.arange(len(names))).any()
    for index in feeders if is_changed else ():
        taken.pop(index, None)
    graph.set_weights(Weights(taken))
    with torch.no_grad():
        for index, head in feeders.items():
            if index not in taken:
                _start_head(graph, index, head)
                if (places >= 0).any():
                    _keep_classes(graph, index, head, given.tensors[index], places)
    is_whole = feeders.keys() <= taken.keys()
    known = [] if is_whole else [name for name, n in zip(names, places, strict=True) if n >= 0]
    return Start(sorted(taken), known)


def _names_of(weights: Path, source: Network, classes: int, ours: Sequence[str]) -> Sequence[str]:
    """The class names of a .weights file, from the first file near it that has as many."""
    files = [weights.with_suffix(".names"), weights.with_name("model.names")]
    cfg = Path(source.path)
    # A bundled cfg has the names of its own weights, and says nothing of a user's.
    if cfg.parent != zoo.BUNDLE or weights.stem == cfg.stem:
        files.append(cfg.with_suffix(".names"))
    # With as many classes as ours, they are likelier an earlier run's on the same data.
    if classes != len(ours) or weights.stem in zoo.MODELS:
        files.append(zoo.COCO_NAMES)
    lists = (read_names(file) for file in files if file.is_file())
    return next((names for names in lists if len(names) == classes), ())


def _start_head(graph: DarknetGraph, feeder: int, head: Head) -> None:
    # A new head starts out sure of nothing, or its first gradients wreck the rest.
    graph.tensor(feeder, "kernel").mul_(0.1)
    bias = graph.tensor(feeder, "bias").zero_().view(-1, head.entries)
    bias[:, 4], bias[:, _BOX_ENTRIES:] = math.log(_OBJECTNESS_PRIOR), -math.log(head.classes)


def _keep_classes(
    graph: DarknetGraph, feeder: int, head: Head, old: Tensors, places: Indices
) -> None:
    """Copy the filters of the boxes, and of each class that has a place among the old ones."""
    entries = np.concatenate([np.arange(_BOX_ENTRIES), places + _BOX_ENTRIES])
    kept = np.flatnonzero(np.concatenate([np.ones(_BOX_ENTRIES), places >= 0]))
    anchors = len(head.own_anchors)
    for name, values in old.items():
        theirs = values.reshape(anchors, -1, *values.shape[1:])[:, entries[kept]]
        ours = graph.tensor(feeder, name).unflatten(0, (anchors, head.entries))
        ours[:, kept] = torch.from_numpy(theirs)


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
