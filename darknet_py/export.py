"""A model as ONNX, .pt or .weights, checked against its source before it takes its name."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from darknet_py import __version__
from darknet_py.errors import DarknetError, UsageError
from darknet_py.extras import require
from darknet_py.folding import fold_batch_norm
from darknet_py.formats.files import replacing
from darknet_py.graph.module import DarknetGraph
from darknet_py.network import Network
from darknet_py.weights import Weights, read_weights, write_weights

OPSET = 18  # the first with Mish
_LARGEST_ONNX = 2**31 - 2**24
_TOLERANCE = 2e-3


def export(network: Network, weights: Weights, path: Path, layout: str | None = None) -> None:
    """Write the format that the suffix names. `layout` is "ultralytics", "boxes-confs" or "raw"."""
    is_onnx = path.suffix.lower() == ".onnx"
    if path.suffix.lower() not in (".onnx", ".pt", ".weights"):
        raise UsageError(f"{path}: the name must end in .onnx, .pt or .weights.")
    if layout and not is_onnx:
        raise UsageError("--layout is for .onnx files.")
    with replacing(path) as scratch:
        if is_onnx:
            faithful = _write_onnx(network, weights, scratch, _choose_layout(network, layout))
        else:
            write_weights(network, weights, scratch)
            again = read_weights(network, scratch).tensors
            faithful = all(
                np.array_equal(again[i][name], t)
                for i, own in weights.tensors.items()
                for name, t in own.items()
            )
        if not faithful:
            raise DarknetError(
                f"{path}: was not written, because it gave other results than its source."
            )


def _choose_layout(network: Network, layout: str | None) -> str:
    if network.heads and not network.has_tree:
        return layout or "ultralytics"
    if layout not in (None, "raw"):
        kind = "has a class tree" if network.heads else "is a classifier"
        raise UsageError(f"{network.path}: {kind}, so its only layout is raw.")
    return "raw"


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
        return (
            ["boxes", "confs"]
            if self.layout == "boxes-confs"
            else [f"output{n}" for n in range(count)]
        )

    def forward(self, images: Tensor) -> Sequence[Tensor]:
        heads: list[Tensor] = self.darknet(images)
        if self.layout == "raw":
            return heads
        rows = self.darknet.decode(heads)
        scores = self.darknet.network.heads[-1].scores(rows)
        if self.layout == "ultralytics":
            return [torch.cat([rows[..., :4], scores], 2).transpose(1, 2)]
        size = rows.new_tensor([self.darknet.network.width, self.darknet.network.height])
        centres, halves = rows[..., :2] / size, rows[..., 2:4] / size / 2
        return [torch.cat([centres - halves, centres + halves], 2)[:, :, None], scores]


def _write_onnx(network: Network, weights: Weights, path: Path, layout: str) -> bool:
    """Write the file, and return whether ONNX Runtime gets the source's results from it."""
    if 4 * network.parameters > _LARGEST_ONNX:
        raise DarknetError(
            f"{network.path}: has more weights than the 2 GB that an ONNX file holds."
        )
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    onnx, runtime, _ = (require(name) for name in ("onnx", "onnxruntime", "onnxscript"))
    images = torch.rand(3, *network.shape, generator=torch.Generator().manual_seed(0))
    model = _trace(_Exported(*fold_batch_norm(network, weights), layout), images[:2])
    strides = [network.width // node.shape.width for node in network.outputs]
    facts = {
        "names": dict(enumerate(weights.names)),
        "imgsz": [network.height, network.width],
        "channels": network.channels,
        "stride": max(strides) if network.heads else 1,
        "task": "detect" if network.heads else "classify",
        "batch": 1,
        "letterbox": network.net.letter_box,
    }
    onnx.helper.set_model_props(model, {key: str(value) for key, value in facts.items()})
    model.producer_name, model.producer_version = "darknet-py", __version__
    path.write_bytes(model.SerializeToString())

    session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
    got = session.run(None, {"images": images.numpy()})  # another batch size than was traced
    expected = _Exported(network, weights, layout)(images)
    return all(
        a.shape == b.shape and np.allclose(a, b.numpy(), _TOLERANCE, _TOLERANCE, equal_nan=True)
        for a, b in zip(got, expected, strict=True)
    )


def _trace(module: _Exported, images: Tensor) -> Any:
    program = torch.onnx.export(
        module,
        (images,),
        input_names=["images"],
        output_names=module.output_names,
        dynamic_shapes=({0: "batch"},),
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
