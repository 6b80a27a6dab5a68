"""A model as ONNX, by way of torch's exporter."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from darknet_py import __version__
from darknet_py.errors import DarknetError
from darknet_py.extras import require
from darknet_py.folding import fold_batch_norm
from darknet_py.graph.module import DarknetGraph
from darknet_py.network import Network
from darknet_py.weights import Weights

OPSET = 18  # the first with Mish
_LARGEST_ONNX = 2**31 - 2**24
_TOLERANCE = 2e-3


class _Exported(nn.Module):
    def __init__(self, network: Network, weights: Weights, layout: str) -> None:
        super().__init__()
        # Not "graph": torch's exporter has an attribute of that name.
        self.darknet, self.layout = DarknetGraph(network), layout
        self.darknet.set_weights(weights)
        self.eval().requires_grad_(False)

    @property
    def output_names(self) -> list[str]:
        count = len(self.darknet.network.outputs) if self.layout == "raw" else 1
        names = ["boxes", "confs"] if self.layout == "boxes-confs" else []
        names = names or [f"output{n}" for n in range(count)]
        return [*names, *(f"next_{name}" for name in self.input_names[1:])]

    @property
    def input_names(self) -> list[str]:
        return ["images", *(f"state_{key}" for key in self.darknet.network.memory)]

    def forward(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        images, *memory = inputs
        state = dict(zip(self.darknet.network.memory, memory, strict=True))
        return [*self._laid_out(self.darknet(images, state)), *state.values()]

    def _laid_out(self, heads: list[Tensor]) -> list[Tensor]:
        if self.layout == "raw":
            return heads
        rows = self.darknet.decode(heads)
        scores = self.darknet.network.heads[-1].scores(rows)
        if self.layout == "ultralytics":
            return [torch.cat([rows[..., :4], scores], 2).transpose(1, 2)]
        size = rows.new_tensor([self.darknet.network.width, self.darknet.network.height])
        centres, halves = rows[..., :2] / size, rows[..., 2:4] / size / 2
        return [torch.cat([centres - halves, centres + halves], 2)[:, :, None], scores]


def write_onnx(network: Network, weights: Weights, path: Path, layout: str) -> bool:
    """Write the file, and return whether ONNX Runtime gets the source's results from it."""
    if 4 * network.parameters > _LARGEST_ONNX:
        raise DarknetError(
            f"{network.path}: has more weights than the 2 GB that an ONNX file holds."
        )
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    onnx, runtime, _ = (require(name) for name in ("onnx", "onnxruntime", "onnxscript"))
    random, shapes = torch.Generator().manual_seed(0), [network.shape, *network.memory.values()]
    inputs = [torch.rand(3, *shape, generator=random) for shape in shapes]
    model = _trace(_Exported(*fold_batch_norm(network, weights), layout), [x[:2] for x in inputs])
    if layout == "ultralytics":
        _unname_batch(model.graph)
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
    onnx.helper.set_model_props(model, {key: str(value) for key, value in facts.items()})
    model.producer_name, model.producer_version = "darknet-py", __version__
    path.write_bytes(model.SerializeToString())

    session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
    source = _Exported(network, weights, layout)
    # This is another batch size than was traced.
    got = session.run(None, {n: x.numpy() for n, x in zip(source.input_names, inputs, strict=True)})
    expected = source(inputs)
    return all(
        a.shape == b.shape and np.allclose(a, b.numpy(), _TOLERANCE, _TOLERANCE, equal_nan=True)
        for a, b in zip(got, expected, strict=True)
    )


def _unname_batch(graph: Any) -> None:
    """It stays free. If it has a name, Ultralytics takes the height and width for free too."""
    for value in (*graph.input, *graph.value_info, *graph.output):
        for axis in value.type.tensor_type.shape.dim:
            axis.ClearField("dim_param")


def _trace(module: _Exported, inputs: list[Tensor]) -> Any:
    program = torch.onnx.export(
        module,
        (inputs,),
        input_names=module.input_names,
        output_names=module.output_names,
        dynamic_shapes=([{0: "batch"} for _ in inputs],),
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the user's machine.
    for part in (model.graph, *model.graph.node):
        del part.metadata_props[:]
    return model
