"""The pass that every engine starts from: batch norm folded into the kernel before it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.layers import Node
from darknet_py.layers.convolution import NORM_EPSILON
from darknet_py.layers.ops import Tensor
from darknet_py.network import Network
from darknet_py.weights import OnDemand, Tensors, Weights

NORM_ROLES = ("bias", "scale", "mean", "variance")


def gain_and_shift(
    bias: Floats, scale: Floats, mean: Floats, variance: Floats
) -> tuple[Floats, Floats]:
    """Express a batch norm as x * gain + shift."""
    gain = scale / np.sqrt(variance.astype(np.float64) + NORM_EPSILON)
    return gain.astype(np.float32), (bias - mean * gain).astype(np.float32)


def binarized(kernel: Tensor) -> Tensor:
    """Each filter's signs, times its mean magnitude. Zero counts as negative."""
    magnitudes = abs(kernel).reshape(len(kernel), -1).mean(1).reshape(-1, 1, 1, 1)
    return (kernel > 0) * magnitudes * 2 - magnitudes


def fold_batch_norm(network: Network, weights: Weights) -> tuple[Network, Weights]:
    """Return the same function with plain biases and kernels.

    A layer is folded when it is asked for, so that a large model is never held twice.
    """
    tensors = OnDemand(weights.tensors, lambda i: _fold(network.nodes[i], weights.tensors[i]))
    plain = network.with_layers(*(layer.folded() for layer in network.layers))
    return plain, replace(weights, tensors=tensors)


def _fold(node: Node, tensors: Tensors) -> Tensors:
    folded = dict(tensors)
    for convolution in node.convolutions.values():
        if convolution.normalized:
            gain, shift = gain_and_shift(*(folded.pop(convolution.tensor(r)) for r in NORM_ROLES))
            kernel = convolution.kernel.name
            folded[kernel] = tensors[kernel] * gain[:, None, None, None]
            folded[convolution.bias.name] = shift
        if convolution.binary:
            folded[convolution.kernel.name] = binarized(folded[convolution.kernel.name])
    return folded
