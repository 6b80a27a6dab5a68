from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from darknet_py import zoo
from darknet_py.cli.options import PATH, Size, json_option, size_option
from darknet_py.cli.terminal import say, table
from darknet_py.layers import INPUT, Node
from darknet_py.network import Network
from darknet_py.parsing import parse_cfg
from darknet_py.weights import read_weights, weights_bytes


@click.command("inspect")
@click.argument("cfg")
@click.option("--weights", type=PATH, help="Also check that these weights fit.")
@size_option
@json_option
def command(cfg: str, weights: Path | None, size: Size, as_json: bool) -> None:
    """Show a network's layers, and check its weights.

    CFG is a file, or the name of a bundled network.

    \b
    Example:
      darknet-py inspect pets.cfg --weights pets.weights
    """
    network = parse_cfg(zoo.cfg_path(cfg), width=size[0], height=size[1])
    facts = _facts(network)
    if not as_json:
        say(_describe(network, facts))
    if weights:
        header = read_weights(network, weights).header
        version = f"{header.major}.{header.minor}.{header.revision}"
        facts["weights"] = {"version": version, "seen": header.seen}
        if not as_json:
            say(f"{weights} fits: version {version}, trained on {header.seen:,} images.")
    if as_json:
        say(json.dumps(facts))


def _facts(network: Network) -> dict[str, Any]:
    return {
        "width": network.width,
        "height": network.height,
        "channels": network.channels,
        "classes": network.classes,
        "parameters": network.parameters,
        "bflops": round(network.bflops, 6),
        "weights_bytes": weights_bytes(network),
        "heads": [
            {
                "layer": head.index,
                "type": head.kind,
                "grid": head.grid(network.nodes[head.index].shape),
                "anchors": head.own_anchors.astype(float).round(5).tolist() * head.reads_by_cell,
            }
            for head in network.heads
        ],
        "layers": [
            {
                "index": node.layer.index,
                "line": node.layer.line,
                "type": node.layer.kind,
                "inputs": node.layer.inputs,
                "shape": node.shape,
                "parameters": node.parameters,
                "bflops": node.flops / 1e9,
            }
            for node in network.nodes
        ],
    }


def _detail(node: Node) -> str:
    layer, words = node.layer, []
    if layer.inputs not in ((layer.index - 1,), (INPUT,)):
        words.append("from " + ",".join(map(str, layer.inputs)))
    for key in ("size", "stride", "groups", "dilation", "activation"):
        value = getattr(layer, key, None)
        if value not in (None, "linear") and (value != 1 or key == "size"):
            words.append(str(value) if key == "activation" else f"{key} {value}")
    words += [key for key in ("xnor", "binary") if getattr(layer, key, False)]
    return ", ".join(words)


def _describe(network: Network, facts: dict[str, Any]) -> str:
    rows: list[list[object]] = [
        ["layer", "line", "type", "", "output (WxHxC)", "parameters", "BFLOPs"]
    ]
    for node in network.nodes:
        costs = (
            f"{node.parameters:,}" if node.parameters else "",
            f"{node.flops / 1e9:.3f}" if node.flops else "",
        )
        rows.append(
            [node.layer.index, node.layer.line, node.layer.kind, _detail(node), node.shape, *costs]
        )
    lines = [table(rows, ">><<>>>"), ""]
    for head in facts["heads"]:
        anchors = " ".join(f"{w:g}x{h:g}" for w, h in head["anchors"])
        grid = "x".join(map(str, head["grid"]))
        lines.append(
            f"Head: [{head['type']}] at layer {head['layer']}, {grid} cells"
            + f", anchors {anchors}" * bool(anchors)
        )
    kind = "recurrent " * bool(network.memory) + ("detector" if network.heads else "classifier")
    return "\n".join(
        [
            *lines,
            f"A {kind}: input {network.shape}, "
            f"classes={network.classes}, {network.parameters:,} parameters, "
            f"{network.bflops:.3f} BFLOPs.",
            f"Its weights file has {facts['weights_bytes']:,} bytes, "
            "or 4 fewer with the old header.",
        ]
    )
