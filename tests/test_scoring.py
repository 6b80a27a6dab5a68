"""Data sets and AP, through `eval`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from darknet_py import Detections
from darknet_py.datasets.sample import Sample
from darknet_py.scoring import score
from tests.support import CLEAN, SCENE, TINY, model_options, run, shared

# Two objects that the tiny model finds first in their classes, and one that it misses.
TRUTHS = [(2, CLEAN[0]["box"]), (1, CLEAN[3]["box"]), (1, [0, 40, 10, 60])]
LABELS = "".join(
    f"{k} {(a + c) / 160} {(b + d) / 120} {(c - a) / 80} {(d - b) / 60}\r\n"
    for k, (a, b, c, d) in TRUTHS
)


def evaluate(*args):
    return json.loads(run("eval", *args, "--json", "--no-save", "--no-clip").stdout)


@pytest.fixture
def dataset():
    for folder in ("set/images/val", "set/labels/val"):
        Path(folder).mkdir(parents=True)
    shutil.copy(SCENE, "set/images/val/a.b.png")
    Path("set/labels/val/a.b.txt").write_text("\ufeff" + LABELS, "utf-8", newline="")
    Path("set/valid.txt").write_text("images/val/a.b.png\n")
    Path("set/obj.data").write_text("valid = valid.txt")
    content = {
        "images": [{"id": "x", "file_name": "val/a.b.png"}],
        "categories": [
            {"id": 0, "name": "all"},
            {"id": 7, "name": "Green"},
            {"id": 3, "name": "blue"},
        ],
        "annotations": [
            {"image_id": "x", "category_id": {1: 7, 2: 3}[k], "bbox": [a, b, c - a, d - b]}
            for k, (a, b, c, d) in TRUTHS
        ],
    }
    Path("set/coco.json").write_text(json.dumps(content))


@pytest.mark.parametrize("name", ["obj.data", "valid.txt", "images", "coco.json", "."])
def test_every_layout_gives_the_scores_worked_out_by_hand(dataset, name):
    scores = evaluate(*TINY, f"set/{name}", "--conf", "0.25")
    assert scores["ap50"] == pytest.approx((1 + 51 / 101) / 2)  # COCO leaves the absent class out
    assert scores["darknet_map50"] == pytest.approx((0 + 0.5 + 1) / 3)
    best = scores["best_threshold"]
    assert best["f1"] == pytest.approx(4 / 7) and 0.488 < best["conf"] < 0.510


def test_our_own_results_are_not_part_of_a_folder(dataset):
    run("detect", *TINY, "set")
    assert evaluate(*TINY, ".")["pictures"] == 1


def test_the_table_the_chart_and_a_choice_of_classes(dataset):
    lines = run("eval", *TINY, "set/valid.txt", "--classes", "blue").stdout.splitlines()
    assert lines[4].split()[:4] == ["all", "1", "1.0000", "1.0000"]
    assert Path("predictions/precision-recall.png").read_bytes().startswith(b"\x89PNG")
    assert evaluate(*TINY, "set/valid.txt", "--conf", "1")["ap"] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3 .5 .5 .1 .1", "class 3 is out of range"),
        ("0 40 30 8 6", "looks like pixels"),
        ("0 0,5 0,5 0,1 0,1", "points for decimals"),
        ("0 .5 .5 -.1 .1", "negative"),
        ("0 .5 .5 nan .1", "five numbers"),
        ("0 .1 .1 .2 .1 .2 .2", "five numbers"),
    ],
)
def test_a_bad_label_is_refused_with_its_line(dataset, line, message):
    Path("set/labels/val/a.b.txt").write_text(LABELS + line, newline="")
    errors = run("eval", *TINY, "set/valid.txt", status=1).stderr
    assert "a.b.txt:4: " in errors and message in errors


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("valid.txt", "images/val/a.b.png\ngone.png", "valid.txt:2: the picture"),
        ("valid.txt", "", "none of its 0 pictures"),
        ("obj.data", "vaild = valid.txt", "no 'valid = FILE' line"),
        ("coco.json", "{\n]", "coco.json:2: this is not JSON"),
        ("coco.json", "[]", "not COCO annotations"),
    ],
)
def test_a_bad_data_set_is_explained(dataset, name, text, message):
    Path("set", name).write_text(text)
    assert message in run("eval", *TINY, f"set/{name}", status=1).stderr


def test_a_coco_box_without_a_number_is_refused(dataset):
    path = Path("set/coco.json")
    path.write_text(path.read_text().replace("[0, 40,", "[null, 40,"))
    assert "bbox of a.b.png is null" in run("eval", *TINY, path, status=1).stderr


def test_darknet_does_not_fall_back_to_a_second_truth_and_excuses_difficult_ones():
    truths = np.float32([[0, 0, 10, 10], [2, 0, 12, 10], [50, 50, 60, 60]])
    sample = Sample("", np.zeros(3, int), truths / 100, np.array([False, False, True]))
    boxes = np.float32([truths[2], truths[0], [0.5, 0, 10.5, 10]])
    scores = score(
        [sample],
        [Detections(boxes, np.float32([0.9, 0.8, 0.7]), np.zeros(3, int), ["x"], 100, 100)],
    )
    assert (scores.darknet_map50, scores.ap50) == (0.5, pytest.approx(1))


def test_yolov4_tiny_gets_darknets_figures_and_pycocotools_agrees():
    model, folder = model_options("yolov4-tiny"), shared("data", "coco-val")
    scores = evaluate(*model, folder / "instances.json")
    assert (scores["ap50"], scores["ap"]) == pytest.approx((0.4542, 0.2541), abs=0.002)
    assert evaluate(*model, folder / "valid.txt")["darknet_map50"] == pytest.approx(
        0.4323, abs=0.003
    )

    run(
        "detect",
        *model,
        folder / "images",
        "--conf",
        "0.005",
        "--no-clip",
        "--no-save",
        "--coco-json",
        "r.json",
    )
    truth = COCO(folder / "instances.json")
    theirs = COCOeval(truth, truth.loadRes("r.json"), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert (scores["ap"], scores["ap50"]) == pytest.approx(theirs.stats[:2], abs=1e-4)
