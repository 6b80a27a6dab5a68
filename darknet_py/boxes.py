"""Box geometry. A box is the last axis of an array, and the other axes broadcast."""

from __future__ import annotations

import numpy as np

from darknet_py.arrays import Floats


def to_corners(boxes: Floats) -> Floats:
    """From cx, cy, w, h to x1, y1, x2, y2."""
    centres, halves = boxes[..., :2], boxes[..., 2:] / 2
    return np.concatenate([centres - halves, centres + halves], -1)


def to_centres(boxes: Floats) -> Floats:
    """From x1, y1, x2, y2 to cx, cy, w, h."""
    low, high = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([(low + high) / 2, high - low], -1)


def scale_of(width: float, height: float) -> Floats:
    """What takes a box of either form from fractions to pixels."""
    return np.array([width, height, width, height], np.float32)


def areas(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(a: Floats, b: Floats) -> Floats:
    widths, heights = (np.minimum(a[..., n + 2], b[..., n + 2]) for n in (0, 1))
    widths -= np.maximum(a[..., 0], b[..., 0])
    heights -= np.maximum(a[..., 1], b[..., 1])
    shared: Floats = np.maximum(widths, 0) * np.maximum(heights, 0)
    return shared


def iou(a: Floats, b: Floats) -> Floats:
    shared = intersections(a, b)
    union: Floats = np.maximum(areas(a) + areas(b) - shared, 1e-30)
    return shared / union


def size_iou(a: Floats, b: Floats) -> Floats:
    """The IoU of boxes that share their centre, from their widths and heights."""
    return iou(*(np.concatenate([np.zeros_like(sizes), sizes], -1) for sizes in (a, b)))
