"""The one weight loader: it walks each layer's tensors, and explains a file that does not fit."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, field, replace
from io import BufferedReader
from itertools import accumulate

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.errors import DarknetError, reading
from darknet_py.extras import require
from darknet_py.formats.files import AnyPath, refuse_impostor, replacing
from darknet_py.formats.pt import is_pt, read_pt, write_pt
from darknet_py.formats.weights import Blob, Header, header_readings, read_blob, write_blobs
from darknet_py.layers import Node
from darknet_py.network import Network

Tensors = dict[str, Floats]


class OnDemand(Mapping[int, Tensors]):
    """Makes a layer's tensors each time that they are asked for, so that none need be kept."""

    def __init__(self, layers: Collection[int], make: Callable[[int], Tensors]) -> None:
        self._layers, self._make = dict.fromkeys(layers), make

    def __getitem__(self, index: int) -> Tensors:
        if index not in self:
            raise KeyError(index)
        return self._make(index)

    def __contains__(self, index: object) -> bool:
        return index in self._layers

    def __iter__(self) -> Iterator[int]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)


@dataclass(frozen=True)
class Weights:
    """A network's tensors, by layer index and name. A layer that shares another's has no entry."""

    tensors: Mapping[int, Tensors] = field(default_factory=dict)
    header: Header = field(default_factory=Header)
    names: tuple[str, ...] = ()  # only a .pt file has them

    def in_memory(self) -> Weights:
        return replace(self, tensors=dict(self.tensors))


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
    with open_weights(network, path) as weights:
        return weights.in_memory()


@contextmanager
def open_weights(network: Network, path: AnyPath) -> Iterator[Weights]:
    """As read_weights, but within the block each layer is read when it is asked for."""
    for layer in network.layers:
        if layer.dontload and network.nodes[layer.index].own_blobs:
            raise layer.error(
                "dontload=1 would run this layer on random values. Remove the line.", "dontload"
            )
    if is_pt(path):
        yield _read_pt(network, path)
        return
    with _open(path) as file:
        size, headers = _peek(file)
        fitting = [one for one in headers if one.length + _payload(network.nodes) == size]
        if not fitting:
            raise _misfit(network, path, size, headers)
        yield _stored_in(file, network.nodes, fitting[0])


def read_starting_weights(network: Network, path: AnyPath) -> Weights:
    """Read the layers that a file has for training: a backbone, or a model with other classes."""
    if is_pt(path):
        classes = read_pt(path, "weights").get("classes", network.classes)
        return _read_pt(network.with_classes(classes), path)
    with _open(path) as file:
        size, headers = _peek(file)
        for header in headers:
            if classes := _fitting_classes(network, size - header.length):
                return _stored_in(file, network.with_classes(classes).nodes, header).in_memory()
            if count := _fitting_layers(network, size - header.length):
                return _stored_in(file, network.nodes[:count], header).in_memory()
    raise _misfit(network, path, size, headers)


def write_weights(network: Network, weights: Weights, path: AnyPath) -> None:
    """Write a .weights file, or a .pt file if the path ends so."""
    blobs = [(node.layer.index, blob) for node, blob in _in_file(network.nodes)]
    if is_pt(path):
        torch = require("torch")
        tensors = {f"{i}.{b.name}": torch.from_numpy(weights.tensors[i][b.name]) for i, b in blobs}
        about = {"cfg": network.to_cfg(), "classes": network.classes, "names": list(weights.names)}
        write_pt(path, "weights", {**about, "header": astuple(weights.header), "tensors": tensors})
        return
    with replacing(path, durable=True) as scratch, scratch.open("wb") as file:
        write_blobs(file, weights.header, ((b, weights.tensors[i][b.name]) for i, b in blobs))


def _open(path: AnyPath) -> BufferedReader:
    with reading(path):
        return open(path, "rb")


def _peek(file: BufferedReader) -> tuple[int, list[Header]]:
    with reading(path := file.name):
        start, size = file.read(512), os.fstat(file.fileno()).st_size
    refuse_impostor(path, start, "Darknet weights")
    if len(start) >= 20 and start.isascii() and b"\0" not in start:
        raise DarknetError(
            f"{path}: expected Darknet weights, but this is text. "
            "Look inside it: it may be a server's error message, or the cfg."
        )
    return size, header_readings(start)


def _stored_in(file: BufferedReader, nodes: Sequence[Node], header: Header) -> Weights:
    starts = list(accumulate((_payload([node]) for node in nodes), initial=header.length))
    position = threading.Lock()

    def read(index: int) -> Tensors:
        with position, reading(file.name):
            file.seek(starts[index])
            found = {b.name: read_blob(file, b, header) for _, b in _in_file([nodes[index]])}
        return _checked(nodes[index], found, file.name)

    return Weights(OnDemand([node.layer.index for node, _ in _in_file(nodes)], read), header)


def _read_pt(network: Network, path: AnyPath) -> Weights:
    content = read_pt(path, "weights")
    layers: dict[int, Tensors] = {}
    needed = {f"{n.layer.index}.{blob.name}": (n, blob) for n, blob in _in_file(network.nodes)}
    found = {name: tuple(tensor.shape) for name, tensor in content["tensors"].items()}
    for name in needed | found:
        if found.get(name) != (shape := needed[name][1].shape if name in needed else None):
            raise DarknetError(
                f"{path}: its tensor {name} is {found.get(name, 'absent')}, but in {network.path} "
                f"it is {shape or 'absent'}. Use the cfg that it was exported with, which has "
                f"classes={content['classes']}."
            )
        node, blob = needed[name]
        values = content["tensors"][name].float().numpy()
        layers.setdefault(node.layer.index, {})[blob.name] = values
    tensors = {i: _checked(network.nodes[i], own, path) for i, own in layers.items()}
    return Weights(tensors, Header(*content["header"]), tuple(content["names"]))


def _checked(node: Node, found: Tensors, path: AnyPath) -> Tensors:
    """Check a layer's tensors, and add those that dontloadscales leaves out of the file."""
    tensors = {}
    for blob in node.own_blobs:
        values = found[blob.name] if blob.in_file else np.full(blob.shape, blob.initial, np.float32)
        lowest, highest = values.min(), values.max()
        finite = np.isfinite(lowest) and np.isfinite(highest)
        if not finite or lowest <= blob.above:
            fault = "negative values" if finite else "NaN or infinity"
            raise DarknetError(
                f"{path}: layer {node.layer.index} holds {fault} in its {blob.name}. Either "
                "training diverged or the file is damaged: use an earlier checkpoint, or fetch "
                "the file again."
            )
        tensors[blob.name] = values
    return tensors


def _fitting_classes(network: Network, payload: int) -> int | None:
    """The class count at which the network's tensors would take `payload` bytes."""
    own = _payload(network.nodes)
    if payload == own:
        return network.classes
    with suppress(DarknetError):
        per_class = _payload(network.with_classes(network.classes + 1).nodes) - own
        if per_class and (payload - own) % per_class == 0:
            classes = network.classes + (payload - own) // per_class
            if classes > 0 and _payload(network.with_classes(classes).nodes) == payload:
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
            changes = [
                f"{key}={value} on line {layer.section.line_of(key)}"
                for layer in network.with_classes(classes).layers
                for key, value in layer.changes.items()
            ]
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
