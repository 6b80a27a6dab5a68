"""Data sets and AP, through `eval`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from darknet_py import parse_cfg
from darknet_py.weights import write_weights
from tests.support import CLEAN, SCENE, TINY, model_options, random_weights, run, shared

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
    assert [(one["tp"], one["fn"]) for one in scores["classes"]] == [(0, 0), (1, 1), (1, 0)]
    assert sum(scores["confusion"][3]) == 2 and "a.b.png" not in json.dumps(scores)


def test_match_iou_decides_what_is_true(dataset):
    left, top, right, bottom = np.divide(CLEAN[0]["box"], [80, 60] * 2)
    wider = f"2 {(left + right) / 2} {(top + bottom) / 2} {(right - left) * 1.5} {bottom - top}"
    Path("set/labels/val/a.b.txt").write_text(wider)
    found = [evaluate(*TINY, "set", "--match-iou", x)["classes"][2]["tp"] for x in (0.65, 0.68)]
    assert found == [1, 0]
    assert "match_iou is above 0" in run("eval", *TINY, "set", "--match-iou=50", status=2).stderr


def test_names_that_disagree_are_refused_unless_the_model_has_none(dataset):
    Path("set/obj.data").write_text("valid = valid.txt\nnames = k.names")
    Path("set/k.names").write_text("rot\ngrün\nblau\n", "utf-8")
    assert "no class 'grün' or 'blau'" in run("eval", *TINY, "set", status=1).stderr
    shutil.copy(TINY[1], "nameless.cfg")
    for model in ([*TINY, "--names", "set"], ["--cfg", "nameless.cfg", *TINY[2:]]):
        blue = evaluate(*model, "set")["classes"][2]
        assert (blue["label"], blue["tp"]) == ("blau", 1)


def test_a_model_of_80_classes_need_not_be_cocos(dataset):
    network = parse_cfg(TINY[1]).with_classes(80)
    Path("m.cfg").write_text(network.to_cfg())
    write_weights(network, random_weights(network), "m.weights")
    Path("set/classes.txt").write_text("".join(f"sign {n}\n" for n in range(80)))
    scores = evaluate("--cfg", "m.cfg", "--weights", "m.weights", "set")
    assert scores["classes"][2]["label"] == "sign 2"


def test_our_own_results_are_not_part_of_a_folder(dataset):
    run("detect", *TINY, "set")
    assert evaluate(*TINY, ".")["pictures"] == 1


def test_the_table_the_chart_and_a_choice_of_classes(dataset):
    lines = run("eval", *TINY, "set/valid.txt", "--classes", "blue").stdout.splitlines()
    assert lines[2].split() == ["all", "1", "1.0000", "1.0000", "1.0000", "1", "0", "0"]
    assert Path("predictions/precision-recall.png").read_bytes().startswith(b"\x89PNG")
    assert evaluate(*TINY, "set/valid.txt", "--conf", "1")["ap"] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3 .5 .5 .1 .1", "class 3 is out of range"),
        ("0 40 30 8 6", "looks like pixels"),
        ("0,0,5,0,5,0,1,0,1", "five numbers"),
        ("0 .5 .5 -.1 .1", "negative"),
        ("0 .5 .5 nan .1", "five numbers"),
        ("0 .1 .1 .2 .1 .2 .2 .3", "five numbers"),
    ],
)
def test_a_bad_label_is_refused_with_its_line(dataset, line, message):
    Path("set/labels/val/a.b.txt").write_text(LABELS + line, newline="")
    errors = run("eval", *TINY, "set/valid.txt", status=1).stderr
    assert "a.b.txt:4: " in errors and message in errors


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("valid.txt", "images/val/a.b.png\ngone.png", "valid.txt:2: the image"),
        ("valid.txt", "", "this list is empty"),
        ("obj.data", "vaild = valid.txt", "has no valid split"),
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
    assert "a.b.png is null" in run("eval", *TINY, path, status=1).stderr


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
