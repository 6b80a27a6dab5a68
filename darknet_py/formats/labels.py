"""YOLO label files: one "class cx cy w h" for each object, in fractions of the picture."""

from __future__ import annotations

import math
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from darknet_py import limits
from darknet_py.arrays import Floats
from darknet_py.errors import DarknetError, shorten
from darknet_py.formats.files import AnyPath, read_lines

_PICTURE_FOLDERS = ("images", "jpegimages")
_SLACK = 0.5  # labelling tools let a box hang over the edge


def label_folders(picture: Path) -> list[Path]:
    """Where an absolute path's labels may be: beside it, or in a labels/ that mirrors a parent."""
    parts = picture.parent.parts
    levels = sorted(
        range(len(parts) - 1, 0, -1), key=lambda n: parts[n].lower() not in _PICTURE_FOLDERS
    )
    return [picture.parent, *(Path(*parts[:n], "labels", *parts[n + 1 :]) for n in levels)]


def find_labels(picture: AnyPath) -> Path | None:
    """A picture's label file. Its full name comes first, for pictures that share a stem."""
    whole = Path(os.path.abspath(picture))
    names = f"{whole.name}.txt", f"{whole.stem}.txt"
    paths = (folder / name for folder in label_folders(whole) for name in names)
    return next(filter(os.path.isfile, paths), None)


def read_labels(path: AnyPath, classes: int) -> tuple[NDArray[np.intp], Floats]:
    """Return the classes, and the boxes as cx, cy, w, h."""
    rows = [
        _parse(line, classes, f"{path}:{number}")
        for number, line in enumerate(read_lines(path, "a label file", limits.SMALL_TEXT_BYTES), 1)
        if line and not line.startswith("#")
    ]
    table = np.array(rows, np.float32).reshape(-1, 5)
    return table[:, 0].astype(np.intp), table[:, 1:]


def _parse(line: str, classes: int, where: str) -> list[float]:
    try:
        kind, *box = values = [float(word) for word in line.split()]
    except ValueError:
        values = []
    if len(values) != 5 or not all(map(math.isfinite, values)):
        hint = " Use spaces between them, and points for decimals." if "," in line else ""
        raise DarknetError(
            f"{where}: expected five numbers, class cx cy w h, but found '{shorten(line)}'.{hint}"
        )
    if kind % 1 or not 0 <= kind < classes:
        raise DarknetError(
            f"{where}: class {kind:g} is out of range. The model's {classes} classes are "
            f"numbered from 0 to {classes - 1}."
        )
    if max(box) > 1 + _SLACK:
        raise DarknetError(
            f"{where}: '{shorten(line)}' looks like pixels. Divide cx and w by the picture's "
            "width, and cy and h by its height, to get fractions."
        )
    if min(box[2:]) < 0 or min(box[:2]) < -_SLACK:
        raise DarknetError(
            f"{where}: '{shorten(line)}' has a negative size or place. Redraw the box."
        )
    return values


def format_labels(classes: NDArray[np.intp], boxes: Floats) -> str:
    rows = zip(classes.tolist(), boxes.tolist(), strict=True)
    return "".join(f"{kind} {cx:.6f} {cy:.6f} {w:.6f} {h:.6f}\n" for kind, (cx, cy, w, h) in rows)
