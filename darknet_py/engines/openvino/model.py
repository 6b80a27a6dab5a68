"""A network as an OpenVINO model of one picture, with channels-last input and outputs."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from darknet_py.engines.openvino.library import imported_without, opset, ov
from darknet_py.engines.openvino.ops import OpenVinoOps, Value
from darknet_py.engines.openvino.winograd import WinogradOps
from darknet_py.errors import require
from darknet_py.formats.weights import Floats
from darknet_py.layers import Node
from darknet_py.network import Network
from darknet_py.weights import Weights


def build_model(network: Network, weights: Weights, tiles: Mapping[int, int]) -> Any:
    """Build a folded network, with Winograd tiles of these sizes on these layers."""

    def step(node: Node, inputs: list[Value]) -> Value:
        layer = node.layer
        tensors = weights.tensors.get(network.owner(layer), {})
        ops = (
            WinogradOps(tensors, tiles[layer.index])
            if layer.index in tiles
            else OpenVinoOps(tensors)
        )
        output: Value = layer.forward(ops, *inputs)
        return output

    plain = OpenVinoOps({})
    picture = opset.parameter([1, network.height, network.width, network.channels], np.float32)
    outputs = network.run(plain.permute(Value(picture), (0, 3, 1, 2)), step)
    return ov.Model([plain.permute(output, (0, 2, 3, 1)).node for output in outputs], [picture])


def channels_last(image: Floats) -> Floats:
    """One (channels, height, width) picture as the model's input."""
    view = image.transpose(1, 2, 0)
    # Plane by plane is several times faster than NumPy's copy of the transposed view.
    return (view if view.flags.c_contiguous else np.stack(list(image), -1))[None]


def quantize(model: Any, samples: Sequence[Floats]) -> Any:
    """Return an int8 model whose ranges suit the sample inputs."""
    from contextlib import redirect_stdout

    with imported_without("openvino_telemetry"), redirect_stdout(sys.stderr):
        nncf = require("nncf", "int8")
        nncf.disable_logging()
        return nncf.quantize(
            model,
            nncf.Dataset(samples, channels_last),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(samples),
        )
