"""Our matching and AP against pycocotools', and the kinds of mistake."""

import tracemalloc

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from darknet_py import Detections, Detector
from darknet_py.datasets.opening import WHOLE, DataSet
from darknet_py.datasets.sample import Sample
from darknet_py.datasets.splitting import read_split
from darknet_py.scoring.scores import confusion_table, score
from tests.support import model_files, shared

SIDE = 128


def case(labels, detections, names="ab", optional=()):
    """Rows are a class and corners, and for detections a score too."""
    labels, rows = np.reshape(labels, (-1, 5)), np.float32(detections).reshape(-1, 6)
    is_optional = np.isin(np.arange(len(labels)), optional)
    sample = Sample("", labels[:, 0].astype(int), np.float32(labels[:, 1:]) / SIDE, is_optional)
    rows = rows[np.argsort(-rows[:, 5], kind="stable")]
    return sample, Detections(rows[:, 1:5], rows[:, 5], rows[:, 0].astype(int), names, SIDE, SIDE)


def pycocotools(samples, results, classes, ious=None, most=100):
    def coco(rows):
        made = COCO()
        made.dataset = {
            "images": [{"id": n} for n in range(len(samples))],
            "categories": [{"id": n} for n in range(classes)],
            "annotations": [
                {"id": n, "image_id": image, "category_id": int(kind), "iscrowd": int(crowd)}
                | {"bbox": [a, b, c - a, d - b], "area": (c - a) * (d - b), "score": float(sure)}
                for n, (image, kind, (a, b, c, d), crowd, sure) in enumerate(rows, 1)
            ],
        }
        made.createIndex()
        return made

    labels, detections = [], []
    for n, (sample, found) in enumerate(zip(samples, results, strict=True)):
        boxes = (sample.boxes * np.float32([found.width, found.height] * 2)).tolist()
        labels += [(n, *x, 0) for x in zip(sample.classes, boxes, sample.optional, strict=True)]
        columns = found.class_id, found.xyxy.tolist(), [0] * len(found), found.confidence
        detections += [(n, *x) for x in zip(*columns, strict=True)]
    theirs = COCOeval(coco(labels), coco(detections), "bbox")
    theirs.params.areaRng, theirs.params.maxDets = [[0, 1e10]], [most]
    theirs.params.iouThrs = theirs.params.iouThrs if ious is None else np.array(ious)
    theirs.evaluate(), theirs.accumulate()
    return theirs


def assert_as_pycocotools(samples, results, names, match_iou):
    ours = score(samples, results, names, match_iou)
    precision = pycocotools(samples, results, len(names)).eval["precision"][..., 0, 0]
    for one in filter(lambda one: one.objects, ours.classes):
        expected = precision[:, :, one.class_id].mean(), precision[0, :, one.class_id].mean()
        assert (one.ap, one.ap50) == pytest.approx(expected, abs=1e-9)

    counts = np.zeros((len(names), 3), int)
    for one in filter(None, pycocotools(samples, results, len(names), [match_iou], 10**6).evalImgs):
        kept = (np.array(one["dtScores"]) > ours.best_threshold.conf) & (one["dtIgnore"][0] == 0)
        tp = (kept & (one["dtMatches"][0] > 0)).sum()
        counts[one["category_id"]] += tp, kept.sum() - tp, (one["gtIgnore"] == 0).sum() - tp
    assert [[one.tp, one.fp, one.fn] for one in ours.classes] == counts.tolist()
    matrix, (tp, fp, fn) = ours.confusion, counts.T
    sums = matrix.diagonal(), matrix.sum(0), matrix.sum(1)
    np.testing.assert_array_equal([one[:-1] for one in sums], [tp, tp + fp, tp + fn])
    assert ours.best_threshold.f1 == pytest.approx(2 * tp.sum() / (2 * tp + fp + fn).sum())


@pytest.mark.parametrize("seed", range(8))
def test_crowded_random_pictures_agree_with_pycocotools(seed):
    rng = np.random.default_rng(seed)

    def rows(count):  # on a coarse grid, so that overlaps and scores tie
        corner = rng.integers(0, 5, (count, 2)) * 4
        sizes = rng.integers(4, 9, (count, 2)) * 4
        return np.column_stack([rng.integers(0, 2, count), corner, corner + sizes])

    cases = [
        case(rows(labels), np.column_stack([rows(n), rng.integers(1, 30, n) / 30]), "abc", [3, 7])
        for labels, n in [(12, 250), (0, 5), (5, 0), *rng.integers(0, 15, (6, 2))]
    ]
    assert_as_pycocotools(*zip(*cases, strict=True), "abc", [0.5, 0.75, 0.3, 0.9][seed % 4])


@pytest.mark.parametrize("match_iou", [0.5, 0.75])
def test_yolov4_tiny_on_coco_agrees_with_pycocotools(match_iou):
    detector = Detector(*model_files("yolov4-tiny"))
    dataset = DataSet(shared("data", "coco-val", "instances.json"))
    samples = read_split(dataset, WHOLE, detector.names)
    results = list(detector.stream([sample.path for sample in samples], 0.005))
    assert_as_pycocotools(samples, results, detector.names, match_iou)


def test_darknet_does_not_fall_back_to_a_second_truth_and_excuses_difficult_ones():
    labels = [[0, 0, 0, 10, 10], [0, 2, 0, 12, 10], [0, 50, 50, 60, 60]]
    detections = [[*labels[2], 0.9], [*labels[0], 0.8], [0, 0.5, 0, 10.5, 10, 0.7]]
    sample, found = case(labels, detections, "a", optional=[2])
    scores = score([sample], [found], "a")
    assert (scores.darknet_map50, scores.ap50) == (0.5, pytest.approx(1))


def test_each_mistake_has_its_kind():
    labels = [[0, 20 * n, 0, 20 * n + 10, 10] for n in range(5)]
    detections = [
        [1, *labels[1][1:], 0.9],
        [0, 46, 0, 56, 10, 0.8],
        [1, 0, 50, 10, 60, 0.7],
        [*labels[0], 0.95],
        [1, *labels[0][1:], 0.6],  # a second class on an object that was found
        [*labels[4], 0.5],
        [*labels[3], 0.001],
        *[[0, 100, 100, 110, 110, 0.002]] * 20,
    ]
    sample, found = case(labels, detections)
    scores = score([sample], [found], "ab")
    assert [
        (x.kind.value, x.label, round(x.confidence, 2), x.doubts_label) for x in scores.mistakes
    ] == [
        ("wrong class", 1, 0.9, True),
        ("badly placed", 2, 0.8, False),
        ("false", None, 0.7, True),
        ("false", None, 0.6, False),
        ("missed", 3, 0, False),
    ]
    assert scores.confusion.tolist() == [[2, 1, 2], [0, 0, 0], [1, 2, 0]]
    assert scores.classes[0].max_recall == 3 / 5
    assert confusion_table(scores, 1) == (
        ["a", "(others)", "(background)"],
        scores.confusion.tolist(),
    )


def test_memory_follows_the_boxes_and_not_pictures_times_classes():
    names = list(map(str, range(1000)))
    cases = [case([n, 0, 0, 9, 9], [n, 0, 0, 9, 9, 0.5], names) for n in range(1000)]
    tracemalloc.start()
    scores = score(*zip(*cases, strict=True), names)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores.ap == 1 and peak < 8e6  # which one number for each pair would take
