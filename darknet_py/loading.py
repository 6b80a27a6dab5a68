"""A user's model as a whole: the network, its weights and its class names, checked together."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

from darknet_py import zoo
from darknet_py.errors import DarknetError, UsageError, warn
from darknet_py.formats.coco_classes import plain_name
from darknet_py.formats.files import AnyPath
from darknet_py.formats.names import read_names
from darknet_py.formats.pt import is_pt, read_pt
from darknet_py.network import Network
from darknet_py.parsing import parse_cfg, parse_cfg_text
from darknet_py.weights import Weights, open_weights

_COCO_CLASSES = 80


@runtime_checkable
class Graph(Protocol):
    """A DarknetGraph, known without importing torch."""

    network: Network

    def get_weights(self) -> Weights: ...


Structure: TypeAlias = "AnyPath | Network | Graph"
Names: TypeAlias = "AnyPath | Sequence[str] | None"


def open_cfg(cfg: AnyPath, width: int | None = None, height: int | None = None) -> Network:
    """As parse_cfg, but a missing file with a bundled network's name gets a pointer to that."""
    if (stem := Path(cfg).stem) in zoo.MODELS and not os.path.exists(cfg):
        raise DarknetError(
            f"{cfg}: there is no such file. Give the path of your cfg or, to use the bundled "
            f"one with your weights, say: --model {stem} --weights FILE"
        )
    return parse_cfg(cfg, width=width, height=height)


@contextmanager
def open_model(
    cfg: Structure | None,
    weights: AnyPath | Weights | None,
    names: Names = None,
    width: int | None = None,
    height: int | None = None,
) -> Iterator[tuple[Network, Weights]]:
    """Yield the network, and its weights with a name for each class, to be read in the block."""
    if weights is None and isinstance(cfg, str | os.PathLike) and is_pt(cfg):
        cfg, weights = None, cfg
    if isinstance(cfg, Graph):
        weights = cfg.get_weights() if weights is None else weights
        cfg = cfg.network
    if weights is not None and isinstance(cfg, Network):
        network = cfg.resized(width, height)
    elif weights is not None and isinstance(cfg, str | os.PathLike):
        network = open_cfg(cfg, width, height)
    elif cfg is None and isinstance(weights, str | os.PathLike) and is_pt(weights):
        text = read_pt(weights, "weights")["cfg"]
        network = parse_cfg_text(text, str(weights), width=width, height=height)
    else:
        raise UsageError("Give a cfg with its weights, or else a .pt file or a DarknetGraph alone.")
    opened = (
        nullcontext(weights) if isinstance(weights, Weights) else open_weights(network, weights)
    )
    with opened as loaded:
        yield network, replace(loaded, names=class_names(network, names or loaded.names or None))


def load_model(
    cfg: Structure | None,
    weights: AnyPath | Weights | None,
    names: Names = None,
    width: int | None = None,
    height: int | None = None,
) -> tuple[Network, Weights]:
    """As open_model, with all of the weights read."""
    with open_model(cfg, weights, names, width, height) as (network, loaded):
        return network, loaded.in_memory()


def class_names(network: Network, names: Names) -> tuple[str, ...]:
    """Return the names given as a list, a .names file or a data set, or else defaults."""
    if names is None:
        return _default_names(network)
    if isinstance(names, str | os.PathLike):
        where, listed = str(names), _read_class_names(names)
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


def _read_class_names(path: AnyPath) -> tuple[str, ...]:
    if Path(path).suffix == ".names":  # the usual case is spared the readers' imports
        return read_names(path)
    from darknet_py.datasets.opening import read_class_names

    return read_class_names(path)


def _default_names(network: Network) -> tuple[str, ...]:
    beside = Path(network.path).with_suffix(".names")
    if beside.is_file():
        return class_names(network, beside)
    if network.heads and network.classes == _COCO_CLASSES:
        if beside.parent != zoo.BUNDLE:
            warn(f"No names were given for the 80 classes of {network.path}, so COCO's are used.")
        return read_names(zoo.COCO_NAMES)
    return numbered_names(network.classes)


def numbered_names(classes: int) -> tuple[str, ...]:
    """What a model without names calls its classes."""
    return tuple(map(str, range(classes)))


def is_other_than_coco(cfg: Path, names: Sequence[str]) -> bool:
    """Whether these are names for a cfg that would get COCO's by default, but are not COCO's."""
    if len(names) != _COCO_CLASSES or cfg.with_suffix(".names").is_file():
        return False
    are_cocos = set(map(plain_name, names)) == set(map(plain_name, read_names(zoo.COCO_NAMES)))
    return not are_cocos and open_cfg(cfg).classes == _COCO_CLASSES
