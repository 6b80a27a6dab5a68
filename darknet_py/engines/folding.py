"""The rewrite that every engine starts from: batch norm folded into the kernel before it."""

from __future__ import annotations

import numpy as np

from darknet_py.formats.weights import Floats
from darknet_py.layers.ops import NORM_EPSILON
from darknet_py.network import Network
from darknet_py.weights import Tensors, Weights


def gain_and_shift(tensors: Tensors) -> tuple[Floats, Floats]:
    """Express a batch norm as x * gain + shift."""
    gain = tensors["scale"] / np.sqrt(tensors["variance"].astype(np.float64) + NORM_EPSILON)
    return gain.astype(np.float32), (tensors["bias"] - tensors["mean"] * gain).astype(np.float32)


def fold_batch_norm(network: Network, weights: Weights) -> tuple[Network, Weights]:
    """Return the same function with plain biases.

    The tensors are moved out of `weights`, so that a large model is not held twice.
    """
    folded = Weights(header=weights.header, names=weights.names)
    while weights.tensors:
        index, tensors = weights.tensors.popitem()
        if {"kernel", "scale"} <= tensors.keys():
            gain, shift = gain_and_shift(tensors)
            tensors["kernel"] *= gain[:, None, None, None]
            tensors = {"bias": shift, "kernel": tensors["kernel"]}
        folded.tensors[index] = tensors
    plain = {"batch_normalize": None, "cbn": None}
    edits = {layer.index: plain for layer in network.layers if hasattr(layer, "batch_normalize")}
    return network.edited(edits), folded
