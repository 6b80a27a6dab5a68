"""Where torch keeps a layer's tensors."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from darknet_py.folding import binarized
from darknet_py.layers import Node
from darknet_py.layers.convolution import NORM_EPSILON, Convolution

# Where torch keeps each tensor of a batch norm.
_IN_NORM = {
    "bias": "norm.bias",
    "scale": "norm.weight",
    "mean": "norm.running_mean",
    "variance": "norm.running_var",
}


class Parts(nn.Module):
    """A layer's `conv` and `norm`. A convolution that has a name has them in a child so called."""

    conv: nn.Conv2d
    norm: nn.BatchNorm2d | None

    def __init__(self, node: Node, owner: Parts | None) -> None:
        super().__init__()
        self.node, self.norm = node, None
        self._places: dict[str, str] = {}
        if node.layer.normalizes:
            self.norm = nn.BatchNorm2d(node.shape.channels, NORM_EPSILON)
            self._places.update(_IN_NORM)
        for convolution in node.convolutions.values():
            self._add(convolution, owner)
        for blob in node.blobs:
            if blob.name not in self._places:
                self.register_parameter(blob.name, nn.Parameter(torch.ones(blob.shape)))

    def _add(self, convolution: Convolution, owner: Parts | None) -> None:
        window, name = convolution.window, convolution.name
        if name:
            self.add_module(name, nn.Module())
        holder = self.get_submodule(name)
        holder.conv = nn.Conv2d(
            convolution.channels,
            convolution.filters,
            convolution.size,
            window.stride,
            window.padding,
            window.dilation,
            window.groups,
            bias=not convolution.normalized,
        )
        if convolution.normalized:
            holder.norm = nn.BatchNorm2d(convolution.filters, NORM_EPSILON)
        if owner is not None:
            self.conv.weight, self.conv.bias = owner.conv.weight, owner.conv.bias
            self.norm = owner.norm
        places = _IN_NORM if convolution.normalized else {"bias": "conv.bias"}
        for role, place in {**places, "kernel": "conv.weight"}.items():
            self._places[convolution.tensor(role)] = convolution.tensor(place)

    def tensor(self, name: str) -> Tensor:
        """The parameter or buffer that holds the stored tensor `name`."""
        holder, _, attribute = self._places.get(name, name).rpartition(".")
        return getattr(self.get_submodule(holder), attribute)

    def convolve(self, x: Tensor, name: str) -> Tensor:
        holder = self.get_submodule(name)
        norm = getattr(holder, "norm", None)
        if self.node.convolutions[name].binary:
            # Darknet takes the signs after folding, which differs for a weight of exactly 0.
            window = self.node.convolutions[name].window
            way = 1 if norm is None else norm.weight.sign().view(-1, 1, 1, 1)
            kernel, bias = binarized(self.conv.weight * way) * way, self.conv.bias
            x = F.conv2d(
                x, kernel, bias, window.stride, window.padding, window.dilation, window.groups
            )
        else:
            x = holder.get_submodule("conv")(x)
        return x if norm is None else norm(x)
