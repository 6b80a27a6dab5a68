"""The loss of [yolo] heads: DIoU for boxes, and cross-entropy for objectness and classes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from darknet_py.arrays import Floats
from darknet_py.boxes import size_iou, to_centres
from darknet_py.graph.module import decode_map, split_anchors
from darknet_py.layers.heads import Yolo
from darknet_py.network import Network

_ALSO_POSITIVE = 0.3  # besides its best anchor, an object takes those whose shape is this close
_IGNORED = 0.7  # a prediction this close to an object is not told that there is none
_BOX_WEIGHT = 3.0
_LARGEST_RAW = 8.0  # keeps exp() of a wild prediction finite


def yolo_loss(network: Network, outputs: Sequence[Tensor], objects: Floats) -> Tensor:
    """The loss for each positive anchor. `objects` is as in Batch."""
    boxes = to_centres(objects[:, 2:])
    closeness = [size_iou(boxes[:, None, 2:], head.own_anchors) for head in network.heads]
    enough = np.minimum(np.hstack(closeness).max(1, keepdims=True), _ALSO_POSITIVE)
    truths = _by_picture(objects[:, 0].astype(int), boxes, len(outputs[0]))
    total, positives = outputs[0].new_zeros((), dtype=torch.float32), 0
    for head, raw, close in zip(network.heads, outputs, closeness, strict=True):
        assert isinstance(head, Yolo)
        chosen, anchor = np.nonzero(close >= enough)
        total += _head_loss(network, head, raw.float(), objects[chosen], anchor, truths)
        positives += len(chosen)
    return total / max(positives, len(outputs[0]))


def _by_picture(pictures: np.ndarray, boxes: Floats, count: int) -> Floats:
    """Arrange boxes, which come picture by picture, as (B, most, 4), padded with empty ones."""
    place = np.arange(len(pictures)) - np.searchsorted(pictures, pictures)
    padded = np.zeros((count, place.max(initial=0) + 1, 4), np.float32)
    padded[pictures, place] = boxes
    return padded


def _head_loss(
    network: Network, head: Yolo, raw: Tensor, objects: Floats, anchor: np.ndarray, truths: Floats
) -> Tensor:
    size, grid = (network.width, network.height), np.array(raw.shape[:1:-1])
    wanted = to_centres(objects[:, 2:])
    column, row = np.minimum(wanted[:, :2] * grid / size, grid - 1).astype(int).T
    places = np.stack([objects[:, 0].astype(int), row, column, anchor, objects[:, 1].astype(int)])
    picture, *rest, classes = torch.as_tensor(places, device=raw.device)
    slots = (picture, *rest)

    # The cap passes gradients on, so that a prediction above it is still pulled back.
    capped = raw - (raw.detach() - _LARGEST_RAW).relu()
    boxes = decode_map(head, capped, size)[..., :4]
    overlap, distance = _iou_and_distance(boxes[slots], raw.new_tensor(wanted))
    logits = split_anchors(head, raw)[..., 4:]
    if head.new_coords:
        logits = logits.logit(1e-6)

    with torch.no_grad():
        guesses = boxes.flatten(1, 3)[:, :, None]
        # A few objects at a time, as a crowded picture would otherwise take gigabytes.
        nearest = [
            _iou_and_distance(guesses, part[:, None])[0].amax(2)
            for part in raw.new_tensor(truths).split(16, 1)
        ]
        counts = (torch.stack(nearest).amax(0) < _IGNORED).view(boxes.shape[:4]).float()
        counts[slots] = 1
        # Better boxes score higher, which is what NMS and AP both want.
        present = torch.zeros_like(counts)
        present[slots] = 0.5 + overlap / 2
        labels = torch.zeros_like(logits[..., 1:])
        labels[(*slots, classes)] = 1  # objects that share a slot give it all their labels

    objectness = F.binary_cross_entropy_with_logits(
        logits[..., 0], present, counts, reduction="sum"
    )
    kinds = F.binary_cross_entropy_with_logits(logits[slots][:, 1:], labels[slots], reduction="sum")
    return _BOX_WEIGHT * (1 - overlap + distance).sum() + objectness + kinds


def _iou_and_distance(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """For boxes as cx, cy, w, h: IoU, and the centres' squared distance over that of their hull."""
    apart, reach = (a[..., :2] - b[..., :2]).abs(), (a[..., 2:] + b[..., 2:]) / 2
    shared_w, shared_h = (
        torch.minimum(reach - apart, torch.minimum(a[..., 2:], b[..., 2:])).relu().unbind(-1)
    )
    shared = shared_w * shared_h
    hull = torch.maximum(reach + apart, torch.maximum(a[..., 2:], b[..., 2:]))
    union = a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3] - shared
    return shared / (union + 1e-6), apart.square().sum(-1) / (hull.square().sum(-1) + 1e-6)
