"""YOLO label files: one "class cx cy w h" for each object, in fractions of the picture."""

from __future__ import annotations

import math

import numpy as np

from darknet_py import limits
from darknet_py.arrays import Floats, Indices
from darknet_py.errors import DarknetError, shorten
from darknet_py.formats.files import AnyPath, read_lines

_SLACK = 0.5  # labelling tools let a box hang over the edge


def read_labels(path: AnyPath, classes: int) -> tuple[Indices, Floats]:
    """Return the classes, and the boxes as cx, cy, w, h."""
    rows = [
        _parse(line, classes, f"{path}:{number}")
        for number, line in enumerate(read_lines(path, "a label file", limits.SMALL_TEXT_BYTES), 1)
        if line and not line.startswith("#")
    ]
    table = np.array(rows, np.float32).reshape(-1, 5)
    return table[:, 0].astype(np.intp), table[:, 1:]


def _numbers(line: str) -> list[float]:
    """A comma is a decimal mark, unless the line has points for that."""
    words = line.replace(",", " " if "." in line else ".").replace(";", " ").split()
    try:
        values = [float(word) for word in words]
    except ValueError:
        return []
    return values if all(map(math.isfinite, values)) else []


def _parse(line: str, classes: int, where: str) -> list[float]:
    values = _numbers(line)
    if len(values) < 5 or len(values) % 2 == 0:
        hint = " A score or a track id at its end must go." * (len(values) == 6)
        raise DarknetError(
            f"{where}: expected five numbers, class cx cy w h, or a class and an outline's x y "
            f"pairs, but found '{shorten(line)}'.{hint}"
        )
    kind, *box = values
    if kind % 1 or not 0 <= kind < classes:
        raise DarknetError(
            f"{where}: class {kind:g} is out of range. The {classes:,} classes are "
            f"numbered from 0 to {classes - 1}."
        )
    if max(box) > 1 + _SLACK:
        raise DarknetError(
            f"{where}: '{shorten(line)}' looks like pixels. Divide cx and w by the image's "
            "width, and cy and h by its height, to get fractions."
        )
    if len(box) > 4:
        left, top, right, bottom = min(box[::2]), min(box[1::2]), max(box[::2]), max(box[1::2])
        box = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
    if min(box[2:]) < 0 or min(box[:2]) < -_SLACK:
        raise DarknetError(
            f"{where}: '{shorten(line)}' has a negative size or place. Redraw the box."
        )
    return [kind, *box]


def format_labels(classes: Indices, boxes: Floats) -> str:
    rows = zip(classes.tolist(), boxes.tolist(), strict=True)
    return "".join(f"{kind} {cx:.6f} {cy:.6f} {w:.6f} {h:.6f}\n" for kind, (cx, cy, w, h) in rows)
