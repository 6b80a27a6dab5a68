"""What a caller can ask of one detection."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from darknet_py.arrays import Indices
from darknet_py.errors import UsageError, suggest
from darknet_py.network import Network

Classes: TypeAlias = "Iterable[str | int] | str | int | None"


@dataclass(frozen=True)
class Settings:
    conf: float = 0.25  # keep scores above this
    iou: float = 0.45  # NMS removes boxes that overlap a better one by more than this
    letterbox: bool | None = None  # None obeys the cfg
    classes: Classes = None  # names or numbers to keep
    agnostic_nms: bool = False  # boxes of different classes compete too
    soft_nms: bool = False  # overlap lowers a score instead of removing the box
    clip: bool = True  # cut boxes to the picture
    tile: bool = False  # also search overlapping tiles, for small objects

    def __post_init__(self) -> None:
        for name, value in (("conf", self.conf), ("iou", self.iou)):
            if not 0 <= value <= 1:
                raise UsageError(f"{name} is a fraction from 0 to 1, such as 0.25, not {value}.")
        if self.classes is not None:  # a generator could be read only once
            object.__setattr__(self, "classes", _listed(self.classes))

    def check(self, network: Network, names: Sequence[str]) -> None:
        """Refuse, before any work, what this model cannot do."""
        network.require_heads()
        self.class_ids(names)
        if self.tile and network.memory:
            raise UsageError(
                f"{network.path}: is recurrent, and its state cannot be kept across tiles. "
                "Leave tiling off, and try a larger --size."
            )

    def class_ids(self, names: Sequence[str]) -> Indices | None:
        """The classes to keep, or None for all."""
        if self.classes is None:
            return None
        found = (_find_class(item, names) for item in _listed(self.classes))
        return np.array([index for indices in found for index in indices], np.intp)


def _listed(classes: Any) -> tuple[object, ...]:
    plain = classes.tolist() if hasattr(classes, "tolist") else classes  # NumPy's and torch's
    return tuple(plain) if isinstance(plain, Iterable) and not isinstance(plain, str) else (plain,)


def _find_class(item: object, names: Sequence[str]) -> list[int]:
    text = str(item)
    # A name wins over a number: a model that reads digits may well call its class 3 "7".
    if isinstance(item, str) and item in names:
        return [index for index, name in enumerate(names) if name == item]
    if text.isdecimal() and len(text) < 10 and int(text) < len(names):
        return [int(text)]
    raise UsageError(
        f"The model has no class {text!r}.{suggest(text, names)} "
        f"Give one of its names, or a number from 0 to {len(names) - 1}."
    )
