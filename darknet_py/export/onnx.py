"""A model as an ONNX file, and the check of that file against our own engine."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from darknet_py import __version__
from darknet_py.decoding import NumpyMath
from darknet_py.engines.base import Runtime
from darknet_py.engines.table import open_engine
from darknet_py.errors import DarknetError
from darknet_py.export.onnx_ops import BATCH, Graph, OnnxMath, OnnxOps, Value
from darknet_py.extras import require
from darknet_py.folding import fold_batch_norm
from darknet_py.layers import Node
from darknet_py.layers.ops import Math, Tensor
from darknet_py.network import Network
from darknet_py.weights import Weights

OPSET, _IR_VERSION = 18, 8  # the first with Mish
_LARGEST_ONNX = 2**31 - 2**24
_TOLERANCE = 2e-3


def _laid_out(ops: Math, network: Network, heads: list[Tensor], layout: str) -> dict[str, Tensor]:
    """The outputs by name."""
    if layout == "raw":
        return {f"output{n}": head for n, head in enumerate(heads)}
    size, batch = (network.width, network.height), heads[0].shape[0]
    decoded = (
        head.decode_all(ops, raw, size) for head, raw in zip(network.heads, heads, strict=True)
    )
    rows = ops.concat([one.reshape(batch, -1, 5 + network.classes) for one in decoded], 1)
    scores = network.heads[-1].scores(rows)
    if layout == "ultralytics":
        return {"output0": ops.concat([rows[..., :4], scores], 2).swapaxes(1, 2)}
    scale = ops.constant(np.array(size, np.float32))
    centres, halves = rows[..., :2] / scale, rows[..., 2:4] / scale / 2
    corners = ops.concat([centres - halves, centres + halves], 2)
    return {"boxes": corners.reshape(batch, -1, 1, 4), "confs": scores}


def _build(network: Network, weights: Weights, layout: str) -> Any:
    """The graph of a network whose batch norm is folded."""
    graph = Graph()
    images = Value(graph, "images", (BATCH, *network.shape))
    state = {k: Value(graph, f"state_{k}", (BATCH, *shape)) for k, shape in network.memory.items()}
    inputs = [images, *state.values()]

    def step(node: Node, sources: list[Value]) -> Value:
        owner = network.owner(node.layer)
        ops = OnnxOps(graph, node, owner, weights.tensors.get(owner, {}), state)
        return node.layer.forward(ops, *sources)

    heads = [network.as_result(output) for output in network.run(images, step)]
    outputs = _laid_out(OnnxMath(graph), network, heads, layout)
    outputs |= {f"next_state_{key}": value for key, value in state.items()}
    graph.nodes += [helper.make_node("Identity", [x.name], [name]) for name, x in outputs.items()]

    def described(name: str, shape: Sequence[int]) -> Any:
        # If the batch axis has a name, Ultralytics takes the height and width for free too.
        batch = None if layout == "ultralytics" else "batch"
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, *shape[1:]])

    ends = (
        [described(one.name, one.shape) for one in inputs],
        [described(name, one.shape) for name, one in outputs.items()],
    )
    return helper.make_graph(graph.nodes, "darknet", *ends, graph.constants)


def write_onnx(network: Network, weights: Weights, path: Path, layout: str) -> None:
    if 4 * network.parameters > _LARGEST_ONNX:
        raise DarknetError(
            f"{network.path}: has more weights than the 2 GB that an ONNX file holds."
        )
    model = helper.make_model(
        _build(*fold_batch_norm(network, weights), layout),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="darknet-py",
        producer_version=__version__,
    )
    strides = [network.width // x.grid(network.nodes[x.index].shape)[0] for x in network.heads]
    facts = {
        "names": dict(enumerate(weights.names)),
        "imgsz": [network.height, network.width],
        "channels": network.channels,
        "stride": max(strides, default=1),
        "task": "detect" if network.heads else "classify",
        "batch": 1,
        "letterbox": network.net.letter_box,
    }
    helper.set_model_props(model, {key: str(value) for key, value in facts.items()})
    path.write_bytes(model.SerializeToString())


def gives_our_results(network: Network, weights: Weights, path: Path, layout: str) -> bool:
    """Run the file in ONNX Runtime, on a batch of noise."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    rng = np.random.default_rng(0)
    images = rng.random((2, *network.shape), np.float32)
    state = {key: rng.random((2, *shape), np.float32) for key, shape in network.memory.items()}
    given = {"images": images} | {f"state_{key}": values for key, values in state.items()}
    session = require("onnxruntime").InferenceSession(path, providers=["CPUExecutionProvider"])
    got = session.run(None, given)
    del session  # so that the model is not in memory once more
    heads = open_engine(network, weights, Runtime(device="cpu")).forward(images, state)
    with np.errstate(all="ignore"):
        expected = [*_laid_out(NumpyMath(), network, heads, layout).values(), *state.values()]
    return all(
        a.shape == b.shape and np.allclose(a, b, _TOLERANCE, _TOLERANCE, equal_nan=True)
        for a, b in zip(got, expected, strict=True)
    )
