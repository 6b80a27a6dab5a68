"""The checked layer list: its shapes, who reads whom, and when an output can be dropped."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from darknet_py import limits
from darknet_py.errors import DarknetError, UsageError
from darknet_py.formats.cfg import format_sections
from darknet_py.layers import INPUT, Head, Layer, Node, Shape
from darknet_py.layers.base import Keyed
from darknet_py.layers.heads import Region
from darknet_py.layers.net import Net
from darknet_py.layers.ops import Tensor
from darknet_py.layers.trainable import Convolutional

T = TypeVar("T")


@dataclass(frozen=True)
class Network:
    """A cfg's layers. Every shape and limit is checked on creation."""

    net: Net
    layers: tuple[Layer, ...]
    nodes: tuple[Node, ...] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodes", _wire(self.net, self.layers))
        self._check_heads()
        self._check_limits()

    @property
    def path(self) -> str:
        return self.net.section.path

    @property
    def shape(self) -> Shape:
        """The shape of the input."""
        return self.net.shape

    @property
    def width(self) -> int:
        return self.net.width

    @property
    def height(self) -> int:
        return self.net.height

    @property
    def channels(self) -> int:
        return self.net.channels

    @cached_property
    def heads(self) -> tuple[Head, ...]:
        return tuple(layer for layer in self.layers if isinstance(layer, Head))

    @cached_property
    def outputs(self) -> tuple[Node, ...]:
        """The heads, which pass their input on, or else a classifier's last layer."""
        last = [layer for layer in self.layers if layer.computes][-1:] or self.layers[:1]
        return tuple(self.nodes[layer.index] for layer in self.heads or last)

    @property
    def classes(self) -> int:
        return self.heads[-1].classes if self.heads else self.outputs[0].shape.size

    @property
    def has_tree(self) -> bool:
        return any(isinstance(head, Region) and head.tree for head in self.heads)

    @cached_property
    def memory(self) -> dict[str, Shape]:
        """The maps of its state, which only a recurrent network has."""
        return {key: shape for node in self.nodes for key, shape in node.memory.items()}

    @property
    def last_xnor(self) -> int | None:
        """Up to this layer, a rounding error can flip a sign, and so change the result wholly."""
        found = (x.index for x in self.layers if isinstance(x, Convolutional) and x.xnor)
        return max(found, default=None)

    @property
    def parameters(self) -> int:
        return sum(node.parameters for node in self.nodes)

    @property
    def bflops(self) -> float:
        return sum(node.flops for node in self.nodes) / 1e9

    @cached_property
    def last_reads(self) -> tuple[tuple[int, ...], ...]:
        """For each layer, the outputs that nothing needs once it has run."""
        last = {i: layer.index for layer in self.layers for i in (layer.index, *layer.inputs)}
        for node in self.outputs:
            del last[node.layer.index]
        dropped: list[list[int]] = [[] for _ in self.layers]
        for output, reader in last.items():
            dropped[reader].append(output)
        return tuple(map(tuple, dropped))

    def run(self, image: T, step: Callable[[Node, list[T]], T]) -> list[T]:
        """Pass a value through the layers, with `step` computing each, and return the outputs."""
        live = {INPUT: image}
        for node, finished in zip(self.nodes, self.last_reads, strict=True):
            live[node.layer.index] = step(node, [live[i] for i in node.layer.inputs])
            for i in finished:
                del live[i]
        return [live[node.layer.index] for node in self.outputs]

    def as_result(self, output: Tensor) -> Tensor:
        """Drop the two axes of length 1 from a classifier's output."""
        is_vector = not self.heads and tuple(output.shape[2:]) == (1, 1)
        return output.reshape(-1, output.shape[1]) if is_vector else output

    def require_heads(self) -> None:
        if not self.heads:
            raise DarknetError(
                f"{self.path}: has no detection head, so it is a classifier. "
                "Use 'darknet-py classify', or Detector.classify."
            )

    def require_classifier(self) -> None:
        if self.heads:
            raise DarknetError(
                f"{self.path}: has a [{self.heads[0].kind}] head, so it is a detector. "
                "Use 'darknet-py detect', or Detector.detect."
            )

    def owner(self, layer: Layer) -> int:
        """The layer that holds `layer`'s tensors, at the end of any chain of shares."""
        while layer.owner != layer.index:
            layer = self.layers[layer.owner]
        return layer.index

    @property
    def parts(self) -> tuple[Keyed, ...]:
        """[net] and the layers."""
        return (self.net, *self.layers)

    def to_cfg(self) -> str:
        """The network as cfg text. Keys that we never read stay as they were written."""
        return format_sections(part.section.edited(part.changes) for part in self.parts)

    def with_layers(self, *changed: Layer) -> Network:
        """Return the network with these layers in place of those that have their indices."""
        by_index = {layer.index: layer for layer in changed}
        return replace(self, layers=tuple(by_index.get(old.index, old) for old in self.layers))

    def resized(self, width: int | None, height: int | None) -> Network:
        size = width or self.width, height or self.height
        if min(size) < 1:
            raise UsageError(f"The width and height are 1 or more, not {size[0]}x{size[1]}.")
        if size == (self.width, self.height):
            return self
        refuse_other_size(self.layers)
        return replace(self, net=replace(self.net, width=size[0], height=size[1]))

    def with_classes(self, classes: int) -> Network:
        """Return the network for another number of classes."""
        heads = [replace(head, classes=classes) for head in self.heads]
        needs = {head.index: head.channels for head in heads} or {len(self.layers): classes}
        feeders = []
        for end, channels in needs.items():
            for layer in reversed(self.layers[:end]):
                change: dict[str, Any] = layer.resized_to(channels)
                if change:
                    feeders.append(replace(layer, **change))
                    break
        return self.with_layers(*feeders, *heads)

    def _check_heads(self) -> None:
        for head in self.heads:
            if head.classes != (first := self.heads[0]).classes:
                raise head.error(
                    f"classes={head.classes} differs from classes={first.classes} on line "
                    f"{first.section.line_of('classes')}. Give every head the same classes and "
                    "set filters before each to match.",
                    "classes",
                )
        heads = {head.index for head in self.heads}
        for layer in self.layers:
            if layer.computes and (read := heads.intersection(layer.inputs)):
                raise layer.error(
                    f"[{layer.kind}] reads layer {min(read)}, which is a head. That is not "
                    "supported: put a [route] to an earlier layer after each head."
                )

    def _check_limits(self) -> None:
        sizes = {INPUT: self.shape.size}
        alive, parameters, flops = sizes[INPUT], 0, 0
        for node, finished in zip(self.nodes, self.last_reads, strict=True):
            sizes[node.layer.index] = node.shape.size
            alive += node.shape.size
            parameters += node.parameters
            flops += node.flops
            memory = 4 * (alive + node.layer.scratch(*node.sources))
            for used, limit, what in (
                (parameters, limits.PARAMETERS, "parameters"),
                (memory, limits.ACTIVATION_BYTES, "bytes of activations"),
                (flops // 10**9, limits.BFLOPS, "BFLOPs"),
            ):
                if used > limit:
                    raise node.layer.error(
                        f"with this [{node.layer.kind}], which turns {node.sources[0]} into "
                        f"{node.shape}, the network has {used:,} {what}, past the limit of "
                        f"{limit:,}. Check its numbers, and the width and height."
                    )
            alive -= sum(sizes.pop(i) for i in finished)


def check_state(key: str, found: Sequence[int], needed: Sequence[int]) -> None:
    if tuple(found) != tuple(needed):
        raise UsageError(
            f"The state's {key} has shape {tuple(found)}, but this input needs {tuple(needed)}. "
            "Start each video, and each new size of batch, with an empty dictionary."
        )


def _shapes(net: Net, layers: Sequence[Layer]) -> Iterator[Node]:
    shapes = {INPUT: net.shape}
    for layer in layers:
        sources = tuple(shapes[i] for i in layer.inputs)
        shape = shapes[layer.index] = layer.output_shape(*sources)
        if min(shape) < 1 or shape.size > 2**62:
            raise layer.error(
                f"[{layer.kind}] would turn {sources[0]} into {shape}. Check its size and stride."
            )
        yield Node(layer, sources, shape)


def _wire(net: Net, layers: Sequence[Layer]) -> tuple[Node, ...]:
    try:
        nodes = tuple(_shapes(net, layers))
    except DarknetError as error:
        raise DarknetError(f"{error}{_size_advice(net, layers)}") from None
    for index, node in enumerate(nodes):
        node.layer.check(node, nodes[:index])
    return nodes


def _size_advice(net: Net, layers: Sequence[Layer]) -> str:
    """Name a nearby input size at which the shapes do fit, if there is one."""
    for multiple in (32, 64, 128):
        width, height = (max(round(n / multiple), 1) * multiple for n in (net.width, net.height))
        try:
            tuple(_shapes(replace(net, width=width, height=height), layers))
        except DarknetError:
            continue
        return (
            f"\nThe cause is the input size, {net.width}x{net.height}. "
            f"Make the width and height multiples of {multiple}, such as {width}x{height}."
        )
    return ""


def refuse_other_size(layers: Sequence[Layer]) -> None:
    for layer in layers:
        if isinstance(layer, Head) and not layer.reads_by_cell:
            raise layer.error(
                "the weights of a YOLOv1 network fit only the size in its cfg. Do not change that."
            )
