"""darknet.py's helpers for printing and drawing its lists of (label, confidence, box)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from darknet_py.extras import require
from darknet_py.results.drawing import Colour, class_colour

Items = Iterable[tuple[Any, Any, Sequence[float]]]


def bbox2points(bbox: Sequence[float]) -> tuple[int, int, int, int]:
    x, y, width, height = map(float, bbox)
    return round(x - width / 2), round(y - height / 2), round(x + width / 2), round(y + height / 2)


def class_colors(names: Iterable[str]) -> dict[str, Colour]:
    return {name: class_colour(index) for index, name in enumerate(names)}


def print_detections(detections: Items, coordinates: bool = False) -> None:
    print("\nObjects:")
    for label, confidence, (x, y, w, h) in detections:
        # Programs parse this, so it keeps the original's words, although x and y are the centre.
        box = f"    (left_x: {x:.0f}   top_y:  {y:.0f}   width:   {w:.0f}   height:  {h:.0f})"
        print(f"{label}: {confidence}%{box * coordinates}")


def draw_boxes(detections: Items, image: np.ndarray, colors: Mapping[Any, Colour]) -> np.ndarray:
    """Draw in place, in the script's own colours."""
    cv2 = require("cv2")
    for label, confidence, box in detections:
        left, top, right, bottom = bbox2points(box)
        text, colour = f"{label} [{float(confidence):.2f}]", colors[label]
        cv2.rectangle(image, (left, top), (right, bottom), colour, 1)
        cv2.putText(image, text, (left, top - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 2)
    return image
