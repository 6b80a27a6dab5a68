"""Average precision, by COCO's method and by Darknet's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darknet_py.boxes import iou, scale_of
from darknet_py.datasets.sample import Sample
from darknet_py.results.detections import Detections

EVAL_CONF = 0.005  # as `darknet detector map`
MATCHING_IOU = 0.5
RECALLS = np.linspace(0, 1, 101)
Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class ClassScore:
    class_id: int
    label: str
    objects: int
    ap: float | None  # None for a class with no objects, which COCO leaves out of its means
    ap50: float | None
    darknet_ap50: float
    precision: list[float]  # at each of RECALLS, for IoU 0.5


@dataclass(frozen=True)
class Threshold:
    conf: float
    f1: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Scores:
    pictures: int
    ap: float
    ap50: float
    darknet_map50: float
    best_threshold: Threshold
    classes: list[ClassScore]


def score(samples: Sequence[Sample], results: Iterable[Detections]) -> Scores:
    """Score one result for each sample."""
    pairs = list(zip(samples, results, strict=True))
    names = pairs[0][1].names
    precision = _coco_precision(pairs, len(names))  # (IoU, recall, class), NaN where undefined
    objects = np.bincount(
        np.concatenate([s.classes[~s.optional] for s in samples]), minlength=len(names)
    )
    confidences, kinds, hits = map(
        np.concatenate, zip(*(_darknet_hits(*pair) for pair in pairs), strict=True)
    )
    order = np.argsort(-confidences, kind="stable")
    confidences, kinds, hits = confidences[order], kinds[order], hits[order]
    classes = [
        ClassScore(
            index,
            name,
            int(count),
            float(precision[:, :, index].mean()) if count else None,
            float(precision[0, :, index].mean()) if count else None,
            _area_under_envelope(hits[kinds == index], count),
            precision[0, :, index].round(4).tolist() if count else [],
        )
        for index, (name, count) in enumerate(zip(names, objects, strict=True))
    ]
    return Scores(
        len(samples),
        _mean([one.ap for one in classes]),
        _mean([one.ap50 for one in classes]),
        _mean([one.darknet_ap50 for one in classes]),
        _best_threshold(confidences, hits, int(objects.sum())),
        classes,
    )


def _mean(values: Sequence[float | None]) -> float:
    return float(np.mean([value for value in values if value is not None] or [0]))


def _coco_precision(pairs: Sequence[tuple[Sample, Detections]], classes: int) -> Doubles:
    from faster_coco_eval import COCO, COCOeval_faster

    def annotations(
        image: int, boxes: Any, kinds: Any, key: str, values: Any
    ) -> Iterable[dict[str, Any]]:
        for (x1, y1, x2, y2), kind, value in zip(
            boxes.tolist(), kinds.tolist(), values.tolist(), strict=True
        ):
            w, h = x2 - x1, y2 - y1
            yield {
                "image_id": image,
                "category_id": kind,
                "bbox": [x1, y1, w, h],
                "area": w * h,
                "iscrowd": 0,
                key: value,
            }

    truths: list[dict[str, Any]] = []
    guesses: list[dict[str, Any]] = []
    for image, (sample, found) in enumerate(pairs, 1):
        boxes = sample.boxes * scale_of(found.width, found.height)
        truths += annotations(image, boxes, sample.classes, "iscrowd", sample.optional.astype(int))
        guesses += annotations(image, found.xyxy, found.class_id, "score", found.confidence)

    def dataset(objects: list[dict[str, Any]]) -> Any:
        for number, one in enumerate(objects, 1):
            one["id"] = number
        images = [{"id": n} for n in range(1, len(pairs) + 1)]
        categories = [{"id": n, "name": str(n)} for n in range(classes)]
        return COCO(
            {"images": images, "categories": categories, "annotations": objects}, use_deepcopy=False
        )

    evaluation = COCOeval_faster(
        dataset(truths), dataset(guesses), "bbox", print_function=lambda *_: None
    )
    evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 1e30]], ["all"]
    evaluation.params.maxDets = [100]
    evaluation.evaluate()
    evaluation.accumulate()
    return np.asarray(evaluation.eval["precision"][:, :, :, 0, -1])


def _darknet_hits(sample: Sample, found: Detections) -> tuple[np.ndarray, ...]:
    """Each counted detection's confidence and class, and whether it is a true positive."""
    truths = sample.boxes * scale_of(found.width, found.height)
    overlaps = iou(found.xyxy[:, None], truths) * (found.class_id[:, None] == sample.classes)
    excused = (overlaps[:, sample.optional] > MATCHING_IOU).any(1)
    # A detection is tied to its best truth, in column 1 or later, and never tries a second best.
    floor = np.full((len(found), 1), MATCHING_IOU)
    tied = np.hstack([floor, overlaps[:, ~sample.optional]]).argmax(1)
    hits = np.zeros(len(found), bool)
    hits[np.unique(tied, return_index=True)[1]] = True  # detections come best first
    counted = (tied > 0) | ~excused
    return found.confidence[counted], found.class_id[counted], (hits & (tied > 0))[counted]


def _precisions(hits: NDArray[np.bool_]) -> Doubles:
    return hits.cumsum() / np.arange(1, len(hits) + 1)


def _area_under_envelope(hits: NDArray[np.bool_], objects: int) -> float:
    envelope = np.maximum.accumulate(_precisions(hits)[::-1])[::-1]
    return float(envelope[hits].sum() / max(objects, 1))


def _best_threshold(confidences: np.ndarray, hits: NDArray[np.bool_], objects: int) -> Threshold:
    if not hits.any():
        return Threshold(0, 0, 0, 0)
    found = hits.cumsum()
    f1 = 2 * found / (np.arange(1, len(hits) + 1) + objects)
    # A threshold cannot fall between equal scores.
    below = np.append(confidences[1:], 0)
    best = int(np.argmax(f1 * (confidences > below)))
    conf = (float(confidences[best]) + float(below[best])) / 2
    return Threshold(
        conf, float(f1[best]), float(_precisions(hits)[best]), float(found[best] / objects)
    )
