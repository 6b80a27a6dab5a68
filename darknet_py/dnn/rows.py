"""A head's output as OpenCV gives it: boxes as fractions, objectness, and final scores."""

from __future__ import annotations

import numpy as np

from darknet_py.arrays import Floats, Pair
from darknet_py.boxes import scale_of, to_corners
from darknet_py.decoding import NumpyMath, decode_where
from darknet_py.detection.nms import suppress
from darknet_py.layers import Head
from darknet_py.layers.base import usable
from darknet_py.layers.heads import MaskedHead


def all_rows(head: Head, raw: Floats, size: Pair) -> Floats:
    entries = head.by_anchor(NumpyMath(), raw)
    everywhere = np.ones(entries.shape[:3], bool)
    if not isinstance(head, MaskedHead):
        return as_opencv(head, decode_where(head, entries, everywhere, size), size)
    # Most of the work is in class scores, which end as zeros wherever objectness is low.
    rows = np.zeros((everywhere.size, 5 + head.classes), np.float32)
    rows[:, :5] = decode_where(head, entries[..., : head.objectness_entry + 1], everywhere, size)
    rows[:, :4] /= scale_of(*size)
    likely = rows[:, 4] > usable(head.thresh)
    decoded = decode_where(head, entries, likely.reshape(everywhere.shape), size)
    rows[likely] = as_opencv(head, decoded, size)
    return rows


def as_opencv(head: Head, rows: Floats, size: Pair) -> Floats:
    """From decoded rows. Low scores are zeroed."""
    rows[:, :4] /= scale_of(*size)
    scores = head.scores(rows)
    scores *= scores > usable(head.thresh)
    if (limit := usable(head.nms_threshold)) > 0:
        row, kind = np.nonzero(scores)
        lost = np.ones(len(row), bool)
        lost[suppress(to_corners(rows[row, :4]), scores[row, kind], kind, limit)] = False
        scores[row[lost], kind[lost]] = 0
    rows[:, 5:] = scores
    return rows
