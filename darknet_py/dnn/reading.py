"""The arguments of OpenCV's readers: paths in either order, or buffers."""

from __future__ import annotations

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from darknet_py.dnn.imitating import not_covered
from darknet_py.network import Network
from darknet_py.parsing import parse_cfg
from darknet_py.weights import Weights, read_weights


def darknet_files(
    model: Any = "", config: Any = "", framework: Any = "", *_: Any, **more: Any
) -> tuple[Any, Any] | None:
    """The cfg and the weights among readNet's arguments, or None if those are another format's."""
    if "bufferModel" in more:
        model, config = more["bufferModel"], more.get("bufferConfig")
    elif isinstance(model, str) and model.lower() == "darknet":
        model, config, framework = config, framework, model
    suffixes = [
        Path(x).suffix.lower() if isinstance(x, str | os.PathLike) else "" for x in (model, config)
    ]
    if suffixes[0] == ".cfg" or suffixes[1] == ".weights":
        return model, config
    if suffixes[0] == ".weights" or suffixes[1] == ".cfg" or str(framework).lower() == "darknet":
        return config, model
    return None


def read_model(cfg: Any, weights: Any) -> tuple[Network, Weights | None]:
    with ExitStack() as stack:
        network = parse_cfg(_as_path(cfg, "buffer.cfg", stack))
        if network.memory:  # nothing here says where a video starts
            raise not_covered(f"{network.path}: a recurrent network")
        if weights is None or (isinstance(weights, str) and not weights):
            return network, None
        return network, read_weights(network, _as_path(weights, "buffer.weights", stack))


def _as_path(given: Any, name: str, stack: ExitStack) -> Path:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), name)
    path.write_bytes(given)
    return path
