from __future__ import annotations

import click

from darknet_py import zoo
from darknet_py.cli.terminal import say, table
from darknet_py.formats.cache import cache_folder
from darknet_py.parsing import parse_cfg
from darknet_py.weights import weights_bytes


@click.command("models")
def command() -> None:
    """List the networks that --model knows.

    \b
    Example:
      darknet-py models
    """
    rows = [["name", "finds", "input", "BFLOPs", "MB", "weights"]]
    for model in zoo.MODELS.values():
        network = parse_cfg(model.cfg)
        fetched = "cached" if model.is_cached else "fetched on first use"
        state = fetched if model.urls else "included"
        figures = f"{network.bflops:.1f}", f"{weights_bytes(network) / 1e6:.1f}"
        rows.append([model.name, model.about, f"{network.width}x{network.height}", *figures, state])
    say(f"{table(rows, '<<>>><')}\n\nFetched weights are kept in {cache_folder()}")
