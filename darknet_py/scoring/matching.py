"""Pairs one picture's detections with its labels, by COCO's rules and by Darknet's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from darknet_py.arrays import Floats, Indices
from darknet_py.boxes import areas, intersections, iou, scale_of
from darknet_py.datasets.sample import Sample
from darknet_py.results.detections import Detections

COCO_IOUS = np.linspace(0.5, 0.95, 10)
DARKNET_IOU = 0.5
# A detection's verdict. It is excused where it finds an object that need not be found.
FALSE, TRUE, EXCUSED = 0, 1, 2
Verdicts = NDArray[np.int8]
_COCO_MOST = 100  # detections that count towards AP, for each class and picture
_PAIRS_AT_ONCE = 2**20


class Pairs(NamedTuple):
    """Overlapping boxes, by detection and then with the best label first."""

    detection: Indices
    label: Indices
    overlap: Floats

    def where(self, keep: NDArray[np.bool_]) -> Pairs:
        return Pairs(self.detection[keep], self.label[keep], self.overlap[keep])

    def matches(self, least: float) -> dict[int, int]:
        """Give each detection in turn its best label that is still free. Return who has each."""
        kept = self.where(self.overlap >= least)
        holders: dict[int, int] = {}
        served = -1
        for detection, label in zip(kept.detection.tolist(), kept.label.tolist(), strict=True):
            if detection != served and label not in holders:
                holders[label] = served = detection
        return holders


def overlapping(detections: Floats, labels: Floats, least: float) -> Pairs:
    """Find the pairs with at least this IoU, in little memory even for a crowd."""
    detections, labels = detections.astype(float), labels.astype(float)
    step, parts = max(_PAIRS_AT_ONCE // max(len(labels), 1), 1), []
    for start in range(0, len(detections) or 1, step):
        overlaps = iou(detections[start : start + step, None], labels)
        rows, columns = np.nonzero(overlaps >= least)
        parts.append((rows + start, columns, overlaps[rows, columns]))
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((-columns, -values, rows))  # of equals, pycocotools takes the last
    return Pairs(rows[order], columns[order], values[order])


@dataclass(frozen=True, eq=False)
class Judged:
    """A picture's detections, best first, with their verdicts. Boxes are fractions of it."""

    sample: Sample
    boxes: Floats
    confidence: Floats
    classes: Indices
    for_ap: Verdicts  # (detections, COCO_IOUS)
    for_darknet: Verdicts
    for_counts: Verdicts  # at the IoU that the user chose
    finders: Indices  # for each label, the detection that counts as finding it, or -1


def judge(sample: Sample, found: Detections, match_iou: float) -> Judged:
    scale = scale_of(found.width, found.height)
    labels = sample.boxes * scale
    pairs = overlapping(found.xyxy, labels, min(match_iou, COCO_IOUS[0]))
    pairs = pairs.where(found.class_id[pairs.detection] == sample.classes[pairs.label])
    needed = pairs.where(~sample.optional[pairs.label])

    in_crowd = np.zeros(len(found))  # the share of a detection that lies in one
    for box, kind in zip(labels[sample.optional], sample.classes[sample.optional], strict=True):
        exact = found.xyxy.astype(float)
        share = intersections(exact, box) / np.maximum(areas(exact), 1e-30)
        in_crowd = np.maximum(in_crowd, share * (found.class_id == kind))
    levels = np.array([*COCO_IOUS, match_iou])
    verdicts = np.where(in_crowd[:, None] >= levels, EXCUSED, FALSE).astype(np.int8)
    for column, level in enumerate(levels):
        holders = needed.matches(level)
        verdicts[list(holders.values()), column] = TRUE
    finders = np.full(len(labels), -1)
    finders[list(holders)] = list(holders.values())
    verdicts[_rank_in_class(found.class_id) >= _COCO_MOST, :-1] = EXCUSED

    darknets = _as_darknet(len(found), pairs, sample.optional)
    detections = found.xyxy / scale, found.confidence, found.class_id
    return Judged(sample, *detections, verdicts[:, :-1], darknets, verdicts[:, -1], finders)


def _rank_in_class(classes: Indices) -> Indices:
    order = np.argsort(classes, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return ranks


def _as_darknet(count: int, pairs: Pairs, optional: NDArray[np.bool_]) -> Verdicts:
    """A detection is tied to its best label, and never tries a second best."""
    verdicts = np.full(count, FALSE, np.int8)
    pairs = pairs.where(pairs.overlap > DARKNET_IOU)
    verdicts[pairs.detection[optional[pairs.label]]] = EXCUSED
    needed = pairs.where(~optional[pairs.label])
    order = np.lexsort((needed.label, -needed.overlap, needed.detection))
    tied, best = np.unique(needed.detection[order], return_index=True)
    verdicts[tied] = FALSE
    verdicts[tied[np.unique(needed.label[order][best], return_index=True)[1]]] = TRUE
    return verdicts
