"""DarknetGraph: one generic module that runs any layer list."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from darknet_py.arrays import Pair
from darknet_py.formats.files import AnyPath
from darknet_py.formats.weights import Header
from darknet_py.graph.ops import TorchMath, TorchOps
from darknet_py.graph.parts import Parts
from darknet_py.layers import Head, Node
from darknet_py.network import Network
from darknet_py.parsing import parse_cfg
from darknet_py.weights import Tensors, Weights, read_weights, write_weights


class LayerModule(Parts):
    """One layer, with its kernel in `conv` and its batch norm in `norm`."""

    def __init__(self, node: Node, owner: Parts | None) -> None:
        super().__init__(node, owner)
        self.layer = node.layer

    def forward(self, *inputs: Tensor, state: dict[str, Tensor] | None = None) -> Tensor:
        ops = TorchOps(self, inputs[0], {} if state is None else state)
        output: Tensor = self.layer.forward(ops, *inputs)
        return output

    def extra_repr(self) -> str:
        return f"[{self.layer.kind}], line {self.layer.line}"


class DarknetGraph(nn.Module):
    """A Darknet network as a torch module, with one child in `layers` for each section.

    >>> graph = DarknetGraph.from_cfg("yolov3.cfg")
    >>> graph.load_weights("yolov3.weights")
    >>> rows = graph.decode(graph.eval()(images))
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.header = Header()
        modules: list[LayerModule] = []
        for node in network.nodes:
            owner = network.owner(node.layer)
            modules.append(LayerModule(node, modules[owner] if owner < len(modules) else None))
        self.layers = nn.ModuleList(modules)

    @classmethod
    def from_cfg(
        cls, path: AnyPath, *, width: int | None = None, height: int | None = None
    ) -> DarknetGraph:
        return cls(parse_cfg(path, width=width, height=height))

    def forward(self, images: Tensor, state: dict[str, Tensor] | None = None) -> list[Tensor]:
        """Map (B, C, H, W) in 0..1 to each head's input, or to a classifier's probabilities.

        A recurrent network keeps its memory in `state` between calls. Without it, that is zero.
        """

        def step(node: Node, inputs: list[Tensor]) -> Tensor:
            return self.layers[node.layer.index](*inputs, **{"state": state} if node.memory else {})

        return [self.network.as_result(output) for output in self.network.run(images, step)]

    def decode(self, heads: Sequence[Tensor]) -> Tensor:
        """Return (B, N, 5 + classes): cx, cy, w, h in input pixels, objectness and class values.

        Rows are ordered by head, then by row, column and anchor.
        """
        self.network.require_heads()
        size = self.input_size(heads)
        pairs = zip(self.network.heads, heads, strict=True)
        return torch.cat([decode_map(head, raw, size).flatten(1, 3) for head, raw in pairs], 1)

    def input_size(self, heads: Sequence[Tensor]) -> Pair:
        """The width and height of the input that gave these heads, which may not be the cfg's."""
        planned, (height, width) = self.network.outputs[0].shape, heads[0].shape[2:]
        return (
            self.network.width * width // planned.width,
            self.network.height * height // planned.height,
        )

    def load_weights(self, path: AnyPath) -> None:
        """Load a .weights file, or a .pt file that `save_weights` wrote."""
        self.set_weights(read_weights(self.network, path))

    def save_weights(self, path: AnyPath) -> None:
        """Write a .weights file with the header that was loaded, or a .pt file by its suffix."""
        write_weights(self.network, self.get_weights(), path)

    @torch.no_grad()
    def set_weights(self, weights: Weights) -> None:
        self.header = weights.header
        for index, tensors in weights.tensors.items():
            for name, values in tensors.items():
                self.tensor(index, name).copy_(torch.from_numpy(values))

    def get_weights(self) -> Weights:
        """Return a copy of the tensors, on the CPU."""
        tensors: dict[int, Tensors] = {}
        for index, node in enumerate(self.network.nodes):
            for blob in node.own_blobs:
                tensor = self.tensor(index, blob.name).detach().to("cpu", torch.float32)
                tensors.setdefault(index, {})[blob.name] = tensor.numpy().copy()
        return Weights(tensors, self.header)

    def tensor(self, index: int, name: str) -> Tensor:
        """A layer's "kernel", "bias", "scale", "mean", "variance" or "mix"."""
        module = self.layers[index]
        assert isinstance(module, LayerModule)
        return module.tensor(name)


def split_anchors(head: Head, raw: Tensor) -> Tensor:
    """View a head's input as (B, rows, columns, anchors, entries)."""
    return head.by_anchor(TorchMath(raw), raw)


def decode_map(head: Head, raw: Tensor, size: Pair) -> Tensor:
    """Decode every anchor of every cell, to (B, rows, columns, anchors, 5 + classes)."""
    exact = raw.float()  # half precision cannot tell nearby pixels apart
    decoded: Tensor = head.decode_all(TorchMath(exact), exact, size)
    return decoded
