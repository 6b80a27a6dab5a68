"""A data set's scores: AP by COCO's method and by Darknet's, counts, and confusion."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from darknet_py.arrays import Indices
from darknet_py.datasets.sample import Sample, count_objects
from darknet_py.results.detections import Detections
from darknet_py.scoring.curves import Sweep, Threshold, coco_precision, darknet_ap
from darknet_py.scoring.matching import FALSE, TRUE, Judged, judge
from darknet_py.scoring.mistakes import Kind, Mistake, find_mistakes

EVAL_CONF = 0.005  # as `darknet detector map`
MATCH_IOU = 0.5


@dataclass(frozen=True)
class ClassScore:
    class_id: int
    label: str
    objects: int
    ap: float | None  # None for a class with no objects, which COCO leaves out of its means
    ap50: float | None
    darknet_ap50: float
    tp: int  # at the best threshold, as are the next two
    fp: int
    fn: int
    max_recall: float | None  # at any threshold
    precision: list[float] = field(repr=False)  # at each of RECALLS, for IoU 0.5


@dataclass(frozen=True)
class Scores:
    pictures: int
    ap: float
    ap50: float
    darknet_map50: float
    match_iou: float
    best_threshold: Threshold
    classes: list[ClassScore] = field(repr=False)
    chosen: list[ClassScore] = field(repr=False)  # those that were scored
    mistakes: list[Mistake] = field(repr=False, compare=False)  # at the best threshold
    sweep: Sweep = field(repr=False, compare=False)

    def confusions(self) -> Counter[tuple[int, int]]:
        """The cells of `confusion` that are not 0."""
        background = len(self.classes)
        cells = Counter({(one.class_id,) * 2: one.tp for one in self.classes if one.tp})
        for one in self.mistakes:
            if one.kind is Kind.WRONG_CLASS and one.predicted is not None:
                cells[one.class_id, one.predicted] += 1
                continue
            if one.label is not None:
                cells[one.class_id, background] += 1
            if one.detection is not None:
                cells[background, one.class_id] += 1
        return cells

    @property
    def confusion(self) -> Indices:
        """Counts of truth by prediction, with the background last."""
        matrix = np.zeros((len(self.classes) + 1,) * 2, np.intp)
        for cell, count in self.confusions().items():
            matrix[cell] = count
        return matrix

    def to_dict(self) -> dict[str, Any]:
        """What `eval --json` prints."""
        figures = ("pictures", "ap", "ap50", "darknet_map50", "match_iou")
        return {name: getattr(self, name) for name in figures} | {
            "best_threshold": asdict(self.best_threshold),
            "classes": [dict(vars(one)) for one in self.classes],
            "confusion": self.confusion.tolist(),
        }


def score(
    samples: Sequence[Sample],
    results: Iterable[Detections],
    names: Sequence[str],
    match_iou: float = MATCH_IOU,
    wanted: Indices | None = None,
) -> Scores:
    """Score one result for each sample. The means are over the `wanted` classes."""
    pictures = [judge(*pair, match_iou) for pair in zip(samples, results, strict=True)]
    objects = count_objects(samples, len(names))
    confidence = _joined(pictures, "confidence")
    order = np.argsort(-confidence, kind="stable")
    confidence = confidence[order]
    kinds, for_ap, for_darknet, for_counts = (
        _joined(pictures, name)[order]
        for name in ("classes", "for_ap", "for_darknet", "for_counts")
    )
    sweep = Sweep(confidence, for_counts, int(objects.sum()))
    best = sweep.best()
    is_kept = confidence.astype(float) > best.conf

    def score_class(index: int, rows: Indices) -> ClassScore:
        count, counted = int(objects[index]), for_counts[rows[is_kept[rows]]]
        tp, fp = (int(np.count_nonzero(counted == verdict)) for verdict in (TRUE, FALSE))
        about = index, names[index], count
        if not count:
            return ClassScore(*about, None, None, 0.0, tp, fp, 0, None, [])
        precision = np.array([coco_precision(one, count) for one in for_ap[rows].T])
        aps = precision.mean(), precision[0].mean(), darknet_ap(for_darknet[rows], count)
        ap, ap50, darknets = map(float, aps)
        recall = int(np.count_nonzero(for_counts[rows] == TRUE)) / count
        curve = precision[0].round(4).tolist()
        return ClassScore(*about, ap, ap50, darknets, tp, fp, count - tp, recall, curve)

    ends = np.bincount(kinds, minlength=len(names)).cumsum()
    by_class = np.split(np.argsort(kinds, kind="stable"), ends[:-1])
    classes = [score_class(index, rows) for index, rows in enumerate(by_class)]
    chosen = classes if wanted is None else [classes[index] for index in np.unique(wanted)]
    return Scores(
        len(samples),
        _mean([one.ap for one in chosen]),
        _mean([one.ap50 for one in chosen]),
        _mean([one.darknet_ap50 for one in chosen]),
        match_iou,
        best,
        classes,
        chosen,
        [one for picture in pictures for one in find_mistakes(picture, best.conf, match_iou)],
        sweep,
    )


def _joined(pictures: Sequence[Judged], name: str) -> np.ndarray:
    return np.concatenate([getattr(picture, name) for picture in pictures])


def _mean(values: Sequence[float | None]) -> float:
    return float(np.mean([value for value in values if value is not None] or [0]))


def confusion_table(scores: Scores, most: int) -> tuple[list[str], list[list[int]]]:
    """The matrix for at most so many classes, the most confused ones, with the rest as one."""
    cells, background = scores.confusions(), len(scores.classes)
    weights: Counter[int] = Counter()
    for (truth, predicted), count in cells.items():
        is_swap = truth != predicted and background not in (truth, predicted)
        for index in {truth, predicted} - {background}:
            weights[index] += count * (1000 if is_swap else truth != predicted)
    shown = sorted(index for index, _ in weights.most_common(most))
    labels = [scores.classes[index].label for index in shown]
    labels += ["(others)"] * (len(weights) > most) + ["(background)"]
    places = {index: place for place, index in enumerate(shown)} | {background: len(labels) - 1}
    rows = [[0] * len(labels) for _ in labels]
    for (truth, predicted), count in cells.items():
        rows[places.get(truth, len(shown))][places.get(predicted, len(shown))] += count
    return labels, rows
