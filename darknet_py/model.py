"""A user's model as a whole: the network, its weights and its class names, checked together."""

from __future__ import annotations

import os
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from darknet_py import zoo
from darknet_py.errors import DarknetError, warn
from darknet_py.formats.files import AnyPath
from darknet_py.formats.names import DataFile, read_names
from darknet_py.network import Network, parse_cfg
from darknet_py.weights import Weights, read_weights

Names: TypeAlias = "AnyPath | Sequence[str] | None"


def open_cfg(cfg: AnyPath, width: int | None = None, height: int | None = None) -> Network:
    """As parse_cfg, but a missing file with a bundled network's name gets a pointer to that."""
    if (stem := Path(cfg).stem) in zoo.MODELS and not os.path.exists(cfg):
        raise DarknetError(
            f"{cfg}: there is no such file. Give the path of your cfg or, to use the bundled "
            f"one with your weights, say: --model {stem} --weights FILE"
        )
    return parse_cfg(cfg, width=width, height=height)


def load_model(
    cfg: AnyPath | Network,
    weights: AnyPath | Weights,
    names: Names = None,
    width: int | None = None,
    height: int | None = None,
) -> tuple[Network, Weights]:
    """Return the network, and a copy of its weights with one name for each class."""
    network = (
        cfg.resized(width, height) if isinstance(cfg, Network) else open_cfg(cfg, width, height)
    )
    loaded = deepcopy(weights) if isinstance(weights, Weights) else read_weights(network, weights)
    return network, replace(loaded, names=class_names(network, names or loaded.names or None))


def class_names(network: Network, names: Names) -> tuple[str, ...]:
    """Return the names given as a list, a .names file or a .data file, or else defaults."""
    if names is None:
        return _default_names(network)
    if isinstance(names, str | os.PathLike):
        path = DataFile.read(names).names_path() if Path(names).suffix.lower() == ".data" else names
        where, listed = str(path), read_names(path)
    else:
        where, listed = "The list of names", tuple(map(str, names))
    # The usual ImageNet list goes on past the 1,000 classes that classifiers have.
    if len(listed) < network.classes or (len(listed) > network.classes and network.heads):
        blank = f" Line {listed.index('') + 1} is blank, and counts." if "" in listed else ""
        raise DarknetError(
            f"{where}: has {len(listed):,} names, but {network.path} has {network.classes:,} "
            f"classes.{blank} Give the model's own names, one to a line."
        )
    return listed[: network.classes]


def _default_names(network: Network) -> tuple[str, ...]:
    beside = Path(network.path).with_suffix(".names")
    if beside.is_file():
        return class_names(network, beside)
    if network.heads and network.classes == 80:
        if beside.parent != zoo.BUNDLE:
            warn(f"No names were given for the 80 classes of {network.path}, so COCO's are used.")
        return read_names(zoo.COCO_NAMES)
    return tuple(map(str, range(network.classes)))
