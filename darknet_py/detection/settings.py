"""What a caller can ask of one detection."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from darknet_py.errors import UsageError, suggest
from darknet_py.results.boxes import Indices


@dataclass(frozen=True, kw_only=True)
class Settings:
    conf: float = 0.25  # keep scores above this
    iou: float = 0.45  # NMS removes boxes that overlap a better one by more than this
    letterbox: bool | None = None  # None obeys the cfg
    classes: Sequence[str | int] | str | int | None = None  # names or numbers to keep
    agnostic_nms: bool = False  # boxes of different classes compete too
    soft_nms: bool = False  # overlap lowers a score instead of removing the box
    clip: bool = True  # cut boxes to the picture
    tile: bool = False  # also search overlapping tiles, for small objects

    def __post_init__(self) -> None:
        for name, value in (("conf", self.conf), ("iou", self.iou)):
            if not 0 <= value <= 1:
                raise UsageError(f"{name} is a fraction from 0 to 1, such as 0.25, not {value}.")

    def class_ids(self, names: Sequence[str]) -> Indices | None:
        """The classes to keep, or None for all."""
        if self.classes is None:
            return None
        single = isinstance(self.classes, str | int | np.integer)
        wanted = [self.classes] if single else self.classes
        return np.array([i for item in wanted for i in _find_class(item, names)], np.intp)  # type: ignore[union-attr]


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
