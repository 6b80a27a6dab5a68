"""Non-maximum suppression. Boxes are x1, y1, x2, y2."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from darknet_py.arrays import Floats, Indices
from darknet_py.boxes import areas, intersections, iou

SOFT_SIGMA = 0.5
_BLOCK = 96  # boxes that are settled among themselves at a time
_PAIRS = 32_768  # compared at a time, so that the arrays stay in the processor's cache


def suppress(
    boxes: Floats,
    scores: Floats,
    groups: Indices,
    limit: float,
    distance_power: float | None = None,
) -> Indices:
    """Return the indices that survive, by group and then by descending score.

    A survivor removes the lower boxes of its group whose IoU with it is above `limit`. With
    `distance_power`, the IoU is first reduced by that power of their relative squared distance.
    """
    order = np.lexsort((-scores, groups))
    boxes, groups = boxes[order], groups[order]
    if len(order) <= _BLOCK:
        return order[_settle(boxes, groups, limit, distance_power)]
    alive = np.ones(len(order), bool)
    start = 0
    while start < len(order):
        # The best boxes still alive settle among themselves, and then thin out the rest.
        end = np.searchsorted(groups, groups[min(start + _BLOCK, len(order)) - 1], "right")
        waiting = start + np.flatnonzero(alive[start:end])
        block, rest = waiting[:_BLOCK], waiting[_BLOCK:]
        alive[block] = _settle(boxes[block], groups[block], limit, distance_power)
        start = int(rest[0] if len(rest) else end)
        if len(rest):
            winners = boxes[block[alive[block] & (groups[block] == groups[start])]]
            step = _PAIRS // max(len(winners), 1)
            for part in np.split(rest, range(step, len(rest), step)):
                alive[part[_clashes(winners, boxes[part], limit, distance_power)[1]]] = False
    return order[alive]


def _settle(boxes: Floats, groups: Indices, limit: float, power: float | None) -> NDArray[np.bool_]:
    ranks = np.arange(len(boxes))
    rivals = (ranks[:, None] < ranks) & (groups[:, None] == groups)
    better, worse = _clashes(boxes, boxes, limit, power, rivals)
    # Each round fixes at least the next box in order, and usually a few rounds fix them all.
    alive = np.ones(len(boxes), bool)
    while True:
        survives = np.ones(len(boxes), bool)
        survives[worse[alive[better]]] = False
        if (survives == alive).all():
            return alive
        alive = survives


def _clashes(
    ours: Floats,
    theirs: Floats,
    limit: float,
    power: float | None,
    rivals: NDArray[np.bool_] | bool = True,
) -> tuple[Indices, Indices]:
    """The pairs of indices whose measure is above the limit."""
    theirs = np.asfortranarray(theirs)  # each edge in one run of memory
    shared = intersections(ours[:, None], theirs)
    # IoU > limit, without a division.
    above = shared * (1 + limit) > (areas(ours) * limit)[:, None] + areas(theirs) * limit
    first, second = np.divmod(np.flatnonzero(above & rivals), max(len(theirs), 1))
    if power is None or not len(first):
        return first, second
    a, b = ours[first], theirs[second]
    apart = (a[:, :2] + a[:, 2:] - b[:, :2] - b[:, 2:]) / 2
    enclosing = np.maximum(a[:, 2:], b[:, 2:]) - np.minimum(a[:, :2], b[:, :2])
    distance = (apart**2).sum(1) / (enclosing**2).sum(1)
    still = iou(a, b) - distance**power > limit
    return first[still], second[still]


def soften(boxes: Floats, scores: Floats, groups: Indices, conf: float) -> tuple[Indices, Floats]:
    """Gaussian Soft-NMS. Return the indices that stay above `conf`, and their decayed scores."""
    kept, decayed = [], []
    for group in np.unique(groups):
        left = np.flatnonzero(groups == group)
        theirs, current = np.asfortranarray(boxes[left]), scores[left]
        while current[best := current.argmax()] > conf:
            kept.append(left[best])
            decayed.append(current[best])
            current *= np.exp(-(iou(theirs[best], theirs) ** 2) / SOFT_SIGMA)
            current[best] = 0
    return np.array(kept, np.intp), np.array(decayed, np.float32)
