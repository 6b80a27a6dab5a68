"""A network as an OpenVINO model of one picture, with channels-last input and outputs."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.engines.openvino.library import core, opset, ov
from darknet_py.engines.openvino.ops import OpenVinoOps, Value
from darknet_py.layers import Node
from darknet_py.network import Network
from darknet_py.weights import Weights


def build_model(network: Network, weights: Weights) -> Any:
    """Build a network whose batch norm is folded. Any state follows the input and the outputs."""
    picture = opset.parameter([1, network.height, network.width, network.channels], np.float32)
    memory = {
        key: opset.parameter([1, *shape], np.float32) for key, shape in network.memory.items()
    }
    state = {key: Value(node) for key, node in memory.items()}

    def step(node: Node, inputs: list[Value]) -> Value:
        tensors = weights.tensors.get(network.owner(node.layer), {})
        return node.layer.forward(OpenVinoOps(node, tensors, state), *inputs)

    results = network.run(OpenVinoOps.permute(Value(picture), (0, 3, 1, 2)), step)
    outputs = [*(OpenVinoOps.permute(one, (0, 2, 3, 1)) for one in results), *state.values()]
    return ov.Model([output.node for output in outputs], [picture, *memory.values()])


def channels_last(image: Floats) -> Floats:
    """One (channels, height, width) picture as the model's input."""
    view = image.transpose(1, 2, 0)
    # Plane by plane is several times faster than NumPy's copy of the transposed view.
    return (view if view.flags.c_contiguous else np.stack(list(image), -1))[None]


def to_bytes(model: Any) -> bytes:
    """The model's XML, a zero byte, and its weights."""
    with tempfile.TemporaryDirectory() as folder:
        ov.save_model(model, path := Path(folder, "model.xml"), compress_to_fp16=False)
        return path.read_bytes() + b"\0" + path.with_suffix(".bin").read_bytes()


def from_bytes(content: bytes) -> Any:
    structure, _, weights = content.partition(b"\0")
    return core().read_model(structure, weights)
