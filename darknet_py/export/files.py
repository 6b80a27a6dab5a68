"""A model as ONNX, .pt or .weights, checked against its source before it takes its name."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from darknet_py.errors import DarknetError, UsageError
from darknet_py.extras import require
from darknet_py.formats.files import replacing
from darknet_py.network import Network
from darknet_py.weights import Weights, read_weights, write_weights


def export(network: Network, weights: Weights, path: Path, layout: str | None = None) -> bool:
    """Write the format that the suffix names. `layout` is "ultralytics", "boxes-confs" or "raw".

    Return whether it gave its source's results, which only an xnor network may fail to do.
    """
    is_onnx = path.suffix.lower() == ".onnx"
    if path.suffix.lower() not in (".onnx", ".pt", ".weights"):
        raise UsageError(f"{path}: the name must end in .onnx, .pt or .weights.")
    if layout and not is_onnx:
        raise UsageError("--layout is for .onnx files.")
    with replacing(path) as scratch:
        if is_onnx:
            require("onnx")
            from darknet_py.export.onnx import gives_our_results, write_onnx

            layout = _choose_layout(network, layout)
            write_onnx(network, weights, scratch, layout)
            faithful = gives_our_results(network, weights, scratch, layout)
        else:
            faithful = _write_plain(network, weights, scratch)
        # Two runtimes round differently, and a value near zero then takes either sign.
        if not faithful and not (is_onnx and network.last_xnor is not None):
            raise DarknetError(
                f"{path}: was not written, because it gave other results than its source."
            )
    return faithful


def export_first_layers(network: Network, weights: Weights, path: Path, count: int) -> None:
    """Write a backbone, as `darknet partial` does."""
    if path.suffix.lower() in (".onnx", ".pt"):
        raise UsageError("--layers writes Darknet's own format. Give a name such as my.conv.29.")
    if not 1 <= count <= len(network.layers):
        raise UsageError(f"--layers is from 1 to {len(network.layers)} for {network.path}.")
    first = replace(network, layers=network.layers[:count])
    with replacing(path) as scratch:
        unseen = replace(weights, header=replace(weights.header, seen=0))
        if not _write_plain(first, unseen, scratch):
            raise DarknetError(f"{path}: was not written, because it read back wrongly.")


def _write_plain(network: Network, weights: Weights, path: Path) -> bool:
    write_weights(network, weights, path)
    return all(
        np.array_equal(weights.tensors[index][name], values)
        for index, own in read_weights(network, path).tensors.items()
        for name, values in own.items()
    )


def _choose_layout(network: Network, layout: str | None) -> str:
    if network.heads and not network.has_tree:
        return layout or "ultralytics"
    if layout not in (None, "raw"):
        kind = "has a class tree" if network.heads else "is a classifier"
        raise UsageError(f"{network.path}: {kind}, so its only layout is raw.")
    return "raw"
