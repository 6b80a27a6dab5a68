"""The one weight loader: it walks each layer's tensors, and explains a file that does not fit."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from itertools import accumulate
from pathlib import Path

import numpy as np

from darknet_py.errors import DarknetError, reading
from darknet_py.formats.files import AnyPath, refuse_impostor, replacing
from darknet_py.formats.pt import read_pt, write_pt
from darknet_py.formats.weights import Blob, Floats, Header, header_readings, read_blob, write_blobs
from darknet_py.layers import Node
from darknet_py.layers.ops import NORM_EPSILON
from darknet_py.network import Network

Tensors = dict[str, Floats]


@dataclass
class Weights:
    """A network's tensors, by layer index and name. A layer that shares another's has no entry."""

    tensors: dict[int, Tensors] = field(default_factory=dict)
    header: Header = field(default_factory=Header)
    names: tuple[str, ...] = ()  # only a .pt file has them


def _in_file(nodes: Sequence[Node]) -> Iterator[tuple[Node, Blob]]:
    for node in nodes:
        if not node.layer.dontload:
            yield from ((node, blob) for blob in node.own_blobs if blob.in_file)


def _payload(nodes: Sequence[Node]) -> int:
    return 4 * sum(blob.count for _, blob in _in_file(nodes))


def weights_bytes(network: Network) -> int:
    """The size of the network's .weights file, with today's 20-byte header."""
    return Header.length + _payload(network.nodes)


def read_weights(network: Network, path: AnyPath) -> Weights:
    """Read a .weights file, or a .pt file of ours, that fits the network exactly."""
    for layer in network.layers:
        if layer.dontload and network.nodes[layer.index].own_blobs:
            raise layer.error(
                "dontload=1 would run this layer on random values. Remove the line.", "dontload"
            )
    if _is_pt(path):
        return _read_pt(network, path)
    size, headers = _peek(path)
    for header in headers:
        if header.length + _payload(network.nodes) == size:
            return _read(network.nodes, path, header)
    raise _misfit(network, path, size, headers)


def read_starting_weights(network: Network, path: AnyPath) -> Weights:
    """Read the layers that a file has for training: a backbone, or a model with other classes."""
    if _is_pt(path):
        classes = read_pt(path, "weights").get("classes", network.classes)
        return _read_pt(network.edited(network.class_edits(classes)), path)
    size, headers = _peek(path)
    for header in headers:
        if classes := _fitting_classes(network, size - header.length):
            return _read(network.edited(network.class_edits(classes)).nodes, path, header)
        if count := _fitting_layers(network, size - header.length):
            return _read(network.nodes[:count], path, header)
    raise _misfit(network, path, size, headers)


def write_weights(network: Network, weights: Weights, path: AnyPath) -> None:
    """Write a .weights file, or a .pt file if the path ends so."""
    blobs = [(node.layer.index, blob) for node, blob in _in_file(network.nodes)]
    if _is_pt(path):
        import torch

        tensors = {f"{i}.{b.name}": torch.from_numpy(weights.tensors[i][b.name]) for i, b in blobs}
        about = {"cfg": network.to_cfg(), "classes": network.classes, "names": list(weights.names)}
        write_pt(path, "weights", {**about, "header": astuple(weights.header), "tensors": tensors})
        return
    with replacing(path) as scratch, scratch.open("wb") as file:
        write_blobs(file, weights.header, ((b, weights.tensors[i][b.name]) for i, b in blobs))


def _is_pt(path: AnyPath) -> bool:
    return Path(path).suffix.lower() == ".pt"


def _peek(path: AnyPath) -> tuple[int, list[Header]]:
    with reading(path), open(path, "rb") as file:
        start, size = file.read(512), os.fstat(file.fileno()).st_size
    refuse_impostor(path, start, "Darknet weights")
    if len(start) >= 20 and start.isascii() and b"\0" not in start:
        raise DarknetError(
            f"{path}: expected Darknet weights, but this is text. "
            "Look inside it: it may be a server's error message, or the cfg."
        )
    return size, header_readings(start)


def _read(nodes: Sequence[Node], path: AnyPath, header: Header) -> Weights:
    weights = Weights(header=header)
    with reading(path), open(path, "rb") as file:
        file.seek(header.length)
        for node, blob in _in_file(nodes):
            _store(weights, node, blob, read_blob(file, blob, header), path)
    return weights


def _read_pt(network: Network, path: AnyPath) -> Weights:
    content = read_pt(path, "weights")
    weights = Weights(header=Header(*content["header"]), names=tuple(content["names"]))
    needed = {f"{n.layer.index}.{blob.name}": (n, blob) for n, blob in _in_file(network.nodes)}
    found = {name: tuple(tensor.shape) for name, tensor in content["tensors"].items()}
    for name in needed | found:
        if found.get(name) != (shape := needed[name][1].shape if name in needed else None):
            raise DarknetError(
                f"{path}: its tensor {name} is {found.get(name, 'absent')}, but in {network.path} "
                f"it is {shape or 'absent'}. Use the cfg that it was exported with, which has "
                f"classes={content['classes']}."
            )
        _store(weights, *needed[name], content["tensors"][name].float().numpy(), path)
    return weights


def _store(weights: Weights, node: Node, blob: Blob, values: Floats, path: AnyPath) -> None:
    """Check a tensor and keep it."""
    lowest, highest = values.min(), values.max()
    finite = np.isfinite(lowest) and np.isfinite(highest)
    if not finite or (blob.name == "variance" and lowest <= -NORM_EPSILON):
        fault = "negative values" if finite else "NaN or infinity"
        raise DarknetError(
            f"{path}: layer {node.layer.index} holds {fault} in its {blob.name}. Either training "
            "diverged or the file is damaged: use an earlier checkpoint, or fetch the file again."
        )
    if node.layer.index not in weights.tensors:
        # What dontloadscales leaves out of the file keeps the values that Darknet starts with.
        weights.tensors[node.layer.index] = {
            absent.name: np.full(absent.shape, absent.name == "scale", np.float32)
            for absent in node.own_blobs
            if not absent.in_file
        }
    weights.tensors[node.layer.index][blob.name] = values


def _fitting_classes(network: Network, payload: int) -> int | None:
    """The class count at which the network's tensors would take `payload` bytes."""
    own = _payload(network.nodes)
    if payload == own:
        return network.classes
    with suppress(DarknetError):
        per_class = _payload(network.edited(network.class_edits(network.classes + 1)).nodes) - own
        if per_class and (payload - own) % per_class == 0:
            classes = network.classes + (payload - own) // per_class
            if (
                classes > 0
                and _payload(network.edited(network.class_edits(classes)).nodes) == payload
            ):
                return classes
    return None


def _fitting_layers(network: Network, payload: int) -> int | None:
    """The number of layers, from the first on, whose tensors take `payload` bytes."""
    ends = list(accumulate(_payload([node]) for node in network.nodes))
    return ends.index(payload) + 1 if payload > 0 and payload in ends else None


def _misfit(network: Network, path: AnyPath, size: int, headers: Sequence[Header]) -> DarknetError:
    needed = headers[0].length + _payload(network.nodes)
    if size < needed:
        advice = "Either the download stopped early, or these weights belong to another cfg."
    else:
        advice = "These weights belong to another cfg: use the one that they were trained with."
    for payload in (size - header.length for header in reversed(headers)):
        if classes := _fitting_classes(network, payload):
            changes = {
                f"{key}={value} on line {network.section(index).line_of(key)}": None
                for index, values in sorted(network.class_edits(classes).items())
                for key, value in values.items()
            }
            advice = (
                f"These weights fit classes={classes}, not {network.classes}. "
                f"Use the cfg that they were trained with, or set {', '.join(changes)}."
            )
        elif count := _fitting_layers(network, payload):
            advice = (
                f"The file ends exactly after layer {count - 1}, so it is a backbone: "
                "a start for 'darknet-py train', not a finished model."
            )
    return DarknetError(
        f"{path}: has {size:,} bytes, but {network.path} needs {needed:,}.\n{advice}"
    )
